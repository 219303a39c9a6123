//! The times of day that the minute and hour fields match, as minutes since midnight.

use std::hint::select_unpredictable;

use super::bits::{below, highest, lowest, ones, steps};
use crate::Gaps;

/// Each of `minutes` in each of `hours`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Times {
    minutes: u64,
    hours: u32,
    first_minute: u8,
    last_minute: u8,
    first_hour: u8,
    last_hour: u8,
}

impl Times {
    /// `None` if either set is empty.
    pub(crate) fn new(minutes: u64, hours: u64) -> Option<Self> {
        Some(Self {
            minutes,
            hours: hours as u32,
            first_minute: lowest(minutes)? as u8,
            last_minute: highest(minutes)? as u8,
            first_hour: lowest(hours)? as u8,
            last_hour: highest(hours)? as u8,
        })
    }

    pub(crate) fn minutes(&self) -> u64 {
        self.minutes
    }

    #[inline]
    pub(crate) fn hours(&self) -> u64 {
        self.hours.into()
    }

    pub(crate) fn len(&self) -> u32 {
        self.minutes.count_ones() * self.hours.count_ones()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = u32> + Clone {
        ones(self.hours()).flat_map(|hour| ones(self.minutes).map(move |minute| hour * 60 + minute))
    }

    #[inline]
    pub(crate) fn first(&self) -> u32 {
        u32::from(self.first_hour) * 60 + u32::from(self.first_minute)
    }

    #[inline]
    pub(crate) fn last(&self) -> u32 {
        u32::from(self.last_hour) * 60 + u32::from(self.last_minute)
    }

    /// The first at or after `time`; 1440 or more if it is tomorrow's.
    #[inline]
    pub(super) fn next(&self, time: u32) -> u32 {
        let (this_hour, minute) = (time / 60, time % 60);
        let from = this_hour + u32::from(u32::from(self.last_minute) < minute);
        let hour = from + (self.two_days() >> from).trailing_zeros();
        let minute = select_unpredictable(hour == this_hour, minute, 0);
        hour * 60 + minute + (self.minutes >> minute).trailing_zeros()
    }

    /// The last at or before `time`, counted from yesterday's midnight.
    #[inline]
    pub(super) fn previous(&self, time: u32) -> u32 {
        let (this_hour, minute) = (time / 60 + 24, time % 60);
        let to = this_hour - u32::from(minute < self.first_minute.into());
        let hour = to - (self.two_days() << (63 - to)).leading_zeros();
        let minute = select_unpredictable(hour == this_hour, minute, 59);
        hour * 60 + minute - (self.minutes << (63 - minute)).leading_zeros()
    }

    /// The hours of two days running, so that a search need not wrap around.
    #[inline]
    fn two_days(&self) -> u64 {
        self.hours() * 0x100_0001
    }

    pub(super) fn count_before(&self, time: u32) -> u32 {
        let (hour, minute) = (time / 60, time % 60);
        let this_hour = (self.hours >> hour & 1) * below(self.minutes, minute).count_ones();
        below(self.hours(), hour).count_ones() * self.minutes.count_ones() + this_hour
    }

    /// The extremes within one day; `None` if it has a single time.
    pub(crate) fn gaps(&self) -> Option<Gaps> {
        let busy = u32::from(self.last_minute - self.first_minute);
        let between_hours = steps(self.hours()).map(|hours| hours * 60 - busy);
        let all = steps(self.minutes).chain(between_hours);
        all.map(|minutes| Gaps::of_minutes(minutes.into()))
            .reduce(Gaps::union)
    }
}
