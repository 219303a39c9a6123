//! Turning a plan to what an operator asked for, in place of what is due.

use std::sync::Arc;

use jiff::Timestamp;
use timewindow::{Window, timestamp};

use super::{Plan, merged, overlap};
use crate::record::Backfilled;
use crate::{Request, Run, Timetable, Trigger};

/// How many stretches of done slots a backfill remembers ahead of itself, in each write of its record.
const MOST_AHEAD: usize = 200;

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
            let passed = (self.holes).partition_point(|(hole, _)| hole.until() <= slot);
            let ahead = self.holes[passed..].iter().map(|(hole, _)| *hole);
            let mut done = Vec::from_iter(ahead.take(MOST_AHEAD));
            done.push(Window::new(*since, slot));
            record.backfilled = Some(Box::new(Backfilled {
                done,
                unfinished: is_unfinished.then(|| name.clone()),
            }));
        }
    }

    fn backfill(&mut self, window: Window, again: bool, name: &str, mut done: Vec<Window>) {
        let (record, mut timetable) = (self.record(), Arc::clone(&self.ledger.timetable));
        let resumed = (record.backfilled.as_ref())
            .filter(|earlier| !again || earlier.unfinished.as_deref() == Some(name));
        done.extend(resumed.into_iter().flat_map(|earlier| &earlier.done));
        if again {
            timetable = Arc::new(Timetable::new(timetable.schedules().to_vec(), Vec::new()));
        } else {
            done.extend(&record.done_ahead);
        }
        self.trigger = Trigger::Backfill;
        self.left = window.split_at(self.now()).0;
        self.slot = timetable.last_own(self.left);
        // The runs of slots in a row make one stretch, though there is time between their windows.
        let widened = |done: Window| {
            let next = timetable.first_own(Window::new(done.until(), self.left.until()));
            Window::new(
                done.since(),
                next.map_or(done.until(), timestamp::just_before),
            )
        };
        let done = done
            .into_iter()
            .filter(|done| !overlap(*done, self.left).is_empty());
        let done = merged(done.map(widened).collect());
        // What was paused is what a backfill is for.
        self.holes = done.into_iter().map(|done| (done, None)).collect();
        self.backfill = Some(Backfill {
            name: name.to_owned(),
            since: window.since(),
            timetable,
        });
        self.tidy();
    }
}
