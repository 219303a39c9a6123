//! The running collector: its sources, its plan and its archive.

mod alerts;
mod changes;
mod collect;
mod gauges;
mod intake;
mod jobs;
mod retries;
mod slot;
#[cfg(test)]
mod tests;
mod wait;
mod work;

use std::collections::{HashMap, VecDeque};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures_util::FutureExt;
use timewindow_archive::{Archive, Fate, Gap, Lock, Reader, Trigger};
use timewindow_cli::{Common, Failure, Stopping};
use timewindow_clock::Clock;
use timewindow_http::Client;
use timewindow_output::text;
use timewindow_process::{Signal, Stopper};
use timewindow_report::JobPings;
use timewindow_runner::Stop;
use tokio::sync::{Notify, oneshot, watch};

use self::intake::Intake;
pub(crate) use self::jobs::select;
use self::jobs::{Demand, Job, Jobs};
use self::work::Task;
use crate::config::{Config, Stored};
use crate::plan::{Action, Event, Planner, Record, Step};
use crate::report::{Daemon, Live, Report};
use crate::source::{Limits, Sources, Spools};
use crate::state::State;

type Change = timewindow_archive::Change<Event>;

/// What the daemon, its API and its tasks share.
pub(crate) struct Collector {
    /// Once it drains, nothing more falls due or can be demanded.
    pub stop: Stop,
    mode: Mode,
    common: Common,
    data: PathBuf,
    clock: Clock,
    archive: Archive<Record>,
    state: State,
    spools: Spools,
    intake: Intake,
    client: Client,
    stopper: Stopper,
    inner: Mutex<Inner>,
    /// Tells the scheduler of a reload or a demand.
    changed: Notify,
    /// Marked whenever a source's work is done.
    progress: watch::Sender<()>,
}

/// Who the collector works for.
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

struct Inner {
    planner: Planner,
    jobs: Jobs,
    stored: Arc<Stored>,
    daemon: Daemon,
    tasks: VecDeque<Task>,
    pings: Option<JobPings>,
}

impl Collector {
    /// Opens the database. Nothing is collected before [`load`](Self::load).
    pub(crate) fn open(
        config: &Config,
        lock: Lock,
        mode: Mode,
        state: State,
        clock: Clock,
    ) -> Result<Arc<Self>, Failure> {
        let archive = Archive::open(lock, config.retention).map_err(Failure::failed)?;
        let inner = Inner {
            planner: Planner::new(archive.seed()),
            jobs: Jobs::new(),
            stored: Arc::new(config.into()),
            daemon: Daemon::running(clock.now()),
            tasks: VecDeque::new(),
            pings: None,
        };
        Ok(Arc::new(Self {
            mode,
            common: config.common.clone(),
            data: config.data.clone(),
            clock,
            archive,
            spools: Spools::new(config.data.with_file_name("")),
            intake: Intake::new(),
            state,
            client: Client::new(),
            stopper: Stopper::new(),
            inner: Mutex::new(inner),
            changed: Notify::new(),
            stop: Stop::default(),
            progress: watch::Sender::new(()),
        }))
    }

    /// Replaces the sources, prunes, and stores the plan. Collections that are running carry on.
    pub(crate) async fn load(&self, config: &Config, sources: Sources) -> Result<(), Failure> {
        let records = self.read(|reader| reader.records()).await?;
        self.archive.retain(config.retention);
        let pauses = self.state.pauses_soon().await;
        let is_paused = |name: &str| self.pause(name, &pauses).is_some();
        let names = || config.sources.iter().map(|it| &*it.name);
        if names().any(|name| !records.contains_key(name) && !is_paused(name)) {
            let is_gone = |old: &str| names().all(|name| name != old);
            for old in records.keys().filter(|it| is_paused(it) && is_gone(it)) {
                tracing::warn!(
                    "`{old}` was paused, and has left the config; if it was renamed, it now runs, so pause it again"
                );
            }
        }
        let changes = {
            let inner = &mut *self.inner();
            inner.jobs.replace(config, sources, &records);
            inner.stored = Arc::new(config.into());
            let cadences = config.sources.iter().map(|it| (&it.name, &it.cadence));
            let now = self.clock.now();
            let steps = inner.planner.load(cadences, &records, now);
            let mut changes = Vec::new();
            for it in &config.sources {
                let cadence = it.cadence.to_string();
                let record = records.get(&*it.name).filter(|old| old.cadence == cadence);
                changes.push(self.planned(&it.name, cadence, it.limits));
                // A command starts each interval anew without collecting, which postpones nothing.
                let owed = record.and_then(|old| old.owed_at);
                let owed =
                    owed.filter(|_| self.mode == Mode::Command && it.cadence.schedule().is_none());
                changes.extend(owed.map(|at| change(&it.name, Event::Owed(at))));
            }
            for (name, record) in &records {
                if record.next.is_some() && inner.jobs.get(name).is_none() {
                    changes.push(change(&name.as_str().into(), Event::Unloaded { now }));
                }
            }
            // An edit, or an interval's new start, moves the end of a back-off.
            let jobs = inner.jobs.by_name.values();
            let troubled = jobs.filter(|job| job.activity.timeouts().are_repeated());
            changes.extend(troubled.map(|job| self.backing_off(&inner.planner, job)));
            changes.extend(self.take(inner, steps));
            changes
        };
        self.changed.notify_one();
        // A full disk is reported there, and must not keep the daemon from starting.
        _ = self.store(changes).await;
        Ok(())
    }

    /// Collects the sources called `names`, or all of them. With a `tag`, only if their definitions have it.
    pub(crate) fn demand(
        &self,
        names: &[String],
        tag: Option<&str>,
    ) -> Result<Vec<Demand>, Refusal> {
        if self.stop.draining().is_cancelled() {
            return Err(Refusal::Draining);
        }
        let Inner { jobs, tasks, .. } = &mut *self.inner();
        let chosen = select(jobs.by_name.keys(), names).map_err(Refusal::Unknown)?;
        if tag.is_some_and(|tag| tag != jobs.definitions.tag(&chosen)) {
            return Err(Refusal::Edited);
        }
        let demands = chosen.iter().filter_map(|name| jobs.get(name)).map(|job| {
            let start = || {
                let (reply, snapshot) = oneshot::channel();
                tasks.push_back(Task::Demand(Arc::clone(&job), reply));
                snapshot.shared()
            };
            job.queued().get_or_insert_with(start).clone()
        });
        self.changed.notify_one();
        Ok(demands.collect())
    }

    /// Awaits `work`. After the first `spared` signals, one cuts collections short and another skips
    /// their grace. Gives the signal that did so.
    pub(crate) async fn cut_short_by(
        &self,
        stopping: &Stopping,
        spared: usize,
        work: impl Future<Output = ()>,
    ) -> Option<i32> {
        let (mut work, mut first) = (std::pin::pin!(work), None);
        for earlier in spared.. {
            tokio::select! {
                biased;
                () = &mut work => break,
                signal = stopping.signal_after(earlier) => {
                    let signal = Signal::from_named_raw(*first.get_or_insert(signal));
                    self.stopper.stop(signal.unwrap_or(Signal::TERM));
                }
            }
        }
        first
    }

    /// Closes the database, and gives up its lock.
    pub(crate) async fn close(&self) {
        self.archive.close().await;
    }

    /// What the reading commands would find in the config that is loaded.
    pub(crate) fn stored(&self) -> Arc<Stored> {
        Arc::clone(&self.inner().stored)
    }

    /// How the process itself is doing.
    pub(crate) fn daemon(&self) -> Daemon {
        Daemon {
            draining: self.stop.draining().is_cancelled(),
            ..self.inner().daemon.clone()
        }
    }

    /// When the next collection of any source starts.
    pub(crate) fn next_wake(&self) -> Option<jiff::Timestamp> {
        Some(self.inner().planner.quiet().end).filter(|at| *at != jiff::Timestamp::MAX)
    }

    /// Records why the last reload failed, or that it did not.
    pub(crate) fn set_reload_error(&self, error: Option<String>) {
        self.inner().daemon.reload_error = error;
    }

    /// From now on, tells the sources' own monitors of their collections.
    pub(crate) fn set_pings(&self, pings: &JobPings) {
        let before = self.inner().pings.replace(pings.clone());
        before.inspect(|before| pings.carry_on(before));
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
        let pauses = self.state.pauses_soon().await;
        let live = |job: &Arc<Job>| Live {
            source: job.name.to_string(),
            collecting: job.activity.turn.try_lock().is_err(),
            waited: job.activity.waits.total(),
        };
        let sources = Vec::from_iter(self.inner().jobs.by_name.values().map(live));
        let (name, daemon, now) = (self.common.name.clone(), self.daemon(), self.clock.now());
        let report = move |records| Report::new(name, daemon, sources, records, &pauses, now);
        self.read(|reader| Ok(shape(report(reader.records()?))))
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

    /// Queues the steps that are work, and returns those that only need recording.
    fn take(&self, inner: &mut Inner, steps: Vec<Step>) -> Vec<Change> {
        let (mut changes, mut last_missed) = (Vec::new(), HashMap::new());
        for Step { source, action } in steps {
            let mut missed = |gap: Gap| {
                tracing::warn!(%source, last = %gap.last, "missed {}; none is made up for", text::counted(gap.slots, "slot"));
                last_missed.insert(Arc::clone(&source), gap.last);
                Event::Gap(gap)
            };
            match (action, inner.jobs.get(&source)) {
                (Action::Collect(slot), Some(job)) if self.mode == Mode::Daemon => {
                    if slot.trigger == Trigger::Start {
                        changes.push(change(&source, Event::Owed(slot.at)));
                    }
                    inner.tasks.push_back(Task::Slot(job, slot));
                }
                // Only demands are collected here, or a reload has just removed it.
                (Action::Collect(slot), _) => inner.planner.close(&source, slot.at),
                (Action::Replanned, job) => changes
                    .extend(job.map(|job| self.planned(&source, job.cadence.clone(), job.limits))),
                (Action::PassOver(slot), _) => {
                    changes.push(change(&source, Event::PassedOver(slot)))
                }
                (Action::CutOff(last), _) => {
                    let gap = Gap {
                        slots: 1,
                        last,
                        fate: Fate::Missed,
                        reason: None,
                    };
                    changes.push(change(&source, missed(gap)));
                }
                (Action::Missed { slots, last }, _) => {
                    let controls = self.state.known_pauses().of(&source);
                    for gap in inner.planner.gaps(&source, slots, last, &controls) {
                        let event = match gap.fate {
                            Fate::Paused => Event::Paused(gap, controls.clone()),
                            _ => missed(gap),
                        };
                        changes.push(change(&source, event));
                    }
                }
            }
        }
        if self.state.claims.is_some() {
            let asks = last_missed.into_iter();
            (inner.tasks).extend(asks.map(|(source, last)| Task::Ask(source, last)));
        }
        changes
    }

    fn planned(&self, source: &Arc<str>, cadence: String, limits: Limits) -> Change {
        /// For starting the collection, and storing it.
        const SLACK: Duration = Duration::from_secs(5);
        let longest = limits.timeout.saturating_add(limits.kill_grace);
        // Its claimant may die at its last moment.
        let takeover = (self.state.claims.as_ref()).map_or(Duration::ZERO, |it| {
            it.longest_takeover().saturating_add(longest)
        });
        let event = Event::Planned {
            cadence,
            allowance: longest.saturating_add(takeover).saturating_add(SLACK),
            now: self.clock.now(),
        };
        change(source, event)
    }

    /// Writes `changes` with their sources' places, and keeps track of whether the disk takes writes.
    async fn store(&self, changes: Vec<Change>) -> Result<Option<i64>, timewindow_archive::Error> {
        let placed = changes.into_iter().flat_map(|it| {
            let place = self.inner().planner.place(&it.source, &it.event);
            [change(&it.source, place), it]
        });
        let outcome = self.archive.write(placed.collect(), self.clock.now()).await;
        let error = outcome.as_ref().err().map(ToString::to_string);
        match (
            std::mem::replace(&mut self.inner().daemon.storage_error, error.clone()),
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

    fn inner(&self) -> MutexGuard<'_, Inner> {
        self.inner.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn change(source: &Arc<str>, event: Event) -> Change {
    Change {
        source: Arc::clone(source),
        event,
        entry: None,
    }
}
