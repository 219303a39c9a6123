//! Fresh, due and stalled, each at its edge and a nanosecond past it.

use std::time::Duration;

use proptest::prelude::*;
use timewindow::{Cadence, Freshness, has_waited_too_long};

use crate::support::*;

proptest! {
    #![proptest_config(ProptestConfig::with_cases(128))]

    #[test]
    fn fresh_ends_at_four_fifths_of_the_interval(last in instants(), fifth in durations()) {
        let (cadence, edge) = (Cadence::Interval(fifth * 5), fifth * 4);
        prop_assert_eq!(cadence.freshness(Some(last), last + edge - NANO), Freshness::Fresh { age: edge - NANO });
        prop_assert_eq!(cadence.freshness(Some(last), last + edge), Freshness::Stale { age: edge });
        prop_assert_eq!(cadence.due_at(last), Some(last + edge));
    }

    #[test]
    fn waiting_ends_after_a_day(due in instants()) {
        let edge = due + Duration::from_hours(24);
        prop_assert!(!has_waited_too_long(due, edge - NANO) && has_waited_too_long(due, edge));
    }

    #[test]
    fn four_fifths_is_exact_for_any_interval(interval in 1..30_u32, age in 0..30_u32) {
        let last = at("2026-06-01T00:00Z");
        let freshness = Cadence::Interval(NANO * interval).freshness(Some(last), last + NANO * age);
        prop_assert_eq!((freshness.is_fresh(), freshness.age()), (10 * age < 8 * interval, Some(NANO * age)));
    }

    #[test]
    fn a_time_over_a_minute_ahead_is_due(now in instants(), interval in durations()) {
        for cadence in [Cadence::Interval(interval), Cadence::Schedule(schedule("* * * * *"))] {
            prop_assert_eq!(cadence.freshness(Some(now + secs(60)), now), Freshness::Fresh { age: Duration::ZERO });
            prop_assert_eq!(cadence.freshness(Some(now + secs(60) + NANO), now), Freshness::Future { ahead_by: secs(60) + NANO });
            prop_assert_eq!(cadence.freshness(None, now), Freshness::Missing);
        }
    }

    #[test]
    fn stalled_needs_two_misses_and_over_twice_the_interval(since in instants(), interval in durations()) {
        let (cadence, edge) = (Cadence::Interval(interval), since + interval + interval);
        prop_assert!(!cadence.is_stalled(since, u32::MAX, edge));
        prop_assert!(cadence.is_stalled(since, 2, edge + NANO));
        prop_assert!(!cadence.is_stalled(since, 1, edge + NANO));
    }
}

#[test]
fn scheduled_work_is_fresh_until_the_next_firing() {
    let (cadence, last) = (
        Cadence::Schedule(schedule("0 2 * * *")),
        at("2026-06-01T02:00Z"),
    );
    assert!(
        cadence
            .freshness(Some(last), last + days(1) - NANO)
            .is_fresh()
    );
    assert!(!cadence.freshness(Some(last), last + days(1)).is_fresh());
    assert!(!cadence.freshness(Some(last - NANO), last).is_fresh());
    assert_eq!(cadence.due_at(last), Some(last + days(1)));
}

#[test]
fn scheduled_work_stalls_at_the_second_firing() {
    let (cadence, last) = (
        Cadence::Schedule(schedule("0 2 * * *")),
        at("2026-06-01T02:00Z"),
    );
    assert!(!cadence.is_stalled(last, 9, last + days(2) - NANO));
    assert!(cadence.is_stalled(last, 2, last + days(2)));
    assert!(!cadence.is_stalled(last, 1, last + days(9)));
}

#[test]
fn work_for_every_tick_is_always_due_and_stalls_at_three_misses() {
    let (cadence, last) = (Cadence::EveryTick, at("2026-06-01T02:00Z"));
    assert!(!cadence.freshness(Some(last), last).is_fresh());
    assert_eq!(cadence.due_at(last), Some(last));
    assert!(
        !cadence.is_stalled(last, 2, last + days(9)) && !cadence.is_overdue(last, last + days(9))
    );
    assert!(cadence.is_stalled(last, 3, last));
}
