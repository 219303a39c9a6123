//! One collection's result, as it is stored and exported.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use timewindow_cli::console::Tone;
use timewindow_cli::text;

/// All that is known of a collection but its data.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Snapshot {
    /// Rises with each snapshot and is never reused. `None` until it is stored.
    pub id: Option<i64>,
    pub source: String,
    pub trigger: Trigger,
    /// The instant that it stands for, before jitter. `None` on demand.
    pub slot: Option<Timestamp>,
    pub started_at: Timestamp,
    pub duration_ms: u64,
    pub status: Status,
    pub error: Option<String>,
    /// What went wrong around a collection without failing it.
    pub warning: Option<String>,
}

/// Why a collection was made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Trigger {
    Schedule,
    Start,
    Interval,
    Demand,
}

/// How it went.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Status {
    Ok,
    Failed,
    TimedOut,
    /// The source was still being collected.
    Skipped,
}

impl Snapshot {
    pub(crate) fn duration(&self) -> Duration {
        Duration::from_millis(self.duration_ms)
    }

    /// The line that `export` prints, without its line feed.
    pub(crate) fn to_json(&self, data: &RawValue) -> serde_json::Result<String> {
        #[derive(Serialize)]
        struct Line<'a> {
            #[serde(flatten)]
            snapshot: &'a Snapshot,
            data: &'a RawValue,
        }
        serde_json::to_string(&Line {
            snapshot: self,
            data,
        })
        .map(text::inert_json)
    }
}

impl Trigger {
    pub(crate) const ALL: [Self; 4] = [Self::Schedule, Self::Start, Self::Interval, Self::Demand];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Schedule => "schedule",
            Self::Start => "start",
            Self::Interval => "interval",
            Self::Demand => "demand",
        }
    }
}

impl Status {
    pub(crate) const ALL: [Self; 4] = [Self::Ok, Self::Failed, Self::TimedOut, Self::Skipped];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Failed => "failed",
            Self::TimedOut => "timed_out",
            Self::Skipped => "skipped",
        }
    }

    pub(crate) fn tone(self) -> Tone {
        match self {
            Self::Ok => Tone::Good,
            Self::Failed | Self::TimedOut => Tone::Bad,
            Self::Skipped => Tone::Warn,
        }
    }
}

#[cfg(test)]
impl Snapshot {
    /// Of the scheduled slot `at`.
    pub(crate) fn example(source: &str, status: Status, at: Timestamp) -> Self {
        Self {
            id: None,
            source: source.to_owned(),
            trigger: Trigger::Schedule,
            slot: Some(at),
            started_at: at,
            duration_ms: 12,
            status,
            error: (status != Status::Ok).then(|| format!("it {}", status.name())),
            warning: None,
        }
    }
}
