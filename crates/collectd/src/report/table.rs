//! The report for people.

use jiff::Timestamp;
use timewindow_cli::status::{self, relative};
use timewindow_output::console::{Line, Tone};
use timewindow_output::text::counted;

use super::{Daemon, Presence, Report, SourceReport};
use crate::plan::Health;

/// Gives the command line that does something to a source.
pub(crate) type Command<'a> = &'a dyn Fn(&str, &str) -> String;

impl Report {
    pub(crate) fn lines(&self, command: Command) -> Vec<Line> {
        let mut lines = self.daemon.lines(self.at, command);
        lines.push(Line::default());
        lines.extend(status::lines("source", &self.views(), self.at, |_| {
            String::new()
        }));
        lines.extend(
            self.sources
                .iter()
                .flat_map(|it| it.remarks(self.at, command)),
        );
        lines
    }
}

impl Daemon {
    fn lines(&self, now: Timestamp, command: Command) -> Vec<Line> {
        let pid = self.pid.unwrap_or_default();
        let state = match (self.state, self.started_at) {
            (Presence::Running, _) if self.draining => Tone::Warn.line("shutting down"),
            (Presence::Running, started) => {
                let started = started.map(|at| format!(", started {}", relative(at, now)));
                let detail = format!(" (pid {pid}{})", started.unwrap_or_default());
                Tone::Good.line("running").with(Tone::Dim, detail)
            }
            (Presence::Stopped, _) => (Tone::Warn.line("not running"))
                .plain(format_args!("; start it with {}", command("run", ""))),
            (Presence::Unresponsive, _) => {
                (Tone::Bad.line("not answering")).plain(format_args!("; end it with `kill {pid}`"))
            }
        };
        let troubles = [
            self.storage_error.as_ref().map(|error| {
                let remedy = format!("{error}; then run {}", command("now", ""));
                Tone::Bad.line("nothing can be stored: ").plain(remedy)
            }),
            (self.lost_snapshots != 0).then(|| {
                let lost = counted(self.lost_snapshots, "snapshot");
                Tone::Warn.line(lost).plain(" could not be stored")
            }),
            (self.reload_error.as_ref())
                .map(|error| Tone::Warn.line("the last reload failed: ").plain(error)),
        ];
        let first = Line::from("the daemon is ").join(state);
        [first]
            .into_iter()
            .chain(troubles.into_iter().flatten())
            .collect()
    }
}

impl SourceReport {
    /// Why it is not fine, if it is not.
    pub(super) fn explain(&self, now: Timestamp) -> Option<String> {
        match self.health {
            Health::Ok | Health::Pending | Health::Paused => None,
            Health::Failing => Some(format!(
                "{} in a row",
                counted(self.failures_in_a_row, "failure")
            )),
            Health::Overdue => Some(format!(
                "a collection was due {}",
                relative(self.owed_since?, now)
            )),
            Health::NotLoaded => Some("no daemon has loaded it".to_owned()),
        }
    }

    /// What the table's own remarks leave unsaid.
    fn remarks(&self, now: Timestamp, command: Command) -> impl Iterator<Item = Line> {
        let trouble = self.explain(now).map(|trouble| match self.health {
            Health::Failing => format!("{trouble}; see {}", command("logs", &self.source)),
            Health::Overdue => format!("{trouble}; run {}", command("now", &self.source)),
            _ => format!("{trouble}; send it SIGHUP, or start {}", command("run", "")),
        });
        let (missed, skipped) = (self.counts.missed, self.counts.skipped);
        let gaps = (missed != 0 || skipped != 0).then(|| {
            format!(
                "has missed {} and skipped {skipped}",
                counted(missed, "slot")
            )
        });
        let remarks = [
            (Tone::Bad, trouble),
            (Tone::Warn, self.warning.clone()),
            (Tone::Dim, gaps),
        ];
        remarks.into_iter().filter_map(|(tone, remark)| {
            let remark = remark?;
            Some(tone.line(format_args!("{}: ", self.source)).plain(remark))
        })
    }
}
