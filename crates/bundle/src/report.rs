//! What a tick tells: a line for each event, then its verdict as text, JSON and metrics.

mod alerts;
mod monitor;
pub(crate) mod words;

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use timewindow::duration::approximate;
use timewindow_cli::{Errors, Jobs, describe_pause, status};
use timewindow_output::console::{self, Line, Tone};
use timewindow_output::log::{self, LogFormat};
use timewindow_output::text::counted;
use timewindow_report::Exit;
use timewindow_runner::Obstacle;
use tracing::Level;

use crate::config::Config;
use crate::plan::{Facts, Known, Outcome, Part, Reason, Ruling, Section, Status, Tally, Tick};

/// A tick's results, gathered as it goes.
pub(crate) struct Report<'a> {
    pub(crate) config: &'a Config,
    pub(crate) jobs: &'a Jobs<'a>,
    began: Timestamp,
    /// Empty if the tick never reached its sections.
    sections: Vec<(&'a Section, Arc<(Outcome, Known)>)>,
    pub(crate) signal: Option<i32>,
    pub(crate) errors: Errors,
    pub(crate) facts: Facts,
    pub(crate) dry_run: bool,
    pub(crate) took: Duration,
    pub(crate) dropped_bytes: usize,
}

/// Prints what has just happened to a section: its status, or `start`.
pub(crate) fn announce(word: Line, name: &str, detail: impl Display) {
    match console::log_format() {
        LogFormat::Plain if log::shows_times() => {
            let time = Tone::Dim.line(format_args!("{:.3} ", Timestamp::now()));
            console::say(time.join(event(word, name, detail)));
        }
        LogFormat::Plain => console::say(event(word, name, detail)),
        LogFormat::Json => {
            let fields = [("section", name.into()), ("event", word.to_string().into())];
            let line = log::json_line(Level::INFO, &detail.to_string(), fields) + "\n";
            console::relay(console::Stream::Out, line.into_bytes());
        }
    }
}

impl<'a> Report<'a> {
    pub(crate) fn new(config: &'a Config, jobs: &'a Jobs<'a>, began: Timestamp) -> Self {
        Self {
            config,
            jobs,
            began,
            sections: Vec::new(),
            signal: None,
            errors: Errors::default(),
            facts: Facts::default(),
            dry_run: false,
            took: Duration::ZERO,
            dropped_bytes: 0,
        }
    }

    /// Takes the outcomes of a tick that is over.
    pub(crate) fn add(&mut self, tick: Tick) {
        let outcomes = tick.outcomes.into_iter().flatten().zip(tick.known);
        self.extend((self.config.bundle.sections.iter()).zip(outcomes.map(Arc::new)));
        let resisted = self.rows().any(|(_, outcome, known)| {
            use Status::{Blocked, Deferred, Paused};
            known.part == Part::Forced && matches!(outcome.status(), Blocked | Deferred | Paused)
        });
        self.facts.resisted = resisted;
    }

    /// Takes the outcomes of some sections, in the order of the file.
    pub(crate) fn extend(
        &mut self,
        sections: impl IntoIterator<Item = (&'a Section, Arc<(Outcome, Known)>)>,
    ) {
        for (section, result) in sections {
            let (outcome, _) = &*result;
            self.facts.stopped |= outcome.is_stopped();
            if let Reason::Held(fault @ (Obstacle::LeaseLost | Obstacle::Store(_))) =
                &outcome.reason
            {
                self.errors.add(fault);
            }
            self.sections.push((section, result));
        }
        self.facts.tally = self.rows().map(|(_, outcome, _)| outcome).collect();
    }

    pub(crate) fn log_alarms(&self) {
        self.alarms().for_each(|alarm| tracing::error!("{alarm}"));
    }

    pub(crate) fn is_green(&self) -> bool {
        self.ruling().verdict.is_green()
    }

    /// Prints what needs attention, then the last line.
    pub(crate) fn print(&self) -> Exit {
        if self.dry_run {
            console::say_all(self.rows().map(|(section, outcome, _)| {
                let (status, reason) = self.status(outcome);
                event(status.line(), &section.spec.name, reason)
            }));
        }
        if self.dropped_bytes != 0 {
            let bytes = self.dropped_bytes;
            tracing::warn!("dropped {bytes} bytes of output that the reader did not take in time");
        }
        for (section, _, known) in self.rows() {
            let name = &section.spec.name;
            if let Some(pause) = known.plan.pause.as_ref().map(describe_pause) {
                let remedy = self.jobs.remedy_for_pause(Some(name));
                tracing::warn!("{name}: {pause}; {remedy}");
            }
        }
        self.log_alarms();
        console::say(self.headline());
        if console::wants_json() {
            console::json(&self.document());
        }
        self.exit()
    }

    fn rows(&self) -> impl Iterator<Item = (&Section, &Outcome, &Known)> {
        (self.sections.iter()).map(|(section, result)| (*section, &result.0, &result.1))
    }

    fn ruling(&self) -> Ruling {
        let store_failed = !self.errors.is_empty();
        Facts {
            store_failed,
            ..self.facts
        }
        .ruling()
    }

    fn exit(&self) -> Exit {
        let signal = self.signal.filter(|_| self.facts.stopped);
        signal.map_or(Exit::from_success(self.is_green()), Exit::Signal)
    }

    /// What is wrong with each section. It is repeated at the end, where a reader looks first.
    fn alarms(&self) -> impl Iterator<Item = String> {
        self.rows().flat_map(|(section, outcome, Known { plan, note, .. })| {
            let name = &section.spec.name;
            let see = |alarm, verb| format!("{alarm}; see {}", self.jobs.command(verb, name));
            let failed = match &outcome.reason {
                // It says what to set, or is followed by the line for the loss.
                reason @ (Reason::Unfit(_) | Reason::Lost(_)) => Some(reason.to_string()),
                reason => outcome.status().is_failure().then(|| see(reason.to_string(), "logs")),
            };
            let stalled = note.aging_since(section).filter(|_| outcome.stalled).map(|since| {
                let (misses, since) = (note.misses, status::relative(since, Timestamp::now()));
                see(format!("stalled: missed {misses} ticks in a row, and has had no new data since {since}"), "history")
            });
            let lost = match plan.record().still_lost(&section.spec) {
                0 => plan.why_lost().map(|why| see(format!("an earlier firing was lost: {why}"), "history")),
                count => Some(format!("lost {}; {}", counted(count, "firing"), self.jobs.remedy_for_loss(name))),
            };
            let unpublished = outcome.broken_promise().map(|alarm| see(alarm, "logs"));
            let alarms = [unpublished, failed, stalled, lost].into_iter().flatten();
            alarms.map(move |alarm| format!("{name}: {alarm}"))
        })
    }

    fn headline(&self) -> Line {
        let (Ruling { verdict, why }, counts) = (self.ruling(), self.counts());
        let line = Tone::Strong.line(&self.config.common.name).plain(": ");
        let line = line.join(verdict.line()).plain(if self.dry_run {
            format!(" (dry run) due:{} {counts}", self.facts.tally.ran)
        } else {
            format!(" in {} {counts}", approximate(self.took))
        });
        line.plain(why.map(|why| format!(" ({why})")).unwrap_or_default())
    }

    fn counts(&self) -> Tally {
        let ran = if self.dry_run {
            0
        } else {
            self.facts.tally.ran
        };
        Tally {
            ran,
            ..self.facts.tally
        }
    }

    /// A section's status, and the reason for it.
    fn status(&self, outcome: &Outcome) -> (Status, String) {
        match (outcome.status(), &outcome.due) {
            (Status::Ran, Some(due)) if self.dry_run => (Status::Due, due.to_string()),
            (status, _) => (status, outcome.reason.to_string()),
        }
    }

    fn document(&self) -> Value {
        let sections = self.rows().map(|(section, outcome, _)| {
            let (status, reason) = self.status(outcome);
            let run = outcome.run().filter(|_| !self.dry_run);
            json!({
                "name": section.spec.name,
                "status": status,
                "reason": reason,
                "due": outcome.due.as_ref().map(ToString::to_string),
                "duration_ms": run.map(|run| run.took.as_millis()),
                "exit_code": run.and_then(|run| run.how.code()),
                "unpublished": outcome.unpublished.is_some(),
                "stalled": outcome.stalled,
                "lost": outcome.lost,
            })
        });
        json!({
            "name": self.config.common.name,
            "verdict": self.ruling().verdict,
            "reason": self.ruling().why,
            "errors": self.errors,
            "dry_run": self.dry_run,
            "started_at": self.began,
            "duration_ms": self.took.as_millis(),
            "dropped_bytes": self.dropped_bytes,
            "counts": self.counts(),
            "sections": Vec::from_iter(sections),
        })
    }
}

fn event(word: Line, name: &str, detail: impl Display) -> Line {
    const WIDEST_WORD: usize = "timed_out".len();
    let gap = " ".repeat(WIDEST_WORD.saturating_sub(word.width()) + 1);
    word.plain(gap)
        .with(Tone::Strong, name)
        .with(Tone::Dim, format_args!(": {detail}"))
}
