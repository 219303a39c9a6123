//! What `show`, `diff` and `export` share. They read the database, whether or not a daemon runs.

use std::io::{self, BufWriter, ErrorKind, Write};

use jiff::Timestamp;
use timewindow::{duration, timestamp};
use timewindow_archive::{Entry, Reader, Snapshot, Which};
use timewindow_cli::Failure;
use timewindow_output::console::{self, Line, Tone};
use timewindow_output::text;
use timewindow_report::Exit;

use crate::config::Stored;
use crate::{collector, snapshot};

/// Opens the archive, if each of `sources` is in it or in the config.
pub(super) fn open(stored: &Stored, sources: &[String]) -> Result<Reader, Failure> {
    let reader = stored.open()?;
    let unknown = reader.unknown(sources).map_err(Failure::failed)?;
    if let Some(name) = unknown.first().filter(|_| stored.is_extract) {
        let held = reader.sources().map_err(Failure::failed)?.join("`, `");
        return Err(Failure::usage(format_args!(
            "the file has no source `{name}`; it holds `{held}`"
        )));
    }
    collector::select(stored.sources.iter().flatten(), &unknown).map_err(Failure::usage)?;
    Ok(reader)
}

/// The snapshot, which there must be.
pub(super) fn find(reader: &Reader, source: &str, which: Which) -> Result<Entry, Failure> {
    let entry = reader.snapshot(source, which).map_err(Failure::failed)?;
    entry.ok_or_else(|| {
        let (take, list) = ("`collectd now` takes one", "`collectd history` lists them");
        let lack = match which {
            Which::Latest => format!("snapshot yet; {take}"),
            Which::LastGood => format!("good snapshot yet; {list}, with their ids"),
            Which::Id(id) => format!("snapshot {id}; {list}"),
            Which::At(time) => format!("snapshot as early as {time:.0}; {list}"),
            Which::GoodAt(time) => format!("good snapshot as early as {time:.0}; {list}"),
            Which::GoodBefore(id) => {
                format!("good snapshot before {id} to compare it with; {take}")
            }
        };
        Failure::failed(format_args!("`{source}` has no {lack}"))
    })
}

/// Straight to stdout: snapshots had their secrets removed when they were stored.
pub(super) fn print(
    write: impl FnOnce(&mut dyn Write) -> io::Result<Exit>,
) -> Result<Exit, Failure> {
    let mut out = BufWriter::with_capacity(128 << 10, io::stdout());
    match write(&mut out).and_then(|exit| out.flush().map(|()| exit)) {
        // The reader has had enough, as `head` does.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(Exit::Done),
        written => written
            .map_err(|error| Failure::failed(format_args!("the output is incomplete: {error}"))),
    }
}

/// Prints a document that holds snapshots' data.
pub(super) fn print_json(json: String) -> Result<Exit, Failure> {
    print(|out| writeln!(out, "{}", text::inert_json(json)).map(|()| Exit::Done))
}

pub(super) fn heading(snapshot: &Snapshot) -> impl Iterator<Item = Line> {
    let Snapshot {
        source,
        status,
        trigger,
        started_at,
        ..
    } = snapshot;
    let age = duration::approximate(timestamp::age(*started_at, Timestamp::now()));
    let took = duration::approximate(snapshot.duration());
    let title = Tone::Strong
        .line(source)
        .plain(" ")
        .with(snapshot::tone(*status), status.name());
    let detail = format!(
        " {started_at:.0} ({age} ago), id {}, trigger {}, took {took}",
        snapshot.id.unwrap_or_default(),
        trigger.name()
    );
    let error = snapshot
        .error
        .as_ref()
        .map(|error| Tone::Bad.line("error: ").plain(error));
    let warning = snapshot
        .warning
        .as_ref()
        .map(|warning| Tone::Warn.line("warning: ").plain(warning));
    [Some(title.with(Tone::Dim, detail)), error, warning]
        .into_iter()
        .flatten()
}

/// Prints `lines` below a heading.
pub(super) fn say_body(lines: impl IntoIterator<Item = Line>) {
    let mut lines = lines.into_iter().peekable();
    let gap = lines.peek().map(|_| Line::default());
    console::say_all(gap.into_iter().chain(lines));
}
