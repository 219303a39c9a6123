//! Each job's own ping, and the URL shapes of the monitoring services.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use timewindow_tests::{App, Project, Reply};

use crate::alerts::Switch;

fn project(site: &Switch, monitor: &App, config: &str) -> Project {
    let config = format!("mirror = false\n{}", config.replace("URL", monitor.url()));
    Project::new(&[("dispatch.toml", &config)])
        .env("CRON_BASE_URL", site.app.url())
        .env("CRON_SECRET", "s3cr3t-Pq12-token-Lm34")
}

/// The requests since this was last asked, without the parameters that vary.
fn pinged(monitor: &App) -> Vec<String> {
    let varies = ["rid=", "series=", "check_in_id=", "msg="];
    let calls = monitor.take_calls().into_iter().map(|call| {
        let parts = call.path.split(['?', '&']);
        let parts = parts.filter(|part| !varies.iter().any(|key| part.starts_with(key)));
        format!("{} {}", call.method, Vec::from_iter(parts).join(" "))
    });
    calls.collect()
}

#[test]
fn each_service_hears_a_failure_in_its_own_words_from_a_file_and_from_a_job() {
    let kuma = [
        "",
        "GET /api/push/t status=up",
        "GET /api/push/t status=down",
    ];
    let cronitor = [
        "GET /p/k/m state=run",
        "GET /p/k/m state=complete",
        "GET /p/k/m state=fail",
    ];
    let sentry =
        ["in_progress", "ok", "error"].map(|word| format!("GET /api/0/cron/m/k/ status={word}"));
    let sentry = sentry.each_ref().map(String::as_str);
    for (url, [start, success, failure]) in [
        ("'URL/k'", ["POST /k/start", "POST /k", "POST /k/1"]),
        ("'URL/api/push/t'", kuma),
        ("'URL/api/push/t?status=up&msg=OK'", kuma),
        ("'URL/p/k/m'", cronitor),
        ("'URL/p/k/m?state=complete'", cronitor),
        ("'URL/api/0/cron/m/k/'", sentry),
        ("'URL/api/0/cron/m/k/?status=ok'", sentry),
        (
            "{ start = 'URL/a', success = 'URL/b', failure = 'URL/c' }",
            ["POST /a", "POST /b", "POST /c"],
        ),
        ("{ success = 'URL/b' }", ["", "POST /b", ""]),
    ] {
        for key in ["ping_url", "routes.'/a'.ping_url"] {
            let (site, monitor) = (Switch::new(200), App::ok());
            let config = format!("{key} = {url}\nroutes.'/a'.schedule = '* * * * *'");
            let project = project(&site, &monitor, &config);
            for (time, code, end) in [("10:00", 0, success), ("10:01", 1, failure)] {
                project
                    .run(&format!("dispatch --at 2025-06-06T{time}Z"))
                    .exits(code);
                let mut expected = vec![start, end];
                expected.retain(|ping| !ping.is_empty());
                assert_eq!(pinged(&monitor), expected, "{config}");
                site.set(500);
            }
        }
    }
}

#[test]
fn a_table_that_would_hide_a_failure_is_refused() {
    for (table, code) in [
        ("failure = 'URL/api/push/t?status=down'", 0),
        ("failure = 'URL/api/push/t?status=up'", 2),
        ("failure = 'URL/p/k/m'", 2),
        ("success = 'URL/a', failure = 'URL/a'", 2),
        ("success = 'URL/a', fail = 'URL/b'", 2),
        ("start = 'URL/a'", 2),
    ] {
        let config = format!("ping_url = {{ {table} }}\nroutes.'/a' = '* * * * *'");
        let project = project(&Switch::new(200), &App::ok(), &config);
        project.run("dispatch check").exits(code);
    }
}

#[test]
fn a_jobs_ping_stays_red_while_it_has_a_lost_firing() {
    let (site, monitor) = (Switch::new(500), App::ok());
    let config = "[routes.'/a']\nschedule = '0 2 * * *'\ncatch_up = 'each'\nping_url = 'URL/k'";
    let project = project(&site, &monitor, config);
    project.run("dispatch --at 2025-06-06T02:01Z").exits(1);
    site.set(200);
    project.run("dispatch --at 2025-06-06T12:00Z").exits(0);
    project.run("dispatch --at 2025-06-07T02:01Z").exits(0);
    assert_eq!(pinged(&monitor), ["POST /k/start", "POST /k/1"].repeat(2));
}

#[test]
fn many_jobs_pings_share_few_connections() {
    let (open, most) = (AtomicUsize::new(0), Arc::new(AtomicUsize::new(0)));
    let seen = Arc::clone(&most);
    let monitor = App::start(move |_| {
        seen.fetch_max(open.fetch_add(1, SeqCst) + 1, SeqCst);
        std::thread::sleep(Duration::from_millis(100));
        open.fetch_sub(1, SeqCst);
        Reply::ok("ok")
    });
    let route = |n| format!("routes.'/{n}' = {{ schedule = '* * * * *', ping_url = 'URL/{n}' }}\n");
    let (site, config) = (Switch::new(200), String::from_iter((0..200).map(route)));
    project(&site, &monitor, &config).run("dispatch").exits(0);
    let ends = pinged(&monitor)
        .into_iter()
        .filter(|ping| !ping.ends_with("/start"));
    assert_eq!(ends.count(), 200);
    assert!(most.load(SeqCst) <= 64);
}
