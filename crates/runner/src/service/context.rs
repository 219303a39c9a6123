//! What a handler is told of its run.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use timewindow::{Window, timestamp};
use timewindow_store::schedules::{Definition, Fence};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::settings::{Command, Settings};
use crate::plan::Reach;
use crate::{Attempt, Timetable, Trigger};

/// One run of a schedule whose payload is a `P`.
pub struct Context<P = ()> {
    /// What the schedule was [set](crate::Scheduler::set) with.
    pub payload: P,
    pub(super) facts: Facts,
}

pub(super) struct Facts {
    pub(super) settings: Arc<Settings>,
    pub(super) definition: Arc<Definition>,
    pub(super) timetable: Arc<Timetable>,
    pub(super) attempt: Attempt,
    pub(super) reach: Reach,
    pub(super) fence: Fence,
    pub(super) cancellation: CancellationToken,
    /// Under a test's clock: until when the run sleeps.
    pub(super) asleep: Option<watch::Sender<Option<Timestamp>>>,
}

/// The run was asked to end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the run was cancelled")]
pub struct Cancelled;

impl<P> Context<P> {
    /// Its schedule's key.
    pub fn key(&self) -> &str {
        &self.facts.definition.key
    }

    /// The firing that it is for, without jitter; for a run on demand, when that was asked for.
    pub fn slot(&self) -> Timestamp {
        self.facts.attempt.slot()
    }

    /// The time that it answers for, up to its slot. It starts at the firing before those that it
    /// covers, so a schedule's windows adjoin. Under [`CatchUp::Once`](crate::CatchUp::Once) it also
    /// takes in what failed, expired or was paused since the last success. That of a run on demand
    /// is empty, so it makes up for no loss.
    pub fn window(&self) -> Window {
        let since = match self.trigger() {
            Trigger::Demand => self.slot(),
            _ => self.facts.reach.previous_slot(&self.facts.timetable),
        };
        Window::new(since, self.slot())
    }

    /// Which attempt at its slot it is, from 1.
    pub fn attempt(&self) -> u32 {
        self.facts.attempt.number
    }

    /// Why it is made.
    pub fn trigger(&self) -> Trigger {
        self.facts.attempt.trigger
    }

    /// The key and the slot: the same for each attempt, on any replica. Give it to an API that
    /// drops repeats.
    pub fn idempotency_key(&self) -> String {
        format!("{}@{}", self.key(), self.slot())
    }

    /// The argument of `SELECT timewindow.complete_run($1)`, which completes this run in a
    /// transaction of the handler's own. See [`Handler::exactly_once`](crate::Handler::exactly_once).
    /// It is empty on any store but PostgreSQL.
    pub fn ticket(&self) -> String {
        let (store, fence) = (&self.facts.settings.store, self.facts.fence);
        store.ticket(self.key(), fence).unwrap_or_default()
    }

    /// Cancelled at the timeout, at a shutdown's deadline, and when another replica may be about to
    /// take over. The handler's future is dropped a tenth of a term later. It is also cancelled once
    /// the run is over, so a task or a thread that the handler has spawned should watch it.
    pub fn cancellation(&self) -> &CancellationToken {
        &self.facts.cancellation
    }

    /// Waits on the scheduler's clock, so that a [`TestClock`](crate::TestClock) drives it.
    ///
    /// # Errors
    /// As soon as the run is cancelled.
    pub fn sleep(&self, length: Duration) -> impl Future<Output = Result<(), Cancelled>> + Send {
        let facts = &self.facts;
        async move {
            let slept = facts.cancellation.run_until_cancelled(facts.sleep(length));
            slept.await.ok_or(Cancelled)
        }
    }
}

impl Facts {
    async fn sleep(&self, length: Duration) {
        let Some(asleep) = &self.asleep else {
            return tokio::time::sleep(length).await;
        };
        let until = timestamp::add(self.settings.clock.now(), length);
        let _awake = Awake(asleep);
        asleep.send_replace(Some(until));
        self.settings.send(Command::Look);
        self.settings.clock.sleep_until(until).await;
    }
}

/// Marks the end of a sleep, also of one that is dropped.
struct Awake<'a>(&'a watch::Sender<Option<Timestamp>>);

impl Drop for Awake<'_> {
    fn drop(&mut self) {
        self.0.send_replace(None);
    }
}

impl<P> fmt::Debug for Context<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_tuple("Context").field(&self.idempotency_key())).finish()
    }
}
