//! How a tick comes by its lease, and what fails it as a whole.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::time::{Duration, Instant};

use timewindow::Window;
use timewindow_runner::store::{Error, Life};
use timewindow_runner::{Opened, Options, Session, State, Stop};
use tokio::time::sleep;

use crate::Jobs;

/// Between two looks at what a holder has done.
pub(crate) const LOOK_EVERY: Duration = Duration::from_millis(250);

/// A holder that has a job in its config has stored a record of it by then.
pub(crate) const RECORDED_WITHIN: Duration = Duration::from_secs(30);

/// The note that lists the jobs that a watch does not run. No job's name starts with a space.
const LEFT_OUT: &str = " left out";

/// How a tick stands after it has asked for the lease.
#[derive(Debug)]
pub enum Entry {
    /// It does the work. If the store failed and it goes on without, that is among its errors.
    Working(Box<Session>),
    /// It leaves the work to a holder that is alive.
    Locked,
    /// It does nothing, because of a stop or of what is among its errors.
    Barred,
}

/// What fails a tick as a whole, whatever its jobs did.
#[derive(Clone, Debug, Default, serde::Serialize)]
pub struct Errors(Vec<String>);

impl Jobs<'_> {
    /// The options of a session that has no deadline.
    pub fn options(&self, stop: &Stop) -> Options {
        Options {
            stop: stop.clone(),
            // A bid ends by itself, at a sign of life or with a dead holder's lease.
            patience: Duration::from_mins(5),
            runs_unrecorded: self.common.runs_unrecorded,
            history: self.common.history,
            lookups: self.lookups.clone(),
            ..Options::default()
        }
    }

    /// Connects, and bids for the lease.
    pub(super) async fn open(&self, options: &Options) -> Result<Opened, Error> {
        Session::open(&self.connect().await?, options, &self.migrate).await
    }

    /// The same, with a due job that the holder does not know. One that has only just begun has yet to
    /// record its jobs, so it is given time.
    async fn open_for_all(&self, options: &Options) -> Result<(Opened, Option<&str>), Error> {
        let (store, began) = (self.connect().await?, Instant::now());
        let mut options = options.clone();
        let patience = options.patience;
        loop {
            let opened = Session::open(&store, &options, &self.migrate).await?;
            if !matches!(&opened, Opened::Theirs(it) if it.life == Life::Alive && !it.is_borrower())
            {
                return Ok((opened, None));
            }
            let state = State::read(&store, &[], &self.migrate).await?;
            let skipped: BTreeSet<String> = state.note(LEFT_OUT)?.unwrap_or_default();
            let recent = Window::ending_at(options.clock.now(), self.period);
            let unknown = self.specs.iter().find(|spec| {
                let timetable = &spec.timetable;
                let is_due = timetable.schedules().is_empty() || timetable.count(recent).own != 0;
                let mut names = spec.formerly.iter().chain([&spec.name]);
                let is_lacking =
                    skipped.contains(&spec.name) || names.all(|name| state.lacks(name));
                let is_paused = || {
                    let controls = state.controls(&spec.name);
                    controls.is_ok_and(|controls| controls.pause(recent.until()).is_some())
                };
                let is_wanted = spec.enabled && !self.left_out.contains(&*spec.name);
                is_wanted && is_lacking && is_due && !is_paused()
            });
            let left = patience
                .min(RECORDED_WITHIN)
                .saturating_sub(began.elapsed());
            if unknown.is_none_or(|spec| skipped.contains(&spec.name)) || left.is_zero() {
                return Ok((opened, unknown.map(|spec| spec.name.as_str())));
            }
            // Each look reads every record.
            sleep((began.elapsed() / 2).max(LOOK_EVERY).min(left)).await;
            options.patience = patience.saturating_sub(began.elapsed());
        }
    }

    /// Asks for the lease. `insists` names work that the holder will not do, as in "replayed".
    pub async fn enter(
        &self,
        options: &Options,
        insists: Option<&str>,
        errors: &mut Errors,
    ) -> Entry {
        let open = self.open_for_all(options);
        let (holder, unknown) = match options.stop.draining().run_until_cancelled(open).await {
            None => return Entry::Barred,
            Some(Ok((Opened::Ours(session), _))) => {
                declare_left_out(&session, &BTreeSet::new());
                return Entry::Working(session);
            }
            Some(Ok((Opened::Theirs(holder), unknown))) => (holder, unknown),
            Some(Err(error)) => {
                errors.add(match error {
                    Error::Failed(_) | Error::TimedOut(_) => {
                        format!("{error}; check the state in {}", self.location)
                    }
                    _ => error.to_string(),
                });
                let without = || Entry::Working(Box::new(Session::unrecorded(options)));
                return if options.runs_unrecorded {
                    without()
                } else {
                    Entry::Barred
                };
            }
        };
        let (who, trouble) = match (holder.life, insists) {
            (Life::Alive | Life::Silent, _) if holder.is_borrower() => (
                holder.description,
                "whose run did not end in time for the due work; the next tick will try again".to_owned(),
            ),
            (Life::Alive, None) if let Some(job) = unknown => (holder.description, format!("which skips `{job}` or lacks it in its config; reload or restart it")),
            (Life::Alive, None) => {
                tracing::info!("leaving the work to {}, which holds the lease", holder.description);
                return Entry::Locked;
            }
            (Life::Alive, Some(done)) => (holder.description, format!("so nothing was {done}; try again when it ends")),
            (Life::Overdue, _) => (holder.description, "which is past its worst case; end that process".to_owned()),
            (Life::Silent, _) => (
                holder.description,
                "which shows no sign of life, and the budget leaves no time to take over; the next tick will".to_owned(),
            ),
        };
        errors.add(format_args!("the lease is held by {who}, {trouble}"));
        Entry::Barred
    }
}

/// Tells the ticks that find the lease taken which `jobs` its holder will not run.
pub(super) fn declare_left_out(session: &Session, jobs: &BTreeSet<&str>) {
    let declared = session.state().note::<BTreeSet<String>>(LEFT_OUT);
    if !declared.is_ok_and(|declared| declared.iter().flatten().eq(jobs)) {
        session.save_note(LEFT_OUT, jobs);
    }
}

impl Errors {
    /// Logs `error` and keeps it, unless it is here already.
    pub fn add(&mut self, error: impl Display) {
        let error = error.to_string();
        if !self.0.contains(&error) {
            tracing::error!("{error}");
            self.0.push(error);
        }
    }

    /// Closes `session`, and adds what its store failed at.
    pub async fn close(&mut self, session: &Session) {
        session
            .close()
            .await
            .into_iter()
            .for_each(|error| self.add(error));
    }
}

impl std::ops::Deref for Errors {
    type Target = [String];

    fn deref(&self) -> &[String] {
        &self.0
    }
}
