//! The processes that a `command` source starts.

use serde_json::json;
use timewindow_tests::{App, binary};

use crate::kit::*;

#[test]
fn a_collection_lasts_until_its_last_process_ends() {
    let project = project(&[
        "shell = ['bash', '-o', 'pipefail', '-c']",
        "[sources]",
        "late.command = '(sleep 0.3; echo 1) &'",
        "left = { command = 'sleep 150 & echo 1', timeout = '1s' }",
        "allowed = { command = 'sleep 150 & echo 1', leftovers = 'kill' }",
        "piped.command = 'false | true'",
    ]);
    project.run("collectd now").exits(1);
    for (source, status, data) in [
        ("late", "ok", json!(1)),
        ("left", "timed_out", json!(null)),
        ("allowed", "ok", json!(1)),
        ("piped", "failed", json!(null)),
    ] {
        let snapshot = show(&project, source);
        assert_eq!(
            (&snapshot["status"], &snapshot["data"]),
            (&json!(status), &data)
        );
    }
}

#[test]
fn the_deadline_ends_a_descendant_in_a_group_of_its_own() {
    let project = project(&[
        "timeout = '2s'",
        "sources.a.command = 'timeout 150 sh nap >> log 2>&1; true'",
    ]);
    project.write("nap", "echo $$ > pid; exec sleep 150");
    project.run("collectd now").exits(1);
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", project.read("pid").trim()));
    assert!(stat.is_err(), "{stat:?}");
}

#[test]
fn keys_that_would_mislead_are_refused() {
    for source in [
        "command = 'job &> log'",
        "url = 'http://localhost/', shell = ['bash', '-c']",
        "url = 'http://localhost/', leftovers = 'kill'",
    ] {
        project(&[&format!("sources.a = {{ {source} }}")])
            .run("collectd check")
            .exits(2);
    }
}

#[test]
fn the_error_has_the_end_of_stderr_as_plain_text() {
    let project = project(&["sources.a.command = 'seq 100000 >&2; cat cause >&2; exit 1'"]);
    project.write("cause", "1%\r\x1b[31mKeyError\x1b[0m: 'id'\n");
    project.run("collectd now").exits(1);
    let error = show(&project, "a")["error"].take();
    let error = error.as_str().unwrap();
    assert!(
        error.ends_with(" 100000 KeyError: 'id'") && error.len() < 2100,
        "{error}"
    );
}

#[test]
fn sources_wait_for_open_files() {
    let app = App::ok();
    let sources = Vec::from_iter((0..150).flat_map(|n| {
        [
            format!("sources.c{n}.command = 'ulimit -n'"),
            format!("sources.u{n}.url = '{}'", app.url()),
        ]
    }));
    for limit in ["-Sn", "-n"] {
        let project = project(&[&sources.join("\n")]);
        let limited = format!("ulimit {limit} 64; exec \"$0\" now");
        project
            .program("sh")
            .args(["-c", &limited])
            .arg(binary("collectd"))
            .output()
            .exits(0);
        assert_eq!(show(&project, "c149")["data"], 64);
    }
}
