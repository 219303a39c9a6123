//! Telling people, programs and monitors how a tick went.

use jiff::Timestamp;
use serde::Serialize;
use timewindow_cli::console::{self, Grid, Tone};
use timewindow_cli::{Exit, Metrics, env};

use crate::config::Config;
use crate::outcome::{Outcome, Status};

/// A tick's report: every route, in the config's order.
#[derive(Debug)]
pub(crate) struct Report<'a> {
    pub(crate) at: Timestamp,
    pub(crate) routes: Vec<Outcome<'a>>,
    /// What fails the tick as a whole, whatever its routes did.
    pub(crate) errors: Vec<String>,
}

/// Prints each route's line as its result arrives.
pub(crate) struct Printer {
    width: usize,
    annotate: bool,
}

#[derive(Serialize)]
struct Document<'a> {
    ok: bool,
    at: Timestamp,
    errors: &'a [String],
    routes: &'a [Outcome<'a>],
}

impl<'a> Report<'a> {
    /// With every route at `status`.
    pub(crate) fn new(config: &'a Config, at: Timestamp, status: Status) -> Self {
        let routes = config
            .routes
            .iter()
            .map(|route| Outcome::bare(route, status));
        Self {
            at,
            routes: routes.collect(),
            errors: Vec::new(),
        }
    }

    /// Fails the tick, and says why.
    pub(crate) fn fail(&mut self, error: impl ToString) {
        let error = error.to_string();
        if !self.errors.contains(&error) {
            tracing::error!("{error}");
            self.errors.push(error);
        }
    }

    /// A `signal` shows in the exit only if work was left undone.
    pub(crate) fn exit(&self, signal: Option<i32>) -> Exit {
        if self.errors.is_empty() && !self.routes.iter().any(|route| route.status.falls_short()) {
            Exit::Done
        } else {
            signal.map_or(Exit::Failed, Exit::Signal)
        }
    }

    /// Prints the closing line, and the JSON document if that was asked for.
    pub(crate) fn print(&self, exit: Exit) {
        let ok = exit == Exit::Done;
        console::progress("");
        console::say(if ok { Tone::Strong } else { Tone::Bad }.line(self.counts()));
        if console::wants_json() {
            console::json(&Document {
                ok,
                at: self.at,
                errors: &self.errors,
                routes: &self.routes,
            });
        }
    }

    pub(crate) fn for_monitor(&self, config: &Config, exit: Exit) -> timewindow_cli::Report {
        let mut grid = Grid::new(&["Route", "Status", "Detail"]);
        let mut news = Vec::from_iter(self.routes.iter().filter(|route| route.is_news()));
        news.sort_by_key(|route| route.status);
        for route in &news {
            grid.push([
                route.route.into(),
                route.status.to_string().into(),
                route.detail().into(),
            ]);
        }
        let worst = news.first().filter(|route| route.status.falls_short());
        let worst = worst.map(|route| format!("{}: {}", route.route, route.detail()));
        let headline = Vec::from_iter(
            [self.counts()]
                .into_iter()
                .chain(self.errors.clone())
                .chain(worst),
        );
        timewindow_cli::Report {
            exit,
            headline: headline.join("; "),
            grid,
            metrics: self.metrics(config),
        }
    }

    fn count(&self, status: Status) -> usize {
        self.routes
            .iter()
            .filter(|route| route.status == status)
            .count()
    }

    fn counts(&self) -> String {
        let counts = Status::ALL
            .into_iter()
            .map(|status| (status, self.count(status)));
        let words = counts
            .filter(|(_, count)| *count != 0)
            .map(|(status, count)| format!("{status}:{count}"));
        Vec::from_iter(words).join(" ")
    }

    fn metrics(&self, config: &Config) -> Metrics {
        let mut metrics = Metrics::new(&config.common.name);
        for status in Status::ALL {
            let labels = [("status", &*status.to_string())];
            metrics.gauge(
                "dispatch_routes",
                "Routes by their latest status.",
                &labels,
                self.count(status) as f64,
            );
        }
        for outcome in &self.routes {
            let route = ("route", outcome.route);
            let failed = u8::from(outcome.status.falls_short());
            metrics.gauge(
                "dispatch_route_failed",
                "1 if the route failed or was deferred.",
                &[route],
                failed.into(),
            );
            let tally = outcome.tally;
            for (fate, count) in [
                ("owed", tally.owed),
                ("expired", tally.expired),
                ("given_up", tally.given_up),
            ] {
                let help = "Firings that the latest tick did not deliver.";
                metrics.gauge(
                    "dispatch_route_undelivered_firings",
                    help,
                    &[route, ("fate", fate)],
                    count as f64,
                );
            }
            if let Some(at) = outcome.last_success {
                let help = "When a call last succeeded.";
                metrics.time(
                    "dispatch_route_last_success_timestamp_seconds",
                    help,
                    &[route],
                    at,
                );
            }
        }
        metrics
    }
}

impl Printer {
    pub(crate) fn new(config: &Config) -> Self {
        const WIDEST: usize = 48;
        let longest = config.routes.iter().map(|route| route.name().len()).max();
        Self {
            width: longest.unwrap_or(0).min(WIDEST),
            annotate: env::on_github_actions(),
        }
    }

    /// Prints those of `outcomes` that are news.
    pub(crate) fn print<'a>(&self, outcomes: impl IntoIterator<Item = &'a Outcome<'a>>) {
        let news = Vec::from_iter(outcomes.into_iter().filter(|outcome| outcome.is_news()));
        console::say_all(news.iter().map(|outcome| outcome.line(self.width)));
        for outcome in news.into_iter().filter(|_| self.annotate) {
            if outcome.status.falls_short() {
                log(outcome);
            }
        }
    }
}

/// Logs an outcome, with fields for a log search to use.
pub(crate) fn log(outcome: &Outcome) {
    let (route, status, detail) = (outcome.route, outcome.status, outcome.detail());
    match status {
        Status::Failed | Status::Deferred => tracing::error!(route, %status, "{detail}"),
        Status::Expired => tracing::warn!(route, %status, "{detail}"),
        Status::Ok | Status::Due => tracing::info!(route, %status, "{detail}"),
        Status::Mirrored | Status::Locked | Status::NotDue => {}
    }
}
