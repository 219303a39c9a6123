//! A watch that finds no tick on record: after cron, or after a restart that took its state.

use jiff::{SignedDuration, Timestamp};
use timewindow_tests::{App, Project, Redis, Reply, Signal, wait_until};

/// In both tools, jobs that fired two minutes ago: one daily, and two twice a day.
fn project(app: &App, top: &str) -> Project {
    let slot = Timestamp::now() - SignedDuration::from_mins(2);
    let other = slot + SignedDuration::from_hours(12);
    let daily = slot.strftime("%M %H * * *").to_string();
    let twice = format!("{},{} * * *", slot.strftime("%M %H"), other.strftime("%H"));
    let (mut bundle, mut dispatch) = (format!("{top}\n"), format!("{top}\nmirror = false\n"));
    for (name, schedule, attempts) in [
        ("daily", &daily, 1),
        ("once", &twice, 1),
        ("sweep", &twice, 3),
    ] {
        let keys = format!("schedule = '{schedule}'\nattempts = {attempts}\n");
        bundle += &format!("[sections.'/{name}']\ncommand = 'true'\n{keys}");
        dispatch += &format!("[routes.'/{name}']\n{keys}");
    }
    Project::new(&[("bundle.toml", &bundle), ("dispatch.toml", &dispatch)])
        .env("CRON_BASE_URL", app.url())
        .env("CRON_SECRET", "s3cr3t-Zq81-token-Xw47")
}

/// Such as `/daily ok`, sorted.
fn history(project: &Project, tool: &str) -> Vec<String> {
    let history = project.run(&format!("{tool} history --json")).json();
    let rows = history["runs"].as_array().into_iter().flatten();
    let rows = rows.map(|row| format!("{} {}", row["job"], row["outcome"]).replace('"', ""));
    let mut rows = Vec::from_iter(rows);
    rows.sort();
    rows
}

#[test]
fn it_repeats_only_what_may_be_repeated_and_hides_no_daily_firing() {
    let app = App::start(|_| Reply::ok("ok"));
    for (tool, on_ci) in [("bundle", ""), ("bundle", "true"), ("dispatch", "true")] {
        let project = project(&app, "").env("CI", on_ci);
        let watch = project.command(&format!("{tool} watch")).spawn();
        wait_until("the sweep has run", || {
            history(&project, tool).contains(&"/sweep ok".to_owned())
        });
        watch.signal(Signal::TERM);
        watch.wait().exits(0);
        let expected = ["/daily uncertain", "/once skipped", "/sweep ok"];
        assert_eq!(history(&project, tool), expected, "{tool}");
        project.run(&format!("{tool} status")).exits(1);
        project.run(&format!("{tool} retry")).exits(0);
        project.run(&format!("{tool} status")).exits(0);
    }
}

#[test]
fn on_state_that_lasts_dispatch_owes_the_last_tick() {
    // A file would not last if these tests ran in a container.
    let Some(redis) = Redis::start() else { return };
    let app = App::start(|_| Reply::ok("ok"));
    let project = project(&app, &format!("state = '{}'", redis.url()));
    let _watch = project.command("dispatch watch").spawn();
    wait_until("all three have run", || {
        history(&project, "dispatch") == ["/daily ok", "/once ok", "/sweep ok"]
    });
}

#[test]
fn with_a_time_limit_and_no_memory_it_leaves_out_what_the_one_before_covered() {
    let config =
        "state = 'none'\ntick = '1s'\n[routes.'/a']\nschedule = '@every 100ms'\ncatch_up = 'each'";
    let app = App::start(|_| Reply::ok("ok"));
    let project = project(&app, "");
    project.write("dispatch.toml", config);
    let began = Timestamp::now();
    project.run("dispatch watch --for 1s").exits(0);
    for call in app.calls() {
        assert!(began <= call.header("x-cron-slot").parse().unwrap());
    }
}

#[test]
fn with_a_time_limit_and_no_memory_a_schedule_needs_a_tick() {
    let app = App::start(|_| Reply::ok("ok"));
    for (top, code, ran) in [("", 1, 0), ("tick = '5m'", 0, 3)] {
        let watch = project(&app, top).run("bundle watch --for 0s --state none --json");
        assert_eq!(watch.exits(code).json()["counts"]["ran"], ran);
    }
}
