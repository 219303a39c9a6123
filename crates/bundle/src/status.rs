//! `bundle status`: why did this not run?

use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use timewindow::duration::{approximate, format};
use timewindow::timestamp;
use timewindow_cli::Failure;
use timewindow_output::console::{self, Grid, Line, Tone};
use timewindow_output::text;
use timewindow_report::Exit;

use crate::config::Config;
use crate::plan::{Due, Known, LastError, Section, Standing, Status, Timing};
use crate::state::{self, State};
use crate::words::relative;

pub(crate) async fn status(config: &Config) -> Result<Exit, Failure> {
    let state = State::peek(config, &state::locate(config)?).await?;
    let now = Timestamp::now();
    let rows = config
        .plan
        .sections
        .iter()
        .zip(&state.known)
        .map(|(section, known)| {
            let timing = Timing::of(&known.record);
            Row {
                section,
                known,
                standing: Standing::of(section, known, state.heartbeat, now),
                timing,
                suggestion: timing
                    .and_then(|timing| timing.suggestion(section.timeout, config.plan.budget)),
            }
        });
    let rows = Vec::from_iter(rows);
    let overdue = rows.iter().filter(|row| row.standing.overdue).count();

    if console::wants_json() {
        let sections = rows.iter().map(|row| row.document(now)).collect();
        console::json(&Document {
            name: &config.common.name,
            ok: overdue == 0,
            last_tick: state.heartbeat,
            sections,
        });
    } else {
        let last_tick = match state.heartbeat {
            Some(at) => Line::from(format!("last tick {} ({at:.0})", relative(at, now))),
            None => Tone::Bad.line(
                "no tick is on record; check that `bundle run` is scheduled, with this state",
            ),
        };
        console::say(
            Tone::Strong
                .line(&config.common.name)
                .plain(": ")
                .join(last_tick),
        );
        let mut grid = Grid::new(&[
            "section",
            "state",
            "age",
            "last outcome",
            "next due",
            "typical",
            "slowest",
            "timeout",
        ]);
        rows.iter().for_each(|row| grid.push(row.cells(now)));
        console::say_all(grid.into_lines());
        let remarks = Vec::from_iter(rows.iter().flat_map(|row| row.remarks(now)));
        console::say_all(
            remarks
                .first()
                .map(|_| Line::default())
                .into_iter()
                .chain(remarks),
        );
    }
    if overdue != 0 {
        tracing::error!("{} overdue", text::counted(overdue, "section"));
    }
    Ok(Exit::from_success(overdue == 0))
}

struct Row<'a> {
    section: &'a Section,
    known: &'a Known,
    standing: Standing,
    timing: Option<Timing>,
    suggestion: Option<Duration>,
}

impl Row<'_> {
    fn state(&self) -> (Tone, &'static str) {
        match &self.standing {
            _ if !self.section.enabled => (Tone::Dim, "disabled"),
            Standing { overdue: true, .. } => (Tone::Bad, "overdue"),
            Standing { due: Some(_), .. } => (Tone::Active, "due"),
            Standing { due: None, .. } => (Tone::Good, "fresh"),
        }
    }

    /// The start of a run whose end is not on record.
    fn unfinished(&self) -> Option<Timestamp> {
        self.known
            .record
            .last_run
            .filter(|run| run.status.is_none())
            .map(|run| run.started_at)
    }

    fn age(&self, now: Timestamp) -> Option<Duration> {
        self.standing.made_at.map(|at| timestamp::age(at, now))
    }

    fn cells(&self, now: Timestamp) -> [Line; 8] {
        let or_dash = |text: Option<String>| text.map_or_else(|| Tone::Dim.line("-"), Line::from);
        let (tone, state) = self.state();
        let outcome = self.unfinished().map(|_| Tone::Active.line("started"));
        [
            self.section.name.as_str().into(),
            tone.line(state),
            or_dash(self.age(now).map(approximate)),
            outcome
                .or(self.known.record.last_status.map(Status::line))
                .unwrap_or_else(|| or_dash(None)),
            or_dash(self.standing.next_due.map(|at| {
                if at <= now {
                    "next tick".to_owned()
                } else {
                    relative(at, now)
                }
            })),
            or_dash(self.timing.map(|timing| approximate(timing.typical))),
            or_dash(self.timing.map(|timing| approximate(timing.slowest))),
            format(self.section.timeout).into(),
        ]
    }

    fn remarks(&self, now: Timestamp) -> impl Iterator<Item = Line> {
        let record = &self.known.record;
        let unfinished = self.unfinished().map(|at| {
            format!(
                "started {}: it is running, or its runner was killed",
                relative(at, now)
            )
        });
        let due = self
            .standing
            .due
            .as_ref()
            .filter(|due| {
                self.standing.overdue || record.misses != 0 || matches!(due, Due::Key { .. })
            })
            .map(|due| {
                let queued = if record.queued {
                    ", and is in line to go first"
                } else {
                    ""
                };
                let missed = format!(
                    "; it has missed {}{queued}",
                    text::counted(record.misses, "tick")
                );
                format!(
                    "due because {due}{}",
                    if record.misses == 0 { "" } else { &missed }
                )
            });
        let error = record
            .last_error
            .as_ref()
            .map(|error| format!("last error, {}: {}", relative(error.at, now), error.reason));
        let advice = self
            .timing
            .zip(self.suggestion)
            .map(|(timing, suggestion)| {
                let (runs, slowest) = (
                    text::counted(timing.runs, "run"),
                    approximate(timing.slowest),
                );
                format!(
                    "the slowest of {runs} took {slowest}; consider `timeout = \"{}\"`",
                    format(suggestion)
                )
            });
        let remarks = [unfinished, due, error, advice].into_iter().flatten();
        remarks.map(|remark| {
            Tone::Strong
                .line(&self.section.name)
                .plain(": ")
                .plain(remark)
        })
    }

    fn document(&self, now: Timestamp) -> SectionDocument<'_> {
        let (record, millis) = (&self.known.record, |duration: Duration| {
            duration.as_millis()
        });
        SectionDocument {
            name: &self.section.name,
            state: self.state().1,
            overdue: self.standing.overdue,
            due: self.standing.due.as_ref().map(ToString::to_string),
            next_due: self.standing.next_due,
            age_ms: self.age(now).map(millis),
            last_success: record.last_success,
            last_outcome: record.last_status,
            last_error: record.last_error.as_ref(),
            unfinished_since: self.unfinished(),
            misses: record.misses,
            goes_first: record.queued,
            runs: self.timing.map_or(0, |timing| timing.runs),
            typical_ms: self.timing.map(|timing| millis(timing.typical)),
            slowest_ms: self.timing.map(|timing| millis(timing.slowest)),
            timeout_ms: millis(self.section.timeout),
            suggested_timeout_ms: self.suggestion.map(millis),
        }
    }
}

#[derive(Serialize)]
struct Document<'a> {
    name: &'a str,
    ok: bool,
    last_tick: Option<Timestamp>,
    sections: Vec<SectionDocument<'a>>,
}

#[derive(Serialize)]
struct SectionDocument<'a> {
    name: &'a str,
    state: &'static str,
    overdue: bool,
    due: Option<String>,
    next_due: Option<Timestamp>,
    age_ms: Option<u128>,
    last_success: Option<Timestamp>,
    last_outcome: Option<Status>,
    last_error: Option<&'a LastError>,
    unfinished_since: Option<Timestamp>,
    misses: u32,
    goes_first: bool,
    runs: usize,
    typical_ms: Option<u128>,
    slowest_ms: Option<u128>,
    timeout_ms: u128,
    suggested_timeout_ms: Option<u128>,
}
