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
    /// Its schedule, unless it is an interval.
    pub(crate) fn schedule(&self) -> Option<&Schedule> {
        match self {
            Self::Schedule(schedule, _) => Some(schedule),
            Self::Interval(_) => None,
        }
    }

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
pub(super) struct Slots {
    pub cadence: Cadence,
    pub source: Arc<str>,
    pub seed: u64,
    pub start: Timestamp,
}

impl Slots {
    /// The first slot that is collected strictly after `after`.
    pub(super) fn next_after(&self, after: Timestamp) -> Option<Due> {
        match &self.cadence {
            Cadence::Schedule(schedule, jitter) => jitter
                .next_after(schedule, self.seed, &self.source, after)
                .map(Due::jittered),
            Cadence::Interval(period) => Interval::new(self.start, *period)?
                .next_after(after)
                .map(Due::on_time),
        }
    }

    /// The last slot that is collected at or before `at`.
    pub(super) fn last_at_or_before(&self, at: Timestamp) -> Option<Due> {
        match &self.cadence {
            Cadence::Schedule(schedule, jitter) => jitter
                .last_at_or_before(schedule, self.seed, &self.source, at)
                .map(Due::jittered),
            Cadence::Interval(_) => self.last_slot(at).map(Due::on_time),
        }
    }

    /// How many slots lie in `window`, and the last of them, if there are any.
    pub(super) fn within(&self, window: Window) -> Option<(u64, Timestamp)> {
        let count = match &self.cadence {
            Cadence::Schedule(schedule, _) => schedule.count(window),
            Cadence::Interval(period) => Interval::new(self.start, *period)?.count(window),
        };
        (count != 0).then_some((count, self.last_slot(window.until())?))
    }

    /// The last slot at or before `at`, whenever it is collected.
    pub(super) fn last_slot(&self, at: Timestamp) -> Option<Timestamp> {
        match &self.cadence {
            Cadence::Schedule(schedule, _) => schedule.last_at_or_before(at),
            Cadence::Interval(period) => Interval::new(self.start, *period)?.last_at_or_before(at),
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
