//! The floor, the cap and the future boundary, each at its edge and a nanosecond past it.

use std::time::Duration;

use proptest::prelude::*;
use timewindow::{Boundary, CatchUp, Timestamp, Window, WindowStart};

use crate::support::*;

fn start(
    catch_up: CatchUp,
    boundary: Option<Boundary>,
    now: Timestamp,
) -> (Timestamp, WindowStart) {
    let owed = catch_up.window(boundary, now);
    assert_eq!(owed.window.until(), now);
    assert_eq!(owed.dropped.is_empty(), owed.start != WindowStart::Clamped);
    (owed.window.since(), owed.start)
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(128))]

    #[test]
    fn a_hint_is_widened_to_the_floor(now in instants(), tick in durations(), more in durations()) {
        let (catch_up, floor) = (CatchUp::new(tick, tick + more), now - tick);
        let hinted = |at| start(catch_up, Some(Boundary::hint(at, now).unwrap()), now);
        prop_assert_eq!(hinted(floor - NANO), (floor - NANO, WindowStart::Boundary));
        prop_assert_eq!(hinted(floor), (floor, WindowStart::Boundary));
        prop_assert_eq!(hinted(floor + NANO), (floor, WindowStart::Widened));
        prop_assert_eq!(start(catch_up, None, now), (floor, WindowStart::NoBoundary));
        prop_assert_eq!(catch_up.floor_window(now), Window::new(floor, now));
    }

    #[test]
    fn a_cursor_is_never_widened(now in instants(), tick in durations()) {
        for cursor in [now - tick + NANO, now, now + tick] {
            let boundary = Boundary::cursor(cursor, now, tick).unwrap();
            prop_assert_eq!(boundary.at(), cursor);
            prop_assert_eq!(start(CatchUp::new(tick, tick), Some(boundary), now), (cursor, WindowStart::Boundary));
        }
    }

    #[test]
    fn an_older_boundary_is_clamped_to_the_cap_and_never_ignored(now in instants(), tick in durations(), more in durations(), excess in durations()) {
        let (catch_up, edge) = (CatchUp::new(tick, tick + more), now - tick - more);
        prop_assert_eq!(start(catch_up, Some(Boundary::exact(edge)), now), (edge, WindowStart::Boundary));
        for older in [edge - NANO, edge - excess, Timestamp::MIN] {
            for boundary in [Boundary::exact(older), Boundary::hint(older, now).unwrap()] {
                prop_assert_eq!(start(catch_up, Some(boundary), now), (edge, WindowStart::Clamped));
                prop_assert_eq!(catch_up.window(Some(boundary), now).dropped, Window::new(older, edge));
            }
        }
    }

    #[test]
    fn a_cap_under_the_floor_wins(now in instants(), cap in durations()) {
        prop_assert_eq!(start(CatchUp::new(cap + NANO, cap), None, now), (now - cap, WindowStart::Clamped));
    }

    #[test]
    fn a_hint_may_be_now_but_no_later(now in instants()) {
        prop_assert!(Boundary::hint(now, now).is_ok());
        prop_assert_eq!(Boundary::hint(now + NANO, now).unwrap_err().ahead_by, NANO);
    }

    #[test]
    fn a_cursor_may_be_one_tick_ahead_but_no_more(clock in instants(), tick in durations()) {
        prop_assert!(Boundary::cursor(clock + tick, clock, tick).is_ok());
        prop_assert_eq!(Boundary::cursor(clock + tick + NANO, clock, tick).unwrap_err().ahead_by, tick + NANO);
    }

    #[test]
    fn the_default_cap_cannot_drop_a_schedule(expression in expressions(), zone in awkward_zones(), day in 0..9_000_u64) {
        let Some(schedule) = firing_schedule(&expression, &zone) else { return Ok(()) };
        // The worst moment is just before a firing.
        let now = schedule.firings_after(at("2025-01-01T00:00Z") + days(day)).nth(1).unwrap() - NANO;
        let catch_up = CatchUp::new(mins(5), CatchUp::default_cap([&schedule]));
        prop_assert!(0 < schedule.count(catch_up.window(Some(Boundary::exact(Timestamp::MIN)), now).window));
    }
}

#[test]
fn the_default_cap_is_a_day_or_the_longest_gap() {
    let cap = |expressions: &[&str]| {
        CatchUp::default_cap(
            &expressions
                .iter()
                .map(|text| schedule(text))
                .collect::<Vec<_>>(),
        )
    };
    assert_eq!(cap(&["*/5 * * * *"]), hours(24));
    assert_eq!(cap(&["TZ=Europe/Berlin 0 12 * * *"]), hours(25));
    assert_eq!(cap(&["@weekly", "@hourly"]), days(7));
    assert_eq!(CatchUp::smallest_cap([]), Duration::ZERO);
}

#[test]
fn a_cap_passes_at_the_longest_gap_and_not_below() {
    let schedules = [schedule("@hourly"), schedule("0 9,15,21 * * *")];
    assert_eq!(CatchUp::check_cap(hours(12), &schedules), Ok(()));
    let error = CatchUp::check_cap(hours(12) - NANO, &schedules).unwrap_err();
    assert_eq!(error.smallest, hours(12));
    assert!(error.to_string().ends_with("use at least 12h"));
}
