//! `dispatch status`: why did this not run?

use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use timewindow_cli::{Failure, Overview};
use timewindow_output::console;
use timewindow_report::Exit;
use timewindow_runner::{Health, JobView, LastError, Pause};

use crate::args::StatusArgs;
use crate::config::{Config, Origin};
use crate::state;

pub(crate) async fn run(config: &Config, args: &StatusArgs) -> Result<Exit, Failure> {
    let standing = Standing::read(config, args.at, args.grace).await?;
    if !args.html.write(standing.overview.page()).await? {
        standing.print();
    }
    Ok(Exit::from_success(standing.is_ok()))
}

/// How the routes of one origin stand.
pub(super) struct Standing<'a> {
    origin: Option<Origin>,
    pub(super) overview: Overview<'a>,
}

impl<'a> Standing<'a> {
    pub(super) async fn read(
        config: &'a Config,
        at: Option<Timestamp>,
        grace: Option<Duration>,
    ) -> Result<Self, Failure> {
        let origin = config.origin()?;
        let overview = Overview::read(state::jobs(config, origin.as_ref())?, at, grace).await?;
        Ok(Self { origin, overview })
    }

    pub(super) fn document(&self) -> impl Serialize {
        let Self { origin, overview } = self;
        Document {
            ok: self.is_ok(),
            at: overview.tick.now,
            origin: origin.clone(),
            last_tick: overview.state().last_tick(),
            routes: overview.views.iter().cloned().map(Route::from).collect(),
        }
    }

    fn is_ok(&self) -> bool {
        self.overview.state().last_tick().is_some() && self.overview.in_trouble() == 0
    }

    fn print(&self) {
        let Self { origin, overview } = self;
        let location = &overview.jobs.location;
        let origin = origin
            .as_ref()
            .map(|origin| format!(", for {}", origin.describe()));
        let place = format!("in {location}{}", origin.unwrap_or_default());
        overview.say(&place, |_| Vec::new());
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
    origin: Option<Origin>,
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
