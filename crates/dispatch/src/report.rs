//! Telling people, programs and monitors how a tick went.

mod route;

use std::collections::HashMap;

use jiff::Timestamp;
use serde::Serialize;
use timewindow_cli::Errors;
use timewindow_output::console::{self, Grid, Tone};
use timewindow_output::env;
use timewindow_report::{Exit, Metrics};

pub(crate) use self::route::{RouteReport, Status};
use crate::config::{Config, Origin};

/// A tick's report: every route, in the config's order.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Report {
    at: Timestamp,
    #[serde(flatten)]
    origin: Option<Origin>,
    pub(crate) errors: Errors,
    routes: Vec<RouteReport>,
    #[serde(skip)]
    places: HashMap<String, usize>,
    #[serde(skip)]
    name: String,
    /// The width of the routes' column.
    #[serde(skip)]
    width: usize,
}

#[derive(Serialize)]
struct Document<'a> {
    ok: bool,
    #[serde(flatten)]
    report: &'a Report,
}

impl Report {
    /// With every route at `status`.
    pub(crate) fn new(
        config: &Config,
        origin: Option<&Origin>,
        at: Timestamp,
        status: Status,
    ) -> Self {
        const WIDEST: usize = 48;
        let names = || config.routes.iter().map(|route| route.name());
        Self {
            at,
            origin: origin.cloned(),
            errors: Errors::default(),
            routes: names()
                .map(|name| RouteReport::bare(name, status))
                .collect(),
            places: names().map(str::to_owned).zip(0..).collect(),
            name: config.common.name.clone(),
            width: names().map(str::len).max().unwrap_or(0).min(WIDEST),
        }
    }

    pub(crate) fn set_all(&mut self, status: Status) {
        self.routes
            .iter_mut()
            .for_each(|route| route.status = status);
    }

    /// Takes a tick's result for a route, and prints it if it is news.
    pub(crate) fn add(&mut self, entry: RouteReport) {
        if entry.is_news() {
            console::say(entry.line(self.width));
        }
        if entry.status.falls_short() && env::on_github_actions() {
            entry.log();
        }
        self.put(entry);
    }

    /// Takes a watch's result for a route. A failure stands until the route is next called or its
    /// loss is accepted, so that no report misses it.
    pub(crate) fn update(&mut self, entry: RouteReport) {
        entry.log();
        let before = self
            .places
            .get(&entry.route)
            .map(|&place| &mut self.routes[place]);
        let outranks = |status| match entry.status {
            Status::Expired => status == Status::Failed,
            quiet => status <= Status::Ok && Status::Expired < quiet,
        };
        match before.filter(|before| outranks(before.status)) {
            Some(before)
                if before.still_lost <= entry.still_lost
                    && before.status != Status::Paused
                    && entry.status != Status::Disabled => {}
            _ => self.put(entry),
        }
    }

    /// Takes over what a watch knew before it reloaded.
    pub(crate) fn carry_on(&mut self, before: &Self) {
        (before.routes.iter()).for_each(|entry| self.put(entry.clone()));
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
    pub(crate) fn finish(&self, exit: Exit) -> Exit {
        let ok = exit == Exit::Done;
        console::progress("");
        console::say(if ok { Tone::Strong } else { Tone::Bad }.line(self.headline()));
        console::json(&Document { ok, report: self });
        exit
    }

    pub(crate) fn for_monitor(&self, exit: Exit) -> timewindow_report::Report {
        let mut grid = Grid::new(&["Route", "Status", "Detail"]);
        let mut news = Vec::from_iter(self.routes.iter().filter(|route| route.is_news()));
        news.sort_by_key(|route| route.status);
        for route in &news {
            grid.push(
                [
                    route.route.clone(),
                    route.status.to_string(),
                    route.detail(),
                ]
                .map(Into::into),
            );
        }
        let worst = news
            .iter()
            .find(|route| route.status.falls_short() || route.still_lost != 0);
        let worst = worst.map(|route| format!("{}: {}", route.route, route.detail()));
        let errors = self.errors.iter().cloned();
        timewindow_report::Report {
            exit,
            headline: Vec::from_iter([self.headline()].into_iter().chain(errors).chain(worst))
                .join("; "),
            grid,
            metrics: self.metrics(),
            lost: self
                .routes
                .iter()
                .map(|route| (route.route.clone(), route.still_lost))
                .collect(),
        }
    }

    fn put(&mut self, entry: RouteReport) {
        if let Some(&place) = self.places.get(&entry.route) {
            self.routes[place] = entry;
        }
    }

    fn count(&self, status: Status) -> usize {
        self.routes
            .iter()
            .filter(|route| route.status == status)
            .count()
    }

    fn headline(&self) -> String {
        let counts = Status::ALL
            .into_iter()
            .map(|status| (status, self.count(status)));
        let counts = counts
            .filter(|(_, count)| *count != 0)
            .map(|(status, count)| format!("{status}:{count}"));
        let origin = self
            .origin
            .as_ref()
            .map(|origin| format!("on {}", origin.describe()));
        Vec::from_iter(counts.chain(origin)).join(" ")
    }

    fn metrics(&self) -> Metrics {
        let mut metrics = Metrics::new(&self.name);
        for status in Status::ALL {
            let labels = [("status", &*status.to_string())];
            metrics.gauge(
                "dispatch_routes",
                "Routes by their latest status.",
                &labels,
                self.count(status) as f64,
            );
        }
        for entry in &self.routes {
            let (route, tally) = (("route", &*entry.route), entry.tally);
            let failed = u8::from(entry.status.falls_short() || entry.still_lost != 0);
            let help = "1 if the route failed, was deferred, or has lost a firing.";
            metrics.gauge("dispatch_route_failed", help, &[route], failed.into());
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
            if let Some(at) = entry.last_success {
                metrics.time(
                    "dispatch_route_last_success_timestamp_seconds",
                    "When a call last succeeded.",
                    &[route],
                    at,
                );
            }
        }
        metrics
    }
}
