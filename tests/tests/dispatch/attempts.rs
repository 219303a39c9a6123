//! What a failure costs: attempts across ticks, retries within one, and the budget.

use std::time::Duration;

use jiff::fmt::rfc2822::DateTimePrinter;
use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use timewindow_tests::{Reply, free_port};

use crate::rig::{Rig, assert_route, at, with_status};

const HOURLY: &str = "[routes]\n'/a' = '@hourly'";

#[test]
fn a_sub_daily_slot_gets_three_attempts_and_a_daily_one_gets_one() {
    let rig = Rig::answering(
        &format!("mirror = false\n{HOURLY}\n'/daily' = '0 10 * * *'"),
        |_| Reply::status(500),
    );
    let first = rig.tick("10:01").exits(1);
    assert_route(
        &first,
        "/daily",
        json!({ "status": "failed", "given_up": 1, "owed": 0 }),
    );
    assert_route(
        &rig.tick("10:10").exits(1),
        "/a",
        json!({ "given_up": 0, "owed": 1 }),
    );
    assert_route(
        &rig.tick("10:20").exits(1),
        "/a",
        json!({ "given_up": 1, "owed": 0 }),
    );
    rig.tick("10:30").exits(0);
    assert_eq!(rig.called(), ["/a", "/a", "/a", "/daily"]);
    assert_route(
        &rig.tick("11:01").exits(1),
        "/a",
        json!({ "firings": 1, "owed": 1 }),
    );
}

#[test]
fn only_an_answer_that_may_follow_work_uses_up_an_attempt() {
    let uses = [
        "/200",
        "/400",
        "/408",
        "/409",
        "/422",
        "/429",
        "/500",
        "/500-wait",
        "/502",
        "/503",
        "/504",
        "/dropped",
    ];
    let spares = [
        "/302",
        "/401",
        "/403",
        "/404",
        "/405",
        "/429-wait",
        "/503-wait",
    ];
    let table = String::from_iter(
        uses.iter()
            .chain(&spares)
            .map(|path| format!("'{path}' = '@hourly'\n")),
    );
    let rig = Rig::answering(
        &format!("attempts = 1\nexpect_body = 'done'\n[routes]\n{table}"),
        |call| match call.path[1..4].parse().map(Reply::status) {
            Ok(reply) if call.path.ends_with("-wait") => reply.header("retry-after", "999"),
            Ok(reply) => reply,
            Err(_) => Reply::hang_up(),
        },
    );
    let all = uses.len() + spares.len();
    assert_eq!(
        with_status(&rig.tick("10:01").exits(1), "failed").len(),
        all
    );
    assert_eq!(rig.called().len(), all);
    rig.tick("10:30").exits(1);
    assert_eq!(rig.called(), spares);
}

#[test]
fn no_connection_is_retried_twice_and_uses_no_attempt() {
    let rig = Rig::new(&format!("attempts = 1\n{HOURLY}"));
    let nowhere = format!("http://127.0.0.1:{}", free_port());
    let output = rig
        .command("10:01")
        .env("CRON_BASE_URL", nowhere)
        .output()
        .exits(1)
        .says("no connection");
    assert_route(
        &output,
        "/a",
        json!({ "status": "failed", "calls": 3, "owed": 1, "given_up": 0 }),
    );
}

#[test]
fn retry_after_is_obeyed_as_seconds_and_as_a_date() {
    let reopens = Timestamp::from_second(Timestamp::now().as_second() + 3).unwrap();
    let date = DateTimePrinter::new()
        .timestamp_to_rfc9110_string(&reopens)
        .unwrap();
    let config =
        "attempts = 1\n[routes]\n'/seconds' = '@hourly'\n'/date' = '@hourly'\n'/twice' = '@hourly'";
    let rig = Rig::answering(config, move |call| match (&*call.path, call.earlier) {
        ("/seconds", 0) => Reply::status(429).header("retry-after", "2"),
        ("/date", 0) => Reply::status(429).header("retry-after", &date),
        ("/twice", 0 | 1) => Reply::status(503).header("retry-after", "0"),
        _ => Reply::ok("ok"),
    });
    assert_route(
        &rig.tick("10:01").exits(0),
        "/twice",
        json!({ "status": "ok", "calls": 3, "error": null }),
    );
    let arrivals = |path| {
        Vec::from_iter(
            rig.app
                .calls()
                .iter()
                .filter(|call| call.path == path)
                .map(|call| call.at),
        )
    };
    assert!(arrivals("/seconds")[0] + SignedDuration::from_secs(2) <= arrivals("/seconds")[1]);
    assert!(reopens <= arrivals("/date")[1]);
}

#[test]
fn no_retry_risks_the_attempt_on_less_than_half_the_timeout() {
    let rig = Rig::answering(&format!("timeout = '20s'\n{HOURLY}"), |call| {
        Reply::status([503, 200][call.earlier]).header("retry-after", "10")
    });
    let output = rig.tick("10:01").exits(1);
    assert_route(&output, "/a", json!({ "calls": 1, "owed": 1 }));
}

#[test]
fn each_goes_on_past_a_slot_that_is_given_up_but_not_past_one_that_is_owed() {
    let rig = Rig::answering(
        &format!("catch_up = 'each'\nattempts = 1\n{HOURLY}"),
        |call| Reply::status([500, 200, 404].get(call.earlier).copied().unwrap_or(200)),
    );
    rig.tick("06:30").exits(0);
    let entry = json!({ "status": "failed", "given_up": 1, "delivered": 1, "owed": 2 });
    assert_route(&rig.tick("10:30").exits(1), "/a", entry);
    rig.tick("10:31").exits(0);
    assert_eq!(
        rig.slots(),
        ["07:00", "08:00", "09:00", "09:00", "10:00"].map(at)
    );
}

#[test]
fn what_does_not_fit_the_budget_stays_owed_and_goes_first_next_time() {
    let config = "budget = '62s'\ntimeout = '60s'\nconcurrency = 1\n[routes]
                  '/slow' = { schedule = '@hourly', timeout = '30s' }\n'/b' = '@hourly'";
    let rig = Rig::answering(config, |call| match (&*call.path, call.earlier) {
        ("/slow", 0) => Reply::status(500).after(Duration::from_secs(2)),
        _ => Reply::ok("ok"),
    });
    assert_route(
        &rig.tick("10:01").exits(1).says("budget"),
        "/b",
        json!({ "status": "deferred", "owed": 1 }),
    );
    assert_eq!(rig.called(), ["/slow"]);

    rig.project
        .write("dispatch.toml", config.replace("62s", "10m"));
    rig.tick("10:30").exits(0);
    assert!(
        rig.app
            .calls()
            .iter()
            .map(|call| &call.path)
            .eq(["/b", "/slow"])
    );
}

#[test]
fn a_failed_replay_calls_owed_only_what_a_later_tick_will_send() {
    let rig = Rig::answering("catch_up = 'each'\n[routes]\n'/a' = '@hourly'", |_| {
        Reply::status(404)
    });
    rig.tick("09:30").exits(0);
    for (time, firings, owed) in [("09:40", 2, 0), ("10:30", 3, 1)] {
        let since = format!("--since={}", at("07:30"));
        assert_route(
            &rig.command(time).arg(since).output().exits(1),
            "/a",
            json!({ "status": "failed", "firings": firings, "owed": owed }),
        );
    }
    assert_route(&rig.tick("10:31"), "/a", json!({ "firings": 1 }));
}
