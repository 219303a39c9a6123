//! What a tick runs, and its verdict.

use timewindow_tests::{Project, Signal, wait_until};

use crate::{bundle, pid_in, summary, tick};

const PIPELINE: &str = "
    [sections.consumer]\ncommand = 'echo consumer >> log'\ninterval = '1h'\ndepends_on = ['producer']
    [sections.producer]\ncommand = 'echo producer >> log; exit ${CODE:-0}'\ninterval = '1h'
    [sections.other]\ncommand = 'echo other >> log'\ninterval = '1d'";

#[test]
fn the_example_runs_and_is_then_fresh() {
    let project = Project::example("bundle");
    project.run("bundle check").exits(0).never_says("note");
    tick(
        &project,
        "--force",
        0,
        "ok inventory:ran summary:ran disk:ran host:ran",
    )
    .says("programs are installed");
    tick(
        &project,
        "--skip disk",
        0,
        "ok inventory:skipped summary:skipped disk:disabled host:ran",
    );
}

#[test]
fn sections_run_after_their_dependencies_and_an_all_fresh_tick_exits_0() {
    let project = bundle(PIPELINE);
    tick(&project, "", 0, "ok consumer:ran producer:ran other:ran");
    let output = project.run("bundle run").exits(0);
    assert!(
        output
            .stdout
            .ends_with("ran:0 skipped:3 deferred:0 failed:0 graceful:0\n"),
        "{output}"
    );
    assert_eq!(project.read("log"), "producer\nconsumer\nother\n");
}

#[test]
fn a_consumer_does_not_run_after_its_producer_failed() {
    for (code, exit, expected) in [
        ("3", 1, "failed consumer:blocked producer:failed other:ran"),
        ("75", 0, "ok consumer:blocked producer:graceful other:ran"),
    ] {
        let project = bundle(PIPELINE).env("CODE", code);
        let report = tick(&project, "", exit, expected).json();
        assert_eq!(report["sections"][1]["exit_code"].to_string(), code);
        assert_eq!(project.read("log"), "producer\nother\n");
    }
}

#[test]
fn a_section_is_due_again_when_its_interval_or_a_firing_has_passed() {
    let project = bundle(
        "tick = '1m'\n[sections.a]\ncommand = 'true'\ninterval = '100ms'
        [sections.b]\ncommand = 'true'\nschedule = '@every 1s'",
    );
    tick(&project, "", 0, "ok a:ran b:ran");
    wait_until("both are due", || {
        summary(&project.run("bundle run --dry-run --json")) == "ok a:due b:due"
    });
    tick(&project, "", 0, "ok a:ran b:ran");
}

#[test]
fn one_exit_75_among_seven_fresh_sections_exits_0_and_a_third_in_a_row_does_not() {
    let fresh = String::from_iter(
        (0..7).map(|n| format!("[sections.s{n}]\ncommand = 'true'\ninterval = '1h'\n")),
    );
    let project = bundle(&format!("{fresh}[sections.flaky]\ncommand = 'exit 75'"));
    project.run("bundle run --skip flaky").exits(0);
    for (code, verdict) in [(0, "ok"), (0, "ok"), (1, "stalled")] {
        let report = project.run("bundle run --json").exits(code).json();
        assert_eq!(report["verdict"], verdict);
        assert_eq!(
            ["skipped", "graceful", "stalled"].map(|count| &report["counts"][count]),
            [7, 1, code]
        );
    }
}

#[test]
fn only_skip_and_force_choose_the_sections() {
    let project = bundle(PIPELINE);
    tick(
        &project,
        "--only consumer",
        0,
        "ok consumer:blocked producer:disabled other:disabled",
    );
    tick(
        &project,
        "--only producer --only other",
        0,
        "ok consumer:disabled producer:ran other:ran",
    );
    tick(
        &project,
        "--only consumer",
        0,
        "ok consumer:ran producer:disabled other:disabled",
    );
    let project = project.env("BUNDLE_SKIP", " other, ");
    tick(
        &project,
        "--force --skip producer",
        0,
        "ok consumer:ran producer:disabled other:disabled",
    );
}

#[test]
fn an_unknown_name_or_flag_starts_nothing() {
    let project = bundle(PIPELINE);
    project
        .run("bundle run --only prodcuer")
        .exits(2)
        .says("did you mean `producer`?");
    project.run("bundle run --skip nothing").exits(2);
    project
        .command("bundle run --only")
        .arg("")
        .output()
        .exits(2);
    project
        .run("bundle run --dryrun")
        .exits(2)
        .says("--dry-run");
    project
        .command("bundle run")
        .env("BUNDLE_SKIP", "other,typo")
        .output()
        .exits(2)
        .says("BUNDLE_SKIP names `typo`");
    assert_eq!(project.read("log"), "");
}

#[test]
fn a_dry_run_starts_nothing_and_writes_nothing() {
    let project = bundle(&format!(
        "metrics_file = 'm.prom'\nping_url = '${{UNSET}}'\n{PIPELINE}"
    ));
    tick(
        &project,
        "--dry-run",
        0,
        "ok consumer:due producer:due other:due",
    );
    assert_eq!(std::fs::read_dir(project.folder()).unwrap().count(), 1);
}

#[test]
fn missing_required_env_fails_that_section_alone() {
    let project = bundle(
        "[sections.a]\ncommand = 'touch a'\nrequired_env = ['ONE', ['TWO', 'THREE'], 'OWN']\nenv = { OWN = 'x' }
        [sections.b]\ncommand = 'true'",
    );
    let project = project.env("ONE", "1").env("TWO", "  ");
    tick(&project, "", 1, "failed a:failed b:ran")
        .says("set TWO or THREE")
        .never_says("ONE");
    assert!(!project.path("a").exists());
    tick(&project.env("THREE", "3"), "", 0, "ok a:ran b:ran");
}

#[test]
fn parallel_sections_run_at_once() {
    let meet = |own, other| {
        format!(
            "[sections.{own}]\ncommand = 'touch {own}; until [ -e {other} ]; do sleep 0.01; done'\n"
        )
    };
    let project = bundle(&format!(
        "parallel = 2\n{}{}",
        meet("a", "b"),
        meet("b", "a")
    ));
    tick(&project, "", 0, "ok a:ran b:ran");
}

#[test]
fn a_second_runner_leaves_the_work_to_the_first_until_that_one_dies() {
    let project = bundle(
        "[sections.job]\ncommand = 'echo run >> log; [ -e pid ] || { echo $$ > pid; sleep 600; }'",
    );
    let first = project.command("bundle run").spawn();
    pid_in(&project, "pid");
    tick(&project, "", 0, "locked").says(&format!("process {}", first.id()));
    tick(&project, "--force", 1, "failed");
    assert_eq!(project.read("log"), "run\n");
    first.signal(Signal::KILL);
    first.wait();
    tick(&project, "", 0, "ok job:ran");
}

#[test]
fn a_holder_past_its_worst_case_turns_other_ticks_red() {
    let project = bundle(
        "store_timeout = '1s'\nkill_grace = 0\n[sections.job]\ncommand = 'echo $$ > pid; sleep 600'\ntimeout = '2s'",
    );
    let first = project.command("bundle run").spawn();
    pid_in(&project, "pid");
    first.signal(Signal::STOP);
    wait_until("it is overdue", || {
        !project.run("bundle run").status.success()
    });
    tick(&project, "", 1, "failed");
}

#[test]
fn a_broken_store_starts_nothing_unless_told_to_and_exits_1_either_way() {
    for (policy, expected) in [("fail", "failed"), ("run", "failed job:ran")] {
        let project = bundle(&format!(
            "state = 'state.db'\non_state_error = '{policy}'\n[sections.job]\ncommand = 'touch ran'"
        ));
        project.write(
            "state.db",
            "not a database, and long enough to be read as one",
        );
        tick(&project, "", 1, expected).says("state.db");
        assert_eq!(project.path("ran").exists(), policy == "run");
    }
}

#[test]
fn records_are_scoped_by_name() {
    let config = "state = 'shared.db'\n[sections.job]\ncommand = 'true'\ninterval = '1h'";
    let project = Project::new(&[("one.toml", config), ("two.toml", config)]);
    tick(&project, "-c one.toml", 0, "ok job:ran");
    tick(&project, "-c two.toml", 0, "ok job:ran");
    tick(&project, "-c one.toml", 0, "ok job:skipped");
}

#[test]
fn a_section_that_is_removed_and_put_back_is_not_run_again() {
    let kept = "[sections.kept]\ncommand = 'true'";
    let both = format!("{kept}\n[sections.mail]\ncommand = 'true'\ninterval = '1d'");
    let project = bundle(&both);
    tick(&project, "", 0, "ok kept:ran mail:ran");
    project.write("bundle.toml", kept);
    tick(&project, "", 0, "ok kept:ran");
    project.run("bundle status").exits(0).never_says("mail");
    project.write("bundle.toml", both);
    tick(&project, "", 0, "ok kept:ran mail:skipped");
}
