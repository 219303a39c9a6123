//! TLS, with `psql` as the reference.

use timewindow_tests::require;

use super::*;

#[test]
fn each_sslmode_does_what_it_does_in_libpq() {
    let (ca, stranger) = (Ca::for_names(&["localhost"]), Ca::for_names(&["localhost"]));
    let Some(server) = Postgres::start(&ca) else {
        return;
    };
    // libpq refuses a key that others can read.
    std::fs::set_permissions(
        ca.key(),
        std::os::unix::fs::PermissionsExt::from_mode(0o600),
    )
    .unwrap();
    let [root, wrong_root, certificate, key] =
        [ca.root(), stranger.root(), ca.certificate(), ca.key()]
            .map(|path| path.display().to_string());
    let by_address = |role, parameters: &str| format!("{}?{parameters}", server.url(role));
    let by_name =
        |parameters: &str| by_address("monitor", parameters).replace("127.0.0.1", "localhost");
    let cases = [
        (by_address("monitor", ""), Ok(true)),
        (by_address("plain", "sslmode=prefer"), Ok(false)),
        (by_address("monitor", "sslmode=disable"), Ok(false)),
        (
            by_address("encrypted", "sslmode=disable"),
            Err("no pg_hba.conf entry"),
        ),
        (by_address("monitor", "sslmode=allow"), Ok(false)),
        (by_address("encrypted", "sslmode=allow"), Ok(true)),
        (
            by_address("monitor", "sslmode=require&channel_binding=require"),
            Ok(true),
        ),
        (
            by_address("plain", "sslmode=require"),
            Err("no pg_hba.conf entry"),
        ),
        (
            by_address(
                "monitor",
                &format!("sslmode=require&sslrootcert={wrong_root}"),
            ),
            Err("invalid peer certificate"),
        ),
        (
            by_address(
                "monitor",
                &format!("sslmode=prefer&sslrootcert={wrong_root}"),
            ),
            Ok(false),
        ),
        (
            by_address("monitor", &format!("sslmode=verify-ca&sslrootcert={root}")),
            Ok(true),
        ),
        (
            by_address(
                "monitor",
                &format!("sslmode=verify-ca&sslrootcert={wrong_root}"),
            ),
            Err("invalid peer certificate"),
        ),
        (
            by_name(&format!("sslmode=verify-full&sslrootcert={root}")),
            Ok(true),
        ),
        (
            by_address(
                "monitor",
                &format!("sslmode=verify-full&sslrootcert={root}"),
            ),
            Err("not valid for name"),
        ),
        (
            by_name(&format!("sslmode=verify-full&sslrootcert={wrong_root}")),
            Err("invalid peer certificate"),
        ),
        (
            by_name("sslmode=verify-full"),
            Err("invalid peer certificate"),
        ),
        (
            by_name("sslmode=verify-full&sslrootcert=absent.pem"),
            Err("absent.pem"),
        ),
        (
            by_address(
                "certified",
                &format!("sslmode=require&sslcert={certificate}&sslkey={key}"),
            ),
            Ok(true),
        ),
        (
            by_address("certified", "sslmode=require"),
            Err("client certificate"),
        ),
        (
            by_address("monitor", "").replace(Postgres::PASSWORD, "mistyped"),
            Err("password authentication failed"),
        ),
        (server.socket() + " sslmode=require", Ok(false)),
    ];
    let query = "queries.tls = 'SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()'";
    let sources = cases.iter().enumerate().map(|(index, (address, _))| {
        format!("[sources.s{index}]\npostgres = \"{address}\"\n{query}")
    });
    let project = project(&[&Vec::from_iter(sources).join("\n")]);
    project
        .run("collectd now")
        .exits(1)
        .never_says(Postgres::PASSWORD);
    for (index, (address, expected)) in cases.iter().enumerate() {
        let snapshot = show(&project, &format!("s{index}"));
        match expected {
            Ok(encrypted) => assert_eq!(
                snapshot["data"]["tls"][0]["ssl"], *encrypted,
                "{address}: {snapshot}"
            ),
            Err(cause) => assert!(
                snapshot["error"]
                    .as_str()
                    .is_some_and(|error| error.contains(cause)),
                "{address}: {snapshot}"
            ),
        }
        // The oracle.
        let libpq = server
            .psql("SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()")
            .args(["--dbname", address])
            .output();
        assert_eq!(
            libpq.stdout.trim(),
            expected.map_or("", |encrypted| if encrypted { "t" } else { "f" }),
            "{address}: {libpq}"
        );
    }
}

/// Makes the certificates of "Creating Certificates" in PostgreSQL's manual, and some bad ones.
const RECIPES: &str = r#"
    set -e
    umask 077
    printf '[ca]\nbasicConstraints = critical, CA:true\n[leaf]\nbasicConstraints = CA:false
            [client]\nbasicConstraints = CA:true\nextendedKeyUsage = clientAuth
            [last]\nbasicConstraints = CA:true, pathlen:0
            [narrow]\nbasicConstraints = CA:true\nnameConstraints = permitted;DNS:example.com
            [other]\nsubjectAltName = DNS:example.com\n[address]\nsubjectAltName = IP:127.0.0.1\n' > extensions
    openssl req -new -x509 -days 365 -nodes -text -out manual.crt -keyout manual.key -subj /CN=localhost
    self() { name=$1; shift; key $name; openssl req -new -x509 -key $name.key -out $name.crt "$@"; }
    key() { openssl ecparam -genkey -name prime256v1 -noout -out $1.key; }
    # NAME, COMMON-NAME, ISSUER, DAYS and EXTENSIONS. With none, OpenSSL 3.0 makes version 1.
    issue() {
        key $1
        openssl req -new -key $1.key -subj "/CN=$2" |
            openssl x509 -req -text -days $4 -CA $3.crt -CAkey $3.key -CAcreateserial -out $1.crt \
                ${5:+-extfile extensions -extensions $5}
        [ $3 = root ] || cat $3.crt >> $1.crt
    }
    self root -subj /CN=root
    self impostor -subj /CN=root
    self lookalike -subj /CN=localhost
    self listed -subj /CN=example.com -addext subjectAltName=IP:127.0.0.1,DNS:localhost
    issue v1 localhost root 9
    issue v3 localhost root 9 leaf
    issue wild '*.example.com' root 9
    issue renamed localhost root 9 other
    issue by_address 127.0.0.2 root 9 address
    issue expired localhost root -1
    issue for_clients localhost root 9 client
    for issuer in ca leaf last narrow; do issue $issuer $issuer root 9 $issuer; done
    issue old_ca old root -1 ca
    issue too_deep deep last 9 ca
    for issuer in ca leaf v1 old_ca too_deep; do issue under_$issuer localhost $issuer 9; done
    issue v3_under_narrow db.test narrow 9 leaf

    printf '[ca]\ndefault_ca = it\n[it]\ndatabase = index\ncrlnumber = number\ndefault_md = sha256
            default_crl_days = 9\ncertificate = root.crt\nprivate_key = root.key\n' > ca.conf
    touch index; echo 01 > number
    openssl ca -config ca.conf -gencrl -out empty.crl
    openssl ca -config ca.conf -revoke v3.crt
    openssl ca -config ca.conf -revoke v1.crt
    openssl ca -config ca.conf -gencrl -out revoked.crl
"#;

const ENCRYPTION: &str =
    "SELECT coalesce(version, 'none') FROM pg_stat_ssl WHERE pid = pg_backend_pid()";
const TLS: Option<&str> = Some("TLSv1.3");

fn certificates() -> Option<Project> {
    require("openssl", "apt-get install openssl")?;
    let folder = Project::new(&[]);
    folder.program("sh").args(["-c", RECIPES]).output().exits(0);
    Some(folder)
}

fn present(server: &mut Postgres, folder: &Project, name: &str) {
    server.present(
        &folder.path(&format!("{name}.crt")),
        &folder.path(&format!("{name}.key")),
    );
}

/// `parameters` are pairs. The host is only a name for the certificate: the address is loopback.
#[track_caller]
fn check(server: &Postgres, parameters: &str, variables: &[(&str, &str)], expected: Option<&str>) {
    let address = format!(
        "hostaddr=127.0.0.1 host=localhost port={} dbname=postgres user=monitor password={} {parameters}",
        server.port(),
        Postgres::PASSWORD
    );
    let [ours, libpqs] = ours_and_libpqs(server, &address, variables, ENCRYPTION);
    assert_eq!(
        [ours.as_deref(), libpqs.as_deref()],
        [expected; 2],
        "{parameters} {variables:?}"
    );
}

#[test]
fn the_certificates_of_the_manual_encrypt_and_verify() {
    let (Some(mut server), Some(folder)) = (server(), certificates()) else {
        return;
    };
    let files = folder.folder().display();
    for (name, root, stranger) in [
        ("manual", "manual", "lookalike"),
        ("listed", "listed", "root"),
        ("v1", "root", "impostor"),
        ("v3", "root", "impostor"),
        ("under_ca", "root", "impostor"),
    ] {
        present(&mut server, &folder, name);
        let [root, stranger] =
            [root, stranger].map(|root| format!("sslrootcert={files}/{root}.crt"));
        for (parameters, expected) in [
            (String::new(), TLS),
            (
                "channel_binding=require ssl_max_protocol_version=TLSv1.2".into(),
                Some("TLSv1.2"),
            ),
            (format!("sslmode=verify-full {root}"), TLS),
            (format!("sslmode=verify-full {root} host=example.com"), None),
            (format!("sslmode=verify-ca {root} host=example.com"), TLS),
            (format!("sslmode=verify-ca {stranger}"), None),
        ] {
            check(&server, &parameters, &[], expected);
        }
    }
}

#[test]
fn a_certificate_that_libpq_refuses_is_refused() {
    let (Some(mut server), Some(folder)) = (server(), certificates()) else {
        return;
    };
    let verify = format!(
        "sslmode=verify-full sslrootcert={}",
        folder.path("root.crt").display()
    );
    for (name, host, expected) in [
        ("wild", "DB.example.com", TLS),
        ("wild", "a.db.example.com", None),
        ("wild", "example.com", None),
        ("renamed", "example.com", TLS),
        ("renamed", "localhost", None),
        ("by_address", "127.0.0.1", TLS),
        ("by_address", "127.0.0.2", None),
        ("expired", "localhost", None),
        ("for_clients", "localhost", None),
        ("under_leaf", "localhost", None),
        ("under_v1", "localhost", None),
        ("under_old_ca", "localhost", None),
        ("under_too_deep", "localhost", None),
        ("v3_under_narrow", "db.test", None),
    ] {
        present(&mut server, &folder, name);
        check(&server, &format!("{verify} host={host}"), &[], expected);
    }
}

#[test]
fn libpqs_variables_and_default_files_count() {
    let (Some(mut server), Some(folder)) = (server(), certificates()) else {
        return;
    };
    present(&mut server, &folder, "v3");
    let [root, impostor, empty, revoked] = ["root.crt", "impostor.crt", "empty.crl", "revoked.crl"]
        .map(|name| folder.path(name).display().to_string());
    let (require, full) = (("PGSSLMODE", "require"), ("PGSSLMODE", "verify-full"));
    let trusted = ("PGSSLROOTCERT", &*root);
    for (parameters, variables, expected) in [
        ("user=plain", &[][..], Some("none")),
        ("user=plain", &[require], None),
        ("user=plain", &[("PGREQUIRESSL", "1")], None),
        ("user=plain", &[("PGCHANNELBINDING", "require")], None),
        ("user=plain sslmode=prefer", &[require], Some("none")),
        ("", &[("PGSSLMODE", "verify-ca")], None),
        ("", &[full], None),
        ("", &[full, trusted], TLS),
        ("", &[require, ("PGSSLROOTCERT", &impostor)], None),
        ("", &[full, trusted, ("PGSSLCRL", &empty)], TLS),
        ("", &[full, trusted, ("PGSSLCRL", &revoked)], None),
    ] {
        check(&server, parameters, variables, expected);
    }

    let home = [("HOME", folder.folder().to_str().unwrap())];
    let install =
        |file, name: &str| folder.write(&format!(".postgresql/{name}"), folder.read(file));
    install("impostor.crt", "root.crt");
    check(&server, "sslmode=require", &home, None);
    install("root.crt", "root.crt");
    check(&server, "sslmode=verify-full", &home, TLS);
    install("revoked.crl", "root.crl");
    check(&server, "sslmode=require", &home, None);
    present(&mut server, &folder, "v1");
    check(&server, "sslmode=require", &home, None);

    server.run("ALTER SYSTEM SET ssl_max_protocol_version = 'TLSv1.2'");
    server.restart();
    check(&server, "", &[require], Some("TLSv1.2"));
    check(
        &server,
        "",
        &[require, ("PGSSLMINPROTOCOLVERSION", "TLSv1.3")],
        None,
    );
}

#[test]
fn a_client_certificate_of_version_1_is_found_at_home() {
    let Some(folder) = certificates() else { return };
    let Some(mut server) = server() else { return };
    server.trust(&folder.path("root.crt"));
    let home = [("HOME", folder.folder().to_str().unwrap())];
    check(&server, "user=certified", &home, None);
    let install = "mkdir .postgresql; cp v1.crt .postgresql/postgresql.crt; cp v1.key .postgresql/postgresql.key";
    folder.program("sh").args(["-c", install]).output().exits(0);
    check(&server, "user=certified", &home, TLS);
}
