//! What bundle remembers of a section, beside the engine's record.

use std::collections::VecDeque;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Run, Section, Status};

/// A section's note. A section that was never seen has the default one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Note {
    /// When its last successful run started, from which its age counts.
    pub(crate) last_success: Option<Timestamp>,
    /// The last time read from its clock key that could be believed.
    pub(crate) published: Option<Timestamp>,
    /// What the last tick that found it due made of it.
    pub(crate) last_status: Option<Status>,
    pub(crate) last_duration: Option<Duration>,
    /// The latest trouble that was no run's, and so is not in the record.
    pub(crate) last_miss: Option<Miss>,
    /// Set by a run that exited 0, until a tick sees that it published.
    pub(crate) promised: Option<Promise>,
    /// What its latest slot has left of its attempts, for runs that its keys call for.
    pub(crate) spare_attempts: u32,
    /// When a tick first found it due, if it has not succeeded since.
    pub(crate) due_since: Option<Timestamp>,
    /// When a watch first found it due and waiting for a turn, if it has had none since.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) unserved_since: Option<Timestamp>,
    /// Ticks in a row on which it was due and did not succeed.
    pub(crate) misses: u32,
    /// Ticks in a row on which it was due and did not even start.
    pub(crate) waits: u32,
    /// It was ready to run and there was no time, so it goes first until it has started.
    pub(crate) queued: bool,
    /// Its latest runs that succeeded or timed out, oldest first.
    pub(crate) durations_ms: VecDeque<u64>,
}

/// Why a section missed a tick.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Miss {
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

impl Note {
    const DURATIONS_KEPT: usize = 20;

    /// Takes in a `run` that began at `started`.
    pub(super) fn ran(&mut self, run: &Run, started: Option<Timestamp>) {
        let status = run.how.status();
        (self.last_status, self.last_duration) = (Some(status), Some(run.took));
        if let Status::Ran | Status::TimedOut = status {
            let millis = run.took.as_millis().try_into().unwrap_or(u64::MAX);
            self.durations_ms.push_back(millis);
            let surplus = self.durations_ms.len().saturating_sub(Self::DURATIONS_KEPT);
            self.durations_ms.drain(..surplus);
        }
        if status == Status::Ran {
            self.last_success = started;
            self.owe_nothing();
        }
    }

    /// When the data was made, as last seen.
    pub(super) fn made_at(&self, section: &Section) -> Option<Timestamp> {
        let published = section.keys.clock().and(self.published);
        published.or(self.last_success)
    }

    /// The time from which the data's age counts: when it was made, else when it first fell due.
    pub(crate) fn aging_since(&self, section: &Section) -> Option<Timestamp> {
        // Data cannot be newer than the need for it, whatever a wrong clock once wrote.
        let made_at = self.made_at(section).into_iter();
        made_at.chain(self.due_since).min()
    }

    /// Whether ticks have found it due for too long, by its own cadence or by any.
    pub(super) fn is_stalled(&self, section: &Section, now: Timestamp) -> bool {
        let since = self.aging_since(section).unwrap_or(now);
        section.cadence.is_stalled(since, self.misses, now)
            || timewindow::has_waited_too_long(self.due_since.unwrap_or(now), now)
    }

    /// Since when it has waited for a turn, if that is too long.
    pub(crate) fn starved_since(&self, now: Timestamp) -> Option<Timestamp> {
        (self.unserved_since).filter(|&since| timewindow::has_waited_too_long(since, now))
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
}
