//! Each command at a usual size, and at ten and a hundred times that.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::{Duration, Instant};

use rustix::process::{Pid, kill_process};
use timewindow_tests::bench::{self, print_growth};
use timewindow_tests::{Project, Signal};

use crate::{project, verdict};

pub fn export() {
    let projects = [10_000, 1_000_000].map(with_snapshots);
    for line in ["collectd export", "collectd export --format csv"] {
        let [small, large] = projects.each_ref().map(|project| {
            let peak = bench::peak_megabytes(project.command(line)).unwrap_or(f64::NAN);
            (peak, bench::time(project.command(line)))
        });
        println!(
            "{:<46} {:>9.2?}, {:.1} MB ({:.1} MB for 10,000); constant memory: {}",
            format!("{line}, a million snapshots"),
            large.1,
            large.0,
            small.0,
            verdict(large.0 <= small.0 + 2.0),
        );
    }
}

/// Two snapshots of each kind, in which one row in ten differs.
pub fn rows() {
    print_growth("collectd, by rows", [1_000, 10_000, 100_000], |count| {
        let project = project("schedule = '@yearly'", 3, |index| {
            format!("command = 'cat {index}'")
        });
        for round in 0..2 {
            let rows = Vec::from_iter((0..count).map(|row| {
                let scans = row + round * usize::from(row % 10 == 0);
                format!(r#"{{"schemaname":"public","relname":"t{row}","seq_scan":{scans}}}"#)
            }));
            let tables = rows.join(",");
            project.write("0", rows.join("\n"));
            project.write("1", format!(r#"{{"tables":[{tables}]}}"#));
            project.write("2", format!(r#"{{"tables":[{tables}],"left_out":[]}}"#));
            project.run("collectd now").exits(0);
        }
        let lines = [
            ("diff, of text", "diff s0"),
            ("diff, of rows", "diff s1"),
            ("diff, of the built-in set", "diff s2"),
            ("show --query", "show s2 --query tables"),
            ("show --data", "show s2 --data"),
            ("export --format csv", "export --source s2 --format csv"),
        ];
        let mut row = Vec::from(lines.map(|(work, line)| (work, time(&project, line))));
        let write = project.command("collectd export --source s2 --archive one.db");
        row.push(("export --archive", bench::time(write)));
        row.push((
            "diff --from-archive",
            time(&project, "diff s2 --from-archive one.db"),
        ));
        let config = "notify.command = 'cat'\n[sources.s1]\ncommand = 'cat 1'\nchanged = true";
        project.write("collectd.toml", config);
        project.write("1", project.read("1").replace("public", "private"));
        let alert = bench::time(project.command("collectd now"));
        row.push(("now, with an alert that all changed", alert));
        row
    });
}

pub fn sources() {
    print_growth("collectd, by sources", [100, 1_000, 10_000], |count| {
        let project = project("schedule_timezone = 'Europe/Berlin'", count, |index| {
            format!(
                "command = 'true'\nschedule = '{} {} {} 2 *'",
                index % 60,
                index / 60 % 24,
                1 + index / 1440
            )
        });
        let (started, reloaded, asked) = start_and_reload(&project, || {
            bench::median(5, || project.command("collectd status"))
        });
        let mut row = vec![
            ("start", started),
            ("reload", reloaded),
            ("status, from the daemon", asked),
        ];
        row.extend(["status", "check", "next"].map(|line| (line, time(&project, line))));
        row
    });
}

pub fn snapshots() {
    print_growth(
        "collectd, by snapshots",
        [10_000, 100_000, 1_000_000],
        |count| {
            let project = with_snapshots(count);
            let lines = [
                "status",
                "show s3",
                "show s3 --last-good",
                "show s3 --at 1h",
                "diff s3",
                "diff s3 --from 1h",
                "export --since 10m",
                "export --since 70m --until 1h",
                "export --source s3 --format csv",
                "export --source s3",
                "export",
                "history",
                "history s3 --until 1h",
                "history --failed",
                "logs s3",
                "status --html page.html",
                "now s3",
            ];
            let mut row = Vec::from(lines.map(|line| (line, time(&project, line))));
            let size = project.path(DATA).metadata().unwrap().len();
            for (work, limit) in [
                ("prune half by age", format!("retention = '{}s'", count / 2)),
                (
                    "prune half of the rest by size",
                    format!("max_size = '{}B'", size / 4),
                ),
            ] {
                project.write(
                    "collectd.toml",
                    format!("{limit}\n{}", project.read("collectd.toml")),
                );
                row.push((work, start_and_reload(&project, || ()).0));
            }
            assert!(project.path(DATA).metadata().unwrap().len() < size / 3);
            row
        },
    );
}

pub fn archives() {
    let sizes = [1_000, 10_000, 100_000];
    print_growth("collectd, by archived snapshots", sizes, |count| {
        let project = with_snapshots(count);
        let write = project.command("collectd export --archive a.db");
        let mut row = vec![("export --archive", bench::time(write))];
        let lines = [
            "history --from-archive a.db",
            "show s3 --from-archive a.db",
            "export --from-archive a.db",
        ];
        row.extend(lines.map(|line| (line, time(&project, line))));
        row
    });
}

const DATA: &str = ".timewindow/collectd.snapshots.db";

/// Ten sources' real snapshots, copied so that there is one for each of the last `count` seconds.
fn with_snapshots(count: usize) -> Project {
    let project = project("schedule = '@yearly'", 10, |index| {
        format!("command = 'df -P . ; seq {}'", index * 10)
    });
    project.run("collectd now").exits(0);
    let copy = format!(
        "PRAGMA synchronous = OFF;
         WITH RECURSIVE ages (age) AS (SELECT {count} - 10 UNION ALL SELECT age - 1 FROM ages WHERE 1 < age)
         INSERT INTO snapshots (source, trigger, started_at, duration_ms, status, size, data, keyframe)
         SELECT source, trigger, started_at - age * 1000000, duration_ms, status, size, data, keyframe
         FROM ages CROSS JOIN snapshots ON id = 1 + age % 10;
         UPDATE sources SET last_good = (SELECT max(id) FROM snapshots WHERE source = sources.id)"
    );
    rusqlite::Connection::open(project.path(DATA))
        .unwrap()
        .execute_batch(&copy)
        .unwrap();
    project
}

fn time(project: &Project, line: &str) -> Duration {
    bench::median(3, || project.command(&format!("collectd {line}")))
}

/// How long a daemon takes to be ready and to reload, and what `meanwhile` gives.
fn start_and_reload<T>(
    project: &Project,
    meanwhile: impl FnOnce() -> T,
) -> (Duration, Duration, T) {
    let began = Instant::now();
    let mut daemon = project
        .command("collectd run")
        .into_command()
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut log = BufReader::new(daemon.stderr.take().unwrap()).lines();
    let mut until = |word: &str, began: Instant| {
        log.find(|line| line.as_ref().unwrap().contains(word))
            .unwrap()
            .unwrap();
        began.elapsed()
    };
    let started = until(" ready ", began);
    let began = Instant::now();
    kill_process(Pid::from_child(&daemon), Signal::HUP).unwrap();
    let times = (started, until(" reloaded ", began), meanwhile());
    kill_process(Pid::from_child(&daemon), Signal::TERM).unwrap();
    assert!(daemon.wait().unwrap().success());
    times
}
