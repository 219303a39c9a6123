//! `dispatch watch`, on the real clock with schedules of a second.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use jiff::SignedDuration;
use serde_json::json;
use timewindow_tests::{App, Call, Redis, Reply, Signal, wait_until};

use crate::rig::{Rig, assert_route, slot, with_status};

const EVERY_SECOND: &str = "tick = '1s'\ncatch_up = 'each'\n[routes]\n'/a' = '@every 1s'";

/// Waits for `count` calls to `/a`, which must be for one second after another.
#[track_caller]
fn assert_unbroken(rig: &Rig, count: usize) {
    let calls = || Vec::from_iter(rig.app.calls().into_iter().filter(|call| call.path == "/a"));
    wait_until("enough slots have passed", || count <= calls().len());
    let calls = calls();
    assert!(
        calls.iter().all(|call| slot(call) <= call.at),
        "early: {calls:?}"
    );
    let follows = |pair: &[_]| slot(&pair[0]) + SignedDuration::from_secs(1) == slot(&pair[1]);
    assert!(calls.windows(2).all(follows), "{calls:?}");
}

#[test]
fn each_slot_is_called_once_while_another_route_hangs() {
    let rig = Rig::answering(
        &format!("{EVERY_SECOND}\n'/hung' = '@every 1s'"),
        |call| match &*call.path {
            "/hung" => Reply::hang(),
            _ => Reply::ok("ok"),
        },
    );
    let watch = rig.project.command("dispatch watch").spawn();
    assert_unbroken(&rig, 4);
    watch.signal(Signal::TERM);
    watch.wait().exits(143);
    assert_eq!(
        rig.called().iter().filter(|path| *path == "/hung").count(),
        1
    );
}

#[test]
fn ticks_and_watches_hand_over_on_the_same_cursors() {
    let rig = Rig::new(EVERY_SECOND);
    rig.project.run("dispatch").exits(0);
    let mut first = rig.project.command("dispatch watch").spawn();
    first.wait_for("watching 1 route");
    assert_route(
        &rig.project.run("dispatch --json").exits(0),
        "/a",
        json!({ "status": "locked" }),
    );

    let mut second = rig.project.command("dispatch watch").spawn();
    second.wait_for("standing by");
    assert_unbroken(&rig, 2);
    first.signal(Signal::TERM);
    second.wait_for("watching 1 route");
    assert_unbroken(&rig, rig.app.calls().len() + 1);
}

#[test]
fn an_owed_firing_is_retried_each_tick_and_the_monitors_hear_of_it() {
    let pings = App::ok();
    let config = format!(
        "ping_url = '{}/check'\nmetrics_file = 'm.prom'\ntick = '1s'\n[routes]\n'/a' = '@every 365d'",
        pings.url()
    );
    let failing = Arc::new(AtomicBool::new(true));
    let is_failing = Arc::clone(&failing);
    let rig = Rig::answering(&format!("mirror = false\n{config}"), move |_| {
        Reply::status(if is_failing.load(Ordering::SeqCst) {
            404
        } else {
            200
        })
    });
    let watch = rig
        .project
        .command("dispatch watch --json")
        .env("CRON_SINCE", "2020-01-01T00:00Z")
        .spawn();
    let last_ping = || pings.calls().pop().map(|call| call.path);
    wait_until("the failure is pinged", || {
        last_ping().as_deref() == Some("/check/1")
    });
    failing.store(false, Ordering::SeqCst);
    wait_until("the recovery is pinged", || {
        last_ping().as_deref() == Some("/check")
    });
    wait_until("the metrics show it", || {
        rig.project
            .read("m.prom")
            .contains("dispatch_route_last_success")
    });
    watch.signal(Signal::INT);
    assert_route(
        &watch.wait().exits(0),
        "/a",
        json!({ "status": "ok", "delivered": 1 }),
    );
}

#[test]
fn a_watch_that_loses_its_redis_lease_stops_and_its_successor_misses_nothing() {
    let Some(redis) = Redis::start() else { return };
    let rig = Rig::new(&format!("state = '{}'\n{EVERY_SECOND}", redis.url()));
    let mut first = rig.project.command("dispatch watch").spawn();
    first.wait_for("watching 1 route");
    assert_unbroken(&rig, 2);
    let locked = rig.project.run("dispatch --json").exits(0);
    assert_eq!(with_status(&locked, "locked"), ["/a"]);

    let leases: Vec<String> = redis.run(&["KEYS", "*:lease"]);
    assert_eq!(redis.run::<u8>(&["DEL", &leases[0]]), 1);
    first
        .wait()
        .exits(1)
        .says("the lease was lost")
        .never_says(Redis::PASSWORD);

    let made = rig.app.calls().len();
    let _second = rig.project.command("dispatch watch").spawn();
    assert_unbroken(&rig, made + 2);
}

#[test]
fn a_watch_without_state_goes_back_to_it_when_it_answers() {
    let rig = Rig::new(&format!(
        "state = 'state.db'\non_state_error = 'run'\n{EVERY_SECOND}"
    ));
    rig.project.write(
        "state.db",
        "not a database, and long enough to be read as one",
    );
    let mut watch = rig.project.command("dispatch watch").spawn();
    watch.wait_for("state.db");
    assert_unbroken(&rig, 2);

    std::fs::remove_file(rig.project.path("state.db")).unwrap();
    watch.wait_for("the store is back");
    wait_until("ticks leave the work to the watch", || {
        with_status(&rig.project.run("dispatch --json"), "locked") == ["/a"]
    });
}

#[test]
fn sighup_reloads_and_a_file_that_cannot_be_used_leaves_the_old_one_in_force() {
    let rig = Rig::new(EVERY_SECOND);
    let mut watch = rig.project.command("dispatch watch").spawn();
    watch.wait_for("watching 1 route");
    for (config, answer) in [
        (format!("tik = 1\n{EVERY_SECOND}"), "the reload failed"),
        (format!("name = 'other'\n{EVERY_SECOND}"), "needs a restart"),
        (
            format!("{EVERY_SECOND}\n'/b' = '@every 1s'"),
            "watching 2 routes",
        ),
    ] {
        assert!(rig.app.calls().iter().all(|call| call.path == "/a"));
        rig.project.write("dispatch.toml", config);
        watch.signal(Signal::HUP);
        watch.wait_for(answer);
    }
    wait_until("the new route is called", || {
        rig.app.calls().iter().any(|call| call.path == "/b")
    });
    assert_unbroken(&rig, 2);
}

#[test]
fn runs_with_a_time_limit_that_overlap_hand_over_without_a_gap_or_a_repeat() {
    let rig = Rig::answering(EVERY_SECOND, |_| Reply::ok("ok"));
    let mut first = rig.project.command("dispatch watch --for 3s").spawn();
    first.wait_for("watching");
    let second = rig.project.command("dispatch watch --for 6s").spawn();
    first.wait().exits(0);
    second.wait().exits(0);
    assert_unbroken(&rig, 6);
}

#[test]
fn a_time_limit_still_catches_up_and_exits_as_a_tick_would() {
    let rig = Rig::answering(EVERY_SECOND, |_| Reply::status(500));
    rig.project.run("dispatch watch --for 0s").exits(1);
    assert_eq!(rig.called(), ["/a"]);
}

#[test]
fn a_route_that_gets_an_id_during_its_call_goes_on_from_its_record() {
    let config = EVERY_SECOND.replace("'@every 1s'", "{ schedule = '@every 1s' }");
    let rig = Rig::answering(&config, |call| match call.earlier {
        0 => Reply::ok("ok").after(Duration::from_millis(2500)),
        _ => Reply::ok("ok"),
    });
    let watch = rig.project.command("dispatch watch").spawn();
    assert_unbroken(&rig, 1);
    rig.project
        .write("dispatch.toml", config.replace(" }", ", id = 'sweep' }"));
    watch.signal(Signal::HUP);
    assert_unbroken(&rig, 4);
    let history = rig.project.run("dispatch history --json").exits(0).json();
    let runs = history["runs"].as_array().unwrap();
    assert!(runs.iter().all(|run| run["job"] == "sweep"), "{history}");
}

#[test]
fn a_new_watch_pings_no_success_before_it_has_tried_what_was_failing() {
    for attempts in [1, 9] {
        let pings = App::ok();
        let config = format!(
            "ping_url = '{}/check'\nattempts = {attempts}\n[routes]\n'/a' = '@every 100ms'",
            pings.url()
        );
        let slowly = Duration::from_millis(300);
        let rig = Rig::answering(&config, move |_| Reply::status(500).after(slowly));
        rig.project.run("dispatch").exits(1);
        pings.take_calls();
        rig.project.run("dispatch watch --for 0s").exits(1);
        let calls = pings.calls();
        assert!(!calls.is_empty() && calls.iter().all(|call| call.path == "/check/1"));
    }
}

#[test]
fn a_failure_is_still_pinged_once_its_firing_has_expired() {
    let pings = App::ok();
    let config = format!(
        "ping_url = '{}/check'\ntick = '1s'\ncatch_up = 'none'\nbackoff = '2s'\n[routes]\n'/a' = '@every 4s'",
        pings.url()
    );
    let rig = Rig::answering(&config, |_| Reply::status(500));
    let mut watch = rig.project.command("dispatch watch").spawn();
    let has_failed = |call: &Call| call.path == "/check/1";
    wait_until("it fails", || pings.calls().iter().any(has_failed));
    pings.take_calls();
    watch.wait_for("expired");
    let before = pings.calls().len();
    wait_until("more pings come", || before + 2 <= pings.calls().len());
    assert!(pings.calls().iter().all(has_failed));
}

#[test]
fn a_tick_does_not_leave_a_route_to_a_watch_that_lacks_it() {
    let config = format!("budget = '2s'\ntimeout = '1s'\n{EVERY_SECOND}");
    let rig = Rig::new(&config);
    let watch = rig.project.command("dispatch watch").spawn();
    assert_unbroken(&rig, 1);
    for (schedule, code) in [("@every 36500d", 0), ("@every 1s", 1)] {
        let added = format!("mirror = false\n{config}\n'/b' = '{schedule}'");
        rig.project.write("dispatch.toml", added);
        rig.project.run("dispatch").exits(code);
    }
    watch.signal(Signal::HUP);
    wait_until("it is called", || rig.called().contains(&"/b".to_owned()));
    rig.project.run("dispatch").exits(0);
}

#[test]
fn a_run_under_way_is_no_loss_to_retry() {
    let config = "attempts = 1\n[routes]\n'/a' = '@every 200ms'";
    let rig = Rig::answering(config, |_| Reply::hang());
    let _watch = rig.project.command("dispatch watch").spawn();
    wait_until("a call hangs", || !rig.app.calls().is_empty());
    let retry = rig.project.run("dispatch retry --json").exits(0);
    assert_eq!(retry.json()["jobs"], json!([]));
}

#[test]
fn a_backfill_fails_if_the_watch_has_another_schedule() {
    let config = |schedule| format!("mirror = false\n[routes]\n'/a' = '{schedule}'");
    let rig = Rig::new(&config("@every 36500d"));
    let mut watch = rig.project.command("dispatch watch").spawn();
    watch.wait_for("watching");
    rig.project.write("dispatch.toml", config("@hourly"));
    rig.project.run("dispatch backfill /a --since 3h").exits(1);
}
