//! Storing snapshots: the file's size, `show`, and the memory between a source's output and the file.

use std::time::Duration;

use serde_json::Value;
use timewindow_tests::{App, Ca, Postgres, Reply, bench};

use crate::{project, verdict};

pub fn all() {
    if let Some(server) = Postgres::start(&Ca::for_loopback()) {
        under_light_load(server);
    }
    memory();
}

fn under_light_load(mut server: Postgres) {
    // Three whole groups, so that `show` reads the end of one.
    const SNAPSHOTS: usize = 384;
    server.preload_statements();
    let pgbench = || server.program("pgbench");
    pgbench()
        .args(["--initialize", "--quiet"])
        .output()
        .exits(0);
    let _load = pgbench().args(["--time=1000", "--rate=20"]).spawn();
    let project = project("", 1, |_| format!("postgres = '{}'", server.url("monitor")));
    for _ in 0..SNAPSHOTS {
        project.run("collectd now").exits(0);
        std::thread::sleep(Duration::from_millis(250));
    }

    let export = project.run("collectd export").exits(0).stdout;
    let alone = export.lines().map(|line| {
        let data = serde_json::from_str::<Value>(line).unwrap()["data"].to_string();
        zstd::bulk::compress(data.as_bytes(), 0).unwrap().len() as f64
    });
    let file = project.path(".timewindow/collectd.snapshots.db");
    let (alone, size) = (alone.sum::<f64>(), file.metadata().unwrap().len() as f64);
    println!(
        "{:<46} {:>6.2} MB, {:.1}% of each compressed alone; at most 10%: {}",
        format!("{SNAPSHOTS} snapshots of the built-in set"),
        size / 1e6,
        100.0 * size / alone,
        verdict(size <= alone / 10.0),
    );
    let show = bench::median(30, || project.command("collectd show s0 --json"));
    let met = verdict(show < Duration::from_millis(20));
    println!(
        "{:<46} {show:>9.2?}; under 20ms: {met}",
        "collectd show, the last of a group"
    );
}

fn memory() {
    let row = |n: u64| {
        format!(
            "{{\"id\": {n}, \"hash\": \"{:x}\"}},\n",
            n.wrapping_mul(0x9e37_79b9_7f4a_7c15)
        )
    };
    let rows = String::from_iter((0..500_000).map(row));
    let json = format!("[{rows} \"a-secret-that-is-in-the-output\"]");
    let body = json.clone();
    let app =
        App::start(move |_| Reply::ok(body.clone()).header("content-type", "application/json"));
    let (command, url) = ("command = 'cat output'", &*format!("url = '{}'", app.url()));

    let peak = |source: &str, output: &[u8]| {
        let project = project("", 1, |_| format!("{source}\nmax_output = '64MiB'"));
        let project = project.env("API_TOKEN", "a-secret-that-is-in-the-output");
        project.write("output", output);
        let peak = || bench::peak_megabytes(project.command("collectd now")).unwrap_or(f64::NAN);
        // The first makes a keyframe, and the second is compressed against it.
        peak().max(peak())
    };
    let idle = peak(command, b"1");
    for (kind, source, output) in [
        ("JSON with a secret", command, json.as_bytes()),
        ("text", command, rows.as_bytes()),
        ("not UTF-8", command, &[b"\xe9", rows.as_bytes()].concat()),
        ("a url's JSON", url, json.as_bytes()),
    ] {
        let more = peak(source, output) - idle;
        let size = output.len() as f64 / 1e6;
        println!(
            "{:<46} {more:>6.1} MB more for {size:.1} MB; under twice: {}",
            format!("memory, {kind}"),
            verdict(more < 2.0 * size),
        );
    }
}
