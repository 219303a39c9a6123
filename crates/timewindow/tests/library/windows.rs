//! A window leaves out its start and includes its end.

use std::time::Duration;

use proptest::prelude::*;
use timewindow::Window;

use crate::support::*;

proptest! {
    #![proptest_config(ProptestConfig::with_cases(64))]

    #[test]
    fn the_start_is_out_and_the_end_is_in(since in instants(), length in durations()) {
        let until = since + length;
        let window = Window::new(since, until);
        prop_assert!(!window.contains(since) && window.contains(since + NANO));
        prop_assert!(window.contains(until) && !window.contains(until + NANO));
        prop_assert_eq!((window.is_empty(), window.length()), (false, length));
        prop_assert_eq!(Window::ending_at(until, length), window);
    }

    #[test]
    fn a_window_is_empty_unless_it_starts_before_it_ends(until in instants(), length in durations()) {
        for window in [Window::new(until, until), Window::new(until + length, until)] {
            prop_assert_eq!((window.is_empty(), window.length()), (true, Duration::ZERO));
            for schedule in ["* * * * *", "TZ=Europe/Berlin 0 0 L * *", "@every 1ms"].map(schedule) {
                prop_assert_eq!((schedule.count(window), schedule.firings(window).next()), (0, None));
            }
        }
    }

    #[test]
    fn a_split_puts_each_instant_in_one_part(since in 0..5_u64, until in 0..5_u64, split in 0..5_u64) {
        let instant = |second| at("2026-06-01T00:00Z") + secs(second);
        let window = Window::new(instant(since), instant(until));
        let (before, after) = window.split_at(instant(split));
        for second in 0..5 {
            let inside = since < second && second <= until;
            prop_assert_eq!(before.contains(instant(second)), inside && second <= split);
            prop_assert_eq!(after.contains(instant(second)), inside && split < second);
        }
    }
}

#[test]
fn a_firing_on_the_start_is_out_and_one_on_the_end_is_in() {
    for firing in [at("2026-06-01T12:00Z"), at("1969-06-01T12:00Z")] {
        for schedule in ["0 12 * * *", "TZ=Europe/Berlin 0 * * * *", "@every 12h"].map(schedule) {
            let count = |since, until| {
                let window = Window::new(since, until);
                assert_eq!(
                    schedule.firings(window).count() as u64,
                    schedule.count(window)
                );
                schedule.count(window)
            };
            assert_eq!(
                (
                    count(firing, firing + mins(5)),
                    count(firing - NANO, firing + mins(5))
                ),
                (0, 1)
            );
            assert_eq!(
                (
                    count(firing - mins(5), firing),
                    count(firing - mins(5), firing - NANO)
                ),
                (1, 0)
            );
        }
    }
}

#[test]
fn firings_taken_from_both_ends_meet_once() {
    let (schedule, noon) = (schedule("@hourly"), at("2026-06-01T12:00Z"));
    let window = Window::new(noon, noon + hours(3));
    assert_eq!(
        window.to_string(),
        "(2026-06-01T12:00:00Z, 2026-06-01T15:00:00Z]"
    );
    let mut firings = schedule.firings(window);
    let taken = [
        firings.next_back(),
        firings.next(),
        firings.next_back(),
        firings.next(),
        firings.next_back(),
    ];
    assert_eq!(
        taken,
        [
            Some(noon + hours(3)),
            Some(noon + hours(1)),
            Some(noon + hours(2)),
            None,
            None
        ]
    );
}
