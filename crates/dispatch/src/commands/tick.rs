//! Bare `dispatch`: one tick, a dry run of one, or one call by hand.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use timewindow::{Window, duration};
use timewindow_cli::{Entry, Failure, Reporter, Stopping, describe_pause, operate, started};
use timewindow_github as github;
use timewindow_http::Client;
use timewindow_output::console::{self, Tone};
use timewindow_report::Exit;
use timewindow_runner::scheduler::{self, Limits, Turn};
use timewindow_runner::store::Location;
use timewindow_runner::{CatchUp, Job, Options, Plan, Session, State, Tick, Trigger};

use crate::STOP_GRACE;
use crate::args::TickArgs;
use crate::config::{Config, Route};
use crate::job::{Caller, Endpoint};
use crate::report::{Report, RouteReport, Status};
use crate::state::{self, Gap, Hinted};

const BLIND: &str = "this scheduled run has no record of the one before, so it covered only the last \
    tick, and GitHub starts runs hours late; pass GITHUB_TOKEN with the permission `actions: read`, \
    set CRON_SINCE, or keep the state between runs";

pub(crate) async fn run(config: &Config, args: &TickArgs) -> Result<Exit, Failure> {
    let tick = moment(config, args)?;
    let only = args
        .route
        .as_ref()
        .map(|typed| config.route(typed))
        .transpose()?;
    if let Some(route) = only {
        refuse_if_held_back(config, route).await?;
    }
    match only {
        Some(route) if tick.replay.is_none() => by_hand(config, route, tick, args.dry_run).await,
        _ if args.dry_run => dry_run(config, only, tick).await,
        _ => for_real(config, only, tick).await,
    }
}

fn moment(config: &Config, args: &TickArgs) -> Result<Tick, Failure> {
    let clock = Timestamp::now();
    let now = args.at.unwrap_or(clock);
    if clock < now && !args.dry_run {
        return Err(Failure::usage(format_args!(
            "--at {now} is in the future, so its firings would be sent early; add --dry-run"
        )));
    }
    let [since, _] = operate::range(args.since.as_deref(), None, now)?;
    if let Some(since) = since.filter(|&since| now < since) {
        return Err(Failure::usage(format_args!(
            "--since {since} is in the future; give a time before {now:.0}"
        )));
    }
    Ok(Tick {
        now,
        replay: since,
        forgetful: matches!(config.common.state.locate(), Ok(Location::None)),
        ..Tick::at(clock, config.tick)
    })
}

/// With `only`, a replay of that route. The others are left as they are.
async fn for_real(config: &Config, only: Option<&Arc<Route>>, tick: Tick) -> Result<Exit, Failure> {
    let caller = Caller::new(config)?;
    let endpoints =
        caller.endpoints(config.routes.iter().filter(|route| is_chosen(route, only)))?;
    let jobs = state::jobs(config, caller.origin.as_ref())?;
    let stopping = Stopping::listen(STOP_GRACE)?;
    let deadline = config.budget.map(|budget| started() + budget.worst_case());
    let mut reporter = Reporter::new(&jobs, deadline)?;
    console::detach();
    deadline.inspect(|&deadline| console::give_up_at(deadline));

    let mut options = jobs.options(&stopping.stop);
    options.worst_case = Some(worst_case(config, &tick) + reporter.worst_case());
    if let Some(budget) = config.budget {
        let shortest = config.routes.iter().map(|route| route.spec.timeout).min();
        options.patience = budget
            .latest_start(shortest.unwrap_or_default())
            .unwrap_or_default();
    }
    // Until a route is judged, whatever it may owe has not been sent.
    let mut report = Report::new(config, caller.origin.as_ref(), tick.now, Status::Deferred);
    let mut entry = jobs
        .enter(
            &options,
            tick.replay.map(|_| "replayed"),
            &mut report.errors,
        )
        .await;
    match &mut entry {
        Entry::Barred => {}
        Entry::Locked => report.set_all(Status::Locked),
        Entry::Working(session) => {
            reporter.follow(session);
            if only.is_none() {
                reporter.start();
            }
            let gap = Gap::of(config, &session.state());
            let hinted = gap.fill(tick, &caller.client);
            if let Some(Hinted { tick, is_blind }) =
                stopping.stop.draining().run_until_cancelled(hinted).await
            {
                if is_blind && github::is_scheduled_run() && !jobs.location.is_shared() {
                    report.errors.add(BLIND);
                }
                let planned = match only {
                    Some(route) => session.plan_only(&route.spec, &tick).map(|plan| vec![plan]),
                    None => session.plan(&jobs.specs, &tick).await,
                };
                match planned {
                    Ok(plans) => {
                        report.set_all(Status::NotDue);
                        state::explain(&plans, &tick);
                        call(config, session, &endpoints, plans, |turn| {
                            report.add(RouteReport::of(turn, &jobs))
                        })
                        .await;
                    }
                    Err(error) => report.errors.add(error),
                }
            }
        }
    }
    reporter
        .close(&entry, tick.now, &mut report.errors, |_| {})
        .await;

    let exit = report.finish(report.exit(stopping.signal()));
    // A tick that left the work to another, or saw only one route, must not vouch for the rest.
    if !matches!(entry, Entry::Locked) && only.is_none() {
        reporter.finish(|| report.for_monitor(exit)).await;
    }
    Ok(exit)
}

/// Carries out `plans`, and hands over each route's turn as it ends.
async fn call(
    config: &Config,
    session: &Session,
    endpoints: &[Arc<Endpoint>],
    plans: Vec<Plan>,
    mut ended: impl FnMut(&Turn<Endpoint>),
) {
    let limits = Limits {
        concurrency: config.concurrency,
        budget: config.budget.map(|budget| (budget, started().into())),
    };
    let (total, mut done) = (plans.len(), 0);
    scheduler::tick(session, endpoints, plans, limits, |_, turn| {
        ended(&turn);
        done += 1;
        if console::shows_progress() {
            console::progress(Tone::Active.line(format_args!(
                "calling: {} of {total} routes left",
                total - done
            )));
        }
    })
    .await;
}

async fn dry_run(config: &Config, only: Option<&Arc<Route>>, tick: Tick) -> Result<Exit, Failure> {
    let origin = config
        .has_origin()
        .then(|| config.origin())
        .transpose()?
        .flatten();
    let mut report = Report::new(config, origin.as_ref(), tick.now, Status::NotDue);
    let mut stored = State::default();
    match config.has_origin() {
        true => match state::jobs(config, origin.as_ref())?.peek().await {
            Ok((_, found)) => stored = found,
            Err(error) if !config.common.runs_unrecorded => {
                return Err(error.into());
            }
            Err(error) => report.errors.add(error),
        },
        false => tracing::info!("there is no base URL, so no cursors were read"),
    }
    let tick = Gap::of(config, &stored)
        .fill(tick, &Client::new())
        .await
        .tick;
    let plans = stored.plan(&config.specs(), &tick)?;
    state::explain(&plans, &tick);
    for (route, plan) in config.routes.iter().zip(&plans) {
        if is_chosen(route, only) {
            report.add(RouteReport::foreseen(plan, tick.clock));
        }
    }
    Ok(report.finish(report.exit(None)))
}

/// It needs no state, and does not tell the monitors: it says nothing of whether ticks arrive.
async fn by_hand(
    config: &Config,
    route: &Arc<Route>,
    mut tick: Tick,
    dry_run: bool,
) -> Result<Exit, Failure> {
    // A slot of its own, or the app would take the call for a repeat of the latest firing.
    tick.now = Timestamp::from_millisecond(tick.now.as_millisecond()).unwrap_or(tick.now);
    let stopping = Stopping::listen(STOP_GRACE)?;
    let mut entry = RouteReport::by_hand(route.name(), tick.now);
    let mut origin = None;
    if !dry_run {
        let caller = Caller::new(config)?;
        let endpoint = caller.endpoints([route])?.remove(0);
        let session = Session::unrecorded(&Options {
            stop: stopping.stop.clone(),
            ..Options::default()
        });
        let mut plan = session.plan_only(&route.spec, &tick)?;
        let attempt = plan.unscheduled(Trigger::Demand);
        let started = session
            .begin(&mut plan, attempt, || Ok(()))
            .await
            .map_err(Failure::failed)?;
        entry.answered(&[endpoint.run(&started).await]);
        origin = caller.origin.clone();
    }
    let mut report = Report::new(config, origin.as_ref(), tick.now, Status::NotDue);
    report.add(entry);
    Ok(report.finish(report.exit(stopping.signal())))
}

/// Whoever paused the route or switched it off may not be the one who calls it.
async fn refuse_if_held_back(config: &Config, route: &Route) -> Result<(), Failure> {
    let name = route.name();
    if !route.spec.enabled {
        return Err(Failure::failed(format_args!(
            "`{name}` is switched off; remove `enabled = false`"
        )));
    }
    let origin = config.origin();
    let Ok(jobs) = origin.and_then(|origin| state::jobs(config, origin.as_ref())) else {
        return Ok(());
    };
    let controls = jobs
        .peek()
        .await
        .and_then(|(_, state)| state.controls(name));
    // A call by hand is the way round a store that is down.
    let controls =
        controls.inspect_err(|error| tracing::warn!("any pause of {name} is ignored: {error}"));
    match controls.unwrap_or_default().pause(Timestamp::now()) {
        Some(pause) => Err(Failure::failed(format_args!(
            "`{name}` is {}; {}",
            describe_pause(pause),
            jobs.remedy_for_pause(Some(name))
        ))),
        None => Ok(()),
    }
}

fn is_chosen(route: &Route, only: Option<&Arc<Route>>) -> bool {
    only.is_none_or(|only| only.name() == route.name())
}

/// The longest that this tick can hold the lease, if each step takes all the time it may.
fn worst_case(config: &Config, tick: &Tick) -> Duration {
    let times = |duration: Duration, count: u64| {
        duration.saturating_mul(count.try_into().unwrap_or(u32::MAX))
    };
    let longest = config.routes.iter().map(|route| {
        let spec = &route.spec;
        let reach = || Window::ending_at(tick.now, spec.longest_delay()).since();
        let calls = match spec.catch_up {
            CatchUp::Each => {
                spec.timetable
                    .count(Window::new(tick.replay.unwrap_or_else(reach), tick.now))
                    .own
            }
            CatchUp::Once | CatchUp::None => spec.timetable.schedules().len() as u64,
        };
        times(spec.timeout.saturating_add(config.store_timeout), calls)
    });
    let batches = config.routes.len().div_ceil(config.concurrency) as u64;
    let calling = times(longest.max().unwrap_or_default(), batches);
    let calling = config
        .budget
        .map_or(calling, |budget| budget.limit().min(calling));
    let look_up = github::token().map_or(Duration::ZERO, |_| github::TIMEOUT);
    // One read before the calls, and one write after them.
    let around = times(config.store_timeout, 2).saturating_add(look_up);
    calling.saturating_add(around).min(duration::MAX)
}
