//! Gregorian months on a line of numbered days.
//!
//! Searches step past the ends of jiff's dates and look at a month or two each, so the 400 years
//! after which the calendar repeats are laid out once, at compile time.

/// Days since 1 January of the year -10400: a Saturday that opens a 400-year cycle.
pub(super) type Day = u32;

pub(super) const UNIX_EPOCH_DAY: Day = 4_518_050;

/// There are four lengths of month, and seven weekdays to start on.
pub(super) const SHAPES: usize = 28;

const CYCLE_DAYS: u32 = 146_097;
const CYCLE_MONTHS: u32 = 4800;

/// Months since day zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Month(pub(super) u32);

/// Each month of the cycle: its first day, times 32, plus its shape.
static CYCLE: [u32; CYCLE_MONTHS as usize] = {
    let mut cycle = [0; CYCLE_MONTHS as usize];
    let (mut month, mut first_day) = (0, 0);
    while month < CYCLE_MONTHS {
        let length = Month(month).len();
        cycle[month as usize] = first_day * 32 + (length - 28) * 7 + weekday(first_day);
        (month, first_day) = (month + 1, first_day + length);
    }
    cycle
};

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

    /// January is 0.
    #[inline]
    pub(super) const fn of_year(self) -> u32 {
        self.0 % 12
    }

    /// Its first day, and its shape: 7 × (length - 28) + first weekday.
    #[inline]
    pub(super) fn layout(self) -> (Day, usize) {
        let entry = CYCLE[(self.0 % CYCLE_MONTHS) as usize];
        (
            self.0 / CYCLE_MONTHS * CYCLE_DAYS + entry / 32,
            entry as usize % 32,
        )
    }

    pub(super) const fn len(self) -> u32 {
        let year = self.0 / 12;
        let leap = year.is_multiple_of(if year.is_multiple_of(100) { 400 } else { 4 });
        [31, 28 + leap as u32, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31][self.of_year() as usize]
    }

    #[inline]
    fn on_average(day: Day) -> Self {
        Self((u64::from(day) * u64::from(CYCLE_MONTHS) / u64::from(CYCLE_DAYS)) as u32)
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
        for month in (CYCLE_MONTHS..2 * CYCLE_MONTHS).map(Month) {
            let first_day = month.layout().0;
            let last_day = first_day + month.len() - 1;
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
