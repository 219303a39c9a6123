//! `cargo xtask demo`: the real commands on the examples, each catching the fault that it exists for.
//! Every claim that it prints is asserted, so it runs as a test too.

use std::thread;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use timewindow_tests::{App, Output, Project, Run, Signal, wait_until};

fn main() {
    a_late_tick();
    a_restart();
    a_starved_bundle();
    println!("\nEach fault was caught. To try your own, start from examples/.");
}

fn a_late_tick() {
    heading("dispatch: the host starts a five-minute tick 187 minutes late");
    let app = App::ok();
    let project = Project::example("dispatch")
        .env("CRON_BASE_URL", app.url())
        .env("CRON_SECRET", "demo-secret");
    let on_time: Timestamp = "2026-06-01T09:01:00Z".parse().unwrap();
    project.run(&format!("dispatch --at {on_time}")).exits(0);
    app.take_calls();

    let late = format!("dispatch --at {}", on_time + SignedDuration::from_mins(187));
    println!("The last tick ran at {on_time}.");
    show(&late, project.command(&late)).exits(0);
    let calls = app.take_calls();
    assert!(calls.iter().all(|call| call.earlier <= 1));
    assert!(calls.iter().any(|call| call.path.ends_with("sync-crm")));
    assert!(
        !calls
            .iter()
            .any(|call| call.path.ends_with("trial-reminders"))
    );
    println!(
        "{} routes were called, once each. Vercel's 11:00 route was left to Vercel.",
        calls.len()
    );

    show(&late, project.command(&late)).exits(0);
    assert!(app.calls().is_empty());
    println!("The same tick again sends nothing.");
}

fn a_restart() {
    heading("collectd: the daemon is restarted between two slots");
    let project = Project::example("collectd");
    for start in 1..=2 {
        let before = snapshots(&project).len();
        println!(
            "$ collectd run    # start {start}, at {:.3}",
            Timestamp::now()
        );
        let daemon = project.command("collectd run").spawn();
        wait_until("a slot is collected", || before < snapshots(&project).len());
        daemon.signal(Signal::TERM);
        daemon.wait().exits(0);
        thread::sleep(Duration::from_millis(700));
    }
    for snapshot in snapshots(&project) {
        let [source, slot, started] =
            ["source", "slot", "started_at"].map(|key| snapshot[key].as_str().unwrap());
        println!("  {source}: slot {slot}, started {started}");
        assert_eq!(
            (
                source,
                slot.parse::<Timestamp>().unwrap().as_millisecond() % 2000
            ),
            ("clock", 0)
        );
    }
    println!("`@every 2s` stayed on even seconds, and neither start collected the 02:00 sources.");
}

fn a_starved_bundle() {
    heading("bundle: a section's timeout is raised past what the budget can ever admit");
    let project = Project::example("bundle");
    let config = project.read("bundle.toml");
    project.write("bundle.toml", config.replace("\"240s\"", "\"600s\""));
    show("bundle run", project.command("bundle run"))
        .exits(2)
        .says("545s");
    assert!(!project.path(".timewindow").exists());
    println!(
        "It is refused before anything starts, not deferred for ever under exit 0. With 545s:"
    );

    project.write("bundle.toml", config.replace("\"240s\"", "\"545s\""));
    show("bundle run", project.command("bundle run"))
        .exits(0)
        .says("deferred:0 failed:0");
}

/// Those of the source `clock`, and any that a start wrongly set off.
fn snapshots(project: &Project) -> Vec<Value> {
    let exported = project.run("collectd export").stdout;
    let all = exported
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap());
    all.filter(|snapshot| snapshot["source"] == "clock" || snapshot["trigger"] != "schedule")
        .collect()
}

fn heading(text: &str) {
    println!("\n== {text}\n");
}

fn show(line: &str, run: Run) -> Output {
    let output = run.output();
    println!("$ {line}");
    for printed in output
        .stderr
        .lines()
        .chain(output.stdout.lines())
        .filter(|line| !line.is_empty())
    {
        println!("  {printed}");
    }
    println!("  ({})", output.status);
    output
}
