//! The built-in set.

use super::*;

#[test]
fn the_built_in_set_is_typed_and_holds_no_secret_and_a_restart_heals() {
    let Some(mut server) = server() else {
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
    assert_eq!(data["left_out"], json!([]));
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
fn without_pg_monitor_it_fails_with_a_grant_that_mends_it() {
    let Some(server) = server() else { return };
    for change in [
        "REVOKE pg_monitor FROM monitor",
        "REVOKE pg_monitor FROM monitor; ALTER ROLE monitor NOINHERIT; GRANT pg_monitor TO monitor",
    ] {
        server.run(change);
        let snapshot = collect(&server.url("monitor"), &[], 1);
        for partial in ["server", "activity", "blocked", "settings"] {
            assert_eq!(snapshot["data"].get(partial), Some(&Value::Null));
        }
        assert!(snapshot["data"]["databases"].is_array());
        collect(&server.url("monitor"), &["queries.own = 'SELECT 1'"], 0);

        let error = error(&snapshot);
        server.run(&error[error.find("GRANT").unwrap()..]);
        collect(&server.url("monitor"), &[], 0);
    }
}

#[test]
fn a_locked_table_costs_only_its_own_size() {
    let Some(server) = server() else { return };
    for name in ["free", "held", "wanted", "reindexed", "written"] {
        server.run(&format!(
            "CREATE TABLE {name} (id int PRIMARY KEY, note text)"
        ));
    }
    let _sessions = [
        "LOCK held; REINDEX INDEX reindexed_pkey; INSERT INTO written VALUES (1); TABLE wanted",
        "LOCK wanted",
    ]
    .map(|sql| hold(&server, sql));
    let data = &collect(&server.url("monitor"), &[], 0)["data"];
    for (name, locked) in [
        ("free", false),
        ("written", false),
        ("held", true),
        ("wanted", true),
        ("reindexed", true),
    ] {
        let table = row(&data["table_sizes"], "relname", name);
        assert_eq!(
            (table["table_bytes"].is_null(), &table["locked"]),
            (locked, &json!(locked)),
            "{table}"
        );
    }
}

#[test]
fn databases_that_the_role_may_not_enter_have_a_size() {
    let Some(server) = server() else { return };
    server.run("CREATE DATABASE private");
    server.run("REVOKE CONNECT ON DATABASE private FROM PUBLIC");
    let data = &collect(&server.url("monitor"), &[], 0)["data"];
    for name in ["private", "template0", "postgres"] {
        assert!(row(&data["database_sizes"], "database", name)["bytes"].is_u64());
    }
}

#[test]
fn a_function_that_the_host_forbids_nulls_its_field_alone() {
    let Some(server) = server() else { return };
    server.run("CREATE TABLE orders (id int PRIMARY KEY); SELECT pg_create_physical_replication_slot('standby', true)");
    // One that fails as on Aurora, one that is missing, and two that are revoked.
    server.run(
        "ALTER FUNCTION pg_current_wal_lsn RENAME TO hidden;
         CREATE FUNCTION pg_catalog.pg_current_wal_lsn() RETURNS pg_lsn LANGUAGE plpgsql
             AS $$BEGIN RAISE object_not_in_prerequisite_state; END$$;
         ALTER FUNCTION pg_last_xact_replay_timestamp RENAME TO missing;
         REVOKE EXECUTE ON FUNCTION pg_table_size, pg_database_size(oid) FROM PUBLIC",
    );
    let data = &collect(&server.url("monitor"), &[], 0)["data"];
    for (query, null, kept) in [
        ("server", "wal_position_bytes", "started_at"),
        ("server", "seconds_since_replay", "in_recovery"),
        ("replication_slots", "retained_wal_bytes", "slot_name"),
        ("table_sizes", "table_bytes", "index_bytes"),
        ("database_sizes", "bytes", "database"),
    ] {
        let row = &data[query][0];
        assert!(
            row.get(null) == Some(&Value::Null) && !row[kept].is_null(),
            "{row}"
        );
    }
    assert_eq!(
        row(&data["left_out"], "query", "server")["functions"],
        json!(["pg_current_wal_lsn()", "pg_last_xact_replay_timestamp()"])
    );
}

#[test]
fn too_many_tables_fit_with_the_largest_kept_and_the_rest_counted() {
    const TABLES: u64 = 400;
    let Some(server) = server() else { return };
    server.run(&format!(
        "DO $$BEGIN FOR n IN 1..{TABLES} LOOP EXECUTE format('CREATE TABLE t%s (id int PRIMARY KEY)', n); END LOOP; END$$;
         INSERT INTO t99 SELECT generate_series(1, 5000); ANALYZE t99"
    ));
    let whole = &collect(&server.url("monitor"), &["max_output = '1MB'"], 0)["data"];
    assert_eq!(whole["left_out"], json!([]));

    let data = &collect(&server.url("monitor"), &["max_output = '120kB'"], 0)["data"];
    assert!((110_000..=120_000).contains(&data.to_string().len()));
    for query in ["tables", "indexes", "table_sizes"] {
        let left_out = row(&data["left_out"], "query", query)["rows"]
            .as_u64()
            .unwrap();
        assert_eq!(
            data[query].as_array().unwrap().len() as u64 + left_out,
            TABLES
        );
        assert_eq!(data[query][0]["relname"], "t99");
    }
    assert_eq!(data["settings"], whole["settings"]);
}

#[test]
fn the_schema_gives_way_before_a_table_does() {
    let Some(server) = server() else { return };
    server.run("DO $$BEGIN FOR n IN 1..400 LOOP EXECUTE format('CREATE TABLE t%s (id int PRIMARY KEY)', n); END LOOP; END$$");
    let url = server.url("monitor");
    let mut data = collect(&url, &[], 0)["data"].take();
    for detail in [
        "columns",
        "constraints",
        "table_definitions",
        "index_definitions",
    ] {
        data[detail] = json!([]);
    }
    let limit = format!("max_output = '{}B'", data.to_string().len() + 10_000);
    let data = &collect(&url, &[&limit], 0)["data"];
    let cut = column(&data["left_out"], "query");
    assert!(
        cut.contains(&"columns") && !cut.contains(&"tables"),
        "{cut:?}"
    );
}

#[test]
fn it_adds_no_rollback_and_hides_only_the_statements_of_a_mere_monitor() {
    let Some(mut server) = server() else { return };
    server.preload_statements();
    server.run("CREATE TABLE orders (); GRANT SELECT ON orders TO plain");
    for (role, is_listed) in [("monitor", false), ("plain", true), ("postgres", true)] {
        let data = &collect(&server.url(role), &[], 0)["data"];
        let roles = column(&data["statements"], "role");
        assert_eq!(roles.contains(&role), is_listed, "{role}");
    }
    // A clean shutdown has every session report.
    server.restart();
    let rollbacks = "SELECT sum(xact_rollback) FROM pg_stat_database";
    assert_eq!(server.run(rollbacks), "0");
}

#[test]
fn a_name_that_is_not_utf8_fails_nothing() {
    let Some(server) = server() else { return };
    for (name, encoding) in [("latin", "LATIN1"), ("raw", "SQL_ASCII")] {
        server.run(&format!(
            "CREATE DATABASE {name} ENCODING {encoding} TEMPLATE template0"
        ));
        // Roles are shared, so every database sees these bytes.
        let sql = format!(
            r"DO $$BEGIN EXECUTE format('CREATE TABLE %1$I (); CREATE ROLE %1$I', E'{name}\xe9'); END$$"
        );
        let psql = server.program("psql");
        psql.args(["-Xq", "-d", name, "-c", &sql]).output().exits(0);
    }
    let data = &collect(&server.url("monitor"), &["databases = 'all'"], 0)["data"];
    assert_eq!(
        column(&data["tables"], "relname"),
        ["latiné", "raw\u{fffd}"]
    );
    assert!(column(&data["roles"], "role").contains(&"latin\u{fffd}"));
}
