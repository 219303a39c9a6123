//! Every view of a schedule against the minute-by-minute scan, against croner, and against each other.

use std::collections::HashSet;
use std::time::Duration;

use croner::parser::CronParser;
use jiff::tz::TimeZone;
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use timewindow::{Schedule, Timestamp, Window, Zone};

use crate::oracle::{Oracle, Scan};
use crate::support::*;

/// Checks all four queries over `window`, and from a nanosecond and a second either side of each probe.
fn check(expression: &str, zone: &Zone, scan: &Scan, window: Window, probes: &[Timestamp]) {
    let expected = Oracle::new(expression).firings(scan);
    let Some(schedule) = firing_schedule(expression, zone) else {
        return;
    };
    assert_eq!(
        schedule.firings(window).collect::<Vec<_>>(),
        expected,
        "{schedule} over {window}"
    );
    assert!(
        schedule
            .firings(window)
            .rev()
            .eq(expected.iter().rev().copied()),
        "{schedule} back over {window}"
    );
    assert_eq!(
        schedule.count(window),
        expected.len() as u64,
        "{schedule} over {window}"
    );

    let around = |&probe: &Timestamp| {
        [
            probe.checked_sub(secs(1)),
            probe.checked_sub(NANO),
            Ok(probe),
            probe.checked_add(secs(1)),
        ]
    };
    for probe in probes
        .iter()
        .chain(expected.first())
        .flat_map(around)
        .flatten()
        .filter(|&probe| window.contains(probe))
    {
        let (before, after) =
            expected.split_at(expected.partition_point(|&firing| firing <= probe));
        let inside = |firing: Option<Timestamp>| firing.filter(|&firing| window.contains(firing));
        assert_eq!(
            inside(schedule.next_after(probe)),
            after.first().copied(),
            "{schedule} after {probe}"
        );
        assert_eq!(
            inside(schedule.last_at_or_before(probe)),
            before.last().copied(),
            "{schedule} before {probe}"
        );
        assert_eq!(
            schedule.count(Window::new(window.since(), probe)),
            before.len() as u64,
            "{schedule} to {probe}"
        );
        assert_eq!(
            schedule.count(Window::new(probe, window.until())),
            after.len() as u64,
            "{schedule} from {probe}"
        );
    }
}

/// The clock changes of a zone up to 2040, each with its shift in seconds.
fn changes(zone: &Zone) -> Vec<(Timestamp, i32)> {
    let (zone, end) = (zone.time_zone(), at("2040-01-01T00:00Z"));
    let shift = |change: Timestamp| {
        zone.to_offset(change).seconds() - zone.to_offset(change - secs(1)).seconds()
    };
    let changes = zone
        .following(Timestamp::MIN)
        .map(|change| change.timestamp());
    changes
        .take_while(|&change| change < end)
        .map(|change| (change, shift(change)))
        .collect()
}

#[test]
fn every_kind_of_clock_change_in_any_zone_matches_the_scan() {
    let (mut runner, random) = (TestRunner::deterministic(), daily_expressions());
    let mut kinds = HashSet::new();
    for zone in every_zone() {
        for (change, shift) in changes(&zone) {
            let last_shown = zone.local(change - secs(1)).datetime();
            if !kinds.insert((shift, last_shown.time())) {
                continue;
            }
            let shift = secs(shift.unsigned_abs().into());
            let window = Window::new(change - mins(10), change + shift + mins(10));
            let scan = Scan::new(&zone, window);
            let (hour, day) = (zone.local(change).hour(), last_shown.day());
            let expressions = [
                format!("0-59/7 0-23 {day} * *"),
                format!("0,30 {},{hour} * * *", (last_shown.hour() + 1) % 24),
                format!("*/20 {hour} * * *"),
                random.new_tree(&mut runner).unwrap().current(),
            ];
            for expression in expressions {
                check(
                    &expression,
                    &zone,
                    &scan,
                    window,
                    &[change, change + shift / 2, change + shift],
                );
            }
        }
    }
    let shifts: HashSet<_> = kinds.iter().map(|(shift, _)| *shift).collect();
    assert!(
        [1800, -1800, 7200, 86_400, -86_400]
            .iter()
            .all(|shift| shifts.contains(shift))
    );
}

#[test]
fn every_change_of_every_zone_is_placed_to_the_second() {
    let mut seen = HashSet::new();
    for zone in every_zone() {
        let changes = changes(&zone);
        // Many names are links to one zone.
        if !seen.insert(changes.clone()) {
            continue;
        }
        for (change, _) in changes {
            for second in [change - secs(1), change] {
                // This fires within the minute only if it is read with the right offset.
                let wall = zone.local(second);
                let whole_minute = second - secs(wall.second() as u64);
                if zone.local(whole_minute).offset() == wall.offset() {
                    let expression = format!("*/60,{} {} * * *", wall.minute(), wall.hour());
                    let schedule = Schedule::parse(&expression, &zone).unwrap();
                    assert_eq!(
                        schedule.last_at_or_before(second),
                        Some(whole_minute),
                        "{schedule} at {second}"
                    );
                }
            }
        }
    }
    assert!(300 < seen.len());
}

#[test]
fn the_ends_of_time_match_the_scan_and_then_give_none() {
    let first_days = Window::new(Timestamp::MIN, Timestamp::MIN + days(2));
    let last_days = Window::new(Timestamp::MAX - days(2), Timestamp::MAX);
    for name in [
        "UTC",
        "Pacific/Kiritimati",
        "America/Adak",
        "Australia/Sydney",
    ] {
        let zone = Zone::named(name).unwrap();
        for window in [first_days, last_days] {
            let scan = Scan::new(&zone, window);
            for expression in ["*/30 * * * *", "0 12 * * *", "0 0 29 2 *", "0 9 L * 4"] {
                check(expression, &zone, &scan, window, &[window.until()]);
                let schedule = Schedule::parse(expression, &zone).unwrap();
                assert_eq!(schedule.next_after(Timestamp::MAX), None);
                assert_eq!(schedule.last_at_or_before(Timestamp::MIN), None);
            }
        }
    }
}

#[test]
fn a_long_wait_still_obeys_the_changes_at_either_end() {
    // Each fires once a year, in or beside a gap or a repeat, with a change or two in between.
    let cases = [
        ("America/New_York", "2025-03-09T07:00Z", "9 3"),
        ("America/New_York", "2025-11-02T06:00Z", "2 11"),
        ("Pacific/Auckland", "2025-09-27T14:00Z", "28 9"),
        ("Pacific/Auckland", "2025-04-05T14:00Z", "6 4"),
    ];
    for (name, change, date) in cases {
        let (zone, change) = (Zone::named(name).unwrap(), at(change));
        let window = Window::new(change - hours(4), change + hours(4));
        let scan = Scan::new(&zone, window);
        for time in ["30 1", "30 2", "30 3", "*/30 1", "*/30 2"] {
            let expression = format!("{time} {date} *");
            check(&expression, &zone, &scan, window, &[change]);
            let firings = Oracle::new(&expression).firings(&scan);
            let schedule = Schedule::parse(&expression, &zone).unwrap();
            let year = Window::new(change - days(300), change + days(300));
            assert_eq!(
                schedule.firings(year).collect::<Vec<_>>(),
                firings,
                "{schedule}"
            );
            assert!(
                schedule.firings(year).rev().eq(firings.into_iter().rev()),
                "{schedule}"
            );
        }
    }
}

#[test]
fn all_of_time_can_be_counted() {
    let leap_years = (-9999..=9999)
        .filter(|&year| jiff::civil::date(year, 1, 1).in_leap_year())
        .count();
    let always = Window::new(Timestamp::MIN, Timestamp::MAX);
    assert_eq!(
        schedule("TZ=Europe/London 0 12 29 2 *").count(always),
        leap_years as u64
    );
}

#[test]
fn month_edges_match_jiff_through_a_whole_gregorian_cycle() {
    let (first, last) = (schedule("0 0 1 * *"), schedule("0 0 L * *"));
    let midnight = |date: jiff::civil::Date| TimeZone::UTC.to_timestamp(date.into()).unwrap();
    for date in
        (1800..2200).flat_map(|year| (1..=12).map(move |month| jiff::civil::date(year, month, 1)))
    {
        assert_eq!(
            last.next_after(midnight(date)),
            Some(midnight(date.last_of_month()))
        );
        assert_eq!(
            first.last_at_or_before(midnight(date.last_of_month())),
            Some(midnight(date))
        );
    }
}

#[test]
fn the_rarest_dates_are_found_through_two_gregorian_cycles() {
    let years = (1600..2400).filter(|&year| jiff::civil::date(year, 1, 1).in_leap_year());
    let leap_days = Vec::from_iter(years.map(|year| jiff::civil::date(year, 2, 29)));
    for weekday in 0..7 {
        let schedule = schedule(&format!("0 0 29 2 +{weekday}"));
        let dates = (leap_days.iter()).filter(|it| it.weekday().to_sunday_zero_offset() == weekday);
        let midnights = dates.map(|&date| TimeZone::UTC.to_timestamp(date.into()).unwrap());
        let expected = Vec::from_iter(midnights);
        let window = Window::new(expected[0], expected[expected.len() - 1]);
        assert_eq!(Vec::from_iter(schedule.firings(window)), expected[1..]);
        assert!((schedule.firings(window).rev()).eq(expected[1..].iter().rev().copied()));
        assert_eq!(schedule.count(window), expected[1..].len() as u64);
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(48))]

    #[test]
    fn random_schedules_match_the_scan_around_any_change(
        expressions in prop::collection::vec(prop_oneof![expressions(), daily_expressions()], 4),
        zone in awkward_zones(),
        near in instants(),
        probe in 0..hours(40).as_nanos() as u64,
    ) {
        let change = zone.time_zone().following(near).next().map_or(near, |change| change.timestamp());
        let window = Window::new(change - hours(14), change + hours(26));
        let scan = Scan::new(&zone, window);
        for expression in expressions {
            check(&expression, &zone, &scan, window, &[change, window.since() + Duration::from_nanos(probe)]);
        }
    }

    #[test]
    fn dates_match_a_day_by_day_scan(dates in date_fields(), near in instants(), length in 1..800_u64) {
        let expression = format!("0 12 {dates}");
        let oracle = Oracle::new(&expression);
        let first_day = TimeZone::UTC.to_datetime(near).date();
        let noon = |date: jiff::civil::Date| TimeZone::UTC.to_timestamp(date.at(12, 0, 0, 0)).unwrap();
        let matching = first_day.series(jiff::Span::new().days(1)).skip(1).take(length as usize).filter(|&date| oracle.matches_date(date));
        let expected: Vec<_> = matching.map(noon).collect();

        let Some(schedule) = firing_schedule(&expression, &Zone::utc()) else {
            prop_assert!(expected.is_empty());
            return Ok(());
        };
        let window = Window::new(noon(first_day), noon(first_day) + days(length));
        prop_assert_eq!(schedule.count(window), expected.len() as u64);
        prop_assert!(schedule.firings(window).rev().eq(expected.iter().rev().copied()));
        prop_assert_eq!(schedule.firings(window).collect::<Vec<_>>(), expected);
    }
}

proptest! {
    #[test]
    fn next_and_previous_agree_with_croner_in_utc(expression in expressions(), second in -4_000_000_000..30_000_000_000_i64) {
        let Some(schedule) = firing_schedule(&expression, &Zone::utc()) else { return Ok(()) };
        let croner = CronParser::builder().sloppy_ranges(true).build().parse(&expression).unwrap();
        let now = Timestamp::from_second(second).unwrap().to_zoned_datetime(TimeZone::UTC);
        prop_assert_eq!(schedule.next_after(now.timestamp()), Some(croner.find_next_occurrence(&now, false).unwrap().timestamp()));
        prop_assert_eq!(schedule.last_at_or_before(now.timestamp()), Some(croner.find_previous_occurrence(&now, true).unwrap().timestamp()));
    }

    #[test]
    fn next_is_strictly_after_and_last_is_at_or_before(expression in expressions(), zone in awkward_zones(), now in instants()) {
        let Some(schedule) = firing_schedule(&expression, &zone) else { return Ok(()) };
        let (last, next) = (schedule.last_at_or_before(now).unwrap(), schedule.next_after(now).unwrap());
        prop_assert!(last <= now && now < next);
        prop_assert_eq!(schedule.next_after(last), Some(next));
        prop_assert_eq!(schedule.next_after(next - NANO), Some(next));
        prop_assert_eq!(schedule.last_at_or_before(next), Some(next));
        prop_assert_eq!(schedule.last_at_or_before(next - NANO), Some(last));
        prop_assert!(schedule.fires_at(next) && !schedule.fires_at(next - NANO) && !schedule.fires_at(next + NANO));
    }

    #[test]
    fn windows_that_abut_split_the_firings_exactly(
        expression in expressions(), zone in awkward_zones(), since in instants(), lengths in [durations(), durations()], on_a_firing: bool,
    ) {
        let Some(schedule) = firing_schedule(&expression, &zone) else { return Ok(()) };
        let middle = if on_a_firing { schedule.next_after(since + lengths[0]).unwrap() } else { since + lengths[0] };
        let until = middle + lengths[1];
        let [left, right, whole] = [(since, middle), (middle, until), (since, until)].map(|(a, b)| Window::new(a, b));
        prop_assert_eq!(schedule.count(left) + schedule.count(right), schedule.count(whole));
        if schedule.count(whole) < 300 {
            let joined: Vec<_> = schedule.firings(left).chain(schedule.firings(right)).collect();
            prop_assert_eq!(joined.len() as u64, schedule.count(whole));
            prop_assert_eq!(schedule.firings(whole).last(), joined.last().copied());
            prop_assert_eq!(schedule.firings(whole).collect::<Vec<_>>(), joined);
        }
    }
}
