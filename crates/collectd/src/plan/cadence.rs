//! The two modes, behind one view of their slots.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use timewindow::{Interval, Jitter, Jittered, Schedule, Window, duration};

use timewindow_archive::Trigger;

/// How often a source is collected.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Cadence {
    /// Anchored to the wall clock.
    Schedule(Schedule, Jitter),
    /// Anchored to the moment when the source was loaded.
    Interval(Duration),
}

/// A slot, and the instant at which it is collected.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Due {
    pub slot: Timestamp,
    pub at: Timestamp,
}

impl Cadence {
    /// In English.
    pub(crate) fn describe(&self) -> String {
        match self {
            Self::Schedule(schedule, Jitter::NONE) => schedule.describe(),
            Self::Schedule(schedule, jitter) => {
                format!(
                    "{}, up to {} later",
                    schedule.describe(),
                    duration::format(jitter.max())
                )
            }
            Self::Interval(_) => format!("at start, then {self}"),
        }
    }

    pub(super) fn trigger(&self) -> Trigger {
        match self {
            Self::Schedule(..) => Trigger::Schedule,
            Self::Interval(_) => Trigger::Interval,
        }
    }
}

/// Two schedules that read the same have the same slots.
impl fmt::Display for Cadence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Schedule(schedule, _) => schedule.fmt(f),
            Self::Interval(period) => write!(f, "every {}", duration::format(*period)),
        }
    }
}

/// A cadence, fixed to one source and one start.
#[derive(Debug)]
pub(super) enum Slots {
    Schedule {
        schedule: Schedule,
        jitter: Jitter,
        seed: u64,
        source: Arc<str>,
    },
    /// `None` for a period of zero, which no config has.
    Interval(Option<Interval>),
}

impl Slots {
    pub(super) fn new(cadence: &Cadence, source: &Arc<str>, seed: u64, start: Timestamp) -> Self {
        match cadence.clone() {
            Cadence::Schedule(schedule, jitter) => Self::Schedule {
                schedule,
                jitter,
                seed,
                source: Arc::clone(source),
            },
            Cadence::Interval(period) => Self::Interval(Interval::new(start, period)),
        }
    }

    /// The first slot that is collected strictly after `after`.
    pub(super) fn next_after(&self, after: Timestamp) -> Option<Due> {
        match self {
            Self::Schedule {
                schedule,
                jitter,
                seed,
                source,
            } => jitter
                .next_after(schedule, *seed, source, after)
                .map(Due::jittered),
            Self::Interval(interval) => (*interval)?.next_after(after).map(Due::on_time),
        }
    }

    /// The last slot that is collected at or before `at`.
    pub(super) fn last_at_or_before(&self, at: Timestamp) -> Option<Due> {
        match self {
            Self::Schedule {
                schedule,
                jitter,
                seed,
                source,
            } => jitter
                .last_at_or_before(schedule, *seed, source, at)
                .map(Due::jittered),
            Self::Interval(interval) => (*interval)?.last_at_or_before(at).map(Due::on_time),
        }
    }

    /// How many slots lie in `window`, and the last of them, if there are any.
    pub(super) fn within(&self, window: Window) -> Option<(u64, Timestamp)> {
        let count = match self {
            Self::Schedule { schedule, .. } => schedule.count(window),
            Self::Interval(interval) => (*interval)?.count(window),
        };
        (count != 0).then_some((count, self.last_slot(window.until())?))
    }

    /// The last slot at or before `at`, whenever it is collected.
    pub(super) fn last_slot(&self, at: Timestamp) -> Option<Timestamp> {
        match self {
            Self::Schedule { schedule, .. } => schedule.last_at_or_before(at),
            Self::Interval(interval) => (*interval)?.last_at_or_before(at),
        }
    }
}

impl Due {
    fn jittered(Jittered { slot, at }: Jittered) -> Self {
        Self { slot, at }
    }

    fn on_time(slot: Timestamp) -> Self {
        Self { slot, at: slot }
    }
}
