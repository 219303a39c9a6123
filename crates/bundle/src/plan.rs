//! Every decision that a tick makes: what is due, in what order, what fits, and the verdict.
//!
//! The engine says which firings a `schedule` owes. Nothing here reads a clock or does I/O: a real
//! run, `--dry-run`, `simulate` and the model test all drive the same [`Tick`].

mod due;
mod judgement;
mod known;
mod note;
mod order;
mod outcome;
mod pace;
mod published;
mod replay;
mod stamp;
mod standing;
mod tick;
mod timing;
mod verdict;

#[cfg(test)]
mod tests;

use std::num::NonZero;
use std::sync::Arc;
use std::time::Duration;

use timewindow::{Budget, Cadence, duration};
use timewindow_runner::{Obstacle, Spec};

pub(crate) use self::due::{Due, Fault};
pub(crate) use self::judgement::Judgement;
pub(crate) use self::known::{Known, Part};
pub(crate) use self::note::{Miss, Note};
pub(crate) use self::order::{Cycle, dependency_order};
pub(crate) use self::outcome::{Exited, LeftOut, Outcome, Reason, Run, Status, blocker};
pub(crate) use self::pace::Rest;
pub(crate) use self::published::{Keys, Published};
pub(crate) use self::replay::replay;
pub(crate) use self::stamp::Stamp;
pub(crate) use self::standing::Standing;
pub(crate) use self::tick::{Moment, Start, Step, Tick};
pub(crate) use self::timing::Timing;
pub(crate) use self::verdict::{Facts, Ruling, Tally, Verdict};

/// A bundle, as far as scheduling goes. Sections are referred to by their index.
#[derive(Clone, Debug)]
pub(crate) struct Bundle {
    /// In the order of the file.
    pub(crate) sections: Vec<Section>,
    pub(crate) budget: Option<Budget>,
    pub(crate) parallel: NonZero<u32>,
    /// How often ticks are meant to come.
    pub(crate) period: Duration,
    /// As declared, after dependencies.
    pub(crate) order: Vec<usize>,
}

/// One job's scheduling.
#[derive(Clone, Debug)]
pub(crate) struct Section {
    pub(crate) spec: Arc<Spec>,
    pub(crate) cadence: Cadence,
    /// `@reboot`: time never makes it due.
    pub(crate) at_start: bool,
    pub(crate) depends_on: Vec<usize>,
    /// Those that go first, and that it needs nothing of.
    pub(crate) after: Vec<usize>,
    pub(crate) keys: Keys,
}

impl Section {
    pub(crate) fn dependencies(&self) -> impl Iterator<Item = usize> {
        self.depends_on.iter().copied()
    }

    /// Those that go first when they are due together.
    pub(crate) fn predecessors(&self) -> impl Iterator<Item = usize> {
        self.depends_on.iter().chain(&self.after).copied()
    }

    pub(crate) fn is_scheduled(&self) -> bool {
        matches!(self.cadence, Cadence::Schedule(_))
    }

    /// Whether it starts with a watch, and may stay up with it.
    pub(crate) fn is_daemon(&self) -> bool {
        self.at_start && self.timeout().is_none()
    }

    /// `None` if it may run for ever.
    pub(crate) fn timeout(&self) -> Option<Duration> {
        Some(self.spec.timeout).filter(|&timeout| timeout != duration::MAX)
    }
}

impl Bundle {
    /// Whether a run may start after `elapsed`. One that the gate vouches for is let off a late start.
    pub(crate) fn admit(
        &self,
        section: usize,
        elapsed: Duration,
        is_vouched_for: bool,
    ) -> Result<(), Obstacle> {
        let (timeout, left) = (
            self.sections[section].spec.timeout,
            self.allowed(section, elapsed),
        );
        let fits = self.budget.is_none_or(|budget| {
            budget.admits(elapsed, timeout)
                || is_vouched_for && budget.admits_first(elapsed, timeout)
        });
        (fits && !left.is_zero())
            .then_some(())
            .ok_or(Obstacle::NoTime { timeout, left })
    }

    /// How long a run that starts after `elapsed` may take, and still be dead by the budget.
    pub(crate) fn allowed(&self, section: usize, elapsed: Duration) -> Duration {
        let left = |budget: Budget| {
            budget
                .remaining(elapsed)
                .saturating_sub(budget.kill_grace())
        };
        let timeout = self.sections[section].spec.timeout;
        self.budget.map_or(timeout, left).min(timeout)
    }

    /// For each section, the greatest `own` among it and all that lie `ahead` of it, however far.
    pub(crate) fn inherit<'a, T: Ord + Copy, I: Iterator<Item = usize>>(
        &'a self,
        ahead: impl Fn(&'a Section) -> I,
        own: impl Fn(usize) -> T,
    ) -> Vec<T> {
        let mut values = Vec::from_iter((0..self.sections.len()).map(own));
        for &section in &self.order {
            for other in ahead(&self.sections[section]) {
                values[section] = values[section].max(values[other]);
            }
        }
        values
    }
}
