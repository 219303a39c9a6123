//! The tools on a store that is slow, frozen, broken or lying.

use std::thread;
use std::time::Duration;

use timewindow::PREFLIGHT_STEPS;
use timewindow_tests::{Fault, Project, Proxy, Redis, Upstash, free_port};

use crate::ticks::{ALL_WORK, TOOLS, Ticks, Tool};

const STEPS: usize = PREFLIGHT_STEPS as usize;

/// From each step on, for good; so a tick that ends at all has kept a deadline.
#[test]
fn no_fault_at_any_step_gives_exit_0_or_prints_the_password() {
    let Some(redis) = Redis::start() else { return };
    let port = redis.port();
    thread::scope(|scope| {
        for tool in TOOLS {
            for fault in [
                Fault::Slow(Duration::from_secs(600)),
                Fault::Frozen,
                Fault::Reset,
                Fault::ReplyLost,
            ] {
                for from in 0..=STEPS {
                    scope.spawn(move || {
                        let proxy =
                            Proxy::start(
                                port,
                                move |trip| if trip < from { Fault::None } else { fault },
                            );
                        let ticks = Ticks::new(
                            tool,
                            &format!("name = '{fault:?}-{from}'\nstore_timeout = '1s'"),
                        );
                        let tick = ticks
                            .tick()
                            .env("TIMEWINDOW_STATE", Redis::url_at(proxy.port()));
                        tick.output()
                            .exits(1)
                            .says("store")
                            .never_says(Redis::PASSWORD);
                        assert!(
                            ticks.done().is_empty(),
                            "{tool:?} worked without its records"
                        );
                    });
                }
            }
        }
    });
}

#[test]
fn after_one_lost_reply_the_next_tick_finishes_the_work() {
    let Some(redis) = Redis::start() else { return };
    let port = redis.port();
    thread::scope(|scope| {
        for tool in TOOLS {
            for lost in 0..STEPS + 2 {
                scope.spawn(move || {
                    let proxy = Proxy::start(port, move |trip| {
                        if trip == lost {
                            Fault::ReplyLost
                        } else {
                            Fault::None
                        }
                    });
                    let ticks =
                        Ticks::new(tool, &format!("name = 'lost-{lost}'\nstore_timeout = '3s'"));
                    let first = ticks
                        .tick()
                        .env("TIMEWINDOW_STATE", Redis::url_at(proxy.port()))
                        .output();
                    assert!(
                        !first.status.success() || ticks.done() == ALL_WORK,
                        "{first}"
                    );
                    ticks
                        .tick()
                        .env("TIMEWINDOW_STATE", Redis::url_at(port))
                        .output()
                        .exits(0);
                    assert_eq!(
                        ticks.done(),
                        ALL_WORK,
                        "{tool:?} lost reply {lost}: {first}"
                    );
                });
            }
        }
    });
}

#[test]
fn an_error_inside_http_200_is_a_failure_and_not_an_empty_store() {
    let Some(redis) = Redis::start() else { return };
    let upstash = Upstash::start(&redis);
    for tool in TOOLS {
        let ticks = Ticks::new(tool, "");
        let tick = || {
            ticks
                .tick()
                .envs(Upstash::variables_at(upstash.app.port()))
                .output()
        };
        for refused in ["EVAL", "HGETALL"] {
            upstash.refuse(Some(refused));
            tick()
                .exits(1)
                .says("max requests limit")
                .never_says(Upstash::TOKEN);
            assert!(ticks.done().is_empty());
        }
        upstash.refuse(None);
        tick().exits(0);
        assert_eq!(ticks.done(), ALL_WORK);
    }
}

#[test]
fn a_wrong_password_is_a_failure_and_is_not_printed() {
    let Some(redis) = Redis::start() else { return };
    for tool in TOOLS {
        let ticks = Ticks::new(tool, "");
        let url = redis.url().replace(Redis::PASSWORD, "wr%40ng-word");
        ticks
            .tick()
            .env("TIMEWINDOW_STATE", url)
            .output()
            .exits(1)
            .never_says("ng-word");
        assert!(ticks.done().is_empty());
    }
}

#[test]
fn on_state_error_run_does_the_work_and_still_exits_1() {
    for tool in TOOLS {
        let ticks = Ticks::new(tool, "on_state_error = 'run'");
        ticks
            .tick()
            .env("TIMEWINDOW_STATE", Redis::url_at(free_port()))
            .output()
            .exits(1);
        assert_eq!(ticks.done(), ALL_WORK);
    }
}

#[test]
fn with_every_store_step_slow_a_section_at_the_gates_limit_still_runs() {
    let Some(redis) = Redis::start() else { return };
    let slow = Fault::Slow(Duration::from_millis(2500));
    let proxy = Proxy::start(
        redis.port(),
        move |trip| if trip < STEPS { slow } else { Fault::None },
    );
    // 41 s + 10 s of grace + 3 × 3 s of headroom is exactly the budget.
    let config = "name = 'app'\nbudget = '60s'\nstore_timeout = '3s'\n[sections.edge]\ncommand = 'true'\ntimeout = '41s'";
    let project = Project::new(&[
        ("bundle.toml", config),
        ("over.toml", &config.replace("41s", "41.001s")),
    ]);
    let project = project.env("TIMEWINDOW_STATE", Redis::url_at(proxy.port()));
    project.run("bundle run -c over.toml").exits(2);
    let report = project.run("bundle run --json").exits(0).json();
    assert_eq!(report["sections"][0]["status"], "ran");
}

#[test]
fn the_first_run_takes_the_headrooms_round_trips_and_its_durable_start_for_3_sections_or_1000() {
    let Some(redis) = Redis::start() else { return };
    for sections in [3, 1000] {
        for (allowed, starts) in [(STEPS, false), (STEPS + 1, true)] {
            let proxy = Proxy::start(redis.port(), move |trip| {
                if trip < allowed {
                    Fault::None
                } else {
                    Fault::Reset
                }
            });
            let section = |n| {
                format!(
                    "s{n} = {{ command = 'touch started; kill $PPID', interval = '1h', freshness_key = 'key{n}' }}\n"
                )
            };
            let config = format!(
                "name = '{sections}-{allowed}'\n[sections]\n{}",
                String::from_iter((0..sections).map(section))
            );
            let project = Project::new(&[("bundle.toml", &config)]);
            let tick = project
                .command("bundle run")
                .env("TIMEWINDOW_STATE", Redis::url_at(proxy.port()))
                .output();
            assert_eq!(
                project.path("started").exists(),
                starts,
                "{sections} sections, {allowed} round trips: {tick}"
            );
        }
    }
}

#[test]
fn a_large_value_is_not_fetched_to_learn_that_it_exists() {
    let Some(redis) = Redis::start() else { return };
    redis.run::<()>(&["SETRANGE", "large", "5000000", "x"]);
    redis.run::<()>(&[
        "SET",
        "meta",
        &jiff::Timestamp::now().as_millisecond().to_string(),
    ]);
    let proxy = Proxy::start(redis.port(), |_| Fault::None);
    let ticks = Ticks::new(Tool::Bundle, "");
    let section =
        "command = 'false'\ninterval = '1h'\nfreshness_key = 'meta'\ncanonical_key = 'large'";
    ticks.project.write(
        "bundle.toml",
        format!("name = 'app'\n[sections.a]\n{section}"),
    );
    let report = ticks
        .tick()
        .env("TIMEWINDOW_STATE", Redis::url_at(proxy.port()))
        .arg("--json")
        .output()
        .exits(0)
        .json();
    assert_eq!(report["sections"][0]["status"], "skipped");
    assert!(proxy.bytes_returned() < 10_000);
}
