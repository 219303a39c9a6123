//! Schedules: one set of firings that follows from an expression and a zone, and the views of it.

mod cron;
mod describe;
mod error;
mod fields;
mod gaps;
mod parse;
mod pattern;
mod together;
mod uneven;

use std::fmt;
use std::iter::FusedIterator;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

pub use self::error::ScheduleError;
pub use self::fields::Field;
pub use self::gaps::Gaps;
pub use self::uneven::UnevenStep;

use self::cron::Cron;
use crate::{Interval, Window, Zone, duration};

/// A cron expression in a zone, or `@every` with a period.
///
/// ```
/// use timewindow::{Schedule, Window, Zone};
///
/// let schedule = Schedule::parse("0 9 * * MON-FRI", &Zone::named("Europe/Berlin")?)?;
/// let friday_noon = "2026-06-05T12:00+02:00".parse()?;
/// assert_eq!(schedule.next_after(friday_noon), Some("2026-06-08T09:00+02:00".parse()?));
/// assert_eq!(schedule.last_at_or_before(friday_noon), Some("2026-06-05T09:00+02:00".parse()?));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Dialect
///
/// Five fields: minute, hour, day of month, month, day of week. They take lists, ranges, steps
/// (`*/15`, `5/15`), names, Sunday as 0 or 7, `?`, `L`, `W` and `#`. Two restricted day fields
/// combine with OR, or with AND if the day of week starts with `+`. `@daily` and its kin stand for
/// the usual fields, and a `CRON_TZ=` or `TZ=` prefix names the zone. `@every 90s` fires on the
/// multiples of its period since the Unix epoch.
///
/// # Clock changes
///
/// 1. If the minute or hour field starts with `*`, it fires at each real instant whose wall clock
///    matches.
/// 2. Otherwise it fires the first time the clock reaches or passes the scheduled time: at the end
///    of a gap, and on the first pass of a repeat. Day fields apply to the scheduled date.
/// 3. Times that land on one instant are one firing.
///
/// # Equality
///
/// Equal schedules have the same zone and the same firings. Names, numbers, ranges and nicknames
/// that spell the same fields are equal: `@weekly`, `0 0 * * 7` and `0 0 ? * sun`.
#[derive(Clone)]
pub struct Schedule {
    rule: Rule,
    zone: Zone,
    expression: Arc<str>,
}

/// The firings in a window, oldest first. See [`Schedule::firings`].
#[derive(Clone, Debug)]
#[must_use = "iterators do nothing unless consumed"]
pub struct Firings<'a> {
    schedule: &'a Schedule,
    left: Window,
}

#[derive(Clone, PartialEq, Eq)]
enum Rule {
    Cron(Cron),
    Every(Duration),
}

impl Schedule {
    /// The longest expression that [`Schedule::parse`] reads, in bytes.
    pub const MAX_LEN: usize = 1024;

    /// Reads `expression` as wall-clock times in `zone`, unless its prefix names another zone.
    ///
    /// # Errors
    ///
    /// If it is malformed, never fires, or means different things to different cron programs. The
    /// error gives the cause and the spelling to use.
    ///
    /// ```
    /// use timewindow::{Schedule, ScheduleError, Zone};
    ///
    /// let error = Schedule::parse("0 0 30 2 *", &Zone::utc()).unwrap_err();
    /// assert!(matches!(error, ScheduleError::NeverFires));
    /// ```
    pub fn parse(expression: &str, zone: &Zone) -> Result<Self, ScheduleError> {
        parse::schedule(expression, zone)
    }

    /// The first firing strictly after `after`; `None` if none is left before the year 10000.
    #[inline]
    pub fn next_after(&self, after: Timestamp) -> Option<Timestamp> {
        match &self.rule {
            Rule::Cron(cron) => {
                Timestamp::from_second(cron.next(&self.zone, second_of(after) + 1)?).ok()
            }
            Rule::Every(period) => Interval::from_epoch(*period).next_after(after),
        }
    }

    /// The latest firing that is not after `at`; `None` if there was none since the year -9999.
    #[inline]
    pub fn last_at_or_before(&self, at: Timestamp) -> Option<Timestamp> {
        match &self.rule {
            Rule::Cron(cron) => {
                Timestamp::from_second(cron.previous(&self.zone, second_of(at))?).ok()
            }
            Rule::Every(period) => Interval::from_epoch(*period).last_at_or_before(at),
        }
    }

    /// The number of firings in `window`, found without listing them.
    ///
    /// ```
    /// use timewindow::{Schedule, Window};
    ///
    /// let schedule: Schedule = "* * * * *".parse()?;
    /// let year = Window::new("2026-01-01T00:00Z".parse()?, "2027-01-01T00:00Z".parse()?);
    /// assert_eq!(schedule.count(year), 525_600);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn count(&self, window: Window) -> u64 {
        match &self.rule {
            Rule::Cron(cron) => cron.count(
                &self.zone,
                second_of(window.since()) + 1,
                second_of(window.until()) + 1,
            ),
            Rule::Every(period) => Interval::from_epoch(*period).count(window),
        }
    }

    /// The firings in `window`, oldest first. Its `next_back` gives the latest at once.
    ///
    /// ```
    /// use timewindow::{Schedule, Window};
    ///
    /// let schedule: Schedule = "*/30 * * * *".parse()?;
    /// let hour = Window::new("2026-06-01T12:00Z".parse()?, "2026-06-01T13:00Z".parse()?);
    /// let firings: Vec<_> = schedule.firings(hour).map(|at| at.to_string()).collect();
    /// assert_eq!(firings, ["2026-06-01T12:30:00Z", "2026-06-01T13:00:00Z"]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn firings(&self, window: Window) -> Firings<'_> {
        Firings {
            schedule: self,
            left: window,
        }
    }

    /// Every firing strictly after `after`, oldest first.
    pub fn firings_after(&self, after: Timestamp) -> Firings<'_> {
        self.firings(Window::new(after, Timestamp::MAX))
    }

    /// Whether `at` is a firing.
    pub fn fires_at(&self, at: Timestamp) -> bool {
        self.last_at_or_before(at) == Some(at)
    }

    /// Whether minute and hour match more than one time of day, or the period is under 24 hours.
    pub fn is_sub_daily(&self) -> bool {
        match &self.rule {
            Rule::Cron(cron) => 1 < cron.calendar.times.len(),
            Rule::Every(period) => *period < duration::DAY,
        }
    }

    /// The zone: the prefix's, else the one given to [`Schedule::parse`].
    pub fn zone(&self) -> &Zone {
        &self.zone
    }

    /// The expression as written, with single spaces and no zone prefix.
    pub fn expression(&self) -> &str {
        &self.expression
    }
}

/// Rounds down, also before 1970.
#[inline]
fn second_of(at: Timestamp) -> i64 {
    at.as_second() - i64::from(at.subsec_nanosecond() < 0)
}

/// Parses in UTC, unless a prefix names the zone.
impl FromStr for Schedule {
    type Err = ScheduleError;

    fn from_str(expression: &str) -> Result<Self, ScheduleError> {
        Self::parse(expression, &Zone::utc())
    }
}

/// The expression, after a `CRON_TZ=` prefix unless the zone is UTC. It parses back to an equal schedule.
impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.zone.is_utc() {
            f.pad(&self.expression)
        } else {
            f.pad(&format!("CRON_TZ={} {}", self.zone, self.expression))
        }
    }
}

impl fmt::Debug for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Schedule({self})")
    }
}

impl PartialEq for Schedule {
    fn eq(&self, other: &Self) -> bool {
        self.rule == other.rule && self.zone == other.zone
    }
}

impl Eq for Schedule {}

impl Iterator for Firings<'_> {
    type Item = Timestamp;

    fn next(&mut self) -> Option<Timestamp> {
        let at = self
            .schedule
            .next_after(self.left.since())
            .filter(|&at| self.left.contains(at))?;
        self.left = Window::new(at, self.left.until());
        Some(at)
    }

    fn last(mut self) -> Option<Timestamp> {
        self.next_back()
    }
}

impl DoubleEndedIterator for Firings<'_> {
    fn next_back(&mut self) -> Option<Timestamp> {
        let at = self
            .schedule
            .last_at_or_before(self.left.until())
            .filter(|&at| self.left.contains(at))?;
        self.left = Window::new(self.left.since(), crate::timestamp::just_before(at));
        Some(at)
    }
}

impl FusedIterator for Firings<'_> {}
