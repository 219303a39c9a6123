//! Alerts on a change, and backing off, with a real server.

use timewindow_tests::wait_until;

use super::{server, with_queries};
use crate::kit::*;

#[test]
fn counters_are_no_change_and_its_own_queries_are_no_statements() {
    let Some(mut server) = server() else { return };
    server.preload_statements();
    let lines = [
        "changed = ['tables', 'databases', 'statements']",
        "query_text = true",
        "[notify]\ncommand = 'cat >> alerts'",
    ];
    let project = with_queries(&server.url("monitor"), &lines);
    for _ in 0..2 {
        project.run("collectd now").exits(0);
    }
    assert!(!project.path("alerts").exists());
    let statements = show(&project, "db")["data"]["statements"].to_string();
    assert!(statements.contains("CREATE EXTENSION") && !statements.contains("octet_length(line)"));

    server.run("CREATE TABLE fresh ()");
    project.run("collectd now").exits(0);
    assert!(project.read("alerts").contains("fresh"));
}

#[test]
fn queries_that_keep_reaching_their_own_timeout_back_off() {
    let Some(server) = server() else { return };
    let lines = [
        "poll_interval = '200ms'",
        "statement_timeout = '20ms'",
        "queries.slow = 'SELECT pg_sleep(60)'",
    ];
    let project = with_queries(&server.url("monitor"), &lines).env("COLLECTD_TOKEN", TOKEN);
    let daemon = Daemon::start(&project);
    wait_until("a slot is passed over", || {
        status(&project)["backoff"]["slots"].as_u64() > Some(0)
    });
    assert_eq!(status(&project)["health"], "failing");
    let (_, metrics) = daemon.ask("GET /metrics");
    let is_on = |line: &str| line.starts_with("collectd_backing_off{") && line.ends_with(" 1");
    assert!(metrics.lines().any(is_on));
    project.run("collectd status").exits(1).says("backing off");
}

#[test]
fn a_schema_that_is_cut_short_is_warned_of() {
    let Some(server) = server() else { return };
    let lines = [
        "changed = true",
        "max_output = '150kB'",
        "[notify]\ncommand = 'cat >> alerts'",
    ];
    let project = with_queries(&server.url("monitor"), &lines);
    let warning = || {
        for _ in 0..2 {
            project.run("collectd now").exits(0);
        }
        show(&project, "db")["warning"].to_string()
    };
    assert_eq!(warning(), "null");
    let columns = Vec::from_iter((0..600).map(|n| format!("c{n} int"))).join(",");
    server.run(&format!(
        "CREATE TABLE a ({columns}); CREATE TABLE b (LIKE a)"
    ));
    assert!(warning().contains("columns"));
}
