//! `bundle run`: one tick, from the lease to the verdict.

mod child;
mod clock;
mod preflight;
mod relay;
mod report;
mod selection;
mod signals;
mod work;

use std::time::Duration;

use jiff::Timestamp;
use timewindow_cli::Failure;
use timewindow_cli::OnStateError;
use timewindow_output::console;
use timewindow_process::Stopper;
use timewindow_report::{Exit, Monitor};
use timewindow_store::{Error, Lease, Life, Location};
use tokio::time::timeout;

use self::clock::Clock;
use self::preflight::Obstacle;
use self::report::Report;
use crate::TOOL;
use crate::args::RunFlags;
use crate::config::Config;
use crate::plan::{Exited, Known, Part, Tick, replay};
use crate::state::{self, State};

pub(crate) async fn run(config: &Config, flags: &RunFlags) -> Result<Exit, Failure> {
    let parts = selection::parts(config, flags)?;
    let location = state::locate(config)?;
    child::register_secrets(config);
    if flags.dry_run {
        return dry_run(config, &location, parts).await;
    }

    let mut monitor = Monitor::new(TOOL, &config.common)?;
    let stopper = signals::forward()?;
    let clock = Clock::start(config.plan.budget);
    console::detach();
    timewindow_process::reap_orphans().map_err(Failure::failed)?;

    let mut report = tick(config, &location, parts, &clock, &stopper, &mut monitor).await;
    // A tick that left the work to another must not vouch for it.
    if monitor.is_watched() && !report.facts.locked {
        monitor
            .finish(report.for_monitor(), clock.for_closing(Monitor::PATIENCE))
            .await;
    }
    timewindow_process::dismiss_guardian().await;
    report.dropped_bytes = relay::drain(&clock, &stopper).await;
    clock
        .report_end()
        .inspect(|end| console::give_up_at(end.into_std()));
    report.print();
    Ok(report.exit())
}

async fn tick<'a>(
    config: &'a Config,
    location: &Location,
    parts: Vec<Part>,
    clock: &Clock,
    stopper: &Stopper,
    monitor: &mut Monitor,
) -> Report<'a> {
    let mut lease = None;
    let mut report = Report::new(config, clock.began());
    let state = match preflight::preflight(config, location, clock, stopper, &mut lease).await {
        Ok(state) => Some(state),
        Err(Obstacle::Held(holder))
            if holder.life != Life::Overdue && parts.contains(&Part::Forced) =>
        {
            // The holder runs only what is due, so the work cannot be left to it.
            report.obstacle(&Obstacle::Store(format!(
                "the lease is held by {}, so nothing was forced; try again when it ends",
                holder.description
            )));
            None
        }
        Err(obstacle) => {
            let go_on = matches!(obstacle, Obstacle::Store(_))
                && config.common.on_state_error == OnStateError::Run;
            report.obstacle(&obstacle);
            go_on.then(|| State::blank(config))
        }
    };
    if let Some(state) = state {
        monitor.start();
        let mut tick = Tick::new(&config.plan, with_parts(state, parts));
        // Records that start from a blank would overwrite the true ones.
        let recorder = lease.as_ref().filter(|_| !report.facts.store_failed);
        work::work(config, &mut tick, clock, stopper, lease.as_ref(), recorder).await;
        let unproven = !config.common.state.is_set()
            && lease.as_ref().and_then(Lease::previous_heartbeat).is_none();
        report.facts.forgetful = unproven || matches!(location, Location::None);
        report.add(tick);
    }
    if let Some(lease) = lease {
        let within = clock.for_closing(Duration::MAX);
        if let Err(error) = timeout(within, lease.release())
            .await
            .unwrap_or(Err(Error::TimedOut(within)))
        {
            report.obstacle(&Obstacle::Store(format!(
                "this tick's records may not be saved: {error}"
            )));
        }
    }
    report.took = clock.moment().elapsed;
    report
}

/// Plans as a tick would if every due section succeeded at once.
async fn dry_run(config: &Config, location: &Location, parts: Vec<Part>) -> Result<Exit, Failure> {
    let now = Timestamp::now();
    let mut report = Report::new(config, now);
    report.dry_run = true;
    match State::peek(config, location).await {
        Ok(state) => {
            let mut tick = Tick::new(&config.plan, with_parts(state, parts));
            replay(&mut tick, now, Duration::ZERO, |_, _, _| {
                (Exited::Code(0), Duration::ZERO)
            });
            report.add(tick);
        }
        Err(error) => report.obstacle(&Obstacle::Store(error.to_string())),
    }
    report.print();
    Ok(report.exit())
}

fn with_parts(state: State, parts: Vec<Part>) -> Vec<Known> {
    state
        .known
        .into_iter()
        .zip(parts)
        .map(|(known, part)| Known { part, ..known })
        .collect()
}
