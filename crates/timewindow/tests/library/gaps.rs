//! Shortest and longest gaps, against listing the firings.

use std::time::Duration;

use proptest::prelude::*;
use timewindow::{Gaps, Schedule, Timestamp, Zone};

use crate::support::*;

/// The extremes of the gaps that start in `from..to`.
fn listed(schedule: &Schedule, from: Timestamp, to: Timestamp) -> Gaps {
    let mut firings = schedule.firings_after(from - NANO);
    let mut last = firings.next().unwrap();
    let mut gaps = Gaps {
        shortest: Duration::MAX,
        longest: Duration::ZERO,
    };
    while last < to {
        let next = firings.next().unwrap();
        let gap = secs(next.as_second().abs_diff(last.as_second()));
        (gaps, last) = (
            Gaps {
                shortest: gaps.shortest.min(gap),
                longest: gaps.longest.max(gap),
            },
            next,
        );
    }
    gaps
}

#[test]
fn known_gaps_are_right() {
    let cases = [
        ("* * * * *", mins(1), mins(1)),
        ("*/50 20 * * *", mins(50), hours(23) + mins(10)),
        ("0 9,15,21 * * *", hours(6), hours(12)),
        ("10,55 1,2,22 * * *", mins(15), hours(19) + mins(15)),
        ("0 9 * * MON-FRI", days(1), days(3)),
        ("0 0 1-31 * MON", days(1), days(1)),
        ("0 0 1 * *", days(28), days(31)),
        ("0 0 31 * *", days(31), days(61)),
        ("@yearly", days(365), days(366)),
        // 2100 is no leap year.
        ("0 0 29 2 *", days(1461), days(2921)),
        ("0 0 * 2 1#5", days(4382), days(14_609)),
        ("TZ=Europe/Berlin @every 90s", secs(90), secs(90)),
        ("TZ=Europe/Berlin 0 12 * * *", hours(23), hours(25)),
        ("TZ=Europe/Berlin */5 * * * *", mins(5), mins(5)),
        (
            "TZ=Europe/Berlin */20 2 * * *",
            mins(20),
            hours(46) + mins(20),
        ),
        (
            "TZ=America/New_York 30 2 * * *",
            hours(23) + mins(30),
            hours(25),
        ),
        ("TZ=America/New_York 1 2,3 * * *", mins(1), hours(24)),
        ("TZ=Australia/Lord_Howe 0 * * * *", hours(1), mins(90)),
        // Each gap holds a change, so neither nominal length ever occurs.
        (
            "TZ=Australia/Sydney 0 0 1 5,12 *",
            days(151) + hours(1),
            days(214) - hours(1),
        ),
        ("TZ=America/New_York 0 0 29 2 *", days(1461), days(2921)),
        // The day that Samoa skipped, and its summer time, are history.
        ("TZ=Pacific/Apia 0 12 * * *", days(1), days(1)),
    ];
    for (expression, shortest, longest) in cases {
        let schedule = schedule(expression);
        assert_eq!(
            (schedule.shortest_gap(), schedule.longest_gap()),
            (shortest, longest),
            "{expression}"
        );
    }
}

#[test]
fn gaps_with_clock_changes_match_the_listed_firings() {
    let expressions = [
        "TZ=America/New_York 30 2,3,9 * 3 0#2",
        "TZ=America/New_York 10,20 2,23 * 3 0#2",
        "TZ=America/New_York 0 0,6,7 * 3,11 0#1,0#2",
        "TZ=America/New_York 50 2 * * *",
        "TZ=America/New_York 0 1,15 1,2 1 *",
        "TZ=America/New_York 0 0,2 * 11 0#1",
        "TZ=Europe/London 0 0,12 * 3,10 0L",
        "TZ=Europe/London 0 0,23 * 3,10 0L,6L",
        "TZ=Europe/London */30 1 25 3 *",
        "TZ=America/Santiago 0,5 0,23 1-8 4,9 *",
        "TZ=Australia/Sydney 0,1 5,20 1 5,12 *",
        "TZ=Africa/Casablanca 30 2 * * 0",
    ];
    for expression in expressions {
        let schedule = schedule(expression);
        assert_eq!(
            schedule.gaps(),
            listed(&schedule, at("2025-01-01T00:00Z"), at("2055-01-01T00:00Z")),
            "{expression}"
        );
    }
}

#[test]
fn sub_daily_means_more_than_one_time_of_day() {
    for expression in [
        "0 6,18 * * *",
        "0,1 0 1 1 *",
        "@hourly",
        "@every 23h59m59.999s",
    ] {
        assert!(schedule(expression).is_sub_daily(), "{expression}");
    }
    for expression in ["0 6 * * *", "*/60 */24 * * *", "@weekly", "@every 24h"] {
        assert!(!schedule(expression).is_sub_daily(), "{expression}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(24))]

    #[test]
    fn nominal_gaps_within_days_match_the_listed_firings(expression in daily_expressions(), zone in awkward_zones()) {
        let listed = listed(&schedule(&expression), at("2026-01-01T00:00Z"), at("2026-01-02T00:00Z"));
        prop_assert_eq!(Schedule::parse(&expression, &zone).unwrap().nominal_gaps(), listed);
    }

    #[test]
    fn nominal_gaps_between_dates_match_the_listed_firings(dates in date_fields()) {
        let Some(schedule) = firing_schedule(&format!("0 0 {dates}"), &Zone::utc()) else { return Ok(()) };
        // Forty years around a century with no leap day hold every pair of years; rare dates need all 400.
        let usual = listed(&schedule, at("2070-01-01T00:00Z"), at("2110-01-01T00:00Z"));
        let rare = || listed(&schedule, at("2000-01-01T00:00Z"), at("2400-01-01T00:00Z"));
        prop_assert_eq!(schedule.gaps(), if usual.longest < days(365) { usual } else { rare() });
    }

    #[test]
    fn real_gaps_match_the_listed_firings(minute in 0..60, hours in [0..4, 0..24], dates in date_fields(), zone in awkward_zones()) {
        let expression = format!("{minute} {},{} {dates}", hours[0], hours[1]);
        let Some(schedule) = firing_schedule(&expression, &zone) else { return Ok(()) };
        let until = if schedule.nominal_gaps().longest < days(365) { "2055-01-01T00:00Z" } else { "2465-01-01T00:00Z" };
        prop_assert_eq!(schedule.gaps(), listed(&schedule, at("2025-01-01T00:00Z"), at(until)));
    }
}
