//! The `bundle` command, through its real binary.

mod check;
mod children;
mod container;
mod crontab;
mod dependencies;
mod descendants;
mod gate;
mod keys;
mod life;
mod monitoring;
mod operate;
mod output;
mod setup;
mod side_by_side;
mod signals;
mod stalls;
mod status;
mod ticks;
mod watch;

use serde_json::Value;
use timewindow_tests::{Output, Project, Run, binary, skip, wait_until};

/// A project whose `bundle.toml` is `config`.
fn bundle(config: &str) -> Project {
    Project::new(&[("bundle.toml", config)])
}

/// The verdict and each section's status, as in `ok a:ran b:skipped`.
fn summary(output: &Output) -> String {
    let (report, word) = (output.json(), |value: &Value| {
        value.as_str().unwrap().to_owned()
    });
    let sections = report["sections"].as_array().unwrap().iter();
    let sections =
        sections.map(|section| format!("{}:{}", word(&section["name"]), word(&section["status"])));
    Vec::from_iter([word(&report["verdict"])].into_iter().chain(sections)).join(" ")
}

/// Runs one tick with `flags`, and asserts its exit code and [`summary`].
#[track_caller]
fn tick(project: &Project, flags: &str, code: i32, expected: &str) -> Output {
    let output = project
        .run(&format!("bundle run --json {flags}"))
        .exits(code);
    assert_eq!(summary(&output), expected, "{output}");
    output
}

/// Waits for a child to write a process id to `file`.
#[track_caller]
fn pid_in(project: &Project, file: &str) -> i32 {
    wait_until("a child writes its id", || {
        project.read(file).ends_with('\n')
    });
    project.read(file).trim().parse().unwrap()
}

/// A command that writes `NAME.started`, and ends once there is a `NAME.go`.
fn held(name: &str) -> String {
    format!("command = 'echo $$ >> {name}.started; until [ -e {name}.go ]; do sleep 0.02; done'")
}

/// A section's rows of history, oldest first.
fn history(project: &Project, section: &str) -> Vec<Value> {
    let history = project.run(&format!("bundle history {section} --json --limit 10000"));
    let runs = history.json()["runs"].take();
    runs.as_array().unwrap().iter().rev().cloned().collect()
}

/// Their outcomes, as in `ok failed`.
fn outcomes(project: &Project, section: &str) -> String {
    let rows = history(project, section);
    Vec::from_iter(rows.iter().map(|row| row["outcome"].as_str().unwrap())).join(" ")
}

/// `bundle` as the first process of a new PID namespace, if the machine allows one.
fn as_pid_1(project: &Project) -> Option<Run> {
    let unshare = |user: &[&str]| {
        let unshare = project.program("unshare").args(user);
        unshare.args(["--pid", "--kill-child", "--mount-proc"])
    };
    let works = |user: &&[&str]| {
        let output = unshare(user).arg("true").into_command().output();
        output.is_ok_and(|output| output.status.success())
    };
    let Some(user) = [&[][..], &["--map-root-user"]].into_iter().find(works) else {
        skip(
            "PID namespaces",
            "sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0",
        );
        return None;
    };
    Some(unshare(user).arg(binary("bundle")))
}

/// A zombie is not: whether one is reaped depends on the machine's PID 1.
fn is_alive(pid: i32) -> bool {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat"));
    stat.is_ok_and(|stat| !stat.contains(") Z "))
}
