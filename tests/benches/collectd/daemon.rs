//! The running daemon: how punctual it is, and what it costs.

use std::thread;
use std::time::Duration;

use serde_json::Value;
use timewindow_tests::bench::{lateness, megabytes, print_idle, print_lateness, spread, verdict};
use timewindow_tests::{App, Project, Running, Signal};

use crate::project;

/// From a slot to its collection's start, and to its request's arrival at a server.
pub fn latency() {
    let app = App::ok();
    let project = project("schedule = '@every 100ms'", 1, |_| {
        format!("url = '{}'", app.url())
    });
    let daemon = start(&project);
    thread::sleep(Duration::from_secs(10));
    let snapshots = stop(daemon, &project);

    print_lateness(
        "collectd, slot to start, median",
        snapshots.iter().map(lateness),
    );
    let arrivals = app.calls().into_iter().map(|call| {
        Duration::from_nanos_u128(call.at.as_nanosecond().unsigned_abs() % 100_000_000)
    });
    let (median, worst) = spread(arrivals);
    println!(
        "{:<46} {median:>9.2?} (99%: {worst:.2?})",
        "collectd, slot to request received, median"
    );
}

/// Once before any collection, and once after a command and a URL have been collected.
pub fn idle() {
    let app = App::ok();
    let kinds = [
        "command = 'df -P .'".to_owned(),
        format!("url = '{}'", app.url()),
    ];
    let project = project(
        "schedule = '0 2 1 1 *'\nschedule_timezone = 'Europe/Berlin'",
        2,
        |index| kinds[index].clone(),
    );
    let daemon = start(&project);
    for stage in [
        "collectd, idle since its start",
        "collectd, idle after collecting",
    ] {
        print_idle(stage, &daemon, 9.0);
        project.run("collectd now").exits(0);
    }
}

/// 10,000 sources, each with a period of its own between 10 and 20 seconds.
pub fn crowd() {
    let app = App::ok();
    for (kind, source) in [
        ("URLs", format!("url = '{}'", app.url())),
        ("commands", "command = ['/bin/true']".to_owned()),
    ] {
        let project = project("", 10_000, |index| {
            format!("{source}\nschedule = '@every {}ms'", 10_000 + index)
        });
        let daemon = start(&project);
        thread::sleep(Duration::from_secs(30));
        let peak = megabytes(&daemon, "VmHWM:");
        let snapshots = stop(daemon, &project);

        let report = project.run("collectd status --json").json();
        let counts = report["sources"]
            .as_array()
            .unwrap()
            .iter()
            .map(|source| &source["counts"]);
        let lost: u64 = counts
            .flat_map(|counts| {
                ["missed", "skipped", "failed", "timed_out"]
                    .map(|what| counts[what].as_u64().unwrap())
            })
            .sum();
        let (median, worst) = spread(snapshots.iter().map(lateness));
        println!(
            "{:<46} {} slots in 30s, {median:.2?} late (99%: {worst:.2?}), {peak:.0} MB; {lost} missed: {}",
            format!("collectd, 10,000 {kind}"),
            snapshots.len(),
            verdict(lost == 0 && 10_000 <= snapshots.len()),
        );
    }
}

pub fn start(project: &Project) -> Running {
    let mut daemon = project.command("collectd run").spawn();
    daemon.wait_for(" ready ");
    daemon
}

fn stop(daemon: Running, project: &Project) -> Vec<Value> {
    daemon.signal(Signal::TERM);
    daemon.wait().exits(0);
    project
        .run("collectd export")
        .exits(0)
        .stdout
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}
