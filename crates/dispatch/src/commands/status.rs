//! `dispatch status`: why did this not run?

use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use timewindow_cli::page::Page;
use timewindow_cli::{Failure, Jobs, status};
use timewindow_output::console::{self, Tone};
use timewindow_report::Exit;
use timewindow_runner::store::Store;
use timewindow_runner::{Health, JobView, LastError, Pause, State, Tick};

use crate::args::StatusArgs;
use crate::config::{Config, Origin};
use crate::state;

pub(crate) async fn run(config: &Config, args: &StatusArgs) -> Result<Exit, Failure> {
    let standing = Standing::read(config, args.at, args.grace).await?;
    if !args.html.write(standing.page()).await? {
        standing.print();
    }
    Ok(Exit::from_success(standing.is_ok()))
}

/// How the routes stand at one moment.
pub(super) struct Standing<'a> {
    origin: Origin,
    jobs: Jobs<'a>,
    stored: (Store, State),
    views: Vec<JobView>,
    at: Timestamp,
}

impl<'a> Standing<'a> {
    pub(super) async fn read(
        config: &'a Config,
        at: Option<Timestamp>,
        grace: Option<Duration>,
    ) -> Result<Self, Failure> {
        let origin = config.origin()?;
        let jobs = state::jobs(config, &origin)?;
        let stored = jobs.peek().await?;
        let mut tick = Tick::at(Timestamp::now(), config.tick);
        tick.now = at.unwrap_or(tick.now);
        Ok(Self {
            views: jobs.views(&stored.1, &tick, grace)?,
            at: tick.now,
            origin,
            jobs,
            stored,
        })
    }

    pub(super) async fn page(&self) -> Result<Page, Failure> {
        (self.jobs.page("route", &self.stored, &self.views, self.at)).await
    }

    pub(super) fn document(&self) -> impl Serialize {
        Document {
            ok: self.is_ok(),
            at: self.at,
            origin: self.origin.clone(),
            last_tick: self.stored.1.heartbeat,
            routes: self.views.iter().cloned().map(Route::from).collect(),
        }
    }

    fn is_ok(&self) -> bool {
        self.stored.1.heartbeat.is_some() && !self.views.iter().any(|view| view.health.is_red())
    }

    fn print(&self) {
        let Self {
            jobs, views, at, ..
        } = self;
        if !console::wants_json() {
            console::say_all(status::lines("route", views, *at, jobs));
        }
        let place = format!("in {}, for {}", jobs.location, self.origin.describe());
        console::say_all(status::last_tick(
            self.stored.1.heartbeat,
            *at,
            &place,
            jobs,
        ));
        let red = views.iter().filter(|view| view.health.is_red()).count();
        if red != 0 {
            console::say(Tone::Bad.line(format_args!("in trouble: {red} of {}", views.len())));
        }
        if console::wants_json() {
            console::json(&self.document());
        }
    }
}

#[derive(Serialize)]
struct Document {
    ok: bool,
    at: Timestamp,
    #[serde(flatten)]
    origin: Origin,
    last_tick: Option<Timestamp>,
    routes: Vec<Route>,
}

#[derive(Serialize)]
struct Route {
    route: String,
    status: Health,
    cursor: Option<Timestamp>,
    owed: u64,
    lost: u64,
    waiting_since: Option<Timestamp>,
    next: Option<Timestamp>,
    last_success: Option<Timestamp>,
    last_error: Option<LastError>,
    pause: Option<Pause>,
}

impl From<JobView> for Route {
    fn from(view: JobView) -> Self {
        Self {
            route: view.name,
            status: view.health,
            cursor: view.cursor,
            owed: view.owed,
            lost: view.lost,
            waiting_since: view.waiting_since,
            next: view.next,
            last_success: view.last_success,
            last_error: view.last_error,
            pause: view.pause,
        }
    }
}
