//! The shortest and longest time from one firing to the next.

use std::ops::Range;
use std::time::Duration;

use super::cron::Cron;
use super::{Rule, Schedule};
use crate::Zone;

/// The extremes of the time from one firing to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Gaps {
    /// No two firings are closer.
    pub shortest: Duration,
    /// Every window of this length holds a firing.
    pub longest: Duration,
}

/// 2025 to 2054: today's zone rules, met by every arrangement of dates and weekdays.
pub(super) const PRESENT_RULES: Range<i64> = 1_735_689_600..2_682_374_400;
/// 2025 to 2464, for dates that skip years: their longest wait spans a century with no leap day.
pub(super) const PRESENT_RULES_FULL_CYCLE: Range<i64> = PRESENT_RULES.start..15_620_774_400;

impl Schedule {
    /// The shortest and longest gap in real time, clock changes included.
    ///
    /// Changes are those of the zone's present rules (2025 to 2054), not of its history.
    ///
    /// ```
    /// use std::time::Duration;
    /// use timewindow::Schedule;
    ///
    /// let daily: Schedule = "CRON_TZ=Europe/Berlin 0 12 * * *".parse()?;
    /// assert_eq!(daily.shortest_gap(), Duration::from_hours(23));
    /// assert_eq!(daily.longest_gap(), Duration::from_hours(25));
    /// assert_eq!(daily.nominal_gaps().longest, Duration::from_hours(24));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn gaps(&self) -> Gaps {
        let nominal = self.nominal_gaps();
        match &self.rule {
            Rule::Cron(cron) if !self.zone.span_at(PRESENT_RULES.start).is_last() => {
                real_gaps(cron, &self.zone, nominal).unwrap_or(nominal)
            }
            _ => nominal,
        }
    }

    /// The shortest and longest gap on a clock that never changes.
    pub fn nominal_gaps(&self) -> Gaps {
        match &self.rule {
            Rule::Cron(cron) => cron.calendar.gaps(),
            Rule::Every(period) => Gaps::of(*period),
        }
    }

    /// The shortest of [`Schedule::gaps`].
    pub fn shortest_gap(&self) -> Duration {
        self.gaps().shortest
    }

    /// The longest of [`Schedule::gaps`].
    pub fn longest_gap(&self) -> Duration {
        self.gaps().longest
    }
}

impl Gaps {
    fn of(gap: Duration) -> Self {
        Self {
            shortest: gap,
            longest: gap,
        }
    }

    pub(crate) fn of_minutes(minutes: u64) -> Self {
        Self::of(Duration::from_mins(minutes))
    }

    pub(crate) fn union(self, other: Self) -> Self {
        Self {
            shortest: self.shortest.min(other.shortest),
            longest: self.longest.max(other.longest),
        }
    }
}

/// Walks the firings, leaping over those that can show nothing new.
fn real_gaps(cron: &Cron, zone: &Zone, nominal: Gaps) -> Option<Gaps> {
    let calendar = &cron.calendar;
    let era = if calendar.days.skips_years() {
        PRESENT_RULES_FULL_CYCLE
    } else {
        PRESENT_RULES
    };
    let within_a_day = calendar.times.gaps();
    let gap_after = |at: i64| {
        let next = cron.next(zone, at + 1)?;
        Some((next, Gaps::of(Duration::from_secs(next.abs_diff(at)))))
    };

    let (mut at, mut seen) = gap_after(cron.next(zone, era.start)?)?;
    while era.contains(&at) {
        // Between two changes every gap is a nominal one, but for that after a firing on the change.
        let span = zone.span_at(at);
        if at != span.start {
            if seen.union(nominal) == seen {
                at = cron.previous(zone, span.end.min(era.end) - 1)?;
            } else if let Some(gaps) = within_a_day
                && let Some(last) = calendar.day_opened_by(at + span.offset)
                && last - span.offset < span.end
            {
                (at, seen) = (last - span.offset, seen.union(gaps));
            }
        }
        let (next, gap) = gap_after(at)?;
        (at, seen) = (next, seen.union(gap));
    }
    Some(seen)
}
