//! Choosing the queries, and the databases.

use super::*;

#[test]
fn each_database_is_visited_and_the_server_is_read_once() {
    let Some(mut server) = server() else { return };
    server.preload_statements();
    server.run("DROP EXTENSION pg_stat_statements");
    let odd = "it's \"odd\"";
    for name in ["closed", "private", "shop", odd] {
        server.run(&format!(
            "CREATE DATABASE \"{}\"",
            name.replace('"', "\"\"")
        ));
    }
    server.run("REVOKE CONNECT ON DATABASE private FROM PUBLIC");
    let shop = "CREATE TABLE orders AS SELECT 1 AS id; GRANT SELECT ON orders TO monitor;
        CREATE SCHEMA \"Tools\"; GRANT USAGE ON SCHEMA \"Tools\" TO monitor;
        CREATE EXTENSION pg_stat_statements SCHEMA \"Tools\"";
    let psql = server.program("psql");
    psql.args(["-Xq", "-d", "shop", "-c", shop])
        .output()
        .exits(0);

    let (url, all) = (server.url("monitor"), "databases = 'all'");
    let data = &collect(&url, &[all], 0)["data"];
    assert_eq!(data["server"].as_array().unwrap().len(), 1);
    assert_eq!(
        row(&data["tables"], "relname", "orders")["database"],
        "shop"
    );
    assert_eq!(
        column(&data["schemas"], "database"),
        ["postgres", odd, "shop", "shop"]
    );
    assert_eq!(
        column(&data["not_applicable"], "database"),
        ["private", "closed"]
    );
    assert!(data["statements"][0]["calls"].is_u64());
    assert!(!column(&data["not_applicable"], "query").contains(&"statements"));

    let own = [
        "queries = { here = 'SELECT 1 AS database', orders = 'TABLE orders' }",
        "query_keys.orders = 'id'",
        "databases = ['shop', 'closed', 'absent', \"it's \\\"odd\\\"\"]",
    ];
    let data = &collect(&url, &own, 1)["data"];
    assert_eq!(data["orders"], json!([{ "database": "shop", "id": 1 }]));
    assert_eq!(
        data["here"][1],
        json!({ "database": "shop", "database_2": 1 })
    );
    assert_eq!(
        column(&data["left_out"], "database"),
        ["absent", "closed", odd]
    );
    let key = &row(&data["query_keys"], "query", "orders")["key"];
    assert_eq!(*key, json!(["database", "id"]));

    // It is meant to be read, so it is not passed over.
    server.run("ALTER DATABASE shop CONNECTION LIMIT 0");
    let snapshot = collect(&url, &[all], 1);
    assert!(error(&snapshot).contains("`shop`"));
    assert_eq!(
        column(&snapshot["data"]["schemas"], "database"),
        ["postgres", odd]
    );
}

#[test]
fn own_queries_join_the_set_and_built_ins_leave_it() {
    let Some(server) = server() else { return };
    let url = server.url("monitor");
    let own = "queries = { locks = 'SELECT 1 AS n', tokens = 'SELECT 2 AS n' }";
    let data = &collect(
        &url,
        &[own, "builtin = true\nwithout = ['locks', 'roles']"],
        0,
    )["data"];
    assert!(data["settings"].is_array() && data.get("roles").is_none());
    assert_eq!(data["locks"], json!([{ "n": 1 }]));
    assert_eq!(column(&data["query_keys"], "query"), ["locks", "tokens"]);
    assert_eq!(
        collect(&url, &[own], 0)["data"],
        json!({ "locks": [{ "n": 1 }], "tokens": [{ "n": 2 }] })
    );

    for lines in [
        &[own, "builtin = true"][..],
        &[own, "without = ['roles']"],
        &[own, "query_keys.lock = 'n'"],
        &["without = ['role']"],
        &["builtin = false"],
        &["builtin = true", "queries.left_out = 'SELECT 1'"],
        &["databases = 'shop'"],
        &["databases = []"],
    ] {
        with_queries(&url, lines).run("collectd check").exits(2);
    }
}
