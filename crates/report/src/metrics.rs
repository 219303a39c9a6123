//! Metrics in the Prometheus text format.

use std::collections::BTreeMap;

use jiff::Timestamp;
use prometheus::TextEncoder;
use prometheus::proto::{Counter, Gauge, LabelPair, Metric, MetricFamily, MetricType};
use timewindow_output::secrets;

/// Samples, added in any order and grouped by metric on output.
#[derive(Clone, Debug, Default)]
pub struct Metrics {
    /// Carried by every sample.
    labels: Vec<LabelPair>,
    families: BTreeMap<String, MetricFamily>,
}

impl Metrics {
    /// What to serve the text as.
    pub const CONTENT_TYPE: &str = prometheus::TEXT_FORMAT;

    /// No samples yet. Each will carry the config's `name` as a label.
    pub fn new(name: &str) -> Self {
        Self {
            labels: vec![label(("name", name))],
            families: BTreeMap::new(),
        }
    }

    /// Adds a value that can go up and down.
    pub fn gauge(&mut self, name: &str, help: &str, labels: &[(&str, &str)], value: f64) {
        let mut gauge = Gauge::default();
        gauge.set_value(value);
        self.add(
            name,
            help,
            MetricType::GAUGE,
            labels,
            Metric::from_gauge(gauge),
        );
    }

    /// Adds an instant, as seconds since the Unix epoch.
    pub fn time(&mut self, name: &str, help: &str, labels: &[(&str, &str)], at: Timestamp) {
        self.gauge(name, help, labels, at.as_millisecond() as f64 / 1000.0);
    }

    /// Adds a count that only rises while the process lives.
    pub fn counter(&mut self, name: &str, help: &str, labels: &[(&str, &str)], count: u64) {
        let (mut counter, mut sample) = (Counter::default(), Metric::default());
        counter.set_value(count as f64);
        sample.set_counter(counter);
        self.add(name, help, MetricType::COUNTER, labels, sample);
    }

    /// Gives one more label to each sample that has been added.
    pub(crate) fn label_all(&mut self, name: &str, value: &str) {
        let added = label((name, value));
        for sample in self
            .families
            .values_mut()
            .flat_map(MetricFamily::mut_metric)
        {
            let mut labels = sample.take_label();
            labels.insert(self.labels.len(), added.clone());
            sample.set_label(labels);
        }
    }

    /// The text to serve or write.
    pub fn into_text(self) -> String {
        let families: Vec<_> = self.families.into_values().collect();
        // The encoder refuses only a family without a name or samples, which `add` never makes.
        TextEncoder::new()
            .encode_to_string(&families)
            .unwrap_or_default()
    }

    fn add(
        &mut self,
        name: &str,
        help: &str,
        kind: MetricType,
        labels: &[(&str, &str)],
        mut sample: Metric,
    ) {
        sample.set_label(
            self.labels
                .iter()
                .cloned()
                .chain(labels.iter().copied().map(label))
                .collect(),
        );
        let family = self.families.entry(name.to_owned()).or_insert_with(|| {
            let mut family = MetricFamily::default();
            family.set_name(name.to_owned());
            family.set_help(help.to_owned());
            family.set_field_type(kind);
            family
        });
        family.mut_metric().push(sample);
    }
}

fn label((name, value): (&str, &str)) -> LabelPair {
    let mut pair = LabelPair::default();
    pair.set_name(name.to_owned());
    pair.set_value(secrets::redact(value).into_owned());
    pair
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn samples_are_grouped_and_labels_stay_text() {
        let mut metrics = Metrics::new("app");
        metrics.gauge("up", "Up.", &[("job", "a\"\\\n")], 1.0);
        metrics.counter("runs_total", "Runs.", &[], 7);
        metrics.gauge("up", "Up.", &[("job", "b")], 0.5);
        assert_eq!(
            metrics.into_text(),
            "# HELP runs_total Runs.\n# TYPE runs_total counter\nruns_total{name=\"app\"} 7\n\
             # HELP up Up.\n# TYPE up gauge\n\
             up{name=\"app\",job=\"a\\\"\\\\\\n\"} 1\nup{name=\"app\",job=\"b\"} 0.5\n"
        );
    }
}
