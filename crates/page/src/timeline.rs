//! Firings, gathered into a fixed number of cells. A cell takes its worst fate, so none hides a failure.

use std::collections::BTreeMap;
use std::ops::Range;

use jiff::Timestamp;
use timewindow::Window;
use timewindow_runner::{Outcome, Run};

use crate::{Job, Page};

pub(crate) const CELLS: usize = 48;

/// The lengths that a cell may have, in minutes.
const STEPS: [i64; 9] = [1, 5, 15, 30, 60, 120, 240, 480, 1440];

/// The time that the timelines share. Its last cell holds the present.
#[derive(Clone, Copy)]
pub(crate) struct Axis {
    /// In seconds, like `step`.
    start: i64,
    step: i64,
}

/// How a cell is drawn. A later one is drawn over an earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Mark {
    Idle,
    Late,
    Ok,
    Running,
    Owed,
    Unrun,
    Mixed,
    Failed,
}

/// Neighbouring cells with one mark.
pub(crate) struct Stretch {
    pub(crate) cells: Range<usize>,
    pub(crate) mark: Mark,
    outcomes: BTreeMap<Outcome, u64>,
}

pub(crate) struct Timeline {
    pub(crate) stretches: Vec<Stretch>,
    /// How many runs failed, and firings never ran, before the axis starts.
    pub(crate) earlier_trouble: u64,
}

impl Axis {
    /// The shortest that shows all that is on record, or else the longest whose rows were all read.
    pub(crate) fn of(page: &Page) -> Self {
        let rows = page.jobs.iter().flat_map(|job| {
            let start = |run| stretch(run).map_or(place(run), Window::since);
            job.runs.iter().map(start).chain(job.view.waiting_since)
        });
        let earliest = rows.min().unwrap_or(page.at);
        let [mut axis, longer @ ..] = STEPS.map(|minutes| {
            let step = minutes * 60;
            let start = (page.at.as_second().div_euclid(step) + 1 - CELLS as i64) * step;
            Self { start, step }
        });
        for next in longer {
            if earliest < axis.time(0) && page.all_since <= Some(next.time(0)) {
                axis = next;
            }
        }
        axis
    }

    /// When `cell` starts.
    pub(crate) fn time(&self, cell: usize) -> Timestamp {
        Timestamp::from_second(self.start + self.step * cell as i64).unwrap_or(Timestamp::MIN)
    }

    pub(crate) fn step(&self) -> std::time::Duration {
        std::time::Duration::from_secs(self.step.unsigned_abs())
    }

    /// The start of each quarter.
    pub(crate) fn labels(&self) -> impl Iterator<Item = String> {
        let format = match self.step / 60 {
            ..=30 => "%H:%M",
            31..=240 => "%a %H:%M",
            _ => "%b %-d",
        };
        (0..4).map(move |quarter| self.time(quarter * CELLS / 4).strftime(format).to_string())
    }

    /// `None` before the start. What a clock that was ahead recorded counts as the present.
    fn cell(&self, at: Timestamp) -> Option<usize> {
        let cell = usize::try_from((at.as_second() - self.start).div_euclid(self.step));
        cell.ok().map(|cell| cell.min(CELLS - 1))
    }

    /// The cells in which `job` fires within `window`. With no schedule, that may be any.
    fn firing(self, job: &Job, window: Window) -> impl Iterator<Item = usize> {
        let from = move |cell| {
            let before = timewindow::timestamp::just_before(self.time(cell));
            let (before, timetable) = (before.max(window.since()), &job.spec.timetable);
            let next = match timetable.schedules() {
                [] => Some(self.time(cell).max(before)),
                _ => timetable.next_after(before),
            };
            self.cell(next.filter(|&at| at <= window.until() && cell < CELLS)?)
        };
        std::iter::successors(from(0), move |&cell| from(cell + 1))
    }
}

impl Timeline {
    /// Whether it shows no trouble.
    pub(crate) fn is_calm(&self) -> bool {
        self.stretches.iter().all(|it| it.mark < Mark::Unrun)
    }

    pub(crate) fn of(job: &Job, axis: Axis, now: Timestamp) -> Self {
        let mut cells = [const { (None, BTreeMap::new()) }; CELLS];
        let mut earlier_trouble = 0;
        for run in &job.runs {
            let (mark, count) = (Mark::of(run.outcome), run.firings.max(1));
            let Some(last) = axis.cell(place(run)) else {
                earlier_trouble += u64::from(run.outcome.is_trouble()) * count;
                continue;
            };
            cells[last].0 = cells[last].0.max(Some(mark));
            *cells[last].1.entry(run.outcome).or_default() += count;
            if let Some(window) = stretch(run) {
                let mark = if mark == Mark::Ok { Mark::Late } else { mark };
                for cell in axis.firing(job, window) {
                    cells[cell].0 = cells[cell].0.max(Some(mark));
                }
            }
        }
        if let (Some(since), None) = (job.view.waiting_since, job.view.running_since) {
            let waiting = Window::new(timewindow::timestamp::just_before(since), now);
            for cell in axis.firing(job, waiting) {
                cells[cell].0 = cells[cell].0.max(Some(Mark::Owed));
            }
        }

        let mut stretches = Vec::<Stretch>::new();
        for (cell, (mark, outcomes)) in cells.into_iter().enumerate() {
            let mark = match mark {
                None => continue,
                Some(Mark::Failed) if outcomes.contains_key(&Outcome::Ok) => Mark::Mixed,
                Some(mark) => mark,
            };
            match stretches.last_mut() {
                Some(last) if (last.cells.end, last.mark) == (cell, mark) => {
                    last.cells.end += 1;
                    for (outcome, count) in outcomes {
                        *last.outcomes.entry(outcome).or_default() += count;
                    }
                }
                _ => stretches.push(Stretch {
                    cells: cell..cell + 1,
                    mark,
                    outcomes,
                }),
            }
        }
        Self {
            stretches,
            earlier_trouble,
        }
    }
}

impl Stretch {
    /// What it holds, in words.
    pub(crate) fn contents(&self) -> String {
        let counts = self.outcomes.iter();
        let mut words = Vec::from_iter(counts.map(|(outcome, count)| format!("{count} {outcome}")));
        if words.is_empty() || self.mark == Mark::Owed {
            words.push(self.mark.meaning().to_owned());
        }
        words.join(", ")
    }
}

impl Mark {
    pub(crate) const ALL: [Self; 8] = [
        Self::Ok,
        Self::Late,
        Self::Failed,
        Self::Mixed,
        Self::Unrun,
        Self::Owed,
        Self::Running,
        Self::Idle,
    ];

    pub(crate) fn of(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Ok => Self::Ok,
            Outcome::Running => Self::Running,
            Outcome::Failed | Outcome::TimedOut | Outcome::Interrupted => Self::Failed,
            Outcome::Expired | Outcome::Uncertain | Outcome::Missed => Self::Unrun,
            Outcome::Mirrored | Outcome::Paused | Outcome::Skipped | Outcome::Dismissed => {
                Self::Idle
            }
        }
    }

    pub(crate) fn meaning(&self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Late => "caught up later",
            Self::Failed => "failed",
            Self::Mixed => "some failed",
            Self::Unrun => "never ran",
            Self::Owed => "owed",
            Self::Running => "running",
            Self::Idle => "paused, mirrored or skipped",
        }
    }
}

/// A row lies at its slot, however late it was run.
pub(crate) fn place(run: &Run) -> Timestamp {
    run.slot().unwrap_or(run.started_at)
}

/// The time over which a row's firings are spread, if it has several.
fn stretch(run: &Run) -> Option<Window> {
    run.window.filter(|_| 1 < run.firings)
}
