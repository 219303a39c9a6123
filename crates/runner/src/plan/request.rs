//! Turning a plan to what an operator asked for, in place of what is due.

use std::sync::Arc;

use jiff::Timestamp;
use timewindow::Window;

use super::{Plan, merged};
use crate::record::Backfilled;
use crate::{Request, Run, Timetable, Trigger};

/// The backfill that a plan carries out.
#[derive(Clone, Debug)]
pub(super) struct Backfill {
    name: String,
    since: Timestamp,
    /// Its own firings are the slots.
    pub(super) timetable: Arc<Timetable>,
}

impl Plan {
    /// Turns to `request`. A backfill passes over the slots in `done`, and over those that the
    /// record shows as done.
    pub fn serve(&mut self, request: &Request, done: Vec<Window>) {
        match request {
            Request::Retry => {
                self.trigger = Trigger::Retry;
                self.slot = self.record().lost.last().map(|loss| loss.window.until());
            }
            Request::Backfill {
                window,
                again,
                name,
            } => self.backfill(*window, *again, name, done),
        }
        self.firings = self.runs_left();
    }

    /// The rows that the history may not have yet.
    pub(crate) fn latest_rows(&self) -> impl Iterator<Item = &Run> {
        let closed = self.ledger.rows.iter().map(|row| &row.run);
        closed.chain(self.record().open.as_deref())
    }

    /// Notes a requested run's success. It is stored with the run's end, so it survives a kill.
    pub(super) fn note_progress(&mut self, slot: Timestamp) {
        let is_unfinished = self.owed_attempt().is_some();
        let record = &mut self.ledger.record;
        if let Some(served) = &mut record.served {
            served.runs += 1;
        }
        if let Some(Backfill { name, since, .. }) = &self.backfill {
            record.backfilled = Some(Box::new(Backfilled {
                done: Window::new(*since, slot),
                unfinished: is_unfinished.then(|| name.clone()),
            }));
        }
    }

    fn backfill(&mut self, window: Window, again: bool, name: &str, mut done: Vec<Window>) {
        let (record, mut timetable) = (self.record(), Arc::clone(&self.ledger.timetable));
        let resumed = (record.backfilled.as_ref())
            .filter(|earlier| !again || earlier.unfinished.as_deref() == Some(name));
        done.extend(resumed.map(|earlier| earlier.done));
        if again {
            timetable = Arc::new(Timetable::new(timetable.schedules().to_vec(), Vec::new()));
        } else {
            done.extend(&record.done_ahead);
        }
        self.trigger = Trigger::Backfill;
        self.left = window.split_at(self.now()).0;
        self.slot = timetable.last_own(self.left);
        // What was paused is what a backfill is for.
        self.holes = merged(done).into_iter().map(|done| (done, None)).collect();
        self.backfill = Some(Backfill {
            name: name.to_owned(),
            since: window.since(),
            timetable,
        });
        self.tidy();
    }
}
