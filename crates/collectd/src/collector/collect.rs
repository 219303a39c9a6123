//! One collection, from its turn to its place on the disk.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use timewindow::duration;
use timewindow_archive::{Entry, Snapshot, Status, Trigger};
use timewindow_output::secrets;
use timewindow_process::room;
use timewindow_runner::Pause;
use tokio::sync::{MutexGuard, SemaphorePermit};

use super::jobs::Job;
use super::{Change, Collector, Mode, change};
use crate::plan::Event;
use crate::source::Collected;
use crate::state::{self, Pauses};

/// A collection that has waited for longer than this looks again for a pause.
const STALE: Duration = Duration::from_secs(1);

/// What a collection has to itself.
#[derive(Default)]
pub(super) struct Held<'a> {
    pub turn: Option<MutexGuard<'a, ()>>,
    files: Option<SemaphorePermit<'static>>,
}

impl Collector {
    /// Collects as soon as the source is free. The cadence does not hear of it.
    pub(super) async fn collect_on_demand(self: Arc<Self>, job: Arc<Job>) -> Snapshot {
        let turn = job.activity.turn.lock().await;
        job.queued().take();
        self.state.pauses().await;
        let blank = self.blank(&job, Trigger::Demand, None);
        let collected = self.collect(&job, Some(turn), blank.clone()).await;
        collected.unwrap_or_else(|_| {
            let remedy = state::jobs(&self.common).remedy_for_pause(Some(&job.name));
            let error = format!("it is paused; {remedy}");
            Snapshot {
                error: Some(error),
                ..blank
            }
        })
    }

    /// Fills in `snapshot`, and gives it back once it is on disk. Without the `turn` it stays skipped.
    pub(super) async fn collect<'a>(
        &self,
        first: &'a Arc<Job>,
        turn: Option<MutexGuard<'a, ()>>,
        mut snapshot: Snapshot,
    ) -> Result<Snapshot, Pause> {
        self.heed(first, &self.state.known_pauses())?;
        let (mut job, mut held) = (Arc::clone(first), Held { turn, files: None });
        let (mut collected, mut earlier) = (Collected::skipped(), None);
        if held.turn.is_some() {
            (snapshot, collected) = self.attempt(&job, &snapshot, 1, &mut held).await?;
        }
        let successes = &first.activity.successes;
        while let Some(wait) = self.wait_for_retry(&job, &snapshot, collected.status) {
            let error = secrets::redact(collected.error.as_deref().unwrap_or_default());
            let failure = format!("attempt {} failed: {error}", snapshot.attempt);
            let before = successes.load(Relaxed);
            let waiting = self.sit_out(wait, first, &snapshot, &collected, &mut held);
            if let Some(loaded) = Box::pin(waiting).await
                && let Ok(again) =
                    Box::pin(self.attempt(&loaded, &snapshot, snapshot.attempt + 1, &mut held))
                        .await
            {
                (job, earlier, (snapshot, collected)) = (loaded, Some(failure), again);
                continue;
            }
            // Stored as a failure, it would pass for the latest word.
            if successes.load(Relaxed) != before {
                collected = Collected::skipped();
                collected.error = Some(format!("a later collection succeeded after {failure}"));
            }
            break;
        }
        successes.fetch_add((collected.status == Status::Ok).into(), Relaxed);
        let job = &*job;
        let mut admitted = self.intake.admit(collected.output, &job.mask).await;
        let unclaimed = (snapshot.warning.as_ref()).map(|_| change(&job.name, Event::Unclaimed));
        let (status, error) = match (collected.status, admitted.error) {
            (Status::Ok, Some(lost)) => (Status::Failed, Some(lost)),
            (status, _) => (status, collected.error),
        };
        snapshot.status = status;
        snapshot.error = error.map(|error| secrets::redact(&error).into_owned());
        let counted = job.changed.clone().filter(|_| status == Status::Ok);
        let (news, unseen) = match counted {
            Some(it) => Box::pin(self.notice_change(&snapshot, it, &mut admitted.data)).await,
            None => (None, None),
        };
        let warnings = [
            unseen,
            snapshot.warning.take(),
            earlier,
            admitted.warning.map(str::to_owned),
        ];
        snapshot.warning =
            (warnings.into_iter().flatten()).reduce(|one, other| format!("{one}; {other}"));
        let strain = if collected.is_timeout {
            Status::TimedOut
        } else {
            status
        };
        let news = news.map(|news| change(&job.name, Event::Changed(news)));
        let also = [unclaimed, news, self.count_timeouts(job, strain)];
        let also = also.into_iter().flatten().collect();
        // Let go only now, so that a slow disk leaves each source with one output at most. One that
        // is compared keeps its turn, so that the next is compared with this.
        let _held = Some(held).filter(|_| job.changed.is_some());
        Ok(self.keep(job, snapshot, admitted.data, also).await)
    }

    /// Asks the source once. Gives `snapshot` with that attempt's number and times.
    async fn attempt(
        &self,
        job: &Job,
        snapshot: &Snapshot,
        attempt: u32,
        held: &mut Held<'_>,
    ) -> Result<(Snapshot, Collected), Pause> {
        let (permits, waits) = (Arc::clone(&self.inner().jobs.permits), &job.activity.waits);
        // The scarcest first, so that a queue for one server takes nothing from other sources.
        let queue = async {
            let (source, files) = (job.source.prepare().await, room::wait().await);
            (source, files, permits.acquire().await)
        };
        let ready = tokio::select! {
            biased;
            _ = self.stopper.stopped() => None,
            ready = waits.time(queue) => Some(ready),
        };
        if STALE < waits.total() {
            self.heed(job, &self.state.pauses_within(STALE).await)?;
        }
        let mut snapshot = Snapshot {
            attempt,
            started_at: self.clock.now(),
            duration_ms: 0,
            ..snapshot.clone()
        };
        let Some(((source, files, _permit), _waited)) = ready else {
            return Ok((snapshot, Collected::stopped()));
        };
        held.files = files;
        let began = Instant::now();
        if attempt == 1 {
            (self.inner().pings.as_ref()).inspect(|pings| pings.started(&job.name));
        }
        let (spool, stopper) = (self.spools.open(job.limits), &self.stopper);
        let collecting = source.collect(job.limits, spool, &self.client, stopper);
        let collected = Box::pin(collecting).await;
        snapshot.duration_ms = began.elapsed().as_millis().try_into().unwrap_or(u64::MAX);
        Ok((snapshot, collected))
    }

    fn heed(&self, job: &Job, pauses: &Pauses) -> Result<(), Pause> {
        self.pause(&job.name, pauses).map_or(Ok(()), Err)
    }

    async fn keep(
        &self,
        job: &Job,
        mut snapshot: Snapshot,
        data: Option<String>,
        also: Vec<Change>,
    ) -> Snapshot {
        let collected = Change {
            entry: Some(Entry {
                snapshot: snapshot.clone(),
                data,
            }),
            ..change(&job.name, Event::Collected(snapshot.clone()))
        };
        let changes = also.into_iter().chain([collected]).collect();
        match Box::pin(self.store(changes)).await {
            Ok(id) => snapshot.id = id,
            Err(error) => {
                self.inner().daemon.lost_snapshots += 1;
                snapshot.status = Status::Failed;
                snapshot.error = Some(format!("the snapshot could not be stored: {error}"));
            }
        }
        // The collection that was in a skipped one's way has the word.
        if let Some(pings) =
            (self.inner().pings.as_ref()).filter(|_| snapshot.status != Status::Skipped)
        {
            pings.ended(&job.name, snapshot.error.as_deref());
        }
        if self.mode == Mode::Daemon {
            log(&snapshot);
        }
        self.progress.send_replace(());
        snapshot
    }

    /// The snapshot of a collection that has not been made.
    pub(super) fn blank(&self, job: &Job, trigger: Trigger, slot: Option<Timestamp>) -> Snapshot {
        Snapshot {
            id: None,
            source: job.name.to_string(),
            trigger,
            slot,
            attempt: 1,
            started_at: self.clock.now(),
            duration_ms: 0,
            status: Status::Skipped,
            error: None,
            warning: None,
        }
    }

    pub(super) fn pause(&self, source: &str, pauses: &Pauses) -> Option<Pause> {
        pauses.of(source).pause(self.clock.now()).cloned()
    }

    pub(super) async fn record(&self, source: &Arc<str>, event: Event) {
        _ = Box::pin(self.store(vec![change(source, event)])).await;
        self.progress.send_replace(());
    }
}

fn log(snapshot: &Snapshot) {
    let Snapshot { id, source, .. } = snapshot;
    let (trigger, status) = (snapshot.trigger.name(), snapshot.status.name());
    let slot = snapshot.slot.map(|slot| format!("{slot:.3}"));
    let took = duration::approximate(snapshot.duration());
    let error = snapshot.error.as_deref().unwrap_or_default();
    match snapshot.status {
        Status::Ok => tracing::info!(%source, trigger, slot, status, took, id, "collected"),
        Status::Skipped => tracing::warn!(%source, trigger, slot, status, id, "{error}"),
        Status::Failed | Status::TimedOut => {
            tracing::error!(%source, trigger, slot, status, took, id, "{error}")
        }
    }
    if let Some(warning) = &snapshot.warning {
        tracing::warn!(%source, slot, "{warning}");
    }
}
