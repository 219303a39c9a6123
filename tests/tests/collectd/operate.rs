//! `history`, `logs`, `pause` and `resume`.

use serde_json::{Value, json};
use timewindow_tests::{Project, Redis, Signal, wait_until};

use crate::kit::*;

const OFTEN: &str = "schedule = '@every 200ms'";

fn history(project: &Project, words: &str) -> Vec<Value> {
    let output = project.run(&format!("collectd history --json {words}"));
    serde_json::from_value(output.exits(0).json()["runs"].take()).unwrap()
}

fn outcomes(project: &Project, words: &str) -> Vec<Value> {
    let rows = history(project, words).into_iter();
    rows.map(|mut row| row["outcome"].take()).collect()
}

fn until_paused(project: &Project, slots: u64) {
    wait_until("slots pass in the pause", || {
        let rows = history(project, "a --limit 1");
        (rows.iter())
            .any(|row| row["outcome"] == "paused" && Some(slots) <= row["firings"].as_u64())
    });
}

#[test]
fn a_pause_that_a_rename_leaves_behind_is_told_once() {
    let project = project(&[NEVER, ONE]);
    project.run("collectd now").exits(0);
    project.run("collectd pause a").exits(0);
    configure(&project, &[NEVER, "sources.b.command = 'true'"]);
    let warns = || project.run("collectd now").exits(0).stderr.contains("`a`");
    assert_eq!([warns(), warns()], [true, false]);
}

#[test]
fn history_and_logs_read_the_snapshots_and_need_no_secret() {
    let project = project(&[
        NEVER,
        "sources.a.command = 'echo partial; echo no route >&2; test -e fixed'",
        "sources.b.command = 'echo [1]'",
        "sources.c.url = '${UNSET}'",
    ]);
    project
        .run("collectd now a")
        .exits(1)
        .says("collectd logs a");
    project.write("fixed", "");
    project.run("collectd now a").exits(0);
    project.run("collectd now b").exits(0);
    assert!(!project.path(".timewindow/state.db").exists());

    assert_eq!(outcomes(&project, ""), ["ok", "ok", "failed"]);
    assert_eq!(outcomes(&project, "a a"), ["ok", "failed"]);
    assert_eq!(outcomes(&project, "a b --limit 2"), ["ok", "ok"]);
    assert_eq!(outcomes(&project, "b --failed"), [""; 0]);
    let failed = history(&project, "a --failed").remove(0);
    let at = failed["started_at"].as_str().unwrap();
    assert_eq!(outcomes(&project, &format!("--until {at}")), ["failed"]);
    assert_eq!(outcomes(&project, &format!("--since {at}")).len(), 3);

    let logs = format!("collectd logs a --json --run {}", failed["id"]);
    let logs = project.run(&logs).exits(0).json();
    assert_eq!(
        json!([logs["output"], logs["run"]["reason"]]),
        json!(["partial\n", "exited with 1: no route"])
    );
    assert_eq!(project.run("collectd logs b").stdout, "[\n  1\n]\n");
    project.run("collectd logs b --run 1").exits(1);
    project.run("collectd history d").exits(2);
    project.run("collectd pause c").exits(0);
}

#[test]
fn a_pause_holds_one_source_through_a_restart_and_is_one_row() {
    let project = project(&[OFTEN, ONE, "sources.b.command = 'true'"]).env("COLLECTD_TOKEN", TOKEN);
    let daemon = Daemon::start(&project);
    daemon.until_said("source=a", 1);
    assert!(!project.path(".timewindow/state.db").exists());
    let paused = project.run("collectd pause a --reason upgrade").exits(0);
    assert_eq!(paused.stderr, "");
    until_paused(&project, 2);
    let sample = r#"collectd_source_health{name="collectd",source="a",health="paused"} 1"#;
    assert!(daemon.ask("GET /metrics").1.contains(sample));
    project
        .run("collectd now a")
        .exits(1)
        .says("`collectd resume a`");
    daemon.stop().says("paused");

    project
        .run("collectd now a")
        .exits(1)
        .says("`collectd resume a`");
    project.run("collectd now b").exits(0);
    let source = status(&project);
    assert_eq!(
        json!([source["health"], source["pause"]["reason"]]),
        json!(["paused", "upgrade"])
    );
    let before = history(&project, "a --limit 1").remove(0);
    let _daemon = Daemon::start(&project);
    until_paused(&project, before["firings"].as_u64().unwrap() + 2);
    let after = history(&project, "a --limit 1").remove(0);
    assert_eq!(
        json!([after["id"], after["reason"]]),
        json!([before["id"], "upgrade"])
    );

    project.run("collectd resume").exits(0);
    wait_until("it is collected", || {
        outcomes(&project, "a --limit 1") == ["ok"]
    });
}

#[test]
fn downtime_is_missed_until_a_pause_and_overdue_only_if_it_ends_unpaused() {
    let project = project(&["schedule = '@hourly'", ONE]);
    Daemon::start(&project).stop();
    let hour = |back: i64| {
        let second = (jiff::Timestamp::now().as_second() / 3600 - back) * 3600;
        jiff::Timestamp::from_second(second).unwrap()
    };
    let sql = "UPDATE sources SET record = json_set(record, '$.owed_at', ?1, '$.next.slot', ?1, '$.next.at', ?1)";
    database(&project)
        .execute(sql, [hour(4).to_string()])
        .unwrap();
    project
        .run("collectd status")
        .exits(1)
        .says("collectd now a");
    project.run("collectd pause --for 1h").exits(0);
    project
        .run("collectd status")
        .exits(0)
        .says("collectd resume a");

    Daemon::start(&project).stop();
    let missed = history(&project, "--failed").remove(0);
    assert_eq!(missed["outcome"], "missed");
    assert!(Some(5) <= missed["firings"].as_u64());
    project.run("collectd resume a").exits(0);
    assert_eq!(status(&project)["pause"], Value::Null);
}

#[test]
fn one_pause_reaches_every_replica() {
    let Some(redis) = Redis::start() else { return };
    let replica = || project(&["name = 'fleet'", OFTEN, ONE]).env("TIMEWINDOW_STATE", redis.url());
    let projects = [(); 2].map(|()| replica());
    let _daemons = projects.each_ref().map(Daemon::start);
    replica().run("collectd pause").exits(0);
    for project in &projects {
        until_paused(project, 2);
        assert_eq!(status(project)["health"], "paused");
    }
    replica().run("collectd resume").exits(0);
    wait_until("both are well", || {
        projects.iter().all(|it| status(it)["health"] == "ok")
    });
}

#[test]
fn a_collection_that_is_cut_off_is_interrupted() {
    let project = project(&[NEVER, HELD]);
    let now = project.command("collectd now").spawn();
    until_exists(&project, "started");
    now.signal(Signal::TERM);
    now.wait().exits(143);
    assert_eq!(outcomes(&project, "--failed"), ["interrupted"]);
    assert_eq!(show(&project, "a")["status"], "failed");
}

#[test]
fn while_it_is_unknown_what_is_paused_status_is_red_and_an_alert_says_so() {
    let project = project(&[NEVER, ONE, "notify.command = 'cat >> alerts'"]);
    project.run("collectd pause a").exits(0);
    project.write(".timewindow/state.db", "not a database");
    let daemon = Daemon::start(&project);
    wait_until("an alert is sent", || {
        project.read("alerts").contains("failing")
    });
    let status = project.run("collectd status --json").exits(1).json();
    assert!(status["daemon"]["state_error"].is_string());
    std::fs::remove_file(project.path(".timewindow/state.db")).unwrap();
    project.run("collectd now").exits(0);
    project.run("collectd status").exits(0);
    drop(daemon);
}

#[test]
fn a_run_under_a_clock_that_was_ahead_is_not_the_latest() {
    let project = project(&[NEVER, "sources.a.command = 'cat word'"]);
    for word in ["early", "late"] {
        project.write("word", word);
        project.run("collectd now").exits(0);
    }
    let ahead = "UPDATE snapshots SET started_at = started_at + ?, checksum = NULL WHERE id = 1";
    let logs = |flags: &str| project.run(&format!("collectd logs a --json {flags}"));
    for (seconds, latest) in [(50, "early"), (500, "late")] {
        let shift = [seconds * 1_000_000];
        database(&project).execute(ahead, shift).unwrap();
        assert_eq!(logs("").exits(0).json()["output"], latest);
    }
    assert_eq!(logs("--run 1").exits(0).json()["output"], "early");
}

#[test]
fn another_config_is_refused_the_data_and_a_new_name_is_not() {
    let project = project(&[NEVER, ONE]);
    let other = format!("data = '{DATA}'\nlisten = '127.0.0.1:0'\n{NEVER}\n{ONE}");
    project.write("other.toml", other);
    let other = |command: &str| project.run(&format!("collectd {command} --config other.toml"));
    let daemon = Daemon::start(&project);
    for command in ["now", "status", "pause"] {
        other(command).exits(2);
    }
    daemon.stop();
    for command in ["now", "run"] {
        other(command).exits(2);
    }
    assert!(export(&project).is_empty());

    configure(&project, &["name = 'renamed'", NEVER, ONE]);
    project.run("collectd now").exits(0);
    other("show a").exits(0);
    let owner = format!("{DATA}.owner");
    other("now").exits(2).says(&owner);
    std::fs::remove_file(project.path(&owner)).unwrap();
    other("now").exits(0);
    project.run("collectd now").exits(2);
}
