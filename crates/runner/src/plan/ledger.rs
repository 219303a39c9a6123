//! The books of one job. The cursor passes a firing only here, and only with a row that counts it.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use timewindow::{Window, timestamp};

use super::merged;
use crate::record::Wait;
use crate::{
    Attempt, Attempts, End, Ending, LastError, Outcome, Record, Run, Spec, Timetable, Trigger,
};

#[derive(Clone, Debug)]
pub(super) struct Ledger {
    pub(super) spec: Arc<Spec>,
    /// The job's, except while firings from before an edit are being settled.
    pub(super) timetable: Arc<Timetable>,
    pub(super) record: Record,
    pub(super) rows: Vec<Row>,
    pub(super) tally: Tally,
    pub(super) why_lost: Option<String>,
    pub(super) now: Timestamp,
    pub(super) clock: Timestamp,
}

/// A row of history that is final.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Row {
    /// The row.
    pub run: Run,
    /// What its run printed or was answered.
    pub output: Option<String>,
}

/// How many firings met each fate on one tick.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Tally {
    /// A run that covers them succeeded.
    pub delivered: u64,
    /// None yet: a later tick will try.
    pub owed: u64,
    /// The mirror makes them.
    pub mirrored: u64,
    /// The cap or the policy dropped them.
    pub expired: u64,
    /// Their attempts are used up.
    pub given_up: u64,
    /// Nobody can know whether they were made, or wanted.
    pub uncertain: u64,
    /// The job was paused.
    pub paused: u64,
    /// They were not wanted.
    pub skipped: u64,
    /// Those of the expired, given up and uncertain that are lost. A tick with any is not green.
    pub lost: u64,
}

/// What becomes of firings that get no run.
#[derive(Clone, Debug)]
pub(super) struct Fate {
    outcome: Outcome,
    reason: String,
    lost: bool,
}

impl Fate {
    pub(super) fn new(outcome: Outcome, reason: impl Into<String>) -> Self {
        Self {
            outcome,
            reason: reason.into(),
            lost: false,
        }
    }

    pub(super) fn lost(self, lost: bool) -> Self {
        Self { lost, ..self }
    }
}

impl Ledger {
    /// Moves the cursor over `window`, whose own firings meet `fate`. With none, they have a row already.
    pub(super) fn pass(&mut self, window: Window, fate: Option<&Fate>) {
        let Some(fresh) = self.fresh(window) else {
            return;
        };
        if let Some((fate, slot)) = fate.zip(self.timetable.last_own(fresh)) {
            let (window, firings) = (fresh.split_at(slot).0, self.timetable.count(fresh).own);
            self.meet(window, firings, fate);
            // A slot that was given up has been run.
            let was_run = fate.outcome == Outcome::Failed;
            self.leap(if was_run {
                before_its_end(window)
            } else {
                fresh
            });
        }
        self.advance(fresh);
    }

    /// Gives a firing in `recent` a second row, and loses it, if it went down as the mirror's and
    /// the mirror no longer has it.
    pub(super) fn doubt_mirrored(&mut self, recent: Window, why: &str) {
        let mirrored = (self.record.open.as_deref()).filter(|run| run.outcome == Outcome::Mirrored);
        let Some(slot) = mirrored.and_then(Run::slot) else {
            return;
        };
        let window = Window::only(slot);
        if recent.contains(slot) && self.spec.timetable.last_own(window).is_some() {
            self.meet(window, 1, &Fate::new(Outcome::Uncertain, why).lost(true));
        }
    }

    pub(super) fn begin(&mut self, attempt: Attempt, clock: Timestamp) {
        let window = attempt.trigger.has_slot().then_some(attempt.window);
        // Repeating a settled slot must not wipe the count of one that is still owed.
        if self.fresh_of(window, attempt.trigger).is_some() {
            self.record.attempts = Some(Attempts {
                slot: attempt.slot(),
                used: attempt.number,
            });
        }
        self.record.last_start = Some(clock);
        self.open(Run {
            attempt: Some(attempt.number),
            trigger: attempt.trigger,
            started_at: clock,
            ..self.next_row(window, Outcome::Running)
        });
    }

    /// Ends the run that is under way. Returns its slot, and whether it is not to be tried again.
    pub(super) fn end(
        &mut self,
        ending: Ending,
        took: Option<Duration>,
        now: Timestamp,
    ) -> (Option<Timestamp>, bool) {
        let Ending {
            kind,
            reason,
            output,
        } = ending;
        let Some(mut run) = (self.record.open).take_if(|run| run.outcome == Outcome::Running)
        else {
            return (None, false);
        };
        run.duration_ms = took.map(|took| took.as_millis().try_into().unwrap_or(u64::MAX));
        (run.outcome, run.reason) = (kind.outcome(), reason);
        let (slot, number) = (run.slot(), run.attempt.unwrap_or(1));
        let fresh = self.fresh_of(run.window, run.trigger);
        let spent = !kind.is_free() && fresh.is_some() && self.spec.attempts.get() <= number;
        let settled = fresh.filter(|_| kind == End::Done || spent);
        run.firings = settled.map_or(0, |window| self.timetable.count(window).own);

        self.record.interrupted = kind == End::Interrupted;
        if kind == End::Done {
            if let Some(window) = run
                .window
                .filter(|&window| fresh.is_none() && self.is_uncounted(window))
            {
                // Earlier firings are still owed, so the cursor must stay, and pass over this later.
                run.firings = self.timetable.count(window).own;
                self.record.done_ahead = merged([&self.record.done_ahead[..], &[window]].concat());
            }
            self.succeed(&run);
        } else {
            let given_up = if spent { "given up: " } else { "" };
            let reason = run.reason.as_deref().unwrap_or_default();
            self.complain(format!("{given_up}{reason}"), run.ended_at());
            // Whoever asked for a past slot again hears of this, and no later tick could mend it.
            let is_repeat =
                fresh.is_none() && matches!(run.trigger, Trigger::Backfill | Trigger::Replay);
            let failure = u32::from(kind != End::Postponed && !is_repeat);
            self.record.failures = self.record.failures.saturating_add(failure);
            if let Some(window) = settled {
                self.tally.given_up += run.firings;
                self.lose(window, run.firings, run.outcome);
                self.why_lost.clone_from(&run.reason);
            }
            // A run on demand must not hold the slots back.
            let is_aside = run.trigger == Trigger::Demand && !self.timetable.schedules().is_empty();
            if !(kind.is_free() || is_aside) {
                let wait = self.spec.backoff.after(number);
                self.record.wait = Some(Box::new(Wait {
                    window: Window::new(now, timestamp::add(now, wait)),
                    slot: slot.filter(|_| kind != End::Abandoned),
                }));
            } else if let Some(attempts) = self.record.attempts.as_mut().filter(|_| fresh.is_some())
            {
                attempts.used = attempts.used.saturating_sub(1);
            }
        }

        let covered = settled.filter(|_| 1 < run.firings);
        self.record.recent.push(run.outcome);
        self.rows.push(Row { run: *run, output });
        if let Some(window) = covered {
            self.leap(before_its_end(window));
        }
        settled.inspect(|&window| self.advance(window));
        (slot, settled.is_some())
    }

    pub(super) fn close_open_row(&mut self) {
        let closed = self.record.open.take();
        (self.rows).extend(closed.map(|run| Row {
            run: *run,
            output: None,
        }));
    }

    /// The part of `window` that no row counts yet, if the cursor can pass it without leaving a gap.
    fn fresh(&self, window: Window) -> Option<Window> {
        let cursor = self.record.cursor;
        let gap = self
            .timetable
            .first_own(Window::new(cursor, window.since()));
        Some(Window::new(cursor, window.until())).filter(|fresh| gap.is_none() && !fresh.is_empty())
    }

    /// What a run for `window` can settle. A backfill may repeat a slot that is ahead of the cursor.
    fn fresh_of(&self, window: Option<Window>, trigger: Trigger) -> Option<Window> {
        self.fresh(
            window.filter(|&window| trigger != Trigger::Backfill || self.is_uncounted(window))?,
        )
    }

    fn is_uncounted(&self, window: Window) -> bool {
        let (slot, mut done) = (window.until(), self.record.done_ahead.iter());
        self.record.cursor < slot && !done.any(|done| done.contains(slot))
    }

    /// Records `firings` that get no run.
    fn meet(&mut self, window: Window, firings: u64, fate: &Fate) {
        self.add_stretch(window, firings, fate.outcome, Some(&fate.reason));
        *match fate.outcome {
            Outcome::Expired => &mut self.tally.expired,
            Outcome::Uncertain => &mut self.tally.uncertain,
            Outcome::Paused => &mut self.tally.paused,
            Outcome::Skipped => &mut self.tally.skipped,
            _ => &mut self.tally.given_up,
        } += firings;
        if fate.lost {
            self.lose(window, firings, fate.outcome);
            self.why_lost = Some(fate.reason.clone());
            self.complain(format!("{}: {}", fate.outcome, fate.reason), self.clock);
        }
    }

    fn advance(&mut self, over: Window) {
        if let Some(slot) = self.timetable.last_mirrored(over) {
            let firings = self.timetable.mirrored(over);
            self.add_stretch(over.split_at(slot).0, firings, Outcome::Mirrored, None);
        }
        self.record.advance(over.until());
        if self.now <= self.record.cursor && !Arc::ptr_eq(&self.timetable, &self.spec.timetable) {
            self.record.timetable = Some(self.spec.timetable.written().clone());
        }
    }

    fn leap(&mut self, over: Window) {
        let earlier = self.record.leap.filter(|leap| leap.until() == over.since());
        self.record.leap = Some(Window::new(earlier.unwrap_or(over).since(), over.until()));
    }

    fn succeed(&mut self, run: &Run) {
        let covered = run.window.map(|window| self.timetable.count(window).own);
        self.tally.delivered += covered.unwrap_or(0).max(1);
        let record = &mut self.record;
        record.last_success = Some(run.ended_at());
        let undone = record.lost.last().map(|loss| loss.window.until());
        let is_old = run.trigger == Trigger::Backfill && run.slot() < undone.max(record.due_since);
        if !is_old {
            (record.failures, record.wait, record.due_since) = (0, None, None);
        }
        // A backfill of what was lost counts no firing, and yet carries on from the last success.
        let repeated = run.window.filter(|_| run.firings == 0);
        let carries_on = record
            .last_slot
            .zip(repeated)
            .is_some_and(|(last, window)| {
                let between = Window::new(last, window.since());
                last < window.until() && self.timetable.first_own(between).is_none()
            });
        if run.firings != 0 || run.trigger == Trigger::Retry || carries_on {
            record.last_slot = run.slot();
        }

        self.make_up(run);
        if run.trigger != Trigger::Schedule {
            self.tally.lost = self.tally.lost.min(self.record.lost_firings());
        }
    }

    fn complain(&mut self, message: String, at: Timestamp) {
        self.record.last_error = Some(LastError { at, message });
    }

    /// Records firings that never ran. A stretch with one fate is one row, however many ticks saw it.
    pub(super) fn add_stretch(
        &mut self,
        window: Window,
        firings: u64,
        outcome: Outcome,
        reason: Option<&str>,
    ) {
        let alike = |open: &&mut Run| {
            (open.outcome, open.reason.as_deref()) == (outcome, reason)
                && outcome != Outcome::Dismissed
                && open.slot() <= Some(window.since())
        };
        if let Some(open) = self.record.open.as_deref_mut().filter(alike) {
            open.window = (open.window).map(|first| Window::new(first.since(), window.until()));
            open.firings += firings;
            return;
        }
        self.record.recent.push(outcome);
        self.open(Run {
            firings,
            reason: reason.map(str::to_owned),
            ..self.next_row(Some(window), outcome)
        });
    }

    fn next_row(&self, window: Option<Window>, outcome: Outcome) -> Run {
        Run {
            id: self.record.rows + 1,
            window,
            firings: 0,
            attempt: None,
            trigger: Trigger::Schedule,
            started_at: self.clock,
            duration_ms: None,
            outcome,
            reason: None,
        }
    }

    fn open(&mut self, run: Run) {
        self.close_open_row();
        self.record.rows = run.id;
        self.record.open = Some(Box::new(run));
    }
}

fn before_its_end(window: Window) -> Window {
    Window::new(window.since(), timestamp::just_before(window.until()))
}
