//! `dispatch status`: why did this not run?

use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use timewindow::{Window, duration, timestamp};
use timewindow_cli::console::{self, Grid, Line, Tone};
use timewindow_cli::{Exit, Failure};

use crate::args::StatusArgs;
use crate::config::{Config, Route};
use crate::plan::{LastError, Plan, Record, Tick};
use crate::state::State;

pub(crate) async fn run(config: &Config, args: &StatusArgs) -> Result<Exit, Failure> {
    let origin = config.origin()?;
    let state = State::new(config, &origin)?;
    let mut stored = state.peek().await?;
    let clock = Timestamp::now();
    let tick = Tick {
        now: args.at.unwrap_or(clock),
        ..Tick::at(clock)
    };
    stored.discard_future(config, &tick);

    let routes = config
        .routes
        .iter()
        .zip(stored.records)
        .map(|(route, record)| {
            let grace = args
                .grace
                .unwrap_or(config.tick.saturating_add(route.timeout));
            Standing::of(route, record, &tick, grace)
        });
    let routes = Vec::from_iter(routes);
    let troubled = routes.iter().filter(|route| route.is_troubled()).count();
    let ok = stored.last_tick.is_some() && troubled == 0;

    let place = format!("for {origin} in {}", state.location());
    let ticks = match stored.last_tick {
        Some(at) => Line::from(format!(
            "last tick {}, at {at:.0}, {place}",
            ago(at, tick.now)
        )),
        None => Tone::Bad.line(format_args!("no tick has been recorded {place}")),
    };
    let verdict = match troubled {
        0 => None,
        _ => Some(Tone::Bad.line(format_args!(
            "overdue or failing: {troubled} of {}",
            routes.len()
        ))),
    };
    let closing = [ticks].into_iter().chain(verdict);
    if console::wants_json() {
        console::say_all(closing);
        let base_url = origin.to_string();
        console::json(&Document {
            ok,
            at: tick.now,
            base_url,
            last_tick: stored.last_tick,
            routes,
        });
    } else {
        let mut grid = Grid::new(&[
            "route",
            "status",
            "last success",
            "owed",
            "next",
            "last error",
        ]);
        routes
            .iter()
            .for_each(|route| grid.push(route.cells(tick.now)));
        console::say_all(grid.into_lines().chain(closing));
    }
    Ok(Exit::from_success(ok))
}

#[derive(Serialize)]
struct Document<'a> {
    ok: bool,
    at: Timestamp,
    base_url: String,
    last_tick: Option<Timestamp>,
    routes: Vec<Standing<'a>>,
}

#[derive(Serialize)]
struct Standing<'a> {
    route: &'a str,
    status: Health,
    cursor: Option<Timestamp>,
    /// What a tick would send now.
    owed: u64,
    /// The oldest firing that no tick has settled, even if it is now too old to send.
    waiting_since: Option<Timestamp>,
    next: Option<Timestamp>,
    last_success: Option<Timestamp>,
    last_error: Option<LastError>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
enum Health {
    Failing,
    Overdue,
    Due,
    Mirrored,
    New,
    Ok,
}

impl<'a> Standing<'a> {
    fn of(route: &'a Route, record: Option<Record>, tick: &Tick, grace: Duration) -> Self {
        let (timetable, now) = (&route.rules.timetable, tick.now);
        let cursor = record.as_ref().map(|record| record.cursor);
        let waiting_since = cursor.and_then(|cursor| timetable.first_own(Window::new(cursor, now)));
        let plan = Plan::new(&route.rules, record, tick);
        let status = match waiting_since {
            None if timetable.is_wholly_mirrored(now) => Health::Mirrored,
            None if cursor.is_none() => Health::New,
            _ if plan.record.is_failing() => Health::Failing,
            Some(since) if grace < timestamp::age(since, now) => Health::Overdue,
            Some(_) => Health::Due,
            None => Health::Ok,
        };
        Self {
            route: route.name(),
            status,
            cursor,
            owed: cursor.map_or(0, |_| plan.tally.owed),
            waiting_since,
            next: timetable.next_after(now),
            last_success: plan.record.last_success,
            last_error: plan.record.last_error,
        }
    }

    fn is_troubled(&self) -> bool {
        matches!(self.status, Health::Failing | Health::Overdue)
    }

    fn cells(&self, now: Timestamp) -> [Line; 6] {
        let status = match self.status {
            Health::Failing => Tone::Bad.line("failing"),
            Health::Overdue => Tone::Bad.line("overdue"),
            Health::Due => Tone::Active.line("due"),
            Health::Mirrored => Tone::Dim.line("mirrored"),
            Health::New => Tone::Dim.line("new"),
            Health::Ok => Tone::Good.line("ok"),
        };
        let or_dash = |text: Option<String>| text.map_or_else(|| Tone::Dim.line("-"), Line::from);
        let error_tone = if self.is_troubled() {
            Tone::Plain
        } else {
            Tone::Dim
        };
        let error = self.last_error.as_ref();
        [
            self.route.into(),
            status,
            or_dash(self.last_success.map(|at| ago(at, now))),
            or_dash(
                self.waiting_since
                    .map(|at| format!("{}, from {}", self.owed, ago(at, now))),
            ),
            or_dash(
                self.next
                    .map(|at| format!("in {}", duration::approximate(timestamp::age(now, at)))),
            ),
            error.map_or_else(Line::default, |error| {
                error_tone.line(format_args!("{}: {}", ago(error.at, now), error.message))
            }),
        ]
    }
}

fn ago(then: Timestamp, now: Timestamp) -> String {
    format!("{} ago", duration::approximate(timestamp::age(then, now)))
}
