//! A ledger's lost firings: noting them, and striking out those that are made up or accepted.

use std::sync::Arc;

use jiff::Timestamp;
use timewindow::{Window, timestamp};

use super::ledger::Ledger;
use crate::{CatchUp, Loss, Outcome, Run, Timetable, Trigger};

/// Past this many separate losses, the oldest two become one, which a retry makes as one run.
pub(super) const MOST_LOSSES: usize = 200;

impl Ledger {
    /// Accepts the losses up to the row `through`.
    pub(super) fn dismiss(&mut self, through: Option<u64>) {
        let accepted = self.record.accept_losses(through);
        if let Some((first, last)) = accepted.first().zip(accepted.last()) {
            let window = Window::new(first.window.since(), last.window.until());
            self.add_stretch(window, 0, Outcome::Dismissed, None);
        }
    }

    /// The timetable that has exactly the firings of `loss`, unless that is forgotten.
    pub(super) fn listing(&self, loss: &Loss) -> Option<Arc<Timetable>> {
        let (window, slot) = (loss.window, loss.window.until());
        Some(self.timetable_of(slot))
            .filter(|it| it.count(window).own == loss.firings && it.last_own(window) == Some(slot))
    }

    /// Strikes out the losses that `run`, which succeeded, makes up for.
    pub(super) fn make_up(&mut self, run: &Run) {
        let lost = std::mem::take(&mut self.record.lost).into_iter();
        self.record.lost = match (self.spec.catch_up, run.window) {
            (CatchUp::Each, None) => lost.collect(),
            (_, None) if self.spec.works_by_window => lost.collect(),
            (CatchUp::Each, Some(done)) => lost
                // A retry makes a loss that cannot be listed as one run.
                .filter(|loss| (run.trigger, done) != (Trigger::Retry, loss.window))
                .flat_map(|loss| self.without(loss, done.until()))
                .collect(),
            // Later work stands in for earlier.
            (_, None) => Vec::new(),
            (_, Some(_)) if run.firings != 0 => Vec::new(),
            (_, Some(done)) => lost
                .filter(|loss| done.until() < loss.window.until())
                .collect(),
        };
    }

    /// What is left of `loss` once `slot` has been made. An earlier timetable may have had other
    /// firings in that run's window, and each needs its own.
    fn without(&self, loss: Loss, slot: Timestamp) -> Vec<Loss> {
        let is_met = loss.window.contains(slot);
        let Some(timetable) = is_met.then(|| self.listing(&loss)).flatten() else {
            return vec![loss];
        };
        let parts = [
            loss.window.split_at(timestamp::just_before(slot)).0,
            loss.window.split_at(slot).1,
        ];
        let rest = parts.into_iter().filter_map(|part| {
            Some(Loss {
                window: part.split_at(timetable.last_own(part)?).0,
                firings: timetable.count(part).own,
                ..loss
            })
        });
        rest.collect()
    }

    pub(super) fn lose(&mut self, window: Window, firings: u64, outcome: Outcome) {
        self.tally.lost += firings;
        let adjoins = |last: &Loss| {
            let between = Window::new(last.window.until(), window.since());
            self.spec.catch_up != CatchUp::Each
                || self.timetable.first_own(between).is_none()
                    && self.share_a_timetable(last.window.until(), window.until())
        };
        let joins_last = self.record.lost.last().is_some_and(adjoins);
        let record = &mut self.record;
        record.due_since = None;
        record.lost.push(Loss {
            window,
            firings,
            outcome,
            row: record.rows,
        });
        let earlier = match record.lost.len() {
            count if joins_last => count - 2,
            count if MOST_LOSSES < count => 0,
            _ => return,
        };
        let older = record.lost.remove(earlier);
        let newer = &mut record.lost[earlier];
        let since = older.window.since().min(newer.window.since());
        newer.window = Window::new(since, newer.window.until());
        newer.firings += older.firings;
    }
}
