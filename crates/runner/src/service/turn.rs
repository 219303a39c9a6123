//! One claim on one schedule: at most one run, and the writes that record it. All of it is pure.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use timewindow::{Schedule, ScheduleError, Window, duration, timestamp};
use timewindow_store::Error;
use timewindow_store::schedules::{Definition, Document, Past, Stored, Then, Write};

use super::handler::Handler;
use crate::timetable::Written;
use crate::{
    Attempt, Controls, End, Ending, Pause, Plan, Record, Request, Row, Run, Spec, Tick, Timetable,
    Trigger,
};

/// A firing that has waited for longer than this is late.
const ON_TIME: Duration = Duration::from_mins(1);

/// A schedule's controls, as they are stored.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Orders {
    pub(super) pauses: Vec<Pause>,
    pub(super) dismissed: Option<u64>,
    /// The latest request, and when it was made, which names it.
    pub(super) request: Option<(Timestamp, Order)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Order {
    Now,
    Retry,
    Backfill { window: Window, done: Vec<Window> },
    Withdrawn,
}

/// What holders write.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Progress {
    pub(super) record: Record,
    #[serde(default, skip_serializing_if = "Notes::is_empty")]
    notes: Notes,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Notes {
    /// How many seconds of jitter and of running are no delay, for replicas without the handler.
    leeway: u64,
    /// The latest run does its work in a transaction. A successor's handler may not.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    exactly_once: bool,
    /// The request that the latest run was for.
    #[serde(skip_serializing_if = "Option::is_none")]
    serving: Option<Timestamp>,
    /// The latest request that is over.
    #[serde(skip_serializing_if = "Option::is_none")]
    served: Option<Timestamp>,
    /// That one was a backfill, and a failure has cut it short.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    stopped: bool,
    /// The latest backfill, and how far it has come.
    #[serde(skip_serializing_if = "Option::is_none")]
    backfilled: Option<(Timestamp, Timestamp)>,
}

#[derive(Clone, Debug)]
pub(super) struct Turn {
    pub(super) definition: Arc<Definition>,
    pub(super) claim: i64,
    pub(super) plan: Plan,
    version: i64,
    notes: Notes,
    /// The row of a run that a dead replica left.
    inherited: Vec<Row>,
    /// There is a request, and the plan does not know when that or the schedule needs a turn.
    has_more: bool,
    /// The plan is that of its [former] timing.
    is_former: bool,
}

impl Orders {
    pub(super) fn of(stored: &Stored) -> Result<Self, Error> {
        let read = |controls: &Document| controls.read(&stored.definition.key);
        (stored.controls.as_ref()).map_or_else(|| Ok(Self::default()), read)
    }

    pub(super) fn controls(&self) -> Controls {
        Controls {
            pauses: self.pauses.clone(),
            dismissed: self.dismissed,
            ..Controls::default()
        }
    }

    pub(super) fn pending(&self, progress: &Progress) -> Option<&(Timestamp, Order)> {
        let request = self.request.as_ref();
        request.filter(|(asked, order)| {
            progress.notes.served != Some(*asked) && *order != Order::Withdrawn
        })
    }

    /// Whether its request is pending, or was withdrawn during a run that is still under way.
    pub(super) fn is_busy(&self, progress: &Progress) -> bool {
        let running = progress.record.running();
        self.pending(progress).is_some()
            || running.is_some_and(|run| run.trigger != Trigger::Schedule)
    }

    /// Whether its request is a backfill that a failure has cut short.
    pub(super) fn is_stopped(&self, progress: &Progress) -> bool {
        let is_backfill = matches!(self.request, Some((_, Order::Backfill { .. })));
        is_backfill && progress.notes.stopped && self.pending(progress).is_none()
    }
}

impl Progress {
    /// That of a new schedule. It names the timing, so that an edit cannot hide a first firing.
    pub(super) fn first(definition: &Definition) -> Self {
        let mut record = Record::new(definition.since);
        record.timetable = Some(Written::of(&definition.schedule));
        let notes = Notes::default();
        Self { record, notes }
    }

    pub(super) fn of(stored: &Stored) -> Result<Self, Error> {
        match &stored.record {
            Some(record) => record.read(&stored.definition.key),
            None => Ok(Self::first(&stored.definition)),
        }
    }

    /// For how long after its slot and its `jitter` a firing may be unfinished, and yet not late.
    pub(super) fn grace(&self, jitter: Duration) -> Duration {
        let leeway = Duration::from_secs(self.notes.leeway).saturating_sub(jitter);
        ON_TIME.saturating_add(leeway)
    }
}

impl Notes {
    fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Takes in the end of `run`. A request ends with its one run, or at a failure.
    fn ended(&mut self, run: Option<&Run>, succeeded: bool) {
        match run.filter(|_| self.serving.is_some()) {
            Some(run) if succeeded && run.trigger == Trigger::Backfill => {
                self.backfilled = self.serving.zip(run.slot())
            }
            Some(run) if succeeded && run.trigger == Trigger::Retry => {}
            Some(run) => self.close_request(run.trigger == Trigger::Backfill),
            None => {}
        }
    }

    fn close_request(&mut self, stopped: bool) {
        (self.served, self.stopped, self.backfilled) = (self.serving, stopped, None);
    }
}

/// One that was set in SQL has not been checked.
pub(super) fn schedule(definition: &Definition) -> Result<Schedule, Error> {
    let schedule = definition.schedule.parse();
    schedule.map_err(|cause: ScheduleError| damaged(definition, cause.to_string()))
}

pub(super) fn check_payload(definition: &Definition, handler: &Handler) -> Result<(), Error> {
    let misfit = handler.misfit(&definition.payload);
    misfit.map_or(Ok(()), |cause| Err(damaged(definition, cause)))
}

fn damaged(definition: &Definition, cause: String) -> Error {
    let key = definition.key.to_string();
    Error::Damaged { key, cause }
}

/// The timing that it had before an edit, while that still owes a firing from before the edit.
pub(super) fn former(definition: &Definition, record: &Record) -> Option<Schedule> {
    let written = record.timetable.as_ref();
    let timetable = Timetable::from(written.filter(|_| record.cursor < definition.since)?);
    timetable.first_own(Window::new(record.cursor, definition.since))?;
    timetable.schedules().first().cloned()
}

/// An edit took effect when it was stored, however much later a replica sees it.
pub(super) fn tick(definition: &Definition, now: Timestamp) -> Tick {
    let (previous, tick) = (Some(definition.since), Tick::at(now, ON_TIME));
    Tick { previous, ..tick }
}

impl Turn {
    /// Judges a schedule that was just claimed, and picks the attempt to make, if any.
    pub(super) fn open(
        stored: &Stored,
        claim: i64,
        handler: &Handler,
        spec: &Arc<Spec>,
        now: Timestamp,
    ) -> Result<(Self, Option<Attempt>), Error> {
        check_payload(&stored.definition, handler)?;
        let (orders, mut progress) = (Orders::of(stored)?, Progress::of(stored)?);
        let (mut tick, mut inherited) = (tick(&stored.definition, now), Vec::new());
        if let Some(orphan) = progress.record.running() {
            let is_known = stored.completed || progress.notes.exactly_once;
            if stored.completed || !is_known {
                progress.notes.ended(Some(orphan), stored.completed);
            }
            if is_known {
                let mut inquest = Plan::inquest(spec, progress.record, &tick, stored.completed);
                (inherited, progress.record) = (inquest.take_rows(), inquest.into_record());
            }
        } else {
            // Its waking was timed by the jitter of an earlier deploy, which may have been longer.
            tick.period = progress.grace(spec.held_back());
        }
        let request = orders.pending(&progress);
        let former = former(&stored.definition, &progress.record);
        let former = former.map(|schedule| Arc::new(handler.spec(&spec.name, schedule)));
        let (end, spec) = match &former {
            Some(former) => (stored.definition.since, former),
            None => (Timestamp::MAX, spec),
        };
        let plan = Plan::up_to(end, spec, Some(progress.record), &orders.controls(), &tick);
        let request = request.filter(|_| plan.pause.is_none());
        let due = (plan.next_attempt()).filter(|&attempt| plan.hold(attempt, now).is_none());
        // A backfill must not move the cursor, so it waits for what is owed within its window.
        let waits = request.is_some_and(|(_, order)| {
            let Order::Backfill { window, .. } = order else {
                return false;
            };
            let ahead = Window::new(plan.record().cursor, window.until());
            !ahead.is_empty() && (former.is_some() || spec.timetable.first_own(ahead).is_some())
        });
        let mut turn = Self {
            definition: Arc::clone(&stored.definition),
            claim,
            plan,
            version: stored.version,
            notes: progress.notes,
            inherited,
            has_more: request.is_some() && (!waits || due.is_some()),
            is_former: former.is_some(),
        };
        // A request and the schedule take turns, so that neither starves the other.
        let was_served_last = turn.notes.serving.take().is_some();
        let attempt = match request.filter(|_| !waits) {
            Some((asked, order)) if due.is_none() || !was_served_last => turn.serve(*asked, order),
            _ => due,
        };
        Ok((turn, attempt))
    }

    /// The start of a run, and the record to [hand back](Self::hand_back) if it is not made.
    pub(super) fn begin(
        &mut self,
        attempt: Attempt,
        exactly_once: bool,
        now: Timestamp,
    ) -> (Write, Record) {
        let checkpoint = self.plan.checkpoint();
        self.notes.exactly_once = exactly_once;
        self.plan.begin(attempt, now);
        (self.write(Then::Hold), checkpoint)
    }

    pub(super) fn hand_back(mut self, checkpoint: Record, now: Timestamp) -> Write {
        self.plan.take_back(checkpoint);
        self.has_more = true;
        self.release(now)
    }

    /// What the store must say of the handler's transaction for `ending` to be true.
    pub(super) fn completion(&self, ending: &Ending) -> Option<bool> {
        let succeeded = ending.kind == End::Done;
        (self.notes.exactly_once || !succeeded).then_some(succeeded)
    }

    pub(super) fn end(mut self, ending: Ending, took: Duration, now: Timestamp) -> Write {
        let completed = self.completion(&ending);
        if self.notes.exactly_once && ending.kind == End::Interrupted {
            self.plan.undo(ending, Some(took), now);
        } else {
            (self.notes).ended(self.plan.record().running(), ending.kind == End::Done);
            self.plan.end(ending, took, now);
        }
        let write = self.release(now);
        Write { completed, ..write }
    }

    pub(super) fn release(mut self, now: Timestamp) -> Write {
        // Observers hear only of rows that are final, and the next turn may be a year away.
        let open = self.plan.record().open.as_ref();
        if open.is_some_and(|run| run.outcome.is_trouble()) {
            self.plan.close_row();
        }
        // Whoever ends a pause wakes the schedule.
        let retry = (self.plan.pause.as_ref()).map_or(Duration::ZERO, |_| duration::DAY);
        let changes_over = self.is_former && former(&self.definition, self.plan.record()).is_none();
        let wake = (self.has_more || changes_over)
            .then_some(now)
            .or_else(|| self.plan.waking(now, retry));
        self.write(Then::Release(wake))
    }

    fn serve(&mut self, asked: Timestamp, order: &Order) -> Option<Attempt> {
        self.notes.serving = Some(asked);
        match order {
            Order::Now => {
                let mut attempt = self.plan.unscheduled(Trigger::Demand);
                (attempt.window, attempt.number) = (Window::new(asked, asked), 1);
                return Some(attempt);
            }
            Order::Retry => self.plan.serve(&Request::Retry, Vec::new()),
            Order::Withdrawn => return None,
            Order::Backfill { window, done } => {
                let earlier = self.notes.backfilled.filter(|(name, _)| *name == asked);
                let request = Request::Backfill {
                    window: earlier.map_or(*window, |(_, slot)| window.split_at(slot).1),
                    // `done` is all that it should pass over.
                    again: true,
                    name: asked.to_string(),
                };
                self.plan.serve(&request, done.clone());
            }
        }
        let attempt = self.plan.next_attempt();
        if attempt.is_none() {
            self.notes.close_request(false);
        }
        attempt
    }

    /// A write of its record, and of the rows that have become final.
    fn write(&mut self, then: Then) -> Write {
        let spec = self.plan.spec();
        let running = (self.plan.record().running()).map_or(Duration::ZERO, |_| spec.timeout);
        self.notes.leeway = spec.held_back().saturating_add(running).as_secs();
        let (record, notes) = (self.plan.record().clone(), self.notes);
        let rows = self.inherited.drain(..).chain(self.plan.take_rows());
        let history = rows.map(|Row { run, .. }| Past {
            id: run.id,
            at: run.started_at,
            failed: run.outcome.is_trouble(),
            run: Document::new(run),
        });
        Write {
            key: Arc::clone(&self.definition.key),
            claim: self.claim,
            version: self.version,
            completed: None,
            record: Some(Document::new(Progress { record, notes })),
            history: history.collect(),
            then,
        }
    }
}

/// Gives back, untouched, a schedule that this replica cannot read. A newer one may be able to.
pub(super) fn set_aside(stored: &Stored, claim: i64, now: Timestamp) -> Write {
    Write {
        key: Arc::clone(&stored.definition.key),
        claim,
        version: stored.version,
        completed: None,
        record: None,
        history: Vec::new(),
        then: Then::Release(Some(timestamp::add(now, ON_TIME))),
    }
}
