//! One tick: every job that has something due gets its turn, and then it is over.

use std::sync::Arc;

use jiff::Timestamp;

use super::{Limits, Turn, Work, drive};
use crate::{Job, Plan, Session};

/// Carries out `plans`, one for each of `jobs`. Each turn is handed to `ended` with its job's place,
/// as soon as it is over.
pub async fn tick<J: Job>(
    session: &Session,
    jobs: &[Arc<J>],
    plans: Vec<Plan>,
    limits: Limits,
    mut ended: impl FnMut(usize, Turn<J>),
) {
    // Plans are large, so they wait where they are, and only their places are sorted.
    let mut plans = Vec::from_iter(plans.into_iter().map(Some));
    let mut due = Vec::new();
    for (place, (job, plan)) in jobs.iter().zip(&mut plans).enumerate() {
        if let Some(idle) = plan.take_if(|plan| plan.next_attempt().is_none()) {
            ended(place, Turn::new(Arc::clone(job), idle));
        }
        due.extend(plan.as_ref().map(|plan| (plan.record().turn(), place)));
    }
    due.sort_unstable_by(|a, b| b.cmp(a));
    let mut queue = Queue {
        session,
        limits,
        jobs,
        plans,
        due: due.into_iter().map(|(_, place)| place).collect(),
        ended,
    };
    drive(&mut queue, session.clock(), session.stop()).await;
}

struct Queue<'a, J: Job, F> {
    session: &'a Session,
    limits: Limits,
    jobs: &'a [Arc<J>],
    plans: Vec<Option<Plan>>,
    /// The last goes next.
    due: Vec<usize>,
    ended: F,
}

impl<'a, J: Job, F: FnMut(usize, Turn<J>)> Work for Queue<'a, J, F> {
    type Done = (usize, Turn<J>);

    fn limit(&self) -> usize {
        self.limits.concurrency
    }

    fn next(&mut self, _: Timestamp) -> Option<impl Future<Output = Self::Done> + use<'a, J, F>> {
        let (session, limits, place) = (self.session, self.limits, self.due.pop()?);
        let turn = Turn::new(Arc::clone(&self.jobs[place]), self.plans[place].take()?);
        Some(async move { (place, turn.take(session, limits.budget).await) })
    }

    fn finish(&mut self, (place, turn): Self::Done, _: Timestamp) {
        (self.ended)(place, turn);
    }
}
