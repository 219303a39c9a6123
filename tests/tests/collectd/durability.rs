//! What was reported is on the disk: through kills, and through a disk that fills.

use std::collections::HashSet;
use std::thread;
use std::time::Duration;

use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};
use timewindow_tests::{Project, Signal, binary, require, skip};

use crate::kit::*;

fn assert_sound(project: &Project) {
    let verdict: String = database(project)
        .query_one("PRAGMA integrity_check", [], |row| row.get(0))
        .unwrap();
    assert_eq!(verdict, "ok");
}

#[test]
fn two_hundred_kills_lose_no_reported_snapshot() {
    let kill_fifty_times = |seed| {
        let project = project(&[
            "poll_interval = '5ms'",
            "sources.a.command = ['seq', '2000']",
            "sources.b.command = ['echo', '[1]']",
        ]);
        let (mut random, mut reported) = (fastrand::Rng::with_seed(seed), Vec::new());
        for round in 0..50 {
            let mut daemon = project.command("collectd run --log-format json").spawn();
            // Every other kill falls in the start-up, which creates or recovers the database.
            if round % 2 == 1 {
                daemon.wait_for("collected");
            }
            thread::sleep(Duration::from_micros(random.u64(..25_000)));
            daemon.signal(Signal::KILL);
            let log = daemon.wait().never_says("\"error\"").stderr;
            let logged = log
                .lines()
                .filter_map(|line| serde_json::from_str::<serde_json::Value>(line).ok());
            reported.extend(logged.filter(|line| line["id"].is_u64()));
        }

        assert_sound(&project);
        let identity = |line: &serde_json::Value| {
            format!(
                "{} {} {} {}",
                line["id"],
                line["source"],
                line["status"],
                time(&line["slot"]).as_millisecond()
            )
        };
        let stored = export(&project);
        let identities: HashSet<_> = stored.iter().map(identity).collect();
        assert!(25 <= reported.len());
        assert_eq!(
            reported
                .iter()
                .find(|line| !identities.contains(&identity(line))),
            None
        );
        let numbers: String = (1..=2000).map(|n| format!("{n}\n")).collect();
        assert!(
            stored
                .iter()
                .filter(|line| line["source"] == "a" && line["status"] == "ok")
                .all(|line| line["data"] == numbers)
        );
    };
    thread::scope(|scope| {
        (0..4).for_each(|seed| drop(scope.spawn(move || kill_fifty_times(seed))))
    });
}

#[test]
fn a_disk_that_refuses_writes_is_reported_and_the_daemon_recovers() {
    let project = project(&[NEVER, NOISE]).env("COLLECTD_TOKEN", TOKEN);
    let daemon = Daemon::start(&project);
    let (pid, usual) = (
        Pid::from_raw(daemon.process.id() as i32),
        getrlimit(Resource::Fsize),
    );
    project.run("collectd now").exits(0);

    prlimit(
        pid,
        Resource::Fsize,
        Rlimit {
            current: Some(50_000),
            ..usual
        },
    )
    .unwrap();
    for _ in 0..2 {
        project
            .run("collectd now")
            .exits(1)
            .says("could not be stored");
    }
    project
        .run("collectd status")
        .exits(1)
        .says("nothing can be stored");
    assert_eq!(daemon.ask("GET /health").0, 503);
    assert!(
        daemon
            .ask("GET /metrics")
            .1
            .contains("collectd_lost_snapshots_total{name=\"collectd\"} 2")
    );

    prlimit(pid, Resource::Fsize, usual).unwrap();
    project.run("collectd now").exits(0);
    project.run("collectd status").exits(0);
    assert_eq!(daemon.ask("GET /health").0, 200);
    daemon
        .stop()
        .says("nothing can be stored")
        .says("can be stored again");
    assert_eq!(export(&project).len(), 2);
    assert_sound(&project);
}

#[test]
fn slots_that_could_not_be_stored_are_counted_after_a_restart() {
    let project = project(&["schedule = '@every 100ms'", ONE]);
    let daemon = Daemon::start(&project);
    let (pid, usual) = (
        Pid::from_raw(daemon.process.id() as i32),
        getrlimit(Resource::Fsize),
    );
    // What it prints stays under this, and the database does not.
    let full = Rlimit {
        current: Some(20_000),
        ..usual
    };
    prlimit(pid, Resource::Fsize, full).unwrap();
    daemon.until_said("could not be stored", 6);
    prlimit(pid, Resource::Fsize, usual).unwrap();
    daemon.until_said("can be stored again", 1);
    let lost = daemon
        .process
        .printed()
        .matches("could not be stored")
        .count();
    drop(daemon);
    assert!(lost as u64 <= status(&project)["counts"]["missed"].as_u64().unwrap());
}

#[test]
fn a_restart_with_less_retention_prunes_before_any_collection() {
    let project = project(&[NEVER, NOISE]);
    for _ in 0..6 {
        project.run("collectd now").exits(0);
    }
    let kept_with = |limit| {
        configure(&project, &[NEVER, limit, NOISE]);
        let _daemon = Daemon::start(&project);
        Vec::from_iter(
            export(&project)
                .iter()
                .map(|snapshot| snapshot["id"].as_u64().unwrap()),
        )
    };
    assert_eq!(kept_with("max_size = '400kB'"), [4, 5, 6]);
    assert_eq!(kept_with("retention = '1ms'"), [6]);
}

/// On a file system of 3 MB that only this test can see.
#[test]
fn on_a_full_disk_a_lower_limit_makes_room() {
    let Some(unshare) = require("unshare", "apt-get install util-linux") else {
        return;
    };
    let project = project(&[]).env("COLLECTD", binary("collectd"));
    project.write("disk/.keep", "");
    let on_a_small_disk = |script: &str| {
        let script = format!("mount -t tmpfs -o size=3m tmpfs disk || exit 9; {script}");
        project
            .program(&unshare)
            .args(["--map-root-user", "--mount", "sh", "-c", &script])
            .output()
    };
    if !on_a_small_disk("").status.success() {
        return skip(
            "user and mount namespaces",
            "allow unprivileged user namespaces",
        );
    }
    let script = r#"
        head -c 300000 /dev/urandom | base64 > same
        while "$COLLECTD" now > /dev/null; do :; done
        "$COLLECTD" now && exit 8
        sed -i '1i max_size = "1MB"' collectd.toml
        for round in $(seq 12); do "$COLLECTD" now > /dev/null || exit 7; done
        test "$(wc -c < disk/data.db)" -le 1100000"#;
    let one_group = "sources.a.command = 'cat same; head -c 60000 /dev/urandom | base64'";
    for source in [NOISE, one_group] {
        configure(&project, &[NEVER, "data = 'disk/data.db'", source]);
        on_a_small_disk(script).exits(0).says("disk is full");
    }
}

#[test]
fn a_database_that_was_removed_under_the_daemon_takes_no_snapshot_in_silence() {
    let project = project(&[NEVER, ONE]).env("COLLECTD_TOKEN", TOKEN);
    let daemon = Daemon::start(&project);
    assert_eq!(daemon.ask("POST /collect/now").0, 200);

    std::fs::remove_dir_all(project.path(".timewindow")).unwrap();
    assert_eq!(daemon.ask("POST /collect/now").0, 502);
    // This makes a new one, which is not the one that the daemon has open.
    project.run("collectd now").exits(0);
    assert_eq!(daemon.ask("POST /collect/now").0, 502);
    assert_eq!(daemon.ask("GET /health").0, 503);

    daemon.stop().says("removed or replaced");
    assert_eq!(export(&project).len(), 1);
}
