//! Two weeks of ticks as late as GitHub's, on the 27 routes of the example.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp, tz::Offset};
use timewindow_tests::{App, Project, Reply};

use crate::rig::{Rig, at, routes, slot};

const FAILING: &str = "/api/cron/reconcile-payouts";

/// The firings in `(since, until]`, by a scan of every minute.
fn scan(schedule: &str, since: Timestamp, until: Timestamp) -> Vec<Timestamp> {
    let matches = |field: &str, value: i8| match field.strip_prefix("*/") {
        Some(step) => value % step.parse::<i8>().unwrap() == 0,
        None => field == "*" || field.split(',').any(|one| one.parse() == Ok(value)),
    };
    let fields = Vec::from_iter(schedule.split(' '));
    assert_eq!(fields[2..], ["*"; 3]);
    let minutes = since.as_second() / 60 + 1..=until.as_second() / 60;
    let fires = |&at: &Timestamp| {
        let time = Offset::UTC.to_datetime(at);
        matches(fields[0], time.minute()) && matches(fields[1], time.hour())
    };
    minutes
        .map(|minute| Timestamp::from_second(minute * 60).unwrap())
        .filter(fires)
        .collect()
}

/// Each route of the example, with its schedule and whether Vercel fires it.
fn example_routes() -> Vec<(String, String, bool)> {
    let output = Project::example("dispatch")
        .run("dispatch check --json")
        .exits(0);
    let text = |value: &serde_json::Value| value.as_str().unwrap().to_owned();
    let route = |route: &serde_json::Value| {
        (
            text(&route["route"]),
            text(&route["schedules"][0]),
            route["mirrored"] == "all",
        )
    };
    routes(&output).iter().map(route).collect()
}

#[test]
fn the_example_has_the_production_schedules() {
    let row =
        |(_, schedule, mirrored)| format!("{schedule}\t{}", if mirrored { "yes" } else { "no" });
    let mut example = Vec::from_iter(example_routes().into_iter().map(row));
    let mut production = Vec::from_iter(include_str!("schedules.tsv").lines().skip(1));
    example.sort();
    production.sort_unstable();
    assert_eq!(example, production);
}

#[test]
fn one_failing_route_makes_no_other_lose_or_repeat_a_firing() {
    let app = App::start(|call| Reply::status(if call.path == FAILING { 500 } else { 200 }));
    let rig = Rig::of(Project::example("dispatch"), app);
    let ours = Vec::from_iter(
        example_routes()
            .into_iter()
            .filter(|(route, _, mirrored)| !mirrored && route != FAILING),
    );
    let mut rng = fastrand::Rng::with_seed(4);
    let mut failed_calls = BTreeMap::<Timestamp, u32>::new();

    let (mut previous, mut now) = (at("01T00:02"), at("01T00:07"));
    while now < at("15T00:07") {
        let output = rig.project.run(&format!("dispatch --json --at {now}"));
        let entries = routes(&output);
        let (failing, healthy): (Vec<_>, Vec<_>) = rig
            .app
            .take_calls()
            .into_iter()
            .partition(|call| call.path == FAILING);

        let mut expected = Vec::new();
        for (route, schedule, _) in &ours {
            let firings = scan(schedule, previous, now);
            let entry = entries
                .iter()
                .find(|entry| entry["route"] == **route)
                .unwrap();
            assert_eq!(entry["delivered"], firings.len(), "{route} at {now}");
            expected.extend(firings.last().map(|&slot| (route.clone(), slot)));
        }
        let mut sent = Vec::from_iter(healthy.iter().map(|call| (call.path.clone(), slot(call))));
        sent.sort();
        expected.sort();
        assert_eq!(sent, expected, "at {now}");

        output.exits(i32::from(!failing.is_empty()));
        failing
            .iter()
            .for_each(|call| *failed_calls.entry(slot(call)).or_default() += 1);
        (previous, now) = (
            now,
            now + SignedDuration::from_secs(rng.i64(104 * 60..=396 * 60)),
        );
    }
    assert!(
        failed_calls
            .keys()
            .eq(&scan("30 6,18 * * *", at("01T00:02"), previous))
    );
    assert_eq!(failed_calls.values().max(), Some(&3));
}
