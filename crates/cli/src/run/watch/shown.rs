//! What a watch knows of itself, and shares with the tasks that tell its monitors.

use std::rc::Rc;
use std::sync::{Arc, Mutex};

use timewindow_report::{Exit, JobPings, Monitor, Report};

use super::Watched;
use crate::serve::Site;
use crate::{Args, Errors, Failure};

/// A config, with the monitors that it names.
pub(super) struct Loaded<T> {
    pub(super) tool: Arc<T>,
    pub(super) monitor: Monitor,
}

impl<T: Watched> Loaded<T> {
    pub(super) fn from_file(args: &Args) -> Result<Rc<Self>, Failure> {
        let tool = Arc::new(T::load(args)?);
        let monitor = (tool.jobs()).and_then(|jobs| Ok(Monitor::new(jobs.tool, jobs.common)?))?;
        Ok(Rc::new(Self { tool, monitor }))
    }
}

/// What the monitors are told: the config in force, and how it is going.
pub(super) struct Shown<T: Watched> {
    pub(super) loaded: Rc<Loaded<T>>,
    /// Those of `loaded`, where the session's observer can reach them.
    pub(super) pings: Arc<Mutex<JobPings>>,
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

    pub(super) fn report(&self) -> Report {
        let mut report = T::report(&self.news);
        for trouble in self.troubles() {
            report.exit = Exit::Failed;
            report.headline += &format!("; {trouble}");
        }
        report
    }
}
