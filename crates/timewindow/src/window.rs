//! A stretch of time that leaves out its start, so that windows which abut share no instant.

use std::fmt;
use std::time::Duration;

use jiff::Timestamp;

use crate::timestamp;

/// The instants in `(since, until]`. It is empty unless `since < until`.
///
/// ```
/// use timewindow::Window;
///
/// let (since, until) = ("2026-06-01T12:00Z".parse()?, "2026-06-01T12:05Z".parse()?);
/// let window = Window::new(since, until);
/// assert!(!window.contains(since));
/// assert!(window.contains(until));
/// assert!(Window::new(until, since).is_empty());
/// assert_eq!(Window::only(until).length().as_nanos(), 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Window {
    since: Timestamp,
    until: Timestamp,
}

impl Window {
    /// The window `(since, until]`.
    pub const fn new(since: Timestamp, until: Timestamp) -> Self {
        Self { since, until }
    }

    /// The window of the given length that ends at `until`.
    pub fn ending_at(until: Timestamp, length: Duration) -> Self {
        Self::new(timestamp::sub(until, length), until)
    }

    /// The window that holds `at` and no other instant.
    pub fn only(at: Timestamp) -> Self {
        Self::new(timestamp::just_before(at), at)
    }

    /// The start, which is not in the window.
    pub const fn since(self) -> Timestamp {
        self.since
    }

    /// The end, which is in the window.
    pub const fn until(self) -> Timestamp {
        self.until
    }

    /// Whether it holds no instant.
    pub fn is_empty(self) -> bool {
        self.until <= self.since
    }

    /// Whether `since < at <= until`.
    pub fn contains(self, at: Timestamp) -> bool {
        self.since < at && at <= self.until
    }

    /// Its length; zero if it is empty.
    pub fn length(self) -> Duration {
        timestamp::age(self.since, self.until)
    }

    /// The part up to and including `at`, and the part after it. Either may be empty.
    pub fn split_at(self, at: Timestamp) -> (Self, Self) {
        (
            Self::new(self.since, at.min(self.until)),
            Self::new(at.max(self.since), self.until),
        )
    }
}

impl fmt::Display for Window {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "({}, {}]", self.since, self.until)
    }
}
