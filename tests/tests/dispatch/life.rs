//! The edges of a route's life: an early tick, the last attempt, a loss, an edit, a rename, a new target.

use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use timewindow_tests::{App, Reply, wait_until};

use crate::rig::{Rig, assert_route, at, slot};

const DAILY: &str = "mirror = false\n[routes]\n'/a' = '0 2 * * *'";

#[test]
fn a_tick_that_is_two_seconds_early_makes_the_slot_even_with_no_state() {
    for ticks in [
        [("01:59:58", 1), ("02:04:58", 0)],
        [("01:59:54", 0), ("02:04:54", 1)],
    ] {
        let rig = Rig::new(&format!("state = 'none'\n{DAILY}"));
        for (time, calls) in ticks {
            rig.tick(time).exits(0);
            assert_eq!(rig.slots(), [at("02:00")].repeat(calls), "{time}");
        }
    }
}

#[test]
fn on_the_real_clock_it_waits_for_that_slot() {
    // A period of over an hour, whose first firing since the epoch is at hand.
    let due = Timestamp::from_second(Timestamp::now().as_second() + 4).unwrap();
    let rig = Rig::new(&format!(
        "mirror = false\n[routes]\n'/a' = '@every {}s'",
        due.as_second()
    ));
    rig.project.run("dispatch").exits(0);
    let [call] = &rig.app.calls()[..] else {
        panic!("not one call")
    };
    assert!(slot(call) == due && due <= call.at, "{call:?}");
}

#[test]
fn a_daily_route_that_fails_after_its_work_is_called_once() {
    for status in [503, 429, 422] {
        let rig = Rig::answering(DAILY, move |_| Reply::status(status));
        for (time, code) in [("02:01", 1), ("02:06", 0), ("09:00", 0)] {
            rig.tick(time).exits(code);
        }
        assert_eq!(rig.called(), ["/a"]);
    }
}

#[test]
fn a_route_that_timed_out_is_left_alone_for_its_backoff_even_by_a_newer_slot() {
    let rig = Rig::answering(
        "timeout = '200ms'\n[routes]\n'/a' = '* * * * *'",
        |call| match call.earlier {
            0 => Reply::hang(),
            _ => Reply::ok("ok"),
        },
    );
    rig.tick("10:00:50").exits(1);
    assert_route(
        &rig.tick("10:01:10").exits(1),
        "/a",
        json!({ "status": "deferred", "calls": 0, "owed": 6 }),
    );
    rig.tick("10:01:50").exits(0);
    assert_eq!(rig.slots(), ["10:00", "10:01"].map(at));
}

#[test]
fn a_watch_waits_out_that_backoff_too() {
    let config = "timeout = '100ms'\nbackoff = '2s'\n[routes]\n'/a' = '@every 1s'";
    let rig = Rig::answering(config, |_| Reply::hang());
    let _watch = rig.project.command("dispatch watch").spawn();
    wait_until("it is called again", || 2 <= rig.app.calls().len());
    let calls = rig.app.calls();
    assert!(
        slot(&calls[0]) + SignedDuration::from_secs(2) <= calls[1].at,
        "{calls:?}"
    );
}

#[test]
fn a_lost_firing_keeps_status_the_metrics_and_the_ping_red_until_a_newer_one_succeeds() {
    let pings = App::ok();
    let config = format!(
        "ping_url = '{}/p'\nmetrics_file = 'm.prom'\n{DAILY}",
        pings.url()
    );
    let rig = Rig::answering(&config, |call| {
        Reply::status(if call.earlier == 0 { 500 } else { 200 })
    });
    for (time, code, lost) in [("02:01", 1, 1), ("12:00", 0, 1), ("07T02:01", 0, 0)] {
        assert_route(
            &rig.tick(time).exits(code),
            "/a",
            json!({ "still_lost": lost }),
        );
        let ping = pings.take_calls().pop().unwrap().path;
        assert_eq!(ping.starts_with("/p/1?"), lost == 1, "{time}");
        let metrics = rig.project.read("m.prom");
        for name in ["timewindow_lost_firings{", "dispatch_route_failed{"] {
            let sample = metrics.lines().find(|line| line.starts_with(name)).unwrap();
            assert!(sample.ends_with(&format!(" {lost}")), "{sample}");
        }
        let status = rig
            .project
            .run(&format!("dispatch status --json --at {}", at(time)));
        assert_route(&status.exits(lost), "/a", json!({ "lost": lost }));
    }
}

#[test]
fn under_each_a_firing_that_expires_is_lost_unless_the_routes_own_cap_says_so() {
    for (route, code) in [("'@daily'", 1), ("{ schedule = '@daily', cap = '1d' }", 0)] {
        let rig = Rig::new(&format!("catch_up = 'each'\n[routes]\n'/a' = {route}"));
        rig.tick("12:00").exits(0);
        assert_route(
            &rig.tick("09T12:00").exits(code),
            "/a",
            json!({ "delivered": 1, "expired": 2, "lost": 2 * code }),
        );
    }
}

#[test]
fn a_daily_firing_across_a_change_of_the_mirror_is_uncertain() {
    let listed = r#"{"crons": [{"path": "/a", "schedule": "0 2 * * *"}]}"#;
    for (before, after) in [(listed, "{}"), ("{}", listed)] {
        let rig = Rig::new("[routes]\n'/a' = '0 2 * * *'");
        rig.project.write("vercel.json", before);
        rig.tick("01:00").exits(0);
        rig.project.write("vercel.json", after);
        let output = rig
            .tick("02:01")
            .exits(1)
            .says("dispatch retry /a")
            .says("dispatch dismiss /a");
        assert_route(&output, "/a", json!({ "status": "failed", "uncertain": 1 }));
        assert!(rig.called().is_empty());
        rig.tick("07T02:01").exits(0);
        assert_eq!(rig.called().len(), usize::from(after == "{}"));
    }
}

#[test]
fn across_a_rename_or_a_new_base_url_a_sweep_is_sent_and_a_daily_firing_is_uncertain() {
    for renames in [true, false] {
        let config = format!("{DAILY}\n'/sweep' = '30 * * * *'");
        let (rig, moved) = (Rig::new(&config), App::ok());
        rig.tick("01:00").exits(0);
        let (prefix, app) = if renames {
            ("/v2/", &rig.app)
        } else {
            ("/", &moved)
        };
        rig.project.write(
            "dispatch.toml",
            config.replace("\n'/", &format!("\n'{prefix}")),
        );
        let output = rig
            .command("03:00")
            .env("CRON_BASE_URL", app.url())
            .output()
            .exits(1);
        assert_route(
            &output,
            &format!("{prefix}a"),
            json!({ "uncertain": 1, "calls": 0 }),
        );
        assert_route(
            &output,
            &format!("{prefix}sweep"),
            json!({ "status": "ok", "firings": 2 }),
        );
    }
}

#[test]
fn an_edited_schedule_does_not_run_for_a_time_that_was_already_past() {
    let rig = Rig::new("mirror = false\n[routes]\n'/a' = '0 9 10 * *'");
    for time in ["10T09:01", "12T08:00"] {
        rig.tick(time).exits(0);
    }
    rig.project.write(
        "dispatch.toml",
        "mirror = false\n[routes]\n'/a' = '0 9 11 * *'",
    );
    rig.tick("12T08:05").exits(0);
    assert_eq!(rig.slots(), [at("10T09:00")]);
}

#[test]
fn a_replay_is_not_capped_and_can_be_limited_to_one_route() {
    let rig = Rig::new(&format!("catch_up = 'each'\n{DAILY}\n'/b' = '0 2 * * *'"));
    rig.tick("09T01:00").exits(0);
    let replay = rig
        .command("09T12:00")
        .args(["--route=/a", &format!("--since={}", at("00:00"))]);
    assert_route(
        &replay.output().exits(0),
        "/a",
        json!({ "delivered": 4, "expired": 0 }),
    );
    assert_eq!(
        rig.slots(),
        ["02:00", "07T02:00", "08T02:00", "09T02:00"].map(at)
    );
    rig.tick("09T12:01").exits(0);
    assert_eq!(rig.called(), ["/b"]);
}

#[test]
fn a_late_tick_calls_a_route_once_for_each_of_its_schedules() {
    let rig = Rig::new("[routes]\n'/a' = ['0 * * * *', '30 9 * * *']");
    rig.tick("07:30").exits(0);
    rig.tick("11:30").exits(0);
    let calls = rig.app.calls();
    let named = calls
        .iter()
        .map(|call| call.header("x-vercel-cron-schedule"));
    assert!(named.eq(["30 9 * * *", "0 * * * *"]), "{calls:?}");
}

#[test]
fn every_report_names_the_origin_and_where_it_came_from() {
    let rig = Rig::new(&format!("base_url = 'https://app.example.com'\n{DAILY}"));
    for command in ["", "--dry-run", "--route /a", "status"] {
        let output = rig.project.run(&format!("dispatch --json {command}"));
        let document = output.says(rig.app.url()).says("overrides base_url").json();
        assert_eq!(document["base_url_source"], "CRON_BASE_URL", "{command}");
    }
}
