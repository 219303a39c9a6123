//! Every decision that a tick makes: what is due, in what order, what fits, and the verdict.
//!
//! Nothing here reads a clock or does I/O. A real run, `--dry-run`, `simulate` and the model test
//! all drive the same [`Tick`].

mod due;
mod order;
mod outcome;
mod published;
mod record;
mod replay;
mod standing;
mod tick;
mod timing;
mod verdict;

#[cfg(test)]
mod tests;

use std::num::NonZero;
use std::time::Duration;

use timewindow::{Budget, Cadence};

pub(crate) use self::due::{Due, Fault, Judgement};
pub(crate) use self::order::{Cycle, dependency_order};
pub(crate) use self::outcome::{Exited, Halt, LeftOut, Outcome, Reason, Status};
pub(crate) use self::published::{Keys, Published, Stamp};
pub(crate) use self::record::{LastError, Record};
pub(crate) use self::replay::replay;
pub(crate) use self::standing::Standing;
pub(crate) use self::tick::{Known, Moment, Part, Step, Tick};
pub(crate) use self::timing::Timing;
pub(crate) use self::verdict::{Facts, Tally, Verdict};

/// A bundle, as far as scheduling goes. Sections are referred to by their index.
#[derive(Clone, Debug)]
pub(crate) struct Plan {
    /// In the order of the file.
    pub(crate) sections: Vec<Section>,
    pub(crate) budget: Option<Budget>,
    pub(crate) parallel: NonZero<u32>,
    /// As declared, after dependencies.
    order: Vec<usize>,
}

/// One job's scheduling.
#[derive(Clone, Debug)]
pub(crate) struct Section {
    pub(crate) name: String,
    pub(crate) cadence: Cadence,
    pub(crate) timeout: Duration,
    pub(crate) depends_on: Vec<usize>,
    pub(crate) keys: Keys,
    pub(crate) enabled: bool,
}

impl Plan {
    pub(crate) fn new(
        sections: Vec<Section>,
        budget: Option<Budget>,
        parallel: NonZero<u32>,
    ) -> Result<Self, Vec<Cycle>> {
        let needs: Vec<_> = sections
            .iter()
            .map(|section| &section.depends_on[..])
            .collect();
        let order = dependency_order(&needs)?;
        Ok(Self {
            sections,
            budget,
            parallel,
            order,
        })
    }
}
