//! How values are written for the scripts, and read from them.

use std::time::Duration;

use jiff::Timestamp;

use crate::history::nanoseconds;
use crate::{Entry, Error, Position, Records};

pub(super) fn parse_controls(json: &str) -> Result<Records, Error> {
    serde_json::from_str(json)
        .map(Records)
        .map_err(|cause| Error::Damaged {
            key: "controls".to_owned(),
            cause: cause.to_string(),
        })
}

/// The name, text and output that `append.lua` takes.
pub(super) fn encode_entry(entry: Entry) -> [String; 3] {
    let (at, failed) = (sortable(entry.at), u8::from(entry.failed));
    let output_bytes = entry.output.as_ref().map_or(0, String::len);
    [
        format!("{}:{}", entry.id, entry.job),
        format!("{at} {failed} {output_bytes} {}", entry.json),
        entry
            .output
            .map(|output| format!("+{output}"))
            .unwrap_or_default(),
    ]
}

pub(super) fn decode_entry([position, name, text]: &[String; 3]) -> Option<(Position, Entry)> {
    let (id, job) = name.split_once(':')?;
    let mut parts = text.splitn(4, ' ');
    let entry = Entry {
        job: job.to_owned(),
        id: id.parse().ok()?,
        at: Timestamp::from_nanosecond(parts.next()?.parse().ok()?).ok()?,
        failed: parts.next()? == "1",
        json: parts.nth(1)?.to_owned(),
        output: None,
    };
    Some((Position(position.parse().ok()?), entry))
}

/// Scripts compare times as text, since Lua's numbers would round them.
pub(super) fn sortable(at: Timestamp) -> String {
    format!("{:019}", nanoseconds(at))
}

/// As Redis takes an expiry: never zero, and small enough to add to the present.
pub(super) fn milliseconds(duration: Duration) -> String {
    duration.as_millis().clamp(1, 1 << 48).to_string()
}
