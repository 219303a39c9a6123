//! The dates that the day-of-month, month and day-of-week fields match.

use std::ops::Range;
use std::sync::Arc;

use super::bits::{below, from, highest, lowest, ones, steps};
use super::month::{Day, Month, weekday};

/// A set of dates that is never empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Days {
    Daily,
    /// The weekdays of two weeks from a Sunday, so that a search need not wrap around.
    Weekly(u16),
    Monthly(Arc<Months>),
}

/// Which days of a month match depends only on its length and its first weekday.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Months {
    /// By [`Month::index`].
    chosen: u16,
    /// By length less 28, then first weekday. Bit 0 is the first of the month.
    days: [[u32; 7]; 4],
}

/// Within a century, the calendar repeats after 28 years; one more shows every pair of years.
const SHORT_CYCLE: Range<u32> = 0..29;
/// It repeats for good after 400, and no date stays away for more than 40.
const FULL_CYCLE: Range<u32> = 0..441;

impl Days {
    /// These weekdays, of which Sunday is bit 0.
    pub(crate) fn weekly(weekdays: u64) -> Self {
        match weekdays {
            0x7f => Self::Daily,
            _ => Self::Weekly((weekdays * 0x81) as u16),
        }
    }

    /// In `months` (January is bit 1), the days that `matching(length, first_weekday)` gives (the
    /// first is bit 0). `None` if no date ever matches.
    pub(crate) fn monthly(months: u64, matching: impl Fn(u32, u32) -> u64) -> Option<Self> {
        let chosen: u64 = ones(months).map(|month| 1 << ((month + 9) % 12)).sum();
        let mut days = [[0; 7]; 4];
        for (length, row) in (28..).zip(&mut days) {
            // Of the years 2 and 3, only the second ends in a leap day.
            let occurs = |index| (2..=3).any(|year| Month { year, index }.len() == length);
            if ones(chosen).any(occurs) {
                *row = std::array::from_fn(|first| {
                    below(matching(length, first as u32), length) as u32
                });
            }
        }
        let months = Months {
            chosen: chosen as u16,
            days,
        };
        (days != [[0; 7]; 4]).then(|| Self::Monthly(Arc::new(months)))
    }

    /// The first at or after `day`.
    #[inline]
    pub(super) fn next(&self, day: Day) -> Day {
        match self {
            Self::Daily => day,
            Self::Weekly(fortnight) => day + (fortnight >> weekday(day)).trailing_zeros(),
            Self::Monthly(months) => months.next(day),
        }
    }

    /// The last at or before `day`.
    #[inline]
    pub(super) fn previous(&self, day: Day) -> Day {
        match self {
            Self::Daily => day,
            // Shifts this weekday of the second week to the top bit.
            Self::Weekly(fortnight) => day - (fortnight << (8 - weekday(day))).leading_zeros(),
            Self::Monthly(months) => months.previous(day),
        }
    }

    pub(super) fn contains(&self, day: Day) -> bool {
        self.next(day) == day
    }

    /// How many lie in `start..end`.
    pub(super) fn count(&self, start: Day, end: Day) -> u32 {
        let days = end - start;
        match self {
            Self::Daily => days,
            Self::Weekly(fortnight) => {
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
            Self::Daily => (1, 1),
            Self::Weekly(fortnight) => extremes(steps((*fortnight).into())),
            Self::Monthly(months) => months.gaps(),
        }
    }

    /// Whether whole years can pass without one, as with 29 February.
    pub(crate) fn skips_years(&self) -> bool {
        matches!(self, Self::Monthly(months) if months.skips_years())
    }
}

impl Months {
    /// The first day of `month`, and those of its days that match.
    #[inline]
    fn days_of(&self, month: Month) -> (Day, u64) {
        let first = month.first_day();
        let days = self.days[month.len() as usize - 28][weekday(first) as usize];
        (
            first,
            u64::from(days) * u64::from(self.chosen >> month.index & 1),
        )
    }

    /// The chosen months of two years running.
    #[inline]
    fn two_years(&self) -> u64 {
        u64::from(self.chosen) * 0x1001
    }

    fn next(&self, day: Day) -> Day {
        let (mut month, mut passed) = Month::holding(day);
        loop {
            let (first, days) = self.days_of(month);
            if let Some(day) = lowest(from(days, passed)) {
                return first + day;
            }
            let index = from(self.two_years(), month.index + 1).trailing_zeros();
            (month, passed) = (
                Month {
                    year: month.year + index / 12,
                    index: index % 12,
                },
                0,
            );
        }
    }

    fn previous(&self, day: Day) -> Day {
        let (mut month, mut passed) = Month::holding(day);
        loop {
            let (first, days) = self.days_of(month);
            if let Some(day) = highest(below(days, passed + 1)) {
                return first + day;
            }
            let index = below(self.two_years(), month.index + 12).ilog2();
            (month, passed) = (
                Month {
                    year: month.year - 1 + index / 12,
                    index: index % 12,
                },
                30,
            );
        }
    }

    fn count(&self, start: Day, end: Day) -> u32 {
        let (start, end) = (Month::holding(start), Month::holding(end));
        let in_months = |year, months| -> u32 {
            ones(months)
                .map(|index| self.days_of(Month { year, index }).1.count_ones())
                .sum()
        };
        let earlier_that_year = |(month, passed): (Month, u32)| {
            in_months(month.year, below(self.chosen.into(), month.index))
                + below(self.days_of(month).1, passed).count_ones()
        };
        let years: u32 = (start.0.year..end.0.year)
            .map(|year| in_months(year, self.chosen.into()))
            .sum();
        years + earlier_that_year(end) - earlier_that_year(start)
    }

    /// The first and last match of each month that has any.
    fn edges(&self, years: Range<u32>) -> impl Iterator<Item = (Day, Day)> {
        let months =
            years.flat_map(|year| ones(self.chosen.into()).map(move |index| Month { year, index }));
        months.filter_map(|month| {
            let (first, days) = self.days_of(month);
            Some((first + lowest(days)?, first + highest(days)?))
        })
    }

    fn skips_years(&self) -> bool {
        SHORT_CYCLE
            .into_iter()
            .any(|year| self.edges(year..year + 1).next().is_none())
    }

    fn gaps(&self) -> (u32, u32) {
        let years = if self.skips_years() {
            FULL_CYCLE
        } else {
            SHORT_CYCLE
        };
        let mut latest = None;
        let between = self
            .edges(years)
            .filter_map(|(first, last)| Some(first - latest.replace(last)?));
        let within = self
            .days
            .as_flattened()
            .iter()
            .flat_map(|&days| steps(days.into()));
        extremes(between.chain(within))
    }
}

fn extremes(values: impl Iterator<Item = u32>) -> (u32, u32) {
    values.fold((u32::MAX, 0), |(least, most), value| {
        (least.min(value), most.max(value))
    })
}
