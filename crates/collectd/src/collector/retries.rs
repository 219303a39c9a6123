//! Trying a slot again, and leaving a source alone after repeated timeouts.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use timewindow::{duration, timestamp};
use timewindow_archive::{Fate, Gap, Snapshot, Status};
use timewindow_output::secrets;
use timewindow_runner::Outcome;

use super::collect::Held;
use super::jobs::Job;
use super::{Change, Collector, change};
use crate::plan::{Event, Planner, Timeouts};
use crate::source::Collected;

impl Collector {
    /// How long after the attempt in `snapshot` its slot gets another, if it does.
    pub(super) fn wait_for_retry(
        &self,
        job: &Job,
        snapshot: &Snapshot,
        status: Status,
    ) -> Option<Duration> {
        let is_wanted = matches!(status, Status::Failed | Status::TimedOut)
            && snapshot.slot.is_some()
            && !job.activity.timeouts().are_repeated()
            && !self.stop.draining().is_cancelled();
        let next = is_wanted.then(|| self.inner().planner.next(&job.name))??;
        let left = timestamp::age(self.clock.now(), next.at);
        (job.retries).retry(snapshot.attempt, snapshot.duration(), left)
    }

    /// Holds nothing for that `wait`, so that `now` can try. Gives the source as it is then
    /// loaded, if the attempt is still wanted: a stop, a pause or a newer slot ends it.
    pub(super) async fn sit_out<'a>(
        &self,
        wait: Duration,
        job: &'a Job,
        snapshot: &Snapshot,
        collected: &Collected,
        held: &mut Held<'a>,
    ) -> Option<Arc<Job>> {
        let (source, now) = (&job.name, self.clock.now());
        let (slot, next) = (
            snapshot.slot.unwrap_or(now),
            self.inner().planner.next(source),
        );
        *held = Held::default();
        let error = secrets::redact(collected.error.as_deref().unwrap_or_default());
        let (attempt, again_in) = (snapshot.attempt, duration::approximate(wait));
        tracing::warn!(%source, slot = format!("{slot:.3}"), attempt, again_in, "{error}");
        let until = timestamp::add(now, wait);
        self.record(source, Event::Postponed { slot, until }).await;

        let waiting = async {
            tokio::time::sleep(wait).await;
            let pauses = self.state.pauses().await;
            held.turn = Some(job.activity.turn.lock().await);
            self.pause(source, &pauses).is_none()
        };
        let is_free = self.stop.draining().run_until_cancelled(waiting).await;
        let inner = self.inner();
        let is_wanted = is_free == Some(true) && inner.planner.next(source) == next;
        inner.jobs.get(source).filter(|_| is_wanted)
    }

    /// Passes over `slot`, if its source is backing off. A pause comes first.
    pub(super) async fn backs_off(&self, job: &Job, slot: Timestamp) -> bool {
        let (source, timeouts) = (&job.name, *job.activity.timeouts());
        let Some(until) = job.retries.holds_until(timeouts, self.clock.now()) else {
            return false;
        };
        if self.pause(source, &self.state.pauses().await).is_some() {
            return false;
        }
        if self.is_well_elsewhere(source, slot).await {
            _ = self
                .store(Vec::from_iter(self.count_timeouts(job, Status::Ok)))
                .await;
            return false;
        }
        let reason = format!("backing off after {} timeouts", timeouts.count);
        tracing::warn!(%source, slot = format!("{slot:.3}"), status = "skipped", until = format!("{until:.0}"), "{reason}");
        (self.inner().pings.as_ref()).inspect(|pings| pings.ended(source, Some(&reason)));
        let gap = Gap {
            slots: 1,
            last: slot,
            fate: Fate::BackedOff,
            reason: Some(reason),
        };
        self.record(source, Event::Gap(gap)).await;
        true
    }

    /// Whether another replica collected the slot before `slot`.
    async fn is_well_elsewhere(&self, source: &str, slot: Timestamp) -> bool {
        let before = self.inner().planner.slot_before(source, slot);
        let Some((claims, before)) = self.state.claims.as_ref().zip(before) else {
            return false;
        };
        claims.slot(source, before).outcome().await == Some(Outcome::Ok)
    }

    /// Takes in a collection's end, here or on another replica, and gives what to store of it.
    pub(super) fn count_timeouts(&self, job: &Job, status: Status) -> Option<Change> {
        let before = *job.activity.timeouts();
        let timeouts = match status {
            Status::Ok if before.count != 0 => Timeouts::default(),
            Status::TimedOut => before.and_one(self.clock.now()),
            _ => return None,
        };
        *job.activity.timeouts() = timeouts;
        Some(self.backing_off(&self.inner().planner, job))
    }

    /// How `job` stands after its timeouts.
    pub(super) fn backing_off(&self, planner: &Planner, job: &Job) -> Change {
        let timeouts = *job.activity.timeouts();
        let until = job.retries.holds_until(timeouts, self.clock.now());
        let resumes = until.and_then(|until| planner.resumes(&job.name, until));
        change(&job.name, Event::TimedOut { timeouts, resumes })
    }
}
