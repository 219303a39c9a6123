//! Operating while a tick or a watch holds the lease.

use std::iter;

use jiff::{SignedDuration, Timestamp};
use timewindow_tests::{Project, Redis, Running, Signal, wait_until};

use super::night::{Night, each, on_each_store};
use crate::ticks::Tool;

const BACKFILL: &str = "backfill /report --since 5d";

/// A watch that has made the due firing.
fn watch(night: &Night) -> Running {
    let watch = night.work("watch").spawn();
    wait_until("its first run has ended", || {
        night
            .outcomes()
            .first()
            .is_some_and(|last| last != "running")
    });
    watch
}

#[test]
fn beside_a_tick_a_backfill_waits_and_the_rest_do_not() {
    each(|night| {
        let tick = night.hanging(1, night.tick());
        assert_eq!(night.outcomes(), ["running"]);
        let logs = night.run(&format!("logs {} --json", night.job)).exits(0);
        assert_eq!(logs.json()["run"]["outcome"], "running");
        for verb in ["pause", "resume"] {
            night.run(verb).exits(0);
        }
        let backfill = format!("backfill {} --since 3d --until 1d", night.job);
        let mut backfill = night.work(&backfill).spawn();
        backfill.wait_for("lease");
        assert_eq!(night.runs(), 1);
        tick.signal(Signal::TERM);
        backfill.wait().exits(0);
        assert_eq!(night.outcomes(), ["ok", "ok", "interrupted"]);
    });
}

#[test]
fn a_watch_does_the_work_for_one_who_has_no_secret() {
    on_each_store(Tool::Dispatch, |night| {
        (1..=2).for_each(|run| night.fail(run));
        let _watch = watch(night);
        for code in [1, 0] {
            night.run("retry").exits(code);
            night.run("status").exits(code);
        }
        let backfill = night.run(&format!("{BACKFILL} --json")).exits(0);
        assert_eq!(backfill.json()["jobs"][0]["done"], 4);
        assert_eq!(night.runs(), 7);
    });
}

#[test]
fn when_the_watch_ends_the_backfill_takes_over_and_finishes() {
    for signal in [Signal::KILL, Signal::TERM] {
        on_each_store(Tool::Dispatch, |night| {
            let watch = watch(night);
            let backfill = night.hanging(3, night.work(&format!("{BACKFILL} --again --json")));
            watch.signal(signal);
            watch.wait();
            if signal == Signal::KILL {
                night.end_lease();
            }
            assert_eq!(backfill.wait().exits(0).json()["jobs"][0]["done"], 5);
            assert_eq!(night.runs(), 1 + 5 + 1);
        });
    }
}

#[test]
fn an_interrupted_backfill_withdraws_its_request() {
    let night = Night::new(Tool::Dispatch, None);
    let tick = night.hanging(1, night.tick());
    let mut backfill = night.work(BACKFILL).spawn();
    backfill.wait_for("lease");
    backfill.signal(Signal::TERM);
    backfill.wait().exits(143);
    drop(tick);
    let _watch = watch(&night);
    // A watch serves one request at a time, so it would have served that one first.
    night.run("retry").exits(0);
    assert_eq!(night.outcomes(), ["ok", "interrupted"]);
}

#[test]
fn a_dismissal_turns_the_metrics_of_a_watch_green() {
    let night = Night::new(Tool::Dispatch, None);
    night.fail(1);
    night.tick().output().exits(1);
    let config = night.project.read("dispatch.toml");
    let config = config.replace("'1h'", "'1s'\nmetrics_file = 'metrics'");
    night.project.write("dispatch.toml", config);
    let _watch = watch(&night);
    let shows = |value| {
        let metrics = night.project.read("metrics");
        let mut samples = metrics.lines();
        samples.any(|line| line.starts_with("dispatch_route_failed") && line.ends_with(value))
    };
    wait_until("the metrics are red", || shows(" 1"));
    night.run("dismiss /report").exits(0);
    wait_until("the metrics are green", || shows(" 0"));
}

#[test]
fn a_backfill_gives_way_to_a_tick_and_then_finishes() {
    for redis in iter::once(None).chain(Redis::start().map(Some)) {
        let night = Night::new(Tool::Bundle, redis);
        night.configure("\n[sections.other]\ncommand = 'touch other'");
        let backfill = night.work("backfill report --since 4d --until 1d --json");
        let backfill = night.hanging(1, backfill);
        let mut tick = night.tick().spawn();
        tick.wait_for("lease");
        night.release(1);
        tick.wait().exits(0);
        assert!(night.project.path("other").exists());
        assert_eq!(backfill.wait().exits(0).json()["jobs"][0]["done"], 3);
        assert_eq!(night.runs(), 3 + 1);
    }
}

#[test]
fn a_tick_that_cannot_wait_for_a_backfills_run_is_red() {
    let night = Night::new(Tool::Dispatch, None);
    let _backfill = night.hanging(1, night.work(BACKFILL));
    let config = night.project.read("dispatch.toml");
    let limits = "budget = '4s'\ntimeout = '3s'\nstore_timeout = '300ms'";
    (night.project).write("dispatch.toml", format!("{limits}\n{config}"));
    night.tick().output().exits(1).says("backfill");
}

#[test]
fn a_retry_gives_way_to_a_tick_between_two_jobs() {
    let daily = (Timestamp::now() - SignedDuration::from_mins(30)).strftime("%M %H * * *");
    // Each fails until it is mended, and then waits to be let go.
    let section = |name| {
        let waits = format!("touch {name}.began; until test -e {name}.ends; do sleep 0.05; done");
        format!("[sections.{name}]\nschedule = '{daily}'\ncommand = 'ls mended || exit; {waits}'\n")
    };
    let config = format!("tick = '1h'\n{}{}", section("a"), section("b"));
    let project = Project::new(&[("bundle.toml", &config)]);
    project.run("bundle run").exits(1);
    project.write("mended", "");

    let retry = project.command("bundle retry").spawn();
    wait_until("the first has begun", || project.path("a.began").exists());
    let mut tick = project.command("bundle run").spawn();
    tick.wait_for("lease");
    project.write("a.ends", "");
    tick.wait().exits(0);
    project.write("b.ends", "");
    retry.wait().exits(0);
    project.run("bundle status").exits(0);
}
