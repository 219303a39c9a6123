//! Where a route's window starts: the first of the sources that has something to say.

use std::fmt;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use timewindow::{Boundary, FutureBoundary};

use super::{Record, Timetable};

/// The moment that routes are judged at, and what is known of earlier ticks.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tick {
    /// The real time.
    pub(crate) clock: Timestamp,
    /// The end of every window: the real time, or `--at`.
    pub(crate) now: Timestamp,
    /// `--since`.
    pub(crate) replay: Option<Timestamp>,
    pub(crate) hints: Hints,
}

/// Rough boundaries, for routes that have no cursor.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Hints {
    pub(crate) cron_since: Option<Boundary>,
    /// When the workflow's previous successful scheduled run was created.
    pub(crate) successful_run: Option<Boundary>,
    /// Likewise for the previous one that ran, successful or not.
    pub(crate) completed_run: Option<Boundary>,
}

/// Where a boundary came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Source {
    Replay,
    Cursor,
    CronSince,
    Github,
    Floor,
}

impl Tick {
    /// A tick at the real time `now`, with no replay and no hints.
    pub(crate) fn at(now: Timestamp) -> Self {
        Self {
            clock: now,
            now,
            replay: None,
            hints: Hints::default(),
        }
    }

    /// Refuses a record from a clock that ran ahead: it would silence the route until that time.
    pub(crate) fn check(&self, record: &Record, tick: Duration) -> Result<(), FutureBoundary> {
        Boundary::cursor(record.cursor, self.clock, tick).map(drop)
    }

    pub(super) fn boundary(
        &self,
        cursor: Option<Timestamp>,
        timetable: &Timetable,
    ) -> (Option<Boundary>, Source) {
        // Repeating a sweep is harmless; a streak of red runs must not repeat a daily email.
        let run = if timetable.is_sub_daily() {
            self.hints.successful_run
        } else {
            self.hints.completed_run
        };
        [
            (self.replay.map(Boundary::exact), Source::Replay),
            (cursor.map(Boundary::exact), Source::Cursor),
            (self.hints.cron_since, Source::CronSince),
            (run, Source::Github),
        ]
        .into_iter()
        .find(|(boundary, _)| boundary.is_some())
        .unwrap_or((None, Source::Floor))
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Replay => "--since",
            Self::Cursor => "cursor",
            Self::CronSince => "CRON_SINCE",
            Self::Github => "previous run",
            Self::Floor => "one tick",
        })
    }
}
