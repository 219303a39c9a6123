//! The times of day that the minute and hour fields match, as minutes since midnight.

use super::bits::{below, from, highest, lowest, ones, steps};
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

    /// The first at or after `time`, if the day has one left.
    #[inline]
    pub(super) fn next(&self, time: u32) -> Option<u32> {
        let (this_hour, minute) = (time / 60, time % 60);
        let later = lowest(from(self.minutes, minute));
        let hour = lowest(from(self.hours(), this_hour + u32::from(later.is_none())))?;
        Some(
            hour * 60
                + later
                    .filter(|_| hour == this_hour)
                    .unwrap_or(self.first_minute.into()),
        )
    }

    /// The last at or before `time`, if the day has had one.
    #[inline]
    pub(super) fn previous(&self, time: u32) -> Option<u32> {
        let (this_hour, minute) = (time / 60, time % 60);
        let earlier = highest(below(self.minutes, minute + 1));
        let hour = highest(below(
            self.hours(),
            this_hour + u32::from(earlier.is_some()),
        ))?;
        Some(
            hour * 60
                + earlier
                    .filter(|_| hour == this_hour)
                    .unwrap_or(self.last_minute.into()),
        )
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
