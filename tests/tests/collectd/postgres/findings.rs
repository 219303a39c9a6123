//! What the built-in set finds, and where each query applies.

use std::collections::HashSet;

use timewindow_postgres::{builtin, shape};

use super::*;

const SHOP: &str = "
    CREATE TABLE customers (id serial PRIMARY KEY, name text DEFAULT 'hush-hush' CHECK (name <> 'hush-hush!'));
    CREATE TABLE orders (id smallserial PRIMARY KEY, customer int REFERENCES customers, total int, day int)
        WITH (autovacuum_enabled = off);
    CREATE TABLE events (id int, at int) PARTITION BY RANGE (at);
    CREATE TABLE early PARTITION OF events FOR VALUES FROM (0) TO (9);
    CREATE INDEX by_time ON events (at);
    CREATE INDEX by_total ON orders (total);
    CREATE INDEX by_total_and_day ON orders (total, day);
    CREATE INDEX by_id ON orders (id);
    CREATE INDEX by_day ON orders (day);
    CREATE INDEX by_some_days ON orders (day) WHERE total < 0;
    CREATE INDEX by_half ON orders ((day / 2));
    CREATE INDEX by_third ON orders ((day / 3));
    CREATE INDEX by_half_again ON orders ((day / 2));
    CREATE TABLE codes (code int UNIQUE DEFERRABLE);
    CREATE UNIQUE INDEX by_code_at_once ON codes (code);
    CREATE VIEW secrets AS SELECT 'hush-hush' AS word;
    CREATE FUNCTION noop() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; /* hush-hush */ END';
    CREATE TRIGGER audit AFTER DELETE ON customers EXECUTE FUNCTION noop();
    CREATE PUBLICATION sales FOR TABLE customers;
    INSERT INTO orders (total, day) SELECT n, n FROM generate_series(1, 30000) AS n;
    CREATE TABLE wasteful (id bigint PRIMARY KEY, n bigint) WITH (autovacuum_enabled = off);
    INSERT INTO wasteful SELECT n, n FROM generate_series(1, 60000) AS n;
    DELETE FROM wasteful WHERE id % 4 <> 0;
    ALTER ROLE plain SET work_mem = '7MB';
    ALTER ROLE plain SET app.key = 'hush-hush';
    ALTER ROLE monitor SET statement_timeout = '77s';
    ALTER DATABASE postgres SET application_name = 'hush-hush';
    ALTER ROLE plain PASSWORD 'hush-hush'";

/// Checks that each query either ran or is listed as passed over, and gives the names of those.
fn not_applicable(data: &Value) -> Vec<&str> {
    let listed = column(&data["not_applicable"], "query");
    assert_eq!(data["left_out"], json!([]));
    for query in builtin() {
        let (name, key) = (query.name(), &shape(query.name()).unwrap().key);
        assert_eq!(data.get(name).is_none(), listed.contains(&name), "{name}");
        let mut keys = HashSet::new();
        for row in data[name].as_array().into_iter().flatten() {
            let key = Value::from_iter(key.iter().map(|column| row[*column].clone()));
            assert!(keys.insert(key.to_string()), "{name} repeats {key}");
        }
    }
    listed
}

#[test]
fn each_trouble_is_found_and_no_secret() {
    let Some(mut server) = server() else { return };
    server.run("ALTER SYSTEM SET max_prepared_transactions = 1");
    server.preload_statements();
    server.run(SHOP);
    // It connects to nothing.
    server.run(
        "CREATE SUBSCRIPTION feed CONNECTION 'host=/nowhere password=hush-hush' PUBLICATION sales WITH (connect = false)",
    );
    let failing = "CREATE UNIQUE INDEX CONCURRENTLY broken ON orders ((total % 2))";
    server.psql(failing).output().exits(1);
    server.run("ANALYZE");
    server.run("BEGIN; INSERT INTO early VALUES (1, 1); PREPARE TRANSACTION 'forgotten'");
    wait_until("the statistics have arrived", || {
        server.run("SELECT n_tup_del FROM pg_stat_user_tables WHERE relname = 'wasteful'") != "0"
    });

    let data = &collect(&server.url("monitor"), &[], 0)["data"];
    assert!(!data.to_string().contains("hush-hush"));
    assert!(not_applicable(data).contains(&"wal_receiver"));
    for (query, name, expected) in [
        ("invalid_indexes", "indexrelname", &["broken"][..]),
        ("unindexed_foreign_keys", "name", &["orders_customer_fkey"]),
        ("prepared_transactions", "gid", &["forgotten"]),
        ("extensions", "name", &["pg_stat_statements", "plpgsql"]),
        ("publications", "name", &["sales"]),
        ("subscriptions", "name", &["feed"]),
        ("triggers", "name", &["audit"]),
        ("functions", "name", &["noop"]),
    ] {
        assert_eq!(column(&data[query], name), expected, "{query}");
    }
    assert!(column(&data["vacuums_due"], "relname").contains(&"wasteful"));
    let mut duplicates = column(&data["duplicate_indexes"], "indexrelname");
    duplicates.sort_unstable();
    assert_eq!(duplicates, ["by_half_again", "by_id", "by_total"]);
    let unused = column(&data["unused_indexes"], "indexrelname");
    assert!(unused.contains(&"by_day") && !unused.contains(&"orders_pkey"));
    for (query, key, name, field, expected) in [
        ("role_settings", "name", "work_mem", "setting", json!("7MB")),
        ("role_settings", "name", "app.key", "setting", Value::Null),
        (
            "settings",
            "name",
            "statement_timeout",
            "setting",
            json!(77_000),
        ),
        ("roles", "role", "plain", "member_of", json!(["pg_monitor"])),
        ("columns", "name", "total", "type", json!("integer")),
        (
            "index_definitions",
            "indexrelname",
            "by_total_and_day",
            "columns",
            json!(["total", "day"]),
        ),
        (
            "table_definitions",
            "relname",
            "early",
            "partition_of",
            json!("public.events"),
        ),
        (
            "vacuum_horizon",
            "held_by",
            "prepared transaction",
            "name",
            json!("forgotten"),
        ),
    ] {
        assert_eq!(row(&data[query], key, name)[field], expected, "{query}");
    }
    for (query, name, field, expected) in [
        ("table_bloat", "wasteful", "bloat_percent", 70.0..80.0),
        ("table_bloat", "orders", "bloat_percent", 0.0..10.0),
        ("index_bloat", "wasteful", "bloat_percent", 70.0..80.0),
        ("sequences", "orders_id_seq", "percent_used", 91.0..92.0),
    ] {
        let found = row(&data[query], "relname", name);
        assert!(
            expected.contains(&found[field].as_f64().unwrap()),
            "{found}"
        );
    }
    assert!(data["statements"][0]["queryid"].is_string());

    server.run("SELECT setval('customers_id_seq', 2147000000); GRANT SELECT ON customers_id_seq TO monitor");
    let sequences = &collect(&server.url("monitor"), &[], 0)["data"]["sequences"];
    assert_eq!(sequences[0]["last_value"], 2_147_000_000);
}

#[test]
fn what_each_version_brought_is_heeded() {
    let Some(server) = server() else { return };
    server.run(SHOP);
    let version: u32 = server.run("SHOW server_version_num").parse().unwrap();
    let has = |least: u32| least * 10_000 <= version;
    if has(15) {
        server.run("CREATE UNIQUE INDEX by_code_or_null ON codes (code) NULLS NOT DISTINCT");
    }
    if has(18) {
        server.run("ALTER TABLE wasteful SET (autovacuum_vacuum_max_threshold = 7)");
        wait_until("the statistics have arrived", || {
            server.run("SELECT pg_stat_get_dead_tuples('wasteful'::regclass)") != "0"
        });
    }
    let data = &collect(&server.url("monitor"), &[], 0)["data"];
    let lists = |query: &str, name, value| column(&data[query], name).contains(&value);
    assert_eq!(lists("tables", "relname", "events"), has(14));
    assert!(!lists("duplicate_indexes", "relname", "codes"));
    assert_eq!(lists("settings", "name", "transaction_timeout"), has(17));
    assert!(!lists("settings", "name", "transaction_read_only"));
    assert!(!has(18) || row(&data["vacuums_due"], "relname", "wasteful")["threshold"] == 7);
}

#[test]
fn a_vacuum_by_hand_is_not_what_holds_vacuum_back() {
    let Some(server) = server() else { return };
    server.run(SHOP);
    let slowly = "-c vacuum_cost_delay=100 -c vacuum_cost_limit=1";
    let _vacuum = server
        .psql("VACUUM wasteful")
        .env("PGOPTIONS", slowly)
        .spawn();
    let pid =
        || server.run("SELECT pid FROM pg_stat_progress_vacuum WHERE relid = 'wasteful'::regclass");
    wait_until("it is under way", || !pid().is_empty());
    let data = &collect(&server.url("monitor"), &[], 0)["data"];
    assert!(!column(&data["vacuum_horizon"], "name").contains(&&*pid()));
}

#[test]
fn a_query_that_does_not_apply_is_listed_and_fails_nothing() {
    let Some(primary) = server() else { return };
    primary.run(SHOP);
    // Without its library.
    primary.run(
        "CREATE EXTENSION pg_stat_statements; CREATE UNLOGGED TABLE scratch (id serial); ANALYZE",
    );
    primary.run("REVOKE EXECUTE ON FUNCTION pg_ls_waldir FROM pg_monitor");
    let standby = primary.standby();
    let is_streaming = || standby.run("SELECT status FROM pg_stat_wal_receiver") == "streaming";
    wait_until("the standby streams", is_streaming);
    let is_before_16 = primary.run("SHOW server_version_num").as_str() < "160000";

    for (server, is_standby) in [(&primary, false), (&standby, true)] {
        let project = with_queries(&server.url("monitor"), &[]);
        project.run("collectd now").exits(0);
        let data = &show(&project, "db")["data"];
        assert!(!data.to_string().contains(Postgres::PASSWORD));
        let listed = not_applicable(data);
        for (query, is_listed) in [
            ("statements", true),
            ("wal_files", true),
            ("io", is_before_16),
            ("unused_indexes", is_standby),
            ("invalid_indexes", is_standby),
            ("wal_receiver", !is_standby),
        ] {
            assert_eq!(listed.contains(&query), is_listed, "{query}");
        }
        assert!(listed.len() <= 13, "{listed:?}");
        let peer = if is_standby {
            "wal_receiver"
        } else {
            "replication"
        };
        assert_eq!(data[peer].as_array().unwrap().len(), 1);
        let bloat = row(&data["table_bloat"], "relname", "wasteful");
        assert_eq!(bloat["dead_percent"].is_null(), is_standby);
    }
}

#[test]
fn query_text_is_kept_only_if_asked_and_never_with_a_password() {
    let Some(mut server) = server() else { return };
    server.preload_statements();
    server.run("CREATE TABLE telltale ()");
    server.run("ALTER ROLE plain PASSWORD 'hush-hush'");
    server.run("ALTER SYSTEM SET archive_command = 'send --key hush-hush'");
    let _session = hold(&server, "TABLE telltale");
    for (line, has_text) in [("", false), ("query_text = true", true)] {
        let data = &collect(&server.url("monitor"), &[line], 0)["data"];
        for query in ["statements", "activity"] {
            assert_eq!(data[query].to_string().contains("telltale"), has_text);
        }
        assert!(!data.to_string().contains("hush-hush"));
    }
}
