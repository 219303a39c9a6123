//! The planner's tests, and the bundles and ticks that they are made of.

mod due;
mod jitter;
mod model;
mod order;
mod outcome;
mod pace;
mod producers;
mod published;
mod standing;
mod start;
mod tick;
mod verdict;

use std::num::NonZero;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use timewindow::{Backoff, Budget, Cadence, Schedule, Zone};
use timewindow_runner::{Pause, Spec, Timetable};

use super::{Bundle, Exited, Facts, Keys, Known, Outcome, Section, Status, Tick, Verdict, replay};

const NANOSECOND: Duration = Duration::from_nanos(1);

const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// `seconds` after a midnight.
fn at(seconds: u64) -> Timestamp {
    Timestamp::constant(1_780_272_000, 0) + secs(seconds)
}

/// With the default grace and store timeout: 10 s of grace, 15 s of headroom.
fn budget(limit: u64) -> Budget {
    Budget::new(secs(limit))
        .with_kill_grace(secs(10))
        .with_store_timeout(secs(5))
}

fn with_cadence(cadence: Cadence, timeout: u64, depends_on: &[usize]) -> Section {
    let schedules = match &cadence {
        Cadence::Schedule(schedule) => vec![schedule.clone()],
        Cadence::EveryTick | Cadence::Interval(_) => Vec::new(),
    };
    Section {
        spec: Arc::new(Spec {
            backoff: Backoff::NONE,
            ..Spec::new("", Timetable::new(schedules, Vec::new()), secs(timeout))
        }),
        cadence,
        at_start: false,
        depends_on: depends_on.to_vec(),
        after: Vec::new(),
        keys: Keys::default(),
    }
}

/// A section that runs on every tick.
fn section(timeout: u64, depends_on: &[usize]) -> Section {
    with_cadence(Cadence::EveryTick, timeout, depends_on)
}

/// A section with an interval of 1,000 s: fresh for 800 s, overdue after 2,000 s.
fn periodic(timeout: u64, depends_on: &[usize]) -> Section {
    with_cadence(Cadence::Interval(secs(1000)), timeout, depends_on)
}

/// A section with a timeout of 5 s.
fn scheduled(expression: &str) -> Section {
    let schedule = Schedule::parse(expression, &Zone::utc()).unwrap();
    with_cadence(Cadence::Schedule(schedule), 5, &[])
}

/// An `@reboot` section, which runs only when it is forced.
fn reboot() -> Section {
    Section {
        at_start: true,
        ..section(5, &[])
    }
}

/// With the `freshness_key` "key".
fn with_key(mut section: Section) -> Section {
    section.keys.freshness = vec!["key".to_owned()];
    section
}

fn with_spec(mut section: Section, edit: impl FnOnce(&mut Spec)) -> Section {
    edit(spec(&mut section));
    section
}

fn spec(section: &mut Section) -> &mut Spec {
    Arc::make_mut(&mut section.spec)
}

fn exit(code: i32, after: u64) -> (Exited, Duration) {
    (Exited::Code(code), secs(after))
}

/// A bundle, with the state that its ticks leave to one another.
struct World {
    bundle: Bundle,
    known: Vec<Known>,
    preflight: Duration,
    paused: Option<usize>,
    is_forgetful: bool,
}

/// What one tick did.
struct Played {
    /// The sections that started, in order, with the time elapsed and the time allowed.
    starts: Vec<(usize, Duration, Duration)>,
    outcomes: Vec<Outcome>,
    verdict: Verdict,
    took: Duration,
}

impl World {
    /// Names the sections `s0`, `s1` and so on.
    fn new(
        budget: Option<Budget>,
        parallel: u32,
        sections: impl IntoIterator<Item = Section>,
    ) -> Self {
        let mut sections = Vec::from_iter(sections);
        for (index, section) in sections.iter_mut().enumerate() {
            spec(section).name = format!("s{index}");
        }
        let needs = Vec::from_iter(sections.iter().map(|section| &section.depends_on[..]));
        let bundle = Bundle {
            order: super::dependency_order(&needs).unwrap(),
            sections,
            budget,
            parallel: NonZero::new(parallel).unwrap(),
            period: secs(300),
        };
        let known = bundle.first_sight(at(0));
        Self {
            bundle,
            known,
            preflight: Duration::ZERO,
            paused: None,
            is_forgetful: false,
        }
    }

    /// A tick at [`at`]`(seconds)`.
    fn tick(&mut self, seconds: u64, mut child: impl FnMut(usize) -> (Exited, Duration)) -> Played {
        self.play(at(seconds), |section, _, _| child(section))
    }

    fn play(
        &mut self,
        began: Timestamp,
        mut child: impl FnMut(usize, Timestamp, Duration) -> (Exited, Duration),
    ) -> Played {
        self.bundle.carry_over(&mut self.known, began);
        if let Some(section) = self.paused {
            self.known[section].plan.pause = Some(Pause {
                since: began,
                until: None,
                reason: None,
            });
        }
        let mut tick = Tick::new(&self.bundle, std::mem::take(&mut self.known));
        tick.is_forgetful = self.is_forgetful;
        let mut starts = Vec::new();
        let took = replay(&mut tick, began, self.preflight, |section, at, allowed| {
            starts.push((section, at.elapsed, allowed));
            child(section, at.now, allowed)
        });
        let outcomes = Vec::from_iter(tick.outcomes.into_iter().flatten());
        assert_eq!(
            outcomes.len(),
            self.bundle.sections.len(),
            "every section gets an outcome"
        );
        let verdict = Facts {
            tally: outcomes.iter().collect(),
            ..Facts::default()
        }
        .ruling()
        .verdict;
        self.known = tick.known;
        Played {
            starts,
            outcomes,
            verdict,
            took,
        }
    }
}

impl Played {
    fn order(&self) -> Vec<usize> {
        self.starts.iter().map(|start| start.0).collect()
    }

    fn statuses(&self) -> Vec<Status> {
        self.outcomes.iter().map(Outcome::status).collect()
    }
}
