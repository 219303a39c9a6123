//! Ticks that are stopped or killed part of the way through.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use serde_json::json;
use timewindow_tests::{Reply, Signal, wait_until};

use crate::rig::{Rig, assert_route, at, routes, slot};

#[test]
fn sigint_and_sigterm_record_what_finished() {
    let config = "concurrency = 1\n[routes]\n'/done' = '@hourly'\n'/hung' = '@hourly'\n'/queued' = '@hourly'";
    for (signal, code) in [(Signal::INT, 130), (Signal::TERM, 143)] {
        let rig = Rig::answering(config, |call| match (&*call.path, call.earlier) {
            ("/hung", 0) => Reply::hang(),
            _ => Reply::ok("ok"),
        });
        let mut tick = rig.command("10:01").spawn();
        wait_until("the second call is in flight", || {
            rig.app.calls().len() == 2
        });
        tick.signal(signal);
        tick.wait_for("stopping");
        if signal == Signal::INT {
            tick.signal(signal);
        }
        assert_route(
            &tick.wait().exits(code),
            "/queued",
            json!({ "status": "deferred", "owed": 1 }),
        );
        assert_eq!(rig.called(), ["/done", "/hung"]);
        rig.tick("10:30").exits(0);
        assert_eq!(rig.called(), ["/hung", "/queued"]);
    }
}

#[test]
fn a_signal_while_waiting_to_retry_costs_no_attempt() {
    let rig = Rig::answering(
        "attempts = 1\n[routes]\n'/a' = '@hourly'",
        |call| match call.earlier {
            0 => Reply::status(429).header("retry-after", "50"),
            _ => Reply::ok("ok"),
        },
    );
    let mut tick = rig.command("10:01").spawn();
    tick.wait_for("retrying");
    tick.signal(Signal::TERM);
    tick.wait().exits(143);
    assert_route(&rig.tick("10:30").exits(0), "/a", json!({ "status": "ok" }));
}

#[test]
fn a_daily_call_that_was_in_flight_at_a_kill_is_reported_and_not_sent_again() {
    let rig = Rig::answering("mirror = false\n[routes]\n'/mail' = '0 10 * * *'", |_| {
        Reply::hang()
    });
    let tick = rig.command("10:01").spawn();
    wait_until("the call is in flight", || !rig.app.calls().is_empty());
    drop(tick);
    assert_route(
        &rig.tick("10:30").exits(1),
        "/mail",
        json!({ "status": "failed", "given_up": 1 }),
    );
    rig.tick("10:31").exits(0);
    assert_eq!(rig.called(), ["/mail"]);
    rig.project
        .run(&format!("dispatch status --at {}", at("10:32")))
        .exits(1)
        .says("given up");
}

#[test]
fn sigkill_at_any_point_loses_no_firing_and_never_exceeds_attempts() {
    const ROUTES: usize = 6;
    let table = String::from_iter((0..ROUTES).map(|route| format!("'/{route}' = '@hourly'\n")));
    // Even routes succeed, so each must be delivered. Odd ones fail, so each reaches its limit.
    let rig = Rig::answering(
        &format!("attempts = 2\nconcurrency = 2\n[routes]\n{table}"),
        |call| {
            Reply::status(if call.path.ends_with(['0', '2', '4']) {
                200
            } else {
                500
            })
            .after(Duration::from_millis(2))
        },
    );
    rig.tick("01T00:30").exits(0);
    let mut rng = fastrand::Rng::with_seed(9);
    let mut whole_tick = Duration::from_millis(30);
    let hours =
        Vec::from_iter((1..32).map(|hour| format!("{:02}T{:02}", 1 + hour / 24, hour % 24)));
    for hour in &hours {
        let killed = rig.command(&format!("{hour}:10")).spawn();
        std::thread::sleep(whole_tick.mul_f64(rng.f64() * 1.5));
        drop(killed);

        let began = Instant::now();
        rig.tick(&format!("{hour}:20"));
        whole_tick = began.elapsed();
        let last = rig.tick(&format!("{hour}:30"));
        assert!(
            routes(&last).iter().all(|route| route["owed"] == 0),
            "{last}"
        );
    }

    let mut sent = BTreeMap::<_, u32>::new();
    for call in rig.app.calls() {
        *sent.entry((slot(&call), call.path)).or_default() += 1;
    }
    assert_eq!(sent.len(), hours.len() * ROUTES);
    assert!(sent.values().all(|&calls| calls <= 2), "{sent:?}");
}
