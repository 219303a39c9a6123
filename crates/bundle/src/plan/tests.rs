//! The planner's tests, and the bundles and ticks that they are made of.

mod due;
mod model;
mod order;
mod published;
mod standing;
mod tick;
mod verdict;

use std::num::NonZero;
use std::time::Duration;

use jiff::Timestamp;
use timewindow::{Budget, Cadence};

use super::{Exited, Facts, Keys, Known, Outcome, Plan, Section, Status, Tick, Verdict, replay};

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

/// A section that runs on every tick.
fn section(timeout: u64, depends_on: &[usize]) -> Section {
    Section {
        name: String::new(),
        cadence: Cadence::EveryTick,
        timeout: secs(timeout),
        depends_on: depends_on.to_vec(),
        keys: Keys::default(),
        enabled: true,
    }
}

/// A section with an interval of 1,000 s: fresh for 800 s, overdue after 2,000 s.
fn periodic(timeout: u64, depends_on: &[usize]) -> Section {
    Section {
        cadence: Cadence::Interval(secs(1000)),
        ..section(timeout, depends_on)
    }
}

fn exit(code: i32, after: u64) -> (Exited, Duration) {
    (Exited::Code(code), secs(after))
}

/// A bundle, with the state that its ticks leave to one another.
struct World {
    plan: Plan,
    known: Vec<Known>,
    preflight: Duration,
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
        let named = |(index, section)| Section {
            name: format!("s{index}"),
            ..section
        };
        let sections = Vec::from_iter(sections.into_iter().enumerate().map(named));
        let known = vec![Known::default(); sections.len()];
        let plan = Plan::new(sections, budget, NonZero::new(parallel).unwrap()).unwrap();
        Self {
            plan,
            known,
            preflight: Duration::ZERO,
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
        let mut tick = Tick::new(&self.plan, std::mem::take(&mut self.known));
        let mut starts = Vec::new();
        let took = replay(&mut tick, began, self.preflight, |section, at, allowed| {
            starts.push((section, at.elapsed, allowed));
            child(section, at.now, allowed)
        });
        let outcomes = Vec::from_iter(tick.outcomes().map(|(_, outcome)| outcome.clone()));
        assert_eq!(
            outcomes.len(),
            self.plan.sections.len(),
            "every section gets an outcome"
        );
        let verdict = Facts {
            tally: outcomes.iter().collect(),
            ..Facts::default()
        }
        .ruling()
        .verdict;
        self.known = tick.into_known();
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
