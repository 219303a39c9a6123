//! Fixed periods keep their phase.

use std::time::Duration;

use proptest::prelude::*;
use timewindow::{Interval, Timestamp, Window};

use crate::support::*;

proptest! {
    #![proptest_config(ProptestConfig::with_cases(128))]

    #[test]
    fn lateness_never_moves_the_next_instant(anchor in instants(), period in durations(), n in 0..500_u32, backwards: bool) {
        let interval = Interval::new(anchor, period).unwrap();
        let nth = if backwards { anchor - period * n } else { anchor + period * n };
        for woken in [nth, nth + period - NANO] {
            prop_assert_eq!(interval.last_at_or_before(woken), Some(nth));
            prop_assert_eq!(interval.next_after(woken), Some(nth + period));
        }
        prop_assert_eq!(interval.next_after(nth - NANO), Some(nth));
        prop_assert_eq!(interval.count(Window::new(anchor.min(nth), anchor.max(nth))), u64::from(n));
        prop_assert_eq!((interval.anchor(), interval.period()), (anchor, period));
    }
}

#[test]
fn every_fires_on_multiples_since_the_epoch_in_any_zone() {
    let second = |second| Timestamp::from_second(second).ok();
    for schedule in ["@every 7s", "TZ=Asia/Kathmandu @every 7s"].map(schedule) {
        assert_eq!(
            schedule.next_after(second(1_400_000_001).unwrap()),
            second(1_400_000_007)
        );
        assert_eq!(schedule.last_at_or_before(second(-1).unwrap()), second(-7));
    }
}

#[test]
fn extreme_periods_neither_overflow_nor_panic() {
    let interval = |period| Interval::new(Timestamp::UNIX_EPOCH, period);
    assert_eq!(interval(Duration::ZERO), None);
    assert_eq!(
        interval(NANO)
            .unwrap()
            .count(Window::new(Timestamp::MIN, Timestamp::MAX)),
        u64::MAX
    );
    assert_eq!(interval(NANO).unwrap().next_after(Timestamp::MAX), None);
    assert_eq!(
        interval(Duration::MAX)
            .unwrap()
            .next_after(Timestamp::UNIX_EPOCH),
        None
    );
    assert_eq!(
        interval(Duration::MAX)
            .unwrap()
            .last_at_or_before(Timestamp::MIN),
        None
    );
}
