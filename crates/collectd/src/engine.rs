//! Carries out the plan: each step becomes a task, so that no source waits for another.

mod collect;
mod intake;
mod lanes;
mod replicas;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures_util::{FutureExt, TryFutureExt};
use timewindow_archive::{Archive, Lock, Reader};
use timewindow_cli::Failure;
use timewindow_clock::Clock;
use timewindow_http::Client;
use timewindow_output::text;
use timewindow_process::{Signal, Stopper};
use tokio::sync::{Notify, watch};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use self::intake::Intake;
pub(crate) use self::lanes::select;
use self::lanes::{Demand, Lanes};
pub(crate) use self::replicas::Replicas;
use crate::config::Config;
use crate::plan::{Action, Event, Planner, Record, Step};
use crate::report::{Daemon, Live, Report};
use crate::source::{Limits, Sources, Spools};

type Change = timewindow_archive::Change<Event>;

/// The running collector.
pub(crate) struct Engine {
    mode: Mode,
    name: String,
    data: PathBuf,
    clock: Clock,
    archive: Archive<Record>,
    spools: Spools,
    intake: Intake,
    replicas: Option<Replicas>,
    client: Client,
    stopper: Stopper,
    state: Mutex<State>,
    /// Wakes the loop after a reload.
    replanned: Notify,
    draining: CancellationToken,
    /// Each task holds a receiver, so this closes when the last one ends.
    tasks: watch::Sender<()>,
    /// Marked whenever a source's work is done.
    progress: watch::Sender<()>,
}

/// Who the engine works for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    Daemon,
    /// `collectd now` by itself: it collects only on demand, and prints the results itself.
    Command,
}

/// Why nothing was collected on demand.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("{0}")]
    Unknown(String),
    #[error("the config has been edited since it was loaded; send the daemon SIGHUP")]
    Edited,
    #[error("the daemon is shutting down")]
    Draining,
}

struct State {
    planner: Planner,
    lanes: Lanes,
    daemon: Daemon,
}

impl Engine {
    /// Opens the database. Nothing is collected before [`load`](Self::load).
    pub(crate) fn open(
        config: &Config,
        lock: Lock,
        mode: Mode,
        replicas: Option<Replicas>,
        clock: Clock,
    ) -> Result<Arc<Self>, Failure> {
        let archive = Archive::open(lock, config.retention).map_err(Failure::failed)?;
        let state = State {
            planner: Planner::new(archive.seed()),
            lanes: Lanes::new(),
            daemon: Daemon::running(clock.now()),
        };
        Ok(Arc::new(Self {
            mode,
            name: config.common.name.clone(),
            data: config.data.clone(),
            clock,
            archive,
            spools: Spools::new(config.data.with_file_name("")),
            intake: Intake::new(),
            replicas,
            client: Client::new(),
            stopper: Stopper::new(),
            state: Mutex::new(state),
            replanned: Notify::new(),
            draining: CancellationToken::new(),
            tasks: watch::Sender::new(()),
            progress: watch::Sender::new(()),
        }))
    }

    /// Replaces the sources, prunes, and stores the plan. Collections that are running carry on.
    pub(crate) async fn load(
        self: &Arc<Self>,
        config: &Config,
        sources: Sources,
    ) -> Result<(), Failure> {
        let records = self.read(|reader| reader.records()).await?;
        self.archive.retain(config.retention);
        let changes = {
            let mut state = self.state();
            state.lanes.replace(config, sources);
            let cadences = config
                .sources
                .iter()
                .map(|source| (&source.name, &source.cadence));
            let mut steps = state.planner.load(cadences, &records, self.clock.now());
            steps.retain(|step| {
                self.mode == Mode::Daemon || !matches!(step.action, Action::Collect(_))
            });

            let planned = config.sources.iter().map(|source| {
                self.planned(
                    &state,
                    &source.name,
                    source.cadence.to_string(),
                    source.limits,
                )
            });
            let mut changes = Vec::from_iter(planned);
            changes.extend(self.take(&state, steps));
            changes
        };
        self.replanned.notify_one();
        // A full disk is reported there, and must not keep the daemon from starting.
        _ = self.store(changes).await;
        Ok(())
    }

    /// Starts each collection as it falls due, until [`drain`](Self::drain).
    pub(crate) async fn keep_time(self: Arc<Self>) {
        loop {
            let quiet = self.state().planner.quiet();
            tokio::select! {
                biased;
                () = self.draining.cancelled() => return,
                () = self.replanned.notified() => continue,
                _ = self.clock.sleep_while(quiet) => {}
            }
            let mut state = self.state();
            let steps = state.planner.wake(self.clock.now());
            if steps
                .first()
                .is_some_and(|step| step.action == Action::Replanned)
            {
                tracing::warn!("the clock was set back; carrying on from the new time");
            }
            let changes = self.take(&state, steps);
            if !changes.is_empty() {
                self.spawn(|engine| async move { drop(engine.store(changes).await) });
            }
        }
    }

    /// Collects the sources called `names`, or all of them. With a `tag`, only if their definitions have it.
    pub(crate) fn demand(
        self: &Arc<Self>,
        names: &[String],
        tag: Option<&str>,
    ) -> Result<Vec<Demand>, Refusal> {
        if self.draining.is_cancelled() {
            return Err(Refusal::Draining);
        }
        let state = self.state();
        let chosen = select(&state.lanes.names, names).map_err(Refusal::Unknown)?;
        if tag.is_some_and(|tag| tag != state.lanes.definitions.tag(&chosen)) {
            return Err(Refusal::Edited);
        }
        let lanes = chosen.iter().filter_map(|name| state.lanes.get(name));
        let demands = lanes.map(|lane| {
            let start = || {
                let task = self.spawn(|engine| engine.collect_on_demand(Arc::clone(&lane)));
                task.map_err(Arc::new).boxed().shared()
            };
            lane.queued().get_or_insert_with(start).clone()
        });
        Ok(demands.collect())
    }

    /// Starts nothing more, and waits until what was started is stored.
    pub(crate) async fn drain(&self) {
        self.draining.cancel();
        self.tasks.closed().await;
    }

    /// Cuts running collections short. A second call skips their grace.
    pub(crate) fn interrupt(&self, signal: i32) {
        self.stopper
            .stop(Signal::from_named_raw(signal).unwrap_or(Signal::TERM));
    }

    /// Closes the database, and gives up its lock.
    pub(crate) async fn close(&self) {
        self.archive.close().await;
    }

    /// How the process itself is doing.
    pub(crate) fn daemon(&self) -> Daemon {
        Daemon {
            draining: self.draining.is_cancelled(),
            ..self.state().daemon.clone()
        }
    }

    /// When the next collection of any source starts.
    pub(crate) fn next_wake(&self) -> Option<jiff::Timestamp> {
        Some(self.state().planner.quiet().end).filter(|at| *at != jiff::Timestamp::MAX)
    }

    /// Records why the last reload failed, or that it did not.
    pub(crate) fn set_reload_error(&self, error: Option<String>) {
        self.state().daemon.reload_error = error;
    }

    /// Changes whenever a source's work is done.
    pub(crate) fn progress(&self) -> watch::Receiver<()> {
        self.progress.subscribe()
    }

    /// Makes the report and hands it to `shape`, off the thread that keeps time.
    pub(crate) async fn report<T: Send + 'static>(
        &self,
        shape: impl FnOnce(Report) -> T + Send + 'static,
    ) -> Result<T, Failure> {
        let live = |state: &State, name: &Arc<str>| Live {
            source: name.to_string(),
            collecting: state
                .lanes
                .get(name)
                .is_some_and(|lane| lane.turn.try_lock().is_err()),
        };
        let sources = {
            let state = self.state();
            Vec::from_iter(state.lanes.names.iter().map(|name| live(&state, name)))
        };
        let (name, daemon, now) = (self.name.clone(), self.daemon(), self.clock.now());
        self.read(move |reader| {
            Ok(shape(Report::new(
                name,
                daemon,
                sources,
                reader.records()?,
                now,
            )))
        })
        .await
    }

    /// Reads the database, off the thread that keeps time.
    pub(crate) async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(Reader) -> Result<T, timewindow_archive::Error> + Send + 'static,
    ) -> Result<T, Failure> {
        let data = self.data.clone();
        let reading = tokio::task::spawn_blocking(move || read(Reader::open(&data)?));
        reading
            .await
            .map_err(Failure::failed)?
            .map_err(Failure::failed)
    }

    /// Starts the steps that are work, and returns those that only need recording.
    fn take(self: &Arc<Self>, state: &State, steps: Vec<Step>) -> Vec<Change> {
        let mut changes = Vec::new();
        for Step { source, action } in steps {
            let lane = state.lanes.get(&source);
            let change = |event| Change {
                source: Arc::clone(&source),
                event,
                entry: None,
            };
            match (action, lane) {
                (Action::Collect(slot), Some(lane)) => {
                    drop(self.spawn(|engine| engine.collect_slot(lane, slot)))
                }
                (Action::Replanned, Some(lane)) => {
                    changes.push(self.planned(state, &source, lane.cadence.clone(), lane.limits))
                }
                // A reload has just removed it.
                (Action::Collect(_) | Action::Replanned, None) => {}
                (Action::PassOver, _) => changes.push(change(Event::PassedOver {
                    next: state.planner.next(&source),
                })),
                (Action::Missed { slots, last }, _) => {
                    tracing::warn!(%source, %last, "missed {}; none is made up for", text::counted(slots, "slot"));
                    changes.push(change(Event::Missed(slots)));
                    self.spawn(|engine| engine.ask_replicas_about(source, last));
                }
            }
        }
        changes
    }

    fn planned(&self, state: &State, source: &Arc<str>, cadence: String, limits: Limits) -> Change {
        /// For starting the collection, and storing it.
        const SLACK: Duration = Duration::from_secs(5);
        let takeover = self
            .replicas
            .as_ref()
            .map_or(Duration::ZERO, |replicas| replicas.longest_takeover(limits));
        let allowance = [limits.kill_grace, takeover, SLACK]
            .into_iter()
            .fold(limits.timeout, Duration::saturating_add);
        let event = Event::Planned {
            cadence,
            allowance,
            next: state.planner.next(source),
            now: self.clock.now(),
        };
        Change {
            source: Arc::clone(source),
            event,
            entry: None,
        }
    }

    /// Writes `changes`, and keeps track of whether the disk takes writes.
    async fn store(&self, changes: Vec<Change>) -> Result<Option<i64>, timewindow_archive::Error> {
        let outcome = self.archive.write(changes, self.clock.now()).await;
        let error = outcome.as_ref().err().map(ToString::to_string);
        match (
            std::mem::replace(&mut self.state().daemon.storage_error, error.clone()),
            error,
        ) {
            (None, Some(error)) => {
                tracing::error!("nothing can be stored: {error}")
            }
            (Some(_), None) => tracing::info!("snapshots can be stored again"),
            _ => {}
        }
        outcome
    }

    fn spawn<F>(self: &Arc<Self>, task: impl FnOnce(Arc<Self>) -> F) -> JoinHandle<F::Output>
    where
        F: Future<Output: Send> + Send + 'static,
    {
        let (task, counted) = (Box::pin(task(Arc::clone(self))), self.tasks.subscribe());
        tokio::spawn(async move {
            let _counted = counted;
            task.await
        })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
