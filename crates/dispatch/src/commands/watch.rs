//! `dispatch watch`: staying up, and calling each route at its slot.
//!
//! Each route is judged at its next firing, and at least once a `tick`. That retries what it owes,
//! and keeps its cursor fresh for whoever takes over.

mod rota;

use std::cell::RefCell;
use std::pin::pin;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use jiff::Timestamp;
use timewindow::{headroom, timestamp};
use timewindow_cli::config::OnStateError;
use timewindow_cli::text::counted;
use timewindow_cli::{Exit, Failure, Monitor, console, log};
use timewindow_clock::Clock;
use timewindow_store::{Error, Lease};
use tokio::sync::Semaphore;
use tokio::time::sleep;

use self::rota::Rota;
use crate::TOOL;
use crate::call::{Caller, Endpoint};
use crate::config::Config;
use crate::courier::Courier;
use crate::outcome::{Outcome, Status};
use crate::plan::{Plan, Record, Tick};
use crate::planning::plan_all;
use crate::report::{self, Report};
use crate::state::{Pulse, State, Stored, Turn};
use crate::stop::Stop;

pub(crate) async fn run(config: &Config) -> Result<Exit, Failure> {
    let caller = Caller::new(config)?;
    let endpoints = caller.endpoints(&config.routes)?;
    let state = State::new(config, &caller.origin)?;
    let mut monitor = Monitor::new(TOOL, &config.common)?;
    let stop = Stop::listen()?;
    log::show_times();
    console::detach();
    loop {
        let stint = stint(config, &caller, &endpoints, &state, &stop, &mut monitor);
        if let Some(exit) = stint.await? {
            return Ok(exit);
        }
        tracing::info!("the store is back, so this watch returns to its lease and cursors");
    }
}

/// Watches under one lease, or without state. `None` if it had none, and the store is back.
async fn stint(
    config: &Config,
    caller: &Caller,
    endpoints: &[Endpoint<'_>],
    state: &State<'_>,
    stop: &Stop,
    monitor: &mut Monitor,
) -> Result<Option<Exit>, Failure> {
    let mut report = Report::new(config, Timestamp::now(), Status::NotDue);
    let (lease, stored) = match stand_by(state, stop).await {
        Ok(Some((lease, stored))) => (Some(lease), stored),
        Ok(None) => {
            Report::new(config, report.at, Status::Locked).print(Exit::Done);
            return Ok(Some(Exit::Done));
        }
        Err(error) if config.common.on_state_error == OnStateError::Fail => {
            return Err(error.into());
        }
        Err(error) => {
            report.fail(error);
            (None, Stored::nothing(config))
        }
    };
    let watch = Watch {
        config,
        endpoints,
        state,
        courier: Courier {
            budget: None,
            ..Courier::new(config, caller, lease.as_ref(), stop)
        },
        lanes: Semaphore::new(config.concurrency),
        latest: RefCell::new(report),
    };
    let plans = plan_all(config, stored, Tick::at(Timestamp::now()), &caller.client).await;
    tracing::info!(
        "watching {} on {}",
        counted(plans.len(), "route"),
        caller.origin
    );
    let unfinished = tokio::select! {
        biased;
        unfinished = watch.keep_time(plans) => unfinished,
        () = watch.keep_reporting(monitor) => false,
    };
    if lease.is_none() && stop.signal().is_none() {
        return Ok(None);
    }

    let mut report = watch.latest.into_inner();
    if let Some(lease) = &lease {
        if !lease.is_held() {
            report.fail("the lease was lost, so this watch has stopped; have it restarted");
        }
        if let Err(error) = lease.release().await {
            report.fail(error);
        }
    }
    // A route that failed hours ago has been reported, and does not make this stop unclean.
    let exit = match stop.signal() {
        Some(signal) if unfinished => Exit::Signal(signal),
        _ => Exit::from_success(report.errors.is_empty()),
    };
    report.print(exit);
    if exit == Exit::Failed {
        monitor
            .finish(report.for_monitor(config, exit), Monitor::PATIENCE)
            .await;
    }
    Ok(Some(exit))
}

/// Waits for the lease. `None` if a signal comes first.
async fn stand_by(state: &State<'_>, stop: &Stop) -> Result<Option<(Lease, Stored)>, Error> {
    let mut known_holder = String::new();
    loop {
        match state.take(None).await? {
            Turn::Ours(lease, stored) => return Ok(Some((lease, stored))),
            Turn::Theirs(holder) if holder.description != known_holder => {
                tracing::info!(
                    "standing by while the lease is held by {}",
                    holder.description
                );
                known_holder = holder.description;
            }
            Turn::Theirs(_) => {}
        }
        if stop
            .waiting
            .run_until_cancelled(pause(state))
            .await
            .is_none()
        {
            return Ok(None);
        }
    }
}

/// Waits until the store answers a bid for the lease, whoever gets it.
async fn recovery(state: &State<'_>) {
    loop {
        pause(state).await;
        match state.take(None).await {
            Ok(Turn::Ours(lease, _)) if lease.release().await.is_ok() => return,
            Ok(Turn::Theirs(_)) => return,
            Ok(Turn::Ours(..)) | Err(_) => {}
        }
    }
}

/// Between two bids for the lease. Hosted Redis charges by the command.
async fn pause(state: &State<'_>) {
    let seconds = if state.location().is_redis() { 5 } else { 1 };
    sleep(Duration::from_secs(seconds)).await;
}

struct Watch<'a> {
    config: &'a Config,
    endpoints: &'a [Endpoint<'a>],
    state: &'a State<'a>,
    courier: Courier<'a>,
    lanes: Semaphore,
    /// Each route's latest outcome that was news.
    latest: RefCell<Report<'a>>,
}

/// A route that has done what it could for now.
struct Worked<'a> {
    route: usize,
    plan: Plan<'a>,
    fell_short: bool,
}

impl<'a> Watch<'a> {
    /// Runs until a signal comes, the lease is lost or, with no lease, the store is back. Returns
    /// whether that cut any work short.
    async fn keep_time(&self, plans: Vec<Plan<'a>>) -> bool {
        let first = plans.into_iter().enumerate();
        let mut working =
            FuturesUnordered::from_iter(first.map(|(route, plan)| self.work(route, plan)));
        let mut rota = Rota::new(Clock::system(), self.config.tick);
        let mut must_end = pin!(self.must_end());
        loop {
            tokio::select! {
                biased;
                () = &mut must_end => break,
                Some(Worked { route, plan, .. }) = working.next() => {
                    let timetable = &self.config.routes[route].rules.timetable;
                    rota.rest(route, timetable, plan.window.until(), plan.record);
                }
                (now, woken) = rota.wake() => {
                    // The store may have recovered.
                    self.courier.store_error.take();
                    for (route, record) in woken {
                        working.push(self.work(route, self.plan(route, record, now)));
                    }
                }
            }
        }
        working
            .fold(false, async |any, worked| any | worked.fell_short)
            .await
    }

    async fn must_end(&self) {
        let change = async {
            match self.courier.lease {
                Some(lease) => lease.lost().await,
                None => recovery(self.state).await,
            }
        };
        self.courier.stop.waiting.run_until_cancelled(change).await;
    }

    fn plan(&self, route: usize, record: Record, now: Timestamp) -> Plan<'a> {
        let (route, tick) = (self.endpoints[route].route, Tick::at(now));
        let checked = tick.check(&record, self.config.tick).inspect_err(|error| {
            tracing::warn!(
                route = route.name(),
                "discarded a cursor that is ahead of the clock: {error}"
            );
        });
        Plan::new(&route.rules, checked.is_ok().then_some(record), &tick)
    }

    async fn work(&self, route: usize, mut plan: Plan<'a>) -> Worked<'a> {
        let endpoint = &self.endpoints[route];
        let mut outcome = self.courier.begin(endpoint.route, &mut plan);
        if plan.calls_left() != 0 {
            let _lane = self.lanes.acquire().await;
            self.courier
                .deliver(endpoint, &mut plan, &mut outcome)
                .await;
        }
        let fell_short = outcome.status.falls_short();
        report::log(&outcome);
        self.note(route, outcome);
        Worked {
            route,
            plan,
            fell_short,
        }
    }

    /// A failure stands until the route is next called, so that no report misses it.
    fn note(&self, route: usize, outcome: Outcome<'a>) {
        let latest = &mut self.latest.borrow_mut().routes[route];
        if outcome.is_news() || !latest.is_news() {
            *latest = outcome;
        }
    }

    /// Once a `tick`, shows the state and the monitors that this watch is alive. Never ends.
    async fn keep_reporting(&self, monitor: &mut Monitor) {
        let Config {
            tick,
            store_timeout,
            ..
        } = *self.config;
        let silence = tick.saturating_mul(2) + headroom(store_timeout);
        loop {
            let at = Timestamp::now();
            let pulse = Pulse {
                at,
                stale_at: timestamp::add(at, silence),
            };
            self.courier.lease.inspect(|lease| pulse.store(lease));
            let tell = async {
                if monitor.is_watched() {
                    let told = {
                        let latest = self.latest.borrow();
                        latest.for_monitor(self.config, latest.exit(None))
                    };
                    monitor
                        .report(told.exit, &told.headline, told.metrics, Monitor::PATIENCE)
                        .await;
                }
            };
            tokio::join!(tell, sleep(tick));
        }
    }
}
