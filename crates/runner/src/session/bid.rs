//! Coming by the lease. One who has only borrowed it is asked to give way, since due work comes first.

use std::time::Duration;

use timewindow_store::{Acquired, Error, Life, Store};
use tokio::time::{Instant, sleep};

use super::Options;
use crate::control::Key;

/// How often a borrower is asked.
const ASK_EVERY: Duration = Duration::from_millis(250);

pub(super) async fn for_lease(store: &Store, options: &Options) -> Result<Acquired, Error> {
    let (clock, began) = (&options.clock, Instant::now());
    if options.borrows {
        return store.borrow(clock.now(), options.worst_case).await;
    }
    let mut left = options.patience;
    loop {
        let answer = if options.visits {
            store.visit(clock.now(), options.worst_case, left).await
        } else {
            store.acquire(clock.now(), options.worst_case, left).await
        };
        let holder = match answer? {
            Acquired::Held(holder) if holder.is_borrower() => holder,
            answer => return Ok(answer),
        };
        if !holder.is_visitor() {
            (store.control(&Key::Wanted.text(), Some(&clock.now()))).await?;
        }
        if holder.life == Life::Overdue || options.patience <= began.elapsed() {
            return Ok(Acquired::Held(holder));
        } else if left == options.patience && !holder.is_visitor() {
            let who = &holder.description;
            tracing::info!("the lease is held by {who}; waiting for its run to end");
        }
        let soon = holder.is_visitor().then(|| store.bid_pause() / 100);
        sleep(soon.unwrap_or(ASK_EVERY)).await;
        left = options.patience.saturating_sub(began.elapsed());
    }
}
