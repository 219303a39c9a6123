//! Inputs past a limit, and limits that the system sets.

use std::io::Write;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use rustix::process::{Pid, kill_process};
use timewindow_tests::{App, Project, Signal, binary, wait_until};

/// The exit code and stderr of `tool`, with `rest` as the end of its shell line, under `ulimit flags`.
fn limited(project: &Project, flags: &str, tool: &str, rest: &str) -> (Option<i32>, String) {
    let line = format!(r#"ulimit {flags}; exec "$0" {rest}"#);
    let shell = project.program("sh").args(["-c", &line]).arg(binary(tool));
    // Into pipes, to which a limit on files does not apply.
    let output = shell.into_command().output().unwrap();
    (
        output.status.code(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

#[test]
fn four_million_repeated_keys_are_refused_in_little_memory() {
    let project = Project::new(&[("bundle.toml", &"a=1\n".repeat(4_000_000))]);
    let (code, said) = limited(&project, "-v 1000000", "bundle", "check");
    assert_eq!((code, said.len() < 1000), (Some(2), true));
}

#[test]
fn a_huge_line_of_a_ticks_file_gives_a_short_error() {
    let project = Project::example("bundle");
    project.write("ticks", "x".repeat(1 << 20));
    let output = project.run("bundle simulate --ticks ticks").exits(2);
    assert!(output.stderr.contains("ticks:1") && output.stderr.len() < 1000);
}

#[test]
fn a_limit_on_file_size_is_an_error_with_a_cause_in_every_tool() {
    for (tool, work) in [("dispatch", ""), ("collectd", "now"), ("bundle", "run")] {
        let project = Project::new(&[]);
        for rest in ["schema > out", "init"] {
            let (code, said) = limited(&project, "-f 0", tool, rest);
            assert!(code == Some(1) && said.contains("too large"), "{said}");
        }

        let app = App::ok();
        let config = match tool {
            "dispatch" => format!("base_url = '{}'\nroutes.'/a' = '* * * * *'", app.url()),
            "collectd" => "sources.a.command = 'true'".to_owned(),
            _ => "sections.a.command = 'true'".to_owned(),
        };
        project.write(&format!("{tool}.toml"), config);
        let project = project.env("CRON_SECRET", "hush-hush");
        assert_eq!(limited(&project, "-f 1", tool, work).0, Some(1));
    }
}

#[test]
fn a_process_that_stays_up_stops_though_nobody_reads_its_output() {
    // Each works once: a second slot that the stop cut off would rightly make the exit unclean.
    let app = App::ok();
    let project = Project::new(&[
        (
            "dispatch.toml",
            &format!(
                "base_url = '{}'\nmirror = false\ntick = '367d'\nroutes.'/a' = '@yearly'",
                app.url()
            ),
        ),
        (
            "collectd.toml",
            &format!("listen = '127.0.0.1:0'\nsources.a.url = '{}/b'", app.url()),
        ),
    ]);
    let project = project.env("CRON_SECRET", "hush-hush");
    for (line, path) in [("dispatch watch", "/a"), ("collectd run", "/b")] {
        let (mut full, _unread) = UnixStream::pair().unwrap();
        full.set_nonblocking(true).unwrap();
        while full.write(&[0; 4096]).is_ok() {}
        let full = OwnedFd::from(full);
        let mut command = project.command(line).into_command();
        let mut child = command
            .stdout(full.try_clone().unwrap())
            .stderr(full)
            .spawn()
            .unwrap();
        wait_until("it works", || {
            app.calls().iter().any(|call| call.path == path)
        });
        kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
        wait_until("it ends", || child.try_wait().unwrap().is_some());
        assert!(child.wait().unwrap().success());
    }
}
