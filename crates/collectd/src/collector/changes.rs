//! Noticing that a source's data has changed, for its `changed` alert.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use timewindow_archive::{Snapshot, Which};
use timewindow_diff::postgres::{Report, narrow};
use timewindow_diff::{Diff, Json};
use timewindow_output::text;
use timewindow_report::News;

use super::Collector;
use crate::config::digest;

const CHARACTERS: usize = 300;

impl Collector {
    /// Compares `data` with the source's last good snapshot, in the fields that are `counted`. Also
    /// gives a warning, if it could not compare them all.
    pub(super) async fn notice_change(
        &self,
        snapshot: &Snapshot,
        counted: Vec<String>,
        data: &mut Option<String>,
    ) -> (Option<News>, Option<String>) {
        let source = snapshot.source.clone();
        let before = self.read(move |reader| reader.snapshot(&source, Which::LastGood));
        let before = match before.await {
            Ok(before) => before.and_then(|it| Some((it.snapshot.started_at, it.data?))),
            Err(failure) => {
                return (
                    None,
                    Some(format!("a change may have been missed: {failure}")),
                );
            }
        };
        let after = Arc::new(data.take().unwrap_or_default());
        let (shared, at, slot) = (Arc::clone(&after), snapshot.started_at, snapshot.slot);
        let comparing = tokio::task::spawn_blocking(move || {
            let mut warning = absent(&shared, &counted);
            let news = before.and_then(|(since, before)| {
                let (lines, unseen) = differences(&before, &shared, &counted)?;
                warning = warning.take().or(unseen);
                (!lines.is_empty()).then(|| News {
                    at,
                    since,
                    slot,
                    digest: digest(&lines),
                    text: text::excerpt(lines.as_bytes(), false, CHARACTERS),
                })
            });
            (news, warning)
        });
        let (news, warning) =
            (comparing.await).unwrap_or_else(|error| (None, Some(error.to_string())));
        *data = Some(Arc::unwrap_or_clone(after));
        (news, warning)
    }
}

/// In one line, with a warning if some may be missing. Of the built-in queries, counters and sizes
/// do not count.
fn differences(old: &str, new: &str, counted: &[String]) -> Option<(String, Option<String>)> {
    let [old, new] = [old, new].map(|data| match counted {
        [] => Cow::Borrowed(data),
        _ => (Json::parse(data).ok().and_then(|it| narrow(it, counted)))
            .map_or("{}".into(), Cow::Owned),
    });
    if old == new && !new.contains("left_out") {
        return None;
    }
    let (old, new) = (Json::parse(&old).ok()?, Json::parse(&new).ok()?);
    let report = Report::new(old, new, Duration::ZERO);
    let cut = Vec::from_iter(report.iter().flat_map(Report::blind_spots)).join(", ");
    let warning =
        (!cut.is_empty()).then(|| format!("`changed` may miss what `left_out` says of {cut}"));
    let lines = match report {
        Some(report) => report.news(),
        None => Diff::new(old, new).lines().take(CHARACTERS).collect(),
    };
    let lines = Vec::from_iter(lines.iter().map(ToString::to_string));
    Some((lines.join(" "), warning))
}

/// A name that is mistyped would never alert.
fn absent(data: &str, counted: &[String]) -> Option<String> {
    counted.first()?;
    let fields = Json::parse(data).ok()?.fields().unwrap_or_default();
    let name = counted
        .iter()
        .find(|name| !fields.contains_key(name.as_str()))?;
    Some(format!(
        "`changed` names `{name}`, which the data does not have"
    ))
}
