//! `collectd diff`: which two snapshots are meant, and how they differ.

use jiff::Timestamp;
use serde::Serialize;
use timewindow::{duration, timestamp};
use timewindow_archive::{Entry, Filter, Reader, Snapshot, Status, Which};
use timewindow_cli::Failure;
use timewindow_cli::operate::time_flag;
use timewindow_diff::Diff;
use timewindow_diff::postgres::Report;
use timewindow_output::console::{self, Line, Tone};
use timewindow_report::Exit;

use super::snapshots::{find, heading, open, print_json, say_body};
use crate::args::DiffFlags;
use crate::config::Stored;
use crate::snapshot;

pub(crate) fn run(stored: &Stored, flags: &DiffFlags) -> Result<Exit, Failure> {
    let [from, to] = choose(stored, flags)?;
    let (old, new) = (snapshot::data(&from)?, snapshot::data(&to)?);
    let (from, to) = (&from.snapshot, &to.snapshot);
    let elapsed = timestamp::age(from.started_at, to.started_at);
    if let Some(report) = Report::new(old, new, elapsed) {
        return say([from, to], &report, !report.is_empty(), || report.lines());
    }
    let diff = match (from.status, to.status) {
        (Status::Ok, Status::Ok) => Diff::new(old, new),
        _ => Diff::despite_failures(old, new),
    };
    say([from, to], &diff, !diff.is_empty(), || diff.lines())
}

fn say<L: IntoIterator<Item = Line>>(
    [from, to]: [&Snapshot; 2],
    difference: &impl Serialize,
    changed: bool,
    lines: impl FnOnce() -> L,
) -> Result<Exit, Failure> {
    #[derive(Serialize)]
    struct Document<'a, T> {
        from: &'a Snapshot,
        to: &'a Snapshot,
        seconds: f64,
        changed: bool,
        #[serde(flatten)]
        difference: T,
    }
    let elapsed = timestamp::age(from.started_at, to.started_at);
    if console::wants_json() {
        let document = Document {
            from,
            to,
            seconds: elapsed.as_secs_f64(),
            changed,
            difference,
        };
        return print_json(serde_json::to_string(&document).map_err(Failure::failed)?);
    }
    for (word, snapshot) in [("from ", from), ("to   ", to)] {
        console::say_all(heading(snapshot).map(|line| Tone::Dim.line(word).join(line)));
    }
    console::say(
        Tone::Dim
            .line("over ")
            .plain(duration::approximate(elapsed)),
    );
    let same = (!changed).then(|| Line::from("no change"));
    say_body(same.into_iter().chain(lines()));
    Ok(Exit::Done)
}

/// The earlier snapshot and the later, both with data.
fn choose(
    stored: &Stored,
    DiffFlags { source, from, to }: &DiffFlags,
) -> Result<[Entry; 2], Failure> {
    let [from, to] = [("--from", from), ("--to", to)]
        .map(|(flag, text)| text.as_deref().map(|text| which(flag, text)).transpose());
    let (from, to) = (from?, to?);
    let reader = open(stored, std::slice::from_ref(source))?;
    let later = find(&reader, source, to.unwrap_or(Which::LastGood))?;
    let id = later.snapshot.id.unwrap_or_default();
    if to.is_none()
        && let Ok(Some(latest)) = reader.snapshot(source, Which::Latest)
        && let Some(latest) = latest.snapshot.id.filter(|latest| id < *latest)
    {
        tracing::warn!(
            "the latest snapshot is not ok, and is passed over; to use it, add --to {latest}"
        );
    }
    let earlier = earlier(reader, source, from.unwrap_or(Which::GoodBefore(id)))?;

    let ends = [earlier, later];
    if let Some(Entry { snapshot, .. }) = ends.iter().find(|entry| entry.data.is_none()) {
        let (id, status) = (snapshot.id.unwrap_or_default(), snapshot.status.name());
        return Err(Failure::failed(format_args!(
            "snapshot {id} is `{status}`, and has no data to compare"
        )));
    }
    match ends[0].snapshot.id.unwrap_or_default() {
        from if id < from => Err(Failure::usage(format_args!(
            "--from is snapshot {from}, which comes after {id}; give the earlier one as --from"
        ))),
        from => {
            if from == id {
                tracing::warn!("both ends are snapshot {id}; give an earlier --from");
            }
            Ok(ends)
        }
    }
}

/// A time before the first good snapshot means that one.
fn earlier(reader: Reader, source: &str, which: Which) -> Result<Entry, Failure> {
    let Which::GoodAt(time) = which else {
        return find(&reader, source, which);
    };
    if let Some(entry) = reader.snapshot(source, which).map_err(Failure::failed)? {
        return Ok(entry);
    }
    tracing::warn!("`{source}` has no good snapshot as early as {time:.0}, so its first is used");
    let filter = Filter {
        sources: vec![source.to_owned()],
        ..Filter::default()
    };
    let mut all = reader.export(&filter).map_err(Failure::failed)?.flatten();
    all.find(|entry| entry.snapshot.status == Status::Ok)
        .ok_or_else(|| Failure::failed(format_args!("`{source}` has no good snapshot")))
}

/// A whole number is an id, unless it is large enough to be seconds since 1970.
fn which(flag: &str, text: &str) -> Result<Which, Failure> {
    match text.trim().parse() {
        Ok(id @ 0..1_000_000_000) => Ok(Which::Id(id)),
        _ => time_flag(flag, text, Timestamp::now()).map(Which::GoodAt),
    }
}
