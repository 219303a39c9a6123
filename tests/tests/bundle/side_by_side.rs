//! Ticks that `--only` gives different sections, at the same time.

use timewindow_tests::{Ca, Postgres, Project, Redis, Signal, Upstash, wait_until};

use crate::{bundle, held, outcomes, pid_in, summary, tick};

fn project(top: &str) -> Project {
    bundle(&format!(
        "{top}\n[sections.slow]\n{}\ninterval = '1h'
        [sections.quick]\ncommand = 'true'
        [sections.consumer]\ncommand = 'true'\ndepends_on = 'slow'",
        held("slow")
    ))
}

/// Runs `test` on each kind of store at once, and tells it which is the local one.
fn on_each_store(test: impl Fn(Project, bool) + Sync) {
    let (redis, postgres) = (Redis::start(), Postgres::start(&Ca::for_loopback()));
    let upstash = redis.as_ref().map(Upstash::start);
    let state = |url| vec![("TIMEWINDOW_STATE", url)];
    let stores = [
        Some(Vec::new()),
        redis.as_ref().map(|redis| state(redis.url())),
        (postgres.as_ref()).map(|server| state(server.url("postgres"))),
        (upstash.as_ref()).map(|front| Upstash::variables_at(front.app.port())),
    ];
    std::thread::scope(|scope| {
        for (number, variables) in stores.into_iter().flatten().enumerate() {
            let (project, test) = (project(&format!("name = 'app{number}'")), &test);
            let set = |project: Project, (name, value)| project.env(name, value);
            let project = variables.into_iter().fold(project, set);
            scope.spawn(move || test(project, number == 0));
        }
    });
}

#[test]
fn other_sections_run_meanwhile_and_none_runs_twice() {
    on_each_store(|project, is_local| {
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
        if is_local {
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
    });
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
    project.run("bundle watch --for 300ms").exits(1);
    let beside = "ok slow:disabled quick:ran consumer:disabled";
    tick(&project, "--only quick", 0, beside);
    let mut watch = project.command("bundle watch").spawn();
    watch.wait_for("standing by");
    assert_eq!(outcomes(&project, "slow"), "running");
    // Or ticks that always overlap would keep it standing by for ever.
    tick(&project, "--only quick", 0, "locked");
    tick(&project, "--only quick --force", 1, "failed");

    slow.signal(Signal::KILL);
    watch.wait_for("watching");
    tick(&project, "--only quick", 0, "locked");
    project.write("slow.go", "");
    watch.wait_for("consumer: exit 0");
    watch.signal(Signal::TERM);
    watch.wait().exits(0);
    assert_eq!(outcomes(&project, "slow"), "interrupted ok");
}

#[test]
fn ticks_take_the_work_back_from_a_watch_that_has_waited_for_a_tick() {
    let project = project("tick = '200ms'");
    let _slow = project.command("bundle run --only slow").spawn();
    pid_in(&project, "slow.started");
    let mut watch = project.command("bundle watch").spawn();
    watch.wait_for("standing by");
    wait_until("a tick works", || {
        let tick = project.run("bundle run --only quick --json").exits(0);
        summary(&tick).contains("quick:ran")
    });
    project.write("slow.go", "");
    watch.wait_for("watching");
}

#[test]
fn a_section_does_not_start_while_another_tick_runs_one_that_it_goes_after() {
    let project = project("");
    project.write(
        "bundle.toml",
        project.read("bundle.toml").replace("depends_on", "after"),
    );
    let slow = project.command("bundle run --only slow").spawn();
    pid_in(&project, "slow.started");
    let consumer = |status| format!("ok slow:disabled quick:disabled consumer:{status}");
    tick(&project, "--only consumer", 0, &consumer("blocked"));
    project.write("slow.go", "");
    slow.wait().exits(0);
    tick(&project, "--only consumer", 0, &consumer("ran"));
}

#[test]
fn a_tick_that_waits_out_a_dead_one_holds_up_no_other() {
    let Some(redis) = Redis::start() else { return };
    let project = project("name = 'app'").env("TIMEWINDOW_STATE", redis.url());
    let dead = project.command("bundle run --only slow").spawn();
    pid_in(&project, "slow.started");
    dead.signal(Signal::KILL);
    dead.wait();
    // Its seat outlasts the test, until the key is deleted.
    let keys: Vec<String> = redis.run(&["KEYS", "*seat1*lease"]);
    redis.run::<()>(&["EXPIRE", &keys[0], "600"]);
    let before = redis.statistic("total_commands_processed");
    let next = project.command("bundle run --only slow --json").spawn();
    wait_until("it waits", || {
        before + 50 < redis.statistic("total_commands_processed")
    });
    let beside = "ok slow:disabled quick:ran consumer:disabled";
    tick(&project, "--only quick", 0, beside);
    project.write("slow.go", "");
    redis.run::<()>(&["DEL", &keys[0]]);
    assert!(summary(&next.wait().exits(0)).contains("slow:ran"));
}

#[test]
fn a_tick_leaves_no_section_to_a_watch_that_skips_it() {
    let project = bundle(
        "budget = '22s'\nkill_grace = '1s'
        [sections]\na = { command = 'true', timeout = '5s' }\nb = { command = 'true', timeout = '5s' }",
    );
    let mut watch = project
        .command("bundle watch")
        .env("BUNDLE_SKIP", "a")
        .spawn();
    watch.wait_for("b: exit 0");
    tick(&project, "--skip a", 0, "locked");
    tick(&project, "--only a", 1, "failed");
    project.run("bundle pause a").exits(0);
    tick(&project, "--only a", 0, "locked");
    project.run("bundle resume a").exits(0);
    watch.signal(Signal::TERM);
    watch.wait().exits(0);

    project.write("bundle.toml", format!("[sections.a]\n{}", held("a")));
    let _holder = project.command("bundle run").spawn();
    pid_in(&project, "a.started");
    tick(&project, "", 0, "locked");
}
