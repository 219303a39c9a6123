//! Through PgBouncer, and on its console.

use timewindow_tests::PgBouncer;

use super::*;

#[test]
fn transaction_pooling_works_and_keeps_nothing_of_ours() {
    let Some(server) = server() else { return };
    let Some(pooler) = PgBouncer::start(&server) else {
        return;
    };
    let url = pooler.url("postgres") + "?schema=public&pgbouncer=true&connection_limit=1";
    let sources = (0..6).map(|index| format!("sources.s{index}.postgres = '{url}'"));
    project(&[NEVER, &Vec::from_iter(sources).join("\n")])
        .run("collectd now")
        .exits(0);

    let settings = "SELECT current_setting('statement_timeout'), current_setting('transaction_read_only'), count(*) FROM pg_prepared_statements";
    let next_client = server
        .psql(settings)
        .args(["--dbname", &pooler.url("postgres")])
        .output();
    assert_eq!(next_client.exits(0).stdout.trim(), "0|off|0");
}

#[test]
fn the_console_answers_show_and_is_sent_nothing_else() {
    let Some(server) = server() else { return };
    let Some(pooler) = PgBouncer::start(&server) else {
        return;
    };
    let shows = [
        "STATS",
        "POOLS",
        "DATABASES",
        "CLIENTS",
        "CONFIG",
        "VERSION",
    ]
    .map(|what| format!("queries.{what} = 'SHOW {what};'"));
    let data = &collect(&pooler.url("pgbouncer"), &[&shows.join("\n")], 0)["data"];
    assert!(row(&data["STATS"], "database", "pgbouncer")["total_query_count"].is_u64());
    assert_eq!(row(&data["DATABASES"], "name", "2027")["pool_size"], 1);

    let lines = [
        "queries = { a = 'DISABLE postgres', b = 'SHOW STATS; DISABLE postgres', c = 'SHOW NONSENSE', d = 'SHOW DATABASES' }",
    ];
    let data = &collect(&pooler.url("pgbouncer"), &lines, 1)["data"];
    assert!(["a", "b", "c"].iter().all(|name| data[name].is_null()));
    assert_eq!(row(&data["d"], "name", "postgres")["disabled"], 0);
}
