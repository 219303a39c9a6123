//! The `bundle` command, through its real binary.

mod check;
mod children;
mod crontab;
mod descendants;
mod gate;
mod keys;
mod life;
mod monitoring;
mod operate;
mod output;
mod setup;
mod signals;
mod status;
mod ticks;

use serde_json::Value;
use timewindow_tests::{Output, Project, wait_until};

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

/// A zombie is not: whether one is reaped depends on the machine's PID 1.
fn is_alive(pid: i32) -> bool {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat"));
    stat.is_ok_and(|stat| !stat.contains(") Z "))
}
