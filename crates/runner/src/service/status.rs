//! Looking at schedules.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use timewindow_store::Error as StoreError;
use timewindow_store::schedules::Stored;

use super::error::Error;
use super::scheduler::{Scheduler, bounded, check_name};
use super::turn::{self, Orders, Progress};
use crate::{Health, JobView, LastError, Plan, Run, Spec, Timetable};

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
    /// Whether a run on demand, a retry or a backfill has yet to finish.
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
        let (key, schedule) = (&*definition.key, turn::schedule(definition)?);
        let (orders, progress) = (Orders::of(stored)?, Progress::of(stored)?);
        let next = schedule.next_after(now);
        let former = turn::former(definition, &progress.record);
        let (is_former, schedule) = (former.is_some(), former.unwrap_or(schedule));
        let spec = Arc::new(if let Some(handler) = self.handler(&definition.handler) {
            turn::check_payload(definition, handler)?;
            handler.spec(key, schedule)
        } else {
            let timetable = Timetable::new(vec![schedule], Vec::new());
            Spec::new(key, timetable, Duration::ZERO)
        });
        let grace = progress.grace(spec.held_back());
        let (record, tick) = (Some(&progress.record), turn::tick(definition, now));
        let controls = orders.controls();
        let mut view = JobView::of(&spec, record, &controls, &tick, grace);
        if is_former {
            let plan = Plan::up_to(definition.since, &spec, record.cloned(), &controls, &tick);
            (view.owed, view.next) = (plan.tally().owed, next);
        }
        Ok((view, orders.pending(&progress).is_some()))
    }
}
