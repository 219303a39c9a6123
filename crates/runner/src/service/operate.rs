//! Steering schedules: pauses, dismissals and requests, which their holders carry out.

use std::time::Duration;

use jiff::Timestamp;
use timewindow::{Schedule, Window, timestamp};
use timewindow_store::schedules::{Document, Stored};

use super::error::Error;
use super::scheduler::{Scheduler, bounded};
use super::settings::Command;
use super::turn::{self, Order, Orders, Progress};
use crate::plan::{merged, overlap};
use crate::{Outcome, Pause, Run};

/// # Errors
/// Each of these fails when the store does, and with [`Error::NotFound`] for an unknown key.
impl Scheduler {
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
        self.ask(key, async |_| Ok(Order::Now)).await
    }

    /// Asks for its lost firings to be run, with their own slots. That stops at a failure.
    pub async fn retry(&self, key: &str) -> Result<(), Error> {
        self.ask(key, async |_| Ok(Order::Retry)).await
    }

    /// Accepts the loss of its lost firings, on the record.
    pub async fn dismiss(&self, key: &str) -> Result<(), Error> {
        self.steer(key, |orders, progress| {
            orders.dismissed = Some(progress.record.last_loss());
        })
        .await
    }

    /// Asks for a run for each past slot in `window` that is neither done nor still owed, oldest
    /// first. That stops at a failure, and the schedule is failing until its next request or a
    /// [`withdraw`](Self::withdraw). The same call goes on from there. It is refused with
    /// [`Error::Forgotten`] if the history no longer shows what was done.
    pub async fn backfill(&self, key: &str, window: Window) -> Result<(), Error> {
        self.ask(key, async |stored| {
            let runs = self.history_since(key, window.since()).await?;
            let done = done(&runs, window, &turn::schedule(&stored.definition)?);
            self.all_but(done, window, &stored)
        })
        .await
    }

    /// A [backfill](Self::backfill) that also repeats the slots that are done.
    pub async fn rerun(&self, key: &str, window: Window) -> Result<(), Error> {
        self.ask(key, async |stored| {
            self.all_but(Vec::new(), window, &stored)
        })
        .await
    }

    /// Takes back what is left of its request, such as a backfill that was too wide. A run under
    /// way is not disturbed, and another request is refused until that has ended.
    pub async fn withdraw(&self, key: &str) -> Result<(), Error> {
        self.steer(key, |orders, _| {
            if let Some((_, order)) = &mut orders.request {
                *order = Order::Withdrawn;
            }
        })
        .await
    }

    /// A backfill of the past slots in `window` that are neither `done` nor owed.
    fn all_but(
        &self,
        mut done: Vec<Window>,
        window: Window,
        stored: &Stored,
    ) -> Result<Order, Error> {
        let now = self.settings.clock.now();
        let mut owed = self.owed(stored, now)?;
        let end = owed.pop().map_or(now, |rest| rest.since().min(now));
        let window = window.split_at(end).0;
        done.extend(owed.into_iter().map(|owed| overlap(owed, window)));
        let done = merged(done);
        Ok(Order::Backfill { window, done })
    }

    /// At least every row from `since` on. No run starts before its slot, so older ones do not matter.
    async fn history_since(&self, key: &str, since: Timestamp) -> Result<Vec<Run>, Error> {
        let mut limit = 128;
        loop {
            let runs = self.history(key, limit).await?;
            // Ids have no gaps but those that pruning leaves.
            let mut stretches = runs.chunk_by(|newer, older| newer.id == older.id + 1);
            let whole = stretches.next().unwrap_or_default();
            match whole
                .last()
                .filter(|run| 1 < run.id && since < run.started_at)
            {
                None => return Ok(runs),
                Some(_) if whole.len() == limit => limit *= 8,
                Some(oldest) => {
                    let (key, since) = (key.to_owned(), oldest.started_at);
                    return Err(Error::Forgotten { key, since });
                }
            }
        }
    }

    /// Only another request could run a slot that is not owed, so this fails if one has come while
    /// `order` was made.
    async fn ask(
        &self,
        key: &str,
        order: impl AsyncFnOnce(Stored) -> Result<Order, Error>,
    ) -> Result<(), Error> {
        let mut stored = self.find(key).await?;
        let (before, progress) = (Orders::of(&stored)?, Progress::of(&stored)?);
        if before.is_busy(&progress) {
            return Err(Error::Busy(key.to_owned()));
        }
        let last = (before.request.as_ref()).map_or(Timestamp::MIN, |(asked, _)| *asked);
        let asked = timestamp::add(last, Duration::from_nanos(1)).max(self.settings.clock.now());
        let request = Some((asked, order(stored.clone()).await?));
        let set = |orders: &mut Orders, _: &Progress| orders.request.clone_from(&request);
        while !self.try_steer(&stored, set).await? {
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
        self.steer(key, |Orders { pauses, .. }, progress| {
            let (until, reason) = (until(since), None);
            let mut pause = Pause {
                since,
                until,
                reason,
            };
            pauses.last().inspect(|earlier| pause.follow(earlier));
            // Of those that the cursor has passed, only the last can still matter.
            let passed = pauses.partition_point(|pause| pause.since <= progress.record.cursor);
            pauses.drain(..passed.saturating_sub(1));
            pauses.push(pause);
        })
        .await
    }

    async fn steer(&self, key: &str, change: impl Fn(&mut Orders, &Progress)) -> Result<(), Error> {
        while !self.try_steer(&self.find(key).await?, &change).await? {}
        Ok(())
    }

    /// Changes the controls. False if someone else has changed the schedule since it was read.
    async fn try_steer(
        &self,
        stored: &Stored,
        change: impl FnOnce(&mut Orders, &Progress),
    ) -> Result<bool, Error> {
        let (key, mut orders) = (&stored.definition.key, Orders::of(stored)?);
        change(&mut orders, &Progress::of(stored)?);
        let step = (self.settings.store).control(key, stored.version, Document::new(orders));
        let is_changed = bounded(step).await?;
        self.settings.send(Command::Look);
        Ok(is_changed)
    }
}

/// The stretches of `window` whose slots are done. Every turn of a backfill reads them, so runs
/// with no slot between them make one.
fn done(runs: &[Run], window: Window, schedule: &Schedule) -> Vec<Window> {
    let succeeded = runs.iter().filter(|run| run.outcome == Outcome::Ok);
    let done = succeeded.filter_map(|run| run.window);
    let done = done.filter(|done| window.since() < done.until() && done.since() < window.until());
    let widened = done.map(|done| {
        let previous = schedule.last_at_or_before(done.since());
        Window::new(previous.unwrap_or(done.since()), done.until())
    });
    widened.collect()
}
