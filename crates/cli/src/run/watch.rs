//! Staying up: what a watch needs of its tool, and its life from start to exit.

mod monitors;
mod owner;
mod shown;

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use timewindow::duration;
use timewindow_output::{console, log};
use timewindow_report::{Exit, JobPings, Report};
use timewindow_runner::scheduler::{Recurring, Turn, Watch};
use timewindow_runner::{JobView, Session, Tick};
use tokio::sync::watch::Sender;
use tokio::time::Instant;

use self::owner::Owner;
use self::shown::{Loaded, Shown};
use crate::serve::{Served, Site};
use crate::{Errors, Failure, Jobs, Signals, Stopping, started, systemd};

/// The flags of `watch`.
#[derive(Clone, Copy, Debug, clap::Args)]
#[command(about = None, long_about = None)]
pub struct WatchFlags {
    /// Keep time for this long, let running work finish, and exit as a tick would
    #[arg(long = "for", value_name = "DURATION", value_parser = duration::parse)]
    span: Option<Duration>,
}

/// A tool's config, with all its variables set: what a watch needs of that tool.
pub trait Watched: Served + Sized {
    /// Its kind of job.
    type Job: Recurring;
    /// Each job's latest news.
    type News;

    /// Its jobs and their state.
    ///
    /// # Errors
    /// When the state cannot be located.
    fn jobs(&self) -> Result<Jobs<'_>, Failure>;

    /// The same jobs, ready to run.
    fn watch(&self) -> Watch<Self::Job>;

    /// Completes the tick from which to catch up, once the lease is won. It also logs what is watched.
    fn first_tick(&self, session: &Session, tick: Tick) -> impl Future<Output = Tick>;

    /// No news yet, or after a reload what still holds of that from `before`.
    fn news(&self, before: Option<&Self::News>) -> Self::News;

    /// Takes in a turn that has ended, and says whether a tick would pass with it. `pings` know of
    /// its runs already.
    fn ended(news: &mut Self::News, turn: &Turn<Self::Job>, jobs: &Jobs, pings: &JobPings) -> bool;

    /// Looks, once a `tick`, for trouble that no turn would show.
    fn survey(&self, _: &Session) {}

    /// How the jobs stand, for the monitors.
    fn report(&self, news: &Self::News, jobs: &Jobs) -> Report;

    /// Adds to the jobs' views, for the monitors, what only the tool knows.
    fn amend(&self, _: &Jobs, _: &mut [JobView]) {}

    /// Ends the runs under way, if it can: another holder is about to repeat them.
    fn end_runs(&self) {}

    /// Prints the closing line. A watch that only `stood_by` never had the lease.
    fn finish(&self, news: &mut Self::News, errors: &Errors, stood_by: bool, exit: Exit);
}

/// Runs the jobs that `load` gives, at first and at each SIGHUP, until it is stopped or its time is up.
///
/// # Errors
/// When the config is not usable, or the store fails before any work.
pub async fn watch<T: Watched>(
    flags: WatchFlags,
    stopping: &Stopping,
    load: impl Fn() -> Result<T, Failure>,
) -> Result<Exit, Failure> {
    let mut hang_ups = Signals::hang_ups()?;
    let mut loaded = Loaded::new(load()?)?;
    // From the start of the process, so that runs which wait for each other do not drift.
    let until = flags.span.map(|span| Instant::from_std(started() + span));
    log::show_times();
    console::detach();
    let mut site = match Site::open(&loaded.tool, &loaded.tool.jobs()?, &stopping.stop).await {
        // The run before this one may still have the address.
        Err(Failure::Failed(why)) if until.is_some() => {
            tracing::warn!("{why}; it is tried again once this watch has the lease");
            None
        }
        site => site?,
    };
    tokio::spawn(systemd::feed_watchdog());
    let stopped = stopping.stop.draining().clone().cancelled_owned();
    tokio::spawn(async {
        stopped.await;
        systemd::stopping();
    });
    let mut refused = None;
    loop {
        let shown = Shown {
            news: loaded.tool.news(None),
            pings: Sender::new(loaded.monitor.jobs.clone()),
            errors: Errors::default(),
            refused,
            site,
            loaded: Rc::clone(&loaded),
        };
        let (first, shown) = (loaded, RefCell::new(shown));
        let mut owner = Owner {
            load: &load,
            hang_ups: &mut hang_ups,
            jobs: &first.tool.jobs()?,
            listen: first.tool.listen(),
            stopping,
            until,
            shown: &shown,
            changed: &Sender::new(()),
            fell_short: false,
            cut_short: false,
        };
        if let Some(exit) = owner.watch().await? {
            return Ok(exit);
        }
        Shown {
            loaded,
            site,
            refused,
            ..
        } = shown.into_inner();
        site.iter()
            .for_each(|site| drop(site.metrics.send_replace(None)));
        tracing::info!("the store is back, so this watch returns to its lease and cursors");
    }
}
