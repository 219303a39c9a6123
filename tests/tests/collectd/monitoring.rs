//! `status` as a probe, metrics, pings and logs.

use serde_json::json;
use timewindow_tests::{App, Reply, Signal, wait_until};

use crate::kit::*;

#[test]
fn a_source_that_always_failed_is_not_one_that_was_never_collected() {
    let project = project(&[
        NEVER,
        "sources.a.command = 'echo no route >&2; false'",
        "sources.b.command = 'true'",
    ]);
    let project = project.env("COLLECTD_TOKEN", TOKEN);
    project.run("collectd status").exits(1).says("collectd run");
    assert_eq!(status(&project)["health"], "not_loaded");
    assert!(!project.path(".timewindow").exists());

    let daemon = Daemon::start(&project);
    project.run("collectd status").exits(0);
    assert_eq!(status(&project)["health"], "pending");
    project.run("collectd now a").exits(1);
    let metrics = daemon.ask("GET /metrics").1;
    for sample in [
        r#"collectd_ok{name="collectd"} 0"#,
        r#"collectd_source_health{name="collectd",source="a",health="failing"} 1"#,
        r#"collectd_source_health{name="collectd",source="a",health="pending"} 0"#,
        r#"collectd_source_health{name="collectd",source="b",health="pending"} 1"#,
        r#"collectd_snapshots_total{name="collectd",source="a",status="failed"} 1"#,
    ] {
        assert!(
            metrics.lines().any(|line| line == sample),
            "{sample} in {metrics}"
        );
    }
    assert!(!metrics.contains("last_success"));

    project
        .run("collectd status")
        .exits(1)
        .says("collectd logs a")
        .says("no route");
    daemon.stop();
    let report = project.run("collectd status --json").exits(1).json();
    let [a, b] = [0, 1].map(|index| &report["sources"][index]);
    assert_eq!(
        json!([
            report["daemon"]["state"],
            a["health"],
            a["last_error"],
            b["health"]
        ]),
        json!(["stopped", "failing", "exited with 1: no route", "pending"])
    );
}

#[test]
fn a_missed_slot_fails_the_probe_until_something_is_collected() {
    let project = project(&[NEVER, ONE]);
    Daemon::start(&project).stop();
    project.run("collectd status").exits(0);
    backdate(&project);
    project
        .run("collectd status")
        .exits(1)
        .says("collectd now a")
        .says("collectd run");

    let daemon = Daemon::start(&project);
    assert_eq!(status(&project)["health"], "overdue");
    project.run("collectd now").exits(0);
    project.run("collectd status").exits(0);
    daemon.stop();
    assert_eq!(status(&project)["counts"]["missed"], 1);
}

#[test]
fn the_metrics_file_and_pings_follow_the_work() {
    let pings = App::ok();
    let project = project(&[
        NEVER,
        "ping_url = '${PING}/key'",
        "metrics_file = 'm.prom'",
        "sources.a.command = 'test ! -e broken'",
    ]);
    let project = project.env("PING", pings.url());
    let daemon = Daemon::start(&project);
    wait_until("the file says so", || {
        project.read("m.prom").contains("health=\"pending\"} 1")
    });
    assert_eq!(pings.calls().len(), 0);

    project.run("collectd now").exits(0);
    wait_until("it pings", || pings.calls().len() == 1);
    project.write("broken", "");
    project.run("collectd now").exits(1);
    daemon.stop();
    let calls = pings.take_calls();
    assert_eq!(
        Vec::from_iter(calls.iter().map(|call| &call.path)),
        ["/key", "/key/1"]
    );
    assert!(
        calls[1].body.starts_with("1 source: failing:1; a: "),
        "{}",
        calls[1].body
    );
    assert!(project.read("m.prom").contains("health=\"failing\"} 1"));

    project
        .command("collectd now")
        .env("GITHUB_STEP_SUMMARY", project.path("summary"))
        .output()
        .exits(1);
    assert!(
        pings
            .calls()
            .last()
            .unwrap()
            .path
            .starts_with("/key/1?rid=")
    );
    assert!(project.read("summary").contains("exited with 1"));
}

#[test]
fn monitoring_that_fails_blocks_no_work() {
    let pings = App::start(|_| Reply::hang());
    let project = project(&[
        "poll_interval = '20ms'",
        &format!("ping_url = '{}'", pings.url()),
        "metrics_file = 'collectd.toml/m.prom'",
        ONE,
    ]);
    let daemon = Daemon::start(&project);
    wait_until("a ping hangs", || !pings.calls().is_empty());
    daemon.until_said("cannot write", 1);
    daemon.until_said(
        "collected",
        daemon.process.printed().matches("collected").count() + 3,
    );
}

#[test]
fn a_log_reader_who_stalls_holds_up_neither_work_nor_the_exit() {
    let sources =
        Vec::from_iter((0..50).map(|n| format!("sources.{n:x<200}.command = ['./absent']")));
    let project = project(&["poll_interval = '100ms'", &sources.join("\n")]);
    let (_unread, pipe) = std::io::pipe().unwrap();
    let mut daemon = project
        .command("collectd run")
        .into_command()
        .stderr(pipe)
        .spawn()
        .unwrap();
    wait_until("far more is logged than a pipe holds", || {
        10 <= status(&project)["counts"]["failed"].as_u64().unwrap()
    });
    rustix::process::kill_process(rustix::process::Pid::from_child(&daemon), Signal::TERM).unwrap();
    assert_eq!(daemon.wait().unwrap().code(), Some(0));
}

#[test]
fn json_logs_have_fields_and_stdout_has_one_document() {
    let project = project(&[ONE]);
    let mut daemon = project
        .command("collectd run --json --log-format json")
        .spawn();
    daemon.wait_for("collected");
    daemon.signal(Signal::TERM);
    let output = daemon.wait().exits(0);
    assert_eq!(output.json()["ok"], true);
    let logged = lines(&output.stderr)
        .into_iter()
        .find(|line| line["message"] == "collected")
        .unwrap();
    assert_eq!(
        json!([logged["source"], logged["trigger"], logged["id"]]),
        json!(["a", "start", 1])
    );
}
