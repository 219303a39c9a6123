//! The report for people.

use jiff::Timestamp;
use timewindow::{duration, timestamp};
use timewindow_output::console::{Grid, Line, Tone};
use timewindow_output::text;

use super::{Daemon, Presence, Report, SourceReport};
use crate::plan::Health;

impl Report {
    pub(crate) fn lines(&self) -> impl Iterator<Item = Line> {
        let mut grid = Grid::new(&[
            "source",
            "health",
            "cadence",
            "last success",
            "next",
            "missed",
            "skipped",
        ]);
        for source in &self.sources {
            grid.push(source.cells(self.at));
        }
        let remarks = self
            .sources
            .iter()
            .flat_map(|source| source.remarks(self.at));
        let mut remarks = remarks.peekable();
        let gap = remarks.peek().map(|_| Line::default());
        self.daemon
            .lines(self.at)
            .chain([Line::default()])
            .chain(grid.into_lines())
            .chain(gap)
            .chain(remarks)
    }
}

impl Daemon {
    fn lines(&self, now: Timestamp) -> impl Iterator<Item = Line> {
        let state = match self.state {
            Presence::Running if self.draining => Tone::Warn.line("shutting down"),
            Presence::Running => Tone::Good.line("running"),
            Presence::Stopped => Tone::Warn
                .line("not running")
                .plain("; start it with `collectd run`"),
            Presence::Unresponsive => Tone::Bad.line("not answering"),
        };
        let since = self
            .started_at
            .map(|at| format!(", started {}", ago(at, now)))
            .unwrap_or_default();
        let pid = self
            .pid
            .map(|pid| format!(" (pid {pid}{since})"))
            .unwrap_or_default();
        let troubles = [
            self.storage_error
                .as_ref()
                .map(|error| Tone::Bad.line("nothing can be stored: ").plain(error)),
            (self.lost_snapshots != 0).then(|| {
                Tone::Warn
                    .line(text::counted(self.lost_snapshots, "snapshot"))
                    .plain(" could not be stored")
            }),
            self.reload_error
                .as_ref()
                .map(|error| Tone::Warn.line("the last reload failed: ").plain(error)),
        ];
        [Line::from("the daemon is ")
            .join(state)
            .with(Tone::Dim, pid)]
        .into_iter()
        .chain(troubles.into_iter().flatten())
    }
}

impl SourceReport {
    /// Why it is not fine, if it is not.
    pub(super) fn explain(&self, now: Timestamp) -> Option<String> {
        match self.health {
            Health::Ok | Health::Pending => None,
            Health::Failing => {
                let times = text::counted(self.failures_in_a_row, "failure");
                Some(format!("{times} in a row, the last {}", self.error(now)?))
            }
            Health::Overdue => Some(format!(
                "a collection was due {}; `collectd now` makes one",
                ago(self.owed_since?, now)
            )),
            Health::NotLoaded => {
                Some("no daemon has loaded it; start `collectd run`, or send it SIGHUP".to_owned())
            }
        }
    }

    fn cells(&self, now: Timestamp) -> [Line; 7] {
        let health = match self.health {
            Health::Ok => Tone::Good.line("ok"),
            Health::Pending => Tone::Active.line("not yet collected"),
            unwell => Tone::Bad.line(unwell.name().replace('_', " ")),
        };
        let next = match self.next_at {
            _ if self.collecting => Tone::Active.line("collecting"),
            Some(at) => Line::from(format!(
                "in {}",
                duration::approximate(timestamp::age(now, at))
            )),
            None => Tone::Dim.line("-"),
        };
        let count = |count: u64| if count == 0 { Tone::Dim } else { Tone::Warn }.line(count);
        [
            Tone::Strong.line(&self.source),
            health,
            Line::from(self.cadence.as_deref().unwrap_or("-")),
            self.last_success
                .map_or(Tone::Dim.line("never"), |at| ago(at, now).into()),
            next,
            count(self.counts.missed),
            count(self.counts.skipped),
        ]
    }

    fn remarks(&self, now: Timestamp) -> impl Iterator<Item = Line> {
        let earlier = self.error(now).filter(|_| self.health != Health::Failing);
        let remarks = [
            (Tone::Bad, self.explain(now)),
            (Tone::Warn, self.warning.clone()),
            (
                Tone::Dim,
                earlier.map(|error| format!("last error {error}")),
            ),
        ];
        remarks.into_iter().filter_map(|(tone, remark)| {
            Some(tone.line(format_args!("{}: ", self.source)).plain(remark?))
        })
    }

    fn error(&self, now: Timestamp) -> Option<String> {
        Some(format!(
            "{}: {}",
            ago(self.last_error_at?, now),
            self.last_error.as_ref()?
        ))
    }
}

fn ago(at: Timestamp, now: Timestamp) -> String {
    format!("{} ago", duration::approximate(timestamp::age(at, now)))
}
