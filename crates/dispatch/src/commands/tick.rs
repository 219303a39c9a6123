//! Bare `dispatch`: one tick.

use std::time::Duration;

use futures_util::{StreamExt, stream};
use jiff::Timestamp;
use timewindow::{Window, duration};
use timewindow_cli::config::OnStateError;
use timewindow_cli::console::{self, Tone};
use timewindow_cli::{Exit, Failure, Monitor, started};
use timewindow_store::{Holder, Life};

use super::{by_hand, dry_run};
use crate::args::TickArgs;
use crate::call::{Caller, Endpoint};
use crate::config::{Config, Route};
use crate::courier::Courier;
use crate::outcome::{Outcome, Status};
use crate::plan::{self, Plan, Policy, Tick};
use crate::planning::{self, plan_all};
use crate::report::{Printer, Report};
use crate::state::{State, Stored, Turn};
use crate::stop::Stop;
use crate::{TOOL, github};

const BLIND: &str = "this scheduled run has no record of the one before, so it covered only the last \
    tick, and GitHub starts runs hours late; pass GITHUB_TOKEN with the permission `actions: read`, \
    set CRON_SINCE, or keep the state between runs";

pub(crate) async fn run(config: &Config, args: &TickArgs) -> Result<Exit, Failure> {
    let tick = moment(args)?;
    match &args.route {
        Some(path) => by_hand::run(config, config.route(path)?, tick.now, args.dry_run).await,
        None if args.dry_run => dry_run::run(config, tick).await,
        None => for_real(config, tick).await,
    }
}

fn moment(args: &TickArgs) -> Result<Tick, Failure> {
    let clock = Timestamp::now();
    let now = args.at.unwrap_or(clock);
    if clock < now && !args.dry_run {
        return Err(Failure::usage(format_args!(
            "--at {now} is in the future, so its firings would be sent early; add --dry-run"
        )));
    }
    if let Some(since) = args.since.filter(|&since| now < since) {
        return Err(Failure::usage(format_args!(
            "--since {since} is in the future; give a time before {now:.0}"
        )));
    }
    Ok(Tick {
        now,
        replay: args.since,
        ..Tick::at(clock)
    })
}

async fn for_real(config: &Config, tick: Tick) -> Result<Exit, Failure> {
    let caller = Caller::new(config)?;
    let endpoints = caller.endpoints(&config.routes)?;
    let state = State::new(config, &caller.origin)?;
    let mut monitor = Monitor::new(TOOL, &config.common)?;
    let stop = Stop::listen()?;
    let deadline = config.budget.map(|budget| started() + budget.worst_case());
    console::detach();
    deadline.inspect(|&deadline| console::give_up_at(deadline));

    // Until a route is judged, whatever it may owe has not been sent.
    let mut report = Report::new(config, tick.now, Status::Deferred);
    let (lease, stored) = match state.take(Some(worst_case(config, tick.now))).await {
        Ok(Turn::Ours(lease, stored)) => (Some(lease), Some(stored)),
        Ok(Turn::Theirs(holder)) => {
            report = locked(config, &tick, &holder);
            (None, None)
        }
        Err(error) => {
            report.fail(error);
            let goes_on = config.common.on_state_error == OnStateError::Run;
            (None, goes_on.then(|| Stored::nothing(config)))
        }
    };
    let worked = stored.is_some();
    if let Some(stored) = stored {
        monitor.start();
        let remembers =
            stored.last_tick.is_some() || state.location().is_redis() || tick.replay.is_some();
        let courier = Courier::new(config, &caller, lease.as_ref(), &stop);
        let planning = plan_all(config, stored, tick, &caller.client);
        if let Some(plans) = stop.waiting.run_until_cancelled(planning).await {
            report.routes = deliver_all(config, &courier, &endpoints, plans).await;
        }
        courier
            .store_error
            .take()
            .inspect(|error| report.fail(error));
        if github::is_scheduled_run() && !remembers && !planning::has_hint_source() {
            report.fail(BLIND);
        }
    }
    if let Some(lease) = lease
        && let Err(error) = lease.release().await
    {
        report.fail(error);
    }

    let exit = report.exit(stop.signal());
    report.print(exit);
    // A tick that left the work to another must not vouch for it.
    if monitor.is_watched() && (worked || exit != Exit::Done) {
        let left =
            deadline.map(|deadline| deadline.saturating_duration_since(std::time::Instant::now()));
        let within = left.unwrap_or(Duration::MAX).min(Monitor::PATIENCE);
        monitor
            .finish(report.for_monitor(config, exit), within)
            .await;
    }
    Ok(exit)
}

fn locked<'a>(config: &'a Config, tick: &Tick, holder: &Holder) -> Report<'a> {
    let mut report = Report::new(config, tick.now, Status::Locked);
    let holder_is = &holder.description;
    if holder.life == Life::Overdue {
        report.fail(format_args!(
            "the lease is held by {holder_is}, which is past its worst case; end that process"
        ));
    } else if tick.replay.is_some() {
        report.fail(format_args!(
            "the lease is held by {holder_is}, so nothing was replayed; try again when it ends"
        ));
    } else {
        tracing::info!("leaving the work to the tick that holds the lease: {holder_is}");
    }
    report
}

async fn deliver_all<'a>(
    config: &Config,
    courier: &Courier<'_>,
    endpoints: &[Endpoint<'a>],
    mut plans: Vec<Plan<'_>>,
) -> Vec<Outcome<'a>> {
    let printer = Printer::new(config);
    let begun = endpoints
        .iter()
        .zip(&mut plans)
        .map(|(endpoint, plan)| courier.begin(endpoint.route, plan));
    let mut outcomes = Vec::from_iter(begun);

    let routes = endpoints.iter().zip(&mut plans).zip(&mut outcomes);
    let (mut due, settled): (Vec<_>, Vec<_>) =
        routes.partition(|((_, plan), _)| plan.calls_left() != 0);
    printer.print(settled.iter().map(|(_, outcome)| &**outcome));
    due.sort_by_key(|((_, plan), _)| plan::turn(&plan.record));

    let (total, mut done) = (due.len(), 0);
    let deliveries = stream::iter(due).map(async |((endpoint, plan), outcome)| {
        courier.deliver(endpoint, plan, outcome).await;
        &*outcome
    });
    // Results that arrive together are printed in one write.
    let mut results = deliveries
        .buffer_unordered(config.concurrency)
        .ready_chunks(64);
    while done < total {
        if console::shows_progress() {
            console::progress(
                Tone::Active.line(format_args!("calling: {done} of {total} routes answered")),
            );
        }
        let Some(arrived) = results.next().await else {
            break;
        };
        done += arrived.len();
        printer.print(arrived);
    }
    drop(results);
    outcomes
}

/// The longest that this tick can hold the lease, if each step takes all the time it may.
fn worst_case(config: &Config, now: Timestamp) -> Duration {
    let times = |duration: Duration, count: u64| {
        duration.saturating_mul(count.try_into().unwrap_or(u32::MAX))
    };
    let longest_route = |Route { rules, timeout, .. }: &Route| {
        let calls = match rules.policy {
            Policy::Each => {
                rules
                    .timetable
                    .count(Window::ending_at(now, rules.cap()))
                    .own
            }
            Policy::Once | Policy::None => 1,
        };
        times(timeout.saturating_add(config.store_timeout), calls)
    };
    let longest = config
        .routes
        .iter()
        .map(longest_route)
        .max()
        .unwrap_or_default();
    let calling = times(
        longest,
        config.routes.len().div_ceil(config.concurrency) as u64,
    );
    let look_up = github::token().map_or(Duration::ZERO, |_| github::TIMEOUT);
    // One read before the calls, and one write after them.
    let around = times(config.store_timeout, 2).saturating_add(look_up);
    let calling = config
        .budget
        .map_or(calling, |budget| budget.limit().min(calling));
    calling.saturating_add(around).min(duration::MAX)
}
