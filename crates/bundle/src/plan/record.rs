//! What is remembered of a section between ticks.

use std::collections::VecDeque;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use timewindow::duration;

use super::{Section, Status};

/// A section's stored record. A section that was never seen has the default one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Record {
    /// When its last successful run started.
    pub(crate) last_success: Option<Timestamp>,
    /// The last time read from its clock key that could be believed.
    pub(crate) published: Option<Timestamp>,
    pub(crate) last_run: Option<Run>,
    /// What the last tick that found it due made of it.
    pub(crate) last_status: Option<Status>,
    pub(crate) last_error: Option<LastError>,
    /// Set by a run that exited 0, until a tick sees that it published.
    pub(crate) promised: Option<Promise>,
    /// When a tick first found it due, if it has not succeeded since.
    pub(crate) due_since: Option<Timestamp>,
    /// Ticks in a row on which it was due and did not succeed.
    pub(crate) misses: u32,
    /// Ticks in a row on which it was due and did not even start.
    pub(crate) waits: u32,
    /// It was ready to run and there was no time, so it goes first until it has started.
    pub(crate) queued: bool,
    /// Its latest runs that succeeded or timed out, oldest first.
    pub(crate) durations_ms: VecDeque<u64>,
}

/// A section's latest run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Run {
    pub(crate) started_at: Timestamp,
    /// Its timeout, until it ends.
    #[serde(with = "duration")]
    pub(crate) took: Duration,
    /// `None` until it ends, and for good if the runner died first.
    pub(crate) status: Option<Status>,
}

/// Why a section last missed a tick.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct LastError {
    pub(crate) at: Timestamp,
    pub(crate) reason: String,
}

/// What a run's keys must improve on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Promise {
    /// Kept so that a key renamed in the config is not held against the job.
    pub(crate) key: String,
    /// The clock before the run.
    pub(crate) before: Option<Timestamp>,
}

impl Record {
    /// The version of this format.
    pub(crate) const FORMAT: u32 = 1;
    pub(crate) const DURATIONS_KEPT: usize = 20;

    /// When the data was made, as last seen.
    pub(super) fn made_at(&self, section: &Section) -> Option<Timestamp> {
        section
            .keys
            .clock()
            .and(self.published)
            .or(self.last_success)
    }

    /// The time from which the data's age counts: when it was made, else when it first fell due.
    pub(crate) fn aging_since(&self, section: &Section) -> Option<Timestamp> {
        // Data cannot be newer than the need for it, whatever a wrong clock once wrote.
        self.made_at(section)
            .into_iter()
            .chain(self.due_since)
            .min()
    }

    /// Higher goes first. Ticks spent blocked count too, so that a consumer's wait for its
    /// producer and its own wait do not add up.
    pub(super) fn seniority(&self) -> u32 {
        if self.queued { self.waits } else { 0 }
    }

    pub(super) fn leave_queue(&mut self) {
        (self.waits, self.queued) = (0, false);
    }

    pub(super) fn owe_nothing(&mut self) {
        self.leave_queue();
        (self.due_since, self.misses) = (None, 0);
    }

    pub(super) fn remember(&mut self, took: Duration) {
        self.durations_ms
            .push_back(took.as_millis().try_into().unwrap_or(u64::MAX));
        let surplus = self.durations_ms.len().saturating_sub(Self::DURATIONS_KEPT);
        self.durations_ms.drain(..surplus);
    }
}
