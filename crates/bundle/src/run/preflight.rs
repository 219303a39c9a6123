//! The three store steps before the first admission, under one deadline.

use std::time::Duration;

use timewindow::{Budget, duration, headroom};
use timewindow_process::Stopper;
use timewindow_store::{Acquired, Error, Holder, Lease, Location, Store};
use tokio::time::Instant;

use super::clock::{Clock, reach};
use crate::config::Config;
use crate::state::{self, State};

/// What keeps a tick from its work, or from recording it.
#[derive(Debug)]
pub(super) enum Obstacle {
    Held(Holder),
    Store(String),
    Signal(i32),
}

/// Connects, takes the lease and reads. The lease is left in `lease` even if the read fails, since
/// it must be given back.
pub(super) async fn preflight(
    config: &Config,
    location: &Location,
    clock: &Clock,
    stopper: &Stopper,
    lease: &mut Option<Lease>,
) -> Result<State, Obstacle> {
    let steps = async {
        let store = Store::open(location, state::scope(config), config.store_timeout).await?;
        let at = clock.moment();
        match store
            .acquire(
                at.now,
                Some(worst_case(config).saturating_sub(at.elapsed)),
                Duration::ZERO,
            )
            .await?
        {
            Acquired::Won(won) => *lease = Some(won),
            Acquired::Held(holder) => return Err(Obstacle::Held(holder)),
        }
        Ok(State::read(config, &store).await?)
    };
    let late = || {
        Obstacle::Store(format!(
            "start-up and the store took over the headroom of {}; raise `store_timeout` if this is usual",
            duration::format(headroom(config.store_timeout))
        ))
    };
    let state = tokio::select! {
        biased;
        signal = stopper.stopped() => Err(Obstacle::Signal(signal.as_raw())),
        state = steps => state,
        () = reach(clock.headroom_end()) => Err(late()),
    }?;
    // A timer cannot interrupt a process that is paused or busy.
    if clock.headroom_end().is_some_and(|end| end < Instant::now()) {
        Err(late())
    } else {
        Ok(state)
    }
}

/// How long this tick can last. Without a budget, that is every section timing out in turn.
fn worst_case(config: &Config) -> Duration {
    let budget = config.plan.budget.unwrap_or_else(|| {
        let runs = config
            .plan
            .sections
            .iter()
            .filter(|section| section.enabled);
        let runs = runs.map(|section| section.timeout.saturating_add(config.kill_grace));
        let limit = runs.fold(headroom(config.store_timeout), Duration::saturating_add);
        Budget::new(limit).with_store_timeout(config.store_timeout)
    });
    budget.worst_case()
}

impl From<Error> for Obstacle {
    fn from(error: Error) -> Self {
        Self::Store(error.to_string())
    }
}
