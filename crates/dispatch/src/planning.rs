//! Feeding the planner: the cursors, and hints from outside for routes that have none.
//!
//! A hint that cannot be had is explained, and never fails the tick.

use jiff::Timestamp;
use timewindow::{Boundary, duration, timestamp};
use timewindow_cli::env;
use timewindow_http::Client;

use crate::config::Config;
use crate::github;
use crate::plan::{Hints, Plan, Source, Tick};
use crate::state::Stored;

const CRON_SINCE: &str = "CRON_SINCE";

/// Judges every route, and says where the boundary came from if not from the cursors.
pub(crate) async fn plan_all<'a>(
    config: &'a Config,
    mut stored: Stored,
    mut tick: Tick,
    client: &Client,
) -> Vec<Plan<'a>> {
    stored.discard_future(config, &tick);
    if stored.lacks_a_cursor() && tick.replay.is_none() {
        tick.hints = gather_hints(client, tick.now).await;
    }
    let routes = config.routes.iter().zip(stored.records);
    let plans =
        Vec::from_iter(routes.map(|(route, record)| Plan::new(&route.rules, record, &tick)));
    explain(&plans, &tick);
    plans
}

/// Whether any source of hints was set up, even if it has nothing to say this time.
pub(crate) fn has_hint_source() -> bool {
    env::var(CRON_SINCE).is_some() || github::token().is_some()
}

/// Asks each source in turn until one answers, and says why any that is on offer does not.
async fn gather_hints(client: &Client, now: Timestamp) -> Hints {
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

fn usable(source: &str, at: Timestamp, now: Timestamp) -> Option<Boundary> {
    Boundary::hint(at, now)
        .inspect_err(|error| tracing::warn!("{source} is ignored: {error}"))
        .ok()
}

/// Logs the widest window that no cursor gave.
fn explain(plans: &[Plan], tick: &Tick) {
    let mut uncursored = plans.iter().filter(|plan| plan.source != Source::Cursor);
    let Some(widest) = uncursored.clone().min_by_key(|plan| plan.window.since()) else {
        return;
    };
    let since = widest.window.since();
    let note = match (widest.source, tick.hints.cron_since) {
        (Source::Floor, _) => ", for want of a cursor",
        (Source::CronSince, Some(hint)) if since < hint.at() => ", widened to one tick",
        _ if uncursored.any(|plan| plan.clamped) => ", clamped to each route's cap",
        _ => "",
    };
    let length = duration::approximate(widest.window.length());
    tracing::info!(
        "looking back {length}, to {since:.0} ({}{note})",
        widest.source
    );
}
