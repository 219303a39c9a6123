//! What operating adds to a bundle: dependencies, and trouble that is no run's.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use timewindow_tests::{Project, Redis, wait_until};

use crate::bundle;

const NOTIFY: &str = "[notify]\ncommand = 'cat >> alerts'";

/// Two daily sections that are due, the consumer first. Each fails while its file exists.
fn chain() -> Project {
    let daily = (Timestamp::now() - SignedDuration::from_mins(30)).strftime("%M %H * * *");
    let section = |name| {
        format!(
            "[sections.{name}]\nschedule = '{daily}'\ncommand = 'test ! -e {name} && printf {name} >> runs'"
        )
    };
    let project = bundle(&format!(
        "tick = '1h'\n{}\ndepends_on = 'a'\n{}",
        section("b"),
        section("a")
    ));
    project.write("runs", "");
    project
}

fn section(project: &Project, code: i32) -> Value {
    project.run("bundle status --json").exits(code).json()["sections"][0].take()
}

/// The events of each message.
fn alerts(project: &Project) -> Vec<Value> {
    let events = |line: &str| {
        let alert: Value = line.parse().unwrap();
        let events = alert["events"].as_array().unwrap().iter();
        events.map(|event| event["event"].clone()).collect()
    };
    project.read("alerts").lines().map(events).collect()
}

#[test]
fn a_backfill_waits_for_a_dependency_that_is_lost_or_paused() {
    let project = chain();
    project.write("a", "");
    project.run("bundle run").exits(1);
    let backfill = || project.run("bundle backfill b --since 2d");
    backfill().exits(1).says("bundle retry a");
    project.run("bundle dismiss a").exits(0);
    project.run("bundle pause a").exits(0);
    backfill().exits(1).says("bundle resume a");
    assert_eq!(project.read("runs"), "");
    project.run("bundle resume a").exits(0);
    backfill().exits(0);
    project.run("bundle run").exits(0);
    assert_eq!(project.read("runs"), "bb");
}

#[test]
fn one_retry_makes_up_a_producer_before_its_consumer() {
    let project = chain();
    let config = project.read("bundle.toml");
    project.write("bundle.toml", config.replace("depends_on = 'a'", ""));
    project.write("a", "");
    project.write("b", "");
    project.run("bundle run").exits(1);
    project.write("bundle.toml", config.replace("test ! -e", "true"));
    project.run("bundle retry b").exits(1);
    project.run("bundle retry").exits(0);
    assert_eq!(project.read("runs"), "ab");
}

#[test]
fn what_aged_under_a_pause_is_overdue_only_a_tick_after_its_end() {
    let config =
        |tick| format!("tick = '{tick}'\n[sections.a]\ncommand = 'true'\ninterval = '1ms'");
    let project = bundle(&config("1h"));
    let is_overdue =
        || project.run("bundle status --json").json()["sections"][0]["overdue"] == true;
    project.run("bundle run").exits(0);
    wait_until("it is overdue", is_overdue);
    project.run("bundle pause").exits(0);
    project.run("bundle resume").exits(0);
    assert_eq!(section(&project, 0)["state"], "due");
    project.write("bundle.toml", config("1ms"));
    wait_until("it is overdue again", is_overdue);
}

#[test]
fn a_backoff_does_not_hide_the_cause() {
    let project = bundle("[sections.a]\ncommand = 'echo disk full >&2; false'\nbackoff = '1h'");
    project.run("bundle run").exits(1);
    project.run("bundle run").exits(1);
    let reason = section(&project, 1)["last_error"]["reason"].to_string();
    assert!(reason.contains("disk full"), "{reason}");
}

#[test]
fn a_due_section_that_lacks_a_variable_is_failing() {
    let project = bundle("[sections.a]\ncommand = 'true'\ninterval = '1h'\nrequired_env = 'UNSET'");
    project.run("bundle run").exits(1);
    assert_eq!(section(&project, 1)["state"], "failing");
    project
        .command("bundle run")
        .env("UNSET", "1")
        .output()
        .exits(0);
    section(&project, 0);
}

#[test]
fn a_section_that_does_not_publish_is_one_alert_and_so_is_its_recovery() {
    let Some(redis) = Redis::start() else { return };
    let project = bundle(&format!(
        "name = 'app'\nstate = '{}'\n{NOTIFY}\n[sections.a]\ncommand = 'true'\ninterval = '1h'\nfreshness_key = 'meta'",
        redis.url()
    ));
    for code in [0, 1, 1] {
        project.run("bundle run").exits(code);
    }
    assert_eq!(alerts(&project), [json!(["failing"])]);
    assert_eq!(section(&project, 1)["state"], "failing");
    redis.run::<()>(&["SET", "meta", &Timestamp::now().to_string()]);
    project.run("bundle run").exits(0);
    assert_eq!(alerts(&project)[1..], [json!(["recovered"])]);
}

#[test]
fn a_section_that_stalls_is_one_alert() {
    let project = bundle(&format!(
        "{NOTIFY}\n[sections.a]\ncommand = 'exit 75'\ninterval = '1s'"
    ));
    wait_until("it stalls", || !project.run("bundle run").status.success());
    project.run("bundle run").exits(1);
    assert_eq!(alerts(&project), [json!(["stalled"])]);
}

#[test]
fn off_a_terminal_a_short_retry_prints_only_its_result() {
    let project = bundle(
        "tick = '1d'\n[sections.a]\ncommand = 'test -e works && sleep 0.6'\nschedule = '@daily'",
    );
    project.run("bundle run").exits(1);
    project.write("works", "");
    let retry = project.run("bundle retry").exits(0);
    assert_eq!((retry.stdout + &retry.stderr).lines().count(), 1);
}

#[test]
fn a_loss_waits_unreported_while_its_section_is_switched_off() {
    let project = chain();
    let config = format!("metrics_file = 'metrics'\n{}", project.read("bundle.toml"));
    project.write("bundle.toml", &config);
    project.write("b", "");
    let lost = |line: &str, code| {
        project.run(line).exits(code);
        let metrics = project.read("metrics");
        let mut lines = metrics.lines();
        let lost = lines
            .find(|line| line.starts_with("timewindow_lost_firings") && line.contains(r#""b""#));
        (
            lost.unwrap().ends_with(" 1"),
            project.run("bundle status").status.success(),
        )
    };
    assert_eq!(lost("bundle run", 1), (true, false));
    project.write(
        "bundle.toml",
        config.replace("depends_on", "enabled = false\ndepends_on"),
    );
    assert_eq!(lost("bundle run", 0), (false, true));
    assert_eq!(lost("bundle watch --for 0s", 0), (false, true));
    project.write("bundle.toml", config);
    assert_eq!(lost("bundle run", 0), (true, false));
}
