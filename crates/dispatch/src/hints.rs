//! Finding a boundary for routes that have no cursor. No failure here fails the tick.

use jiff::Timestamp;
use timewindow::{Boundary, timestamp};
use timewindow_cli::env;
use timewindow_http::Client;

use crate::github;
use crate::plan::Hints;

const CRON_SINCE: &str = "CRON_SINCE";

/// Asks each source in turn until one answers, and says why any that is on offer does not.
pub(crate) async fn gather(client: &Client, now: Timestamp) -> Hints {
    let mut hints = Hints::default();
    if let Some(text) = env::var(CRON_SINCE) {
        match timestamp::parse(&text) {
            Ok(at) => hints.cron_since = usable(CRON_SINCE, at, now),
            Err(error) => tracing::warn!("{CRON_SINCE} is ignored: {error}"),
        }
    }
    if hints.cron_since.is_none()
        && let Some(token) = github::token()
    {
        let runs = github::previous_runs(client, &token).await;
        match (runs.error, runs.successful) {
            (Some(error), _) => tracing::warn!("the look-up of the previous run failed: {error}"),
            (None, None) => tracing::info!("this workflow has no earlier successful scheduled run"),
            (None, Some(_)) => {}
        }
        hints.successful_run = runs
            .successful
            .and_then(|at| usable("the previous successful run", at, now));
        hints.completed_run = runs
            .completed
            .and_then(|at| usable("the previous completed run", at, now));
    }
    hints
}

/// Whether any source was set up, even if it has nothing to say this time.
pub(crate) fn on_offer() -> bool {
    env::var(CRON_SINCE).is_some() || github::token().is_some()
}

fn usable(source: &str, at: Timestamp, now: Timestamp) -> Option<Boundary> {
    Boundary::hint(at, now)
        .inspect_err(|error| tracing::warn!("{source} is ignored: {error}"))
        .ok()
}
