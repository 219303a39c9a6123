//! What is kept, and reading it back when things have gone wrong.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::{Value, json};
use timewindow_tests::{Project, binary};

use crate::kit::*;

const DAY_MICROS: i64 = 86_400_000_000;

fn collect(project: &Project, times: usize) {
    for _ in 0..times {
        project.run("collectd now a").exits(0);
    }
}

fn ids(snapshots: &[Value]) -> Vec<u64> {
    snapshots
        .iter()
        .map(|snapshot| snapshot["id"].as_u64().unwrap())
        .collect()
}

/// Moves the snapshots that match `condition` by some days.
fn shift(project: &Project, days: i64, condition: &str) {
    let sql = format!(
        "UPDATE snapshots SET checksum = NULL, started_at = started_at + ? WHERE {condition}"
    );
    database(project)
        .execute(&sql, [days * DAY_MICROS])
        .unwrap();
}

#[test]
fn a_clock_that_is_a_year_ahead_deletes_nothing() {
    let project = project(&[NEVER, "retention = '30d'", ONE]);
    collect(&project, 3);
    shift(&project, -365, "true");
    collect(&project, 3);
    assert_eq!(export(&project).len(), 6);
}

#[test]
fn latest_means_stored_last() {
    let project = project(&[NEVER, ONE]);
    collect(&project, 1);
    shift(&project, 1, "true");
    collect(&project, 1);
    assert_eq!(show(&project, "a")["id"], 2);
}

#[test]
fn twelve_good_snapshots_outlast_the_default_retention_but_not_one_that_is_set() {
    let project = project(&[NEVER, ONE]);
    collect(&project, 14);
    shift(&project, -31, "id < 14");
    Daemon::start(&project).stop();
    assert_eq!(ids(&export(&project)), Vec::from_iter(3..=14));

    configure(&project, &[NEVER, "retention = '30d'", ONE]);
    Daemon::start(&project).stop();
    assert_eq!(ids(&export(&project)), [14]);
}

#[test]
fn a_large_source_costs_a_small_one_nothing() {
    let small = "sources.small.command = 'echo 1'";
    let project = project(&[NEVER, "max_size = '500kB'", NOISE, small]);
    for _ in 0..3 {
        project.run("collectd now small").exits(0);
    }
    collect(&project, 8);
    assert_eq!(ids(&export(&project))[..3], [1, 2, 3]);
    assert!(project.path(DATA).metadata().unwrap().len() <= 500_000);
}

#[test]
fn an_export_that_pruning_overtakes_exits_1() {
    let project = project(&[NEVER, NOISE]);
    collect(&project, 10);
    let mut command = project.command("collectd export").into_command();
    let mut export = command
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let mut rows = BufReader::new(export.stdout.take().unwrap()).lines();
    rows.next().unwrap().unwrap();

    configure(&project, &[NEVER, "retention = '1ms'", NOISE]);
    collect(&project, 1);
    assert!(rows.count() < 9);
    assert_eq!(export.wait().unwrap().code(), Some(1));
}

#[test]
fn one_damaged_snapshot_is_named_and_the_rest_is_exported() {
    let project = project(&[NEVER, ONE]).env("COLLECTD_TOKEN", TOKEN);
    collect(&project, 3);
    let damage = "UPDATE snapshots SET data = substr(data, 1, length(data) - 1) WHERE id = 2";
    database(&project).execute(damage, []).unwrap();

    let output = project.run("collectd export").exits(1).says("snapshot 2");
    assert_eq!(ids(&lines(&output.stdout)), [1, 3]);
    let document = project.run("collectd export --json").exits(1).json();
    assert_eq!(ids(document["snapshots"].as_array().unwrap()), [1, 3]);

    let daemon = Daemon::start(&project);
    let answer = std::io::read_to_string(daemon.send("GET /export")).unwrap();
    assert_eq!(answer.matches("\"id\":").count(), 2);
    assert!(!answer.ends_with("0\r\n\r\n"), "it has no last chunk");
}

#[test]
fn a_truncated_file_gives_what_is_left_and_exits_1() {
    let project = project(&[NEVER, NOISE]);
    collect(&project, 16);
    let file = fs::read(project.path(DATA)).unwrap();
    for (length, left) in [(file.len() - 200, 8), (file.len() * 3 / 4, 4), (0, 0)] {
        project.write(DATA, &file[..length]);
        let output = project.run("collectd export").exits(1);
        assert!(
            left <= lines(&output.stdout).len(),
            "{length}: {}",
            output.stderr
        );
        for command in ["collectd status", "collectd show a", "collectd now"] {
            project.run(command).exits(1).says(DATA);
        }
    }
}

#[test]
fn a_mistake_in_the_config_hides_nothing_that_is_stored() {
    let data = "data = 'elsewhere.db'";
    let project = project(&[data, NEVER, ONE]);
    collect(&project, 1);
    for mistake in [
        "retension = '1d'",
        "timeout = 'soon'",
        "timeout = \"5s",
        "[sources.b",
    ] {
        configure(&project, &[data, NEVER, ONE, mistake]);
        assert_eq!(export(&project).len(), 1, "{mistake}");
        assert_eq!(show(&project, "a")["data"], 1);
        let output = project
            .run("collectd status --json")
            .exits(0)
            .says("collectd.toml:5");
        assert_eq!(output.json()["sources"][0]["health"], json!("ok"));
        project.run("collectd now").exits(2);
    }
    configure(&project, &["date = 'elsewhere.db'", NEVER, ONE]);
    project.run("collectd export").exits(2);
}

#[test]
fn show_prints_deep_json_in_proportion() {
    let project = project(&[NEVER, "sources.a.command = 'cat deep'"]);
    project.write("deep", "[".repeat(100_000) + &"]".repeat(100_000));
    collect(&project, 1);
    let shown = project.run("collectd show a").exits(0).stdout;
    assert_eq!(shown.matches('[').count(), 100_000);
    assert!(shown.len() < 400_000);
}

#[test]
fn a_limit_on_file_size_is_named() {
    let project = project(&[NEVER, NOISE]);
    collect(&project, 1);
    let script = "trap '' XFSZ; ulimit -f 80; exec \"$0\" now";
    let limited = project
        .program("sh")
        .args(["-c", script])
        .arg(binary("collectd"));
    limited.output().exits(1).says("ulimit -f");
}
