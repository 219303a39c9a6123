//! What every tick does for its monitors: the jobs' pings, the alerts, and the closing of its session.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use timewindow::{duration, headroom};
use timewindow_report::{Monitor, Report};
use timewindow_runner::store::Error;
use timewindow_runner::{JobView, Opened, Options, Session, Stop};
use tokio::time::timeout;

use super::alerts;
use super::lease::{Entry, Errors};
use crate::{Failure, Jobs};

/// The monitors of one tick, or of one command that runs work.
pub struct Reporter<'a> {
    pub(super) jobs: &'a Jobs<'a>,
    monitor: Monitor,
    deadline: Option<Instant>,
}

impl<'a> Reporter<'a> {
    /// Make it before any work. Nothing that it does goes on past `deadline`.
    ///
    /// # Errors
    /// When a monitor's URL cannot be used.
    pub fn new(jobs: &'a Jobs<'a>, deadline: Option<Instant>) -> Result<Self, Failure> {
        Ok(Self {
            jobs,
            monitor: Monitor::new(jobs.tool, &jobs.common.monitor)?,
            deadline,
        })
    }

    /// How much longer alerts may keep the lease, for a session's worst case.
    pub fn worst_case(&self) -> Duration {
        (self.monitor.notifier.as_ref()).map_or(Duration::ZERO, |_| Monitor::PATIENCE)
    }

    /// Pings each job's own monitor as `session` runs it.
    pub fn follow(&self, session: &mut Session) {
        let pings = self.monitor.jobs.clone();
        session.observe(move |event| pings.observe(event));
    }

    /// Pings the start of a tick that answers for every job.
    pub fn start(&mut self) {
        self.monitor.start();
    }

    /// Pings a job's own monitor of a failure that was no run's.
    pub fn failed(&self, job: &str, why: &str) {
        self.monitor.jobs.ended(job, Some(why));
    }

    /// Sends the alerts, closes the session if there is one, and waits for the jobs' pings. `amend`
    /// adds to the jobs' views what only their tool knows.
    pub async fn close(
        &self,
        entry: &Entry,
        now: Timestamp,
        errors: &mut Errors,
        amend: impl FnOnce(&mut [JobView]),
    ) {
        let session = match entry {
            Entry::Working(session) => Some(&**session),
            // It was stopped, and has learnt nothing.
            Entry::Barred if errors.is_empty() => return,
            Entry::Barred | Entry::Locked => None,
        };
        let close = async {
            // The other half is for the closing write.
            let within = (self.left() / 2).min(Monitor::PATIENCE);
            alerts::send(
                self.jobs,
                &self.monitor,
                session,
                now,
                errors,
                amend,
                within,
            )
            .await;
            let left = self.left();
            if let Some(session) = session
                && timeout(left, errors.close(session)).await.is_err()
            {
                let error = Error::TimedOut(left);
                errors.add(format_args!(
                    "this tick's records may not be saved: {error}"
                ));
            }
        };
        let pings = self
            .monitor
            .jobs
            .finish((self.left() / 2).min(Monitor::PATIENCE));
        tokio::join!(close, pings);
    }

    /// Sends one message for the work of sessions that are closed. If another has taken the lease
    /// since, that is left to it.
    pub(crate) async fn catch_up(&self, stop: &Stop) {
        let options = Options {
            worst_case: Some(self.worst_case() + headroom(self.jobs.store_timeout)),
            borrows: true,
            ..self.jobs.options(stop)
        };
        if self.monitor.notifier.is_some()
            && let Ok(Opened::Ours(session)) = self.jobs.open(&options).await
        {
            let (entry, errors) = (Entry::Working(session), &mut Errors::default());
            self.close(&entry, Timestamp::now(), errors, |_| {}).await;
        } else {
            self.monitor.jobs.finish(Monitor::PATIENCE).await;
        }
    }

    /// Tells the file's `ping_url`, the metrics file and the step summary how the tick went.
    pub async fn finish(&mut self, report: impl FnOnce() -> Report) {
        if self.monitor.is_watched() {
            let within = self.left().min(Monitor::PATIENCE);
            self.monitor.finish(report(), within).await;
        }
    }

    pub(super) fn left(&self) -> Duration {
        let left = |deadline: Instant| deadline.saturating_duration_since(Instant::now());
        self.deadline.map_or(duration::MAX, left)
    }
}
