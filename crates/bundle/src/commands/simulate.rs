//! `bundle simulate`: replaying ticks through the planner, to see who waits how long.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Serialize, Serializer};
use timewindow::duration::approximate;
use timewindow::{headroom, timestamp};
use timewindow_cli::Failure;
use timewindow_output::console::{self, Grid, Line, Tone};
use timewindow_output::text;
use timewindow_report::Exit;
use timewindow_runner::{self as runner, State};

use crate::args::{Durations, SimulateFlags};
use crate::config::Config;
use crate::plan::{Exited, Facts, Known, Note, Status, Tick, Verdict, replay};
use crate::state;

const TIMELINE_WIDTH: usize = 40;

pub(crate) async fn run(config: &Config, flags: &SimulateFlags) -> Result<Exit, Failure> {
    let (times, span) = flags.ticks.times()?;
    let state = match flags.durations {
        Durations::Recorded => state::jobs(config)?.peek().await?.1,
        Durations::Worst => State::default(),
    };
    let mut recorded = Vec::new();
    for section in &config.bundle.sections {
        let note: Note = state.note(&section.spec.name)?.unwrap_or_default();
        recorded.push(Vec::from(note.durations_ms));
    }
    let simulation = Simulation::run(config, &times, span.length(), &recorded, flags.durations);
    if console::wants_json() {
        console::json(&simulation);
    } else {
        simulation.print();
    }
    Ok(Exit::Done)
}

#[derive(Serialize)]
struct Simulation<'a> {
    name: &'a str,
    durations: Durations,
    ticks: usize,
    #[serde(rename = "span_ms", serialize_with = "millis")]
    span: Duration,
    verdicts: BTreeMap<Verdict, usize>,
    sections: Vec<Row<'a>>,
}

/// How one section fared.
#[derive(Default, Serialize)]
struct Row<'a> {
    name: &'a str,
    /// Whether its durations are recorded ones, not its timeout.
    recorded: bool,
    /// It has no timeout to stand for a duration.
    #[serde(skip)]
    is_unbounded: bool,
    runs: usize,
    timed_out: usize,
    deferred: usize,
    blocked: usize,
    longest_wait_ticks: u32,
    /// From the first tick that passed it over to its start.
    #[serde(rename = "longest_wait_ms", serialize_with = "millis")]
    longest_wait: Duration,
    /// The greatest age that its data reached.
    #[serde(rename = "oldest_ms", serialize_with = "millis")]
    oldest: Duration,
    #[serde(skip)]
    waiting_since: Option<Timestamp>,
    #[serde(skip)]
    made_at: Option<Timestamp>,
    #[serde(skip)]
    timeline: Vec<Mark>,
}

/// A stretch of the timeline shows the last of these that happened in it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Mark {
    Idle,
    Ran,
    Waited,
    Red,
}

impl<'a> Simulation<'a> {
    /// Starts from a blank state. Jobs are taken to publish as they start.
    fn run(
        config: &'a Config,
        times: &[Timestamp],
        span: Duration,
        recorded: &[Vec<u64>],
        durations: Durations,
    ) -> Self {
        let sections = &config.bundle.sections;
        let width = times.len().min(TIMELINE_WIDTH);
        let preflight = if durations == Durations::Worst {
            headroom(config.store_timeout)
        } else {
            Duration::ZERO
        };
        let mut rows =
            Vec::from_iter(
                sections
                    .iter()
                    .zip(recorded)
                    .map(|(section, recorded)| Row {
                        name: &section.spec.name,
                        recorded: !recorded.is_empty(),
                        is_unbounded: section.timeout().is_none(),
                        timeline: vec![Mark::Idle; width],
                        ..Row::default()
                    }),
            );
        let specs = Vec::from_iter(sections.iter().map(|section| &section.spec));
        let first = times.first().copied().unwrap_or_default();
        let mut known = config.bundle.first_sight(first);
        let (mut verdicts, mut busy_until) = (BTreeMap::new(), Timestamp::MIN);

        for (number, &began) in times.iter().enumerate() {
            let mut facts = Facts {
                locked: began < busy_until,
                ..Facts::default()
            };
            if !facts.locked {
                let now = runner::Tick::awaited_slot(&specs, began).unwrap_or(began);
                let preflight = preflight.max(timestamp::age(began, now));
                config.bundle.carry_over(&mut known, now);
                let mut tick = Tick::new(&config.bundle, known);
                let took = replay(&mut tick, began, preflight, |section, _, allowed| {
                    let Row {
                        runs, timed_out, ..
                    } = rows[section];
                    let turn = (runs + timed_out).checked_rem(recorded[section].len());
                    match turn.map(|turn| Duration::from_millis(recorded[section][turn])) {
                        Some(took) if allowed <= took => (Exited::TimedOut, allowed),
                        None if rows[section].is_unbounded => (Exited::Code(0), Duration::ZERO),
                        took => (Exited::Code(0), took.unwrap_or(allowed)),
                    }
                });
                for (section, row) in rows.iter_mut().enumerate() {
                    row.observe(&tick, section, began, number * width / times.len());
                }
                facts.tally = tick.outcomes.iter().flatten().collect();
                (known, busy_until) = (tick.known, timestamp::add(began, took));
            }
            *verdicts.entry(facts.ruling().verdict).or_default() += 1;
        }
        Self {
            name: &config.common.name,
            durations,
            ticks: times.len(),
            span,
            verdicts,
            sections: rows,
        }
    }

    fn print(&self) {
        let heading = format!(
            ": {} over {}",
            text::counted(self.ticks, "tick"),
            approximate(self.span)
        );
        let verdicts =
            self.verdicts
                .iter()
                .fold(Line::from("verdicts"), |line, (verdict, count)| {
                    line.plain(" ")
                        .join(verdict.line())
                        .plain(format_args!(":{count}"))
                });
        let mut grid = Grid::new(&[
            "section",
            "takes",
            "runs",
            "deferred",
            "blocked",
            "longest wait",
            "oldest",
            "timeline",
        ]);
        self.sections.iter().for_each(|row| grid.push(row.cells()));
        let marks = [
            (Mark::Ran, "ran"),
            (Mark::Waited, "waited"),
            (Mark::Red, "stalled or timed out"),
            (Mark::Idle, "idle"),
        ];
        let legend = marks
            .into_iter()
            .fold(Line::default(), |line, (mark, meaning)| {
                line.join(mark.line(1))
                    .with(Tone::Dim, format_args!(" {meaning}  "))
            });
        console::say(Tone::Strong.line(self.name).plain(heading));
        console::say_all(grid.into_lines().chain([legend, verdicts]));
    }
}

impl Row<'_> {
    /// Adds the section's part in a `tick` that is over.
    fn observe(&mut self, tick: &Tick, section: usize, began: Timestamp, column: usize) {
        let Some(outcome) = &tick.outcomes[section] else {
            return;
        };
        let (status, Known { plan, note, .. }) = (outcome.status(), &tick.known[section]);
        let (count, mark) = match status {
            Status::Ran => (&mut self.runs, Mark::Ran),
            Status::TimedOut => (&mut self.timed_out, Mark::Red),
            Status::Deferred => (&mut self.deferred, Mark::Waited),
            Status::Blocked => (&mut self.blocked, Mark::Waited),
            _ => return,
        };
        *count += 1;
        let started = plan.record().last_start.filter(|_| mark != Mark::Waited);
        let now = started.unwrap_or(began);
        self.longest_wait = self
            .longest_wait
            .max(timestamp::age(self.waiting_since.unwrap_or(now), now));
        self.longest_wait_ticks = self.longest_wait_ticks.max(note.waits);
        self.waiting_since = started
            .is_none()
            .then(|| self.waiting_since.unwrap_or(began));
        self.oldest = self
            .oldest
            .max(timestamp::age(self.made_at.unwrap_or(now), now));
        self.made_at = note.last_success;
        self.timeline[column] =
            self.timeline[column].max(if outcome.stalled { Mark::Red } else { mark });
    }

    fn cells(&self) -> [Line; 8] {
        let count = |count: usize| if count == 0 { Tone::Dim } else { Tone::Warn }.line(count);
        let wait = match self.longest_wait_ticks {
            0 => Tone::Dim.line("none"),
            ticks => format!(
                "{} ({})",
                text::counted(ticks, "tick"),
                approximate(self.longest_wait)
            )
            .into(),
        };
        let takes = match (self.recorded, self.is_unbounded) {
            (true, _) => "recorded",
            (false, true) => "no time",
            (false, false) => "timeout",
        };
        let stretches = self
            .timeline
            .chunk_by(Mark::eq)
            .map(|stretch| stretch[0].line(stretch.len()));
        [
            self.name.into(),
            takes.into(),
            self.runs.to_string().into(),
            count(self.deferred),
            count(self.blocked),
            wait,
            approximate(self.oldest).into(),
            stretches.fold(Line::default(), Line::join),
        ]
    }
}

impl Mark {
    fn line(self, width: usize) -> Line {
        let (tone, symbol) = match self {
            Self::Idle => (Tone::Dim, "·"),
            Self::Ran => (Tone::Good, "█"),
            Self::Waited => (Tone::Warn, "▒"),
            Self::Red => (Tone::Bad, "!"),
        };
        tone.line(symbol.repeat(width))
    }
}

fn millis<S: Serializer>(duration: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    duration.as_millis().serialize(serializer)
}
