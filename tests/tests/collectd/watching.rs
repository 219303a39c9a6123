//! A source's gauges, and its alerts on a change.

use serde_json::{Value, json};
use timewindow_tests::{Project, Redis, wait_until};

use crate::kit::*;

const FILE: &str = "sources.a.command = 'cat data'";
const NOTIFY: &str = "notify.command = '[ ! -e deaf ] && cat >> alerts'";

fn collect(project: &Project, data: impl ToString) {
    project.write("data", data.to_string());
    project.run("collectd now").exits(0);
}

fn depths(metrics: &str) -> Vec<String> {
    let samples = metrics.lines().filter(|line| line.starts_with("depth{"));
    let after_source = |line: &str| line.split_once("source=\"a\"").unwrap().1.to_owned();
    samples.map(after_source).collect()
}

fn changes(project: &Project) -> Vec<String> {
    let alerts = std::fs::read_to_string(project.path("alerts")).unwrap_or_default();
    let events =
        (lines(&alerts).into_iter()).flat_map(|it| it["events"].as_array().unwrap().clone());
    let reason = |event: Value| event["reason"].as_str().unwrap().to_owned();
    events
        .filter(|it| it["event"] == "changed")
        .map(reason)
        .collect()
}

#[test]
fn gauges_are_back_after_a_restart_and_never_stale() {
    let gauge = "sources.a.gauges.depth = { query = 'queues', value = 'n', labels = 'name', max_series = 2 }";
    let project =
        project(&[NEVER, "metrics_file = 'm.prom'", FILE, gauge]).env("COLLECTD_TOKEN", TOKEN);
    let rows = json!({ "queues": [{ "name": "a\"\\\n} 1", "n": 3 }, { "name": "b", "n": 1 }, { "name": "c", "n": "2.5" }] });
    let published = [r#",column_name="a\"\\ } 1"} 3"#, r#",column_name="c"} 2.5"#];
    collect(&project, &rows);
    assert_eq!(depths(&project.read("m.prom")), published);

    let daemon = Daemon::start(&project);
    let scrape = || depths(&daemon.ask("GET /metrics").1);
    assert_eq!(scrape(), published);
    assert!(
        daemon
            .ask("GET /metrics")
            .1
            .contains("gauge=\"depth\"} 1\n")
    );
    project.run("collectd pause a").exits(0);
    assert!(scrape().is_empty());
    project.run("collectd resume a").exits(0);
    collect(&project, json!({ "queues": { "name": "z", "n": 9 } }));
    assert_eq!(scrape(), [r#",column_name="z"} 9"#]);
    std::fs::remove_file(project.path("data")).unwrap();
    project.run("collectd now").exits(1);
    assert!(scrape().is_empty());

    collect(&project, &rows);
    wait_until("the file", || depths(&project.read("m.prom")) == published);
    daemon.stop();
    assert!(depths(&project.read("m.prom")).is_empty());

    backdate(&project);
    let daemon = Daemon::start(&project);
    assert!(depths(&daemon.ask("GET /metrics").1).is_empty());
}

#[test]
fn what_would_spoil_the_metrics_or_alert_nobody_is_refused() {
    for (line, code) in [
        ("gauges.a_1 = { labels = ['a b', 'source'] }", 0),
        ("gauges.1a = 'n'", 2),
        ("gauges.a-b = 'n'", 2),
        ("gauges.collectd_ok = 'n'", 2),
        ("gauges.a = { labels = ['a b', 'a_b'] }", 2),
        ("changed = false", 0),
        ("changed = true", 2),
    ] {
        let project = project(&[NEVER, ONE, &format!("sources.a.{line}")]);
        project.run("collectd check").exits(code);
    }
}

#[test]
fn each_change_is_told_once_across_restarts_and_failures() {
    let project = project(&[NEVER, NOTIFY, FILE, "sources.a.changed = true"]);
    collect(&project, "one");
    collect(&project, "one");
    assert!(changes(&project).is_empty());
    std::fs::remove_file(project.path("data")).unwrap();
    project.run("collectd now").exits(1);

    project.write("deaf", "");
    let daemon = Daemon::start(&project);
    collect(&project, "two");
    collect(&project, "one");
    daemon.process.signal(timewindow_tests::Signal::KILL);
    daemon.process.wait();
    std::fs::remove_file(project.path("deaf")).unwrap();
    for _ in 0..2 {
        collect(&project, "one");
        let told = changes(&project);
        assert!(told.len() == 2 && told[0].contains("two"), "{told:?}");
    }
}

#[test]
fn a_change_is_not_told_again_under_another_name_or_path_or_from_a_backup() {
    let lines = [
        NEVER,
        NOTIFY,
        FILE,
        "data = 'a.db'",
        "sources.a.changed = true",
    ];
    let project = project(&lines);
    collect(&project, "one");
    collect(&project, "two");
    std::fs::copy(project.path("a.db"), project.path("backup.db")).unwrap();
    collect(&project, "six");
    project.write("sub/empty", "");
    project.run("collectd now -c sub/../collectd.toml").exits(0);
    project.write(
        "collectd.toml",
        format!("name = 'new'\n{}", lines.join("\n")),
    );
    collect(&project, "six");
    std::fs::copy(project.path("backup.db"), project.path("a.db")).unwrap();
    collect(&project, "two");
    assert_eq!(changes(&project).len(), 2);
    collect(&project, "ten");
    assert_eq!(changes(&project).len(), 3);
}

#[test]
fn an_alerts_command_shows_its_change_after_later_snapshots() {
    let project = project(&[NEVER, NOTIFY, FILE, "sources.a.changed = true"]);
    for version in ["3.1", "3.10", "3.10"] {
        collect(&project, version);
    }
    let alert = &lines(&project.read("alerts"))[0];
    let command = alert["text"].as_str().unwrap().rsplit('`').nth(1).unwrap();
    let diff = project.run(&format!("{command} --json")).exits(0).json();
    assert_eq!(diff["hunks"][0]["lines"], json!(["-3.1", "+3.10"]));
}

#[test]
fn only_a_built_in_query_of_activity_is_refused_as_a_change() {
    for (keys, code) in [
        ("changed = ['tables', 'blocked']", 2),
        ("changed = ['tables']", 0),
        ("changed = 'blocked', queries.blocked = 'SELECT 1'", 0),
    ] {
        let source = format!("sources.a = {{ postgres = 'host=db', {keys} }}");
        project(&[NOTIFY, &source])
            .run("collectd check")
            .exits(code);
    }
}

#[test]
fn now_warns_of_output_that_is_not_text() {
    for (name, warns) in [(r"Ren\351", true), (r"Ren\303\251", false)] {
        let project = project(&[&format!("sources.a.command = ['printf', '{name}']")]);
        let said = project.run("collectd now").exits(0).stdout;
        assert_eq!(said.contains("U+FFFD"), warns, "{said}");
    }
}

#[test]
fn only_the_named_queries_count_and_the_order_of_rows_does_not() {
    let project = project(&[NEVER, NOTIFY, FILE, "sources.a.changed = ['users']"]);
    for (users, hits, told) in [([1, 2], 1, 0), ([2, 1], 2, 0), ([2, 3], 2, 1)] {
        let users = users.map(|id| json!({ "id": id }));
        collect(&project, json!({ "users": users, "hits": [{ "n": hits }] }));
        assert_eq!(changes(&project).len(), told);
        assert!(show(&project, "a")["warning"].is_null());
    }
    collect(&project, json!({ "user": [] }));
    assert!(show(&project, "a")["warning"].is_string());
}

#[test]
fn replicas_tell_a_change_once_and_again_if_it_happens_again() {
    let Some(redis) = Redis::start() else { return };
    let shared = Project::new(&[]);
    let [a, b] = [(); 2].map(|()| {
        project(&[
            NEVER,
            "name = 'fleet'\nstate = '${STATE}'",
            "notify.command = 'cat >> $ALERTS'",
            FILE,
            "sources.a.changed = true",
        ])
        .env("STATE", redis.url())
        .env("ALERTS", shared.path("alerts"))
    });
    for (step, (replica, data, told)) in [
        (&a, "one", 0),
        (&b, "one", 0),
        (&a, "two", 1),
        (&b, "two", 1),
        (&a, "one", 2),
        (&a, "two", 3),
        (&a, "six", 4),
        (&a, "two", 5),
        (&b, "six", 6),
    ]
    .into_iter()
    .enumerate()
    {
        collect(replica, data);
        assert_eq!(changes(&shared).len(), told, "{step}");
    }
}

#[test]
fn status_says_that_a_name_would_never_alert_also_on_an_interval() {
    let project = project(&[NOTIFY, ONE, "sources.a.changed = 'typo'"]);
    Daemon::start(&project).until_said("collected", 1);
    assert!(status(&project)["warning"].is_string());
}
