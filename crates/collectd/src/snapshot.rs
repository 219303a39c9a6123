//! The archive's snapshots, as users ask for them and see them.

use serde::Serialize;
use serde_json::value::RawValue;
use timewindow_archive::{Entry, Snapshot, Status};
use timewindow_cli::Failure;
use timewindow_diff::{Json, postgres};
use timewindow_output::console::Tone;
use timewindow_output::text;
use timewindow_runner::Outcome;

/// The line that `export` prints, without its line feed.
pub(crate) fn to_json(Entry { snapshot, data }: Entry) -> Result<String, Failure> {
    #[derive(Serialize)]
    struct Line<'a> {
        #[serde(flatten)]
        snapshot: Snapshot,
        data: Option<&'a RawValue>,
    }
    let data = data.as_deref().map(serde_json::from_str).transpose();
    data.and_then(|data| serde_json::to_string(&Line { snapshot, data }))
        .map(text::inert_json)
        .map_err(Failure::failed)
}

/// Its data; `null` if it has none.
pub(crate) fn data(Entry { snapshot, data }: &Entry) -> Result<Json<'_>, Failure> {
    Json::parse(data.as_deref().unwrap_or("null")).map_err(|error| {
        let id = snapshot.id.unwrap_or_default();
        Failure::failed(format_args!("snapshot {id} is damaged: {error}"))
    })
}

/// The snapshot with only that query in its data, if it has it.
pub(crate) fn narrow(entry: &Entry, query: &str) -> Result<Option<Entry>, Failure> {
    let narrowed = postgres::narrow(data(entry)?, &[query]);
    Ok(narrowed.map(|data| Entry {
        snapshot: entry.snapshot.clone(),
        data: Some(data),
    }))
}

/// The error of a collection that a signal cut off. Its status is `failed`.
pub(crate) const INTERRUPTED: &str = "stopped by a signal";

/// Its word in history.
pub(crate) fn outcome(snapshot: &Snapshot) -> Outcome {
    match snapshot.status {
        Status::Ok => Outcome::Ok,
        Status::Failed if snapshot.error.as_deref() == Some(INTERRUPTED) => Outcome::Interrupted,
        Status::Failed => Outcome::Failed,
        Status::TimedOut => Outcome::TimedOut,
        Status::Skipped => Outcome::Skipped,
    }
}

pub(crate) fn tone(status: Status) -> Tone {
    match status {
        Status::Ok => Tone::Good,
        Status::Failed | Status::TimedOut => Tone::Bad,
        Status::Skipped => Tone::Warn,
    }
}

/// Of the scheduled slot `at`.
#[cfg(test)]
pub(crate) fn example(source: &str, status: Status, at: jiff::Timestamp) -> Snapshot {
    Snapshot {
        id: None,
        source: source.to_owned(),
        trigger: timewindow_archive::Trigger::Schedule,
        slot: Some(at),
        attempt: 1,
        started_at: at,
        duration_ms: 12,
        status,
        error: (status != Status::Ok).then(|| format!("it {}", status.name())),
        warning: None,
    }
}
