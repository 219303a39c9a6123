//! What a watch knows of itself, and shares with the tasks that tell its monitors.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use jiff::Timestamp;
use timewindow::duration;
use timewindow_report::{Exit, JobPings, Monitor, Report};
use timewindow_runner::{Session, Spec, State};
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
    /// The jobs that were in trouble before this watch and have yet to end a turn, with their lost
    /// firings. The `news` knows nothing of them.
    pub(super) untried: HashMap<String, u64>,
    pub(super) errors: Errors,
    /// Why the watch is not running what its file says.
    pub(super) refused: Option<String>,
    pub(super) site: Option<Arc<Site<T>>>,
}

impl<T: Watched> Shown<T> {
    pub(super) fn take_over(&mut self, jobs: &Jobs, state: &State) {
        // The turn of a daemon never ends.
        let ends =
            |spec: &Spec| spec.timeout < duration::MAX || !spec.timetable.schedules().is_empty();
        let specs = jobs.specs.iter().filter(|spec| spec.enabled && ends(spec));
        let untried = specs.filter_map(|spec| {
            let record = state.record(&spec.name)?;
            let lost = record.lost_firings();
            (record.failures != 0 || lost != 0).then(|| (spec.name.clone(), lost))
        });
        self.untried = untried.collect();
    }

    pub(super) fn troubles(&self) -> Vec<String> {
        self.errors.iter().chain(&self.refused).cloned().collect()
    }

    pub(super) fn report(&self, jobs: &Jobs) -> Report {
        let mut report = self.loaded.tool.report(&self.news, jobs);
        (report.lost).retain(|(job, _)| !self.untried.contains_key(job));
        report.lost.extend(self.untried.clone());
        for trouble in self.troubles() {
            report.exit = Exit::Failed;
            report.headline += &format!("; {trouble}");
        }
        report
    }
}
