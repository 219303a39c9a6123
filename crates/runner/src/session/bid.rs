//! Coming by the lease. One who has only borrowed it is asked to give way, since due work comes first.

use std::time::Duration;

use timewindow_store::{Acquired, Error, Life, Store};
use tokio::time::{Instant, sleep};

use super::Options;
use crate::control::Key;

/// How often a borrower is asked.
pub(super) const ASK_EVERY: Duration = Duration::from_millis(250);

pub(super) async fn for_lease(store: &Store, options: &Options) -> Result<Acquired, Error> {
    let (clock, began) = (&options.clock, Instant::now());
    if options.borrows {
        return store.borrow(clock.now(), options.worst_case).await;
    }
    let mut left = options.patience;
    loop {
        let holder = match store.acquire(clock.now(), options.worst_case, left).await? {
            Acquired::Held(holder) if holder.is_borrower() => holder,
            answer => return Ok(answer),
        };
        store
            .control(&Key::Wanted.text(), Some(&clock.now()))
            .await?;
        if holder.life == Life::Overdue || options.patience <= began.elapsed() {
            return Ok(Acquired::Held(holder));
        } else if left == options.patience {
            let who = holder.description;
            tracing::info!("the lease is held by {who}; waiting for its run to end");
        }
        sleep(ASK_EVERY).await;
        left = options.patience.saturating_sub(began.elapsed());
    }
}
