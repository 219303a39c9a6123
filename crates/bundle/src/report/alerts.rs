//! What alerts and sections' pings need of a tick, beyond the engine's records.

use jiff::Timestamp;
use timewindow_cli::{Entry, Reporter};
use timewindow_runner::{Health, JobView, LastError};

use super::Report;
use crate::plan::{Outcome, Reason};

impl Report<'_> {
    /// Tells the monitors how each section stands, and closes the session.
    pub(crate) async fn close(&mut self, reporter: &Reporter<'_>, entry: &Entry) {
        for (section, why) in self.failures_without_a_run() {
            reporter.failed(section, &why);
        }
        let (now, mut errors) = (Timestamp::now(), std::mem::take(&mut self.errors));
        let amend = |views: &mut [JobView]| self.amend(views, now);
        reporter.close(entry, now, &mut errors, amend).await;
        self.errors = errors;
    }

    /// The sections that failed in a way that the engine did not see, and why.
    pub(crate) fn failures_without_a_run(&self) -> impl Iterator<Item = (&str, String)> {
        self.rows().filter_map(|(section, outcome, _)| {
            Some((&*section.spec.name, failure_without_a_run(outcome)?))
        })
    }

    /// Adds what the outcomes say to `views`, which has every section.
    pub(crate) fn amend(&self, views: &mut [JobView], now: Timestamp) {
        let mut views = views.iter_mut();
        for (section, outcome, known) in self.rows() {
            let Some(view) = views.find(|view| view.name == section.spec.name) else {
                return;
            };
            if outcome.stalled {
                (view.health, view.waiting_since) = (Health::Stalled, known.note.due_since);
            }
            let is_fresh = matches!(outcome.reason, Reason::NotDue { .. });
            if let Some(message) = failure_without_a_run(outcome) {
                view.failures = view.failures.max(1);
                view.last_error = Some(LastError { at: now, message });
            } else if is_fresh && section.keys.main().is_some() && !view.health.is_red() {
                // Only a later tick sees that a run has published.
                view.last_success = Some(now);
            }
        }
    }
}

fn failure_without_a_run(outcome: &Outcome) -> Option<String> {
    match &outcome.reason {
        Reason::Unfit(why) => Some(why.clone()),
        _ => outcome.broken_promise(),
    }
}
