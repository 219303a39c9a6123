//! PostgreSQL sources, against a real server.

use serde_json::{Value, json};
use timewindow_tests::{Ca, Postgres, Project, wait_until};

use crate::kit::*;

fn with_queries(url: &str, lines: &[&str]) -> Project {
    project(&[
        NEVER,
        "[sources.db]",
        "postgres = '${DATABASE_URL}'",
        &lines.join("\n"),
    ])
    .env("DATABASE_URL", url)
}

fn row<'a>(rows: &'a Value, key: &str, value: &str) -> &'a Value {
    rows.as_array()
        .unwrap()
        .iter()
        .find(|row| row[key] == value)
        .unwrap_or_else(|| panic!("no {value} in {rows}"))
}

#[test]
fn the_built_in_set_is_typed_and_holds_no_secret_and_a_restart_heals() {
    let Some(mut server) = Postgres::start(&Ca::for_loopback()) else {
        return;
    };
    server.run("CREATE TABLE orders (id int PRIMARY KEY); SELECT pg_create_physical_replication_slot('standby', true)");
    server.run("ALTER SYSTEM SET primary_conninfo = 'password=hush-hush'");
    server.run("ALTER SYSTEM SET restore_command = 'fetch --key hush-hush'");
    server.run("SELECT pg_reload_conf()");
    let sessions = [(); 2].map(|()| {
        server
            .psql("SELECT pg_advisory_lock(1), pg_sleep(1000), 'hush-hush'")
            .spawn()
    });
    wait_until("one session blocks the other", || {
        server.run("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'advisory'") == "1"
    });

    let project = with_queries(&server.url("monitor"), &[]);
    let daemon = Daemon::start(&project);
    project.run("collectd now").exits(0);
    project
        .run("collectd export")
        .never_says("hush-hush")
        .never_says(Postgres::PASSWORD);
    let data = &show(&project, "db")["data"];
    assert_eq!(data.as_object().unwrap().len(), 15);
    assert_eq!(data["server"][0]["in_recovery"], false);
    assert_eq!(row(&data["settings"], "name", "fsync")["setting"], false);
    assert_eq!(
        row(&data["settings"], "name", "shared_buffers")["setting"],
        1024
    );
    assert_eq!(
        row(&data["indexes"], "indexrelname", "orders_pkey")["is_unique"],
        true
    );
    assert_eq!(row(&data["tables"], "relname", "orders")["n_tup_ins"], 0);
    assert_eq!(
        row(&data["table_sizes"], "relname", "orders")["index_bytes"],
        8192
    );
    assert_eq!(
        data["blocked"][0]["blocked_by"],
        json!([row(&data["activity"], "wait_event", "PgSleep")["pid"]])
    );
    assert!(row(&data["replication_slots"], "slot_name", "standby")["retained_wal_bytes"].is_u64());
    assert!(row(&data["wraparound"], "database", "postgres")["xid_age"].is_u64());
    assert!(row(&data["locks"], "locktype", "advisory")["granted"].is_boolean());

    server.stop();
    drop(sessions);
    project.run("collectd now").exits(1).says("cannot connect");
    server.restart();
    project.run("collectd now").exits(0);
    daemon.stop().never_says(Postgres::PASSWORD);
}

#[test]
fn a_query_cannot_write_or_overstay_and_its_failure_loses_no_other() {
    let Some(server) = Postgres::start(&Ca::for_loopback()) else {
        return;
    };
    server.run(
        "CREATE TABLE log (n int); CREATE TABLE locked (); CREATE SEQUENCE serial;
         CREATE FUNCTION write() RETURNS int LANGUAGE sql AS 'INSERT INTO log VALUES (1) RETURNING n'",
    );
    let _holder = server
        .psql("BEGIN; LOCK locked; SELECT pg_sleep(1000)")
        .spawn();
    wait_until("the table is locked", || {
        server.run("SELECT count(*) FROM pg_locks WHERE relation = 'locked'::regclass") == "1"
    });

    let refused = [
        ("INSERT INTO log VALUES (1)", "one read-only SELECT"),
        (
            "WITH w AS (INSERT INTO log VALUES (1) RETURNING n) SELECT * FROM w",
            "one read-only SELECT",
        ),
        (
            "SELECT 1; COMMIT; INSERT INTO log VALUES (1)",
            "one read-only SELECT",
        ),
        (
            "SELECT 1) a) b; COMMIT; INSERT INTO log VALUES (1); SELECT FROM (SELECT FROM (SELECT",
            "one read-only SELECT",
        ),
        ("SELECT write()", "read-only transaction"),
        ("SELECT nextval('serial')", "read-only transaction"),
        (
            "SELECT set_config('transaction_read_only', 'off', true), write()",
            "before any query",
        ),
        ("SELECT * FROM absent", "does not exist"),
        ("SELECT * FROM locked", "lock timeout"),
        ("SELECT repeat('x', 200000)", "over `max_output`"),
        ("SELECT generate_series(1, 20000)", "over `max_output`"),
    ];
    let queries = refused
        .iter()
        .enumerate()
        .map(|(index, (sql, _))| format!("queries.q{index} = \"{sql}\""));
    let typed = r#"queries.typed = """SELECT 1 AS result, 0.5 AS half, NULL AS nothing, '{"a": [true]}'::jsonb AS j, ARRAY['x'] AS list; """"#;
    let lines = [
        "lock_timeout = '50ms'",
        "max_output = '100kB'",
        &Vec::from_iter(queries).join("\n"),
        typed,
        "queries.none = 'TABLE log -- empty'",
    ];
    // As the superuser, so that only the transaction stands in the way.
    let project = with_queries(&server.url("postgres"), &lines);
    project.run("collectd now").exits(1);
    let snapshot = show(&project, "db");
    for (index, (sql, cause)) in refused.into_iter().enumerate() {
        let result = &snapshot["data"][format!("q{index}")];
        assert!(
            result["error"]
                .as_str()
                .is_some_and(|error| error.contains(cause)),
            "{sql}: {result}"
        );
    }
    assert_eq!(
        snapshot["data"]["typed"],
        json!([{ "result": 1, "half": 0.5, "nothing": null, "j": { "a": [true] }, "list": ["x"] }])
    );
    assert_eq!(
        (&snapshot["status"], &snapshot["data"]["none"]),
        (&json!("failed"), &json!([]))
    );

    for (limit, status) in [
        ("statement_timeout = '1s'", "failed"),
        ("timeout = '2s'", "timed_out"),
    ] {
        let project = with_queries(
            &server.url("monitor"),
            &[
                limit,
                "queries = { quick = 'SELECT 1 AS n', slow = 'SELECT pg_sleep(1000)' }",
            ],
        );
        project.run("collectd now").exits(1).says("query `slow`");
        let snapshot = show(&project, "db");
        assert_eq!(
            (&snapshot["status"], &snapshot["data"]["quick"]),
            (&json!(status), &json!([{ "n": 1 }]))
        );
        wait_until("the server has stopped too", || {
            server.run("SELECT count(*) FROM pg_stat_activity WHERE application_name = 'collectd'")
                == "0"
        });
    }
}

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
