//! What a watch tells its monitors across restarts and reloads.

use std::time::Duration;

use timewindow_tests::{App, Call, Project, Reply, Running, Signal, wait_until};

const HELD: &str =
    "command = 'touch started; until [ -e go ]; do sleep 0.02; done; test ! -e fails'";

fn bundle(monitor: &App, config: &str) -> Project {
    let config = format!("ping_url = 'URL/all'\nnotify.command = 'cat >> alerts'\n{config}");
    Project::new(&[("bundle.toml", &config.replace("URL", monitor.url()))])
}

/// Starts a watch, and waits until its section has.
fn watch(project: &Project) -> Running {
    _ = std::fs::remove_file(project.path("started"));
    let watch = project.command("bundle watch").spawn();
    wait_until("it runs", || project.path("started").exists());
    watch
}

fn kill(watch: Running) {
    watch.signal(Signal::KILL);
    watch.wait();
}

fn reload(project: &Project, watch: &mut Running, file: &str, (old, new): (&str, &str)) {
    project.write(file, project.read(file).replace(old, new));
    watch.signal(Signal::HUP);
    watch.wait_for("reloaded");
}

/// The paths of the next two pings.
fn next_pings(monitor: &App) -> Vec<String> {
    monitor.take_calls();
    wait_until("two pings come", || 2 <= monitor.calls().len());
    let calls = monitor.calls().into_iter().take(2);
    calls.map(|call| call.path).collect()
}

#[test]
fn it_reports_a_failure_from_before_its_start_for_as_long_as_the_retry_takes() {
    let monitor = App::ok();
    let config = format!("tick = '200ms'\n[sections.a]\n{HELD}\ninterval = '1h'");
    let project = bundle(&monitor, &config);
    // First its runner has died, and then it is also on record as failing.
    for _ in 0..2 {
        kill(watch(&project));
        let watch = watch(&project);
        assert_eq!(next_pings(&monitor), ["/all/1"; 2]);
        kill(watch);
    }
    project.write("go", "");
    let _watch = watch(&project);
    wait_until("it is green", || next_pings(&monitor) == ["/all"; 2]);
}

#[test]
fn it_does_not_answer_for_a_section_that_it_skips() {
    let monitor = App::ok();
    let sections = "[sections]\na.command = 'false'\nb.command = 'true'";
    let project = bundle(&monitor, &format!("tick = '200ms'\n{sections}"));
    project.run("bundle run").exits(1);
    let watch = project.command("bundle watch").env("BUNDLE_SKIP", "a");
    let _watch = watch.spawn();
    assert_eq!(next_pings(&monitor), ["/all"; 2]);
}

#[test]
fn a_section_that_stays_up_is_well_again_once_its_failure_is_a_tick_old() {
    let monitor = App::ok();
    let section = format!("[sections.a]\n{HELD}\nschedule = '@reboot'\ntimeout = 'none'");
    let project = bundle(&monitor, &format!("tick = '1h'\n{section}"));
    kill(watch(&project));
    let mut watch = watch(&project);
    wait_until("it alerts", || project.read("alerts").contains("failing"));
    project.run("bundle status").exits(1);
    reload(&project, &mut watch, "bundle.toml", ("1h", "200ms"));
    wait_until("it recovers", || {
        project.read("alerts").contains("recovered")
    });
    wait_until("it is green", || next_pings(&monitor) == ["/all"; 2]);
    let status = project.run("bundle status --json").json();
    assert_eq!(status["sections"][0]["state"], "fresh");
}

#[test]
fn a_reload_that_shortens_the_tick_brings_the_pings_closer() {
    let monitor = App::ok();
    let project = bundle(&monitor, &format!("tick = '1h'\n[sections.a]\n{HELD}"));
    let mut watch = watch(&project);
    wait_until("it pings", || !monitor.calls().is_empty());
    reload(&project, &mut watch, "bundle.toml", ("1h", "200ms"));
    assert_eq!(next_pings(&monitor), ["/all"; 2]);
}

#[test]
fn a_run_ends_at_the_monitor_that_heard_of_its_start() {
    for edit in [("1h", "2h"), ("/own", "/other")] {
        let monitor = App::ok();
        let config = format!("[sections.a]\n{HELD}\ninterval = '1h'\nping_url = 'URL/own'");
        let project = bundle(&monitor, &config);
        let mut watch = watch(&project);
        let own = |count| {
            let is_own = |call: &Call| !call.path.starts_with("/all");
            let own = || monitor.calls().into_iter().filter(is_own);
            wait_until("it pings", || own().count() == count);
            own().next_back().unwrap().path
        };
        let start = own(1);
        reload(&project, &mut watch, "bundle.toml", edit);
        project.write("go", "");
        assert_eq!(own(2), start.replace("/start", ""));
    }
}

#[test]
fn a_failing_route_that_gets_an_id_during_its_call_has_not_recovered() {
    let (monitor, site) = (
        App::ok(),
        App::start(|call| match call.earlier {
            0 => Reply::status(500),
            _ => Reply::status(500).after(Duration::from_mins(5)),
        }),
    );
    let config = format!(
        "mirror = false\ntick = '200ms'\nbackoff = '1ms'\nping_url = '{}/all'\nnotify.command = 'cat >> alerts'
        [routes.'/a']\nschedule = '@every 1s'",
        monitor.url()
    );
    let project = Project::new(&[("dispatch.toml", &config)])
        .env("CRON_BASE_URL", site.url())
        .env("CRON_SECRET", "s3cr3t-Pq12-token-Lm34");
    let mut watch = project.command("dispatch watch").spawn();
    wait_until("it alerts, and calls again", || {
        project.read("alerts").contains("failing") && site.calls().len() == 2
    });
    reload(
        &project,
        &mut watch,
        "dispatch.toml",
        ("schedule", "id = 'b'\nschedule"),
    );
    // Alerts are gathered for a second.
    for _ in 0..5 {
        assert_eq!(next_pings(&monitor), ["/all/1"; 2]);
    }
    assert_eq!(project.read("alerts").lines().count(), 1);
}
