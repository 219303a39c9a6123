//! `status` and `simulate`.

use serde_json::json;
use timewindow_tests::wait_until;

use crate::bundle;

#[test]
fn status_says_why_a_section_did_not_run() {
    let project = bundle(
        "[sections.good]\ncommand = 'sleep 0.1'\ninterval = '1h'\ntimeout = '600s'
        [sections.bad]\ncommand = 'exit 3'\ninterval = '1h'
        [sections.after]\ncommand = 'true'\ninterval = '1h'\ndepends_on = 'bad'",
    );
    let blank = project.run("bundle status --json").exits(1).json();
    assert_eq!(blank["last_tick"], json!(null));
    assert!(!project.path(".timewindow").exists());
    for _ in 0..4 {
        project.run("bundle run --only good --force").exits(0);
    }
    project.run("bundle status").never_says("consider `timeout");
    project.run("bundle run --force").exits(1);
    project
        .run("bundle status")
        .exits(1)
        .says("consider `timeout = ");

    let report = project.run("bundle status --json").exits(1).json();
    assert!(
        report["sections"][2]["last_error"]["reason"]
            .to_string()
            .contains("`bad`")
    );
    let [good, bad] = [0, 1].map(|index| &report["sections"][index]);
    assert_eq!(
        [
            &good["state"],
            &good["last_outcome"],
            &bad["state"],
            &bad["last_outcome"]
        ],
        ["fresh", "ran", "failing", "failed"]
    );
    assert!(
        100 <= good["typical_ms"].as_u64().unwrap()
            && good["suggested_timeout_ms"].as_u64().unwrap() < 600_000
    );
    assert_eq!(
        (&bad["misses"], &bad["last_success"]),
        (&json!(1), &json!(null))
    );
}

#[test]
fn status_exits_1_once_ticks_stop_arriving() {
    let project = bundle("[sections.job]\ncommand = 'true'\ninterval = '50ms'");
    project.run("bundle run").exits(0);
    wait_until("it is overdue", || {
        !project.run("bundle status").status.success()
    });
    let report = project.run("bundle status --json").exits(1).json();
    assert_eq!(report["sections"][0]["state"], "overdue");
}

const HOGS: &str = "budget = '570s'
    [sections.a]\ncommand = 'echo >> log'\ntimeout = '500s'
    [sections.b]\ncommand = 'echo >> log'\ntimeout = '500s'
    [sections.c]\ncommand = 'echo >> log'\ntimeout = '500s'";

#[test]
fn simulate_shows_who_waits_with_worst_case_and_with_recorded_durations() {
    let project = bundle(HOGS);
    let simulate = |flags| {
        project
            .run(&format!("bundle simulate --gaps 10m --for 80m {flags}"))
            .exits(0)
    };
    simulate("");
    assert!(!project.path("log").exists() && !project.path(".timewindow").exists());

    project.run("bundle run").exits(0);
    for (durations, runs, wait) in [("--json --durations worst", 3, 2), ("--json", 9, 0)] {
        let report = simulate(durations).json();
        let last = &report["sections"][2];
        assert_eq!(report["verdicts"], json!({ "ok": 9 }));
        assert_eq!([&last["runs"], &last["longest_wait_ticks"]], [runs, wait]);
    }
}

#[test]
fn simulate_replays_a_file_of_ticks_and_shows_those_that_would_be_red_or_locked() {
    let project = bundle(&format!(
        "{HOGS}\n[sections.d]\ncommand = 'true'\ntimeout = '500s'"
    ));
    project.write(
        "ticks.txt",
        "# late\n2026-06-01T03:00Z\n2026-06-01T00:00Z\n2026-06-01T00:05Z\n2026-06-01T01:00Z\n",
    );
    let report = project
        .run("bundle simulate --json --ticks ticks.txt")
        .exits(0)
        .json();
    assert_eq!(
        report["verdicts"],
        json!({ "ok": 2, "locked": 1, "stalled": 1 })
    );
}

#[test]
fn a_recorded_timeout_is_simulated_as_one_and_earns_a_longer_suggestion() {
    let project = bundle("[sections.job]\ncommand = 'sleep 600'\ntimeout = '100ms'");
    for _ in 0..5 {
        project.run("bundle run").exits(1);
    }
    let report = project.run("bundle simulate --json --for 10m").json();
    assert_eq!(report["verdicts"], json!({ "failed": 2 }));
    let status = project.run("bundle status --json").json();
    assert!(
        100 < status["sections"][0]["suggested_timeout_ms"]
            .as_u64()
            .unwrap()
    );
}

#[test]
fn a_section_with_no_timeout_and_no_record_takes_no_simulated_time() {
    let project = bundle("[sections.job]\ncommand = 'true'\ntimeout = 'none'");
    let report = project
        .run("bundle simulate --json --gaps 10m --for 20m")
        .json();
    assert_eq!(report["verdicts"], json!({ "ok": 3 }));
}

#[test]
fn a_simulated_tick_waits_for_an_imminent_firing() {
    let project =
        bundle("[sections.job]\ncommand = 'true'\ntimeout = '1s'\nschedule = '0 12 * * *'");
    project.write("ticks", "2026-06-01T11:00Z\n2026-06-01T11:59:57Z");
    let report = project.run("bundle simulate --json --ticks ticks").json();
    assert_eq!(report["sections"][0]["runs"], 1);
}
