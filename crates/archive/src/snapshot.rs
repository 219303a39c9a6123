//! One collection's result.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// A snapshot with its data.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    /// When and how it was collected.
    pub snapshot: Snapshot,
    /// What was collected, if anything.
    pub data: Option<String>,
}

/// All that is known of a collection but its data.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    /// Rises with each snapshot and is never reused. `None` until it is stored.
    pub id: Option<i64>,
    /// The name of what was collected.
    pub source: String,
    /// Why.
    pub trigger: Trigger,
    /// The instant that it stands for, before jitter. `None` on demand.
    pub slot: Option<Timestamp>,
    /// How many attempts its slot took. All else is of the last. JSON leaves out a 1.
    #[serde(default = "first", skip_serializing_if = "is_first")]
    pub attempt: u32,
    /// When it really started. It is stored to the microsecond.
    pub started_at: Timestamp,
    /// How long it took.
    pub duration_ms: u64,
    /// How it went.
    pub status: Status,
    /// Why it is not [`Status::Ok`].
    pub error: Option<String>,
    /// What went wrong around a collection without failing it.
    pub warning: Option<String>,
}

/// Why a collection was made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Trigger {
    /// A slot of a schedule.
    Schedule,
    /// The collector started.
    Start,
    /// An interval passed.
    Interval,
    /// Someone asked for it.
    Demand,
}

/// How it went.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// It succeeded: the snapshot is a good one.
    Ok,
    /// It failed.
    Failed,
    /// It ran out of time.
    TimedOut,
    /// The source was still being collected.
    Skipped,
}

impl Snapshot {
    /// How long it took.
    pub fn duration(&self) -> Duration {
        Duration::from_millis(self.duration_ms)
    }
}

fn first() -> u32 {
    1
}

fn is_first(attempt: &u32) -> bool {
    *attempt == first()
}

impl Trigger {
    /// The word for it, as stored.
    pub fn name(self) -> &'static str {
        match self {
            Self::Schedule => "schedule",
            Self::Start => "start",
            Self::Interval => "interval",
            Self::Demand => "demand",
        }
    }
}

impl Status {
    /// Each of them.
    pub const ALL: [Self; 4] = [Self::Ok, Self::Failed, Self::TimedOut, Self::Skipped];

    /// The word for it, as stored.
    pub fn name(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Failed => "failed",
            Self::TimedOut => "timed_out",
            Self::Skipped => "skipped",
        }
    }
}
