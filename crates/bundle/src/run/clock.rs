//! The real time, and the budget's deadlines in it.

use std::time::Duration;

use jiff::Timestamp;
use timewindow::{Budget, timestamp};
use tokio::time::Instant;

use crate::plan::Moment;

/// Counts from the start of the process. Without a budget there are no deadlines.
#[derive(Clone, Copy, Debug)]
pub(super) struct Clock {
    started: Instant,
    began: Timestamp,
    budget: Option<Budget>,
}

/// Kept back from the last deadline, for the last lines and the exit itself.
const EXIT_TIME: Duration = Duration::from_millis(100);

impl Clock {
    pub(super) fn start(budget: Option<Budget>) -> Self {
        let started = Instant::from_std(timewindow_cli::started());
        Self {
            started,
            began: timestamp::sub(Timestamp::now(), started.elapsed()),
            budget,
        }
    }

    /// When the process started.
    pub(super) fn began(&self) -> Timestamp {
        self.began
    }

    pub(super) fn moment(&self) -> Moment {
        Moment {
            now: Timestamp::now(),
            elapsed: self.started.elapsed(),
        }
    }

    pub(super) fn instant(&self, elapsed: Duration) -> Instant {
        self.started + elapsed
    }

    /// When all that precedes the first admission must be done.
    pub(super) fn headroom_end(&self) -> Option<Instant> {
        self.budget.map(|budget| self.instant(budget.headroom()))
    }

    /// When every child is dead.
    pub(super) fn budget_end(&self) -> Option<Instant> {
        self.budget.map(|budget| self.instant(budget.limit()))
    }

    /// When the process must be on its way out.
    pub(super) fn end(&self) -> Option<Instant> {
        self.budget.map(|budget| {
            self.instant(budget.worst_case() - EXIT_TIME.min(budget.store_timeout() / 10))
        })
    }

    /// `wanted`, or less if the [`end`](Self::end) comes first.
    pub(super) fn until_end(&self, wanted: Duration) -> Duration {
        self.end().map_or(wanted, |end| {
            wanted.min(end.saturating_duration_since(Instant::now()))
        })
    }
}

/// Waits for `deadline`; without one, for ever.
pub(super) async fn reach(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => tokio::time::sleep_until(deadline).await,
        None => std::future::pending().await,
    }
}
