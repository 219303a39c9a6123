//! Looking at schedules, and steering them.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use timewindow::{Window, timestamp};
use timewindow_store::Error as StoreError;
use timewindow_store::schedules::{Document, Stored};

use super::error::Error;
use super::scheduler::{Scheduler, bounded, check_name};
use super::settings::Command;
use super::turn::{self, ON_TIME, Order, Orders, Progress};
use crate::{Health, JobView, LastError, Outcome, Pause, Plan, Run, Spec, Timetable};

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
        let page = self
            .settings
            .store
            .list(after.unwrap_or_default(), limit.saturating_add(1));
        let page = bounded(page).await?;
        let later = page
            .iter()
            .filter(|stored| Some(&*stored.definition.key) != after);
        Ok(later
            .take(limit)
            .map(|stored| self.describe(stored))
            .collect())
    }

    /// Its latest `limit` runs, and firings that never ran, newest first.
    pub async fn history(&self, key: &str, limit: usize) -> Result<Vec<Run>, Error> {
        let open = Progress::of(&self.find(key).await?)?
            .record
            .open
            .map(|run| *run);
        let stored = bounded(self.settings.store.history(key, limit)).await?;
        let mut runs: Vec<Run> = stored
            .iter()
            .map(|run| run.read(key))
            .collect::<Result<_, _>>()?;
        // The history was read later, so it has the final word.
        let latest = runs.first().map(|run| run.id);
        runs.splice(..0, open.filter(|open| latest < Some(open.id)));
        runs.truncate(limit);
        Ok(runs)
    }

    /// Starts no run of it until it is resumed. Its firings meanwhile are recorded, and not owed.
    pub async fn pause(&self, key: &str) -> Result<(), Error> {
        self.add_pause(key, |_| None).await
    }

    /// Ends a pause.
    pub async fn resume(&self, key: &str) -> Result<(), Error> {
        self.add_pause(key, Some).await
    }

    /// Asks for one run that is for no firing. Like a retry or a backfill, it is stored, and made
    /// once the schedule is neither running nor paused. A schedule takes one such request at a
    /// time, and refuses another with [`Error::Busy`].
    pub async fn run_now(&self, key: &str) -> Result<(), Error> {
        self.request(key, Order::Now).await
    }

    /// Asks for its lost firings to be run, with their own slots. That stops at a failure.
    pub async fn retry(&self, key: &str) -> Result<(), Error> {
        self.request(key, Order::Retry).await
    }

    /// Accepts the loss of its lost firings, on the record.
    pub async fn dismiss(&self, key: &str) -> Result<(), Error> {
        while !self
            .steer(&self.find(key).await?, |orders, progress| {
                orders.dismissed = Some(progress.record.rows);
            })
            .await?
        {}
        Ok(())
    }

    /// Asks for a run for each past slot in `window` that is neither done nor still owed, oldest
    /// first. That stops at a failure, and the same call goes on from there. It is refused with
    /// [`Error::Forgotten`] if the history no longer shows what was done.
    pub async fn backfill(&self, key: &str, window: Window) -> Result<(), Error> {
        self.ask(key, async |cursor| {
            let runs = self.history(key, usize::MAX).await?;
            let window = window.split_at(cursor).0;
            // Ids have no gaps but those that pruning leaves.
            let whole = runs
                .chunk_by(|newer, older| newer.id == older.id + 1)
                .next();
            if let Some(oldest) = whole.and_then(<[Run]>::last)
                && 1 < oldest.id
                && window.since() < oldest.started_at
            {
                let (key, since) = (key.to_owned(), oldest.started_at);
                return Err(Error::Forgotten { key, since });
            }
            let done = runs.iter().filter(|run| run.outcome == Outcome::Ok);
            let done = done.filter_map(|run| run.window);
            let done =
                done.filter(|done| window.since() < done.until() && done.since() < window.until());
            Ok(Order::Backfill {
                window,
                done: done.collect(),
            })
        })
        .await
    }

    /// A [backfill](Self::backfill) that also repeats the slots that are done.
    pub async fn rerun(&self, key: &str, window: Window) -> Result<(), Error> {
        self.ask(key, async |cursor| {
            let (window, done) = (window.split_at(cursor).0, Vec::new());
            Ok(Order::Backfill { window, done })
        })
        .await
    }

    async fn request(&self, key: &str, order: Order) -> Result<(), Error> {
        self.ask(key, async |_| Ok(order)).await
    }

    /// `order` gets the time up to which nothing is owed. Only another request could run a slot
    /// before that, so this fails if one has come meanwhile.
    async fn ask(
        &self,
        key: &str,
        order: impl AsyncFnOnce(Timestamp) -> Result<Order, Error>,
    ) -> Result<(), Error> {
        let mut stored = self.find(key).await?;
        let (before, progress) = (Orders::of(&stored)?, Progress::of(&stored)?);
        if before.pending(&progress).is_some() {
            return Err(Error::Busy(key.to_owned()));
        }
        let last = before
            .request
            .as_ref()
            .map_or(Timestamp::MIN, |(asked, _)| *asked);
        let asked = timestamp::add(last, Duration::from_nanos(1)).max(self.settings.clock.now());
        let request = Some((asked, order(progress.record.cursor).await?));
        while !self
            .steer(&stored, |orders, _| orders.request.clone_from(&request))
            .await?
        {
            stored = self.find(key).await?;
            match Orders::of(&stored)?.request {
                // The store repeated the step, after it had lost its answer.
                found if found == request => break,
                found if found == before.request => {}
                _ => return Err(Error::Busy(key.to_owned())),
            }
        }
        Ok(())
    }

    async fn add_pause(
        &self,
        key: &str,
        until: fn(Timestamp) -> Option<Timestamp>,
    ) -> Result<(), Error> {
        let since = self.settings.clock.now();
        let add = |orders: &mut Orders, progress: &Progress| {
            let mut pause = Pause {
                since,
                until: until(since),
                reason: None,
            };
            orders
                .pauses
                .last()
                .inspect(|earlier| pause.follow(earlier));
            // Of those that the cursor has passed, only the last can still matter.
            let passed = orders
                .pauses
                .partition_point(|pause| pause.since <= progress.record.cursor);
            orders.pauses.drain(..passed.saturating_sub(1));
            orders.pauses.push(pause);
        };
        while !self.steer(&self.find(key).await?, add).await? {}
        Ok(())
    }

    /// Changes the controls. False if someone else has changed the schedule since it was read.
    async fn steer(
        &self,
        stored: &Stored,
        change: impl FnOnce(&mut Orders, &Progress),
    ) -> Result<bool, Error> {
        let (key, mut orders) = (&stored.definition.key, Orders::of(stored)?);
        change(&mut orders, &Progress::of(stored)?);
        let step = self
            .settings
            .store
            .control(key, stored.version, Document::new(orders));
        bounded(step)
            .await
            .inspect(|_| self.settings.send(Command::Look))
    }

    async fn find(&self, key: &str) -> Result<Stored, Error> {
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
        let (name, schedule) = (definition.key.to_string(), turn::schedule(definition)?);
        let (orders, progress) = (Orders::of(stored)?, Progress::of(stored)?);
        let next = schedule.next_after(now);
        let former = turn::former(definition, &progress.record);
        let (is_former, schedule) = (former.is_some(), former.unwrap_or(schedule));
        let mut handlers = self.handlers.iter();
        let spec = Arc::new(
            match handlers.find(|handler| handler.name == definition.handler) {
                Some(handler) => {
                    handler.check_payload(definition)?;
                    Spec {
                        name,
                        ..handler.spec(schedule)
                    }
                }
                None => Spec::new(
                    name,
                    Timetable::new(vec![schedule], Vec::new()),
                    Duration::ZERO,
                ),
            },
        );
        let running = progress
            .record
            .running()
            .map_or(Duration::ZERO, |_| spec.timeout);
        let grace = ON_TIME.saturating_add(running);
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
