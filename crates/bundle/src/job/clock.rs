//! The real time, and the budget's deadlines in it.

use std::time::Duration;

use jiff::Timestamp;
use timewindow::{Budget, timestamp};
use tokio::time::Instant;

/// Counts from the start of the process. Without a budget there are no deadlines.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Clock {
    started: Instant,
    began: Timestamp,
    budget: Option<Budget>,
}

/// What a reader who is keeping up needs for the last lines, and the process to exit.
const MARGIN: Duration = Duration::from_millis(100);

impl Clock {
    pub(crate) fn start(budget: Option<Budget>) -> Self {
        let started = Instant::from_std(timewindow_cli::started());
        Self {
            started,
            began: timestamp::sub(Timestamp::now(), started.elapsed()),
            budget,
        }
    }

    /// Counts from now instead, with no budget.
    pub(super) fn from_now() -> Self {
        Self {
            started: Instant::now(),
            began: Timestamp::now(),
            budget: None,
        }
    }

    /// When the process started.
    pub(crate) fn began(&self) -> Timestamp {
        self.began
    }

    pub(crate) fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    /// When the closing write and the monitors must be done. Three margins are kept back: for the
    /// children's last lines, for the report and for the exit.
    pub(crate) fn closing_end(&self) -> Option<std::time::Instant> {
        let end = |budget: Budget| self.started + budget.worst_case() - 3 * margin(budget);
        self.budget.map(|budget| end(budget).into_std())
    }

    /// When to stop waiting for the reader of the children's output: at the budget's end.
    pub(crate) fn output_end(&self) -> Option<Instant> {
        self.budget
            .map(|budget| (self.started + budget.limit()).max(Instant::now() + margin(budget)))
    }

    /// When to stop waiting for the reader of the report, and exit.
    pub(crate) fn report_end(&self) -> Option<Instant> {
        self.budget.map(|budget| {
            (self.started + budget.worst_case() - margin(budget))
                .max(Instant::now() + margin(budget))
        })
    }
}

fn margin(budget: Budget) -> Duration {
    MARGIN.min(budget.store_timeout() / 10)
}

/// Waits for `deadline`; without one, for ever.
pub(super) async fn reach(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => tokio::time::sleep_until(deadline).await,
        None => std::future::pending().await,
    }
}
