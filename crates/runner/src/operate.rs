//! What an operator does from outside. None of it needs the lease.

use jiff::Timestamp;
use timewindow::Window;
use timewindow_store::{Error, Query, Store};

use crate::control::Key;
use crate::{Outcome, Pause, Request, Run, State};

/// A pause matters only until each job has been judged after it, so few need keeping.
const PAUSES_KEPT: usize = 32;

impl State {
    /// Pauses `job`, or with `None` all jobs. A pause that ends as it begins resumes them.
    ///
    /// # Errors
    /// When the store fails.
    pub async fn pause(
        &self,
        store: &Store,
        job: Option<&str>,
        mut pause: Pause,
    ) -> Result<(), Error> {
        let key = Key::Pauses(job);
        let mut pauses = key.pauses(&self.controls)?;
        // The latest word wins, even if an earlier one came from a clock that was ahead.
        for other in self.controls.keys().filter(|key| Key::is_pauses(key)) {
            let earlier: Vec<Pause> = self.controls.get(other)?.unwrap_or_default();
            earlier.last().inspect(|earlier| pause.follow(earlier));
        }
        pauses.drain(..pauses.len().saturating_sub(PAUSES_KEPT - 1));
        pauses.push(pause);
        store.control(&key.text(), Some(&pauses)).await
    }

    /// Accepts the losses of `job` that this state shows. The next tick puts that in its history.
    ///
    /// # Errors
    /// When the store fails.
    pub async fn dismiss(&self, store: &Store, job: &str) -> Result<(), Error> {
        let through = self.record(job).map(|record| record.rows);
        store
            .control(&Key::Dismissed(job).text(), through.as_ref())
            .await
    }

    /// Whether the request made at `asked` is over, and if so whether all its work was done.
    pub fn served(&self, job: &str, asked: Timestamp) -> Option<bool> {
        self.record(job)?
            .served
            .filter(|served| served.request == asked)?
            .done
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
        let open = self.records.iter().filter_map(|(job, record)| {
            let run = record.open.as_ref().filter(|run| is_wanted(job, run))?;
            Some((job.clone(), run.clone()))
        });
        let mut rows = Vec::from_iter(open);
        let (mut query, mut stored) = (query.clone(), 0);
        loop {
            let page = store.history(&query).await?;
            stored += page.entries.len();
            for entry in page.entries {
                let run: Run =
                    serde_json::from_str(&entry.json).map_err(|cause| Error::Damaged {
                        key: format!("run {} of {}", entry.id, entry.job),
                        cause: cause.to_string(),
                    })?;
                // The store may be ahead of this state, and then it has the final word.
                if self
                    .record(&entry.job)
                    .is_some_and(|record| record.rows == run.id)
                {
                    rows.retain(|(job, open)| (job, open.id) != (&entry.job, run.id));
                }
                rows.push((entry.job, run));
            }
            query.before = page.more;
            if query.before.is_none() || query.limit <= stored {
                break;
            }
        }
        rows.sort_by_key(|(_, run)| std::cmp::Reverse((run.started_at, run.id)));
        rows.truncate(query.limit);
        Ok(rows)
    }

    /// A backfill of `window` that passes over the slots which history shows as done or mirrored.
    ///
    /// # Errors
    /// As [`history`](Self::history).
    pub async fn backfill(
        &self,
        store: &Store,
        job: &str,
        window: Window,
    ) -> Result<Request, Error> {
        let query = Query {
            jobs: vec![job.to_owned()],
            limit: usize::MAX,
            ..Query::default()
        };
        let rows = self.history(store, &query).await?;
        let done = |outcome| {
            let rows = rows.iter().filter(move |(_, run)| run.outcome == outcome);
            rows.filter_map(|(_, run)| run.window)
        };
        // A mirrored stretch may have own firings within it, so only its last is sure. The others
        // are the mirror's still, unless the job has left it since.
        let is_all_mirrored = |stretch: &Window| {
            let mut others = rows
                .iter()
                .filter(|(_, run)| run.outcome != Outcome::Mirrored);
            !others.any(|(_, run)| run.slot().is_some_and(|slot| stretch.contains(slot)))
        };
        let mut done = Vec::from_iter(
            done(Outcome::Ok).chain(done(Outcome::Mirrored).filter(is_all_mirrored)),
        );
        done.retain(|done| window.since() < done.until() && done.since() < window.until());
        done.sort_by_key(|done| done.since());
        done.dedup_by(|next, last| {
            let adjoins = next.since() <= last.until();
            if adjoins {
                *last = Window::new(last.since(), last.until().max(next.until()));
            }
            adjoins
        });
        Ok(Request::Backfill {
            window,
            except: done,
        })
    }
}

impl Request {
    /// Asks the [watch](crate::Watch) that holds the lease for this. `asked` is the present, and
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
