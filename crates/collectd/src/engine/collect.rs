//! One collection, from its turn to its place on the disk.

use std::sync::Arc;
use std::time::Instant;

use jiff::Timestamp;
use timewindow::duration;
use timewindow_archive::{Entry, Snapshot, Status, Trigger};
use timewindow_output::secrets;
use tokio::sync::MutexGuard;

use super::lanes::Lane;
use super::replicas::{Replicas, Share};
use super::{Change, Engine, Mode};
use crate::plan::{Due, Event, Slot};
use crate::source::Collected;

/// What a collection is for.
struct Occasion {
    trigger: Trigger,
    slot: Option<Timestamp>,
    warning: Option<String>,
}

impl Engine {
    /// Collects as soon as the source is free. The cadence does not hear of it.
    pub(super) async fn collect_on_demand(self: Arc<Self>, lane: Arc<Lane>) -> Snapshot {
        let occasion = Occasion {
            trigger: Trigger::Demand,
            slot: None,
            warning: None,
        };
        let turn = lane.turn.lock().await;
        lane.queued().take();
        self.collect(&lane, Some(turn), occasion).await
    }

    /// Collects `slot`, unless the database or another replica has it.
    pub(super) async fn collect_slot(self: Arc<Self>, lane: Arc<Lane>, slot: Slot) {
        let source = &lane.name;
        if slot.may_be_held && self.archive.holds(Arc::clone(source), slot.at).await == Ok(true) {
            tracing::info!(%source, slot = %slot.at, "passed over a slot that is already held");
            return self.record(source, |next| Event::PassedOver { next }).await;
        }
        let mut occasion = Occasion {
            trigger: slot.trigger,
            slot: Some(slot.at),
            warning: None,
        };
        let Some(replicas) = self
            .replicas
            .as_ref()
            .filter(|_| slot.trigger == Trigger::Schedule)
        else {
            self.collect(&lane, lane.turn.try_lock().ok(), occasion)
                .await;
            return;
        };

        let claim = replicas.slot(source, slot.at);
        let share = Box::pin(claim.whose(&self.draining)).await;
        match &share {
            Share::Mine => {}
            Share::TakenOver => {
                tracing::warn!(%source, slot = %slot.at, "taking over from a replica that stopped")
            }
            Share::Unknown(error) => {
                let warning =
                    format!("collected without a claim, so another replica may have too: {error}");
                occasion.warning = Some(secrets::redact(&warning).into_owned());
            }
            Share::Done => return self.record_elsewhere(replicas, source, slot.at).await,
            Share::Left => return,
        }
        let collecting = async {
            // A slot that was taken over is late through no fault of this source, so it waits.
            let turn = if share == Share::TakenOver {
                Some(lane.turn.lock().await)
            } else {
                lane.turn.try_lock().ok()
            };
            self.collect(&lane, turn, occasion).await
        };
        // If the snapshot was not stored, the claim lapses and another replica takes over.
        let snapshot = Box::pin(claim.hold_during(collecting)).await;
        if snapshot.id.is_some() {
            let next = self.state().planner.next(source);
            if matches!(snapshot.status, Status::Failed | Status::TimedOut) {
                Box::pin(replicas.slot(&failures_of(source), slot.at).finish(next)).await;
            }
            Box::pin(claim.finish(next)).await;
        }
    }

    /// A slot that this replica missed is not owed if another has collected it.
    pub(super) async fn ask_replicas_about(self: Arc<Self>, source: Arc<str>, slot: Timestamp) {
        if let Some(replicas) = &self.replicas
            && Box::pin(replicas.slot(&source, slot).is_done()).await
        {
            self.record_elsewhere(replicas, &source, slot).await;
        }
    }

    /// A standby takes the slot's outcome for its own, so that its pings hide no failure.
    async fn record_elsewhere(&self, replicas: &Replicas, source: &Arc<str>, slot: Timestamp) {
        let mark = replicas.slot(&failures_of(source), slot);
        let failed = Box::pin(mark.is_done()).await.then_some(slot);
        self.record(source, |next| Event::Elsewhere { failed, next })
            .await;
    }

    /// Without the `turn`, records the slot as skipped. Reports the snapshot only once it is on disk.
    async fn collect(
        &self,
        lane: &Lane,
        turn: Option<MutexGuard<'_, ()>>,
        occasion: Occasion,
    ) -> Snapshot {
        // Held until the output is stored, so that outputs do not pile up when the disk is slow.
        let permits = Arc::clone(&self.state().lanes.permits);
        let _permit = if turn.is_some() {
            permits.acquire().await.ok()
        } else {
            None
        };
        let (started_at, began) = (self.clock.now(), Instant::now());
        let Collected {
            mut status,
            mut error,
            output,
        } = match turn {
            None => Collected::skipped(),
            Some(_) if self.stopper.signal().is_some() => Collected::stopped(),
            Some(_) => {
                lane.source
                    .collect(
                        lane.limits,
                        self.spools.open(lane.limits),
                        &self.client,
                        &self.stopper,
                    )
                    .await
            }
        };
        drop(turn);

        let Occasion {
            trigger,
            slot,
            warning,
        } = occasion;
        let unclaimed = warning.as_ref().map(|_| Change {
            source: Arc::clone(&lane.name),
            event: Event::Unclaimed,
            entry: None,
        });
        let duration_ms = began.elapsed().as_millis().try_into().unwrap_or(u64::MAX);
        let admitted = self.intake.admit(output, &lane.mask).await;
        let (data, _room) = (admitted.data, admitted.room);
        if status == Status::Ok && admitted.error.is_some() {
            (status, error) = (Status::Failed, admitted.error);
        }
        let warnings = warning
            .into_iter()
            .chain(admitted.warning.map(str::to_owned));
        let warning = warnings.reduce(|first, second| format!("{first}; {second}"));
        let mut snapshot = Snapshot {
            id: None,
            source: lane.name.to_string(),
            trigger,
            slot,
            started_at,
            duration_ms,
            status,
            error: error.map(|error| secrets::redact(&error).into_owned()),
            warning,
        };
        let entry = Some(Entry {
            snapshot: snapshot.clone(),
            data,
        });
        let event = Event::Collected {
            snapshot: snapshot.clone(),
            next: self.state().planner.next(&lane.name),
        };
        let collected = Change {
            source: Arc::clone(&lane.name),
            event,
            entry,
        };
        match self
            .store(unclaimed.into_iter().chain([collected]).collect())
            .await
        {
            Ok(id) => snapshot.id = id,
            Err(error) => {
                self.state().daemon.lost_snapshots += 1;
                snapshot.status = Status::Failed;
                snapshot.error = Some(format!("the snapshot could not be stored: {error}"));
            }
        }
        if self.mode == Mode::Daemon {
            log(&snapshot);
        }
        self.progress.send_replace(());
        snapshot
    }

    async fn record(&self, source: &Arc<str>, event: impl FnOnce(Option<Due>) -> Event) {
        let event = event(self.state().planner.next(source));
        _ = self
            .store(vec![Change {
                source: Arc::clone(source),
                event,
                entry: None,
            }])
            .await;
        self.progress.send_replace(());
    }
}

/// The name under which replicas mark the slots of `source` that failed. No source can have it.
fn failures_of(source: &str) -> String {
    format!(" failed:{source}")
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
