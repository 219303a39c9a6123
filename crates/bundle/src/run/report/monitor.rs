//! A tick's report for the ping, the metrics file and the step summary.

use timewindow_output::console::Grid;
use timewindow_report::Metrics;

use super::Report;

impl Report<'_> {
    pub(in crate::run) fn for_monitor(&self) -> timewindow_report::Report {
        let mut grid = Grid::new(&["section", "status", "detail"]);
        let mut metrics = Metrics::new(&self.config.common.name);
        let verdict = self.facts.ruling().verdict.to_string();
        metrics.gauge(
            "bundle_verdict",
            "1, labelled with the last tick's verdict.",
            &[("verdict", &verdict)],
            1.0,
        );
        metrics.gauge(
            "bundle_tick_duration_seconds",
            "How long the last tick took.",
            &[],
            self.took.as_secs_f64(),
        );
        for (section, outcome, record) in &self.sections {
            let (name, status) = (("section", &*section.name), outcome.status());
            let detail = outcome
                .complaint()
                .unwrap_or_else(|| outcome.reason.to_string());
            grid.push([name.1.into(), status.line(), detail.into()]);
            let help = "1, labelled with the section's status on the last tick.";
            metrics.gauge(
                "bundle_section_status",
                help,
                &[name, ("status", &status.to_string())],
                1.0,
            );
            let help = "Ticks in a row on which the section was due and did not succeed.";
            metrics.gauge("bundle_section_misses", help, &[name], record.misses.into());
            if let Some(at) = record.last_success {
                let help = "When the section's last successful run started.";
                metrics.time(
                    "bundle_section_last_success_timestamp_seconds",
                    help,
                    &[name],
                    at,
                );
            }
            if let Some(run) = record.last_run.filter(|run| run.status.is_some()) {
                let help = "How long the section's last run took.";
                metrics.gauge(
                    "bundle_section_duration_seconds",
                    help,
                    &[name],
                    run.took.as_secs_f64(),
                );
            }
        }
        let headline = [self.headline().to_string()]
            .into_iter()
            .chain(self.errors.iter().cloned())
            .chain(self.alarms());
        timewindow_report::Report {
            lost: Vec::new(),
            exit: self.exit(),
            headline: Vec::from_iter(headline).join("; "),
            grid,
            metrics,
        }
    }
}
