//! A job that a watch keeps, and one turn of it.

use std::sync::Arc;

use jiff::Timestamp;
use timewindow_store::Error;

use super::{Turn, serve};
use crate::{CatchUp, Job, Plan, Session, Tick, Verdict};

/// A job that a [`Watch`](super::Watch) can keep. By default it needs no other, and does what its plan owes.
pub trait Recurring: Job + Sized {
    /// The jobs that go first, if they are running or due when it is. They must form no cycle.
    fn follows(&self) -> &[String] {
        &[]
    }

    /// Whether it is `old` under a new name. If that leaves during a turn, this one waits for the
    /// turn, and then takes over its record.
    fn replaces(&self, old: &Self) -> bool {
        self.spec().formerly.as_ref() == Some(&old.spec().name)
    }

    /// Does what is due.
    fn take(turn: Turn<Self>, session: &Session) -> impl Future<Output = (Turn<Self>, Again)> {
        async { (turn.take(session, None).await, Again::default()) }
    }
}

/// When a job needs its next turn, besides those that its plan calls for.
#[derive(Clone, Copy, Debug, Default)]
pub struct Again {
    /// At this time.
    pub at: Option<Timestamp>,
    /// After a turn of any job that it [follows](Recurring::follows).
    pub is_blocked: bool,
}

/// One job's turn at `tick`: what an operator has asked for, or else what is due.
pub(super) async fn take_turn<J: Recurring>(
    session: &Session,
    job: Arc<J>,
    planned: Option<Box<Plan>>,
    tick: Tick,
) -> Result<(Turn<J>, Again), Error> {
    let spec = job.spec();
    let mut plan = match planned {
        Some(plan) => *plan,
        None => session.replan(spec, &tick).await?,
    };
    let controls = session.state().controls(&spec.name)?;
    let mut taken_up = None;
    if let Some(served) = &mut plan.record_mut().served {
        // If an earlier holder left it unfinished, whoever still waits for it can ask again.
        served.verdict.get_or_insert(Verdict::Dropped);
        taken_up = Some(served.request);
    }
    session.save(&mut plan);
    let at_once = Again {
        at: Some(tick.clock),
        is_blocked: false,
    };
    let request = controls.request(tick.clock);
    if let Some(request) = request.filter(|(asked, _)| Some(*asked) != taken_up) {
        // It gives way to a firing that cannot wait, and its maker then asks for the rest.
        let urgent = (spec.next_due(tick.now)).filter(|_| spec.catch_up == CatchUp::None);
        let is_wanted = || {
            let latest = session.state().controls(&spec.name);
            latest.is_ok_and(|latest| latest.request == controls.request)
                && urgent.is_none_or(|due| session.clock().now() < due)
        };
        // Boxed, so that every other turn stays small.
        let turn = Box::pin(serve(session, Arc::clone(&job), plan, request, is_wanted)).await;
        return Ok((turn, at_once));
    }
    let (turn, again) = J::take(Turn::new(Arc::clone(&job), plan), session).await;
    let has_news = session.state().controls(&spec.name)? != controls;
    Ok((turn, if has_news { at_once } else { again }))
}
