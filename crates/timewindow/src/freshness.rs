//! Whether work that last succeeded at some time is fresh, due or stalled.

use std::time::Duration;

use jiff::Timestamp;

use crate::duration::DAY;
use crate::{Schedule, Window, timestamp};

/// How far ahead a recorded time may be and still be believed.
pub const CLOCK_SKEW: Duration = Duration::from_mins(1);

/// How often work should succeed, when ticks come from outside.
///
/// ```
/// use std::time::Duration;
/// use timewindow::Cadence;
///
/// let cadence = Cadence::Interval(Duration::from_mins(100));
/// let succeeded = Some("2026-06-01T12:00Z".parse()?);
/// assert!(cadence.freshness(succeeded, "2026-06-01T13:19Z".parse()?).is_fresh());
/// assert!(!cadence.freshness(succeeded, "2026-06-01T13:20Z".parse()?).is_fresh());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cadence {
    /// It is due on every tick.
    EveryTick,
    /// It is fresh while its age is under 0.8 × this. A tick that comes a little early then still
    /// runs it, where waiting for the whole interval would halve its rate.
    Interval(Duration),
    /// It is fresh while no firing lies in (last success, now].
    Schedule(Schedule),
}

/// Whether work is fresh, or why it is due.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Freshness {
    /// It need not run.
    Fresh {
        /// The time since its last success.
        age: Duration,
    },
    /// Due: its last success is too old.
    Stale {
        /// The time since its last success.
        age: Duration,
    },
    /// Due: no success is known.
    Missing,
    /// Due: its recorded time is over [`CLOCK_SKEW`] ahead, and would keep it fresh for too long.
    Future {
        /// How far ahead.
        ahead_by: Duration,
    },
}

impl Cadence {
    /// Judges work that last succeeded at `last_success`.
    pub fn freshness(&self, last_success: Option<Timestamp>, now: Timestamp) -> Freshness {
        let Some(last) = last_success else {
            return Freshness::Missing;
        };
        let (age, ahead_by) = (timestamp::age(last, now), timestamp::age(now, last));
        if CLOCK_SKEW < ahead_by {
            return Freshness::Future { ahead_by };
        }
        let fresh = match self {
            Self::EveryTick => false,
            Self::Interval(interval) => age < fresh_for(*interval),
            Self::Schedule(schedule) => schedule.firings(Window::new(last, now)).next().is_none(),
        };
        if fresh {
            Freshness::Fresh { age }
        } else {
            Freshness::Stale { age }
        }
    }

    /// The first instant at which work that succeeded at `last_success` is due again.
    pub fn due_at(&self, last_success: Timestamp) -> Option<Timestamp> {
        match self {
            Self::EveryTick => Some(last_success),
            Self::Interval(interval) => Some(timestamp::add(last_success, fresh_for(*interval))),
            Self::Schedule(schedule) => schedule.next_after(last_success),
        }
    }

    /// Whether data from `since` is over 2 × the interval old, or two firings have passed.
    ///
    /// Work that runs on every tick has no age limit.
    pub fn is_overdue(&self, since: Timestamp, now: Timestamp) -> bool {
        match self {
            Self::EveryTick => false,
            Self::Interval(interval) => interval.saturating_mul(2) < timestamp::age(since, now),
            Self::Schedule(schedule) => schedule.firings(Window::new(since, now)).nth(1).is_some(),
        }
    }

    /// Whether due work has gone undone for too long: it missed this tick and the one before and
    /// [is overdue](Cadence::is_overdue), or, if it runs on every tick, missed three.
    ///
    /// `since` is its last success, or when it first fell due if it has none. `misses` counts the
    /// ticks in a row that it was due and did not succeed, this one included.
    ///
    /// ```
    /// use std::time::Duration;
    /// use timewindow::Cadence;
    ///
    /// let hourly = Cadence::Interval(Duration::from_hours(1));
    /// let (since, now) = ("2026-06-01T12:00Z".parse()?, "2026-06-01T14:01Z".parse()?);
    /// assert!(!hourly.is_stalled(since, 1, now));
    /// assert!(hourly.is_stalled(since, 2, now));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn is_stalled(&self, since: Timestamp, misses: u32, now: Timestamp) -> bool {
        match self {
            Self::EveryTick => 3 <= misses,
            _ => 2 <= misses && self.is_overdue(since, now),
        }
    }
}

impl Freshness {
    /// Whether the work need not run.
    pub const fn is_fresh(self) -> bool {
        matches!(self, Self::Fresh { .. })
    }

    /// The time since the last success, if one is known and believed.
    pub const fn age(self) -> Option<Duration> {
        match self {
            Self::Fresh { age } | Self::Stale { age } => Some(age),
            Self::Missing | Self::Future { .. } => None,
        }
    }
}

/// Whether work that has been due since `due_since` is stalled, whatever its period: a day has passed.
pub fn has_waited_too_long(due_since: Timestamp, now: Timestamp) -> bool {
    DAY <= timestamp::age(due_since, now)
}

/// 0.8 × `interval`, rounded up to a nanosecond so that `age < fresh_for` is exact.
fn fresh_for(interval: Duration) -> Duration {
    interval - interval / 5
}
