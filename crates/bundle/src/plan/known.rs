//! All that a tick knows of one section.

use timewindow_runner::Plan;

use super::{LeftOut, Note, Published};

#[derive(Clone, Debug)]
pub(crate) struct Known {
    /// The engine's: its record, its pause, and the firings that it owes.
    pub(crate) plan: Plan,
    pub(crate) note: Note,
    pub(crate) published: Published,
    pub(crate) part: Part,
    /// It has run on this tick, so `published` is out of date.
    pub(crate) has_run: bool,
}

/// The part that flags and the environment give a section.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Part {
    WhenDue,
    Forced,
    LeftOut(LeftOut),
    /// It fails without a run, for this reason.
    Unfit(String),
}

impl Part {
    pub(crate) fn is_left_out(&self) -> bool {
        matches!(self, Self::LeftOut(_))
    }
}

impl Known {
    pub(crate) fn new(plan: Plan, mut note: Note, published: Published) -> Self {
        // A retry or backfill leaves its success in the record alone. It stands for no other loss.
        let record = plan.record();
        let last_error = record.last_error.as_ref().map(|error| error.at);
        let succeeded = last_error < record.last_start && record.last_start <= record.last_success;
        if succeeded && record.lost.is_empty() {
            note.last_success = record.last_start;
        }
        let part = if plan.spec().enabled {
            Part::WhenDue
        } else {
            Part::LeftOut(LeftOut::Config)
        };
        Self {
            plan,
            note,
            published,
            part,
            has_run: false,
        }
    }
}
