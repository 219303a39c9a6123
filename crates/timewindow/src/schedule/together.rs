//! Several schedules for one job: what follows from their firings taken together.

use std::time::Duration;

use jiff::Timestamp;

use super::Schedule;
use super::gaps::PRESENT_RULES;
use crate::timestamp;

/// How many firings of each schedule are compared with the others': over a year of a daily one.
const SAMPLE: usize = 400;

impl Schedule {
    /// Whether any of `schedules` is sub-daily, or two fire at different times on one local date.
    ///
    /// A shared date is found if it is among the first 400 firings of either schedule from 2025 on.
    /// The rarer a schedule is, the further those reach.
    ///
    /// ```
    /// use timewindow::Schedule;
    ///
    /// let twice: [Schedule; 2] = ["0 6 * * *".parse()?, "0 18 * * *".parse()?];
    /// assert!(Schedule::is_sub_daily_together(&twice));
    /// let lie_in: [Schedule; 2] = ["0 6 * * MON-FRI".parse()?, "0 9 * * SAT,SUN".parse()?];
    /// assert!(!Schedule::is_sub_daily_together(&lie_in));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn is_sub_daily_together(schedules: &[Self]) -> bool {
        let shares_a_date = |schedule: &Self| {
            let date = |at| schedule.zone.local(at).date();
            let mut firings = schedule
                .firings_after(era(PRESENT_RULES.start))
                .take(SAMPLE);
            // Both ways, since the rarer schedule may be the one that fires later in the day.
            firings.any(|at| {
                let neighbours = [
                    last_of(schedules, timestamp::just_before(at)),
                    next_of(schedules, at),
                ];
                let mut dates = neighbours.into_iter().flatten().map(date);
                dates.any(|other| other == date(at))
            })
        };
        schedules.iter().any(Self::is_sub_daily)
            || (!matches!(schedules, [_]) && schedules.iter().any(shares_a_date))
    }

    /// The longest time in which none of `schedules` fires, or `at_least` if that is longer. The
    /// longer `at_least` is, the fewer firings are looked at.
    pub(crate) fn longest_gap_together(schedules: &[Self], at_least: Duration) -> Duration {
        // Adding a schedule never lengthens a gap.
        let bound = schedules
            .iter()
            .map(Self::longest_gap)
            .min()
            .unwrap_or_default();
        if let [_] = schedules {
            return bound.max(at_least);
        }
        let mut longest = at_least;
        let mut firing = next_of(schedules, era(PRESENT_RULES.start));
        let end = era(PRESENT_RULES.end);
        while let Some(at) = firing.filter(|&at| at < end && longest < bound) {
            let next = next_of(schedules, at).unwrap_or(at);
            longest = longest.max(timestamp::age(at, next));
            // No gap that ends within `longest` of here is a longer one.
            let reach = timestamp::add(at, longest);
            firing = last_of(schedules, reach).filter(|&later| later != at);
        }
        longest
    }
}

fn next_of(schedules: &[Schedule], after: Timestamp) -> Option<Timestamp> {
    schedules
        .iter()
        .filter_map(|schedule| schedule.next_after(after))
        .min()
}

fn last_of(schedules: &[Schedule], at_or_before: Timestamp) -> Option<Timestamp> {
    schedules
        .iter()
        .filter_map(|schedule| schedule.last_at_or_before(at_or_before))
        .max()
}

fn era(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::CatchUp;

    fn parse(expressions: &[&str]) -> Vec<Schedule> {
        expressions
            .iter()
            .map(|text| text.parse().unwrap())
            .collect()
    }

    #[test]
    fn a_cap_of_the_longest_joint_gap_passes_and_one_nanosecond_less_does_not() {
        for (expressions, hours) in [
            (&["0 6 * * *"][..], 24),
            (&["0 6 * * *", "0 20 * * *"], 14),
            (&["0 6 * * *", "0 * * * *"], 1),
            (&["0 6 * * 1-5", "0 9 * * 0,6"], 27),
            (&["0 0 1 * *", "0 0 15 * *"], 17 * 24),
            (
                &["TZ=Europe/Berlin 0 6 * * *", "TZ=Europe/Berlin 0 18 * * *"],
                13,
            ),
        ] {
            let (schedules, gap) = (parse(expressions), Duration::from_hours(hours));
            assert_eq!(CatchUp::check_cap_together(gap, &schedules), Ok(()));
            for short in [gap - Duration::from_nanos(1), Duration::from_mins(30)] {
                let refused = CatchUp::check_cap_together(short, &schedules);
                assert_eq!(refused.unwrap_err().smallest, gap, "{expressions:?}");
            }
            let default = CatchUp::default_cap_together(&schedules);
            assert_eq!(default, Duration::from_hours(hours.max(24)));
        }
    }

    #[test]
    fn only_two_times_on_one_date_are_sub_daily() {
        for (expressions, sub_daily) in [
            (&["0 6,7 * * *"][..], true),
            (&["0 6 * * *"], false),
            (&["0 6 * * *", "0 6 * * 1"], false),
            (&["0 6 * * *", "0 7 * * 1"], true),
            (&["0 6 * * *", "0 7 29 2 *"], true),
            (&["0 6 * * *", "0 5 29 2 *"], true),
            (&["0 6 1-28 * *", "0 7 29 2 *"], false),
            (&["0 23 * * 0", "0 1 * * 1"], false),
        ] {
            let found = Schedule::is_sub_daily_together(&parse(expressions));
            assert_eq!(found, sub_daily, "{expressions:?}");
        }
    }
}
