//! Gregorian months on a line of numbered days.
//!
//! Searches step past the ends of jiff's dates, and need only these few sums. Years start in March,
//! which puts the leap day last.

/// Days since 1 March of the year -10400: a Wednesday that opens a 400-year cycle.
pub(super) type Day = u32;

pub(super) const UNIX_EPOCH_DAY: Day = 4_517_990;

const DAYS_IN_400_YEARS: u32 = 146_097;
const DAYS_IN_4_YEARS: u32 = 1461;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Month {
    pub(super) year: u32,
    /// March is 0 and February 11.
    pub(super) index: u32,
}

impl Month {
    /// The month that holds `day`, and the days in it before `day`.
    #[inline]
    pub(super) fn holding(day: Day) -> (Self, u32) {
        // Counting in quarter days makes centuries, and the years in them, equally long.
        let quarters = 4 * day + 3;
        let (century, quarters) = (
            quarters / DAYS_IN_400_YEARS,
            (quarters % DAYS_IN_400_YEARS) | 3,
        );
        let (year, day_of_year) = (quarters / DAYS_IN_4_YEARS, quarters % DAYS_IN_4_YEARS / 4);
        let month = Self {
            year: 100 * century + year,
            index: (5 * day_of_year + 2) / 153,
        };
        (month, day_of_year - month.days_into_year())
    }

    #[inline]
    pub(super) fn first_day(self) -> Day {
        let centuries = self.year / 100;
        DAYS_IN_4_YEARS * self.year / 4 - centuries + centuries / 4 + self.days_into_year()
    }

    #[inline]
    pub(super) fn len(self) -> u32 {
        const LENGTHS: [u8; 11] = [31, 30, 31, 30, 31, 31, 30, 31, 30, 31, 31];
        LENGTHS.get(self.index as usize).map_or_else(
            || {
                Self {
                    year: self.year + 1,
                    index: 0,
                }
                .first_day()
                    - self.first_day()
            },
            |&length| length.into(),
        )
    }

    /// From March on, every five months hold 153 days.
    #[inline]
    fn days_into_year(self) -> u32 {
        (153 * self.index + 2) / 5
    }
}

/// Sunday is 0.
#[inline]
pub(super) fn weekday(day: Day) -> u32 {
    (day + 3) % 7
}
