//! The handlers that are at work: each is a task, with a deadline.

use std::collections::HashMap;
use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use timewindow::{duration, timestamp};
use timewindow_store::schedules::Fence;
use tokio::sync::watch;
use tokio::task::{AbortHandle, Id, JoinError, JoinSet};
use tokio_util::sync::{CancellationToken, DropGuard};
use tracing::Instrument;

use super::context::Facts;
use super::handler::Handler;
use super::settings::Settings;
use super::turn::Turn;
use crate::{Attempt, End, Ending};

/// An error's text goes into the record, which every later run reads and writes.
const LONGEST_REASON: usize = 2000;

/// Its times are [steady](Settings::steady). Dropping it drops the runs.
pub(super) struct Runs {
    settings: Arc<Settings>,
    replica: i64,
    tasks: JoinSet<Result<(), String>>,
    running: HashMap<Id, Running>,
    /// No deadline is before this.
    earliest: Timestamp,
}

struct Running {
    turn: Box<Turn>,
    began: Timestamp,
    /// When it is cancelled or, once it has been, dropped.
    deadline: Timestamp,
    /// Why it was cancelled.
    cut: Option<Ending>,
    /// Dropped to cancel it, and so also what it has spawned and left behind.
    cancellation: Option<DropGuard>,
    task: AbortHandle,
    asleep: Option<watch::Receiver<Option<Timestamp>>>,
    /// A test's clock has stopped waiting for it.
    stuck: bool,
}

/// A run that is over.
pub(super) struct Ended {
    pub(super) turn: Box<Turn>,
    pub(super) ending: Ending,
    pub(super) took: Duration,
}

impl Runs {
    pub(super) fn new(settings: Arc<Settings>, replica: i64) -> Self {
        Self {
            settings,
            replica,
            tasks: JoinSet::new(),
            running: HashMap::new(),
            earliest: Timestamp::MAX,
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.running.is_empty()
    }

    pub(super) fn start(
        &mut self,
        handler: &Handler,
        turn: Box<Turn>,
        attempt: Attempt,
        began: Timestamp,
    ) {
        let is_simulated = self.settings.is_simulated();
        let (asleep, watched) = is_simulated.then(|| watch::channel(None)).unzip();
        let (replica, sequence) = (self.replica, turn.claim);
        let cancellation = CancellationToken::new();
        let facts = Facts {
            settings: Arc::clone(&self.settings),
            definition: Arc::clone(&turn.definition),
            timetable: Arc::clone(&turn.plan.spec().timetable),
            attempt,
            reach: turn.plan.reach(attempt),
            fence: Fence { replica, sequence },
            cancellation: cancellation.clone(),
            asleep,
        };
        let (key, slot) = (&*turn.definition.key, attempt.slot());
        let span = tracing::info_span!("run", key, %slot, attempt = attempt.number);
        let call = Arc::clone(&handler.call);
        let work = async move { call(facts).await.map_err(|error| explain(&*error)) };
        let task = self.tasks.spawn(work.instrument(span));
        let deadline = timestamp::add(began, turn.plan.spec().timeout);
        self.earliest = self.earliest.min(deadline);
        let running = Running {
            turn,
            began,
            deadline,
            cut: None,
            cancellation: Some(cancellation.drop_guard()),
            task,
            asleep: watched,
            stuck: false,
        };
        self.running.insert(running.task.id(), running);
    }

    /// A run that has ended already.
    pub(super) fn try_next(&mut self, now: Timestamp) -> Option<Ended> {
        let joined = self.tasks.try_join_next_with_id()?;
        self.take(joined, now)
    }

    /// The next run to end. Safe to cancel.
    pub(super) async fn next(&mut self) -> Option<Ended> {
        let joined = self.tasks.join_next_with_id().await?;
        self.take(joined, self.settings.steady())
    }

    /// When [`enforce`](Self::enforce) may next have something to do.
    pub(super) fn deadline(&self) -> Timestamp {
        self.earliest
    }

    /// Cancels the runs that have timed out, and drops those that have outstayed a cancellation.
    pub(super) fn enforce(&mut self, now: Timestamp) {
        if now < self.earliest {
            return;
        }
        let grace = timestamp::add(now, self.settings.term.beat());
        for run in self.running.values_mut().filter(|run| run.deadline <= now) {
            if run.cut.is_some() {
                run.abort();
            } else {
                let timeout = duration::format(run.turn.plan.spec().timeout);
                let reason = format!("it took longer than its timeout of {timeout}");
                run.cancel(Ending::new(End::TimedOut, reason), grace);
            }
        }
        let deadlines = self.running.values().map(|run| run.deadline);
        self.earliest = deadlines.min().unwrap_or(Timestamp::MAX);
    }

    pub(super) fn interrupt(&mut self, reason: &str, now: Timestamp) {
        let grace = timestamp::add(now, self.settings.term.beat());
        for run in self.running.values_mut().filter(|run| run.cut.is_none()) {
            run.cancel(Ending::new(End::Interrupted, reason), grace);
            self.earliest = self.earliest.min(grace);
        }
    }

    pub(super) fn abort(&mut self) {
        self.running.values_mut().for_each(Running::abort);
    }

    /// Under a test's clock: when the first run wakes, or `None` while one is at work.
    pub(super) fn asleep_until(&self, now: Timestamp) -> Option<Timestamp> {
        let mut runs = self.running.values();
        runs.try_fold(Timestamp::MAX, |first, run| {
            let until = run.asleep_until().filter(|&until| now < until);
            Some(first.min(until.or(run.stuck.then_some(Timestamp::MAX))?))
        })
    }

    /// Takes the runs that are not asleep for stuck, until they are cancelled.
    pub(super) fn stop_waiting(&mut self) {
        for run in self.running.values_mut() {
            run.stuck = run.asleep_until().is_none();
        }
    }

    fn take(
        &mut self,
        joined: Result<(Id, Result<(), String>), JoinError>,
        now: Timestamp,
    ) -> Option<Ended> {
        let (id, result) = joined.unwrap_or_else(|error| (error.id(), Err(explain(&error))));
        let run = self.running.remove(&id)?;
        if self.running.is_empty() {
            self.earliest = Timestamp::MAX;
        }
        // A handler that returns `Ok` because it was cancelled has not done its work.
        let ending = run.cut.unwrap_or_else(|| match result {
            Ok(()) => Ending::done(),
            Err(reason) => Ending::new(End::Failed, reason),
        });
        let (turn, took) = (run.turn, timestamp::age(run.began, now));
        Some(Ended { turn, ending, took })
    }
}

impl Running {
    fn asleep_until(&self) -> Option<Timestamp> {
        let until = self.asleep.as_ref().filter(|_| self.cut.is_none())?;
        *until.borrow()
    }

    fn cancel(&mut self, why: Ending, grace: Timestamp) {
        (self.cut, self.deadline, self.stuck) = (Some(why), grace, false);
        self.cancellation = None;
    }

    fn abort(&mut self) {
        (self.deadline, self.stuck) = (Timestamp::MAX, false);
        self.task.abort();
    }
}

/// An error with its causes.
fn explain(error: &(dyn Error + 'static)) -> String {
    let mut text = String::new();
    for cause in std::iter::successors(Some(error), |&error| error.source()) {
        let cause = cause.to_string();
        if !text.contains(&cause) {
            text += if text.is_empty() { "" } else { ": " };
            text += &cause;
        }
    }
    text[..text.floor_char_boundary(LONGEST_REASON)].to_owned()
}
