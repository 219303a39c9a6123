//! Ticks that `--only` gives different sections, at the same time.

use timewindow_tests::{Project, Redis, Signal};

use crate::{bundle, held, outcomes, pid_in, summary, tick};

fn project(top: &str) -> Project {
    bundle(&format!(
        "{top}\n[sections.slow]\n{}\ninterval = '1h'
        [sections.quick]\ncommand = 'true'
        [sections.consumer]\ncommand = 'true'\ndepends_on = 'slow'",
        held("slow")
    ))
}

#[test]
fn other_sections_run_meanwhile_and_none_runs_twice() {
    let redis = Redis::start();
    let on_redis = redis
        .iter()
        .map(|redis| format!("name = 'app'\nstate = '{}'", redis.url()));
    for top in on_redis.chain([String::new()]) {
        let project = project(&top);
        let slow = project.command("bundle run --only slow --json").spawn();
        pid_in(&project, "slow.started");
        tick(
            &project,
            "--only quick",
            0,
            "ok slow:disabled quick:ran consumer:disabled",
        );
        tick(
            &project,
            "",
            0,
            "ok slow:disabled quick:ran consumer:blocked",
        );
        if top.is_empty() {
            tick(&project, "--only slow", 0, "locked");
            tick(&project, "--only slow --force", 1, "failed");
        }
        assert_eq!(outcomes(&project, "slow"), "running");

        project.write("slow.go", "");
        let slow = slow.wait().exits(0);
        assert_eq!(
            summary(&slow),
            "ok slow:ran quick:disabled consumer:disabled"
        );
        tick(&project, "", 0, "ok slow:skipped quick:ran consumer:ran");
        assert_eq!(
            [outcomes(&project, "slow"), outcomes(&project, "quick")],
            ["ok", "ok ok ok"]
        );
    }
}

#[test]
fn ticks_that_start_together_each_do_their_work() {
    let section = |n| format!("[sections.s{n}]\ncommand = 'true'\n");
    let project = bundle(&String::from_iter((0..6).map(section)));
    let start = |n| {
        project
            .command(&format!("bundle run --json --only s{n}"))
            .spawn()
    };
    for (n, tick) in Vec::from_iter((0..6).map(start)).into_iter().enumerate() {
        assert_eq!(tick.wait().exits(0).json()["counts"]["ran"], 1);
        assert_eq!(outcomes(&project, &format!("s{n}")), "ok");
    }
}

#[test]
fn a_watch_stands_by_until_such_a_tick_ends_or_dies() {
    let project = project("");
    let slow = project.command("bundle run --only slow").spawn();
    pid_in(&project, "slow.started");
    project.run("bundle watch --for 0s").exits(1);
    let mut watch = project.command("bundle watch").spawn();
    watch.wait_for("standing by");
    assert_eq!(outcomes(&project, "slow"), "running");

    slow.signal(Signal::KILL);
    watch.wait_for("watching");
    tick(&project, "--only quick", 0, "locked");
    project.write("slow.go", "");
    watch.wait_for("consumer: exit 0");
    watch.signal(Signal::TERM);
    watch.wait().exits(0);
    assert_eq!(outcomes(&project, "slow"), "interrupted ok");
}
