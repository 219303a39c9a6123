//! A fixed period counted from an anchor, so that lateness never adds up.

use std::time::Duration;

use jiff::Timestamp;

use crate::Window;

/// The instants `anchor + n × period`, for every whole `n`.
///
/// They also run back from the anchor, so a clock that is set back finds the same rhythm.
///
/// ```
/// use std::time::Duration;
/// use timewindow::Interval;
///
/// let started = "2026-06-01T12:00:07Z".parse()?;
/// let interval = Interval::new(started, Duration::from_mins(5)).unwrap();
/// // Work that ends late does not push the next instant back.
/// let late = "2026-06-01T12:06:30Z".parse()?;
/// assert_eq!(interval.next_after(late), Some("2026-06-01T12:10:07Z".parse()?));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Interval {
    anchor: Timestamp,
    period: Duration,
}

impl Interval {
    /// `None` if `period` is zero.
    pub fn new(anchor: Timestamp, period: Duration) -> Option<Self> {
        (!period.is_zero()).then_some(Self { anchor, period })
    }

    /// For a period already known to be positive.
    pub(crate) fn from_epoch(period: Duration) -> Self {
        Self {
            anchor: Timestamp::UNIX_EPOCH,
            period,
        }
    }

    /// The instant that it is counted from.
    pub const fn anchor(self) -> Timestamp {
        self.anchor
    }

    /// The time from one instant to the next.
    pub const fn period(self) -> Duration {
        self.period
    }

    /// The first instant strictly after `after`; `None` past the end of time.
    pub fn next_after(self, after: Timestamp) -> Option<Timestamp> {
        self.instant(self.periods_to(after) + 1)
    }

    /// The latest instant that is not after `at`; `None` before the start of time.
    pub fn last_at_or_before(self, at: Timestamp) -> Option<Timestamp> {
        self.instant(self.periods_to(at))
    }

    /// The number of instants in `window`, up to `u64::MAX`.
    pub fn count(self, window: Window) -> u64 {
        let count = self.periods_to(window.until()) - self.periods_to(window.since());
        u64::try_from(count.max(0)).unwrap_or(u64::MAX)
    }

    fn periods_to(self, at: Timestamp) -> i128 {
        at.duration_since(self.anchor)
            .as_nanos()
            .div_euclid(self.period.as_nanos().cast_signed())
    }

    fn instant(self, periods: i128) -> Option<Timestamp> {
        let nanosecond =
            self.anchor.as_nanosecond() + periods * self.period.as_nanos().cast_signed();
        Timestamp::from_nanosecond(nanosecond).ok()
    }
}
