//! What a child is given, and how it is ended.

use jiff::Timestamp;
use timewindow_tests::{Project, binary, wait_until};

use crate::{as_pid_1, bundle, is_alive, pid_in, summary, tick};

#[test]
fn a_child_gets_the_configs_folder_its_own_session_no_stdin_and_the_ticks_start() {
    let config = r#"
        [sections.shell]
        command = 'cat; cut -d " " -f 1,6 /proc/$$/stat > ids; echo $BUNDLE_RUN_STARTED_AT_MS > started; echo "$A" > env'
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
    let (process, session) = ids.trim().split_once(' ').unwrap();
    assert_eq!(process, session);
    let started = project.read("jobs/started");
    assert!(
        (before..=Timestamp::now().as_millisecond()).contains(&started.trim().parse().unwrap())
    );
    assert_eq!(project.read("jobs/again"), started);
    assert_eq!(project.read("jobs/env"), " ${B} \n");
    assert!(project.path("jobs/a b; $HOME").exists());
}

#[test]
fn a_sections_shell_wins_over_the_files() {
    let project = bundle(
        "shell = ['bash', '-o', 'pipefail', '-c']
        [sections.piped]\ncommand = 'false | true'
        [sections.logged]\ncommand = 'echo hello &> log'
        [sections.plain]\ncommand = 'false | true'\nshell = ['sh', '-c']",
    );
    tick(&project, "", 1, "failed piped:failed logged:ran plain:ran");
    assert_eq!(project.read("log"), "hello\n");
}

#[test]
fn sections_wait_for_open_files_and_spend_none_of_their_timeout_on_it() {
    // Five or so fit at once, so the last starts well after one timeout.
    let section = |n| {
        format!(
            "sections.s{n} = {{ command = 'sleep 0.3; ulimit -n >> limits', timeout = '3s' }}\n"
        )
    };
    let project = bundle(&format!(
        "parallel = 70\n{}",
        String::from_iter((0..70).map(section))
    ));
    let limited = ["-c", "ulimit -n 70; exec \"$0\" run"];
    project
        .program("sh")
        .args(limited)
        .arg(binary("bundle"))
        .output()
        .exits(0);
    assert_eq!(project.read("limits"), "70\n".repeat(70));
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
    let Some(output) = as_pid_1(&project).map(|run| run.args(["run", "--json"]).output()) else {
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
    let Some(output) = as_pid_1(&project).map(|run| run.args(["run", "--json"]).output()) else {
        return;
    };
    assert_eq!(summary(&output.exits(143)), "failed job:failed");
}

/// From the config's own folder a child is started without a fork, and from any other with one.
#[test]
fn a_child_starts_alike_from_any_folder() {
    let probe = "cut -d' ' -f6 /proc/$$/stat; echo $$; pwd; echo $GIVEN; readlink /proc/$$/fd/0; \
                 yes | head -c0; grep SigIgn /proc/$$/status | tail -c5; ls /proc/$$/fd; exit 3";
    let config = format!(
        "[sections.a]\ncommand = {probe:?}\nenv.GIVEN = 'x'\n[sections.b]\ncommand = ['./plain']"
    );
    let project = Project::new(&[("in/bundle.toml", &config), ("in/plain", "exit 4")]);
    std::fs::set_permissions(
        project.path("in/plain"),
        std::os::unix::fs::PermissionsExt::from_mode(0o755),
    )
    .unwrap();
    let seen = [
        "cd in && exec \"$0\" run",
        "exec \"$0\" run -c in/bundle.toml",
    ]
    .map(|line| {
        let run = project
            .program("sh")
            .args(["-c", line])
            .arg(timewindow_tests::binary("bundle"));
        let output = run
            .output()
            .exits(1)
            .says("exit 3")
            .says("exit 4")
            .never_says("Broken pipe");
        let lines = Vec::from_iter(
            output
                .stdout
                .lines()
                .filter_map(|line| line.strip_prefix("[a] ")),
        );
        assert_eq!(
            (lines[0], lines[3], lines[4]),
            (lines[1], "x", "/dev/null"),
            "{output}"
        );
        lines[2..].join("\n")
    });
    assert_eq!(seen[0], seen[1]);
}
