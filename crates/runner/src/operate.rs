//! What an operator does from outside. None of it needs the lease.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZero;
use std::ops::Bound::{Excluded, Unbounded};

use jiff::Timestamp;
use timewindow::Window;
use timewindow_store::{Error, Query, Store};

use crate::control::Key;
use crate::{Outcome, Pause, Plan, Request, Run, Served, State, Trigger};

/// A pause matters only until each job has been judged after it, so few need keeping.
const PAUSES_KEPT: usize = 32;

/// Each page of history must come within the store's timeout.
const PAGE: usize = 10_000;

impl State {
    /// Pauses each of `jobs`, where `None` is all jobs. A pause that ends as it begins resumes them.
    ///
    /// # Errors
    /// When the store fails.
    pub async fn pause(
        &self,
        store: &Store,
        jobs: impl IntoIterator<Item = Option<&str>>,
        mut pause: Pause,
    ) -> Result<(), Error> {
        // The latest word wins, even if an earlier one came from a clock that was ahead.
        for other in self.controls.keys().filter(|key| Key::is_pauses(key)) {
            let earlier: Vec<Pause> = self.controls.get(other)?.unwrap_or_default();
            earlier.last().inspect(|earlier| pause.follow(earlier));
        }
        for key in jobs.into_iter().map(Key::Pauses) {
            let mut pauses = key.pauses(&self.controls)?;
            pauses.drain(..pauses.len().saturating_sub(PAUSES_KEPT - 1));
            pauses.push(pause.clone());
            store.control(&key.text(), Some(&pauses)).await?;
        }
        Ok(())
    }

    /// Accepts the losses of `job` that this state shows, at the time `now`.
    ///
    /// # Errors
    /// When the store fails.
    pub async fn dismiss(&self, store: &Store, job: &str, now: Timestamp) -> Result<(), Error> {
        let through = self.record(job).map(|record| (record.last_loss(), now));
        store
            .control(&Key::Dismissed(job).text(), through.as_ref())
            .await
    }

    /// What has come of the request made at `asked`, once a holder has taken it up.
    pub fn served(&self, job: &str, asked: Timestamp) -> Option<&Served> {
        let served = self.record(job)?.served.as_deref();
        served.filter(|served| served.request == asked)
    }

    /// The rows that `query` asks for, with their jobs, newest first. A run that is under way is
    /// among them.
    ///
    /// # Errors
    /// When the store fails, or a row is damaged.
    pub async fn history(&self, store: &Store, query: &Query) -> Result<Vec<(String, Run)>, Error> {
        let is_wanted = |job: &String, run: &Run| {
            (query.jobs.is_empty() || query.jobs.contains(job))
                && query.since.is_none_or(|since| since <= run.started_at)
                && query.until.is_none_or(|until| run.started_at <= until)
                && (!query.failed || run.outcome.is_trouble())
        };
        let renames = self
            .jobs()
            .filter_map(|job| Some((self.formerly(job)?, job)));
        let renames = BTreeMap::from_iter(renames);
        let mut wider = query.clone();
        wider.limit = NonZero::new(query.limit).map_or(usize::MAX, NonZero::get);
        let former = query.jobs.iter().filter_map(|job| self.formerly(job));
        wider.jobs.extend(former.map(str::to_owned));
        let mut rows = stored(store, &wider).await?;
        for (job, _) in &mut rows {
            if let Some(&new) = renames.get(job.as_str()) {
                new.clone_into(job);
            }
        }
        let mut latest = BTreeMap::new();
        for (job, record) in &self.records {
            let runs = record
                .open
                .as_deref()
                .cloned()
                .into_iter()
                .chain(self.dismissal(job)?);
            latest.extend(
                runs.filter(|run| is_wanted(job, run))
                    .map(|run| ((job.clone(), run.id), run)),
            );
        }
        // The store may be ahead of this state, and then it has the final word.
        for (job, run) in &rows {
            latest.remove(&(job.clone(), run.id));
        }
        rows.extend(latest.into_iter().map(|((job, _), run)| (job, run)));
        rows.sort_by_key(|(_, run)| std::cmp::Reverse((run.started_at, run.id)));
        rows.truncate(wider.limit);
        Ok(rows)
    }

    /// What the run `id` of `job` printed or was answered, if that is kept.
    ///
    /// # Errors
    /// When the store fails.
    pub async fn output(&self, store: &Store, job: &str, id: u64) -> Result<Option<String>, Error> {
        match (store.output(job, id).await?, self.formerly(job)) {
            (None, Some(old)) => store.output(old, id).await,
            (output, _) => Ok(output),
        }
    }

    /// The row that the next holder will write, for a dismissal that none has seen.
    fn dismissal(&self, job: &str) -> Result<Option<Run>, Error> {
        let Some(record) = self.record(job).filter(|record| !record.lost.is_empty()) else {
            return Ok(None);
        };
        let controls = self.controls(job)?;
        let accepted = record.clone().accept_losses(controls.dismissed);
        Ok(accepted
            .first()
            .zip(accepted.last())
            .map(|(first, last)| Run {
                id: record.rows + 1,
                window: Some(Window::new(first.window.since(), last.window.until())),
                firings: 0,
                attempt: None,
                trigger: Trigger::Schedule,
                started_at: controls.dismissed_at,
                duration_ms: None,
                outcome: Outcome::Dismissed,
                reason: None,
            }))
    }
}

impl Request {
    /// Turns `plan` to this. If that relies on the history, returns how far back it is whole: of
    /// the slots up to then, some may have been done that it does not show.
    ///
    /// # Errors
    /// As [`State::history`].
    pub async fn apply(&self, store: &Store, plan: &mut Plan) -> Result<Option<Timestamp>, Error> {
        if !matches!(self, Self::Backfill { again: false, .. }) {
            plan.serve(self, Vec::new());
            return Ok(None);
        }
        let names = plan.record().formerly.iter().chain([&plan.spec().name]);
        let query = Query {
            jobs: names.cloned().collect(),
            limit: usize::MAX,
            ..Query::default()
        };
        let stored = stored(store, &query).await?;
        let mut rows = Vec::from_iter(stored.iter().map(|(_, run)| run).chain(plan.latest_rows()));
        rows.sort_by_key(|run| std::cmp::Reverse(run.id));
        rows.dedup_by_key(|run| run.id);
        // Ids have no gaps but those that pruning leaves.
        let whole = rows
            .chunk_by(|newer, older| newer.id == older.id + 1)
            .next();
        let ticked = whole
            .into_iter()
            .flatten()
            .filter(|run| run.trigger == Trigger::Schedule && run.outcome != Outcome::Dismissed);
        let horizon = ticked.filter_map(|run| run.window).map(Window::since);
        let horizon = horizon.fold(plan.record().cursor, Timestamp::min);
        plan.serve(self, done(&rows));
        Ok(Some(horizon))
    }

    /// Whether it asks for the same as `other`, if perhaps at another time.
    pub fn is_like(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Backfill { name, .. }, Self::Backfill { name: other, .. }) => name == other,
            _ => self == other,
        }
    }

    /// Asks the [watch](crate::scheduler::Watch) that holds the lease for this. `asked` is the present, and
    /// names the request to [`State::served`].
    ///
    /// # Errors
    /// When the store fails.
    pub async fn send(&self, store: &Store, job: &str, asked: Timestamp) -> Result<(), Error> {
        store
            .control(&Key::Request(job).text(), Some(&(asked, self)))
            .await
    }

    /// Takes back the request for `job`, if there is one.
    ///
    /// # Errors
    /// When the store fails.
    pub async fn withdraw(store: &Store, job: &str) -> Result<(), Error> {
        store.control(&Key::Request(job).text(), None::<&()>).await
    }
}

/// The stored rows that `query` asks for.
async fn stored(store: &Store, query: &Query) -> Result<Vec<(String, Run)>, Error> {
    let (mut next, mut rows) = (query.clone(), Vec::new());
    next.limit = query.limit.min(PAGE);
    loop {
        let page = store.history(&next).await?;
        for entry in page.entries {
            let run = serde_json::from_str(&entry.json).map_err(|cause| Error::Damaged {
                key: format!("run {} of {}", entry.id, entry.job),
                cause: cause.to_string(),
            })?;
            rows.push((entry.job, run));
        }
        next.before = page.more;
        if next.before.is_none() || query.limit <= rows.len() {
            return Ok(rows);
        }
    }
}

/// The stretches whose slots `rows` show as done or mirrored.
fn done(rows: &[&Run]) -> Vec<Window> {
    let own = rows.iter().filter(|run| run.outcome != Outcome::Mirrored);
    let own = BTreeSet::from_iter(own.filter_map(|run| run.slot()));
    // A mirrored stretch may have own firings within it. Then the timetable must tell them apart.
    let is_all_mirrored = |stretch: &Window| {
        let next = own.range((Excluded(stretch.since()), Unbounded)).next();
        next.is_none_or(|&slot| !stretch.contains(slot))
    };
    let windows = rows.iter().filter_map(|run| match run.outcome {
        // Its window spans all the losses that it stands for, and what lies between them.
        Outcome::Ok if run.trigger == Trigger::Retry => run.slot().map(Window::only),
        Outcome::Ok => run.window,
        Outcome::Mirrored => run.window.filter(is_all_mirrored),
        _ => None,
    });
    windows.collect()
}
