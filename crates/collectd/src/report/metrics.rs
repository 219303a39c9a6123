//! The report for Prometheus.

use timewindow_archive::Status;
use timewindow_report::Metrics;

use super::{Report, SourceReport};
use crate::plan::Health;

impl Report {
    pub(crate) fn metrics(&self) -> Metrics {
        let (mut metrics, daemon) = (Metrics::new(&self.name), &self.daemon);
        for (name, help, holds) in [
            (
                "collectd_ok",
                "1 if no source is failing or overdue, and snapshots can be stored.",
                self.ok,
            ),
            (
                "collectd_storage_ok",
                "1 if the last write succeeded.",
                daemon.storage_error.is_none(),
            ),
            (
                "collectd_reload_ok",
                "0 if the last reload failed.",
                daemon.reload_error.is_none(),
            ),
        ] {
            metrics.gauge(name, help, &[], holds.into());
        }
        metrics.counter(
            "collectd_lost_snapshots_total",
            "Snapshots that this process could not store.",
            &[],
            daemon.lost_snapshots,
        );
        for source in &self.sources {
            source.add_to(&mut metrics);
        }
        metrics
    }
}

impl SourceReport {
    fn add_to(&self, metrics: &mut Metrics) {
        let (source, counts) = (("source", &*self.source), self.counts);
        // A daemon reports only what it has loaded.
        for health in Health::ALL
            .into_iter()
            .filter(|it| *it != Health::NotLoaded)
        {
            let labels = [source, ("health", health.name())];
            metrics.gauge(
                "collectd_source_health",
                "1 for the state that the source is in.",
                &labels,
                (health == self.health).into(),
            );
        }
        for (status, count) in Status::ALL.into_iter().zip([
            counts.ok,
            counts.failed,
            counts.timed_out,
            counts.skipped,
        ]) {
            metrics.counter(
                "collectd_snapshots_total",
                "Snapshots stored.",
                &[source, ("status", status.name())],
                count,
            );
        }
        for (name, help, count) in [
            (
                "collectd_missed_slots_total",
                "Slots that passed in downtime or a clock step, or whose snapshots could not be stored.",
                counts.missed,
            ),
            (
                "collectd_backed_off_slots_total",
                "Slots that were passed over after repeated timeouts.",
                self.backoff.slots,
            ),
            (
                "collectd_elsewhere_slots_total",
                "Slots that another replica collected.",
                counts.elsewhere,
            ),
            (
                "collectd_unclaimed_slots_total",
                "Slots collected while Redis was down.",
                counts.unclaimed,
            ),
        ] {
            metrics.counter(name, help, &[source], count);
        }
        metrics.gauge(
            "collectd_backing_off",
            "1 while its slots are passed over after repeated timeouts.",
            &[source],
            self.backoff.until.is_some().into(),
        );
        for (name, help, at) in [
            (
                "collectd_last_success_timestamp_seconds",
                "When the last good collection started.",
                self.last_success,
            ),
            (
                "collectd_next_timestamp_seconds",
                "When the next collection starts.",
                self.next_at,
            ),
        ] {
            at.inspect(|at| metrics.time(name, help, &[source], *at));
        }
        if let Some(duration) = self.last_duration_ms {
            metrics.gauge(
                "collectd_last_duration_seconds",
                "How long the last collection took.",
                &[source],
                duration as f64 / 1000.0,
            );
        }
    }
}
