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
    let mut due = Vec::new();
    for (place, (job, plan)) in jobs.iter().zip(plans).enumerate() {
        let turn = Turn::new(Arc::clone(job), plan);
        match turn.plan.next_attempt() {
            Some(_) => due.push((place, Box::new(turn))),
            None => ended(place, turn),
        }
    }
    due.sort_by_key(|(_, turn)| turn.plan.record().turn());
    let mut queue = Queue {
        session,
        limits,
        due: due.into_iter(),
        ended,
    };
    drive(&mut queue, session.clock(), session.stop()).await;
}

struct Queue<'a, J: Job, F> {
    session: &'a Session,
    limits: Limits,
    due: std::vec::IntoIter<(usize, Box<Turn<J>>)>,
    ended: F,
}

impl<'a, J: Job, F: FnMut(usize, Turn<J>)> Work for Queue<'a, J, F> {
    type Done = (usize, Turn<J>);

    fn limit(&self) -> usize {
        self.limits.concurrency
    }

    fn next(&mut self, _: Timestamp) -> Option<impl Future<Output = Self::Done> + use<'a, J, F>> {
        let (session, limits, (place, turn)) = (self.session, self.limits, self.due.next()?);
        Some(async move { (place, turn.take(session, limits.budget).await) })
    }

    fn finish(&mut self, (place, turn): Self::Done, _: Timestamp) {
        (self.ended)(place, turn);
    }
}
