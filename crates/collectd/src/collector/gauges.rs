//! The metrics, with the sources' own gauges.
//!
//! Gauges are read from the stored snapshot when they are first wanted. So they are back after a
//! restart or an edit, and cost nothing if nobody asks.

use std::sync::{Mutex, PoisonError};

use jiff::Timestamp;
use timewindow_archive::{Error, Reader, Which};
use timewindow_cli::Failure;
use timewindow_diff::Json;
use timewindow_report::{Exit, Metrics};

use super::{Collector, Mode};
use crate::gauge::{Gauge, Samples};

/// A source's gauges, and what they found in the snapshot of some instant.
pub(super) struct Gauges {
    gauges: Vec<Gauge>,
    sampled: Mutex<(Option<Timestamp>, Vec<Samples>)>,
}

impl Collector {
    /// With the exit code of `status`.
    pub(crate) async fn metrics(&self) -> Result<(Exit, Metrics), Failure> {
        let report = self.report(|report| (report.metrics(), report)).await;
        let (mut metrics, report) = report?;
        // The file that a daemon leaves behind would go on showing them.
        let is_leaving = self.mode == Mode::Daemon && report.daemon.draining;
        let current = report.sources.iter().filter_map(|source| {
            let at = source.current.filter(|_| !is_leaving)?;
            let job = self.inner().jobs.get(&source.source)?;
            (!job.gauges.gauges.is_empty()).then_some((job, at))
        });
        let (current, exit) = (Vec::from_iter(current), report.exit());
        if current.is_empty() {
            return Ok((exit, metrics));
        }
        self.read(move |reader| {
            for (job, at) in current {
                if let Err(error) = job.gauges.add_to(&mut metrics, &job.name, at, &reader) {
                    tracing::warn!(source = %job.name, "its gauges are left out: {error}");
                }
            }
            Ok((exit, metrics))
        })
        .await
    }
}

impl Gauges {
    pub(super) fn new(gauges: Vec<Gauge>) -> Self {
        let sampled = Mutex::default();
        Self { gauges, sampled }
    }

    /// `at` is the start of the source's last good snapshot.
    fn add_to(
        &self,
        metrics: &mut Metrics,
        source: &str,
        at: Timestamp,
        reader: &Reader,
    ) -> Result<(), Error> {
        let mut sampled = self.sampled.lock().unwrap_or_else(PoisonError::into_inner);
        if sampled.0 != Some(at) {
            let data = reader
                .snapshot(source, Which::LastGood)?
                .and_then(|it| it.data);
            let data = data.as_deref().and_then(|data| Json::parse(data).ok());
            let found = self.gauges.iter().enumerate().map(|(place, gauge)| {
                let samples = gauge.sample(data.unwrap_or(Json::NULL));
                let said = sampled.1.get(place).and_then(|it| it.why.as_ref());
                if let Some(why) = samples.why.as_ref().filter(|why| said != Some(why)) {
                    tracing::warn!(
                        source,
                        gauge = gauge.metric,
                        rows = samples.left_out,
                        "rows are left out: {why}"
                    );
                }
                samples
            });
            *sampled = (Some(at), found.collect());
        }
        for (gauge, samples) in self.gauges.iter().zip(&sampled.1) {
            for (cells, value) in &samples.series {
                let own =
                    (gauge.labels.iter().zip(cells)).map(|((_, label), cell)| (&**label, &**cell));
                let labels = Vec::from_iter([("source", source)].into_iter().chain(own));
                metrics.gauge(
                    &gauge.metric,
                    "From a source's latest snapshot.",
                    &labels,
                    *value,
                );
            }
            metrics.gauge(
                "collectd_gauge_left_out_rows",
                "Rows that have no series: past the bound, alike in their labels, or unreadable.",
                &[("source", source), ("gauge", &gauge.metric)],
                samples.left_out as f64,
            );
        }
        Ok(())
    }
}
