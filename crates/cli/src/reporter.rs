//! What every tick does for its monitors: the jobs' pings, the alerts, and the closing of its session.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use timewindow_report::{Look, Monitor, Report};
use timewindow_runner::{Session, Tick};
use tokio::time::timeout;

use crate::{Entry, Errors, Failure, Jobs};

/// The note that remembers alerts. No job's name is empty.
const ALERTS: &str = "";

/// The monitors of one tick, or of one command that runs work.
pub struct Reporter<'a> {
    jobs: &'a Jobs<'a>,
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
            monitor: Monitor::new(jobs.tool, jobs.common)?,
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

    /// Sends the alerts, closes the session if there is one, and waits for the jobs' pings.
    pub async fn close(&self, entry: &Entry, now: Timestamp, errors: &mut Errors) {
        let session = match entry {
            Entry::Working(session) => Some(&**session),
            // It was stopped, and has learnt nothing.
            Entry::Barred if errors.is_empty() => return,
            Entry::Barred | Entry::Locked => None,
        };
        let close = async {
            let closing = session.map_or(Duration::ZERO, |_| self.jobs.store_timeout);
            alert(
                self.jobs,
                &self.monitor,
                session,
                now,
                errors,
                self.time(closing),
            )
            .await;
            if let Some(session) = session {
                errors.close(session).await;
            }
        };
        tokio::join!(close, self.monitor.jobs.finish(self.time(Duration::ZERO)));
    }

    /// Tells the file's `ping_url`, the metrics file and the step summary how the tick went.
    pub async fn finish(&mut self, report: impl FnOnce() -> Report) {
        if self.monitor.is_watched() {
            let within = self.time(Duration::ZERO);
            self.monitor.finish(report(), within).await;
        }
    }

    /// The time for one step that must leave `reserve` for the next.
    fn time(&self, reserve: Duration) -> Duration {
        let left = (self.deadline).map(|at| at.saturating_duration_since(Instant::now()));
        (left.unwrap_or(Duration::MAX).saturating_sub(reserve)).min(Monitor::PATIENCE)
    }
}

/// Tells `[notify]` what has changed, `within` that time. Says whether nothing is left to send.
pub(crate) async fn alert(
    jobs: &Jobs<'_>,
    monitor: &Monitor,
    session: Option<&Session>,
    now: Timestamp,
    errors: &[String],
    within: Duration,
) -> bool {
    let Some(notifier) = &monitor.notifier else {
        return true;
    };
    let (began, mut errors) = (Instant::now(), errors.to_vec());
    let (mut views, mut stored) = (Vec::new(), None);
    if let Some(session) = session {
        // A store that takes no writes could not remember this alert, and each tick would repeat it.
        let is_kept = match timeout(within / 2, session.flush()).await {
            Ok(Ok(is_kept)) => is_kept,
            Ok(Err(error)) => {
                errors.push(error.to_string());
                false
            }
            Err(_slow) => errors.is_empty(),
        };
        let (state, tick) = (
            session.state(),
            Tick::at(session.clock().now(), jobs.period),
        );
        match jobs.views(&state, &Tick { now, ..tick }, None) {
            Ok(found) => {
                views = found;
                stored = is_kept.then(|| state.note(ALERTS).ok().flatten().unwrap_or_default());
            }
            Err(error) => errors.push(error.to_string()),
        }
    }
    let look = Look {
        now,
        jobs: &views,
        errors: &errors,
        target: jobs.target.as_deref(),
        command: &|verb, job| match verb {
            "retry" | "dismiss" => jobs.step(verb, job),
            _ => format!("`{}`", jobs.command_line(verb, job)),
        },
    };
    let store = |memory: &_| _ = session.inspect(|session| session.save_note(ALERTS, memory));
    let left = within.saturating_sub(began.elapsed());
    notifier.tell(&look, stored, store, left).await
}
