//! The report for people.

use jiff::Timestamp;
use timewindow_cli::Jobs;
use timewindow_cli::status::{self, Remark, relative};
use timewindow_output::console::{Line, Tone};
use timewindow_output::text::counted;

use super::{Daemon, Presence, Report, SourceReport};
use crate::plan::Health;

impl Report {
    pub(crate) fn lines(&self, jobs: &Jobs) -> Vec<Line> {
        let own = |place: usize| self.sources[place].remarks(self.at, jobs);
        let mut lines = status::lines(&self.views(), self.at, jobs, own);
        lines.extend(self.daemon.lines(self.at, jobs));
        lines
    }
}

impl Daemon {
    /// What the page says of it: the lines that fail `status`, or else those that only inform.
    pub(crate) fn concerns(&self, now: Timestamp, jobs: &Jobs) -> (Vec<String>, Vec<String>) {
        let lines = Vec::from_iter(self.lines(now, jobs).iter().map(Line::to_string));
        if self.is_in_trouble() {
            (lines, Vec::new())
        } else {
            (Vec::new(), lines)
        }
    }

    fn lines(&self, now: Timestamp, jobs: &Jobs) -> Vec<Line> {
        let pid = self.pid.unwrap_or_default();
        let state = match (self.state, self.started_at) {
            (Presence::Running, _) if self.draining => Tone::Warn.line("shutting down"),
            (Presence::Running, started) => {
                let started = started.map(|at| format!(", started {}", relative(at, now)));
                let detail = format!(" (pid {pid}{})", started.unwrap_or_default());
                Tone::Good.line("running").with(Tone::Dim, detail)
            }
            (Presence::Stopped, _) => (Tone::Warn.line("not running")).plain(format_args!(
                "; start it with `{}`",
                jobs.command_line("run", None)
            )),
            (Presence::Unresponsive, _) => {
                (Tone::Bad.line("not answering")).plain(format_args!("; end it with `kill {pid}`"))
            }
        };
        let troubles = [
            self.storage_error.as_ref().map(|error| {
                let remedy = format!("{error}; then run `{}`", jobs.command_line("now", None));
                Tone::Bad.line("nothing can be stored: ").plain(remedy)
            }),
            self.state_error.as_ref().map(|error| Tone::Bad.line(error)),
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
    fn remarks(&self, now: Timestamp, jobs: &Jobs) -> Vec<Remark> {
        let trouble = self.explain(now).and_then(|trouble| match self.health {
            Health::Overdue => Some((
                format!("{trouble}; make one:"),
                Some(jobs.command_line("now", Some(&self.source))),
            )),
            Health::NotLoaded => Some((
                format!("{trouble}; send the daemon SIGHUP, or start it:"),
                Some(jobs.command_line("run", None)),
            )),
            _ => None,
        });
        let backing_off = self.backoff.until.map(|until| {
            let (timeouts, until) = (self.backoff.timeouts, relative(until, now));
            (
                format!("is backing off after {timeouts} timeouts, and is next tried {until}; try it at once:"),
                Some(jobs.command_line("now", Some(&self.source))),
            )
        });
        let (missed, skipped) = (self.counts.missed, self.counts.skipped + self.backoff.slots);
        let gaps = (missed != 0 || skipped != 0).then(|| {
            format!(
                "has missed {} and skipped {skipped}",
                counted(missed, "slot")
            )
        });
        let notes = self.warning.clone().into_iter().chain(gaps);
        let notes = notes.map(|note| (note, None));
        notes.chain(backing_off).chain(trouble).collect()
    }
}
