//! Opening a plan: squaring a job's record with all that has happened since it was written.
//!
//! A runner may have died, the clock may have moved, and the job may have been added, edited,
//! paused or switched off. Each step here settles what one of those leaves, oldest first.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use timewindow::duration::{self, DAY};
use timewindow::{Boundary, Window, timestamp};

use super::ledger::{Fate, Ledger};
use super::{Plan, Source, Tally, Tick, merged};
use crate::{Cap, CatchUp, Controls, End, Ending, Outcome, Record, Spec, Timetable, Trigger};

/// Firings up to this instant may or may not have been made, or wanted; and why.
type Doubt = (Timestamp, &'static str);

const ADDED: &str = "the job was added, renamed or switched on between two ticks";
const RETARGETED: &str = "the last tick had another target, and may have made it there";
const FORGOTTEN: &str = "the state is missing, and an earlier tick may have made it";
const TAKEN_OVER: &str = "no tick is on record, and cron or an earlier watch may have made it";
const REMIRRORED: &str = "the job left or joined the mirror between two ticks";
const RECALLED: &str =
    "the job left the mirror while the mirror could still have been due to make it";
const EDITED: &str = "its schedule was edited while it was owed";
const BEHIND: &str = "the clock went back by over a day, and it may have been made before that";

impl Plan {
    /// Judges a job at `tick`, from its record if it has one.
    pub fn new(spec: &Arc<Spec>, stored: Option<Record>, controls: &Controls, tick: &Tick) -> Self {
        Self::up_to(Timestamp::MAX, spec, stored, controls, tick)
    }

    /// The same, but it leaves the time after `end` unsettled.
    pub(crate) fn up_to(
        end: Timestamp,
        spec: &Arc<Spec>,
        stored: Option<Record>,
        controls: &Controls,
        tick: &Tick,
    ) -> Self {
        let mut doubts = Vec::new();
        let (record, source) = match stored {
            Some(record) => (record, Source::Cursor),
            None => first_sight(spec, tick, &mut doubts),
        };
        let mut plan = Self::unsettled(spec, record, source, controls, tick);
        plan.recover(tick);
        plan.ledger.dismiss(controls.dismissed);
        plan.rewind(tick);
        plan.wind_on(tick);
        plan.find_holes(controls);
        plan.follow_edits(tick, &mut doubts);
        if let Some(target) = spec
            .target
            .clone()
            .filter(|new| *new != plan.record().target)
        {
            plan.ledger.record.target = target;
            doubts.extend((source == Source::Cursor).then_some((tick.now, RETARGETED)));
        }

        plan.boundary = plan.record().cursor;
        plan.horizon = (tick.now.min(end)).min(spec.horizon(tick.now).max(plan.boundary));
        plan.window = Window::new(plan.boundary, plan.horizon);
        plan.left = plan.window;
        plan.ledger.tally.mirrored = plan.ledger.timetable.mirrored(plan.window);
        if !spec.enabled {
            plan.skip("it was switched off");
        }
        plan.tidy();
        plan.waiting_since = plan.ledger.timetable.first_own(plan.left);
        if let Some(since) = tick.replay.filter(|_| spec.enabled) {
            plan.replay(since);
        } else {
            plan.expire(tick);
            for (until, why) in doubts {
                // Repeating a sweep is harmless, so a sub-daily firing gets the benefit of the
                // doubt, unless it has very likely had its only attempt.
                if !spec.timetable.is_sub_daily() {
                    plan.pass(until, &Fate::new(Outcome::Uncertain, why).lost(true));
                } else if source == Source::Floor && spec.attempts.get() == 1 {
                    plan.pass(until, &Fate::new(Outcome::Skipped, why));
                }
            }
        }

        plan.firings = plan.count_open(plan.left);
        plan.slot = plan.ledger.timetable.last_own(plan.left);
        let owes = plan.tally().owed != 0;
        let record = &mut plan.ledger.record;
        record.due_since = record.due_since.or(plan.waiting_since).filter(|_| owes);
        plan
    }

    pub(super) fn unsettled(
        spec: &Arc<Spec>,
        record: Record,
        source: Source,
        controls: &Controls,
        tick: &Tick,
    ) -> Self {
        let timetable = match &record.timetable {
            Some(written) if written != spec.timetable.written() => Arc::new(written.into()),
            _ => Arc::clone(&spec.timetable),
        };
        let nothing = Window::new(record.cursor, record.cursor);
        Self {
            ledger: Ledger {
                spec: Arc::clone(spec),
                timetable,
                record,
                rows: Vec::new(),
                tally: Tally::default(),
                why_lost: None,
                now: tick.now,
                clock: tick.clock,
            },
            left: nothing,
            holes: Vec::new(),
            horizon: tick.now,
            trigger: Trigger::Schedule,
            backfill: None,
            halted: false,
            boundary: nothing.since(),
            waiting_since: None,
            window: nothing,
            source,
            clamped: false,
            slot: None,
            firings: 0,
            pause: controls.pause(tick.clock).cloned(),
            ahead: None,
        }
    }

    /// Ends the run that a dead runner left, and gives up a slot that cannot be tried again.
    fn recover(&mut self, tick: &Tick) {
        if let Some(run) = self.record().running() {
            let began = Some(run.started_at).filter(|&at| at <= tick.now);
            let began = began.or(tick.earlier()).unwrap_or(tick.floor());
            let ending = Ending::new(End::Interrupted, "its runner died before it had the result");
            self.ledger.end(ending, None, began);
        }
        let Some(attempts) = self.record().attempts else {
            return;
        };
        let is_ahead = Boundary::cursor(attempts.slot, tick.clock, tick.period).is_err();
        let why = match attempts.used {
            0 => return self.ledger.record.attempts = None,
            used if self.spec().attempts.get() <= used => "its attempts are used up",
            _ if is_ahead => "it was tried while the clock was ahead",
            _ => return,
        };
        let tried = Window::new(self.record().cursor, attempts.slot);
        let fate = Fate::new(Outcome::Failed, why).lost(true);
        self.ledger.pass(tried, Some(&fate));
    }

    /// Deals with a cursor that is ahead of the clock. A slot that was run stays done, but what the
    /// cursor only leapt over is still to come: a wrong clock must not silence a job.
    fn rewind(&mut self, tick: &Tick) {
        let record = &mut self.ledger.record;
        let Err(future) = Boundary::cursor(record.cursor, tick.clock, tick.period) else {
            return;
        };
        self.ahead = Some(future.ahead_by);
        let believable = timestamp::add(tick.clock, DAY);
        let leap = record.leap.take_if(|leap| tick.clock < leap.until());
        let back_to = match leap {
            Some(leap) if !leap.is_empty() && leap.since() <= believable => leap.since(),
            None if record.cursor <= believable => return,
            _ => {
                record.rewound = record.rewound.take().max(Some(record.cursor.into()));
                tick.floor()
            }
        };
        let done = leap.map(|leap| Window::new(leap.until(), record.cursor));
        record.done_ahead.extend(done);
        let reopened = Window::new(back_to, leap.map_or(record.cursor, Window::until));
        record
            .lost
            .retain(|loss| !reopened.contains(loss.window.until()));
        record.cursor = back_to;
    }

    /// Undoes a rewind if the clock jumps to where it was, and so was only behind.
    fn wind_on(&mut self, tick: &Tick) {
        let record = &mut self.ledger.record;
        if let Some(was) = record.rewound.take_if(|was| **was <= tick.clock)
            && DAY < timestamp::age(record.cursor, *was)
        {
            let fate = Fate::new(Outcome::Uncertain, BEHIND).lost(true);
            let jumped = Window::new(record.cursor, *was);
            self.ledger.pass(jumped, Some(&fate));
            // The clock may fall behind again, which must not reopen them.
            self.ledger.record.leap = None;
        }
    }

    fn find_holes(&mut self, controls: &Controls) {
        let cursor = self.record().cursor;
        let done = merged(self.record().done_ahead.clone());
        self.holes = done.iter().map(|&time| (time, None)).collect();
        for (mut time, pause) in controls.paused().filter(|(time, _)| cursor < time.until()) {
            let reason = pause.reason.as_deref().unwrap_or("it was paused");
            let fate = Some(Fate::new(Outcome::Paused, reason));
            // A slot that was run has its row, paused or not.
            for done in &done {
                (self.holes).push((time.split_at(done.since()).0, fate.clone()));
                time = time.split_at(done.until()).1;
            }
            self.holes.push((time, fate));
        }
        self.holes.retain(|(hole, _)| !hole.is_empty());
        self.holes.sort_by_key(|(hole, _)| hole.since());
    }

    /// Settles the time up to the previous tick by the timetable of that time, then changes to today's.
    fn follow_edits(&mut self, tick: &Tick, doubts: &mut Vec<Doubt>) {
        let (old, new) = (
            Arc::clone(&self.ledger.timetable),
            Arc::clone(&self.spec().timetable),
        );
        let previous = tick.previous.unwrap_or(Timestamp::MIN).min(tick.now);
        self.left = Window::new(self.record().cursor, previous);
        self.tidy();
        let is_off = !self.spec().enabled;
        if std::mem::replace(&mut self.ledger.record.off, is_off) {
            self.skip("it was switched off");
            doubts.push((tick.floor(), ADDED));
        }
        if Arc::ptr_eq(&old, &new) && self.record().timetable.is_some() {
            return;
        }

        let with_mirror = |mirror| Timetable::new(new.schedules().to_vec(), mirror);
        let mut timetable = Arc::clone(&new);
        if !Arc::ptr_eq(&old, &new) {
            let edited = with_mirror(old.mirror().to_vec());
            if !old.agrees(&edited, self.left) {
                let in_doubt = !(old.is_sub_daily() || is_off);
                let outcome = if in_doubt {
                    Outcome::Uncertain
                } else {
                    Outcome::Skipped
                };
                self.pass(previous, &Fate::new(outcome, EDITED).lost(in_doubt));
            }
            if old.schedules() != new.schedules() {
                self.ledger.retire_timetable();
            }
            if !(old.is_sub_daily() || is_off) {
                let recent = Window::ending_at(previous, Timetable::MIRROR_LAG);
                self.ledger.doubt_mirrored(recent, RECALLED);
            }
            if !edited.agrees(&new, Window::new(self.record().cursor, tick.now)) {
                // Until those firings are settled, only what both mirrors make counts as made.
                let shared = old.mirror().iter().filter(|one| new.mirror().contains(one));
                timetable = Arc::new(with_mirror(shared.cloned().collect()));
                doubts.push((tick.now, REMIRRORED));
            }
        }
        self.ledger.record.timetable = Some(timetable.written().clone());
        self.ledger.timetable = timetable;
    }

    /// Drops the firings that are too old to run.
    fn expire(&mut self, tick: &Tick) {
        let spec = Arc::clone(self.spec());
        let under = |cap| timewindow::CatchUp::new(tick.period, cap);
        let (boundary, held) = (Some(Boundary::exact(self.boundary)), spec.held_back());
        let window = |cap: Duration| under(cap.saturating_add(held)).window(boundary, tick.now);
        // A derived cap takes a search to find, and is never under a day.
        let (cap, capped) = match (spec.cap, window(DAY)) {
            (Cap::Derived, day) if day.dropped.is_empty() => (DAY, day),
            _ => (spec.longest_delay(), window(spec.longest_delay())),
        };
        let since = capped.window.since().min(self.horizon.max(self.boundary));
        let mut kept = Window::new(since, self.horizon);
        self.clamped = kept != self.window;
        if spec.catch_up == CatchUp::None {
            kept = kept.split_at(timestamp::sub(tick.floor(), held)).1;
        }
        if kept == std::mem::replace(&mut self.window, kept) {
            return;
        }
        let fate = match (spec.catch_up, spec.cap) {
            (CatchUp::None, _) => Fate::new(Outcome::Expired, "late is useless"),
            (catch_up, limit) => {
                let is_covered = catch_up == CatchUp::Once && self.count_open(kept) != 0;
                let why = format!("older than the cap of {}", duration::format(cap));
                Fate::new(Outcome::Expired, why)
                    .lost(!is_covered && !matches!(limit, Cap::UselessAfter(_)))
            }
        };
        self.pass(kept.since(), &fate);
    }

    fn replay(&mut self, since: Timestamp) {
        let fate = Fate::new(Outcome::Expired, "a replay passed over it");
        let window = Window::new(since, self.now());
        let is_covered = self.spec().catch_up != CatchUp::Each && self.count_open(window) != 0;
        self.pass(since, &fate.lost(!is_covered));
        (self.trigger, self.source) = (Trigger::Replay, Source::Replay);
        (self.window, self.left) = (window, window);
        self.ledger.tally.mirrored = self.ledger.timetable.mirrored(window);
        self.holes.clear();
        self.tidy();
    }
}

/// The record of a job that has none.
fn first_sight(spec: &Spec, tick: &Tick, doubts: &mut Vec<Doubt>) -> (Record, Source) {
    let (mut doubtful, source) = tick.first_sight(&spec.timetable);
    if tick.forgetful || matches!(source, Source::Outside(_) | Source::OtherTarget) {
        // Earlier ticks knew the job, and left what was held back.
        doubtful = Window::new(
            spec.horizon(doubtful.since()),
            spec.horizon(doubtful.until()),
        );
    }
    let since = doubtful.since();
    let why = match source {
        Source::PreviousTick => ADDED,
        Source::OtherTarget => RETARGETED,
        Source::Floor => TAKEN_OVER,
        _ => FORGOTTEN,
    };
    doubts.push((doubtful.until(), why));
    let record = Record {
        // Empty: if this clock is ahead, there is no earlier cursor to go back to.
        leap: Some(Window::new(since, since)),
        ..Record::new(since)
    };
    (record, source)
}
