//! `collectd diff` of the built-in set, on a server under load.

use super::*;

fn diff(project: &Project) -> Value {
    project.run("collectd now").exits(0);
    project.run("collectd diff db --json").exits(0).json()
}

/// Such as `removed indexes public.t.by_name`.
fn events(list: &Value) -> Vec<String> {
    let text = |it: &Value| it.as_str().unwrap().to_owned();
    let describe = |event: &Value| {
        let key = Vec::from_iter(event["key"].as_object().unwrap().values().map(text));
        format!(
            "{} {} {}",
            text(&event["change"]),
            text(&event["query"]),
            key.join(".")
        )
    };
    list.as_array().unwrap().iter().map(describe).collect()
}

#[test]
fn under_pgbench_one_diff_finds_a_setting_a_dropped_index_and_a_slow_statement() {
    let Some(mut server) = server() else { return };
    server.preload_statements();
    server
        .program("pgbench")
        .args(["--initialize", "--quiet"])
        .output()
        .exits(0);
    server.run("CREATE INDEX by_branch ON pgbench_tellers (bid)");
    let nap =
        |milliseconds: f64| server.run(&format!("SELECT pg_sleep({:.3})", milliseconds / 1e3));
    nap(1.0);
    let load = server
        .program("pgbench")
        .args(["--time=1000", "--rate=50"])
        .spawn();
    let transactions = || server.run("SELECT count(*) FROM pgbench_history");
    let some_load = || {
        let before = transactions();
        wait_until("pgbench works", || transactions() != before);
    };
    some_load();
    let project = with_queries(&server.url("monitor"), &[]);
    project.run("collectd now").exits(0);

    server.run("ALTER SYSTEM SET work_mem = '64MB'");
    server.run("SELECT pg_reload_conf()");
    wait_until("the reload", || server.run("SHOW work_mem") == "64MB");
    server.run("DROP INDEX by_branch");
    server.run("CREATE TABLE fresh AS SELECT generate_series(1, 50000) AS n");
    some_load();
    // Slower than any other, however busy the machine is.
    let slowest =
        server.run("SELECT max(total_exec_time) FROM pg_stat_statements WHERE query !~ '^copy'");
    nap(slowest.parse::<f64>().unwrap() + 1000.0);
    let slow =
        server.run("SELECT queryid FROM pg_stat_statements WHERE query LIKE 'SELECT pg_sleep%'");

    let found = diff(&project);
    let setting = row(&found["settings"], "column", "setting");
    assert_eq!(setting["key"]["name"], "work_mem");
    assert_eq!([&setting["from"], &setting["to"]], [4096, 65536]);
    assert_eq!(
        events(&found["objects"]),
        [
            "added tables public.fresh",
            "removed indexes public.pgbench_tellers.by_branch"
        ]
    );
    assert_eq!(
        row(&found["growth"], "query", "table_sizes")["key"]["relname"],
        "fresh"
    );
    let statement = &found["statements"][0];
    assert_eq!(
        (&statement["key"]["queryid"], &statement["calls"]),
        (&json!(slow), &json!(1))
    );
    assert!(statement["mean_before_ms"].as_f64().unwrap() < statement["mean_ms"].as_f64().unwrap());
    let printed = project.run("collectd diff db").exits(0);
    let places = ["work_mem", "by_branch", &slow].map(|word| printed.stdout.find(word).unwrap());
    assert!(places.is_sorted(), "{printed}");

    drop(load);
    server.run(
        "SELECT pg_stat_reset(), pg_stat_reset_shared('bgwriter'), pg_stat_statements_reset()",
    );
    server.restart();
    let found = diff(&project);
    assert_eq!(
        (&found["restarted"], &found["objects"]),
        (&json!(true), &json!([]))
    );
    assert!(
        found["resets"]
            .as_array()
            .unwrap()
            .contains(&json!("databases"))
    );
    let rows = found["rates"].as_array().unwrap();
    let mut gains = rows
        .iter()
        .flat_map(|row| row["counters"].as_object().unwrap().values());
    assert!(!rows.is_empty() && gains.all(|gain| 0.0 < gain["per_second"].as_f64().unwrap()));
}

#[test]
fn what_the_release_did_not_read_is_not_new() {
    let Some(server) = server() else { return };
    let project = with_queries(&server.url("monitor"), &[]);
    project.write(DATA, crate::released::released("postgres.snapshots.db"));
    let found = diff(&project);
    assert_eq!(found["from"]["id"], 2);
    let mut sizes = found["growth"].as_array().unwrap().iter();
    assert!(sizes.all(|size| !size["from"].is_null()));
    let news = ["settings", "objects", "findings"].map(|list| events(&found[list]));
    assert!(
        !news.concat().iter().any(|it| it.starts_with("added")),
        "{news:?}"
    );
    assert_eq!(
        row(&found["not_compared"], "query", "roles")["reason"],
        "absent"
    );
}

#[test]
fn rows_are_matched_by_their_keys_without_the_built_in_set() {
    let Some(server) = server() else { return };
    server.run("CREATE TABLE t AS VALUES (1, 'a'), (2, 'b'); GRANT SELECT ON t TO monitor");
    let lines = [
        "queries.q = 'SELECT column2 AS name, column1 AS n FROM t'",
        "query_keys.q = 'n'",
    ];
    let project = with_queries(&server.url("monitor"), &lines);
    project.run("collectd now").exits(0);
    server.run("UPDATE t SET column1 = 3 - column1");
    let found = diff(&project);
    let changes = found["changes"].as_array().unwrap().iter();
    assert_eq!(Vec::from_iter(changes.map(|it| &it["to"])), ["a", "b"]);
    let csv = project.run("collectd export --format csv").exits(0);
    assert_eq!(csv.stdout.lines().count(), 5);
}

#[test]
fn each_change_of_the_schema_is_seen_once() {
    let Some(server) = server() else { return };
    server.run(
        "CREATE TABLE swapped (id int PRIMARY KEY);
         CREATE TABLE parent (id int PRIMARY KEY) PARTITION BY RANGE (id);
         CREATE TABLE part PARTITION OF parent DEFAULT;
         CREATE TABLE child (id int CONSTRAINT up REFERENCES parent);
         CREATE POLICY own ON child USING (id = 1);
         CREATE TYPE mood AS ENUM ('sad');
         CREATE VIEW seen AS SELECT 1 AS a;
         CREATE FUNCTION one() RETURNS int LANGUAGE sql AS 'SELECT 1'",
    );
    let project = with_queries(&server.url("monitor"), &[]);
    project.run("collectd now").exits(0);
    let mut wrong = Vec::new();
    for (sql, expected) in [
        ("VACUUM FULL; REINDEX TABLE CONCURRENTLY swapped", ""),
        (
            "DROP TABLE swapped; CREATE TABLE swapped (id int)",
            "removed tables public.swapped, added tables public.swapped",
        ),
        (
            r#"ALTER TABLE parent RENAME TO "El.der""#,
            "changed tables public.El.der",
        ),
        (
            r#"ALTER TABLE child DROP CONSTRAINT up, ADD CONSTRAINT up FOREIGN KEY (id) REFERENCES "El.der" ON DELETE CASCADE"#,
            "changed constraints public.child.up",
        ),
        (
            "ALTER POLICY own ON child USING (true)",
            "changed policies public.child.own",
        ),
        (
            "ALTER TYPE mood ADD VALUE 'ok'",
            "changed enums public.mood",
        ),
        (
            "CREATE OR REPLACE VIEW seen AS SELECT 1 AS a, 2 AS b",
            "added columns public.seen.b",
        ),
        (
            "GRANT SELECT (id) ON child TO plain",
            "added column_grants public.child.id",
        ),
        (
            "GRANT CREATE ON DATABASE postgres TO plain",
            "changed databases postgres",
        ),
        (
            "CREATE OR REPLACE FUNCTION one() RETURNS int LANGUAGE sql AS 'SELECT 2'",
            "changed functions public.one.",
        ),
        (
            "REVOKE ALL ON FUNCTION one FROM PUBLIC",
            "changed functions public.one., changed functions public.one.",
        ),
    ] {
        sql.split("; ").for_each(|sql| drop(server.run(sql)));
        let found = events(&diff(&project)["objects"]).join(", ");
        wrong.extend((found != expected).then_some((sql, found)));
    }
    assert_eq!(wrong, []);
}
