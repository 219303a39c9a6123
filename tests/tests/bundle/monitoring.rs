//! Pings, metrics and the step summary.

use std::time::{Duration, Instant};

use timewindow_tests::{App, Reply, wait_until};

use crate::{bundle, pid_in, tick};

#[test]
fn a_tick_is_reported_by_ping_metrics_and_step_summary() {
    let app = App::ok();
    let project = bundle(&format!(
        "name = 'nightly'\nping_url = '{}/check'\nmetrics_file = 'bundle.prom'
        [sections.good]\ncommand = 'true'\n[sections.'a|b']\ncommand = 'exit 3'",
        app.url()
    ));
    let project = project
        .env("GITHUB_ACTIONS", "true")
        .env("GITHUB_STEP_SUMMARY", "summary.md");
    tick(&project, "", 1, "failed good:ran a|b:failed").says("::error::a|b: exit 3");

    let calls = app.take_calls();
    assert_eq!(
        Vec::from_iter(
            calls
                .iter()
                .map(|call| call.path.split('?').next().unwrap())
        ),
        ["/check/start", "/check/1"]
    );
    assert!(calls[1].body.contains("failed:1") && calls[1].body.contains("a|b: exit 3"));
    let metrics = project.read_metrics("bundle.prom");
    assert!(
        metrics.contains("bundle_verdict{name=\"nightly\",verdict=\"failed\"} 1\n"),
        "{metrics}"
    );
    assert!(
        metrics.contains("bundle_section_misses{name=\"nightly\",section=\"a|b\"} 1\n"),
        "{metrics}"
    );
    assert!(
        project
            .read("summary.md")
            .contains("| a\\|b | failed | exit 3")
    );
}

#[test]
fn a_hung_ping_neither_blocks_work_nor_outlasts_the_budget() {
    let app = App::start(|_| Reply::hang());
    let project = bundle(&format!(
        "budget = '2500ms'\nstore_timeout = '500ms'\nkill_grace = 0\nstate = 'none'\nping_url = '{}'
        [sections.job]\ncommand = 'true'\ntimeout = '1s'",
        app.url()
    ));
    let began = Instant::now();
    tick(&project, "", 0, "ok job:ran").says("`ping_url` was not reached");
    // The tick must end by 3 s. Left to themselves, the pings would take 5 s.
    assert!(began.elapsed() < Duration::from_secs(5));
}

#[test]
fn a_tick_that_leaves_the_work_to_another_does_not_vouch_for_it() {
    let app = App::ok();
    let project = bundle(&format!(
        "ping_url = '{}/check'\nmetrics_file = 'bundle.prom'
        [sections.job]\ncommand = 'echo $$ > pid; sleep 600'",
        app.url()
    ));
    let _first = project.command("bundle run").spawn();
    pid_in(&project, "pid");
    wait_until("its start is pinged", || !app.calls().is_empty());
    tick(&project, "", 0, "locked");
    assert_eq!(app.calls().len(), 1, "{:?}", app.calls());
    assert!(!project.path("bundle.prom").exists());
}
