//! What a tick tells: a line for each event, then its verdict as text, JSON and metrics.

mod document;
mod monitor;

use std::fmt::Display;
use std::time::Duration;

use jiff::Timestamp;
use timewindow::duration::approximate;
use timewindow_output::console::{self, Line, Tone};
use timewindow_output::log::{self, LogFormat};
use timewindow_report::Exit;
use tracing::Level;

use super::preflight::Obstacle;
use crate::config::Config;
use crate::plan::{Exited, Facts, Halt, Outcome, Reason, Record, Section, Status, Tally, Tick};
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

/// Prints what has just happened to a section: its status, or `start`.
pub(super) fn announce(word: Line, name: &str, detail: impl Display) {
    match console::log_format() {
        LogFormat::Plain => console::say(event(word, name, detail)),
        LogFormat::Json => {
            let fields = [("section", name.into()), ("event", word.to_string().into())];
            let line = log::json_line(Level::INFO, &detail.to_string(), fields) + "\n";
            console::relay(console::Stream::Out, line.into_bytes());
        }
    }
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
            Obstacle::Held(holder) if holder.life == timewindow_store::Life::Overdue => self
                .store_failed(format!(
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
}

fn event(word: Line, name: &str, detail: impl Display) -> Line {
    const WIDEST_WORD: usize = "timed_out".len();
    let gap = " ".repeat(WIDEST_WORD.saturating_sub(word.width()) + 1);
    word.plain(gap)
        .with(Tone::Strong, name)
        .with(Tone::Dim, format_args!(": {detail}"))
}
