//! What is kept of a job between ticks.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use timewindow::Window;

use crate::timetable::Written;
use crate::{Outcome, Pause, Recent, Run, Spec};

/// A job's stored record. It is true at every step of a [`Plan`](crate::Plan), so a runner may die
/// at any. Every job has one in memory, so what is seldom there is boxed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    /// No firing at or before this is owed.
    pub cursor: Timestamp,
    /// The runs made for a slot after the cursor that may have done work.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attempts: Option<Attempts>,
    /// When a run last started.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_start: Option<Timestamp>,
    /// When a run last succeeded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_success: Option<Timestamp>,
    /// The slot of the last run that succeeded and was no repeat.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) last_slot: Option<Timestamp>,
    /// The name that it was taken over from. The job's earlier history and controls stay under that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub formerly: Option<String>,
    /// The latest pause or resumption under its earlier names, which other jobs may take.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) pause: Option<Box<Pause>>,
    /// The job's [target](crate::Spec::target) at the last tick.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) target: String,
    /// The latest thing that went wrong.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_error: Option<LastError>,
    /// How many runs have failed since the last that succeeded.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failures: u32,
    /// The firings that were lost, and not yet retried or dismissed, oldest first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub lost: Vec<Loss>,
    /// Its last run was cut off. That may have been its own doing, so it goes last.
    #[serde(default, skip_serializing_if = "is_default")]
    pub interrupted: bool,
    /// The outcomes of its latest rows.
    #[serde(default, skip_serializing_if = "is_default")]
    pub recent: Recent,
    /// The id of its latest row.
    #[serde(default)]
    pub(crate) rows: u64,
    /// Its latest row, while that may still change: a run under way, or a stretch that may grow.
    /// It joins the history once it is final, so history is only ever appended to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) open: Option<Box<Run>>,
    /// The timetable that the cursor refers to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) timetable: Option<Written>,
    /// The timetables before that one, oldest first, as far back as a run may need them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) former: Vec<Former>,
    /// It was switched off, or absent, at the last tick.
    #[serde(default, skip_serializing_if = "is_default")]
    pub off: bool,
    /// The oldest firing that has waited since the job was last up to date, or last succeeded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) due_since: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) wait: Option<Box<Wait>>,
    /// The latest stretch that the cursor passed without a run for each firing. If the clock turns
    /// out to have been ahead, those firings are still to come.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) leap: Option<Window>,
    /// Where the cursor was when it proved too far ahead to wait for. The clock may be what is wrong.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) rewound: Option<Box<Timestamp>>,
    /// Slots after the cursor that were run: by a backfill, or while the clock was ahead.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) done_ahead: Vec<Window>,
    /// The latest [request](crate::Request) that a holder took up.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) served: Option<Box<Served>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) backfilled: Option<Box<Backfilled>>,
}

/// How many runs for a slot may have done work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attempts {
    /// The slot.
    pub slot: Timestamp,
    /// The count.
    pub used: u32,
}

/// The latest thing that went wrong with a job.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LastError {
    /// When.
    pub at: Timestamp,
    /// What.
    pub message: String,
}

/// Firings that were due, were not done, and will not be tried again unless someone asks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Loss {
    /// Where they lie. It ends at the latest.
    pub window: Window,
    /// How many they are.
    pub firings: u64,
    /// What became of the latest.
    pub outcome: Outcome,
    /// The latest row of history that added to them.
    pub row: u64,
}

/// A timetable that was replaced.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Former {
    pub(crate) timetable: Written,
    /// From its last firing to the start of the next timetable that fires.
    pub(crate) seam: Window,
}

/// A backoff under way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Wait {
    pub(crate) window: Window,
    /// The slot that waits. `None` if any does.
    pub(crate) slot: Option<Timestamp>,
}

/// How far a holder has come with a [request](crate::Request).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Served {
    pub(crate) request: Timestamp,
    /// How many of its runs have succeeded.
    pub runs: u64,
    /// `None` until it is over.
    pub verdict: Option<Verdict>,
}

/// How a request ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// All its work was done.
    Done,
    /// A run failed or could not start, for this reason.
    Failed(String),
    /// It was withdrawn, or its holder stopped. Asking again goes on from there.
    Dropped,
}

/// What the latest backfill has done, or found done. Its runs may push either out of the history.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Backfilled {
    pub(crate) done: Vec<Window>,
    /// Its name, while it has more to do.
    pub(crate) unfinished: Option<String>,
}

impl Record {
    /// A job that owes nothing up to `cursor`, and never ran.
    pub fn new(cursor: Timestamp) -> Self {
        Self {
            cursor,
            ..Self::default()
        }
    }

    /// The run that was begun and has no end on record: it is under way, or its runner died.
    pub fn running(&self) -> Option<&Run> {
        (self.open.as_deref()).filter(|run| run.outcome == Outcome::Running)
    }

    /// How many firings are [lost](Self::lost).
    pub fn lost_firings(&self) -> u64 {
        self.lost.iter().map(|loss| loss.firings).sum()
    }

    /// How many of them are trouble now. Those of a job that is switched off wait until it is on.
    pub fn still_lost(&self, spec: &Spec) -> u64 {
        if spec.enabled { self.lost_firings() } else { 0 }
    }

    /// The order in which a tick starts its jobs, as a key to sort by: longest unstarted first, so
    /// that one that hangs on every tick cannot keep the others out of a budget.
    pub(crate) fn turn(&self) -> (bool, Option<Timestamp>) {
        (self.interrupted, self.last_start)
    }

    pub(crate) fn attempts_at(&self, slot: Timestamp) -> u32 {
        let attempts = self.attempts.filter(|attempts| attempts.slot == slot);
        attempts.map_or(0, |attempts| attempts.used)
    }

    /// Never moves the cursor back.
    pub(crate) fn advance(&mut self, to: Timestamp) {
        self.cursor = self.cursor.max(to);
        self.attempts.take_if(|attempts| attempts.slot <= to);
        self.done_ahead.retain(|done| to < done.until());
    }

    /// The slots of the losses that are not `dismissed`, and that no success has followed.
    pub(crate) fn wanted_losses(&self, dismissed: Option<u64>) -> impl Iterator<Item = Timestamp> {
        let lost = (self.lost.iter()).filter(move |loss| dismissed < Some(loss.row));
        let slots = lost.map(|loss| loss.window.until());
        slots.filter(|&slot| self.last_success < Some(slot))
    }

    /// The row up to which a dismissal accepts. A later one may be that of a run under way.
    pub(crate) fn last_loss(&self) -> u64 {
        self.lost.iter().map(|loss| loss.row).max().unwrap_or(0)
    }

    /// Takes out the losses up to the row `through`. A failure that is accepted is over.
    pub(crate) fn accept_losses(&mut self, through: Option<u64>) -> Vec<Loss> {
        let accepted = Vec::from_iter(self.lost.extract_if(.., |loss| Some(loss.row) <= through));
        if !accepted.is_empty() {
            self.failures = 0;
        }
        accepted
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
