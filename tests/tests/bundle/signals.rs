//! Stopping and killing the runner.

use std::os::unix::process::CommandExt;
use std::process::Stdio;

use rustix::process::{Pid, kill_process_group};
use timewindow_tests::{Signal, binary, wait_until};

use crate::{bundle, is_alive, pid_in, summary, tick};

#[test]
fn a_signal_reaches_the_child_ends_its_group_and_leaves_the_work_due() {
    for (signal, name) in [
        (Signal::TERM, "TERM"),
        (Signal::INT, "INT"),
        (Signal::HUP, "HUP"),
        (Signal::QUIT, "QUIT"),
    ] {
        let project = bundle(&format!(
            "kill_grace = '10m'
            [sections.done]\ncommand = 'true'\ninterval = '1h'
            [sections.busy]\ninterval = '1h'
            command = '[ -e pid ] && exit; trap \"echo caught {name}; exit 0\" {name}; sh nap & wait'
            [sections.next]\ncommand = 'true'"
        ));
        project.write("nap", "echo $$ > pid; exec sleep 600");
        // Whatever started the tests may have had the signal ignored.
        let runner = project
            .program("env")
            .arg("--default-signal")
            .arg(binary("bundle"))
            .args(["run", "--json"])
            .spawn();
        let sleeper = pid_in(&project, "pid");
        runner.signal(signal);
        let output = runner
            .wait()
            .exits(128 + signal.as_raw())
            .says(&format!("[busy] caught {name}"));
        assert_eq!(
            summary(&output),
            "failed done:ran busy:failed next:deferred"
        );
        assert!(!is_alive(sleeper));
        tick(&project, "", 0, "ok done:skipped busy:ran next:ran");
    }
}

const STUBBORN: &str = "kill_grace = '10m'\n[sections.job]\ncommand = 'trap \"\" INT TERM; sleep 600 & echo $! > pid; wait'";

#[test]
fn a_second_signal_skips_the_grace() {
    let project = bundle(STUBBORN);
    let mut runner = project.command("bundle run").spawn();
    let sleeper = pid_in(&project, "pid");
    runner.signal(Signal::INT);
    runner.wait_for("passing SIGINT on to `job`");
    assert!(is_alive(sleeper));
    runner.signal(Signal::INT);
    runner.wait().exits(130);
    wait_until("the group is dead", || !is_alive(sleeper));
}

#[test]
fn ctrl_c_which_goes_to_the_runners_group_reaches_the_child_once() {
    let project = bundle(
        "[sections.job]\ncommand = 'trap \"echo INT >> got\" INT; echo $$ > pid; until [ -e got ]; do sleep 0.01; done'",
    );
    let mut runner = project
        .command("bundle run")
        .into_command()
        .process_group(0)
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    pid_in(&project, "pid");
    kill_process_group(Pid::from_child(&runner), Signal::INT).unwrap();
    assert_eq!(
        (runner.wait().unwrap().code(), &*project.read("got")),
        (Some(130), "INT\n")
    );
}

#[test]
fn the_whole_group_dies_when_the_runners_own_group_gets_sigkill() {
    let project = bundle(STUBBORN);
    let mut runner = project
        .command("bundle run")
        .into_command()
        .process_group(0)
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    let sleeper = pid_in(&project, "pid");
    kill_process_group(Pid::from_child(&runner), Signal::KILL).unwrap();
    runner.wait().unwrap();
    wait_until("the group is dead", || !is_alive(sleeper));
}

#[test]
fn a_child_dies_with_a_runner_that_is_killed_as_it_starts_that_child() {
    for _ in 0..20 {
        let project = bundle(
            "state = 'none'\n[sections.job]\ncommand = 'echo $$ > pid; kill -9 $PPID; exec sleep 600'",
        );
        assert_eq!(project.run("bundle run").status.code(), None);
        let child = pid_in(&project, "pid");
        wait_until("the child is dead", || !is_alive(child));
    }
}

#[test]
fn under_nohup_a_hang_up_stops_nothing() {
    let project =
        bundle("[sections.a]\ncommand = 'kill -HUP $PPID'\n[sections.b]\ncommand = 'sleep 0.05'");
    let output = project
        .program("nohup")
        .arg(binary("bundle"))
        .args(["run", "--json"])
        .output();
    assert_eq!(summary(&output.exits(0)), "ok a:ran b:ran");
}
