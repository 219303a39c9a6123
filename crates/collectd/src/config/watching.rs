//! What a source does with its data beside storing it: `gauges` and `changed`.

use std::num::NonZero;

use serde_json::json;
use timewindow_config::{Checked, Node, OneOrMany, Table, Value};

use crate::gauge::Gauge;

/// The fields or queries in which a change is news. None means all; `None`, that no change is.
struct Changed(Option<Vec<String>>);

pub(super) fn read_changed(
    table: &mut Table,
    notifies: bool,
    is_passing: impl Fn(&str) -> bool,
) -> Checked<Option<Vec<String>>> {
    let help = "Alerts when the data changes: true, or the queries or fields that count.";
    let changed = table.get("changed", help).refuse_if(
        |Changed(counted)| counted.is_some() && !notifies,
        "nobody would be told of a change; add a [notify] table",
    );
    let changed = changed.refuse_if(
        |Changed(counted)| counted.iter().flatten().any(|name| is_passing(name)),
        "a built-in query of passing activity is never compared; use a gauge, or a query of your own",
    );
    Ok(changed.or(Changed(None))?.0)
}

pub(super) fn read_gauges(table: &mut Table) -> Checked<Vec<Gauge>> {
    let help = "Values to publish to Prometheus, by the metric's name.";
    table.entries("gauges", help, Some("value"), read_gauge)
}

fn read_gauge(metric: &str, table: &mut Table) -> Checked<Gauge> {
    const MAX_SERIES: NonZero<u32> = NonZero::new(100).expect("not zero");
    let query = table.get(
        "query",
        "The query or field that has the rows. Default: the data itself.",
    );
    let value = table.get(
        "value",
        "The column with the number. Default: the row itself.",
    );
    let labels = table.get("labels", "The columns that tell the rows apart.");
    let labels = labels.try_map(|OneOrMany(columns)| labelled(columns));
    let max_series = table.get(
        "max_series",
        "Past this many, only the largest values are published. Default: 100.",
    );
    let is_ours = ["collectd_", "timewindow_"]
        .iter()
        .any(|it| metric.starts_with(it));
    if is_ours || !metric.starts_with(|c: char| c.is_ascii_alphabetic()) || word(metric) != metric {
        return Err(table.place().report(
            "this is not usable as a metric's name",
            "use a letter, then letters, digits and `_`, and do not begin with `collectd_` or `timewindow_`",
        ));
    }
    Ok(Gauge {
        metric: metric.to_owned(),
        query: query.optional()?,
        value: value.optional()?,
        labels: labels.or(Vec::new())?,
        max_series: max_series.or(MAX_SERIES)?.get() as usize,
    })
}

fn labelled(columns: Vec<String>) -> Result<Vec<(String, String)>, String> {
    /// Every sample has these already.
    const TAKEN: [&str; 3] = ["name", "source", "file"];
    let mut labels: Vec<(String, String)> = Vec::new();
    for column in columns {
        let mut label = word(&column);
        if TAKEN.contains(&&*label) || !label.starts_with(|c: char| c.is_ascii_alphabetic()) {
            label.insert_str(0, "column_");
        }
        if labels.iter().any(|(_, other)| *other == label) {
            return Err(format!(
                "two columns would be the label `{label}`; remove or rename one"
            ));
        }
        labels.push((column, label));
    }
    Ok(labels)
}

fn word(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric(), "_")
}

impl Value for Changed {
    fn read(node: &Node) -> Checked<Self> {
        if let Some(is_on) = node.as_bool() {
            return Ok(Self(is_on.then(Vec::new)));
        }
        let OneOrMany(names) = OneOrMany::<String>::read(node)?;
        Ok(Self(Some(names).filter(|names| !names.is_empty())))
    }

    fn schema() -> serde_json::Value {
        json!({ "anyOf": [bool::schema(), OneOrMany::<String>::schema()] })
    }
}
