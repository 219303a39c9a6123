//! A source's own queries.

use super::*;

#[test]
fn a_query_cannot_write_or_overstay_and_its_failure_loses_no_other() {
    let Some(server) = server() else {
        return;
    };
    server.run(
        "CREATE TABLE log (n int); CREATE TABLE locked (); CREATE SEQUENCE serial;
         CREATE FUNCTION write() RETURNS int LANGUAGE sql AS 'INSERT INTO log VALUES (1) RETURNING n'",
    );
    let _holder = hold(&server, "LOCK locked");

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
        (
            "SHOW fsync; INSERT INTO log VALUES (1)",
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
        let name = format!("q{index}");
        assert_eq!(snapshot["data"].get(&name), Some(&Value::Null), "{sql}");
        let mut failures = error(&snapshot).split("; quer");
        let failure = failures.find(|failure| failure.contains(&format!("`{name}`")));
        assert!(failure.unwrap().contains(cause), "{sql}: {failure:?}");
    }
    assert_eq!(server.run("SELECT count(*) FROM log"), "0");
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
fn columns_of_one_name_get_distinct_keys() {
    let Some(server) = server() else { return };
    let lines = [
        "queries.sums = 'SELECT sum(a), sum(b) FROM (VALUES (1, 2), (3, 4)) AS t (a, b) GROUP BY a ORDER BY a'",
        "queries.taken = 'SELECT 1 AS n, 2 AS n, 3 AS n_2, 12345678901234567890.123 AS n'",
    ];
    let project = with_queries(&server.url("monitor"), &lines);
    project.run("collectd now").exits(0);
    assert_eq!(
        show(&project, "db")["data"]["sums"],
        json!([{ "sum": 1, "sum_2": 2 }, { "sum": 3, "sum_2": 4 }])
    );
    project
        .run("collectd export")
        .says(r#"[{"n":1,"n_3":2,"n_2":3,"n_4":12345678901234567890.123}]"#);
}

#[test]
fn show_is_a_query_too() {
    let Some(server) = server() else { return };
    let lines = [r#"queries.q = "-- why\nshow fsync; -- so""#];
    assert_eq!(
        collect(&server.url("monitor"), &lines, 0)["data"]["q"],
        json!([{ "fsync": "off" }])
    );
}

#[test]
fn comments_may_surround_a_query() {
    let Some(server) = server() else { return };
    let lines = [
        "queries.a = 'select 1 AS n; -- note'",
        "queries.b = '/* c */ show fsync'",
    ];
    assert_eq!(
        collect(&server.url("monitor"), &lines, 0)["data"],
        json!({ "a": [{ "n": 1 }], "b": [{ "fsync": "off" }] })
    );
}
