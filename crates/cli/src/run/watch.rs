//! Staying up: standing by, going on without state, and reloading.

mod monitors;
mod shown;

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use timewindow_output::text::counted;
use timewindow_output::{console, log};
use timewindow_report::{Exit, Monitor, Report};
use timewindow_runner::scheduler::{Turn, Watch, Watcher};
use timewindow_runner::{Job, Opened, Options, Session, Tick};
use tokio::sync::watch::Sender;
use tokio::time::sleep;

use self::monitors::{keep_alerting, keep_reporting, silence};
use self::shown::{Loaded, Shown};
use super::alerts::Alerts;
use crate::serve::{Served, Site};
use crate::{Args, Errors, Failure, Jobs, Listen, Signals, Stopping};

/// A tool's config, with all its variables set: what a watch needs of that tool.
pub trait Watched: Served + Sized {
    /// Its kind of job.
    type Job: Job;
    /// Each job's latest news.
    type News;

    /// Reads the file.
    ///
    /// # Errors
    /// When it, or a variable that it needs, is not usable.
    fn load(args: &Args) -> Result<Self, Failure>;

    /// Its jobs and their state.
    ///
    /// # Errors
    /// When the state cannot be located.
    fn jobs(&self) -> Result<Jobs<'_>, Failure>;

    /// The same jobs, ready to run.
    fn watch(&self) -> Watch<Self::Job>;

    /// The tick from which to catch up, once the lease is won. It also logs what is watched.
    fn first_tick(&self, session: &Session) -> impl Future<Output = Tick>;

    /// No news yet, or after a reload what still holds of that from `before`.
    fn news(&self, before: Option<&Self::News>) -> Self::News;

    /// Takes in a turn that has ended.
    fn ended(news: &mut Self::News, turn: &Turn<Self::Job>, jobs: &Jobs);

    /// How the jobs stand, for the monitors.
    fn report(news: &Self::News) -> Report;

    /// Prints the closing line. A watch that only `stood_by` never had the lease.
    fn finish(news: &mut Self::News, errors: &Errors, stood_by: bool, exit: Exit);
}

/// Runs the jobs of `T` until a signal stops it. Those under way then get `grace`.
///
/// # Errors
/// When the config is not usable, or the store fails before any work.
pub async fn watch<T: Watched>(args: &Args, grace: Duration) -> Result<Exit, Failure> {
    let mut hang_ups = Signals::hang_ups()?;
    let mut loaded = Loaded::<T>::from_file(args)?;
    let stopping = Stopping::listen(grace)?;
    log::show_times();
    console::detach();
    let site = Site::open(&loaded.tool, &loaded.tool.jobs()?, &stopping.stop).await?;
    loop {
        let shown = Shown {
            news: loaded.tool.news(None),
            pings: Arc::new(Mutex::new(loaded.monitor.jobs.clone())),
            errors: Errors::default(),
            refused: None,
            site: site.clone(),
            loaded: Rc::clone(&loaded),
        };
        let (first, shown) = (loaded, RefCell::new(shown));
        let mut owner = Owner {
            args,
            hang_ups: &mut hang_ups,
            jobs: &first.tool.jobs()?,
            listen: first.tool.listen(),
            stopping: &stopping,
            shown: &shown,
            changed: &Sender::new(()),
            cut_short: false,
        };
        if let Some(exit) = owner.watch(&first).await? {
            return Ok(exit);
        }
        loaded = Rc::clone(&shown.borrow().loaded);
        site.iter()
            .for_each(|site| drop(site.metrics.send_replace(None)));
        tracing::info!("the store is back, so this watch returns to its lease and cursors");
    }
}

struct Owner<'a, T: Watched> {
    args: &'a Args,
    hang_ups: &'a mut Signals,
    jobs: &'a Jobs<'a>,
    listen: Option<Listen>,
    stopping: &'a Stopping,
    shown: &'a RefCell<Shown<T>>,
    changed: &'a Sender<()>,
    /// Whether the stop left work undone.
    cut_short: bool,
}

impl<T: Watched> Owner<'_, T> {
    /// Watches under one lease, or without state. `None` if it had none, and the store is back.
    async fn watch(&mut self, first: &Loaded<T>) -> Result<Option<Exit>, Failure> {
        let (jobs, shown, stopping, changed) = (self.jobs, self.shown, self.stopping, self.changed);
        let options = Options {
            worst_case: Some(silence(jobs)),
            ..jobs.options(&stopping.stop.child())
        };
        let held =
            async { Session::stand_by(&jobs.connect().await?, &options, &jobs.migrate).await };
        let (mut session, is_recorded) = match held.await {
            Ok(Some(session)) => (session, true),
            Ok(None) => {
                T::finish(
                    &mut shown.borrow_mut().news,
                    &Errors::default(),
                    true,
                    Exit::Done,
                );
                return Ok(Some(Exit::Done));
            }
            Err(error) if options.runs_unrecorded => {
                shown.borrow_mut().errors.add(error);
                (Session::unrecorded(&options), false)
            }
            Err(error) => {
                let alerts = Alerts::new(jobs, &first.monitor, None);
                alerts.send(&[error.to_string()]).await;
                return Err(error.into());
            }
        };
        let pings = Arc::clone(&shown.borrow().pings);
        session.observe(move |event| {
            (pings.lock().unwrap_or_else(PoisonError::into_inner)).observe(event);
        });
        let tick = first.tool.first_tick(&session).await;
        let recovers = async {
            recovery(jobs, &options).await;
            session.stop().drain();
            std::future::pending().await
        };
        let watched = tokio::select! {
            biased;
            watched = first.tool.watch().run(&session, &tick, self) => watched,
            Err(failure) = keep_reporting(&session, shown, changed.subscribe()) => return Err(failure),
            Err(failure) = keep_alerting(&session, shown, changed.subscribe()) => return Err(failure),
            never = recovers, if !is_recorded => never,
        };
        if !is_recorded && stopping.signal().is_none() {
            return Ok(None);
        }
        watched.unwrap_or_else(|error| shown.borrow_mut().errors.add(error));
        self.close(&session).await.map(Some)
    }

    async fn close(&self, session: &Session) -> Result<Exit, Failure> {
        let shown = self.shown;
        if !session.is_held() {
            let lost = "the lease was lost, so this watch has stopped; have it restarted";
            shown.borrow_mut().errors.add(lost);
        }
        let (loaded, troubles) = (Rc::clone(&shown.borrow().loaded), shown.borrow().troubles());
        let (jobs, monitor, mut errors) = (
            loaded.tool.jobs()?,
            &loaded.monitor,
            shown.borrow().errors.clone(),
        );
        let close = async {
            let alerts = Alerts::new(&jobs, monitor, Some(session));
            alerts.send(&troubles).await;
            errors.close(session).await;
        };
        tokio::join!(close, monitor.jobs.finish(Monitor::PATIENCE));
        // A job that failed hours ago has been reported, and does not make this stop unclean.
        let exit = match self.stopping.signal() {
            Some(signal) if self.cut_short => Exit::Signal(signal),
            _ => Exit::from_success(errors.is_empty()),
        };
        shown.borrow_mut().errors = errors.clone();
        let report = shown.borrow().report();
        T::finish(&mut shown.borrow_mut().news, &errors, false, exit);
        if exit == Exit::Failed {
            let mut monitor = Monitor::new(jobs.tool, jobs.common)?;
            monitor.finish(report, Monitor::PATIENCE).await;
        }
        Ok(exit)
    }

    fn reload(&self) -> Result<Rc<Loaded<T>>, Failure> {
        let loaded = Loaded::<T>::from_file(self.args)?;
        if !loaded.tool.jobs()?.has_state_of(self.jobs) || loaded.tool.listen() != self.listen {
            let target = self.jobs.target.as_ref().map_or("", |_| "the base URL, ");
            return Err(Failure::usage(format_args!(
                "a change to {target}`listen`, `name`, `state`, `store_timeout`, `on_state_error` or `history` needs a restart"
            )));
        }
        Ok(loaded)
    }
}

impl<T: Watched> Watcher<T::Job> for Owner<'_, T> {
    fn ended(&mut self, turn: Turn<T::Job>) {
        self.cut_short |= self.stopping.signal().is_some() && !turn.is_green();
        T::ended(&mut self.shown.borrow_mut().news, &turn, self.jobs);
        self.changed.send_replace(());
    }

    async fn reloaded(&mut self) -> Watch<T::Job> {
        loop {
            self.hang_ups.next().await;
            self.changed.send_replace(());
            let mut shown = self.shown.borrow_mut();
            match self.reload() {
                Ok(loaded) => {
                    let watch = loaded.tool.watch();
                    tracing::info!(
                        "reloaded: watching {}",
                        counted(watch.jobs.len(), self.jobs.noun)
                    );
                    *shown.pings.lock().unwrap_or_else(PoisonError::into_inner) =
                        loaded.monitor.jobs.clone();
                    shown.news = loaded.tool.news(Some(&shown.news));
                    if let Some(site) = &shown.site {
                        site.tool.send_replace(Arc::clone(&loaded.tool));
                    }
                    (shown.loaded, shown.refused) = (loaded, None);
                    return watch;
                }
                Err(failure) => {
                    failure.print();
                    tracing::error!("the reload failed, so the old config stays in force");
                    shown.refused = Some(format!("the reload failed: {failure}"));
                }
            }
        }
    }
}

/// Waits until the store answers a bid for the lease, whoever gets it.
async fn recovery(jobs: &Jobs<'_>, options: &Options) {
    let pause = Duration::from_secs(if jobs.location.is_shared() { 5 } else { 1 });
    loop {
        sleep(pause).await;
        let Ok(store) = jobs.connect().await else {
            continue;
        };
        match Session::open(&store, options, &jobs.migrate).await {
            Ok(Opened::Ours(session)) if session.close().await.is_empty() => return,
            Ok(Opened::Theirs(_)) => return,
            Ok(Opened::Ours(_)) | Err(_) => {}
        }
    }
}
