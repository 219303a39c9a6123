//! A snapshot's values as Prometheus series. Whatever the data holds, they are valid and bounded.

use std::collections::BTreeMap;

use timewindow_diff::Json;
use timewindow_output::text;

/// One `[sources.NAME.gauges.METRIC]` table.
#[derive(Clone, Debug)]
pub(crate) struct Gauge {
    pub metric: String,
    /// The field that has the rows. Without one, the data is the rows.
    pub query: Option<String>,
    /// The column. Without one, the row is the value.
    pub value: Option<String>,
    /// Each column, and its label.
    pub labels: Vec<(String, String)>,
    pub max_series: usize,
}

/// What a gauge found in one snapshot.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Samples {
    /// Each one's label values, and its number.
    pub series: Vec<(Vec<String>, f64)>,
    /// The rows that have no series, other than for a `null`.
    pub left_out: usize,
    /// Why the first of them has none.
    pub why: Option<String>,
}

const LABEL_CHARACTERS: usize = 200;

impl Gauge {
    pub(crate) fn sample(&self, data: Json) -> Samples {
        let (mut samples, mut found) = (Samples::default(), BTreeMap::<_, (usize, f64)>::new());
        let rows = find(data, self.query.as_deref());
        let rows = rows.map(|rows| rows.items().unwrap_or_else(|| vec![rows]));
        for row in rows.unwrap_or_else(|why| {
            samples.leave_out(1, why);
            Vec::new()
        }) {
            match self.read(row) {
                Ok(Some((labels, value))) => found.entry(labels).or_insert((0, value)).0 += 1,
                Ok(None) => {}
                Err(why) => samples.leave_out(1, why),
            }
        }
        for (labels, (rows, value)) in found {
            match rows {
                1 => samples.series.push((labels, value)),
                // None of them is the value, and a sum may mean nothing.
                _ => samples.leave_out(
                    rows,
                    "their labels are alike; add one that tells them apart",
                ),
            }
        }
        if self.max_series < samples.series.len() {
            samples.series.sort_by(|a, b| b.1.total_cmp(&a.1));
            let smallest = samples.series.split_off(self.max_series).len();
            samples.leave_out(smallest, "only the largest `max_series` are kept");
        }
        samples
    }

    fn read(&self, row: Json) -> Result<Option<(Vec<String>, f64)>, String> {
        let value = find(row, self.value.as_deref())?;
        let number = match &*value.cell() {
            _ if value.is_null() => return Ok(None),
            "true" => Some(1.0),
            "false" => Some(0.0),
            text => text.trim().parse().ok().filter(|it: &f64| it.is_finite()),
        };
        let number = number.ok_or("the value is not a number")?;
        // Masked and cut here, since that can make two rows alike.
        let label = |(column, _): &(String, _)| {
            let cell = find(row, Some(column))?.cell();
            Ok(text::excerpt(cell.as_bytes(), false, LABEL_CHARACTERS))
        };
        let labels = self.labels.iter().map(label).collect::<Result<_, String>>();
        Ok(Some((labels?, number)))
    }
}

impl Samples {
    fn leave_out(&mut self, rows: usize, why: impl Into<String>) {
        self.left_out += rows;
        self.why.get_or_insert_with(|| why.into());
    }
}

/// The field called `path`, or else the one that its dots lead to.
fn find<'a>(json: Json<'a>, path: Option<&str>) -> Result<Json<'a>, String> {
    let Some(path) = path else {
        return Ok(json);
    };
    let nested = || path.split('.').try_fold(json, Json::get);
    (json.get(path).or_else(nested)).ok_or_else(|| format!("there is no `{path}`"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample(
        query: Option<&str>,
        value: Option<&str>,
        labels: &[&str],
        data: &str,
    ) -> (String, usize) {
        let gauge = Gauge {
            metric: "m".into(),
            query: query.map(Into::into),
            value: value.map(Into::into),
            labels: Vec::from_iter(labels.iter().map(|it| (it.to_string(), it.to_string()))),
            max_series: 2,
        };
        let samples = gauge.sample(Json::parse(data).unwrap());
        let series =
            (samples.series.iter()).map(|(labels, value)| format!("{}={value} ", labels.concat()));
        (series.collect(), samples.left_out)
    }

    #[test]
    fn a_value_is_found_bare_nested_or_in_rows() {
        assert_eq!(sample(None, None, &[], "7"), ("=7 ".into(), 0));
        assert_eq!(sample(None, None, &[], r#""007\n""#), ("=7 ".into(), 0));
        assert_eq!(
            sample(None, Some("a.b"), &[], r#"{"a":{"b":true}}"#),
            ("=1 ".into(), 0)
        );
        assert_eq!(
            sample(Some("q"), Some("a.b"), &[], r#"{"q":[{"a.b":2}]}"#),
            ("=2 ".into(), 0)
        );
        assert_eq!(sample(Some("typo"), None, &[], "{}"), (String::new(), 1));
    }

    #[test]
    fn rows_that_cannot_be_series_are_counted() {
        for (rows, series, left_out) in [
            (r#"{"k":"a","v":1},{"k":null,"v":3}"#, "=3 a=1 ", 0),
            (
                r#"{"k":"a","v":1},{"k":"b","v":3},{"k":"c","v":2}"#,
                "b=3 c=2 ",
                1,
            ),
            (
                r#"{"k":"a b","v":1},{"k":"a\nb","v":2},{"k":7,"v":3}"#,
                "7=3 ",
                2,
            ),
            (
                r#"{"k":"a","v":null},{"k":"b","v":"NaN"},{"k":"c","v":1e999},{"v":1},5"#,
                "",
                4,
            ),
        ] {
            let found = sample(None, Some("v"), &["k"], &format!("[{rows}]"));
            assert_eq!(found, (series.into(), left_out), "{rows}");
        }
    }
}
