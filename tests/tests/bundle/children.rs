//! What a child is given, and how it is ended.

use jiff::Timestamp;
use timewindow_tests::{Project, binary, skip, wait_until};

use crate::{bundle, is_alive, pid_in, summary, tick};

#[test]
fn a_child_gets_the_configs_folder_its_own_group_no_stdin_and_the_ticks_start() {
    let config = r#"
        [sections.shell]
        command = 'cat; cut -d " " -f 1,5 /proc/$$/stat > ids; echo $BUNDLE_RUN_STARTED_AT_MS > started; echo "$A" > env'
        env = { A = " ${B} " }
        [sections.direct]
        command = ["touch", "a b; $HOME"]
        [sections.later]
        command = 'echo $BUNDLE_RUN_STARTED_AT_MS > again'
    "#;
    let project = Project::new(&[("jobs/bundle.toml", config)]);
    let before = Timestamp::now().as_millisecond();
    let mut command = project
        .command("bundle run -c jobs/bundle.toml")
        .into_command();
    // An open stdin that never ends would hang `cat`.
    let mut runner = command
        .stdin(std::process::Stdio::piped())
        .stdout(std::process::Stdio::null())
        .spawn()
        .unwrap();
    let _stdin = runner.stdin.take();
    assert!(runner.wait().unwrap().success());

    let ids = project.read("jobs/ids");
    let (process, group) = ids.trim().split_once(' ').unwrap();
    assert_eq!(process, group);
    let started = project.read("jobs/started");
    assert!(
        (before..=Timestamp::now().as_millisecond()).contains(&started.trim().parse().unwrap())
    );
    assert_eq!(project.read("jobs/again"), started);
    assert_eq!(project.read("jobs/env"), " ${B} \n");
    assert!(project.path("jobs/a b; $HOME").exists());
}

#[test]
fn a_string_that_is_only_a_path_behaves_as_under_a_shell() {
    let project = bundle(
        "[sections.bare]\ncommand = './bare one two'\n[sections.absent]\ncommand = './absent'",
    );
    project.write("bare", "echo no interpreter line, $# words");
    project
        .program("chmod")
        .args(["+x", "bare"])
        .output()
        .exits(0);
    tick(&project, "", 1, "failed bare:ran absent:failed")
        .says("line, 2 words")
        .says("exit 127");
}

#[test]
fn each_way_of_failing_is_named() {
    let project = bundle(
        "[sections.code]\ncommand = 'exit 3'
        [sections.signal]\ncommand = 'kill -9 $$'
        [sections.absent]\ncommand = ['./no-such-job']
        [sections.fine]\ncommand = 'true'",
    );
    tick(
        &project,
        "",
        1,
        "failed code:failed signal:failed absent:failed fine:ran",
    )
    .says("code: exit 3")
    .says("signal: killed by SIGKILL")
    .says("absent: cannot start `./no-such-job`");
}

#[test]
fn a_grandchild_that_holds_the_pipes_and_ignores_sigterm_does_not_extend_a_timeout() {
    let project = bundle(
        r#"kill_grace = '300ms'
        [sections.slow]
        command = '(trap "" TERM; exec sleep 600) & echo $! > pid; trap "echo caught; exit 0" TERM; wait'
        timeout = '2s'
        [sections.next]
        command = 'true'"#,
    );
    let output = tick(&project, "", 1, "failed slow:timed_out next:ran").says("got SIGKILL");
    let position = |text| output.stderr.find(text).expect(text);
    assert!(position("reached its timeout of 2s") < position("[slow] caught"));
    wait_until("it is dead", || !is_alive(pid_in(&project, "pid")));
}

#[test]
fn a_child_that_exits_0_and_leaves_its_stdout_open_ends_as_ran() {
    let project = bundle(
        "kill_grace = '10m'\n[sections.job]\ncommand = 'trap \"\" TERM; sleep 600 & echo $! > pid'",
    );
    tick(&project, "", 0, "ok job:ran").says("left processes running");
    wait_until("it is dead", || !is_alive(pid_in(&project, "pid")));
}

#[test]
fn statuses_are_kept_even_if_the_runner_inherits_an_ignored_sigchld() {
    let project = bundle("[sections.job]\ncommand = 'exit 75'");
    let output = project
        .program("env")
        .arg("--ignore-signal=CHLD")
        .arg(binary("bundle"))
        .args(["run", "--json"])
        .output();
    assert_eq!(summary(&output.exits(0)), "ok job:graceful");
}

/// Runs `bundle run --json` as the first process of a new PID namespace, if the machine allows one.
fn as_pid_1(project: &Project) -> Option<timewindow_tests::Output> {
    let unshare = |user: &[&str]| {
        project
            .program("unshare")
            .args(user)
            .args(["--pid", "--fork", "--mount-proc"])
    };
    let works = |user: &&[&str]| {
        unshare(user)
            .arg("true")
            .into_command()
            .output()
            .is_ok_and(|output| output.status.success())
    };
    let Some(user) = [&[][..], &["--map-root-user"]].into_iter().find(works) else {
        skip(
            "PID namespaces",
            "sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0",
        );
        return None;
    };
    Some(
        unshare(user)
            .arg(binary("bundle"))
            .args(["run", "--json"])
            .output(),
    )
}

#[test]
fn as_pid_1_it_reaps_orphans_and_keeps_every_childs_own_status() {
    let short = |n: usize| {
        format!(
            "[sections.s{n}]\ncommand = 'for i in 1 2 3; do (setsid false &); done; exit {}'\n",
            [0, 75][n % 2]
        )
    };
    let project = bundle(&format!(
        r#"parallel = 4
        {}
        [sections.last]
        command = 'echo "parent $PPID"; (true &); while grep -qs "^State:.Z" /proc/[0-9]*/status; do sleep 0.01; done'
        depends_on = ['s38']"#,
        String::from_iter((0..40).map(short))
    ));
    let Some(output) = as_pid_1(&project) else {
        return;
    };
    let expected =
        String::from_iter((0..40).map(|n| format!("s{n}:{} ", ["ran", "graceful"][n % 2])));
    assert_eq!(
        summary(&output.exits(0).says("[last] parent 1\n")),
        format!("ok {expected}last:ran")
    );
}

#[test]
fn as_pid_1_it_still_stops_on_sigterm() {
    let project = bundle("[sections.job]\ncommand = 'kill $PPID; sleep 600'");
    let Some(output) = as_pid_1(&project) else {
        return;
    };
    assert_eq!(summary(&output.exits(143)), "failed job:failed");
}
