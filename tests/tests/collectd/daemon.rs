//! Starting, reloading and stopping.

use std::net::TcpListener;
use std::os::unix::net::UnixDatagram;
use std::time::Duration;

use timewindow_tests::{Project, Signal};

use crate::kit::*;

#[test]
fn sighup_reloads_and_a_bad_file_leaves_the_old_config_running() {
    let project = project(&[NEVER, ONE]);
    let daemon = Daemon::start(&project);
    let good = [
        NEVER,
        "sources.a.command = 'echo 2'",
        "sources.b.command = 'echo 3'",
    ];
    configure(&project, &good);
    let report = project.run("collectd status --json").exits(1).json();
    assert_eq!(report["sources"][1]["health"], "not_loaded");
    project.run("collectd now b").exits(2).says("SIGHUP");

    let bad = [
        ("schedule = 'often'", "five fields"),
        ("sources.c.url = '${UNSET}'", "UNSET"),
        ("data = 'other.db'", "restart"),
    ];
    for (index, (line, cause)) in bad.into_iter().enumerate() {
        configure(&project, &[line, "sources.a.command = 'echo bad'"]);
        daemon.process.signal(Signal::HUP);
        daemon.until_said("the old config keeps running", index + 1);
        configure(&project, &[NEVER, ONE]);
        project.run("collectd now").exits(0);
        assert_eq!(show(&project, "a")["data"], 1);
        project
            .run("collectd status")
            .exits(0)
            .says("the last reload failed")
            .says(cause);
    }

    configure(&project, &good);
    daemon.process.signal(Signal::HUP);
    daemon.until_said("reloaded", 1);
    let now = project.run("collectd now --json").exits(0).json();
    assert_eq!(now["snapshots"].as_array().unwrap().len(), 2);
    assert_eq!(show(&project, "a")["data"], 2);
    project.run("collectd status").exits(0).never_says("reload");
}

#[test]
fn sigterm_lets_a_running_collection_finish_and_exits_0() {
    let project = project(&[NEVER, HELD]);
    let daemon = Daemon::start(&project);
    let now = project.command("collectd now").spawn();
    until_exists(&project, "started");
    daemon.process.signal(Signal::TERM);
    daemon.until_said("shutting down", 1);
    assert_eq!(daemon.ask("GET /health").0, 503);
    let late = project.command("collectd now").spawn();

    project.write("go", "");
    daemon.process.wait().exits(0);
    now.wait().exits(0);
    late.wait().exits(0);
    assert_eq!(
        export(&project)
            .iter()
            .filter(|snapshot| snapshot["status"] == "ok")
            .count(),
        2
    );
}

#[test]
fn a_second_signal_cuts_collections_short_and_says_so() {
    let project = project(&[HELD]);
    let daemon = Daemon::start(&project);
    until_exists(&project, "started");
    daemon.process.signal(Signal::INT);
    daemon.until_said("shutting down", 1);
    daemon.process.signal(Signal::INT);
    daemon.process.wait().exits(130);
    assert_eq!(show(&project, "a")["error"], "stopped by a signal");
}

#[test]
fn a_second_daemon_on_the_same_data_is_refused() {
    let project = project(&[NEVER, ONE]);
    let first = Daemon::start(&project);
    project
        .run("collectd run")
        .exits(1)
        .says(&format!("another daemon (pid {})", first.process.id()));
    project.run("collectd now").exits(0);
    first.stop();
    assert_eq!(show(&project, "a")["trigger"], "demand");
}

#[test]
fn a_daemon_waits_for_a_now_that_has_the_data() {
    let project = project(&[NEVER, HELD]);
    let now = project.command("collectd now").spawn();
    until_exists(&project, "started");
    let mut daemon = project.command("collectd run").spawn();
    daemon.wait_for("waiting for `collectd now`");
    project.write("go", "");
    now.wait().exits(0);
    daemon.wait_for(" ready ");
}

#[test]
fn a_port_in_use_is_refused_with_the_remedy() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let project = Project::new(&[(
        "collectd.toml",
        &format!("listen = '{}'\n{ONE}", taken.local_addr().unwrap()),
    )]);
    project.run("collectd run").exits(1).says("set `listen`");
    assert_eq!(export(&project).len(), 0);
}

#[test]
fn systemd_hears_of_readiness_reloads_and_the_stop_and_children_hear_nothing() {
    let project = project(&[
        NEVER,
        "sources.a.command = 'echo $NOTIFY_SOCKET$WATCHDOG_USEC'",
    ]);
    let path = project.path("notify");
    let socket = UnixDatagram::bind(&path).unwrap();
    socket
        .set_read_timeout(Some(Duration::from_secs(90)))
        .unwrap();
    let hear = |expected: &str| {
        let mut message = [0; 512];
        let length = socket.recv(&mut message).unwrap();
        assert!(
            message.starts_with(expected.as_bytes()),
            "{}",
            message[..length].escape_ascii()
        );
    };
    let project = project
        .env("NOTIFY_SOCKET", path)
        .env("WATCHDOG_USEC", "1000000000");
    let daemon = project.command("collectd run").spawn();
    hear("READY=1\n");
    hear("WATCHDOG=1\n");
    project.run("collectd now").exits(0);
    assert_eq!(show(&project, "a")["data"], "\n");

    daemon.signal(Signal::HUP);
    hear("RELOADING=1\nMONOTONIC_USEC=");
    hear("READY=1\n");
    daemon.signal(Signal::TERM);
    hear("STOPPING=1\n");
    daemon.wait().exits(0).says("trigger=demand");
}

#[cfg(target_os = "linux")]
#[test]
fn systemd_is_also_reached_at_an_abstract_address() {
    use std::os::linux::net::SocketAddrExt;

    let project = project(&[NEVER, ONE]);
    let name = project.folder().display().to_string();
    let address = std::os::unix::net::SocketAddr::from_abstract_name(&name).unwrap();
    let socket = UnixDatagram::bind_addr(&address).unwrap();
    socket
        .set_read_timeout(Some(Duration::from_secs(90)))
        .unwrap();
    let _daemon = project
        .command("collectd run")
        .env("NOTIFY_SOCKET", format!("@{name}"))
        .spawn();
    let mut message = [0; 8];
    socket.recv(&mut message).unwrap();
    assert_eq!(&message, b"READY=1\n");
}

#[test]
fn now_fails_while_the_daemon_lacks_one_of_the_files_sources() {
    let project = project(&[NEVER, ONE]);
    let daemon = Daemon::start(&project);
    configure(&project, &[NEVER, ONE, "sources.b.command = 'echo 2'"]);
    let now = project.run("collectd now --json").exits(1).says("SIGHUP");
    assert_eq!(now.json()["ok"], false);
    project.run("collectd now a").exits(0);

    daemon.process.signal(Signal::HUP);
    daemon.until_said(" reloaded ", 1);
    let now = project.run("collectd now --json").exits(0).json();
    assert_eq!(now["snapshots"].as_array().unwrap().len(), 2);
    daemon.stop();
}

#[test]
fn now_never_runs_a_source_as_it_was_before_an_edit() {
    let other = "sources.b.command = 'echo 2'";
    let project = project(&[NEVER, ONE, other]);
    let daemon = Daemon::start(&project);
    for (lines, code) in [
        (["# A comment", other, ONE], 0),
        (["retention = '1d'", ONE, other], 0),
        ([NEVER, ONE, "sources.b.command = 'echo 3'"], 0),
        ([NEVER, "sources.a.command = 'echo 3'", other], 1),
        ([NEVER, "sources.a.url = 'http://127.0.0.1:1'", other], 1),
        ([NEVER, ONE, "timeout = '5s'"], 1),
        ([NEVER, ONE, "sources.a.attempts = 2"], 1),
        (
            [
                "schedule = '@yearly'",
                "sources.a = { command = \"echo 1\" }",
                other,
            ],
            0,
        ),
    ] {
        configure(&project, &lines);
        project.run("collectd now a").exits(code);
    }
    assert_eq!(export(&project).len(), 4);

    configure(&project, &[NEVER, ONE, "timeout = '5s'"]);
    daemon.process.signal(Signal::HUP);
    daemon.until_said(" reloaded ", 1);
    project.run("collectd now a").exits(0);
}
