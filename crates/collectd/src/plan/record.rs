//! What is remembered of each source, and what that says of its health.
//!
//! A record outlives its snapshots. It holds the daemon's own plan, so a probe judges by the cadence
//! that is running, whatever the probe's environment says.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use timewindow::timestamp;
use timewindow_archive::{Fate, Gap, Snapshot, Status, Trigger};
use timewindow_report::News;
use timewindow_runner::{Controls, Outcome, Recent};

use super::{Due, Timeouts};
use crate::snapshot;

/// More than can come between two looks for alerts, at one a second.
const NEWS: usize = 24;

/// One source's history in brief. It is stored as JSON.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Record {
    pub cadence: String,
    /// How long after its instant a collection may still be under way.
    pub allowance_ms: u64,
    pub next: Option<Due>,
    /// The slots before `next` that were still under way.
    #[serde(skip_serializing_if = "is_default")]
    pub open: Vec<Timestamp>,
    /// The instant of the oldest collection that nothing has answered for.
    pub owed_at: Option<Timestamp>,
    pub latest_slot: Option<Timestamp>,
    /// The last collection's start, status and duration in milliseconds. A skipped slot is not one.
    pub last: Option<(Timestamp, Status, u64)>,
    pub last_success: Option<Timestamp>,
    pub last_error: Option<(Timestamp, String)>,
    pub warning: Option<String>,
    pub failures_in_a_row: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub counts: Counts,
    #[serde(skip_serializing_if = "is_default")]
    pub timeouts: Timeouts,
    /// Its first collection after backing off.
    #[serde(skip_serializing_if = "is_default")]
    pub resumes: Option<Timestamp>,
    /// The slots that it has passed over while backing off.
    #[serde(skip_serializing_if = "is_default")]
    pub backed_off: u64,
    /// A slot has passed since its last good snapshot, without another here.
    #[serde(skip_serializing_if = "is_default")]
    pub is_outdated: bool,
    /// The latest changes in its data, oldest first. They are stored with the snapshots that show
    /// them, so that no kill loses an alert.
    #[serde(skip_serializing_if = "is_default")]
    pub news: Vec<News>,
    /// Its latest outcomes, oldest first. A stretch of paused slots is one.
    pub recent: Recent,
}

/// What became of a source's slots and demands, since its database was made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Counts {
    pub ok: u64,
    pub failed: u64,
    pub timed_out: u64,
    pub skipped: u64,
    /// Passed while the daemon was down, or the clock jumped; or their snapshots could not be stored.
    pub missed: u64,
    /// Collected by another replica.
    pub elsewhere: u64,
    /// Collected while the replicas' store was down. These are also counted by their status.
    pub unclaimed: u64,
}

/// What changes a record.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Event {
    /// Where the source stands in its cadence. It comes before each other event.
    Placed {
        next: Option<Due>,
        open: Vec<Timestamp>,
    },
    /// The source was loaded, or the clock was set back.
    Planned {
        cadence: String,
        allowance: Duration,
        now: Timestamp,
    },
    /// The source has left the config, or is switched off.
    Unloaded {
        now: Timestamp,
    },
    /// A collection is owed at this instant, whichever slot is next.
    Owed(Timestamp),
    /// An attempt at `slot` failed, and the next comes at `until`.
    Postponed {
        slot: Timestamp,
        until: Timestamp,
    },
    /// The count of timeouts, or the wait that follows from it, has changed.
    TimedOut {
        timeouts: Timeouts,
        resumes: Option<Timestamp>,
    },
    /// The snapshot that comes with it differs from the last good one.
    Changed(News),
    /// Slots were missed, or passed over while backing off.
    Gap(Gap),
    /// Slots fell in one of these pauses.
    Paused(Gap, Controls),
    /// A slot was collected while the replicas' store was down.
    Unclaimed,
    /// The slot was already held.
    PassedOver(Timestamp),
    /// Another replica collected the slot.
    Elsewhere {
        slot: Timestamp,
        outcome: Outcome,
    },
    Collected(Snapshot),
}

impl Event {
    /// The slot that it accounts for, or the last of them.
    pub(super) fn slot(&self) -> Option<Timestamp> {
        match self {
            Self::Gap(gap) | Self::Paused(gap, _) => Some(gap.last),
            Self::PassedOver(slot) | Self::Elsewhere { slot, .. } => Some(*slot),
            Self::Collected(snapshot) => snapshot.slot,
            _ => None,
        }
    }
}

/// A source's state, as a probe sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Health {
    Ok,
    /// Not yet collected, and not yet due.
    Pending,
    /// Its last collection failed or timed out.
    Failing,
    /// A collection that should have ended by now has not happened.
    Overdue,
    /// It is in the config, but no daemon has loaded it.
    NotLoaded,
    /// An operator has paused it.
    Paused,
}

impl timewindow_archive::Record for Record {
    type Event = Event;

    fn apply(&mut self, event: &Event) {
        self.is_outdated = match event {
            Event::Collected(snapshot) => snapshot.status != Status::Ok,
            Event::Gap(_)
            | Event::Paused(..)
            | Event::Elsewhere { .. }
            | Event::Postponed { .. } => true,
            _ => self.is_outdated,
        };
        match event {
            Event::Changed(news) => {
                self.news.push(news.clone());
                self.news.drain(..self.news.len().saturating_sub(NEWS));
            }
            Event::Placed { next, open } => (self.next, self.open) = (*next, open.clone()),
            Event::Planned {
                cadence,
                allowance,
                now,
            } => {
                self.cadence.clone_from(cadence);
                self.allowance_ms = allowance.as_millis().try_into().unwrap_or(u64::MAX);
                self.replan(*now);
            }
            Event::Unloaded { now } => self.replan(*now),
            Event::Owed(at) => self.owe(*at),
            Event::Postponed { slot, until } => {
                // What was owed before that slot stays owed.
                let is_its = |owed: Timestamp| *slot <= owed;
                self.owed_at =
                    (self.owed_at).map(|it| if is_its(it) { it.max(*until) } else { it });
            }
            Event::TimedOut { timeouts, resumes } => {
                (self.timeouts, self.resumes) = (*timeouts, *resumes);
            }
            Event::Gap(gap) if gap.fate == Fate::BackedOff => {
                self.remember(Outcome::Skipped);
                self.backed_off = self.backed_off.saturating_add(gap.slots);
                self.await_next();
            }
            Event::Gap(gap) => {
                self.remember(Outcome::Missed);
                self.counts.missed = self.counts.missed.saturating_add(gap.slots);
                // Owed even if a pause before it was not.
                self.owe(gap.last);
            }
            Event::Paused(gap, controls) => {
                self.remember(Outcome::Paused);
                self.excuse(controls);
                // What was owed before the pause stays owed.
                if self.owed_at.is_none_or(|owed| gap.last <= owed) {
                    self.await_next();
                }
            }
            Event::Unclaimed => self.counts.unclaimed += 1,
            Event::PassedOver(_) => self.await_next(),
            Event::Elsewhere { slot, outcome } => {
                self.counts.elsewhere += 1;
                self.warning = None;
                self.remember(*outcome);
                if *outcome == Outcome::Ok {
                    self.failures_in_a_row = 0;
                } else if outcome.is_trouble() {
                    self.failures_in_a_row += 1;
                    self.last_error = Some((*slot, "it failed on another replica".into()));
                }
                self.await_next();
            }
            Event::Collected(snapshot) => {
                self.remember(snapshot::outcome(snapshot));
                self.count(snapshot);
                self.await_next();
            }
        }
    }

    fn apply_lost(&mut self, event: &Event) {
        match event {
            // What was owed stays owed.
            Event::Collected(snapshot) if snapshot.slot.is_some() => {
                self.counts.missed = self.counts.missed.saturating_add(1);
            }
            // The next snapshot that is stored shows the change again.
            Event::Collected(_) | Event::Changed(_) => {}
            _ => self.apply(event),
        }
    }

    fn gap(event: &Event) -> Option<&Gap> {
        match event {
            Event::Gap(gap) | Event::Paused(gap, _) => Some(gap),
            _ => None,
        }
    }
}

impl Record {
    /// What fell due in a pause, with no daemon to pass it over, is owed only from the pause's end.
    pub(crate) fn excuse(&mut self, controls: &Controls) {
        for (paused, _) in controls.paused() {
            if self
                .owed_at
                .is_some_and(|owed| paused.since() <= owed && owed <= paused.until())
            {
                self.owed_at = Some(paused.until());
            }
        }
    }

    fn remember(&mut self, outcome: Outcome) {
        if outcome != Outcome::Paused || self.recent.last() != Some(&outcome) {
            self.recent.push(outcome);
        }
    }

    fn await_next(&mut self) {
        self.owed_at = self.next.map(|next| next.at);
    }

    /// A new plan is no collection: what was owed stays owed.
    fn replan(&mut self, now: Timestamp) {
        if self.owed_at.is_none_or(|owed| now < owed) {
            self.await_next();
        }
    }

    fn owe(&mut self, at: Timestamp) {
        self.owed_at = Some(self.owed_at.map_or(at, |owed| owed.min(at)));
    }

    fn count(&mut self, snapshot: &Snapshot) {
        let Snapshot {
            started_at, status, ..
        } = *snapshot;
        if snapshot.trigger == Trigger::Schedule {
            self.latest_slot = self.latest_slot.max(snapshot.slot);
        }
        if snapshot.slot.is_some() {
            self.warning.clone_from(&snapshot.warning);
        }
        match status {
            Status::Ok => self.counts.ok += 1,
            Status::Failed => self.counts.failed += 1,
            Status::TimedOut => self.counts.timed_out += 1,
            Status::Skipped => return self.counts.skipped += 1,
        }
        self.last = Some((started_at, status, snapshot.duration_ms));
        if status == Status::Ok {
            (self.last_success, self.failures_in_a_row) = (Some(started_at), 0);
        } else {
            self.last_error = snapshot.error.clone().map(|error| (started_at, error));
            self.failures_in_a_row += 1;
        }
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Health {
    pub(crate) const ALL: [Self; 6] = [
        Self::Ok,
        Self::Pending,
        Self::Failing,
        Self::Overdue,
        Self::NotLoaded,
        Self::Paused,
    ];

    pub(crate) fn of(record: Option<&Record>, now: Timestamp) -> Self {
        let Some(record) = record else {
            return Self::NotLoaded;
        };
        let allowance = Duration::from_millis(record.allowance_ms);
        if record
            .owed_at
            .is_some_and(|owed| timestamp::add(owed, allowance) < now)
        {
            Self::Overdue
        } else if record.failures_in_a_row != 0 || record.timeouts.are_repeated() {
            Self::Failing
        } else if record.last.is_none() && record.counts.elsewhere == 0 {
            Self::Pending
        } else {
            Self::Ok
        }
    }

    /// Whether a probe passes.
    pub(crate) fn is_fine(self) -> bool {
        matches!(self, Self::Ok | Self::Pending | Self::Paused)
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Pending => "pending",
            Self::Failing => "failing",
            Self::Overdue => "overdue",
            Self::NotLoaded => "not_loaded",
            Self::Paused => "paused",
        }
    }
}

impl From<Health> for timewindow_runner::Health {
    fn from(health: Health) -> Self {
        match health {
            Health::Ok => Self::Ok,
            Health::Pending => Self::New,
            Health::Failing => Self::Failing,
            // Nothing is going to collect it.
            Health::Overdue | Health::NotLoaded => Self::Overdue,
            Health::Paused => Self::Paused,
        }
    }
}
