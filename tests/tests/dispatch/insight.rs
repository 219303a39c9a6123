//! Knowing before and afterwards: `simulate`, `status` and the monitors.

use serde_json::json;
use timewindow_tests::{App, Project, Reply, free_port};

use crate::rig::{Rig, assert_route, at, routes};

const TWO: &str = "[routes]\n'/a' = '@hourly'\n'/b' = '@hourly'";

fn b_fails(config: &str) -> Rig {
    Rig::answering(config, |call| match (&*call.path, call.earlier) {
        ("/b", 0) => Reply::status(500).body("database is down"),
        _ => Reply::ok("ok"),
    })
}

#[test]
fn simulate_predicts_what_real_ticks_at_the_same_times_do() {
    let rig = Rig::new(
        "[routes]\n'/once' = '*/30 * * * *'
         '/each' = { schedule = '@hourly', catch_up = 'each', cap = '3h' }
         '/none' = { schedule = '@hourly', catch_up = 'none' }",
    );
    let ticks = ["00:10", "02:02", "02:20", "09:45"];
    let lines = ticks.map(|time| format!(" {}\r\n", at(time)));
    rig.project.write(
        "ticks.txt",
        format!(
            "\u{feff}# newest first\r\n\r\n{}",
            String::from_iter(lines.into_iter().rev())
        ),
    );
    let simulated = rig
        .project
        .run("dispatch simulate --ticks ticks.txt --json")
        .exits(0);
    assert_route(
        &simulated,
        "/once",
        json!({ "firings": 19, "calls": 2, "worst_delay_ms": (7 * 60 + 15) * 60_000 }),
    );
    assert_route(
        &simulated,
        "/each",
        json!({ "firings": 9, "calls": 5, "expired": 4 }),
    );
    assert_route(
        &simulated,
        "/none",
        json!({ "firings": 9, "calls": 1, "worst_delay_ms": 120_000 }),
    );
    assert!(rig.called().is_empty() && !rig.project.path(".timewindow").exists());

    for time in ticks {
        rig.tick(time).exits(0);
    }
    let called = rig.called();
    for route in routes(&simulated) {
        assert_eq!(
            route["calls"],
            called
                .iter()
                .filter(|path| route["route"] == **path)
                .count()
        );
    }
}

#[test]
fn simulate_waits_for_an_imminent_firing_and_gives_a_disabled_route_no_delay() {
    let rig = Rig::new(
        "mirror = false\n[routes]\n'/noon' = '0 12 * * *'\n'/often' = '*/30 * * * *'
         '/off' = { schedule = '@hourly', enabled = false }",
    );
    rig.project
        .write("ticks", format!("{}\n{}", at("10:50"), at("11:59:57")));
    let simulated = rig.project.run("dispatch simulate --ticks ticks --json");
    assert_route(
        &simulated,
        "/off",
        json!({ "calls": 0, "worst_delay_ms": null }),
    );
    assert_route(
        &simulated,
        "/noon",
        json!({ "firings": 1, "calls": 1, "worst_delay_ms": 0 }),
    );
    assert_route(&simulated, "/often", json!({ "delivered": 3 }));
}

#[test]
fn simulate_draws_the_same_gaps_from_the_same_seed_and_refuses_what_it_cannot_use() {
    let project = Project::example("dispatch");
    let simulate = |flags: &str| project.run(&format!("dispatch simulate {flags}"));
    let drawn = |flags: &str| {
        simulate(&format!("--from {} {flags}", at("00:00")))
            .exits(0)
            .stdout
    };
    assert_eq!(drawn("--seed 1"), drawn("--seed 1"));
    assert_ne!(drawn("--seed 1"), drawn("--seed 2"));

    project.write("bad.txt", "2025-06-06T00:00Z\nnoon\n");
    simulate("--ticks bad.txt").exits(2).says("bad.txt:2");
    project.write("empty.txt", "");
    simulate("--ticks empty.txt").exits(2).says("--ticks");
    for flags in ["--gaps 2h..1h", "--for 1m"] {
        simulate(flags).exits(2);
    }
    simulate("--gaps 1s --for 99w")
        .exits(2)
        .says("over 1000000 ticks");
}

#[test]
fn status_says_why_a_route_did_not_run_and_serves_as_a_probe() {
    let rig = b_fails(TWO);
    let status = |time: &str, flags: &str| {
        rig.project
            .run(&format!("dispatch status --at {} {flags}", at(time)))
    };
    status("10:00", "")
        .exits(1)
        .says("no tick has been recorded");
    assert!(!rig.project.path(".timewindow").exists());

    rig.tick("10:01").exits(1);
    status("10:02", "")
        .exits(1)
        .says("database is down")
        .says("last tick");
    let failing = status("10:02", "--json").exits(1);
    assert_route(
        &failing,
        "/a",
        json!({ "status": "ok", "owed": 0, "next": at("11:00"), "last_error": null }),
    );
    assert_route(
        &failing,
        "/b",
        json!({ "status": "failing", "owed": 1, "last_success": null }),
    );

    rig.tick("10:03").exits(0);
    // One tick of 5m, and a timeout of 2m.
    assert_route(
        &status("11:07", "--json").exits(0),
        "/b",
        json!({ "status": "due" }),
    );
    assert_route(
        &status("11:07:01", "--json").exits(1),
        "/b",
        json!({ "status": "overdue", "waiting_since": at("11:00") }),
    );
    status("11:07:01", "--grace 7h").exits(0);
}

#[test]
fn status_counts_the_firings_that_have_grown_too_old_to_run() {
    let rig = Rig::new("catch_up = 'each'\n[routes]\n'/a' = '0 12 * * *'");
    rig.tick("12:01").exits(0);
    let status = format!("dispatch status --at {}", at("09T13:00"));
    rig.project.run(&status).exits(1).says("2 too old");
}

#[test]
fn a_tick_tells_the_ping_url_the_metrics_file_and_the_step_summary() {
    let pings = App::ok();
    let rig = b_fails(&format!(
        "ping_url = '{}/check'\nmetrics_file = 'm.prom'\n{TWO}",
        pings.url()
    ));
    let pinged = || {
        Vec::from_iter(
            pings
                .take_calls()
                .iter()
                .map(|call| call.path.split('?').next().unwrap().to_owned()),
        )
    };
    rig.command("10:01").arg("--dry-run").output().exits(0);
    rig.command("10:01").arg("--route=/a").output().exits(0);
    assert!(pinged().is_empty());

    rig.command("10:01")
        .env("GITHUB_STEP_SUMMARY", "summary.md")
        .output()
        .exits(1);
    assert_eq!(pinged(), ["/check/start", "/check/1"]);
    assert!(rig.project.read("summary.md").contains("database is down"));
    let metrics = rig.project.read_metrics("m.prom");
    for sample in [
        r#"dispatch_route_failed{name="dispatch",route="/b"} 1"#,
        r#"dispatch_route_undelivered_firings{name="dispatch",route="/b",fate="owed"} 1"#,
        r#"dispatch_routes{name="dispatch",status="ok"} 1"#,
    ] {
        assert!(metrics.contains(sample), "{sample} in {metrics}");
    }
    rig.tick("10:02").exits(0);
    assert_eq!(pinged(), ["/check/start", "/check"]);
}

#[test]
fn a_dead_monitor_blocks_no_work_and_json_logs_are_all_json() {
    let rig = Rig::new(&format!(
        "ping_url = 'http://127.0.0.1:{}/check'\n{TWO}",
        free_port()
    ));
    let output = rig
        .command("10:01")
        .arg("--log-format=json")
        .output()
        .exits(0)
        .says("ping_url");
    assert_eq!(rig.called(), ["/a", "/b"]);
    for line in output.stderr.lines() {
        assert!(serde_json::from_str::<serde_json::Value>(line).unwrap()["message"].is_string());
    }
}
