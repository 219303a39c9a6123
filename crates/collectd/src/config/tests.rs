//! What sources inherit, and what is refused.

use super::*;

fn parse(text: &str) -> Result<Config, Problems> {
    let read = |table: &mut Table| Config::read(table, &Args::default(), None, None);
    config::parse("/etc/app/stats.toml".as_ref(), text, read).map(|loaded| loaded.config)
}

#[test]
fn the_defaults() {
    let config = parse("sources.a.command = 'true'").unwrap();
    assert_eq!(config.listen.0.to_string(), "127.0.0.1:8081");
    assert_eq!(
        config.data,
        Path::new("/etc/app/.timewindow/stats.snapshots.db")
    );
    assert_eq!(
        config.retention,
        Retention {
            age: Duration::from_secs(30 * 86_400),
            good: 12,
            bytes: 1 << 30
        }
    );
    assert_eq!(config.concurrency.get(), 256);
    assert_eq!(config.sources[0].limits.timeout, Duration::from_secs(60));
    assert_eq!(
        config.sources[0].cadence.describe(),
        "at start, then every 5m"
    );
}

#[test]
fn a_source_with_its_own_cadence_inherits_the_zone_and_no_jitter() {
    let top = "schedule = '0 2 * * *'\nschedule_timezone = 'Asia/Tokyo'\nschedule_jitter = '5m'\npoll_interval = 0";
    for (own, described) in [
        ("", "at 02:00 every day (Asia/Tokyo), up to 5m later"),
        ("schedule = '0 3 * * *'", "at 03:00 every day (Asia/Tokyo)"),
        (
            "schedule = '0 3 * * *'\nschedule_jitter = '1m'",
            "at 03:00 every day (Asia/Tokyo), up to 1m later",
        ),
        (
            "schedule_timezone = 'UTC'",
            "at 02:00 every day (UTC), up to 5m later",
        ),
        ("schedule_jitter = 0", "at 02:00 every day (Asia/Tokyo)"),
        ("poll_interval = '1m'", "at start, then every 1m"),
    ] {
        let config = parse(&format!("{top}\n[sources.a]\ncommand = 'true'\n{own}")).unwrap();
        assert_eq!(config.sources[0].cadence.describe(), described);
    }
}

#[test]
fn each_limit_passes_at_its_edge_and_is_refused_past_it() {
    for (passes, refused, cause) in [
        (
            "schedule = '@hourly'\nschedule_jitter = '1h'",
            "schedule = '@hourly'\nschedule_jitter = '1h1ms'",
            "at most 1h",
        ),
        (
            "poll_interval = '1ms'",
            "poll_interval = 0",
            "no `schedule`",
        ),
        (
            "schedule = '@daily'\npoll_interval = 0",
            "schedule = '@daily'\npoll_interval = 5",
            "unit",
        ),
        (
            "max_output = '256MiB'",
            "max_output = '268435457B'",
            "at most",
        ),
        ("max_size = ' 1.5 gb '", "max_size = 500", "a unit"),
        ("max_size = '1B'", "max_size = '0MB'", "positive"),
        (
            "listen = 'LOCALHOST:1'",
            "listen = 8081",
            "address and port",
        ),
        ("retention = '1ms'", "retention = 0", "longer than 0"),
    ] {
        let with_source = |top| parse(&format!("{top}\nsources.a.command = 'true'"));
        with_source(passes).unwrap();
        let problems = with_source(refused).unwrap_err().to_string();
        assert!(problems.contains(cause), "{refused}: {problems}");
    }
}

#[test]
fn every_problem_is_listed_at_once_and_no_password_is() {
    let problems = parse(
        "schedule = '0 25 * * *'
         schedule_timezone = 'Mars/Olympus'
         [sources.nothing]
         [sources.both]
         command = 'true'
         url = 'https://example.com'
         [sources.web]
         url = 'ftp://me:hunter2@example.com'
         queries = { a = 'SELECT 1' }
         [sources.db]
         postgres = 'host=db password=hunter2 sslmode=on'
         queries = {}
         timout = '5s'
         [sources.' padded']
         command = 'true'",
    )
    .unwrap_err();
    let lines = Vec::from_iter(
        problems
            .as_slice()
            .iter()
            .filter_map(|problem| problem.line),
    );
    assert_eq!(lines, [1, 2, 3, 4, 8, 9, 11, 12, 13, 14], "{problems}");
    assert!(!format!("{problems:?}").contains("hunter2"));
    assert!(
        parse("schedule = '@daily'")
            .unwrap_err()
            .to_string()
            .contains("no sources")
    );
}
