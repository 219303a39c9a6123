//! The wall clock as a value, so that it can be injected.

use std::ops::Range;

use jiff::Timestamp;

use crate::{ManualClock, system};

/// A wall clock to read and to sleep on: the system's, or a [`ManualClock`].
///
/// Cheap to clone. Sleeping needs a tokio runtime with I/O and time enabled, and is cancel safe.
#[derive(Clone, Debug, Default)]
pub struct Clock {
    manual: Option<ManualClock>,
}

impl Clock {
    /// The system's wall clock.
    pub fn system() -> Self {
        Self::default()
    }

    /// What the clock reads. A later reading may be an earlier time.
    pub fn now(&self) -> Timestamp {
        match &self.manual {
            Some(manual) => manual.now(),
            None => Timestamp::now(),
        }
    }

    /// Sleeps until the clock reads `at` or later, and returns that reading.
    ///
    /// A step forward or a suspend shortens the wait; a step back lengthens it.
    pub async fn sleep_until(&self, at: Timestamp) -> Timestamp {
        self.sleep_while(Timestamp::MIN..at).await
    }

    /// Sleeps while the clock reads within `span`, and returns the first reading outside it.
    ///
    /// A scheduler passes `planned_at..next_slot`. It wakes at the slot, and also as soon as the
    /// clock is set back to before the plan was made, when an earlier slot may be next.
    ///
    /// ```
    /// # use timewindow_clock::ManualClock;
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), jiff::Error> {
    /// let manual = ManualClock::new("2027-01-01T17:00Z".parse()?);
    /// let clock = manual.clock();
    /// let sleep = clock.sleep_while(clock.now().."2027-01-01T18:00Z".parse()?);
    ///
    /// manual.set("2027-01-01T15:00Z".parse()?);
    /// assert_eq!(sleep.await, "2027-01-01T15:00Z".parse()?);
    /// # Ok(()) }
    /// ```
    pub async fn sleep_while(&self, span: Range<Timestamp>) -> Timestamp {
        match &self.manual {
            Some(manual) => manual.sleep_while(span).await,
            None => system::sleep_while(span).await,
        }
    }
}

impl ManualClock {
    /// The [`Clock`] to hand to the code under test.
    pub fn clock(&self) -> Clock {
        self.clone().into()
    }
}

impl From<ManualClock> for Clock {
    fn from(manual: ManualClock) -> Self {
        Self {
            manual: Some(manual),
        }
    }
}
