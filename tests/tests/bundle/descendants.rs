//! A run is all of its processes, and no others.

use rustix::process::{Pid, kill_process};
use timewindow_tests::{Project, Signal, wait_until};

use crate::{bundle, is_alive, pid_in, summary, tick};

/// A project with the script `nap FILE`, which writes its id there and sleeps.
fn napping(config: &str) -> Project {
    let project = bundle(config);
    project.write("nap", "echo $$ > $1; exec sleep 150");
    project
}

/// Naps in its own group, as an orphan in its own group, and as a child in its own session.
const SCATTERED: &str =
    "command = '''echo begun; exec > log 2>&1; (timeout 150 env -i sh nap orphan &)
    setsid sh nap session & timeout 150 sh nap group; true'''";
const NAPS: [&str; 3] = ["group", "orphan", "session"];

#[test]
fn a_run_lasts_until_its_last_process_ends() {
    let project = bundle(
        "[sections.job]
        command = '(sleep 0.3; timeout 150 sh -c \"sleep 0.3; touch done\" &) > log 2>&1 &'
        [sections.next]\ncommand = 'test -e done'",
    );
    tick(&project, "", 0, "ok job:ran next:ran");
}

#[test]
fn a_leftover_that_had_to_be_ended_is_a_timeout_unless_the_config_allows_it() {
    let project = bundle(
        "leftovers = 'kill'\nkill_grace = '10m'
        [sections.allowed]\ncommand = 'trap \"\" TERM; sleep 150 & echo $! > allowed'
        [sections.waited]\ncommand = 'sleep 150 & echo $! > waited'\nleftovers = 'wait'\ntimeout = '2s'",
    );
    tick(&project, "", 1, "failed allowed:ran waited:timed_out");
    for file in ["allowed", "waited"] {
        wait_until("it is dead", || !is_alive(pid_in(&project, file)));
    }
}

#[test]
fn a_daemon_is_neither_waited_for_nor_ended() {
    let project = napping(
        "[sections.starts]\ncommand = '(sleep 0.2; exec setsid sh nap daemon) &'
        [sections.slow]\ncommand = 'sleep 150'\ntimeout = '100ms'",
    );
    tick(&project, "", 1, "failed starts:ran slow:timed_out");
    let daemon = pid_in(&project, "daemon");
    assert!(is_alive(daemon));
    kill_process(Pid::from_raw(daemon).unwrap(), Signal::KILL).unwrap();
}

#[test]
fn the_deadline_ends_every_descendant_and_nothing_of_the_run_beside_it() {
    let project = napping(&format!(
        "parallel = 2
        [sections.slow]\n{SCATTERED}\ntimeout = '2s'
        [sections.beside]
        command = 'timeout 150 sh -c \"until [ -e go ]; do sleep 0.01; done; touch done\" &'"
    ));
    let mut runner = project.command("bundle run --json").spawn();
    runner.wait_for("slow: timed out");
    assert_eq!(
        NAPS.map(|file| is_alive(pid_in(&project, file))),
        [false; 3]
    );
    project.write("go", "");
    assert_eq!(
        summary(&runner.wait().exits(1)),
        "failed slow:timed_out beside:ran"
    );
    assert!(project.path("done").exists());
}

#[test]
fn every_descendant_ends_when_the_runner_is_stopped_or_killed() {
    for signal in [Signal::TERM, Signal::KILL] {
        let project = napping(&format!("[sections.job]\n{SCATTERED}"));
        let mut runner = project.command("bundle run").spawn();
        // Only by then is it sure to have told its guardian of the run.
        runner.wait_for("[job] begun");
        let naps = NAPS.map(|file| pid_in(&project, file));
        runner.signal(signal);
        runner.wait();
        wait_until("all are dead", || !naps.into_iter().any(is_alive));
    }
}
