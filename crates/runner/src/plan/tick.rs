//! The moment at which jobs are judged, and where a window starts for a job that has no record.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use timewindow::{Window, timestamp};

use crate::{Spec, Timetable};

/// The moment at which jobs are judged, and what is known of earlier ticks.
#[derive(Clone, Copy, Debug)]
pub struct Tick {
    /// The real time.
    pub clock: Timestamp,
    /// The end of every window: the real time, unless the tick is made as if it were another.
    pub now: Timestamp,
    /// How often ticks are meant to come, and so how far back the first looks.
    pub period: Duration,
    /// Firings after this are made again, whatever became of them, and past any cap.
    pub replay: Option<Timestamp>,
    /// When the previous tick judged its jobs.
    pub previous: Option<Timestamp>,
    /// Whether ticks leave no record for each other, so that each covers one period.
    pub forgetful: bool,
    /// What is known from outside the state, for jobs that have no record.
    pub hint: Option<Hint>,
    /// For how long it goes on to keep time.
    pub stay: Stay,
}

/// Whether a tick is the start of a watch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stay {
    /// It is not.
    No,
    /// Of one that its host starts once a period, and that keeps time for this long.
    For(Duration),
    /// Of one with no end. Whatever it takes over from kept time until about now.
    Forever,
}

/// What is known of earlier ticks that left no record of a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hint {
    /// Who says so.
    pub source: Source,
    /// Every firing up to this was dealt with.
    pub done: Timestamp,
    /// Those in here may have been, and none after it was. A job that must not be repeated owes
    /// nothing from before it.
    pub doubtful: Window,
}

/// Where a window's start came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    /// [`Tick::replay`].
    Replay,
    /// The job's record.
    Cursor,
    /// The previous tick, which did not know the job.
    PreviousTick,
    /// The last tick of the same config against another target.
    OtherTarget,
    /// One period before now.
    Floor,
    /// A rough time from outside the state, by the name that reports give it.
    #[serde(untagged)]
    Outside(&'static str),
}

impl Tick {
    /// A first tick, at the real time `now`.
    pub fn at(now: Timestamp, period: Duration) -> Self {
        Self {
            clock: now,
            now,
            period,
            replay: None,
            previous: None,
            forgetful: false,
            hint: None,
            stay: Stay::No,
        }
    }

    /// The slot that a tick of `specs` at `now` waits for, being only just too early for it.
    pub fn awaited_slot(specs: &[&Arc<Spec>], now: Timestamp) -> Option<Timestamp> {
        let enabled = specs.iter().filter(|spec| spec.enabled);
        enabled
            .filter_map(|spec| spec.timetable.imminent(now))
            .max()
    }

    /// The start of the last period.
    pub(crate) fn floor(&self) -> Timestamp {
        timestamp::sub(self.now, self.period)
    }

    /// The previous tick, unless it claims to have come after this one.
    pub(crate) fn earlier(&self) -> Option<Timestamp> {
        self.previous.filter(|&previous| previous <= self.now)
    }

    /// For a job that has no record: where its window starts, up to when it is in doubt, and who says so.
    pub(super) fn first_sight(&self, timetable: &Timetable) -> (Window, Source) {
        let floor = self.floor();
        let added = |previous| Hint::new(Source::PreviousTick, previous, floor);
        let Some(hint) = self.hint.or(self.earlier().map(added)) else {
            let since = match self.stay {
                Stay::Forever => return (Window::new(floor, self.now), Source::Floor),
                _ if !self.forgetful => floor,
                // The watch of one period ago has covered that much.
                Stay::For(span) => timestamp::add(floor, span).min(self.now),
                // The tick of one period ago has waited for a slot that it was just too early for.
                Stay::No => timetable.imminent(floor).unwrap_or(floor),
            };
            return (Window::new(since, since), Source::Floor);
        };
        let (sub_daily, until) = (timetable.is_sub_daily(), hint.doubtful.until());
        let since = if sub_daily {
            hint.done
        } else {
            hint.doubtful.since()
        };
        let window = match hint.source {
            // A rough time is widened to the floor: a repeat is better than a gap.
            Source::Outside(_) => Window::new(since.min(floor), until.min(floor)),
            // It may be a second target, whose first tick this is.
            Source::OtherTarget if sub_daily => Window::new(since.min(floor), until),
            _ => Window::new(since, until),
        };
        (window, hint.source)
    }
}

impl Hint {
    /// All is in doubt from `done` up to `doubtful`.
    pub fn new(source: Source, done: Timestamp, doubtful: Timestamp) -> Self {
        Self {
            source,
            done,
            doubtful: Window::new(done, doubtful),
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
