//! A tick's report for the ping, the metrics file and the step summary.

use timewindow_output::console::Grid;
use timewindow_report::Metrics;

use super::Report;
use crate::plan::Known;

impl Report<'_> {
    pub(crate) fn for_monitor(&self) -> timewindow_report::Report {
        let mut grid = Grid::new(&["section", "status", "detail"]);
        let (mut metrics, mut lost) = (Metrics::new(&self.config.common.name), Vec::new());
        let verdict = self.ruling().verdict.to_string();
        let help = "1, labelled with the last tick's verdict.";
        metrics.gauge("bundle_verdict", help, &[("verdict", &verdict)], 1.0);
        let (help, took) = ("How long the last tick took.", self.took.as_secs_f64());
        metrics.gauge("bundle_tick_duration_seconds", help, &[], took);
        for (section, outcome, Known { plan, note, .. }) in self.rows() {
            let (name, status) = (("section", &*section.spec.name), outcome.status());
            let detail = outcome.complaint().unwrap_or(outcome.reason.to_string());
            grid.push([name.1.into(), status.line(), detail.into()]);
            lost.push((name.1.to_owned(), plan.record().still_lost(&section.spec)));
            let help = "1, labelled with the section's status on the last tick.";
            let labels = [name, ("status", &status.to_string())];
            metrics.gauge("bundle_section_status", help, &labels, 1.0);
            let help = "Ticks in a row on which the section was due and did not succeed.";
            metrics.gauge("bundle_section_misses", help, &[name], note.misses.into());
            if let Some(at) = note.last_success {
                let metric = "bundle_section_last_success_timestamp_seconds";
                let help = "When the section's last successful run started.";
                metrics.time(metric, help, &[name], at);
            }
            if let Some(took) = note.last_duration.map(|took| took.as_secs_f64()) {
                let help = "How long the section's last run took.";
                metrics.gauge("bundle_section_duration_seconds", help, &[name], took);
            }
        }
        let mut headline = vec![self.headline().to_string()];
        headline.extend(self.errors.iter().cloned().chain(self.alarms()));
        timewindow_report::Report {
            lost,
            exit: self.exit(),
            headline: headline.join("; "),
            grid,
            metrics,
        }
    }
}
