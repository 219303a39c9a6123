//! Recorded firings around clock changes, and the faults that other schedulers have had there.

use timewindow::{Schedule, Timestamp, Window, Zone};

use crate::support::{at, schedule};

#[test]
fn every_recorded_clock_change_case_holds() {
    let rows: Vec<_> = include_str!("cases/clock-changes.tsv")
        .lines()
        .skip(1)
        .collect();
    assert_eq!(rows.len(), 520);
    for row in rows {
        let cells: Vec<_> = row.split('\t').collect();
        let [expression, zone, since, until, count, first_three, last] = cells[..] else {
            panic!("{row}")
        };
        let schedule = Schedule::parse(expression, &Zone::named(zone).unwrap()).unwrap();
        let window = Window::new(since.parse().unwrap(), until.parse().unwrap());
        let times = |cell: &str| -> Vec<Timestamp> {
            cell.split(',')
                .filter(|at| at.len() > 1)
                .map(|at| at.parse().unwrap())
                .collect()
        };
        let firings: Vec<_> = schedule.firings(window).collect();

        assert_eq!(firings.len().to_string(), count, "{row}");
        assert_eq!(schedule.count(window).to_string(), count, "{row}");
        assert_eq!(firings[..firings.len().min(3)], times(first_three), "{row}");
        assert_eq!(
            schedule.firings(window).next_back(),
            times(last).pop(),
            "{row}"
        );
    }
}

#[track_caller]
fn fires(expression: &str, after: &str, expected: &[&str]) {
    let firings: Vec<_> = schedule(expression)
        .firings_after(at(after))
        .take(expected.len())
        .collect();
    assert_eq!(
        firings,
        expected.iter().map(|text| at(text)).collect::<Vec<_>>()
    );
}

#[test]
fn an_hourly_job_steps_over_the_gap_and_never_returns_its_input() {
    fires(
        "TZ=America/Los_Angeles 0 * * * *",
        "2021-03-14T09:00Z",
        &["2021-03-14T10:00Z", "2021-03-14T11:00Z"],
    );
}

#[test]
fn a_skipped_fixed_time_fires_at_the_end_of_the_gap() {
    fires(
        "TZ=America/New_York 0 2 * * *",
        "2025-03-09T06:30Z",
        &["2025-03-09T07:00Z", "2025-03-10T06:00Z"],
    );
}

#[test]
fn a_repeated_fixed_time_fires_on_the_first_pass_only() {
    fires(
        "TZ=America/Los_Angeles 0 1 * * *",
        "2014-11-02T08:00Z",
        &["2014-11-03T09:00Z"],
    );
    // From inside the second pass, with 01:30 still to come on the wall.
    fires(
        "TZ=America/Los_Angeles 30 1 * * *",
        "2014-11-02T09:10Z",
        &["2014-11-03T09:30Z"],
    );
}

#[test]
fn a_starred_schedule_keeps_its_pace_through_the_repeated_hour() {
    let expected = [
        "2024-04-06T14:30Z",
        "2024-04-06T15:00Z",
        "2024-04-06T15:30Z",
        "2024-04-06T16:00Z",
        "2024-04-06T16:30Z",
        "2024-04-06T17:00Z",
    ];
    fires(
        "TZ=Australia/Melbourne */30 * * * *",
        "2024-04-06T14:00Z",
        &expected,
    );
    fires(
        "TZ=Australia/Melbourne @hourly",
        "2024-04-06T14:00Z",
        &["2024-04-06T15:00Z", "2024-04-06T16:00Z"],
    );
}

#[test]
fn a_half_hour_shift_moves_the_hourly_firing() {
    fires(
        "TZ=Australia/Lord_Howe 0 * * * *",
        "2025-10-04T14:30Z",
        &["2025-10-04T16:00Z"],
    );
}

#[test]
fn times_that_land_on_one_instant_are_one_firing() {
    fires(
        "TZ=America/New_York 0,30 2,3 * * *",
        "2025-03-09T06:00Z",
        &["2025-03-09T07:00Z", "2025-03-09T07:30Z"],
    );
}

#[test]
fn day_fields_apply_to_the_scheduled_date() {
    // Samoa had no Friday 30 December 2011: its job fires as Saturday begins.
    fires(
        "TZ=Pacific/Apia 0 12 * * FRI",
        "2011-12-29T00:00Z",
        &["2011-12-31T00:00+14:00", "2012-01-06T12:00+14:00"],
    );
}
