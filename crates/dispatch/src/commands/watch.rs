//! `dispatch watch`: staying up, and calling each route at its slot.
//!
//! Each route is judged at its next firing, and at least once a `tick`. That retries what it owes,
//! and keeps its cursor fresh for whoever takes over.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use jiff::Timestamp;
use timewindow::{Window, headroom, timestamp};
use timewindow_cli::config::OnStateError;
use timewindow_cli::text::counted;
use timewindow_cli::{Exit, Failure, Monitor, console, log};
use timewindow_clock::Clock;
use timewindow_store::{Error, Lease};
use tokio::sync::Semaphore;
use tokio::time::sleep;

use super::tick::plan_all;
use crate::TOOL;
use crate::call::{Caller, Endpoint};
use crate::config::Config;
use crate::courier::Courier;
use crate::outcome::{Outcome, Status};
use crate::plan::{Plan, Record, Tick};
use crate::report::{self, Report};
use crate::state::{Pulse, State, Stored, Turn};
use crate::stop::Stop;

/// How often a watch that is standing by asks for the lease.
const ASK_EVERY: Duration = Duration::from_secs(1);

pub(crate) async fn run(config: &Config) -> Result<Exit, Failure> {
    let caller = Caller::new(config)?;
    let endpoints = caller.endpoints(&config.routes)?;
    let state = State::new(config, &caller.origin)?;
    let mut monitor = Monitor::new(TOOL, &config.common)?;
    let stop = Stop::listen()?;
    log::show_times();
    console::detach();

    let mut report = Report::new(config, Timestamp::now(), Status::NotDue);
    let (lease, stored) = match stand_by(&state, &stop).await {
        Ok(Some((lease, stored))) => (Some(lease), stored),
        Ok(None) => {
            Report::new(config, report.at, Status::Locked).print(Exit::Done);
            return Ok(Exit::Done);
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
        courier: Courier {
            budget: None,
            ..Courier::new(config, &caller, lease.as_ref(), &stop)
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
        unfinished = watch.keep_time(plans, Clock::system()) => unfinished,
        () = watch.keep_reporting(&mut monitor) => false,
    };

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
    Ok(exit)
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
            .run_until_cancelled(sleep(ASK_EVERY))
            .await
            .is_none()
        {
            return Ok(None);
        }
    }
}

struct Watch<'a> {
    config: &'a Config,
    endpoints: Vec<Endpoint<'a>>,
    courier: Courier<'a>,
    lanes: Semaphore,
    /// Each route's latest outcome that was news.
    latest: RefCell<Report<'a>>,
}

/// A route that has done what it could for now.
struct Resting {
    route: usize,
    wake: Timestamp,
    record: Record,
    fell_short: bool,
}

impl<'a> Watch<'a> {
    /// Runs until a signal comes or the lease is lost. Returns whether that cut any work short.
    async fn keep_time(&self, plans: Vec<Plan<'a>>, clock: Clock) -> bool {
        let first = plans.into_iter().enumerate();
        let mut working =
            FuturesUnordered::from_iter(first.map(|(route, plan)| self.work(route, plan)));
        let mut resting = BTreeMap::<(Timestamp, usize), Record>::new();
        let mut judged_at = clock.now();
        loop {
            let next_wake = resting
                .first_key_value()
                .map_or(Timestamp::MAX, |((wake, _), _)| *wake);
            tokio::select! {
                biased;
                () = self.must_end() => break,
                Some(Resting { route, wake, record, .. }) = working.next() => {
                    resting.insert((wake, route), record);
                }
                now = clock.sleep_while(judged_at..next_wake) => {
                    // Once the clock is set back, every wake-up time is too late.
                    let up_to = if now < judged_at { Timestamp::MAX } else { now };
                    judged_at = now;
                    // The store may have recovered.
                    self.courier.store_error.take();
                    for ((_, route), record) in resting.extract_if(..=(up_to, usize::MAX), |_, _| true) {
                        working.push(self.work(route, self.plan(route, record, now)));
                    }
                }
            }
        }
        working
            .fold(false, async |any, resting| any | resting.fell_short)
            .await
    }

    async fn must_end(&self) {
        let lost = async {
            match self.courier.lease {
                Some(lease) => lease.lost().await,
                None => std::future::pending().await,
            }
        };
        self.courier.stop.waiting.run_until_cancelled(lost).await;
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

    async fn work(&self, route: usize, mut plan: Plan<'a>) -> Resting {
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

        let judged_at = plan.window.until();
        let coming = Window::new(judged_at, timestamp::add(judged_at, self.config.tick));
        let wake = endpoint
            .route
            .rules
            .timetable
            .first_own(coming)
            .unwrap_or(coming.until());
        Resting {
            route,
            wake,
            record: plan.record,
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
