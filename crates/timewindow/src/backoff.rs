//! The least wait between two attempts at the same work.

use std::time::Duration;

/// A wait that doubles with each attempt, up to an hour. The default starts at 30 seconds.
///
/// ```
/// use std::time::Duration;
/// use timewindow::Backoff;
///
/// let waits = [1, 2, 3, 20].map(|attempts| Backoff::default().after(attempts).as_secs());
/// assert_eq!(waits, [30, 60, 120, 3600]);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Backoff {
    first: Duration,
}

impl Backoff {
    /// No wait at all.
    pub const NONE: Self = Self::new(Duration::ZERO);

    const LONGEST: Duration = Duration::from_hours(1);

    /// Waits `first` before the second attempt. One that starts at over an hour stays as it is.
    pub const fn new(first: Duration) -> Self {
        Self { first }
    }

    /// The wait that follows that many failed `attempts`.
    pub fn after(self, attempts: u32) -> Duration {
        let doubled = (self.first).saturating_mul(2u32.saturating_pow(attempts.saturating_sub(1)));
        doubled.min(Self::LONGEST).max(self.first)
    }
}

impl Default for Backoff {
    fn default() -> Self {
        Self::new(Duration::from_secs(30))
    }
}
