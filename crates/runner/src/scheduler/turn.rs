//! One job's turn: its plan's attempts in order, each begun, run and ended.

use std::sync::Arc;
use std::time::Duration;

use timewindow::Budget;
use tokio::time::Instant;

use crate::{End, Ending, Job, Obstacle, Plan, Session};

/// What bounds the work of a tick.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The most jobs that run at once.
    pub concurrency: usize,
    /// A run starts only if its timeout fits what is left of this, counted from that instant.
    pub budget: Option<(Budget, Instant)>,
}

/// What became of one job on one tick.
#[derive(Debug)]
pub struct Turn<J: Job> {
    /// The job.
    pub job: Arc<J>,
    /// Its plan, as far as it was carried out.
    pub plan: Plan,
    /// Each run that was made, in order. Their output is in the history.
    pub runs: Vec<(Ending, J::Detail)>,
    /// How long they took.
    pub took: Duration,
    /// What kept the next from starting.
    pub obstacle: Option<Obstacle>,
}

impl<J: Job> Turn<J> {
    /// A turn on which nothing has been run.
    pub fn new(job: Arc<J>, plan: Plan) -> Self {
        Self {
            job,
            plan,
            runs: Vec::new(),
            took: Duration::ZERO,
            obstacle: None,
        }
    }

    /// The last of its runs that did not succeed.
    pub fn failure(&self) -> Option<&(Ending, J::Detail)> {
        self.runs
            .iter()
            .rfind(|(ending, _)| ending.kind != End::Done)
    }

    /// Whether all that was due was done, or is on record as not wanted.
    pub fn is_green(&self) -> bool {
        let excused = matches!(self.obstacle, None | Some(Obstacle::Paused));
        excused && self.failure().is_none() && self.plan.tally().lost == 0
    }

    /// Makes the plan's attempts, until none is left or one cannot start.
    pub(super) async fn take(self, session: &Session, budget: Option<(Budget, Instant)>) -> Self {
        let timeout = self.plan.spec().timeout;
        let fits = || match budget {
            Some((budget, start)) if !budget.admits(start.elapsed(), timeout) => {
                let left = budget.remaining(start.elapsed());
                Err(Obstacle::NoTime { timeout, left })
            }
            _ => Ok(()),
        };
        self.take_while(session, fits).await
    }

    /// Likewise, while `admits` lets them.
    pub(super) async fn take_while(
        mut self,
        session: &Session,
        admits: impl Fn() -> Result<(), Obstacle>,
    ) -> Self {
        let began = Instant::now();
        while let Some(attempt) = self.plan.next_attempt() {
            let started = match session.begin(&mut self.plan, attempt, &admits).await {
                Ok(started) => started,
                Err(obstacle) => {
                    self.obstacle = Some(obstacle);
                    break;
                }
            };
            let (mut ending, detail) = self.job.run(&started).await;
            let output = ending.output.take();
            self.runs.push((ending.clone(), detail));
            session.end(&mut self.plan, started, Ending { output, ..ending });
        }
        self.took = began.elapsed();
        self
    }
}
