//! Dates that follow the months: a mask of days for each shape of month.

use std::iter::successors;
use std::slice;
use std::sync::Arc;

use super::bits::{below, extremes, highest, lowest, ones, steps};
use super::month::{Day, Month, REACH, SHAPES, fold};

/// Which days of a month match depends only on its length and its first weekday.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Monthly {
    /// The chosen months of two years from a January, so that a search need not wrap around.
    chosen: u32,
    /// The days of the month that can match. Bit 0 is the first.
    dates: u32,
    /// Those that do, by the shape of the month. Plain dates need no table, and so no trip to the heap.
    by_shape: Option<Arc<[u32; SHAPES]>>,
}

/// Within a century the calendar repeats after 28 years; one more shows every pair of years.
const SHORT_CYCLE: u32 = 29;
/// It repeats for good after 400, and no date stays away for more than 40.
const FULL_CYCLE: u32 = 441;

impl Monthly {
    /// In `months` (January is bit 1), the days that `matching(length, first_weekday)` gives (the
    /// first is bit 0). `None` if no date ever matches.
    pub(super) fn new(months: u64, matching: impl Fn(u32, u32) -> u64) -> Option<Self> {
        let chosen = (months >> 1) * 0x1001;
        let table = tabulate(chosen, matching);
        let dates = table.iter().fold(0, |dates, days| dates | days);
        let is_plain = table == tabulate(chosen, |_, _| dates.into());
        let by_shape = (!is_plain).then(|| Arc::new(table));
        (dates != 0).then_some(Self {
            chosen: chosen as u32,
            dates,
            by_shape,
        })
    }

    #[inline]
    pub(super) fn next(&self, day: Day) -> Day {
        let (skipped, day) = fold(day);
        let mut month = self.first_to_search(day);
        loop {
            month = self.chosen_from(month);
            let (first, days) = self.days_of(month);
            let start = day.max(first);
            if let Some(wait) = lowest(days >> (start - first)) {
                return skipped + start + wait;
            }
            month.0 += 1;
        }
    }

    #[inline]
    pub(super) fn previous(&self, day: Day) -> Day {
        let (skipped, day) = fold(day);
        let mut month = Month::no_earlier_than(day);
        loop {
            // Shifts this month of the second year to the top bit.
            month.0 -= (self.chosen << (19 - month.layout().of_year)).leading_zeros();
            let (first, days) = self.days_of(month);
            if let Some(latest) = highest(before(day + 1, first, days)) {
                return skipped + first + latest;
            }
            month.0 -= 1;
        }
    }

    /// How many lie in `start..end`.
    pub(super) fn count(&self, start: Day, end: Day) -> u32 {
        let stretches = (start..end).step_by(REACH as usize).map(|start| {
            let (skipped, folded) = fold(start);
            self.count_in_table(folded, end.min(start + REACH) - skipped)
        });
        stretches.sum()
    }

    fn count_in_table(&self, start: Day, end: Day) -> u32 {
        let months = self
            .months_from(Month::no_later_than(start))
            .take_while(|&(first, _)| first < end);
        months
            .map(|(first, days)| {
                (before(end, first, days) - before(start, first, days)).count_ones()
            })
            .sum()
    }

    /// Whether whole years can pass without a match.
    pub(super) fn skips_years(&self) -> bool {
        let is_empty = |year: u32| {
            ones(below(self.chosen.into(), 12))
                .all(|month| self.days_of(Month(12 * year + month)).1 == 0)
        };
        (0..SHORT_CYCLE).any(is_empty)
    }

    /// The fewest and the most days from one match to the next.
    pub(super) fn gaps(&self) -> (u32, u32) {
        let years = if self.skips_years() {
            FULL_CYCLE
        } else {
            SHORT_CYCLE
        };
        let months = self
            .months_from(Month(0))
            .take_while(|&(first, _)| first < years * 366);
        let edges = months
            .filter_map(|(first, days)| Some((first + lowest(days)?, first + highest(days)?)));
        let mut latest = None;
        let between = edges.filter_map(|(first, last)| Some(first - latest.replace(last)?));
        let masks = self
            .by_shape
            .as_deref()
            .map_or(slice::from_ref(&self.dates), |table| table);
        extremes(between.chain(masks.iter().flat_map(|&days| steps(days.into()))))
    }

    /// No month before this has a match at or after `day`.
    #[inline]
    fn first_to_search(&self, day: Day) -> Month {
        let month = Month::no_later_than(day);
        // As often as not its dates have passed, and a branch on that would be mispredicted.
        let have_passed = u64::from(self.dates) >> (day - month.layout().first) == 0;
        Month(month.0 + u32::from(have_passed))
    }

    /// The first chosen month at or after `month`.
    #[inline]
    fn chosen_from(&self, month: Month) -> Month {
        Month(month.0 + (self.chosen >> month.layout().of_year).trailing_zeros())
    }

    /// The first day of a chosen month, and those of its days that match.
    #[inline]
    fn days_of(&self, month: Month) -> (Day, u64) {
        let layout = month.layout();
        let days = match &self.by_shape {
            Some(table) => table[usize::from(layout.shape)].into(),
            None => below(self.dates.into(), layout.length.into()),
        };
        (layout.first, days)
    }

    /// [`Monthly::days_of`] each chosen month from `month` on.
    fn months_from(&self, month: Month) -> impl Iterator<Item = (Day, u64)> {
        let months = successors(Some(self.chosen_from(month)), |month| {
            Some(self.chosen_from(Month(month.0 + 1)))
        });
        months.map(|month| self.days_of(month))
    }
}

/// The `matching` days of each shape that one of the `chosen` months can take.
fn tabulate(chosen: u64, matching: impl Fn(u32, u32) -> u64) -> [u32; SHAPES] {
    let mut table = [0; SHAPES];
    for (length, by_weekday) in (28..).zip(table.as_chunks_mut::<7>().0) {
        // The first two years are a leap year and a common one.
        if ones(chosen).any(|month| u32::from(Month(month).layout().length) == length) {
            *by_weekday =
                std::array::from_fn(|first| below(matching(length, first as u32), length) as u32);
        }
    }
    table
}

/// Of the `days` of the month that starts on `first`, those before `day`.
#[inline]
fn before(day: Day, first: Day, days: u64) -> u64 {
    below(days, day.saturating_sub(first).min(31))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_month_whose_dates_have_passed_is_not_searched() {
        let fifteenth = Monthly::new(0x1ffe, |_, _| 1 << 14).unwrap();
        let day = Month(600).layout().first + 14;
        assert_eq!(fifteenth.first_to_search(day), Month(600));
        assert_eq!(fifteenth.first_to_search(day + 1), Month(601));
    }

    #[test]
    fn only_dates_that_some_year_lacks_skip_years() {
        let skips = |month: u32, day: u32| {
            Monthly::new(1 << month, |_, _| 1 << (day - 1))
                .unwrap()
                .skips_years()
        };
        assert!(skips(2, 29));
        assert!(!skips(2, 28) && !skips(12, 31));
    }
}
