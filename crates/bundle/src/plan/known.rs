//! All that a tick knows of one section.

use jiff::Timestamp;
use timewindow_runner::Plan;

use super::{Judgement, LeftOut, Note, Published};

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

impl Known {
    pub(crate) fn new(plan: Plan, mut note: Note, published: Published) -> Self {
        // A retry or backfill leaves its success in the record alone.
        let record = plan.record();
        let last_error = record.last_error.as_ref().map(|error| error.at);
        if last_error < record.last_start && record.last_start <= record.last_success {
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

    /// Records what the section's keys and clock showed.
    pub(super) fn observe(&mut self, judgement: &Judgement, now: Timestamp) {
        let note = &mut self.note;
        if !self.has_run {
            note.published = (self.published.clock.and(judgement.made_at)).or(note.published);
            note.promised.take_if(|_| !judgement.unpublished);
        }
        if judgement.is_covered {
            self.plan.skip("its keys show newer data");
            note.spare_attempts = self.plan.spec().attempts.get();
        }
        if judgement.due.is_some() {
            note.due_since = Some(note.due_since.map_or(now, |since| since.min(now)));
        }
    }
}
