//! One term of a watch: standing by, working under the lease or without state, reloading, closing.

use std::cell::RefCell;
use std::convert::Infallible;
use std::future::pending;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use timewindow_output::text::counted;
use timewindow_report::{Exit, Monitor};
use timewindow_runner::scheduler::{Turn, Watch, Watcher};
use timewindow_runner::store::{Error, Holder, LEASE_TERM, Lease};
use timewindow_runner::{Opened, Options, Session, Stay, Tick};
use tokio::sync::watch::Sender;
use tokio::time::{Instant, sleep};

use super::Watched;
use super::monitors::{keep_alerting, keep_reporting, silence};
use super::shown::{Loaded, Shown};
use crate::run::lease::declare_left_out;
use crate::serve::Site;
use crate::{Entry, Errors, Failure, Jobs, Listen, Signals, Stopping, started, systemd};

/// Between two tries at what its holder is about to give up.
const SOON: Duration = Duration::from_millis(250);

const LOST: &str = "the lease was lost, so this watch has stopped; have it restarted";

pub(super) struct Owner<'a, T: Watched> {
    pub(super) load: &'a dyn Fn() -> Result<T, Failure>,
    pub(super) hang_ups: &'a mut Signals,
    /// As they were first loaded. No reload changes their state.
    pub(super) jobs: &'a Jobs<'a>,
    pub(super) listen: Option<Listen>,
    pub(super) stopping: &'a Stopping,
    /// The end of `--for`.
    pub(super) until: Option<Instant>,
    pub(super) shown: &'a RefCell<Shown<T>>,
    pub(super) changed: &'a Sender<()>,
    /// Whether any turn would have failed a tick.
    pub(super) fell_short: bool,
    /// Whether the stop left work undone.
    pub(super) cut_short: bool,
}

impl<T: Watched> Owner<'_, T> {
    /// `None` if it had no state, and the store is back.
    pub(super) async fn watch(&mut self) -> Result<Option<Exit>, Failure> {
        let (jobs, shown, stopping, changed) = (self.jobs, self.shown, self.stopping, self.changed);
        let options = Options {
            worst_case: Some(silence(jobs)),
            ..jobs.options(&stopping.stop.child())
        };
        let mut place = None;
        let entry = self.stand_by(&options, &mut place).await;
        if let Some(place) = place {
            // Failing that, it runs out.
            _ = place.release().await;
        }
        let (mut session, is_recorded) = match entry {
            Ok(Entry::Working(session)) => (*session, true),
            Ok(_) => return self.close(None).await.map(Some),
            Err(error) if options.runs_unrecorded => {
                shown.borrow_mut().errors.add(error);
                (Session::unrecorded(&options), false)
            }
            Err(error) => {
                self.loaded().alert(jobs, None, &[error.to_string()]).await;
                return Err(error.into());
            }
        };
        let pings = shown.borrow().pings.subscribe();
        session.observe(move |event| pings.borrow().observe(event));
        let (loaded, until) = (self.loaded(), self.until);
        declare_left_out(&session, &jobs.left_out);
        let watch = loaded.tool.watch();
        let tick = Tick {
            forgetful: jobs.has_no_memory(&session.state()),
            stay: match until {
                _ if !is_recorded => Stay::No,
                Some(until) => Stay::For(until.into_std() - started()),
                None => Stay::Forever,
            },
            ..Tick::at(session.clock().now(), watch.period)
        };
        let tick = loaded.tool.first_tick(&session, tick).await;
        if tick.forgetful && tick.stay == Stay::Forever {
            tracing::warn!("a restart may forget what is owed; set `state` to a place that lasts");
        }
        systemd::ready(&format!(
            "watching {}",
            counted(watch.jobs.len(), jobs.noun)
        ));
        let recovers = async {
            recovery(jobs, &options).await;
            session.stop().drain();
            pending().await
        };
        let loses = async {
            session.lost().await;
            shown.borrow_mut().errors.add(LOST);
            loaded.tool.end_runs();
            pending().await
        };
        let watched = tokio::select! {
            biased;
            watched = watch.run(&session, &tick, self) => watched,
            Err(failure) = keep_reporting(&session, shown, until, changed.subscribe()) => return Err(failure),
            Err(failure) = keep_alerting(&session, shown, changed.subscribe()) => return Err(failure),
            never = serve_when_free(shown, jobs, stopping, changed) => match never {},
            never = loses => never,
            never = recovers, if !is_recorded => never,
        };
        if session.stop().draining().is_cancelled() && stopping.signal().is_none() {
            return Ok(None);
        }
        watched.unwrap_or_else(|error| shown.borrow_mut().errors.add(error));
        self.close(Some(&session)).await.map(Some)
    }

    /// Waits for the lease. If the time is up first, it asks once more, as a tick does.
    /// Behind ticks in seats, it takes the `place` that keeps further ones from sitting down.
    async fn stand_by(
        &mut self,
        options: &Options,
        place: &mut Option<Lease>,
    ) -> Result<Entry, Error> {
        let (jobs, began, mut known) = (self.jobs, Instant::now(), String::new());
        let (store, mut failing) = (jobs.connect().await?, None);
        // It will ask again anyway, and hosted stores charge for each look at the holder.
        let impatient = Options {
            patience: Duration::ZERO,
            ..options.clone()
        };
        while self.until.is_none_or(|until| Instant::now() < until) {
            let queue = async |session: &Session| {
                if !place.as_ref().is_some_and(Lease::is_held) {
                    // A store that has failed fails the next bid too.
                    *place = jobs.queue(session).await.unwrap_or_default();
                }
            };
            let holder = match jobs.open_alone(&store, &impatient, queue).await {
                Ok(Opened::Ours(session)) => return Ok(Entry::Working(session)),
                Ok(Opened::Theirs(holder)) => Some(holder),
                // A holder outlasts a restart of the store, for as long as its lease does.
                Err(error)
                    if !known.is_empty()
                        && failing.get_or_insert_with(Instant::now).elapsed() < LEASE_TERM =>
                {
                    tracing::warn!("{error}");
                    None
                }
                Err(error) => return Err(error),
            };
            let pause = match self.until {
                _ if holder.as_ref().is_some_and(Holder::is_borrower) => SOON,
                // The holder is likely the run before this one, at the end of its time.
                Some(until) => ((began.elapsed() / 2).max(SOON).min(store.bid_pause()))
                    .min(until.saturating_duration_since(Instant::now())),
                None => store.bid_pause(),
            };
            failing = failing.filter(|_| holder.is_none());
            if let Some(holder) = holder.filter(|holder| holder.description != known) {
                known = holder.description;
                tracing::info!("standing by while the lease is held by {known}");
                systemd::ready("standing by");
                // The watch before this one may have told of a store that failed.
                self.loaded().alert(jobs, None, &[]).await;
            }
            tokio::select! {
                biased;
                () = options.stop.draining().cancelled() => return Ok(Entry::Locked),
                _ = self.reloaded() => {}
                () = sleep(pause) => {}
            }
        }
        let mut errors = Errors::default();
        let entry = match jobs.enter(options, None, &mut errors).await {
            Entry::Working(session) => match jobs.keep_if_alone(session, async |_| {}).await? {
                Opened::Ours(session) => Entry::Working(session),
                Opened::Theirs(holder) => {
                    let who = holder.description;
                    errors.add(format_args!(
                        "nothing was run, since {who} has some of the work and not all"
                    ));
                    Entry::Barred
                }
            },
            entry => entry,
        };
        self.shown.borrow_mut().errors = errors;
        Ok(entry)
    }

    /// There is no `session` if it only stood by.
    async fn close(&self, session: Option<&Session>) -> Result<Exit, Failure> {
        let (shown, loaded) = (self.shown, self.loaded());
        if session.is_some_and(|session| !session.is_held()) {
            shown.borrow_mut().errors.add(LOST);
        }
        let (jobs, troubles) = (loaded.tool.jobs()?, shown.borrow().troubles());
        let mut errors = shown.borrow().errors.clone();
        let close = async {
            if session.is_some() || !errors.is_empty() {
                loaded.alert(&jobs, session, &troubles).await;
            }
            if let Some(session) = session {
                errors.close(session).await;
            }
        };
        tokio::join!(close, loaded.monitor.jobs.finish(Monitor::PATIENCE));
        // Without `--for`, a job that failed hours ago has been reported, and the stop is clean.
        let is_tick = self.until.is_some() && session.is_some();
        let fell_short = is_tick && self.fell_short;
        let exit = match self.stopping.signal() {
            Some(signal) if self.cut_short || fell_short => Exit::Signal(signal),
            _ => Exit::from_success(errors.is_empty() && !fell_short),
        };
        shown.borrow_mut().errors = errors.clone();
        let report =
            (is_tick || exit == Exit::Failed).then(|| shown.borrow().report(&jobs, session));
        (loaded.tool).finish(
            &mut shown.borrow_mut().news,
            &errors,
            session.is_none(),
            exit,
        );
        if let Some(mut report) = report {
            if exit != Exit::Done {
                report.exit = exit;
            }
            let mut monitor = Monitor::new(jobs.tool, &jobs.common.monitor)?;
            monitor.finish(report, Monitor::PATIENCE).await;
        }
        Ok(exit)
    }

    fn loaded(&self) -> Rc<Loaded<T>> {
        Rc::clone(&self.shown.borrow().loaded)
    }

    fn reload(&self) -> Result<Rc<Loaded<T>>, Failure> {
        let loaded = Loaded::new((self.load)()?)?;
        if !loaded.tool.jobs()?.has_state_of(self.jobs) || loaded.tool.listen() != self.listen {
            let target =
                (self.jobs.target.as_ref()).map_or("`heartbeat_key`, ", |_| "the base URL, ");
            return Err(Failure::usage(format_args!(
                "a change to {target}`listen`, `name`, `state`, `store_timeout`, `on_state_error` or `history` needs a restart"
            )));
        }
        Ok(loaded)
    }
}

impl<T: Watched> Watcher<T::Job> for Owner<'_, T> {
    fn ended(&mut self, turn: Turn<T::Job>) {
        let Shown { news, pings, .. } = &mut *self.shown.borrow_mut();
        self.fell_short |= !T::ended(news, &turn, self.jobs, &pings.borrow());
        // A run that is left to finish after a signal is not cut short, however it ends.
        self.cut_short |= self.stopping.stop.aborting().is_cancelled() && !turn.is_green();
        self.changed.send_replace(());
    }

    async fn reloaded(&mut self) -> Watch<T::Job> {
        loop {
            self.hang_ups.next().await;
            systemd::reloading();
            self.changed.send_replace(());
            let mut shown = self.shown.borrow_mut();
            match self.reload() {
                Ok(loaded) => {
                    let watch = loaded.tool.watch();
                    let count = counted(watch.jobs.len(), self.jobs.noun);
                    tracing::info!("reloaded: watching {count}");
                    systemd::ready(&format!("watching {count}"));
                    loaded.monitor.jobs.carry_on(&shown.pings.borrow());
                    shown.pings.send_replace(loaded.monitor.jobs.clone());
                    shown.news = loaded.tool.news(Some(&shown.news));
                    if let Some(site) = &shown.site {
                        site.tool.send_replace(Arc::clone(&loaded.tool));
                    }
                    (shown.loaded, shown.refused) = (loaded, None);
                    return watch;
                }
                Err(failure) => {
                    const KEPT: &str = "the reload failed, so the old config stays in force";
                    failure.print();
                    tracing::error!("{KEPT}");
                    systemd::ready(KEPT);
                    shown.refused = Some(format!("the reload failed: {failure}"));
                }
            }
        }
    }

    fn until(&self) -> Option<Instant> {
        self.until
    }
}

/// Opens the site, if its address was taken at the start.
async fn serve_when_free<T: Watched>(
    shown: &RefCell<Shown<T>>,
    jobs: &Jobs<'_>,
    stopping: &Stopping,
    changed: &Sender<()>,
) -> Infallible {
    while shown.borrow().site.is_none() {
        let tool = Arc::clone(&shown.borrow().loaded.tool);
        match Site::open(&tool, jobs, &stopping.stop).await {
            Ok(None) => break,
            Ok(site) => {
                shown.borrow_mut().site = site;
                changed.send_replace(());
            }
            Err(_) => sleep(SOON).await,
        }
    }
    pending().await
}

/// Waits until the store answers a bid for the lease, whoever gets it.
async fn recovery(jobs: &Jobs<'_>, options: &Options) {
    let pause = Duration::from_secs(if jobs.location.is_shared() { 5 } else { 1 });
    loop {
        sleep(pause).await;
        match jobs.open(options).await {
            Ok(Opened::Ours(session)) if session.close().await.is_empty() => return,
            Ok(Opened::Theirs(_)) => return,
            Ok(Opened::Ours(_)) | Err(_) => {}
        }
    }
}
