//! Operating a job after a page, on SQLite and Redis.

mod beside;
mod night;

use serde_json::json;
use timewindow_tests::{Redis, Signal};

use self::night::{Night, SECRET, each};

#[test]
fn a_failure_is_found_paused_mended_resumed_and_retried() {
    each(|night| {
        let job = night.job;
        night.fail(1);
        night.tick().output().exits(1).says(&format!("retry {job}"));
        night.run("status").exits(1).says(&format!("logs {job}"));
        let failed = night.history("--failed").remove(0);
        let fields = ["job", "outcome", "attempt", "firings", "trigger"].map(|key| &failed[key]);
        assert_eq!(json!(fields), json!([job, "failed", 1, 1, "schedule"]));
        let logs = night.run(&format!("logs {job}")).exits(0);
        assert!(logs.stdout.contains("disk full"), "{logs}");
        logs.never_says(SECRET).never_says("\x1b");

        let pause = night.command(&format!("pause {job} --reason"));
        pause.arg("::error::\x1b[2J").output().exits(0);
        for refused in [
            night.tick().output().exits(0),
            night.work("retry").output().exits(1),
        ] {
            refused.says(&format!("resume {job}")).never_says("\x1b");
        }
        assert_eq!(night.run("resume --json").json()["resumed"], json!([job]));

        for runs in [1, 0] {
            let retry = night.work(&format!("retry {job} --json")).output().exits(0);
            assert_eq!(
                (&retry.json()["jobs"][0]["done"], night.runs()),
                (&json!(runs), 2)
            );
        }
        let retried = night.history("--limit 1");
        let fields = ["slot", "outcome", "trigger"].map(|key| &retried[0][key]);
        assert_eq!(
            json!([retried.len(), fields]),
            json!([1, [failed["slot"], "ok", "retry"]])
        );
        night.run("status").exits(0);
        let first = night.run(&format!("logs {job} --json --run {}", failed["id"]));
        assert_eq!(first.json()["run"], failed);
        night.run(&format!("logs {job} --run 99")).exits(1);
        assert_eq!(
            ["--since 1h", "--until 1h"].map(|flag| night.history(flag).len()),
            [2, 0]
        );
    });
}

#[test]
fn a_retry_that_fails_leaves_the_loss_and_a_dismissal_is_on_the_record_at_once() {
    each(|night| {
        (1..=2).for_each(|run| night.fail(run));
        night.tick().output().exits(1);
        night.work("retry").output().exits(1);
        night.run("status").exits(1);
        for lost in [1, 0] {
            let dismissal = night.run(&format!("dismiss {} --json", night.job)).exits(0);
            assert_eq!(dismissal.json()["jobs"][0]["dismissed"], lost);
            night.run("status").exits(0);
            assert_eq!(night.outcomes(), ["dismissed", "failed", "failed"]);
            night.tick().output().exits(0);
        }
        assert_eq!(night.runs(), 2);
    });
}

#[test]
fn a_retry_that_succeeds_tells_of_the_recovery() {
    for night in Night::of_each_tool() {
        night.configure("\n[notify]\ncommand = 'cat >> alerts'");
        night.fail(1);
        night.tick().output().exits(1);
        night.work("retry").output().exits(0);
        let alerts = night.project.read("alerts");
        let alerts = alerts
            .lines()
            .map(|line| line.parse::<serde_json::Value>().unwrap());
        let firsts = Vec::from_iter(alerts.map(|alert| alert["events"][0]["event"].clone()));
        assert_eq!(firsts, ["failing", "recovered"]);
    }
}

#[test]
fn a_backfill_resumes_after_a_failure_a_signal_and_a_kill() {
    each(|night| {
        night.tick().output().exits(0);
        let backfill = |flags| format!("backfill {} --since 5d {flags}", night.job);
        let foreseen = night.run(&backfill("--dry-run --json")).exits(0).json();
        let foreseen = &foreseen["jobs"][0];
        assert_eq!(foreseen["slots"].as_array().unwrap().len(), 4);
        assert!(foreseen["unknown_until"].is_string());

        night.fail(3);
        for (code, runs) in [(1, 3), (0, 6), (0, 6)] {
            night.work(&backfill("")).output().exits(code);
            assert_eq!(night.runs(), runs);
        }
        let rows = night.history("--limit 5").into_iter().rev();
        let done = rows.filter(|row| row["outcome"] == "ok");
        assert_eq!(
            json!(Vec::from_iter(done.map(|row| row["slot"].clone()))),
            foreseen["slots"]
        );

        for (run, signal) in [(8, Signal::TERM), (10, Signal::KILL)] {
            let running = night.hanging(run, night.work(&backfill("--again")));
            running.signal(signal);
            assert!(!running.wait().status.success());
            night.release(run);
        }
        night.end_lease();
        night.work(&backfill("--again")).output().exits(0);
        assert_eq!(night.runs(), 6 + 5 + 2);
    });
}

#[test]
fn mistakes_exit_2_and_a_job_that_has_left_keeps_its_history() {
    for night in Night::of_each_tool() {
        let job = night.job;
        night.tick().output().exits(0);
        for verb in [
            "history",
            "logs",
            "pause",
            "resume",
            "retry",
            "dismiss",
            "backfill --since 1d",
        ] {
            let typo = night.run(&format!("{verb} {job}x")).exits(2);
            typo.says(&format!("`{job}`"));
            night.run(&format!("{verb} {job} --state none")).exits(2);
        }
        for flags in ["soon", "1d --until 2d", "2999-01-01T00:00Z"] {
            night
                .run(&format!("backfill {job} --since {flags}"))
                .exits(2);
        }
        night.run("pause --for 0s").exits(2);
        for (length, code) in [(500, 0), (501, 2)] {
            night
                .run(&format!("pause --reason {}", "x".repeat(length)))
                .exits(code);
        }
        night.rename("other");
        assert_eq!(night.history(job).len(), 1);
        night.run(&format!("logs {job}")).exits(0);
        night.run(&format!("retry {job}")).exits(2);
    }
}

#[test]
fn tables_fit_80_columns_and_the_remedy_can_be_pasted() {
    for night in Night::of_each_tool() {
        night.rename(&"long-".repeat(20));
        night.fail(1);
        let flags = ["--state", "it's here.db"];
        night.tick().args(flags).output().exits(1);
        let [status, history] =
            ["status", "history"].map(|verb| night.command(verb).args(flags).output().stdout);
        let lines = status.lines().chain(history.lines());
        let (commands, rest): (Vec<_>, _) = lines.partition(|line| line.contains("--state"));
        assert!(
            rest.iter().all(|line| line.chars().count() <= 80),
            "{rest:#?}"
        );
        let words = shlex::split(commands.last().unwrap()).unwrap();
        night.command("").args(&words[1..]).output().exits(0);
        night.command("status").args(flags).output().exits(0);
    }
}

#[test]
fn a_retry_or_a_backfill_is_no_tick() {
    each(|night| {
        let last_tick = || night.run("status --json").json()["last_tick"].take();
        let backfill = format!("backfill {} --since 2d --until 1d", night.job);
        night.work(&backfill).output().exits(0);
        assert_eq!(last_tick(), json!(null));
        night.fail(2);
        night.tick().output().exits(1);
        let ticked = last_tick();
        night.work("retry").output().exits(0);
        assert_eq!((ticked.is_string(), last_tick()), (true, ticked));
    });
}

#[test]
fn a_loss_outlives_a_rename_unless_it_was_dismissed() {
    for (dismisses, code) in [(false, 1), (true, 0)] {
        for night in Night::of_each_tool() {
            night.fail(1);
            night.tick().output().exits(1);
            if dismisses {
                night.run(&format!("dismiss {}", night.job)).exits(0);
            }
            night.rename("mended");
            std::fs::remove_file(night.project.path("fail-1")).unwrap();
            for file in ["dispatch.toml", "bundle.toml"] {
                // Else the firing is within the last tick, and is simply run.
                let config = night.project.read(file).replace("'1h'", "'1m'");
                night.project.write(file, config);
            }
            night.tick().output().exits(code);
            night.run("status").exits(code);
            night.work("retry").output().exits(0);
            assert_eq!(night.runs(), if dismisses { 1 } else { 2 });
        }
    }
}

#[test]
fn nothing_is_called_mended_on_a_state_that_the_ticks_do_not_use() {
    for night in Night::of_each_tool() {
        night.fail(1);
        night.tick().output().exits(1);
        for (verb, code) in [("retry", 1), ("dismiss", 1), ("history", 0)] {
            let line = format!("{verb} {} --state other.db", night.job);
            night.work(&line).output().exits(code).says("other.db");
        }
    }
}

#[test]
fn a_tick_names_the_store_that_refuses_it() {
    let Some(redis) = Redis::start() else { return };
    let address = format!("127.0.0.1:{}", redis.port());
    for night in Night::of_each_tool() {
        let state = format!("redis://:wrong-password@{address}");
        let tick = night.tick().args(["--state", &state]).output();
        tick.exits(1).says(&address).never_says("wrong-password");
    }
}
