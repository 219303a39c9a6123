//! A run: one attempt at one slot, with one outcome. History is made of these.

use std::fmt;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use timewindow::{Window, timestamp};

/// A run that is yet to be made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Attempt {
    /// The time that it answers for. It ends at the slot.
    pub window: Window,
    /// How many firings it covers.
    pub firings: u64,
    /// From 1, within its slot.
    pub number: u32,
    /// Why it is made.
    pub trigger: Trigger,
}

/// How a run ended, in its job's words.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ending {
    /// What it may have done.
    pub kind: End,
    /// What went wrong. Like `output`, it is stored as it is, so it must hold no secret.
    pub reason: Option<String>,
    /// What it printed or was answered, to keep with its history.
    pub output: Option<String>,
}

/// What a run may have done. Only one that provably did nothing keeps its attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    /// The work.
    Done,
    /// Nothing, because of a passing fault that should page nobody.
    Postponed,
    /// Nothing: it was turned away, or could not start.
    Refused,
    /// Some of the work, or all, or none.
    Failed,
    /// Likewise, and it was ended at its timeout.
    TimedOut,
    /// Likewise, and it may still be at work elsewhere, so newer slots wait for the backoff too.
    Abandoned,
    /// Likewise, and it was cut off by a stop or by its runner's death.
    Interrupted,
}

/// A row of history: a run, or a stretch of firings that never ran.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Run {
    /// Rises within its job.
    pub id: u64,
    /// The time that it answers for, up to its slot. `None` if no schedule asked for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub window: Option<Window>,
    /// How many firings met their fate here. A run that leaves them owed counts none, and nor does
    /// a repeat, so each firing is counted in one row.
    pub firings: u64,
    /// `None` where nothing ran.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attempt: Option<u32>,
    /// Why it was made.
    pub trigger: Trigger,
    /// Where nothing ran, when that was decided.
    pub started_at: Timestamp,
    /// `None` where nothing ran, or nobody saw it end.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration_ms: Option<u64>,
    /// What came of it.
    pub outcome: Outcome,
    /// Why, unless it is `ok`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

/// Why a run is made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Trigger {
    /// Its slot came.
    Schedule,
    /// Its data grew stale.
    Interval,
    /// Someone asked for a run now.
    Demand,
    /// Someone asked for past firings again.
    Replay,
    /// Someone asked for lost firings.
    Retry,
    /// Someone asked for each past slot.
    Backfill,
}

/// What came of a run, or of firings that never ran.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// It has started, and no end is on record.
    Running,
    /// The work was done.
    Ok,
    /// It ended without doing the work.
    Failed,
    /// It reached its timeout.
    TimedOut,
    /// It was cut off.
    Interrupted,
    /// They were too old to run.
    Expired,
    /// Nobody can know whether they were made, or wanted.
    Uncertain,
    /// Another scheduler makes them.
    Mirrored,
    /// The job was paused.
    Paused,
    /// They passed unseen, and the job makes up for none.
    Missed,
    /// They were not wanted.
    Skipped,
    /// Their loss was accepted.
    Dismissed,
}

impl Attempt {
    /// The latest firing that it covers; for a run that no schedule asked for, when it was asked for.
    pub fn slot(&self) -> Timestamp {
        self.window.until()
    }
}

impl Ending {
    /// The work was done.
    pub fn done() -> Self {
        Self {
            kind: End::Done,
            reason: None,
            output: None,
        }
    }

    /// It was not, for `reason`.
    pub fn new(kind: End, reason: impl fmt::Display) -> Self {
        Self {
            kind,
            reason: Some(reason.to_string()),
            output: None,
        }
    }
}

impl End {
    /// Whether it provably did nothing.
    pub fn is_free(self) -> bool {
        matches!(self, Self::Postponed | Self::Refused)
    }

    /// Its word in history.
    pub fn outcome(self) -> Outcome {
        match self {
            Self::Done => Outcome::Ok,
            Self::Postponed | Self::Refused | Self::Failed => Outcome::Failed,
            Self::TimedOut | Self::Abandoned => Outcome::TimedOut,
            Self::Interrupted => Outcome::Interrupted,
        }
    }
}

impl Run {
    /// The latest firing that it answers for.
    pub fn slot(&self) -> Option<Timestamp> {
        self.window.map(Window::until)
    }

    /// How long it took.
    pub fn duration(&self) -> Option<Duration> {
        self.duration_ms.map(Duration::from_millis)
    }

    pub(crate) fn ended_at(&self) -> Timestamp {
        timestamp::add(self.started_at, self.duration().unwrap_or_default())
    }
}

impl Trigger {
    /// Whether its runs stand for firings of a schedule.
    pub(crate) fn has_slot(self) -> bool {
        !matches!(self, Self::Interval | Self::Demand)
    }
}

impl Outcome {
    /// Whether someone who asks what went wrong wants to see it.
    pub fn is_trouble(self) -> bool {
        use Outcome::{Expired, Failed, Interrupted, Missed, TimedOut, Uncertain};
        matches!(
            self,
            Failed | TimedOut | Interrupted | Expired | Uncertain | Missed
        )
    }
}

/// As in JSON.
impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// As in JSON.
impl fmt::Display for Trigger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
