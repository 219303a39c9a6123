//! Where dispatch's state is, and what it goes by when that has no record of a route.

use std::collections::HashMap;

use jiff::Timestamp;
use serde::Deserialize;
use timewindow::{Boundary, Window, duration, timestamp};
use timewindow_cli::{Failure, Jobs};
use timewindow_github as github;
use timewindow_http::Client;
use timewindow_output::{env, secrets};
use timewindow_runner::{
    Attempts, Hint, LastError, Loss, Migrated, Outcome, Plan, Record, Source, State, Tick,
};

use crate::TOOL;
use crate::config::{Config, Origin, Route};

const CRON_SINCE: &str = "CRON_SINCE";
const OWN_URLS: &str = "own-urls";

/// The routes as the engine's jobs. Each origin has its own state, so that staging's tick neither
/// moves production's cursors nor stands in for its tick.
pub(crate) fn jobs<'a>(config: &'a Config, origin: Option<&Origin>) -> Result<Jobs<'a>, Failure> {
    let former = std::sync::OnceLock::new();
    Ok(Jobs {
        tick_verb: "",
        has_action: true,
        specs: config.specs(),
        location: config.common.state.locate()?,
        // Without one it is still a target, so that adding a base URL leaves no firing unaccounted for.
        target: Some(origin.map_or_else(|| OWN_URLS.to_owned(), Origin::to_string)),
        period: config.tick,
        store_timeout: config.store_timeout,
        migrate: Box::new(move |key, records| {
            let by_key = || config.routes.iter().map(|route| (&*route.key, &**route));
            let route = former
                .get_or_init(|| HashMap::<_, _>::from_iter(by_key()))
                .get(key);
            // A watch kept a record of its own, whose key is not a path.
            let old = key
                .starts_with('/')
                .then(|| records.get::<Format1>(key))
                .transpose()?;
            Ok(old.flatten().map(|old| old.migrate(key, route.copied())))
        }),
        ..Jobs::new(TOOL, "route", &config.common)
    })
}

/// A route's record in format 1.
#[derive(Deserialize)]
struct Format1 {
    cursor: Timestamp,
    attempts: Option<Attempts>,
    last_call: Option<Timestamp>,
    last_success: Option<Timestamp>,
    last_error: Option<LastError>,
}

impl Format1 {
    fn migrate(self, key: &str, route: Option<&Route>) -> Migrated {
        let mut record = Record::new(self.cursor);
        let failure = (self.last_error.as_ref()).filter(|error| self.last_success < Some(error.at));
        record.failures = failure.is_some().into();
        // Only the message told of a firing that was given up.
        let given_up = failure.filter(|error| error.message.starts_with("given up"));
        let slot = given_up.zip(route).and_then(|(error, route)| {
            let cap = route.spec.longest_delay();
            (route.spec.timetable).last_own(Window::ending_at(error.at.min(self.cursor), cap))
        });
        record.lost.extend(slot.map(|slot| Loss {
            window: Window::only(slot),
            firings: 1,
            outcome: Outcome::Failed,
            row: 0,
        }));
        (record.attempts, record.last_start) = (self.attempts, self.last_call);
        record.last_success = self.last_success;
        record.last_error = self.last_error.map(|error| LastError {
            message: secrets::redact(&error.message).into_owned(),
            ..error
        });
        Migrated {
            name: route.map_or_else(
                || crate::config::mask(key),
                |route| route.plain_name().to_owned(),
            ),
            record,
            note: None,
        }
    }
}

/// Which sources of hints could matter to a tick on `state`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Gap {
    None,
    /// Ticks are on record, and some route is not.
    Route,
    /// With up to when nothing was owed at another base URL, if that is on record.
    Everything(Option<Timestamp>),
}

pub(crate) struct Hinted {
    pub(crate) tick: Tick,
    /// Neither the state nor any source could say whether ticks came before.
    pub(crate) is_blind: bool,
}

impl Gap {
    pub(crate) fn of(config: &Config, state: &State) -> Self {
        let is_known = |route: &std::sync::Arc<Route>| {
            let mut names = route.spec.formerly.iter().chain([&route.spec.name]);
            names.any(|name| state.record(name).is_some())
        };
        match (config.routes.iter().all(is_known), state.jobs().next()) {
            (true, _) => Self::None,
            (false, Some(_)) => Self::Route,
            (false, None) => Self::Everything(state.elsewhere),
        }
    }

    /// `tick` with a hint, from the first source that answers. One that cannot be had is explained,
    /// and never stops the tick.
    pub(crate) async fn fill(self, mut tick: Tick, client: &Client) -> Hinted {
        let usable = |source: &str, at| {
            let refused = |error: &_| tracing::warn!("{source} is ignored: {error}");
            Boundary::hint(at, tick.now)
                .inspect_err(refused)
                .ok()
                .map(Boundary::at)
        };
        if self == Self::None || tick.replay.is_some() {
            return Hinted {
                tick,
                is_blind: false,
            };
        }
        match env::var(CRON_SINCE).map(|text| timestamp::parse(&text)) {
            Some(Ok(at)) => {
                tick.hint = usable(CRON_SINCE, at)
                    .map(|at| Hint::new(Source::Outside("cron_since"), at, at))
            }
            Some(Err(error)) => tracing::warn!("{CRON_SINCE} is ignored: {error}"),
            None => {}
        }
        let mut is_blind = matches!(self, Self::Everything(_)) && tick.hint.is_none();
        if let Some(token) = github::token().filter(|_| is_blind) {
            let runs = github::previous_runs(client, &token).await;
            is_blind &= runs.error.is_some() && runs.completed.is_none();
            match (runs.error, runs.successful) {
                (Some(error), _) => {
                    tracing::warn!("the look-up of the previous run failed: {error}")
                }
                (None, None) => {
                    tracing::info!("this workflow has no earlier scheduled run")
                }
                (None, Some(_)) => {}
            }
            let green = runs
                .successful
                .and_then(|at| usable("the previous successful run", at));
            let last = runs
                .completed
                .and_then(|at| usable("the previous completed run", at));
            // A red run may have made a firing, or have left it owed. Only the last run's are doubted,
            // or where no state is kept, one doubt would turn every later run red.
            tick.hint = last.or(green).map(|last| Hint {
                source: Source::Outside("github"),
                done: green.unwrap_or(tick.now),
                doubtful: Window::new(
                    green.max(runs.completed_before).unwrap_or(last).min(last),
                    last,
                ),
            });
            // A manual tick may since have made a firing there.
            if let (Self::Everything(Some(elsewhere)), Some(hint)) = (self, &mut tick.hint) {
                let since = hint.doubtful.since().min(elsewhere);
                *hint = Hint::new(Source::OtherTarget, since, tick.now);
            }
        }
        Hinted { tick, is_blind }
    }
}

/// Logs the widest window that no cursor gave.
pub(crate) fn explain(plans: &[Plan], tick: &Tick) {
    let mut uncursored = plans.iter().filter(|plan| plan.source != Source::Cursor);
    let Some(widest) = uncursored.clone().min_by_key(|plan| plan.window.since()) else {
        return;
    };
    let (since, source) = (widest.window.since(), widest.source);
    let note = match (source, tick.hint) {
        (Source::Floor, _) => ", as no earlier tick is on record",
        (_, Some(hint)) if since < hint.done => ", widened to one tick",
        _ if uncursored.any(|plan| plan.clamped) => ", clamped to each route's cap",
        _ => "",
    };
    let length = duration::approximate(widest.window.length());
    tracing::info!("looking back {length}, to {since:.0} ({source}{note})");
}
