//! A slot that is due: collecting it, or recording why it is passed over or is another replica's.

use std::sync::Arc;

use jiff::Timestamp;
use timewindow_archive::{Fate, Gap, Status, Trigger};
use timewindow_output::secrets;
use timewindow_runner::{Outcome, Pause, Share};

use super::Collector;
use super::jobs::Job;
use crate::plan::{Event, Slot};
use crate::snapshot;

impl Collector {
    /// Collects `slot`, unless the source is paused, or the database or another replica has it.
    pub(super) async fn collect_slot(self: Arc<Self>, job: Arc<Job>, slot: Slot) {
        let source = &job.name;
        if slot.may_be_held && self.archive.holds(Arc::clone(source), slot.at).await == Ok(true) {
            tracing::info!(%source, slot = %slot.at, "passed over a slot that is already held");
            return self.record(source, Event::PassedOver(slot.at)).await;
        }
        // With no claim, so that a replica which is not in trouble still collects it.
        if Box::pin(self.backs_off(&job, slot.at)).await {
            return;
        }
        if self.state.claims.is_some() && slot.trigger == Trigger::Schedule {
            return Box::pin(self.share_slot(&job, slot)).await;
        }
        self.state.pauses().await;
        self.fill(&job, slot, &Share::Mine).await;
    }

    async fn share_slot(&self, job: &Arc<Job>, slot: Slot) {
        let (source, Some(claims)) = (&job.name, &self.state.claims) else {
            return;
        };
        let claim = claims.slot(source, slot.at);
        // Side by side, so that the pauses cost the slot no round trip of their own.
        let (share, pauses) = tokio::join!(claim.whose(&self.stop), self.state.pauses());
        match share {
            Share::Mine | Share::Unknown(_) => {}
            Share::TakenOver => {
                tracing::warn!(%source, slot = %slot.at, "taking over from a replica that stopped")
            }
            Share::Finished(Outcome::Paused) => {
                return self
                    .pass_paused(source, slot.at, self.pause(source, &pauses))
                    .await;
            }
            Share::Finished(outcome) => {
                return self.record_elsewhere(source, slot.at, outcome).await;
            }
            Share::Left => return,
        }
        // If the snapshot was not stored, the claim lapses and another replica takes over.
        if let Some(outcome) = Box::pin(claim.hold_during(self.fill(job, slot, &share))).await {
            let next = self.inner().planner.next(source).map(|next| next.at);
            if let Err(error) = claim.finish(outcome, next).await {
                tracing::warn!(%source, slot = %slot.at, "the other replicas were not told that this slot is done: {error}");
            }
        }
    }

    /// A slot that this replica missed is not owed if another has collected it.
    pub(super) async fn ask_replicas_about(self: Arc<Self>, source: Arc<str>, slot: Timestamp) {
        if let Some(claims) = &self.state.claims
            && let Some(outcome) = Box::pin(claims.slot(&source, slot).outcome()).await
        {
            self.record_elsewhere(&source, slot, outcome).await;
        }
    }

    /// Deals with a slot that falls to this replica. `None` if its snapshot could not be stored.
    async fn fill(&self, job: &Arc<Job>, slot: Slot, share: &Share) -> Option<Outcome> {
        let mut blank = self.blank(job, slot.trigger, Some(slot.at));
        if let Share::Unknown(error) = share {
            // A duplicate snapshot is better than none.
            let warning =
                format!("collected without a claim, so another replica may have too: {error}");
            blank.warning = Some(secrets::redact(&warning).into_owned());
        }
        let turn = match share {
            // It is late through no fault of this source, so it waits.
            Share::TakenOver => Some(job.activity.turn.lock().await),
            _ => job.activity.turn.try_lock().ok(),
        };
        match self.collect(job, turn, blank).await {
            Ok(snapshot) => snapshot.id.map(|_| snapshot::outcome(&snapshot)),
            Err(pause) => {
                self.pass_paused(&job.name, slot.at, Some(pause)).await;
                Some(Outcome::Paused)
            }
        }
    }

    async fn pass_paused(&self, source: &Arc<str>, slot: Timestamp, pause: Option<Pause>) {
        let reason = pause.and_then(|pause| pause.reason);
        tracing::info!(%source, slot = format!("{slot:.3}"), status = "paused", reason, "passed over a slot");
        let gap = Gap {
            slots: 1,
            last: slot,
            fate: Fate::Paused,
            reason,
        };
        let controls = self.state.known_pauses().of(source);
        self.record(source, Event::Paused(gap, controls)).await;
    }

    /// A standby takes the slot's outcome for its own, so that its pings hide no failure.
    async fn record_elsewhere(&self, source: &Arc<str>, slot: Timestamp, outcome: Outcome) {
        let status = match outcome {
            Outcome::Ok => Status::Ok,
            Outcome::TimedOut => Status::TimedOut,
            _ => Status::Failed,
        };
        let job = self.inner().jobs.get(source);
        if let Some(timeouts) = job.and_then(|job| self.count_timeouts(&job, status)) {
            _ = Box::pin(self.store(vec![timeouts])).await;
        }
        self.record(source, Event::Elsewhere { slot, outcome })
            .await;
    }
}
