//! `dispatch status`: why did this not run?

use jiff::Timestamp;
use serde::Serialize;
use timewindow_cli::{Failure, status};
use timewindow_output::console::{self, Tone};
use timewindow_report::Exit;
use timewindow_runner::{Health, JobView, LastError, Pause, Tick};

use crate::args::StatusArgs;
use crate::config::{Config, Origin};
use crate::state;

pub(crate) async fn run(config: &Config, args: &StatusArgs) -> Result<Exit, Failure> {
    let origin = config.origin()?;
    let jobs = state::jobs(config, &origin)?;
    let stored @ (_, state) = &jobs.peek().await?;
    let mut tick = Tick::at(Timestamp::now(), config.tick);
    tick.now = args.at.unwrap_or(tick.now);
    let views = jobs.views(state, &tick, args.grace)?;
    let red = views.iter().filter(|view| view.health.is_red()).count();
    let ok = state.heartbeat.is_some() && red == 0;

    let page = jobs.page("route", stored, &views, tick.now);
    if args.html.write(page).await? {
        return Ok(Exit::from_success(ok));
    }
    if !console::wants_json() {
        console::say_all(status::lines("route", &views, tick.now, &jobs));
    }
    let place = format!("in {}, for {}", jobs.location, origin.describe());
    console::say_all(status::last_tick(state.heartbeat, tick.now, &place, &jobs));
    if red != 0 {
        console::say(Tone::Bad.line(format_args!("in trouble: {red} of {}", views.len())));
    }
    if console::wants_json() {
        let routes = views.into_iter().map(Route::from).collect();
        console::json(&Document {
            ok,
            at: tick.now,
            origin,
            last_tick: state.heartbeat,
            routes,
        });
    }
    Ok(Exit::from_success(ok))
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
