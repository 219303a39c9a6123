//! A section's life: first sight, edits, a wrong clock, kills, attempts, losses and pauses.

use serde_json::{Value, json};
use timewindow_tests::{App, Output, Project, Redis, Run, Signal, require};

use crate::{bundle, pid_in, summary, tick};

/// One section, `job`, which logs its slot and attempt and then does `rest`.
fn config(top: &str, schedule: &str, rest: &str) -> String {
    format!(
        "tick = '5m'\n{top}\n[sections.job]\nschedule = '{schedule}'
        command = 'echo $TIMEWINDOW_SLOT $TIMEWINDOW_ATTEMPT >> log; {rest}'"
    )
}

pub(crate) fn has_faketime() -> bool {
    require("faketime", "apt-get install faketime").is_some()
}

/// `bundle` with `words`, under a clock that starts at `time` in 2025. The kernel's timers keep
/// the real time, so a wait for a later year would not end.
pub(crate) fn command_at(project: &Project, time: &str, words: &str) -> Run {
    project
        .faketime()
        .args([format!("2025-{time} UTC").as_str()])
        .arg(timewindow_tests::binary("bundle"))
        .args(words.split(' '))
        .env("FAKETIME_DONT_FAKE_MONOTONIC", "1")
}

#[track_caller]
pub(crate) fn tick_at(project: &Project, time: &str, code: i32, expected: &str) -> Output {
    let output = command_at(project, time, "run --json").output().exits(code);
    assert_eq!(summary(&output), expected, "at {time}: {output}");
    output
}

#[track_caller]
fn status_at(project: &Project, time: &str, code: i32) -> Value {
    let output = command_at(project, time, "status --json").output();
    output.exits(code).json()["sections"][0].take()
}

#[test]
fn a_new_schedule_owes_the_last_tick_and_nothing_earlier() {
    if !has_faketime() {
        return;
    }
    let project = bundle(&config("", "0 3 1 * *", ""));
    tick_at(&project, "01-15 12:00", 0, "ok job:skipped");
    assert_eq!(
        status_at(&project, "01-15 12:01", 0)["next_due"],
        "2025-02-01T03:00:00Z"
    );
    tick_at(&project, "02-01 09:00", 0, "ok job:ran");
    assert_eq!(project.read("log"), "2025-02-01T03:00:00Z 1\n");

    let forgetful = bundle(&config("state = 'none'", "0 3 1 * *", ""));
    tick_at(&forgetful, "02-01 03:04", 0, "ok job:ran");
    tick_at(&forgetful, "02-01 03:06", 0, "ok job:skipped");
}

#[test]
fn without_memory_a_schedule_needs_a_tick() {
    let sections =
        "sections.a = { command = 'true', schedule = '0 0 29 2 *' }\nsections.b.command = 'true'";
    let project = bundle(sections).env("CI", "true");
    for _ in 0..2 {
        tick(&project, "--state none", 1, "failed a:failed b:ran");
    }
    tick(&project, "", 1, "failed a:failed b:ran");
    tick(&project, "", 0, "ok a:skipped b:ran");
    project.write("bundle.toml", format!("tick = '1m'\n{sections}"));
    tick(&project, "--state none", 0, "ok a:skipped b:ran");
}

#[test]
fn an_edited_schedule_owes_nothing_from_before_the_previous_tick() {
    if !has_faketime() {
        return;
    }
    let project = bundle(&config("", "0 9 10 * *", ""));
    tick_at(&project, "01-10 09:01", 0, "ok job:ran");
    tick_at(&project, "01-12 08:00", 0, "ok job:skipped");
    project.write("bundle.toml", config("", "0 9 11 * *", ""));
    tick_at(&project, "01-12 08:05", 0, "ok job:skipped");
    tick_at(&project, "02-11 09:01", 0, "ok job:ran");
}

#[test]
fn a_slot_is_run_once_by_a_tick_that_is_early_and_whatever_the_clock_does_next() {
    if !has_faketime() {
        return;
    }
    let project = bundle(&config("", "0 2 * * *", ""));
    tick_at(&project, "01-10 01:59:58", 0, "ok job:ran");
    for time in ["01-10 01:58:30", "01-10 01:59:30", "01-10 02:00:30"] {
        tick_at(&project, time, 0, "ok job:skipped");
    }
    assert_eq!(project.read("log"), "2025-01-10T02:00:00Z 1\n");
}

#[test]
fn a_section_that_kills_its_runner_is_on_record_and_goes_last() {
    let project = bundle(
        "[sections.killer]\ncommand = 'kill -9 $PPID'\ninterval = '1h'
        [sections.after]\ncommand = 'echo after >> log'\ndepends_on = 'killer'
        [sections.other]\ncommand = 'echo other >> log'",
    );
    project.run("bundle run");
    let status = project.run("bundle status --json").json();
    assert!(
        status["sections"][0]["unfinished_since"].is_string(),
        "{status}"
    );
    project.run("bundle run");
    assert_eq!(project.read("log"), "other\n");
}

#[test]
fn a_daily_section_has_one_attempt_however_it_ends() {
    if !has_faketime() {
        return;
    }
    for (rest, next_code, next) in [
        ("exit 1", 0, "ok job:skipped"),
        (
            r#"trap "exit 0" TERM; kill $PPID; sleep 600 & wait"#,
            0,
            "ok job:skipped",
        ),
        ("kill -9 $PPID", 1, "failed job:failed"),
    ] {
        let project = bundle(&config("", "0 2 * * *", rest));
        assert!(
            !command_at(&project, "01-10 02:01", "run")
                .output()
                .status
                .success()
        );
        tick_at(&project, "01-10 02:06", next_code, next).says("bundle retry job");
        assert_eq!(project.read("log").lines().count(), 1, "{rest}");
        assert_eq!(status_at(&project, "01-10 02:07", 1)["lost"], 1, "{rest}");
    }
}

#[test]
fn a_loss_keeps_the_ping_red_until_a_newer_firing_succeeds() {
    if !has_faketime() {
        return;
    }
    let app = App::ok();
    let top = format!("ping_url = '{}/check'", app.url());
    let project = bundle(&config(&top, "0 2 1 * *", "[ -e mended ]"));
    let last_ping = || app.take_calls().pop().unwrap().path;
    tick_at(&project, "01-01 02:01", 1, "failed job:failed");
    project.write("mended", "");
    tick_at(&project, "01-20 02:01", 0, "ok job:skipped");
    let red = last_ping();
    tick_at(&project, "02-01 02:01", 0, "ok job:ran");
    let path = |ping: &str| ping.split('?').next().unwrap().to_owned();
    assert_ne!(path(&red), path(&last_ping()));
    assert_eq!(status_at(&project, "02-01 02:02", 0)["state"], "fresh");
}

#[test]
fn attempts_are_spaced_by_the_backoff_and_a_tick_within_it_is_red() {
    if !has_faketime() {
        return;
    }
    let project = bundle(&config(
        "attempts = 2\nbackoff = '10m'",
        "0 2 * * *",
        "exit 1",
    ));
    for (time, runs) in [("01-10 02:01", 1), ("01-10 02:10", 1), ("01-10 02:12", 2)] {
        tick_at(&project, time, 1, "failed job:failed");
        assert_eq!(project.read("log").lines().count(), runs, "at {time}");
    }
    tick_at(&project, "01-10 04:00", 0, "ok job:skipped");
    assert!(project.read("log").ends_with("02:00:00Z 2\n"));
}

#[test]
fn an_interval_section_backs_off_only_if_it_says_so() {
    for (key, runs) in [("", 2), ("backoff = '1h'", 1)] {
        let project = bundle(&format!(
            "[sections.job]\ncommand = 'echo >> log; false'\ninterval = '1h'\n{key}"
        ));
        for _ in 0..2 {
            tick(&project, "", 1, "failed job:failed");
        }
        assert_eq!(project.read("log").lines().count(), runs);
    }
}

#[test]
fn keys_about_firings_are_refused_where_there_are_none() {
    for key in ["attempts = 2", "catch_up = 'each'", "cap = '2d'"] {
        let check = |config: String| bundle(&config).run("bundle check");
        let section = "[sections.job]\ncommand = 'true'";
        check(format!("{section}\n{key}")).exits(2);
        check(format!("{key}\n{section}")).exits(2);
        check(format!("{section}\nschedule = '@daily'\n{key}")).exits(0);
    }
}

#[test]
fn firings_that_expire_under_each_turn_the_tick_red() {
    if !has_faketime() {
        return;
    }
    let project = bundle(&config("catch_up = 'each'", "0 */8 * * *", ""));
    tick_at(&project, "01-10 00:01", 0, "ok job:ran");
    let report = tick_at(&project, "01-12 00:01", 1, "failed job:ran").json();
    assert_eq!(report["sections"][0]["lost"], 3);
    assert_eq!(project.read("log").lines().count(), 4);
    assert_eq!(status_at(&project, "01-12 00:02", 1)["state"], "lost");
}

#[test]
fn a_monthly_section_that_always_exits_75_stalls_after_a_day() {
    if !has_faketime() {
        return;
    }
    let project = bundle(&config("", "0 2 1 * *", "exit 75"));
    tick_at(&project, "01-01 02:01", 0, "ok job:graceful");
    tick_at(&project, "01-02 01:50", 0, "ok job:graceful");
    assert_eq!(status_at(&project, "01-02 01:51", 0)["state"], "due");
    tick_at(&project, "01-02 02:10", 1, "stalled job:graceful");
    assert_eq!(status_at(&project, "01-02 02:11", 1)["state"], "overdue");
}

#[test]
fn a_tick_after_a_killed_one_on_redis_takes_over_or_is_red() {
    let Some(redis) = Redis::start() else { return };
    let config = |budget| {
        format!(
        "name = 'app'\nbudget = '{budget}'\nkill_grace = 0\nstore_timeout = '2s'
        [sections.job]\ntimeout = '1s'\ncommand = '[ -e pid ] || {{ echo $$ > pid; kill -9 $PPID; }}'"
    )
    };
    let project = bundle(&config("2m")).env("TIMEWINDOW_STATE", redis.url());
    project.write("short.toml", config("7s"));
    project.run("bundle run");
    tick(&project, "-c short.toml", 1, "failed");
    // Spares the test most of the dead holder's term.
    assert!(redis.run::<bool>(&["PEXPIRE", "timewindow:{bundle:app}:lease", "1000"]));
    tick(&project, "", 0, "ok job:ran");
}

#[test]
fn a_nameless_bundle_is_refused_on_redis() {
    let Some(redis) = Redis::start() else { return };
    let section = "sections.backup.command = 'touch ran'";
    let project = bundle(section).env("TIMEWINDOW_STATE", redis.url());
    project.run("bundle run").exits(2);
    assert!(!project.path("ran").exists());
    project.write("shop.toml", section);
    tick(&project, "-c shop.toml", 0, "ok backup:ran");
    project.write("bundle.toml", format!("name = 'bundle'\n{section}"));
    tick(&project, "", 0, "ok backup:ran");
}

#[test]
fn a_pause_blocks_dependants_and_stays_green() {
    let project = bundle(
        "[sections]\na.command = 'true'\nb = { command = 'true', depends_on = 'a' }\nc = { command = 'true', depends_on = 'b' }",
    );
    project.run("bundle run").exits(0);
    project.run("bundle pause a").exits(0);
    for _ in 0..4 {
        tick(&project, "", 0, "ok a:paused b:blocked c:blocked");
    }
    let status = project.run("bundle status --json").exits(0).json();
    assert_eq!(status["sections"][0]["state"], "paused");
    project.run("bundle resume a").exits(0);
    tick(&project, "", 0, "ok a:ran b:ran c:ran");
}

#[test]
fn a_run_keeps_the_end_of_its_masked_output_and_fails_with_its_last_words() {
    let project = bundle(
        "[sections.job]\ncommand = 'seq 100000; echo early >&2; echo run $TIMEWINDOW_RUN_ID: $API_TOKEN >&2; exit 3'",
    )
    .env("API_TOKEN", "hunter2hunter2");
    tick(&project, "--force", 1, "failed job:failed");
    let run = project.run("bundle history --json").json()["runs"][0].take();
    assert_eq!(
        [&run["trigger"], &run["outcome"]],
        [&json!("demand"), &json!("failed")]
    );
    let reason = run["reason"].as_str().unwrap();
    assert!(
        reason.contains(": run 1: ") && !reason.contains("early") && !reason.contains("hunter2"),
        "{reason}"
    );
    let logs = project
        .run("bundle logs job")
        .exits(0)
        .never_says("hunter2")
        .stdout;
    assert!(logs.contains("\n100000\n") && (60_000..=65_536).contains(&logs.len()));
}

#[test]
fn a_stop_defers_the_rest_and_they_go_before_the_section_that_it_cut_off() {
    let project = bundle(
        "[sections.a]\ncommand = 'echo a >> log; [ -e pid ] || { echo $$ > pid; sleep 600; }'
        [sections.b]\ncommand = 'echo b >> log'",
    );
    let runner = project.command("bundle run --json").spawn();
    pid_in(&project, "pid");
    runner.signal(Signal::TERM);
    assert_eq!(
        summary(&runner.wait().exits(143)),
        "failed a:failed b:deferred"
    );
    tick(&project, "", 0, "ok a:ran b:ran");
    assert_eq!(project.read("log"), "a\nb\na\n");
}

#[test]
fn a_lost_firing_is_retried_with_its_slot_and_its_dependant_then_runs() {
    if !has_faketime() {
        return;
    }
    let after = "[sections.after]\ncommand = 'true'\ninterval = '1d'\ndepends_on = 'job'";
    let project = bundle(&format!(
        "{}\n{after}",
        config("", "0 2 * * *", "[ -e mended ]")
    ));
    tick_at(
        &project,
        "01-10 02:01",
        1,
        "failed job:failed after:blocked",
    );
    tick_at(&project, "01-10 02:06", 0, "ok job:skipped after:blocked");
    project.write("mended", "");
    command_at(&project, "01-10 03:00", "retry")
        .output()
        .exits(0);
    assert_eq!(
        project.read("log").matches("2025-01-10T02:00:00Z").count(),
        2
    );
    tick_at(&project, "01-10 03:05", 0, "ok job:skipped after:ran");
    let status = status_at(&project, "01-10 03:06", 0);
    assert!(
        status["last_success"]
            .as_str()
            .unwrap()
            .starts_with("2025-01-10T03:0"),
        "{status}"
    );
}

#[test]
fn status_shows_what_a_wrong_clock_has_dated_ahead() {
    if !has_faketime() {
        return;
    }
    let project = bundle(&config("", "0 3 * * *", ""));
    tick_at(&project, "02-01 02:00", 0, "ok job:skipped");
    tick_at(&project, "02-01 03:01", 0, "ok job:ran");
    let at = |time, words| command_at(&project, time, words).output().exits(0);
    at("02-01 03:00:30", "status").never_says("ahead");
    at("02-01 02:30", "status")
        .says("cursor")
        .says("both clocks");
    at("02-01 02:30", "history").never_says("ago");
}
