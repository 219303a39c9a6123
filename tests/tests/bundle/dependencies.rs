//! What a section waits for: a producer's jitter, its failure, and its freshness.

use timewindow_tests::{Project, Redis};

use crate::life::{command_at, has_faketime, tick_at};
use crate::{bundle, tick};

/// `a` has `keys` and jitter, `b` follows it by `link`, and `c` goes after `b`.
fn jittered(link: &str, keys: &str) -> Project {
    bundle(&format!(
        "state = 'state.db'\ntick = '5m'
        [sections.a]\ncommand = 'true'\n{keys}\njitter = '30m'
        [sections.b]\ncommand = 'true'\n{keys}\n{link}
        [sections.c]\ncommand = 'true'\nafter = 'b'"
    ))
}

const DAILY: &str = "schedule = '0 2 * * *'";

#[test]
fn a_section_waits_for_a_firing_that_jitter_holds_back_and_misses_nothing() {
    if !has_faketime() {
        return;
    }
    for link in ["depends_on = 'a'", "after = 'a'"] {
        let project = jittered(link, DAILY);
        tick_at(&project, "02-01 01:00", 0, "ok a:skipped b:skipped c:ran");
        for second in 1..=3 {
            let time = format!("02-01 02:00:0{second}");
            tick_at(&project, &time, 0, "ok a:skipped b:blocked c:blocked");
        }
        tick_at(&project, "02-01 02:30", 0, "ok a:ran b:ran c:ran");
    }
}

#[test]
fn waiting_for_jitter_neither_starves_a_section_nor_costs_it_a_firing() {
    if !has_faketime() {
        return;
    }
    let project = jittered("depends_on = 'a'", "schedule = '0 * * * *'");
    tick_at(&project, "02-01 01:59", 0, "ok a:skipped b:skipped c:ran");
    tick_at(
        &project,
        "02-01 02:00:01",
        0,
        "ok a:skipped b:blocked c:blocked",
    );
    for time in ["02-01 03:00:01", "02-01 04:00:01"] {
        tick_at(&project, time, 0, "ok a:ran b:ran c:ran");
    }

    let project = jittered("after = 'a'\ncatch_up = 'none'", DAILY);
    tick_at(&project, "02-01 01:00", 0, "ok a:skipped b:skipped c:ran");
    tick_at(&project, "02-01 02:00:01", 0, "ok a:skipped b:ran c:ran");
    let project = jittered("after = 'a'", DAILY);
    project.write(
        "bundle.toml",
        project.read("bundle.toml").replace("state.db", "none"),
    );
    tick_at(&project, "02-01 02:00:01", 0, "ok a:skipped b:ran c:ran");
}

/// `dump` does what the file `act` says, and `upload` follows it by `link`. Both have run.
fn pair(cadence: &str, link: &str) -> Project {
    let project = bundle(&format!(
        "state = 'state.db'\ntick = '5m'
        [sections.dump]\ncommand = 'echo dump >> log; . ./act'\n{cadence}
        [sections.upload]\ncommand = 'echo upload >> log'\n{link} = 'dump'"
    ));
    project.write("act", "");
    tick(&project, "--force", 0, "ok dump:ran upload:ran");
    project
}

const KILL: &str = "kill -9 $PPID";

#[test]
fn a_run_that_did_not_succeed_spoils_data_that_was_fresh() {
    for act in ["false", KILL] {
        for (cadence, next) in [
            ("interval = '1h'", "ok dump:ran upload:ran"),
            ("schedule = '0 0 29 2 *'", "ok dump:skipped upload:blocked"),
        ] {
            let project = pair(cadence, "depends_on");
            project.write("act", act);
            project.run("bundle run --only dump --force");
            project.write("act", "");
            tick(&project, "", 0, next);
        }
    }
}

#[test]
fn a_section_that_kills_its_runner_keeps_its_place_once_and_then_starves_no_follower() {
    let project = pair("", "after");
    project.write("act", KILL);
    for log in ["dump\n", "dump\n", "upload\ndump\n"] {
        project.write("log", "");
        project.run("bundle run");
        assert_eq!(project.read("log"), log);
    }
}

#[test]
fn forced_work_that_does_not_run_fails_the_tick() {
    let project = pair("", "depends_on");
    let forced = "--only upload --force";
    tick(&project, forced, 1, "failed dump:disabled upload:blocked");
    project.run("bundle pause upload").exits(0);
    tick(&project, forced, 1, "failed dump:disabled upload:paused");
}

#[test]
fn force_overrides_any_backoff() {
    if !has_faketime() {
        return;
    }
    for cadence in ["interval = '1h'", "schedule = '0 * * * *'"] {
        let project = bundle(&format!(
            "tick = '5m'\n[sections.a]\ncommand = 'test -e works'\nbackoff = '30m'\n{cadence}"
        ));
        tick_at(&project, "02-01 02:01", 1, "failed a:failed");
        project.write("works", "");
        tick_at(&project, "02-01 02:02", 1, "failed a:failed");
        command_at(&project, "02-01 02:03", "run --force")
            .output()
            .exits(0);
        tick_at(&project, "02-01 02:04", 0, "ok a:skipped");
    }
}

const REPORT: &str =
    "[sections.report]\ncommand = 'true'\nschedule = '0 6 * * *'\ndepends_on = 'fetch'";

#[test]
fn a_backfill_needs_a_dependency_that_is_fresh() {
    if !has_faketime() {
        return;
    }
    for cadence in ["interval = '1h'", ""] {
        let project = bundle(&format!(
            "tick = '5m'\n[sections.fetch]\ncommand = 'true'\n{cadence}\n{REPORT}"
        ));
        tick_at(&project, "02-01 02:00", 0, "ok fetch:ran report:skipped");
        for (time, code) in [("02-01 02:01", 0), ("02-01 04:00", 1)] {
            let backfill = command_at(&project, time, "backfill report --since 1d --again");
            backfill.output().exits(code);
        }
    }
}

#[test]
fn a_backfill_judges_a_dependency_by_its_keys() {
    let Some(redis) = Redis::start() else { return };
    let project = bundle(&format!(
        "name = 'app'\nstate = '{}'\n{REPORT}
        [sections.fetch]\ncommand = 'true'\ninterval = '1h'\nfreshness_key = 'meta'",
        redis.url()
    ));
    project.run("bundle backfill report --since 2d").exits(1);
    redis.run::<()>(&["SET", "meta", &jiff::Timestamp::now().to_string()]);
    project.run("bundle backfill report --since 2d").exits(0);
}

#[test]
fn a_backfill_of_an_old_slot_does_not_stand_for_a_producers_lost_firing() {
    if !has_faketime() {
        return;
    }
    let project = bundle(
        "tick = '5m'\n[sections.a]\ncommand = 'test ! -e down'\nschedule = '0 1 * * *'
        [sections.b]\ncommand = 'true'\nschedule = '0 1 * * *'\ndepends_on = 'a'",
    );
    project.write("down", "");
    let run = |time, line: &str| command_at(&project, time, line).output();
    tick_at(&project, "02-03 01:01", 1, "failed a:failed b:blocked");
    std::fs::remove_file(project.path("down")).unwrap();
    run("02-03 01:02", "backfill a --since 2d --until 1d").exits(0);
    tick_at(&project, "02-03 01:05", 0, "ok a:skipped b:blocked");
}
