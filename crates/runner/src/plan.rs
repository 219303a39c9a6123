//! What one tick owes one job, and what each result does to the job's record.
//!
//! Everything here is pure. Real ticks, dry runs, status and simulations all make a [`Plan`]; they
//! differ in who makes its attempts.

mod former;
mod ledger;
mod losses;
mod opening;
mod request;
#[cfg(test)]
mod tests;
mod tick;
mod undone;

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use timewindow::{Window, timestamp};

use self::ledger::{Fate, Ledger};
pub use self::ledger::{Row, Tally};
use self::request::Backfill;
pub use self::tick::{Hint, Source, Stay, Tick};
use crate::record::Wait;
use crate::{
    Attempt, CatchUp, End, Ending, Loss, Outcome, Pause, Record, Spec, Timetable, Trigger,
};

/// One job's way through one tick: take the [next attempt](Self::next_attempt), [`begin`](Self::begin)
/// it, store the record, run it, [`end`](Self::end) it, and store the record again.
#[derive(Clone, Debug)]
pub struct Plan {
    ledger: Ledger,
    /// The part of `window` that has not met its fate.
    left: Window,
    /// Stretches that need no run, with the fate to record for them, if any. In order, and apart.
    holes: Vec<(Window, Option<Fate>)>,
    /// The firings up to this are due: the present, unless one is held back.
    horizon: Timestamp,
    trigger: Trigger,
    backfill: Option<Backfill>,
    /// A run has failed in a way that holds back the rest.
    halted: bool,
    /// Up to when the job owed nothing.
    pub boundary: Timestamp,
    /// The oldest firing that no earlier tick had settled, even if it is now too old to run.
    pub waiting_since: Option<Timestamp>,
    /// The job's own firings in here are due.
    pub window: Window,
    /// Where the window's start came from.
    pub source: Source,
    /// Whether the cap moved it.
    pub clamped: bool,
    /// The latest due firing.
    pub slot: Option<Timestamp>,
    /// How many firings were due.
    pub firings: u64,
    /// The pause in force.
    pub pause: Option<Pause>,
    /// How far the cursor was ahead of the clock, if by more than a tick.
    pub ahead: Option<Duration>,
}

/// Why an attempt that is owed must not be made yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hold {
    /// The job is paused.
    Paused,
    /// The last attempt failed too recently.
    Backoff {
        /// How long until the next may be made.
        left: Duration,
    },
}

/// How far back a run answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reach {
    /// To the slot of an earlier run.
    Slot(Timestamp),
    /// For the firings after this.
    After(Timestamp),
}

impl Reach {
    /// The slot before the first that is answered for; with no earlier firing, where that time starts.
    pub(crate) fn previous_slot(self, timetable: &Timetable) -> Timestamp {
        match self {
            Self::Slot(slot) => slot,
            Self::After(since) => timetable.last_at_or_before(since).unwrap_or(since),
        }
    }
}

impl Plan {
    /// The job.
    pub fn spec(&self) -> &Arc<Spec> {
        &self.ledger.spec
    }

    /// What to store.
    pub fn record(&self) -> &Record {
        &self.ledger.record
    }

    /// The record, for the next plan.
    pub fn into_record(self) -> Record {
        self.ledger.record
    }

    /// Takes the rows that have become final, to be stored with the record.
    pub fn take_rows(&mut self) -> Vec<Row> {
        std::mem::take(&mut self.ledger.rows)
    }

    /// The moment at which the job was judged.
    pub fn now(&self) -> Timestamp {
        self.ledger.now
    }

    /// What has become of its firings so far.
    pub fn tally(&self) -> Tally {
        let ahead = Window::new(self.record().cursor, self.horizon);
        Tally {
            owed: self.count_open(ahead),
            ..self.ledger.tally
        }
    }

    /// Why firings were lost on this tick, if any were.
    pub fn why_lost(&self) -> Option<&str> {
        self.ledger
            .why_lost
            .as_deref()
            .filter(|_| self.ledger.tally.lost != 0)
    }

    /// Whether work has been due, and not done, for a day.
    pub fn is_stalled(&self) -> bool {
        let since = self.record().due_since.filter(|_| self.pause.is_none());
        let since = since.map(|since| timestamp::add(since, self.spec().held_back()));
        since.is_some_and(|since| timewindow::has_waited_too_long(since, self.now()))
    }

    /// The attempt to make next; `None` once nothing is owed, or a failure holds back the rest.
    pub fn next_attempt(&self) -> Option<Attempt> {
        self.owed_attempt().filter(|_| !self.halted)
    }

    /// The attempt that a later tick would make, if nothing newer came.
    pub(crate) fn owed_attempt(&self) -> Option<Attempt> {
        let trigger = self.trigger;
        let (window, firings) = match trigger {
            Trigger::Retry => self.next_of(self.record().lost.first()?),
            _ => self.next_in(self.front())?,
        };
        let number = self.record().attempts_at(window.until()).saturating_add(1);
        Some(Attempt {
            window,
            firings,
            number,
            trigger,
        })
    }

    /// An attempt that no schedule asks for. It settles no firing, and there is no limit to them.
    pub fn unscheduled(&self, trigger: Trigger) -> Attempt {
        Attempt {
            window: Window::only(self.now()),
            firings: 0,
            number: self.record().failures.saturating_add(1),
            trigger,
        }
    }

    /// Where the time starts whose firings `attempt` stands in for. Under [`CatchUp::Once`] that
    /// includes those that expired or were lost since the last success.
    pub(crate) fn reach(&self, attempt: Attempt) -> Reach {
        let (record, since) = (self.record(), attempt.window.since());
        let lost = record.lost.iter().map(|loss| loss.window.since());
        let last = record.last_slot.filter(|&slot| slot < attempt.slot());
        let covers = self.spec().catch_up == CatchUp::Once;
        match (attempt.trigger, last.filter(|_| covers)) {
            (Trigger::Schedule | Trigger::Retry, _) if !covers => self.ledger.reach(attempt.window),
            (Trigger::Schedule | Trigger::Retry, Some(slot)) => Reach::Slot(slot),
            (Trigger::Schedule | Trigger::Retry, None) => {
                Reach::After(lost.fold(since, Timestamp::min))
            }
            (Trigger::Replay, Some(slot)) => Reach::After(slot.min(since)),
            _ => Reach::After(since),
        }
    }

    /// How many runs would do all that is due.
    pub fn runs_left(&self) -> u64 {
        if self.runs_each() && self.trigger != Trigger::Retry {
            return self.count_open(self.left);
        }
        let (mut imagined, mut runs) = (self.clone(), 0);
        while let Some(attempt) = imagined.next_attempt() {
            imagined.imagine(attempt, Ending::done(), Duration::ZERO);
            runs += 1;
        }
        runs
    }

    /// What keeps `attempt` from being made at the real time `clock`. Work that someone asked for
    /// needs no backoff.
    pub fn hold(&self, attempt: Attempt, clock: Timestamp) -> Option<Hold> {
        let now = self.as_if(clock);
        if self.pause.is_some() {
            return Some(Hold::Paused);
        }
        let Wait { window, slot } = *self.record().wait.as_deref()?;
        // A clock that was set back must not make the wait much longer.
        let waiting =
            now < window.until() && timestamp::age(now, window.since()) <= window.length();
        let applies = matches!(attempt.trigger, Trigger::Schedule | Trigger::Interval)
            && slot.is_none_or(|slot| slot == attempt.slot());
        let left = timestamp::age(now, window.until());
        (waiting && applies).then_some(Hold::Backoff { left })
    }

    /// Ends any backoff, for a run that someone insists on.
    pub fn waive_backoff(&mut self) {
        self.ledger.record.wait = None;
    }

    /// When a job that has done what it could is next worth judging. What it still owes, and no
    /// backoff holds, is tried again after `retry`.
    pub(crate) fn waking(&self, now: Timestamp, retry: Duration) -> Option<Timestamp> {
        // The clock may have been set back during its turn.
        let firings = self.spec().coming(self.now().min(now));
        let firings = firings.filter(|_| self.spec().enabled).map(|next| next.at);
        let retry = (self.owed_attempt()).map(|attempt| match self.hold(attempt, now) {
            Some(Hold::Backoff { left }) => timestamp::add(now, left),
            _ => timestamp::add(now, retry),
        });
        let resumption = self.pause.as_ref().and_then(|pause| pause.until);
        firings.chain(retry).chain(resumption).min()
    }

    /// Uses up the attempt, at the real time `clock`. That comes before the work, because a runner
    /// that dies cannot say afterwards what it did.
    pub fn begin(&mut self, attempt: Attempt, clock: Timestamp) {
        self.ledger.begin(attempt, clock);
    }

    /// Takes in how the attempt that was begun ended, at the real time `clock`.
    pub fn end(&mut self, ending: Ending, took: Duration, clock: Timestamp) {
        let succeeded = ending.kind == End::Done;
        let (slot, settled) = self.ledger.end(ending, Some(took), self.as_if(clock));
        let asked_for = matches!(self.trigger, Trigger::Retry | Trigger::Backfill);
        self.halted |= !(succeeded || settled && !asked_for);
        if let Some(slot) = slot.filter(|_| succeeded || settled) {
            self.left = self.left.split_at(slot).1;
            self.tidy();
            if succeeded && asked_for {
                self.note_progress(slot);
            }
        }
    }

    /// Begins and ends `attempt` in imagined time, and keeps no history of it.
    pub fn imagine(&mut self, attempt: Attempt, ending: Ending, took: Duration) {
        self.begin(attempt, self.ledger.clock);
        self.end(ending, took, timestamp::add(self.ledger.clock, took));
        self.ledger.rows.clear();
    }

    /// Records the firings that are owed as not wanted, for `reason`.
    pub fn skip(&mut self, reason: &str) {
        self.pass(self.left.until(), &Fate::new(Outcome::Skipped, reason));
        self.ledger.record.due_since = None;
    }

    /// Makes its latest row final.
    pub(crate) fn close_row(&mut self) {
        self.ledger.close_open_row();
    }

    /// The record as it is, for [`take_back`](Self::take_back).
    pub(crate) fn checkpoint(&mut self) -> Record {
        self.close_row();
        self.record().clone()
    }

    /// Undoes a [`begin`](Self::begin) whose run was never started.
    pub(crate) fn take_back(&mut self, checkpoint: Record) {
        self.ledger.record = checkpoint;
    }

    pub(crate) fn record_mut(&mut self) -> &mut Record {
        &mut self.ledger.record
    }

    /// The time for this tick, which may be made as if it were another.
    fn as_if(&self, clock: Timestamp) -> Timestamp {
        let shift = self.ledger.clock.duration_until(self.now());
        clock.checked_add(shift).unwrap_or(clock)
    }

    /// Its own firings are the slots to run.
    fn timetable(&self) -> &Timetable {
        let backfill = self.backfill.as_ref();
        backfill.map_or(&self.ledger.timetable, |backfill| &backfill.timetable)
    }

    fn runs_each(&self) -> bool {
        self.spec().catch_up == CatchUp::Each || self.trigger == Trigger::Backfill
    }

    fn next_in(&self, open: Window) -> Option<(Window, u64)> {
        let timetable = self.timetable();
        let slot = if self.runs_each() {
            timetable.first_own(open)
        } else {
            // A handler may tell its schedules apart, so none covers for another.
            timetable.last_of_each(open).min()
        }?;
        // Only a clock that was set back leads to a slot before the one that is being tried.
        let tried = self.record().attempts.map(|attempts| attempts.slot);
        if self.trigger == Trigger::Schedule && Some(self.now()) < tried {
            return None;
        }
        let window = open.split_at(slot).0;
        Some((window, timetable.count(window).own))
    }

    fn next_of(&self, loss: &Loss) -> (Window, u64) {
        let listed = self.runs_each().then(|| self.ledger.listing(loss));
        match listed.flatten().and_then(|it| it.first_own(loss.window)) {
            Some(slot) => (loss.window.split_at(slot).0, 1),
            None => (loss.window, loss.firings),
        }
    }

    /// What is left, up to the next hole.
    fn front(&self) -> Window {
        let hole = self.next_hole().map(|(hole, _)| hole.since());
        self.left.split_at(hole.unwrap_or(Timestamp::MAX)).0
    }

    fn next_hole(&self) -> Option<&(Window, Option<Fate>)> {
        let passed = (self.holes).partition_point(|(hole, _)| hole.until() <= self.left.since());
        let next = self.holes.get(passed);
        next.filter(|(hole, _)| !overlap(*hole, self.left).is_empty())
    }

    /// How many own firings lie in `window`, and in no hole.
    fn count_open(&self, window: Window) -> u64 {
        let own = |window| self.timetable().count(window).own;
        let holes = self
            .holes
            .iter()
            .map(|(hole, _)| own(overlap(*hole, window)));
        holes.fold(own(window), u64::saturating_sub)
    }

    /// Gives all that is left up to `until` the same fate.
    fn pass(&mut self, until: Timestamp, fate: &Fate) {
        self.tidy();
        while !self.left.split_at(until).0.is_empty() {
            self.close(self.front().until().min(until), Some(fate));
            self.tidy();
        }
    }

    /// Moves on to the next firing that needs a run, or to the end.
    fn tidy(&mut self) {
        while !self.left.is_empty() && self.timetable().first_own(self.front()).is_none() {
            self.close(self.front().until(), None);
            if let Some((hole, fate)) = self.next_hole().cloned() {
                self.close(hole.until(), fate.as_ref());
            }
        }
    }

    fn close(&mut self, until: Timestamp, fate: Option<&Fate>) {
        let (closed, left) = self.left.split_at(until);
        self.ledger.pass(closed, fate);
        self.left = left;
    }
}

/// The time that `windows` cover, in order and in as few as can be.
pub(crate) fn merged(mut windows: Vec<Window>) -> Vec<Window> {
    windows.retain(|window| !window.is_empty());
    windows.sort_by_key(|window| window.since());
    windows.dedup_by(|next, last| {
        let adjoins = next.since() <= last.until();
        if adjoins {
            *last = Window::new(last.since(), last.until().max(next.until()));
        }
        adjoins
    });
    windows
}

pub(crate) fn overlap(a: Window, b: Window) -> Window {
    Window::new(a.since().max(b.since()), a.until().min(b.until()))
}
