//! What a tick tells: a line for each event, then its verdict as text, JSON and metrics.

use std::fmt::Display;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use timewindow::duration::approximate;
use timewindow_cli::console::{self, Grid, Line, Tone};
use timewindow_cli::{Exit, Metrics};

use super::preflight::Obstacle;
use crate::config::Config;
use crate::plan::{
    Exited, Facts, Halt, Outcome, Reason, Record, Section, Status, Tally, Tick, Verdict,
};
use crate::words;

/// A tick's results, gathered as it goes.
pub(super) struct Report<'a> {
    config: &'a Config,
    began: Timestamp,
    /// Empty if the tick never reached its sections.
    sections: Vec<(&'a Section, Outcome, Record)>,
    signal: Option<i32>,
    errors: Vec<String>,
    pub(super) facts: Facts,
    pub(super) dry_run: bool,
    pub(super) took: Duration,
    pub(super) dropped_bytes: usize,
}

/// One line about a section.
pub(super) fn event(word: Line, name: &str, detail: impl Display) -> Line {
    const WIDEST_WORD: usize = "timed_out".len();
    let gap = " ".repeat(WIDEST_WORD.saturating_sub(word.width()) + 1);
    word.plain(gap)
        .with(Tone::Strong, name)
        .with(Tone::Dim, format_args!(": {detail}"))
}

/// Prints a section's outcome as it comes.
pub(super) fn announce(name: &str, outcome: &Outcome) {
    console::say(event(outcome.status().line(), name, &outcome.reason));
}

impl<'a> Report<'a> {
    pub(super) fn new(config: &'a Config, began: Timestamp) -> Self {
        Self {
            config,
            began,
            sections: Vec::new(),
            signal: None,
            errors: Vec::new(),
            facts: Facts::default(),
            dry_run: false,
            took: Duration::ZERO,
            dropped_bytes: 0,
        }
    }

    /// Takes note of `obstacle`, and logs it.
    pub(super) fn obstacle(&mut self, obstacle: &Obstacle) {
        match obstacle {
            Obstacle::Held(holder) if holder.overdue => self.store_failed(format!(
                "the lease is held by {}, which is past its worst case; end that process",
                holder.description
            )),
            Obstacle::Held(holder) => {
                self.facts.locked = true;
                tracing::info!(
                    "leaving the work to {}, which holds the lease",
                    holder.description
                );
            }
            Obstacle::Store(error) => self.store_failed(error.clone()),
            Obstacle::Signal(number) => self.stopped(*number),
        }
    }

    /// Takes the outcomes of a tick that is over.
    pub(super) fn add(&mut self, tick: Tick) {
        let sections = &self.config.plan.sections;
        self.facts.tally = tick.outcomes().map(|(_, outcome)| outcome).collect();
        for (index, outcome) in tick.outcomes() {
            match outcome.reason {
                Reason::Halted(Halt::Signal(number))
                | Reason::Exited {
                    how: Exited::Stopped(number),
                    ..
                } => {
                    self.stopped(number);
                }
                Reason::Halted(Halt::LeaseLost) if !self.facts.store_failed => {
                    self.store_failed("the lease was lost, so nothing more was started".to_owned());
                }
                _ => {}
            }
            self.sections.push((
                &sections[index],
                outcome.clone(),
                tick.record(index).clone(),
            ));
        }
    }

    pub(super) fn exit(&self) -> Exit {
        self.signal.map_or(
            Exit::from_success(self.facts.ruling().verdict.is_green()),
            Exit::Signal,
        )
    }

    /// Prints what needs attention, then the last line.
    pub(super) fn print(&self) {
        if self.dry_run {
            let line = |(section, outcome, _): &(&Section, Outcome, _)| {
                event(
                    self.status(outcome).line(),
                    &section.name,
                    self.reason(outcome),
                )
            };
            console::say_all(self.sections.iter().map(line));
        }
        if self.dropped_bytes != 0 {
            tracing::warn!(
                "dropped {} bytes of output that the reader did not take in time",
                self.dropped_bytes
            );
        }
        self.alarms().for_each(|alarm| tracing::error!("{alarm}"));
        console::say(self.headline());
        if console::wants_json() {
            console::json(&self.document());
        }
    }

    pub(super) fn for_monitor(&self) -> timewindow_cli::Report {
        let mut grid = Grid::new(&["section", "status", "detail"]);
        let mut metrics = Metrics::new(&self.config.common.name);
        let verdict = self.facts.ruling().verdict.to_string();
        metrics.gauge(
            "bundle_verdict",
            "1, labelled with the last tick's verdict.",
            &[("verdict", &verdict)],
            1.0,
        );
        metrics.gauge(
            "bundle_tick_duration_seconds",
            "How long the last tick took.",
            &[],
            self.took.as_secs_f64(),
        );
        for (section, outcome, record) in &self.sections {
            let (name, status) = (("section", &*section.name), outcome.status());
            let detail = outcome
                .complaint()
                .unwrap_or_else(|| outcome.reason.to_string());
            grid.push([name.1.into(), status.line(), detail.into()]);
            let help = "1, labelled with the section's status on the last tick.";
            metrics.gauge(
                "bundle_section_status",
                help,
                &[name, ("status", &status.to_string())],
                1.0,
            );
            let help = "Ticks in a row on which the section was due and did not succeed.";
            metrics.gauge("bundle_section_misses", help, &[name], record.misses.into());
            if let Some(at) = record.last_success {
                let help = "When the section's last successful run started.";
                metrics.time(
                    "bundle_section_last_success_timestamp_seconds",
                    help,
                    &[name],
                    at,
                );
            }
            if let Some(run) = record.last_run.filter(|run| run.status.is_some()) {
                let help = "How long the section's last run took.";
                metrics.gauge(
                    "bundle_section_duration_seconds",
                    help,
                    &[name],
                    run.took.as_secs_f64(),
                );
            }
        }
        let headline = [self.headline().to_string()]
            .into_iter()
            .chain(self.errors.iter().cloned())
            .chain(self.alarms());
        timewindow_cli::Report {
            exit: self.exit(),
            headline: Vec::from_iter(headline).join("; "),
            grid,
            metrics,
        }
    }

    fn store_failed(&mut self, error: String) {
        tracing::error!("{error}");
        self.facts.store_failed = true;
        self.errors.push(error);
    }

    fn stopped(&mut self, signal: i32) {
        self.facts.stopped = true;
        self.signal = Some(signal);
    }

    /// Each section's share in a red verdict. They are repeated at the end, where a reader looks first.
    fn alarms(&self) -> impl Iterator<Item = String> {
        self.sections.iter().flat_map(|(section, outcome, record)| {
            let failed = matches!(outcome.status(), Status::Failed | Status::TimedOut)
                .then(|| outcome.reason.to_string());
            let stalled = record
                .aging_since(section)
                .filter(|_| outcome.stalled)
                .map(|since| {
                    let since = words::relative(since, self.began);
                    format!(
                        "stalled: missed {} ticks in a row, and has had no new data since {since}",
                        record.misses
                    )
                });
            let alarms = [outcome.broken_promise(), failed, stalled]
                .into_iter()
                .flatten();
            alarms.map(|alarm| format!("{}: {alarm}", section.name))
        })
    }

    fn headline(&self) -> Line {
        let (ruling, tally) = (self.facts.ruling(), self.facts.tally);
        let line = Tone::Strong
            .line(&self.config.common.name)
            .plain(": ")
            .join(ruling.verdict.line());
        let line = if self.dry_run {
            line.plain(format_args!(
                " (dry run) due:{} {}",
                tally.ran,
                self.counts()
            ))
        } else {
            line.plain(format_args!(" in {} {tally}", approximate(self.took)))
        };
        if ruling.why.is_empty() {
            line
        } else {
            line.plain(format_args!(" ({})", ruling.why))
        }
    }

    fn counts(&self) -> Tally {
        if self.dry_run {
            Tally {
                ran: 0,
                ..self.facts.tally
            }
        } else {
            self.facts.tally
        }
    }

    fn status(&self, outcome: &Outcome) -> Status {
        match outcome.status() {
            Status::Ran if self.dry_run => Status::Due,
            status => status,
        }
    }

    fn reason(&self, outcome: &Outcome) -> String {
        match (self.status(outcome), &outcome.due) {
            (Status::Due, Some(due)) => due.to_string(),
            _ => outcome.reason.to_string(),
        }
    }

    fn document(&self) -> Document<'_> {
        let ruling = self.facts.ruling();
        let sections = self
            .sections
            .iter()
            .map(|(section, outcome, _)| SectionDocument {
                name: &section.name,
                status: self.status(outcome),
                reason: self.reason(outcome),
                due: outcome.due.as_ref().map(ToString::to_string),
                duration_ms: outcome
                    .took()
                    .filter(|_| !self.dry_run)
                    .map(|took| took.as_millis()),
                exit_code: match outcome.reason {
                    Reason::Exited {
                        how: Exited::Code(code),
                        ..
                    } if !self.dry_run => Some(code),
                    _ => None,
                },
                unpublished: outcome.unpublished,
                stalled: outcome.stalled,
            });
        Document {
            name: &self.config.common.name,
            verdict: ruling.verdict,
            reason: Some(ruling.why).filter(|why| !why.is_empty()),
            errors: &self.errors,
            dry_run: self.dry_run,
            started_at: self.began,
            duration_ms: self.took.as_millis(),
            dropped_bytes: self.dropped_bytes,
            counts: self.counts(),
            sections: sections.collect(),
        }
    }
}

#[derive(Serialize)]
struct Document<'a> {
    name: &'a str,
    verdict: Verdict,
    reason: Option<&'static str>,
    errors: &'a [String],
    dry_run: bool,
    started_at: Timestamp,
    duration_ms: u128,
    dropped_bytes: usize,
    counts: Tally,
    sections: Vec<SectionDocument<'a>>,
}

#[derive(Serialize)]
struct SectionDocument<'a> {
    name: &'a str,
    status: Status,
    reason: String,
    due: Option<String>,
    duration_ms: Option<u128>,
    exit_code: Option<i32>,
    unpublished: bool,
    stalled: bool,
}
