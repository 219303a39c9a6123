//! Which firings a tick answers for: boundaries, the floor, caps and policies.

use serde_json::json;
use timewindow_tests::{Output, Project};

use crate::rig::{Rig, assert_route, at, routes, with_status};

const EVERY_FIVE: [&str; 6] = [
    "send-queued-email",
    "process-webhooks",
    "expire-holds",
    "retry-payments",
    "publish-scheduled-posts",
    "deliver-notifications",
];

/// A dry run of the example at 08:07, with no secret.
fn example_since(since: &str, flags: &str) -> Output {
    let line = format!("dispatch --dry-run --json --at {} {flags}", at("08:07"));
    let project = Project::example("dispatch");
    let output = project
        .command(&line)
        .env("CRON_SINCE", since)
        .output()
        .exits(0);
    assert_eq!(routes(&output).len(), 27);
    assert!(!project.path(".timewindow").exists());
    output
}

fn due(output: &Output) -> Vec<String> {
    with_status(output, "due")
        .iter()
        .map(|route| route.replace("/api/cron/", ""))
        .collect()
}

#[test]
fn a_boundary_187_minutes_old_lists_each_due_sub_daily_route_once_and_no_daily_one() {
    let output = example_since("2025-06-06T05:00:00Z", "");
    // Not those at 04:00 and 16:00; at 04:15 and 08:15; or at 03:00 and 09:00.
    let others = [
        "refresh-exchange-rates",
        "sync-crm",
        "refresh-sitemap",
        "sync-calendars",
        "reindex-search",
        "refresh-tokens",
        "reconcile-payouts",
        "close-idle-sessions",
    ];
    let (mut expected, mut listed) = ([&EVERY_FIVE[..], &others].concat(), due(&output));
    expected.sort_unstable();
    listed.sort();
    assert_eq!(listed, expected);
    let entry = json!({ "firings": 37, "calls": 1, "slot": at("08:05"), "boundary": at("05:00") });
    assert_route(&output, "/api/cron/expire-holds", entry);
    assert_eq!(
        with_status(&output, "mirrored"),
        ["/api/cron/daily-digest", "/api/cron/invoice-overdue"]
    );
}

#[test]
fn a_boundary_weeks_old_is_clamped_and_lists_all_17() {
    let output = example_since("2025-05-09T08:07:00Z", "").says("clamped");
    assert_eq!(
        (due(&output).len(), with_status(&output, "mirrored").len()),
        (17, 10)
    );
    let entry =
        json!({ "firings": 288, "expired": 27 * 288, "boundary": at("05T08:07"), "clamped": true });
    assert_route(&output, "/api/cron/expire-holds", entry);
}

#[test]
fn an_unusable_or_recent_boundary_keeps_five_minutes_and_says_why() {
    for (since, why) in [
        ("last tuesday", "CRON_SINCE is ignored"),
        ("2025-06-06T08:07:01Z", "1s in the future"),
        ("2025-06-06T08:05:00Z", "widened to one tick"),
        (" ", "as no earlier tick is on record"),
    ] {
        let output = example_since(since, "").says(why);
        assert_eq!(due(&output), EVERY_FIVE, "{since}");
        assert_route(
            &output,
            "/api/cron/expire-holds",
            json!({ "boundary": at("08:02") }),
        );
    }
}

#[test]
fn other_spellings_of_a_time_give_the_same_boundary() {
    for since in [
        " 2025-06-06 07:00:00+02:00\r\n",
        "2025-06-06t05:00:00.000z",
        "1749186000",
    ] {
        assert_route(
            &example_since(since, ""),
            "/api/cron/sync-crm",
            json!({ "boundary": at("05:00") }),
        );
    }
}

#[test]
fn one_route_by_hand_ignores_the_boundary_and_the_mirror() {
    let output = example_since("2025-05-09T08:07:00Z", "--route /api/cron/daily-digest");
    assert_eq!(due(&output), ["daily-digest"]);
}

#[test]
fn one_route_by_hand_has_its_own_slot_and_moves_no_cursor() {
    let rig = Rig::new("[routes]\n'/a' = '@hourly'\n'/b' = '@hourly'");
    rig.tick("09:30").exits(0);
    let by_hand = rig.command("10:30").args(["--route", "/a"]).output();
    assert!(by_hand.exits(0).json()["routes"][0]["last_success"].is_string());
    assert_eq!(rig.slots(), [at("10:30")]);
    rig.tick("10:31").exits(0);
    assert_eq!(rig.called(), ["/a", "/b"]);
}

#[test]
fn twelve_hours_of_minutes_are_one_call_that_reports_720_firings() {
    let rig = Rig::new("[routes]\n'/a' = '* * * * *'");
    rig.tick("00:00:30").exits(0);
    assert_route(
        &rig.tick("12:00:30").exits(0),
        "/a",
        json!({ "status": "ok", "firings": 720 }),
    );
    assert_eq!(rig.slots(), [at("00:00"), at("12:00")]);
}

#[test]
fn a_routes_own_cap_decides_whether_late_is_useless() {
    let rig = Rig::new(
        "mirror = false\n[routes]
         '/short' = { schedule = '0 16 * * FRI', cap = '2h' }
         '/long' = { schedule = '0 16 * * FRI', cap = '3d' }
         '/derived' = '0 16 * * FRI'",
    );
    rig.tick("12:00").exits(0);
    let sunday = rig.tick("08T12:00").exits(0);
    assert_route(
        &sunday,
        "/short",
        json!({ "status": "expired", "expired": 1 }),
    );
    rig.tick("08T13:00").exits(0);
    assert_eq!(rig.called(), ["/derived", "/long"]);
}

#[test]
fn two_ticks_a_second_apart_make_one_call_or_share_a_key() {
    let rig = Rig::new("[routes]\n'/a' = '*/5 * * * *'");
    let keys = |state: &str, times: [&str; 2]| {
        for time in times {
            rig.command(time).args(["--state", state]).output().exits(0);
        }
        let calls = rig.app.take_calls();
        Vec::from_iter(
            calls
                .iter()
                .map(|call| call.header("idempotency-key").to_owned()),
        )
    };
    let remembered = keys("state.db", ["10:00:30", "10:00:31"]);
    assert_eq!(remembered.len(), 1);
    assert_eq!(keys("none", ["10:00:30", "10:00:31"]), [&*remembered[0]; 2]);
    assert_ne!(keys("none", ["10:00:30", "10:05:30"])[1], remembered[0]);
}

#[test]
fn each_policy_catches_up_as_it_says() {
    for (policy, hourly, daily) in [
        ("once", &["11:00"][..], 1),
        ("each", &["09:00", "10:00", "11:00"], 1),
        ("none", &[], 0),
        ("sub-daily", &["11:00"], 0),
    ] {
        let rig = Rig::new(&format!(
            "catch_up = '{policy}'\n[routes]\n'/hourly' = '@hourly'\n'/daily' = '30 9 * * *'"
        ));
        rig.tick("08:30").exits(0);
        let late = rig.tick("11:30").exits(0);
        assert_route(
            &late,
            "/daily",
            json!({ "delivered": daily, "expired": 1 - daily }),
        );
        let calls = rig.app.calls();
        let slots = calls
            .iter()
            .filter(|call| call.path == "/hourly")
            .map(crate::rig::slot);
        assert!(
            slots.eq(hourly.iter().copied().map(at)),
            "{policy}: {calls:?}"
        );
        assert_route(
            &rig.tick("12:04").exits(0),
            "/hourly",
            json!({ "status": "ok", "firings": 1 }),
        );
    }
}

#[test]
fn a_list_of_schedules_fires_once_where_they_meet_and_keeps_its_zone() {
    let rig = Rig::new(
        "timezone = 'Asia/Tokyo'\n[routes.'/a']
         schedule = ['0 12 * * *', '0 12,14 * * *', 'CRON_TZ=UTC 0 13 * * *']
         timezone = 'Europe/Berlin'\ncatch_up = 'each'",
    );
    rig.tick("00:30").exits(0);
    rig.tick("23:00").exits(0);
    assert_eq!(rig.slots(), ["10:00", "12:00", "13:00"].map(at));
}

#[test]
fn since_replays_past_the_cursor_and_never_moves_it_back() {
    let rig = Rig::new("catch_up = 'each'\n[routes]\n'/a' = '@hourly'");
    rig.tick("12:01").exits(0);
    rig.command("10:30")
        .arg(format!("--since={}", at("08:30")))
        .output()
        .exits(0);
    rig.command("12:30")
        .env("CRON_SINCE", at("01:00").to_string())
        .output()
        .exits(0);
    assert_eq!(rig.slots(), ["12:00", "09:00", "10:00"].map(at));
}

#[test]
fn a_replay_can_start_a_duration_ago() {
    let rig = Rig::new("catch_up = 'each'\n[routes]\n'/a' = '@hourly'");
    rig.command("10:30").arg("--since=2h").output().exits(0);
    assert_eq!(rig.slots(), ["09:00", "10:00"].map(at));
}

#[test]
fn a_command_line_that_could_mean_something_else_calls_nothing() {
    let rig = Rig::new("[routes]\n'/api/sweep' = '* * * * *'");
    for (flags, why) in [
        ("--dryrun", "--dry-run"),
        ("--dry-run watch", "applies to a tick"),
        ("--at 2999-01-01T00:00Z", "add --dry-run"),
        ("--since 2999-01-01T00:00Z", "in the future"),
        ("--since yesterday", "yesterday"),
        ("--route /api/swep", "did you mean `/api/sweep`?"),
        ("--route=", "not one of the config's routes"),
    ] {
        rig.project
            .run(&format!("dispatch {flags}"))
            .exits(2)
            .says(why);
    }
    rig.project
        .run("dispatch --dry-run --at 2999-01-01T00:00Z")
        .exits(0)
        .says("/api/sweep");
    assert!(rig.called().is_empty());
}
