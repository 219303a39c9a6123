//! What a watch knows of itself, and shares with the tasks that tell its monitors.

use std::rc::Rc;
use std::sync::Arc;

use jiff::Timestamp;
use timewindow_report::{Exit, JobPings, Monitor, Report};
use timewindow_runner::{Health, Session, Tick};
use tokio::sync::watch::Sender;

use super::Watched;
use crate::run::alerts;
use crate::serve::Site;
use crate::{Errors, Failure, Jobs};

/// A config, with the monitors that it names.
pub(super) struct Loaded<T> {
    pub(super) tool: Arc<T>,
    pub(super) monitor: Monitor,
}

impl<T: Watched> Loaded<T> {
    pub(super) fn new(tool: T) -> Result<Rc<Self>, Failure> {
        let tool = Arc::new(tool);
        let monitor =
            (tool.jobs()).and_then(|jobs| Ok(Monitor::new(jobs.tool, &jobs.common.monitor)?))?;
        Ok(Rc::new(Self { tool, monitor }))
    }

    /// Tells `[notify]` what has changed by now. Says whether nothing is left to send.
    pub(super) async fn alert(
        &self,
        jobs: &Jobs<'_>,
        session: Option<&Session>,
        errors: &[String],
    ) -> bool {
        let (now, within) = (Timestamp::now(), Monitor::PATIENCE);
        let amend = |views: &mut [_]| self.tool.amend(jobs, views);
        alerts::send(jobs, &self.monitor, session, now, errors, amend, within).await
    }
}

/// What the monitors are told: the config in force, and how it is going.
pub(super) struct Shown<T: Watched> {
    pub(super) loaded: Rc<Loaded<T>>,
    /// Those of `loaded`, where the session's observer can reach them.
    pub(super) pings: Sender<JobPings>,
    pub(super) news: T::News,
    pub(super) errors: Errors,
    /// Why the watch is not running what its file says.
    pub(super) refused: Option<String>,
    pub(super) site: Option<Arc<Site<T>>>,
}

impl<T: Watched> Shown<T> {
    pub(super) fn troubles(&self) -> Vec<String> {
        self.errors.iter().chain(&self.refused).cloned().collect()
    }

    /// The `news` knows only the turns of this watch, so the session's records have the last word.
    pub(super) fn report(&self, jobs: &Jobs, session: Option<&Session>) -> Report {
        let (tool, mut troubles) = (&self.loaded.tool, self.troubles());
        let mut report = tool.report(&self.news, jobs);
        let views = session.map(|session| {
            let tick = Tick::at(session.clock().now(), jobs.period);
            jobs.views(&session.state(), &tick, None)
        });
        match views {
            Some(Ok(mut views)) => {
                tool.amend(jobs, &mut views);
                views.retain(|view| !jobs.left_out.contains(&*view.name));
                let failing = views.iter().find(|view| view.health == Health::Failing);
                let failing = failing.filter(|_| report.exit == Exit::Done);
                troubles.extend(
                    failing.map(|view| format!("the latest run of `{}` failed", view.name)),
                );
                report.lost = views
                    .into_iter()
                    .map(|view| (view.name, view.lost))
                    .collect();
            }
            Some(Err(error)) => troubles.push(error.to_string()),
            None => {}
        }
        if !troubles.is_empty() {
            report.exit = Exit::Failed;
            report.headline = format!("{}; {}", troubles.join("; "), report.headline);
        }
        report
    }
}
