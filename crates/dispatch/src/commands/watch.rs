//! `dispatch watch`: staying up, and calling each route at its slot.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use jiff::Timestamp;
use timewindow::headroom;
use timewindow_cli::{Args, Failure, Jobs, Shutdown, Stopping};
use timewindow_output::text::counted;
use timewindow_output::{console, log};
use timewindow_report::{Exit, Monitor};
use timewindow_runner::scheduler::{Turn, Watch, Watcher};
use timewindow_runner::{Opened, Options, Session, Tick};
use tokio::signal::unix::SignalKind;
use tokio::time::sleep;

use crate::config::Config;
use crate::job::{Caller, Endpoint};
use crate::report::{Report, RouteReport, Status};
use crate::state::{self, Gap};
use crate::{STOP_GRACE, TOOL};

pub(crate) async fn run(args: &Args) -> Result<Exit, Failure> {
    let mut hang_ups = Shutdown::listen_for(&[SignalKind::hangup()])?;
    let mut loaded = Rc::new(Loaded::from_file(args)?);
    let stopping = Stopping::listen(STOP_GRACE)?;
    log::show_times();
    console::detach();
    loop {
        let first = Rc::clone(&loaded);
        let shown = RefCell::new(Shown::new(&first));
        let mut owner = Owner {
            args,
            hang_ups: &mut hang_ups,
            jobs: &state::jobs(&first.config, &first.caller.origin)?,
            stopping: &stopping,
            shown: &shown,
            cut_short: false,
        };
        if let Some(exit) = owner.watch(&first).await? {
            return Ok(exit);
        }
        loaded = shown.into_inner().loaded;
        tracing::info!("the store is back, so this watch returns to its lease and cursors");
    }
}

/// A config whose variables are all set.
struct Loaded {
    config: Config,
    caller: std::sync::Arc<Caller>,
    watch: Watch<Endpoint>,
}

impl Loaded {
    fn from_file(args: &Args) -> Result<Self, Failure> {
        let config = Config::load(args)?.config;
        let caller = Caller::new(&config)?;
        Monitor::new(TOOL, &config.common)?;
        let watch = Watch {
            jobs: caller.endpoints(&config.routes)?,
            period: config.tick,
            concurrency: config.concurrency,
        };
        Ok(Self {
            config,
            caller,
            watch,
        })
    }
}

/// What the monitors are told: the config in force, and each route's latest news.
struct Shown {
    loaded: Rc<Loaded>,
    report: Report,
}

impl Shown {
    fn new(loaded: &Rc<Loaded>) -> Self {
        let origin = Some(&loaded.caller.origin);
        Self {
            report: Report::new(&loaded.config, origin, Timestamp::now(), Status::NotDue),
            loaded: Rc::clone(loaded),
        }
    }
}

struct Owner<'a> {
    args: &'a Args,
    hang_ups: &'a mut Shutdown,
    jobs: &'a Jobs<'a>,
    stopping: &'a Stopping,
    shown: &'a RefCell<Shown>,
    /// Whether the stop left work undone.
    cut_short: bool,
}

impl Owner<'_> {
    /// Watches under one lease, or without state. `None` if it had none, and the store is back.
    async fn watch(&mut self, first: &Loaded) -> Result<Option<Exit>, Failure> {
        let (jobs, shown, stopping) = (self.jobs, self.shown, self.stopping);
        let options = Options {
            worst_case: Some(silence(&first.config)),
            ..jobs.options(&stopping.stop.child())
        };
        let held =
            async { Session::stand_by(&jobs.connect().await?, &options, &jobs.migrate).await };
        let (session, is_recorded) = match held.await {
            Ok(Some(session)) => (session, true),
            Ok(None) => {
                shown.borrow_mut().report.set_all(Status::Locked);
                return Ok(Some(shown.borrow().report.finish(Exit::Done)));
            }
            Err(error) if options.runs_unrecorded => {
                shown.borrow_mut().report.errors.add(error);
                (Session::unrecorded(&options), false)
            }
            Err(error) => return Err(error.into()),
        };
        let gap = Gap::of(&first.config, &session.state());
        let tick = gap
            .fill(
                Tick::at(Timestamp::now(), jobs.period),
                &first.caller.client,
            )
            .await
            .tick;
        let routes = counted(jobs.specs.len(), "route");
        tracing::info!("watching {routes} on {}", first.caller.origin.describe());
        let recovers = async {
            recovery(jobs, &options).await;
            session.stop().drain();
            std::future::pending().await
        };
        let watched = tokio::select! {
            biased;
            watched = first.watch.clone().run(&session, &tick, self) => watched,
            never = keep_reporting(&session, shown) => never,
            never = recovers, if !is_recorded => never,
        };
        if !is_recorded && stopping.signal().is_none() {
            return Ok(None);
        }

        let (loaded, mut report) = {
            let shown = shown.borrow();
            (Rc::clone(&shown.loaded), shown.report.clone())
        };
        watched.unwrap_or_else(|error| report.errors.add(error));
        if !session.is_held() {
            report
                .errors
                .add("the lease was lost, so this watch has stopped; have it restarted");
        }
        report.errors.close(&session).await;
        // A route that failed hours ago has been reported, and does not make this stop unclean.
        let exit = report.finish(match stopping.signal() {
            Some(signal) if self.cut_short => Exit::Signal(signal),
            _ => Exit::from_success(report.errors.is_empty()),
        });
        if exit == Exit::Failed {
            let mut monitor = Monitor::new(TOOL, &loaded.config.common)?;
            monitor
                .finish(report.for_monitor(exit), Monitor::PATIENCE)
                .await;
        }
        Ok(Some(exit))
    }

    fn reload(&self) -> Result<Rc<Loaded>, Failure> {
        let loaded = Loaded::from_file(self.args)?;
        let next = state::jobs(&loaded.config, &loaded.caller.origin)?;
        if !next.has_state_of(self.jobs) {
            let keys =
                "the base URL, `name`, `state`, `store_timeout`, `on_state_error` or `history`";
            return Err(Failure::usage(format_args!(
                "a change to {keys} needs a restart"
            )));
        }
        drop(next);
        Ok(Rc::new(loaded))
    }
}

impl Watcher<Endpoint> for Owner<'_> {
    fn ended(&mut self, turn: Turn<Endpoint>) {
        self.cut_short |= self.stopping.signal().is_some() && !turn.is_green();
        self.shown
            .borrow_mut()
            .report
            .update(RouteReport::of(&turn, self.jobs));
    }

    async fn reloaded(&mut self) -> Watch<Endpoint> {
        loop {
            self.hang_ups.next().await;
            let reloaded = self.reload();
            let mut shown = self.shown.borrow_mut();
            match reloaded {
                Ok(loaded) => {
                    tracing::info!(
                        "reloaded: watching {}",
                        counted(loaded.watch.jobs.len(), "route")
                    );
                    let before = std::mem::replace(&mut *shown, Shown::new(&loaded));
                    shown.report.carry_on(before.report);
                    return loaded.watch.clone();
                }
                Err(failure) => {
                    failure.print();
                    shown.report.refused_reload(&failure);
                }
            }
        }
    }
}

/// Once a `tick`, shows the state and the monitors that this watch is alive.
async fn keep_reporting<T>(session: &Session, shown: &RefCell<Shown>) -> T {
    loop {
        let loaded = Rc::clone(&shown.borrow().loaded);
        session.beat(silence(&loaded.config));
        let tell = async {
            let monitor = Monitor::new(TOOL, &loaded.config.common);
            if let Some(mut monitor) = monitor.ok().filter(Monitor::is_watched) {
                let told = shown.borrow().report.standing();
                monitor.report(told, Monitor::PATIENCE).await;
            }
        };
        tokio::join!(tell, sleep(loaded.config.tick));
    }
}

/// For how long a watch may give no sign of life before ticks stop trusting it.
fn silence(config: &Config) -> Duration {
    config.tick.saturating_mul(2) + headroom(config.store_timeout)
}

/// Waits until the store answers a bid for the lease, whoever gets it.
async fn recovery(jobs: &Jobs<'_>, options: &Options) {
    loop {
        sleep(Duration::from_secs(if jobs.location.is_redis() {
            5
        } else {
            1
        }))
        .await;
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
