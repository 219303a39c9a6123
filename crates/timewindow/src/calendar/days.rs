//! The dates that the day-of-month, month and day-of-week fields match.

use super::bits::{below, extremes, steps};
use super::month::{Day, weekday};
use super::monthly::Monthly;

/// A set of dates that is never empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Days {
    /// The weekdays of two weeks from a Sunday, so that a search need not wrap around.
    Weekly(u16),
    Monthly(Monthly),
}

impl Days {
    /// These weekdays, of which Sunday is bit 0.
    pub(crate) fn weekly(weekdays: u64) -> Self {
        Self::Weekly((weekdays * 0x81) as u16)
    }

    /// See [`Monthly::new`].
    pub(crate) fn monthly(months: u64, matching: impl Fn(u32, u32) -> u64) -> Option<Self> {
        Monthly::new(months, matching).map(Self::Monthly)
    }

    #[inline]
    pub(super) fn is_daily(&self) -> bool {
        matches!(self, Self::Weekly(0x3fff))
    }

    /// The first at or after `day`.
    #[inline]
    pub(super) fn next(&self, day: Day) -> Day {
        match self {
            Self::Weekly(fortnight) => day + (fortnight >> weekday(day)).trailing_zeros(),
            Self::Monthly(months) => months.next(day),
        }
    }

    /// The last at or before `day`.
    #[inline]
    pub(super) fn previous(&self, day: Day) -> Day {
        match self {
            // Shifts this weekday of the second week to the top bit.
            Self::Weekly(fortnight) => day - (fortnight << (8 - weekday(day))).leading_zeros(),
            Self::Monthly(months) => months.previous(day),
        }
    }

    pub(super) fn contains(&self, day: Day) -> bool {
        self.count(day, day + 1) == 1
    }

    /// How many lie in `start..end`.
    pub(super) fn count(&self, start: Day, end: Day) -> u32 {
        match self {
            Self::Weekly(fortnight) => {
                let days = end - start;
                let in_first =
                    |days| below(u64::from(fortnight >> weekday(start)), days).count_ones();
                days / 7 * in_first(7) + in_first(days % 7)
            }
            Self::Monthly(months) => months.count(start, end),
        }
    }

    /// The fewest and the most days from one to the next.
    pub(super) fn gaps(&self) -> (u32, u32) {
        match self {
            Self::Weekly(fortnight) => extremes(steps((*fortnight).into())),
            Self::Monthly(months) => months.gaps(),
        }
    }

    /// Whether whole years can pass without one, as with 29 February.
    pub(crate) fn skips_years(&self) -> bool {
        matches!(self, Self::Monthly(months) if months.skips_years())
    }
}
