//! The two modes, on the real clock.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;
use timewindow_tests::wait_until;

use crate::kit::*;

#[test]
fn a_schedule_collects_nothing_at_start_and_still_serves_now() {
    let project = project(&[NEVER, "poll_interval = '1ms'", ONE]);
    let daemon = Daemon::start(&project);
    assert_eq!(status(&project)["health"], "pending");
    project.run("collectd now").exits(0);
    daemon.stop().says("trigger=demand");

    let snapshots = export(&project);
    assert_eq!(snapshots.len(), 1);
    assert_eq!(
        json!([
            snapshots[0]["trigger"],
            snapshots[0]["slot"],
            snapshots[0]["data"]
        ]),
        json!(["demand", null, 1])
    );
}

#[test]
fn without_a_schedule_it_collects_at_start_and_then_without_drift() {
    let project = project(&["poll_interval = '130ms'", ONE]);
    let daemon = Daemon::start(&project);
    daemon.until_said("trigger=interval", 2);
    daemon.stop();

    let mut snapshots = export(&project);
    snapshots.sort_by_key(|snapshot| time(&snapshot["slot"]));
    assert_eq!(snapshots[0]["trigger"], "start");
    for snapshot in &snapshots[1..] {
        let since_start = time(&snapshot["slot"]).duration_since(time(&snapshots[0]["slot"]));
        assert_eq!(
            (&snapshot["trigger"], since_start.as_micros() % 130_000),
            (&json!("interval"), 0)
        );
    }
}

#[test]
fn it_waits_for_each_slot_and_fills_in_none_after_downtime() {
    let project = project(&["schedule = '@every 200ms'", "poll_interval = 0", ONE]);
    let collect_once = || {
        let daemon = Daemon::start(&project);
        daemon.until_said("collected", 1);
        daemon.stop()
    };
    collect_once();
    let stopped = Timestamp::now();
    wait_until("three slots have passed", || {
        stopped + Duration::from_millis(600) < Timestamp::now()
    });
    let restarted = Timestamp::now();
    collect_once().says("none is made up for");

    for snapshot in export(&project) {
        let slot = time(&snapshot["slot"]);
        assert!(
            slot.as_nanosecond() % 200_000_000 == 0 && slot <= time(&snapshot["started_at"]),
            "{snapshot}"
        );
        assert!(!(stopped..restarted).contains(&slot), "{snapshot}");
    }
    assert!(3 <= status(&project)["counts"]["missed"].as_u64().unwrap());
}

#[test]
fn a_bad_expression_zone_or_jitter_exits_2_before_anything_is_written() {
    for (key, value, cause) in [
        ("schedule", "0 25 * * *", "25"),
        ("schedule", "0 0 30 2 *", "never"),
        ("schedule_timezone", "Europe/Berln", "Europe/Berln"),
        ("schedule_jitter", "300", "unit"),
        ("schedule_jitter", "-5m", "negative"),
        ("schedule_jitter", "25h", "shortest gap"),
        ("poll_interval", "soon", "soon"),
    ] {
        let daily = if key == "schedule" {
            ""
        } else {
            "schedule = '0 2 * * *'"
        };
        let in_file = project(&[&format!("{key} = '{value}'"), daily, ONE]);
        let variable = format!("COLLECTD_{}", key.to_uppercase());
        let in_environment = project(&["schedule = '0 2 * * *'", ONE]).env(&variable, value);
        for (project, place) in [(in_file, "collectd.toml:2"), (in_environment, &*variable)] {
            project.run("collectd run").exits(2).says(cause).says(place);
            assert!(!project.path(".timewindow").exists());
        }
    }
}

#[test]
fn the_environment_wins_unless_it_is_blank() {
    let described = |project: &timewindow_tests::Project| {
        project.run("collectd check --json").exits(0).json()["sources"][0]["description"].take()
    };
    let project = project(&["poll_interval = '1h'", ONE]).env("COLLECTD_SCHEDULE", "  ");
    assert_eq!(described(&project), "at start, then every 1h");
    let project = project.env("COLLECTD_POLL_INTERVAL", " 2 minutes ");
    assert_eq!(described(&project), "at start, then every 2m");
    let project = project
        .env("COLLECTD_SCHEDULE", "0 2 * * *")
        .env("COLLECTD_SCHEDULE_TIMEZONE", "asia/tokyo")
        .env("COLLECTD_SCHEDULE_JITTER", "PT5M");
    assert_eq!(
        described(&project),
        "at 02:00 every day (Asia/Tokyo), up to 5m later"
    );
}

#[test]
fn two_oclock_stays_two_oclock_across_a_clock_change() {
    let project = project(&[
        "schedule = '0 2 * * *'",
        "schedule_timezone = 'America/New_York'",
        ONE,
    ]);
    let firings = |after: &str| {
        let listed = project
            .run(&format!("collectd next --json --count 3 --after {after}"))
            .exits(0)
            .json();
        Vec::from_iter(
            listed["firings"]
                .as_array()
                .unwrap()
                .iter()
                .map(|firing| format!("{} {}", firing["at"], firing["local"]).replace('"', "")),
        )
    };
    let spring = [
        "2025-03-08T07:00:00Z 2025-03-08T02:00:00-05:00",
        "2025-03-09T07:00:00Z 2025-03-09T03:00:00-04:00",
        "2025-03-10T06:00:00Z 2025-03-10T02:00:00-04:00",
    ];
    let autumn = [
        "2025-11-01T06:00:00Z 2025-11-01T02:00:00-04:00",
        "2025-11-02T07:00:00Z 2025-11-02T02:00:00-05:00",
        "2025-11-03T07:00:00Z 2025-11-03T02:00:00-05:00",
    ];
    assert_eq!(firings("2025-03-08T00:00Z"), spring);
    assert_eq!(firings("2025-11-01T00:00Z"), autumn);
}
