//! What alerts and sections' pings need of a tick, beyond the engine's records.

use timewindow_cli::{Entry, Reporter};
use timewindow_runner::{Health, JobView, LastError};

use super::Report;
use crate::plan::{Outcome, Reason};

impl Report<'_> {
    /// Tells the monitors how each section stands, and closes the session.
    pub(crate) async fn close(&mut self, reporter: &Reporter<'_>, entry: &Entry) {
        for (section, outcome, _) in &self.sections {
            failure_without_a_run(outcome).inspect(|why| reporter.failed(&section.spec.name, why));
        }
        let now = jiff::Timestamp::now();
        let amend = |views: &mut [JobView]| {
            for (view, (section, outcome, known)) in views.iter_mut().zip(&self.sections) {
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
        };
        reporter.close(entry, now, &mut self.errors, amend).await;
    }
}

fn failure_without_a_run(outcome: &Outcome) -> Option<String> {
    match &outcome.reason {
        Reason::Unfit(why) => Some(why.clone()),
        _ => outcome.broken_promise(),
    }
}
