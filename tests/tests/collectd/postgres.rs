//! PostgreSQL sources, against a real server.

mod builtin;
mod connections;
mod databases;
mod diff;
mod findings;
mod passwords;
mod pgbouncer;
mod queries;
mod strings;
mod tls;
mod watching;

use serde_json::{Value, json};
use timewindow_tests::{Ca, Postgres, Project, Running, wait_until};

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

/// The text in one column of each row.
fn column<'a>(rows: &'a Value, name: &str) -> Vec<&'a str> {
    let rows = rows.as_array().unwrap().iter();
    Vec::from_iter(rows.filter_map(|row| row[name].as_str()))
}

fn server() -> Option<Postgres> {
    Postgres::start(&Ca::for_loopback())
}

/// The snapshot of one collection, which must exit with `code`.
#[track_caller]
fn collect(url: &str, lines: &[&str], code: i32) -> Value {
    let project = with_queries(url, lines);
    project.run("collectd now").exits(code);
    show(&project, "db")
}

fn error(snapshot: &Value) -> &str {
    snapshot["error"].as_str().unwrap_or_default()
}

/// Runs `sql` in a transaction that stays open.
fn hold(server: &Postgres, sql: &str) -> Running {
    let count = || {
        server.run(
            "SELECT count(*) FROM pg_stat_activity WHERE wait_event IN ('PgSleep', 'relation')",
        )
    };
    let before = count();
    let session = server
        .psql(&format!("BEGIN; {sql}; SELECT pg_sleep(1000)"))
        .spawn();
    wait_until(sql, || count() != before);
    session
}

/// The one value that `sql` gives through `collectd` and through `psql`; `None` if there is no connection.
fn ours_and_libpqs(
    server: &Postgres,
    address: &str,
    variables: &[(&str, &str)],
    sql: &str,
) -> [Option<String>; 2] {
    let mut project = with_queries(
        address,
        &[&format!("queries.q = \"SELECT ({sql})::text AS value\"")],
    );
    let mut psql = server
        .psql(&format!("SELECT ({sql})::text"))
        .args(["--dbname", address]);
    for (name, value) in variables {
        (project, psql) = (project.env(name, value), psql.env(name, value));
    }
    let now = project.run("collectd now").never_says(Postgres::PASSWORD);
    let ours = now.status.success().then(|| {
        show(&project, "db")["data"]["q"][0]["value"]
            .as_str()
            .unwrap()
            .to_owned()
    });
    let psql = psql.output();
    // Shown if the test fails.
    println!("{address} {variables:?}\n{now}\n{psql}");
    [
        ours,
        psql.status.success().then(|| psql.stdout.trim().to_owned()),
    ]
}
