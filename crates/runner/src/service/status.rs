//! Looking at schedules.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use timewindow::{Window, timestamp};
use timewindow_store::Error as StoreError;
use timewindow_store::schedules::{Definition, Stored};

use super::error::Error;
use super::scheduler::{Scheduler, bounded, check_name};
use super::turn::{self, Orders, Progress};
use crate::{Health, JobView, LastError, Plan, Record, Run, Spec, Timetable, Trigger};

/// A schedule, and how it stands.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    /// Its key.
    pub key: String,
    /// Its handler's name.
    pub handler: String,
    /// When it fires, as a [`Schedule`](timewindow::Schedule) is written.
    pub schedule: String,
    /// Its payload, as JSON.
    pub payload: String,
    /// Whether a run on demand, a retry or a backfill has yet to finish. If no replica takes that
    /// up, the schedule turns overdue.
    pub has_request: bool,
    /// Its health, what it owes and has lost, and when it fires next. One that cannot be read is
    /// failing, with the reason as its last error.
    pub job: JobView,
}

/// # Errors
/// Each of these fails when the store does, and with [`Error::NotFound`] for an unknown key.
impl Scheduler {
    /// How a schedule stands.
    pub async fn status(&self, key: &str) -> Result<Status, Error> {
        Ok(self.describe(&self.find(key).await?))
    }

    /// Up to `limit` schedules, by key. For the next page, pass the last key as `after`.
    pub async fn list(&self, after: Option<&str>, limit: usize) -> Result<Vec<Status>, Error> {
        let (store, after) = (&self.settings.store, after.unwrap_or_default());
        let page = bounded(store.list(after, limit.saturating_add(1))).await?;
        let later = page.iter().filter(|one| *one.definition.key != *after);
        Ok(later.take(limit).map(|one| self.describe(one)).collect())
    }

    /// Its latest `limit` runs, and firings that never ran, newest first.
    pub async fn history(&self, key: &str, limit: usize) -> Result<Vec<Run>, Error> {
        let open = Progress::of(&self.find(key).await?)?.record.open;
        let stored = bounded(self.settings.store.history(key, limit)).await?;
        let runs = stored.iter().map(|run| run.read(key));
        let mut runs: Vec<Run> = runs.collect::<Result<_, _>>()?;
        // The history was read later, so it has the final word.
        let latest = runs.first().map(|run| run.id);
        runs.splice(
            ..0,
            open.filter(|run| latest < Some(run.id)).map(|run| *run),
        );
        runs.truncate(limit);
        Ok(runs)
    }

    pub(super) async fn find(&self, key: &str) -> Result<Stored, Error> {
        let not_found = || Error::NotFound(key.to_owned());
        check_name(key).map_err(|_| not_found())?;
        let first = bounded(self.settings.store.list(key, 1)).await?.pop();
        let found = first.filter(|stored| *stored.definition.key == *key);
        found.ok_or_else(not_found)
    }

    fn describe(&self, stored: &Stored) -> Status {
        let (definition, at) = (&stored.definition, self.settings.clock.now());
        let (job, has_request) = self.view(stored, at).unwrap_or_else(|error| {
            let job = JobView {
                name: definition.key.to_string(),
                health: Health::Failing,
                last_error: Some(LastError {
                    at,
                    message: error.to_string(),
                }),
                ..JobView::default()
            };
            (job, false)
        });
        Status {
            key: definition.key.to_string(),
            handler: definition.handler.to_string(),
            schedule: definition.schedule.to_string(),
            payload: definition.payload.to_string(),
            has_request,
            job,
        }
    }

    fn view(&self, stored: &Stored, now: Timestamp) -> Result<(JobView, bool), StoreError> {
        let definition = &stored.definition;
        let next = turn::schedule(definition)?.next_after(now);
        let (orders, progress) = (Orders::of(stored)?, Progress::of(stored)?);
        if let Some(handler) = self.handler(&definition.handler) {
            turn::check_payload(definition, handler)?;
        }
        let (spec, end) = self.spec(definition, &progress.record)?;
        let grace = progress.grace(spec.held_back());
        let (record, tick) = (Some(&progress.record), turn::tick(definition, now));
        let controls = orders.controls();
        let mut view = JobView::of(&spec, record, &controls, &tick, grace);
        if end != Timestamp::MAX {
            let plan = Plan::up_to(end, &spec, record.cloned(), &controls, &tick);
            (view.owed, view.next) = (plan.tally().owed, next);
        }
        let asked = orders.pending(&progress).map(|(asked, _)| *asked);
        if orders.is_stopped(&progress) {
            view.health = Health::Failing;
        } else if let Some(asked) = asked.filter(|_| view.pause.is_none()) {
            // A request waits for the end of a pause or a run, and may need many runs.
            let resumed = orders.pauses.last().map(|pause| pause.since);
            let failed = view.last_error.as_ref().map(|error| error.at);
            let events = [resumed, view.running_since, view.last_success, failed];
            let since = events.into_iter().flatten().fold(asked, Timestamp::max);
            if grace.saturating_add(spec.held_back()) < timestamp::age(since, now) {
                view.health = view.health.min(Health::Overdue);
            }
        }
        Ok((view, orders.is_busy(&progress)))
    }

    /// The stretches whose slots the schedule itself is running, or is still to run. The last has
    /// no end.
    pub(super) fn owed(&self, stored: &Stored, now: Timestamp) -> Result<Vec<Window>, StoreError> {
        let (definition, controls) = (&stored.definition, Orders::of(stored)?.controls());
        let record = Progress::of(stored)?.record;
        let running = record
            .running()
            .filter(|run| run.trigger == Trigger::Schedule);
        let mut owed = Vec::from_iter(running.and_then(|run| run.window));
        let mut rest = Window::new(record.cursor, Timestamp::MAX);
        // Only its handler knows what has expired.
        if self.handler(&definition.handler).is_some() {
            let ((spec, end), tick) =
                (self.spec(definition, &record)?, turn::tick(definition, now));
            let plan = Plan::up_to(end, &spec, Some(record), &controls, &tick);
            rest = rest.split_at(plan.window.since()).1;
        }
        for (paused, _) in controls.paused().filter(|(paused, _)| !paused.is_empty()) {
            owed.push(rest.split_at(paused.since()).0);
            rest = rest.split_at(paused.until()).1;
        }
        owed.push(rest);
        Ok(owed)
    }

    /// The policy of its next turn, as far as this replica knows, and up to when that holds.
    fn spec(
        &self,
        definition: &Definition,
        record: &Record,
    ) -> Result<(Arc<Spec>, Timestamp), StoreError> {
        let (schedule, end) = match turn::former(definition, record) {
            Some(former) => (former, definition.since),
            None => (turn::schedule(definition)?, Timestamp::MAX),
        };
        let spec = if let Some(handler) = self.handler(&definition.handler) {
            handler.spec(&definition.key, schedule)
        } else {
            let timetable = Timetable::new(vec![schedule], Vec::new());
            Spec::new(&*definition.key, timetable, Duration::ZERO)
        };
        Ok((Arc::new(spec), end))
    }
}
