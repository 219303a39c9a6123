//! What one tick owes one route, and what each result does to the route's record.
//!
//! Everything here is pure. A real tick, `--dry-run`, `watch`, `status` and `simulate` all make a
//! [`Plan`]; they differ in who answers its calls.

mod boundary;
#[cfg(test)]
mod model;
mod record;
#[cfg(test)]
mod tests;
mod timetable;

use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use timewindow::{Boundary, CatchUp, CatchUpWindow, Window, WindowStart, duration, timestamp};

pub(crate) use self::boundary::{Hints, Source, Tick};
pub(crate) use self::record::{LastError, Record};
pub(crate) use self::timetable::Timetable;

/// All that the planner knows of a route.
#[derive(Clone, Debug)]
pub(crate) struct Rules {
    pub(crate) timetable: Timetable,
    pub(crate) policy: Policy,
    /// The floor: how far back a tick looks when it has no boundary.
    pub(crate) tick: Duration,
    /// `None` derives it from the timetable.
    pub(crate) cap: Option<Duration>,
    /// How many calls that may have done work one slot gets.
    pub(crate) attempts: u32,
}

/// What becomes of firings that a late tick finds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Policy {
    /// One call covers them all.
    Once,
    /// Each gets a call, oldest first.
    Each,
    /// One call covers those inside the floor; the others expire.
    None,
}

/// One route's way through one tick: take [`next_call`](Self::next_call), [`charge`](Self::charge)
/// it, store the record, send it, [`settle`](Self::settle) it, and store the record again.
#[derive(Clone, Debug)]
pub(crate) struct Plan<'a> {
    rules: &'a Rules,
    /// The part of `window` that is neither delivered nor given up.
    left: Window,
    /// What to store. It is true at every step, so a tick may die at any.
    pub(crate) record: Record,
    /// The cursor that the store had.
    stored_cursor: Option<Timestamp>,
    /// The route's own firings in here are due.
    pub(crate) window: Window,
    pub(crate) source: Source,
    /// Whether the cap moved the window's start.
    pub(crate) clamped: bool,
    /// The latest due firing.
    pub(crate) slot: Option<Timestamp>,
    /// How many firings were due.
    pub(crate) firings: u64,
    pub(crate) tally: Tally,
}

/// Each firing since the boundary is counted in exactly one of these.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub(crate) struct Tally {
    pub(crate) delivered: u64,
    pub(crate) owed: u64,
    pub(crate) mirrored: u64,
    pub(crate) expired: u64,
    pub(crate) given_up: u64,
}

/// A request to make.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Call {
    /// The latest firing that it covers.
    pub(crate) slot: Timestamp,
    /// How many it covers.
    pub(crate) firings: u64,
}

/// What a call may have done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    /// The work.
    Done,
    /// Nothing, so it uses up no attempt.
    Refused,
    /// Some of the work, or all, or none.
    Unknown,
}

/// Where a call leaves its firings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fate {
    Delivered,
    /// A later tick tries again. Later firings wait behind these.
    Owed,
    GivenUp,
}

impl Rules {
    /// How old a firing may be and still be sent.
    pub(crate) fn cap(&self) -> Duration {
        self.cap.unwrap_or_else(|| self.timetable.default_cap())
    }

    fn catch_up(&self, boundary: Option<Boundary>, now: Timestamp) -> CatchUpWindow {
        let under = |cap| CatchUp::new(self.tick, cap).window(boundary, now);
        // A derived cap takes a search to find, and is never under a day.
        let usual = under(self.cap.unwrap_or(duration::DAY));
        if usual.dropped.is_empty() {
            usual
        } else {
            under(self.cap())
        }
    }
}

impl<'a> Plan<'a> {
    /// Judges a route at `tick`. `stored` is its record, unless [`Tick::check`] refused that.
    pub(crate) fn new(rules: &'a Rules, stored: Option<Record>, tick: &Tick) -> Self {
        let timetable = &rules.timetable;
        let cursor = stored.as_ref().map(|record| record.cursor);
        // A replay is deliberate, so it is sent whatever became of earlier calls.
        let spent = stored
            .as_ref()
            .filter(|_| tick.replay.is_none())
            .and_then(|record| record.spent(rules.attempts));

        let (boundary, source) = tick.boundary(spent.map(Window::until).or(cursor), timetable);
        let caught_up = rules.catch_up(boundary, tick.now);
        let window = match rules.policy {
            Policy::Once | Policy::Each => caught_up.window,
            Policy::None => {
                let floor = Window::ending_at(tick.now, rules.tick).since();
                caught_up.window.split_at(floor).1
            }
        };

        // A replay may start after the cursor, and then it passes over what lies between.
        let start = caught_up.dropped.since();
        let start = cursor.map_or(start, |cursor| cursor.min(start));
        let given_up = spent.map_or(0, |spent| timetable.count(spent).own);
        let passed = timetable.count(Window::new(start, window.since()));
        let due = timetable.count(window);

        let mut plan = Self {
            rules,
            left: window,
            record: stored.unwrap_or_else(|| Record::new(window.since())),
            stored_cursor: cursor,
            window,
            source,
            clamped: caught_up.start == WindowStart::Clamped,
            slot: timetable.last_own(window),
            firings: due.own,
            tally: Tally {
                delivered: 0,
                owed: due.own,
                mirrored: passed.mirrored + due.mirrored,
                expired: passed.own - given_up,
                given_up,
            },
        };
        plan.advance(window.since());
        plan
    }

    /// One call at `now`, whatever the schedule and the mirror say. Its record is not for storing.
    pub(crate) fn by_hand(rules: &'a Rules, now: Timestamp) -> Self {
        let window = Window::new(timestamp::just_before(now), now);
        Self {
            rules,
            left: window,
            record: Record::new(now),
            stored_cursor: None,
            window,
            source: Source::Replay,
            clamped: false,
            slot: Some(now),
            firings: 1,
            tally: Tally {
                owed: 1,
                ..Tally::default()
            },
        }
    }

    /// Whether the cursor differs from the stored one.
    pub(crate) fn has_moved(&self) -> bool {
        self.stored_cursor != Some(self.record.cursor)
    }

    /// The call to make now; `None` once nothing is owed.
    pub(crate) fn next_call(&self) -> Option<Call> {
        let (slot, firings) = match self.calls_left() {
            1 => (self.slot?, self.tally.owed),
            _ => (self.rules.timetable.first_own(self.left)?, 1),
        };
        Some(Call { slot, firings })
    }

    /// How many calls would deliver what is owed.
    pub(crate) fn calls_left(&self) -> u64 {
        match self.rules.policy {
            Policy::Each => self.tally.owed,
            Policy::Once | Policy::None => self.tally.owed.min(1),
        }
    }

    /// How many of the owed firings a later tick will find. A replay, or a call by hand, may fail on
    /// some that are behind the cursor.
    pub(crate) fn left_to_later_ticks(&self) -> u64 {
        let ahead = self.left.split_at(self.record.cursor).1;
        self.rules.timetable.count(ahead).own
    }

    /// Uses up one of the slot's attempts. That comes before sending, because a tick that dies
    /// cannot say afterwards what it sent.
    pub(crate) fn charge(&mut self, call: Call) {
        self.record.charge(call.slot);
    }

    /// Takes in what a charged call did.
    pub(crate) fn settle(&mut self, call: Call, effect: Effect) -> Fate {
        let (fate, count) = match effect {
            Effect::Done => (Fate::Delivered, &mut self.tally.delivered),
            Effect::Unknown if self.rules.attempts <= self.record.attempts_at(call.slot) => {
                (Fate::GivenUp, &mut self.tally.given_up)
            }
            Effect::Unknown => return Fate::Owed,
            Effect::Refused => {
                self.record.refund(call.slot);
                return Fate::Owed;
            }
        };
        *count += call.firings;
        self.tally.owed -= call.firings;
        self.advance(call.slot);
        fate
    }

    fn advance(&mut self, past: Timestamp) {
        self.left = self.left.split_at(past).1;
        self.record.advance(past);
        if self.tally.owed == 0 {
            self.record.advance(self.window.until());
        }
    }
}

/// The order in which a tick starts its routes, as a key to sort by: longest uncalled first, so that
/// a route that hangs on every tick cannot keep the others out of a budget.
pub(crate) fn turn(record: &Record) -> Option<Timestamp> {
    record.last_call
}
