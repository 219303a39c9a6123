//! Telling `[notify]` how the sources stand.

use jiff::Timestamp;
use timewindow_report::{Look, Monitor};

use super::Collector;
use crate::state;

impl Collector {
    /// Sends what has changed. Says whether nothing is left to send.
    pub(crate) async fn alert(&self, monitor: &Monitor) -> bool {
        let Some(notifier) = &monitor.notifier else {
            return true;
        };
        let daemon = self.daemon();
        let mut errors =
            Vec::from_iter(daemon.storage_error.into_iter().chain(daemon.reload_error));
        let report = self.report(|report| (report.views(), report.news())).await;
        errors.extend(self.state.known_pauses().unknown);
        let report = report.inspect_err(|failure| errors.push(failure.to_string()));
        let (mut views, news) = report.ok().unzip();
        // Only a success ends a row of failures, and another replica's is in no `last_success`.
        for view in views.iter_mut().flatten().filter(|view| view.failures == 0) {
            view.last_success = Some(Timestamp::MAX);
        }
        let look = Look {
            now: self.clock.now(),
            jobs: views.as_deref().unwrap_or_default(),
            is_whole: views.is_some(),
            errors: &errors,
            news: news.as_deref().unwrap_or_default(),
            target: None,
            command: &|verb, job| {
                format!("`{}`", state::jobs(&self.common).command_line(verb, job))
            },
        };
        let shared = self.state.shared();
        (notifier.tell_as_replica(&look, &self.data, shared, Monitor::PATIENCE)).await
    }
}
