//! A turn for what an operator asked for, with its progress and verdict on record.

use std::sync::Arc;

use jiff::Timestamp;

use super::Turn;
use crate::{End, Job, Obstacle, Plan, Request, Served, Session, Verdict};

/// Carries out `request` in place of what `plan` owes, for as long as it `is_wanted`. Whoever reads
/// the state can follow it as [served](crate::State::served), under the name `asked`.
pub async fn serve<J: Job>(
    session: &Session,
    job: Arc<J>,
    mut plan: Plan,
    (asked, request): (Timestamp, &Request),
    is_wanted: impl Fn() -> bool,
) -> Turn<J> {
    take_up(&mut plan, asked, None);
    session.save(&mut plan);
    // Only the holder can know what is done, and only now.
    let applied = async { request.apply(session.flushed().await?, &mut plan).await }.await;
    let mut turn = Turn::new(job, plan);
    match applied {
        Ok(_) => {
            let admits = || is_wanted().then_some(()).ok_or(Obstacle::Stopping);
            turn = turn.take_while(session, admits).await;
        }
        Err(error) => turn.obstacle = Some(Obstacle::Store(error)),
    }
    let verdict = match (turn.failure(), &turn.obstacle) {
        (Some((ending, _)), _) if ending.kind == End::Interrupted => Verdict::Dropped,
        (Some((ending, _)), _) => Verdict::Failed(ending.reason.clone().unwrap_or_default()),
        (None, Some(Obstacle::Stopping | Obstacle::LeaseLost)) => Verdict::Dropped,
        (None, Some(obstacle)) => Verdict::Failed(obstacle.to_string()),
        (None, None) => Verdict::Done,
    };
    if let Some(served) = &mut turn.plan.record_mut().served {
        served.verdict = Some(verdict);
    }
    session.save(&mut turn.plan);
    // Work that is no longer wanted has not fallen short.
    turn.obstacle.take_if(|_| !is_wanted());
    turn
}

/// Drops a request that no holder has taken up. Its maker may have been killed; if not, it asks again.
pub(super) fn drop_request(session: &Session, plan: &mut Plan) {
    let (state, job) = (session.state(), &plan.spec().name);
    let request = state.controls(job).ok().and_then(|it| it.request);
    if let Some((asked, _)) = request.filter(|(asked, _)| state.served(job, *asked).is_none()) {
        take_up(plan, asked, Some(Verdict::Dropped));
    }
}

fn take_up(plan: &mut Plan, request: Timestamp, verdict: Option<Verdict>) {
    plan.record_mut().served = Some(Box::new(Served {
        request,
        runs: 0,
        verdict,
    }));
}
