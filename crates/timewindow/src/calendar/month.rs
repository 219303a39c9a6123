//! Gregorian months on a line of numbered days.
//!
//! Searches step past the ends of jiff's dates and look at a month or two each, so the 400 years
//! after which the calendar repeats are laid out once, at compile time, with a margin at each end.

/// Days since 1 January of the year -10400: a Saturday that opens a 400-year cycle.
pub(super) type Day = u32;

pub(super) const UNIX_EPOCH_DAY: Day = 4_518_050;

/// There are four lengths of month, and seven weekdays to start on.
pub(super) const SHAPES: usize = 28;

/// How far the table goes on either side of a [folded](fold) day. No date stays away for more than
/// 40 years, which is less.
pub(super) const REACH: u32 = 15_000;

const CYCLE_DAYS: u32 = 146_097;
const CYCLE_MONTHS: u32 = 4800;
const TABLE_MONTHS: usize = 6000;

/// Months since day zero, within the table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Month(pub(super) u32);

/// How a month lies in the calendar.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub(super) first: Day,
    pub(super) length: u8,
    /// January is 0.
    pub(super) of_year: u8,
    /// 7 × (length - 28) + first weekday.
    pub(super) shape: u8,
}

static TABLE: [Layout; TABLE_MONTHS] = {
    let mut table = [Layout::new(0, 0); TABLE_MONTHS];
    let mut month = 1;
    while month < TABLE_MONTHS {
        let before = table[month - 1];
        table[month] = Layout::new(month, before.first + before.length as u32);
        month += 1;
    }
    table
};

/// Splits `day` into whole cycles, and the day of the table that has the same calendar around it.
#[inline]
pub(super) fn fold(day: Day) -> (u32, Day) {
    let skipped = (day - REACH) / CYCLE_DAYS * CYCLE_DAYS;
    (skipped, day - skipped)
}

impl Month {
    /// The month that holds `day`, or near its start the one before.
    ///
    /// No month starts four days later than it would if all were equally long.
    #[inline]
    pub(super) fn no_later_than(day: Day) -> Self {
        Self::on_average(day - 4)
    }

    /// The month that holds `day`, or near its end the one after.
    ///
    /// Nor does any start four days earlier.
    #[inline]
    pub(super) fn no_earlier_than(day: Day) -> Self {
        Self::on_average(day + 4)
    }

    #[inline]
    pub(super) fn layout(self) -> &'static Layout {
        &TABLE[self.0 as usize]
    }

    #[inline]
    fn on_average(day: Day) -> Self {
        Self(day * CYCLE_MONTHS / CYCLE_DAYS)
    }
}

impl Layout {
    const fn new(month: usize, first: Day) -> Self {
        let (year, of_year) = (month / 12, month % 12);
        let leap = year.is_multiple_of(if year.is_multiple_of(100) { 400 } else { 4 });
        let length = [31, 28 + leap as u8, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31][of_year];
        Self {
            first,
            length,
            of_year: of_year as u8,
            shape: 7 * (length - 28) + weekday(first) as u8,
        }
    }
}

/// Sunday is 0.
#[inline]
pub(super) const fn weekday(day: Day) -> u32 {
    (day + 6) % 7
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_two_guesses_bracket_every_month() {
        for month in (1..TABLE_MONTHS as u32).map(Month) {
            let first_day = month.layout().first;
            let last_day = first_day + u32::from(month.layout().length) - 1;
            assert!((month.0 - 1..=month.0).contains(&Month::no_later_than(first_day).0));
            assert!((month.0..=month.0 + 1).contains(&Month::no_earlier_than(last_day).0));
            assert_eq!(
                (
                    Month::no_later_than(last_day),
                    Month::no_earlier_than(first_day)
                ),
                (month, month)
            );
        }
    }
}
