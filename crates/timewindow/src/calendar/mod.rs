//! The wall times that five cron fields match, as bitmasks. Zones play no part here.
//!
//! A wall time is in seconds since 1970-01-01T00:00 on the same wall clock.

mod bits;
mod days;
mod month;
mod monthly;
mod times;

pub(crate) use bits::ones;
pub(crate) use days::Days;
pub(crate) use times::Times;

use std::hint::select_unpredictable;

use month::{Day, UNIX_EPOCH_DAY};

use crate::Gaps;

pub(crate) const MINUTES_PER_DAY: u32 = 1440;

/// Each of `times` on each of `days`. Neither is empty, so every search ends.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Calendar {
    pub(crate) times: Times,
    pub(crate) days: Days,
}

impl Calendar {
    /// The first match at or after `wall`.
    #[inline]
    pub(crate) fn next(&self, wall: i64) -> i64 {
        let (today, minute) = split(wall + 59);
        let time = self.times.next(minute);
        if self.days.is_daily() {
            return join(today, time);
        }
        // `time` would tell too, but this way neither search waits for the other.
        let is_over = self.times.last() < minute;
        let day = self.days.next(today + Day::from(is_over));
        join(
            day,
            select_unpredictable(day == today, time, self.times.first()),
        )
    }

    /// The last match at or before `wall`.
    #[inline]
    pub(crate) fn previous(&self, wall: i64) -> i64 {
        let (today, minute) = split(wall);
        let (yesterday, time) = (today - 1, self.times.previous(minute));
        if self.days.is_daily() {
            return join(yesterday, time);
        }
        let has_begun = self.times.first() <= minute;
        let day = self.days.previous(yesterday + Day::from(has_begun));
        select_unpredictable(
            day == today,
            join(yesterday, time),
            join(day, self.times.last()),
        )
    }

    /// The number of matches in `from..to`.
    pub(crate) fn count(&self, from: i64, to: i64) -> u64 {
        if to <= from {
            return 0;
        }
        let (from, to) = (split(from + 59), split(to + 59));
        let earlier_that_day = |(day, minute)| {
            u64::from(self.days.contains(day)) * u64::from(self.times.count_before(minute))
        };
        let whole_days = u64::from(self.days.count(from.0, to.0)) * u64::from(self.times.len());
        whole_days + earlier_that_day(to) - earlier_that_day(from)
    }

    /// The extremes between one match and the next, over the whole Gregorian cycle.
    pub(crate) fn gaps(&self) -> Gaps {
        let (fewest, most) = self.days.gaps();
        let daytime = u64::from(self.times.last() - self.times.first());
        let overnight =
            |days| Gaps::of_minutes(u64::from(days) * u64::from(MINUTES_PER_DAY) - daytime);
        self.times
            .gaps()
            .into_iter()
            .fold(overnight(fewest).union(overnight(most)), Gaps::union)
    }

    /// The last match of the day, if `wall` is the first.
    pub(crate) fn day_opened_by(&self, wall: i64) -> Option<i64> {
        let (day, minute) = split(wall);
        (minute == self.times.first()).then(|| join(day, self.times.last()))
    }
}

const UNIX_EPOCH_SECOND: i64 = UNIX_EPOCH_DAY as i64 * 86_400;

/// The day of `wall` and its minute within that day, rounded down.
#[inline]
fn split(wall: i64) -> (Day, u32) {
    // Counted from day zero it is never negative, and unsigned division is the faster kind.
    let second = (wall + UNIX_EPOCH_SECOND) as u64;
    ((second / 86_400) as Day, (second % 86_400) as u32 / 60)
}

#[inline]
fn join(day: Day, minute: u32) -> i64 {
    i64::from(day) * 86_400 + i64::from(minute) * 60 - UNIX_EPOCH_SECOND
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shortcuts_apply_where_they_should() {
        let times = Times::new(1 << 30, 1 << 6 | 1 << 18).unwrap();
        let calendar = Calendar {
            times,
            days: Days::weekly(0x7f),
        };
        let (morning, evening) = (6 * 3600 + 1800, 18 * 3600 + 1800);
        assert_eq!(calendar.day_opened_by(morning), Some(evening));
        assert_eq!(calendar.day_opened_by(evening), None);
        assert!(!calendar.days.skips_years());
        assert!(calendar.days.is_daily() && !Days::weekly(0x3f).is_daily());
    }
}
