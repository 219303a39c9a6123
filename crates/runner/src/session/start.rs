//! Start, then work: a run is durable before it begins.

use std::time::Duration;

use jiff::Timestamp;
use timewindow::duration::approximate;
use timewindow_store::Error;
use tokio::time::Instant;

use super::Session;
use crate::plan::Reach;
use crate::{Attempt, Ending, Event, Hold, Plan, Stop, Timetable};

/// Proof that a run's start is on record. Only [`Session::begin`] makes one, and a job cannot be run
/// without it.
#[derive(Debug)]
#[must_use = "a run that is never ended is taken for interrupted"]
#[non_exhaustive]
pub struct Started {
    /// The run's id in its job's history.
    pub id: u64,
    /// What it is for.
    pub attempt: Attempt,
    /// When it should end early.
    pub stop: Stop,
    /// The name that the job had before its present one, unless another has taken it since.
    pub formerly: Option<String>,
    reach: Reach,
    began: Instant,
}

impl Started {
    /// The slot before the first that this run answers for, so that the stretches from there to
    /// each successful run's slot leave no gap. With no earlier firing, it is where its window starts.
    pub fn previous_slot(&self, timetable: &Timetable) -> Timestamp {
        self.reach.previous_slot(timetable)
    }
}

/// Why a run was not started. What it would have done stays owed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Obstacle {
    /// The session is stopping.
    #[error("the runner is stopping")]
    Stopping,
    /// Another runner may have the work by now.
    #[error("the lease was lost")]
    LeaseLost,
    /// Its start could not be recorded.
    #[error(transparent)]
    Store(Error),
    /// The job is paused.
    #[error("it is paused")]
    Paused,
    /// Its last attempt failed too recently.
    #[error("it is backing off for another {}", approximate(*.0))]
    Backoff(Duration),
    /// It could outlast the budget.
    #[error("its timeout of {} does not fit the {} left of the budget", approximate(*.timeout), approximate(*.left))]
    NoTime {
        /// What it may take.
        timeout: Duration,
        /// What there is.
        left: Duration,
    },
}

impl Session {
    /// Uses up `attempt` and makes that durable, unless something stands in its way. `admits` is the
    /// caller's own condition; like the others, it is asked before the write and again after it.
    ///
    /// # Errors
    /// With what stands in the way. The attempt is then not used.
    pub async fn begin(
        &self,
        plan: &mut Plan,
        attempt: Attempt,
        admits: impl Fn() -> Result<(), Obstacle>,
    ) -> Result<Started, Obstacle> {
        let clock = self.clock().now();
        match plan.hold(attempt, clock) {
            Some(Hold::Paused) => return Err(Obstacle::Paused),
            Some(Hold::Backoff { left }) => return Err(Obstacle::Backoff(left)),
            None => self.may_start(plan, clock).and_then(|()| admits())?,
        }
        let checkpoint = plan.checkpoint();
        plan.begin(attempt, clock);
        self.save(plan);
        if let Some(lease) = &self.lease {
            // Lets the other jobs that are ready queue their starts, to share the one write.
            tokio::task::yield_now().await;
            if self.fault().is_none()
                && let Err(error) = lease.flush().await
            {
                self.fault().replace(error);
            }
        }
        // The write took time, and may have found the lease gone or the job paused.
        if let Err(obstacle) = self.may_start(plan, clock).and_then(|()| admits()) {
            plan.take_back(checkpoint);
            self.save(plan);
            return Err(obstacle);
        }
        if let Some(run) = plan.record().running() {
            let job = &plan.spec().name;
            self.tell(Event::Started { job, run });
        }
        Ok(Started {
            id: plan.record().rows,
            attempt,
            stop: self.stop().clone(),
            formerly: self.state().formerly(&plan.spec().name).map(str::to_owned),
            reach: plan.reach(attempt),
            began: Instant::now(),
        })
    }

    /// Records how a run ended, and its row of history, in one batch.
    pub fn end(&self, plan: &mut Plan, started: Started, ending: Ending) {
        plan.end(ending, started.began.elapsed(), self.clock().now());
        self.save(plan);
    }

    fn may_start(&self, plan: &Plan, clock: Timestamp) -> Result<(), Obstacle> {
        if self.stop().draining().is_cancelled() {
            return Err(Obstacle::Stopping);
        } else if !self.is_held() {
            return Err(Obstacle::LeaseLost);
        } else if let Some(fault) = self
            .fault()
            .clone()
            .filter(|_| !self.options.runs_unrecorded)
        {
            return Err(Obstacle::Store(fault));
        }
        let controls = self.state().controls(&plan.spec().name);
        match controls.map_err(Obstacle::Store)?.pause(clock) {
            Some(_) => Err(Obstacle::Paused),
            None => Ok(()),
        }
    }
}
