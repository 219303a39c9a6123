use super::*;

fn parse_in(variables: &[(&str, &str)], text: &str) -> Result<Address, AddressError> {
    let variables = BTreeMap::from_iter(variables.iter().copied());
    Address::parse_with(text, Path::new("/etc/app"), Variables::Protective, |name| {
        variables.get(name).map(ToString::to_string)
    })
}

fn parse(text: &str) -> Result<Address, AddressError> {
    parse_in(&[], text)
}

#[test]
fn both_spellings_give_the_same_address() {
    for text in [
        "postgres://me:p%40ss%20%27w%5C@db:6432/app?sslmode=verify-ca&sslrootcert=my%20ca.pem&connect_timeout=3",
        "POSTGRESQL://db:6432?dbname=app&sslrootcert=my ca.pem&user=me&password=p@ss 'w\\&connect_timeout=3&sslmode=VERIFY-CA&",
        r"host=db port = 6432 dbname=app user=me password='p@ss \'w\\' sslmode=verify-ca
          sslrootcert=my\ ca.pem connect_timeout=3 options=''",
    ] {
        let address = parse(text).unwrap();
        let mut expected = Config::new();
        expected
            .host("db")
            .port(6432)
            .dbname("app")
            .user("me")
            .password(r"p@ss 'w\");
        expected.connect_timeout(std::time::Duration::from_secs(3));
        assert_eq!(address.configs(), [expected], "{text}");
        assert_eq!(
            (address.tls.mode, address.tls.roots),
            (SslMode::VerifyCa, Roots::File("/etc/app/my ca.pem".into()))
        );
    }
}

#[test]
fn the_string_comes_before_the_variables() {
    let (require, old) = (("PGSSLMODE", "require"), ("PGREQUIRESSL", "1"));
    for (variables, text, mode) in [
        (&[][..], "host=db", SslMode::Prefer),
        (&[], "host=db sslmode=disable sslmode=allow", SslMode::Allow),
        (&[], "host=db sslrootcert=system", SslMode::VerifyFull),
        (&[], "host=db password='x sslmode=disable'", SslMode::Prefer),
        (&[], "postgres://db?ssl=true", SslMode::Require),
        (&[require], "hostaddr=127.0.0.1", SslMode::Require),
        (&[require], "host=db sslmode=''", SslMode::Require),
        (&[require], "host=db sslmode=disable", SslMode::Disable),
        (&[require], "postgres:///app?host=/run", SslMode::Disable),
        (&[require], "host=/run hostaddr=127.0.0.1", SslMode::Require),
        (&[old], "host=db", SslMode::Require),
        (
            &[old, ("PGSSLMODE", "verify-full")],
            "host=db",
            SslMode::VerifyFull,
        ),
    ] {
        let address = parse_in(variables, text).unwrap();
        assert_eq!(address.tls.mode, mode, "{variables:?} {text}");
    }
}

#[test]
fn a_protection_that_cannot_be_given_is_refused_by_name() {
    for (name, value) in [
        ("PGSSLMODE", "on"),
        ("PGGSSENCMODE", "require"),
        ("PGSSLCERTMODE", "require"),
        ("PGSSLCRLDIR", "/etc/lists"),
        ("PGREQUIREAUTH", "scram-sha-256"),
        ("PGREQUIREPEER", "postgres"),
    ] {
        let error = parse_in(&[(name, value)], "host=db").unwrap_err();
        assert!(error.to_string().contains(name), "{error}");
    }
}

#[test]
fn a_refusal_names_its_cause_and_no_piece_of_the_password() {
    use AddressError::*;
    for (text, error) in [
        ("db.example.com", Syntax),
        ("mysql://me:hunter2@db/app?a=b", Syntax),
        ("postgres://me:x@hunter2@db/app", Syntax),
        ("postgres://me:12/hunter2@db/app", Syntax),
        ("postgres://[::1/app", Syntax),
        ("host=db password='hunter2", Syntax),
        ("host=db password=x hunter2", Syntax),
        ("host=db password=x hunter=2", AfterPassword),
        ("postgres://me:12?hunter=2@db/app", AfterPassword),
        (
            "postgres://me:hunter2@db?sslmod=require",
            Parameter("sslmod".into()),
        ),
        ("postgres://me:hunter2/app", Value("port".into())),
        ("postgres://db?sslaccept=strict", Value("sslaccept".into())),
        ("host=db sslmode=hunter2", Value("sslmode".into())),
        ("postgres:///app", NoHost),
        ("host=db sslmode=require sslrootcert=system", WeakMode),
    ] {
        assert_eq!(parse(text).unwrap_err(), error, "{text}");
    }
    let address = parse("postgres://me:12?hunter2@db/app").unwrap();
    assert_eq!(address.password(), Some("12?hunter2"));
}

#[test]
fn a_server_is_its_hosts_and_ports() {
    for (one, other, is_same) in [
        ("postgres://me@DB/app", "host=db port=5432 user=you", true),
        ("postgres://[::1]:5432", "host=/run/postgresql", true),
        ("postgres://a:1,b:2", "host=b,a port=2,1", true),
        ("host=db hostaddr=127.0.0.1", "host=localhost", true),
        ("host=db", "host=db port=6432", false),
        ("host=a", "host=b", false),
    ] {
        let [left, right] = [one, other].map(|text| parse(text).unwrap().endpoints());
        assert_eq!(left == right, is_same, "{one}; {other}");
    }
}

#[test]
fn variables_direct_only_where_asked_and_a_password_stays_with_its_host() {
    use Variables::{All, Protective};
    let [prod, address] = [("PGHOST", "prod"), ("PGHOSTADDR", "192.0.2.1")];
    for (counted, set, text, shown, has_password) in [
        (Protective, &[][..], "host=db", "db:5432/", false),
        (Protective, &[address], "host=db", "db:5432/", false),
        (All, &[], "host=db", "db:6432/shop", true),
        (All, &[], "host=db password='' port=1", "db:1/shop", false),
        (All, &[], "postgres://", "localhost:6432/shop", true),
        (All, &[prod], "postgres://", "prod:6432/shop", true),
        (
            All,
            &[prod, address],
            "host=PROD",
            "192.0.2.1:6432/shop",
            true,
        ),
        (All, &[prod, address], "host=db", "db:5432/", false),
        (All, &[prod], "host=prod,db", "db:5432,prod:5432/", false),
    ] {
        let always = [
            ("PGPORT", "6432"),
            ("PGDATABASE", "shop"),
            ("PGPASSWORD", "x"),
        ];
        let variables = BTreeMap::from_iter(always.iter().chain(set).copied());
        let variable = |name: &str| variables.get(name).map(ToString::to_string);
        let address = Address::parse_with(text, Path::new(""), counted, variable).unwrap();
        assert_eq!(
            (address.to_string(), address.password().is_some()),
            (format!("postgres://{shown}"), has_password),
            "{set:?} {text}"
        );
    }
}
