//! `collectd show` and `collectd export`. They read the database, whether or not a daemon runs.

use std::io::{self, BufWriter, ErrorKind, Write};

use jiff::Timestamp;
use timewindow::{duration, timestamp};
use timewindow_archive::{Export, Reader, Snapshot, Which};
use timewindow_cli::Failure;
use timewindow_output::console::{self, Line, Tone};
use timewindow_report::Exit;

use crate::args::{ExportFlags, ShowFlags};
use crate::config::Stored;
use crate::{collector, data, snapshot};

pub(crate) fn show(
    stored: &Stored,
    ShowFlags { source, last_good }: &ShowFlags,
) -> Result<Exit, Failure> {
    let reader = open(stored, std::slice::from_ref(source))?;
    let (which, adjective) = if *last_good {
        (Which::LastGood, "good ")
    } else {
        (Which::Latest, "")
    };
    let entry = reader.snapshot(source, which).map_err(Failure::failed)?;
    let entry = entry.ok_or_else(|| {
        Failure::failed(format_args!(
            "`{source}` has no {adjective}snapshot yet; `collectd now` takes one"
        ))
    })?;
    if console::wants_json() {
        let json = snapshot::to_json(entry)?;
        return print(|out| writeln!(out, "{json}").map(|()| Exit::Done));
    }
    console::say_all(heading(&entry.snapshot));
    let json = entry.data.as_deref().unwrap_or("null");
    match serde_json::from_str::<Option<String>>(json) {
        Ok(text) => say_body(text.unwrap_or_default().lines()),
        Err(_) => say_body(data::indented(json)),
    }
    Ok(Exit::Done)
}

pub(crate) fn export(
    stored: &Stored,
    ExportFlags { sources, since }: ExportFlags,
) -> Result<Exit, Failure> {
    let filter = snapshot::filter(sources, since.as_deref(), Timestamp::now());
    let filter = filter.map_err(Failure::usage)?;
    let export = open(stored, &filter.sources)?.export(&filter);
    let export = export.map_err(Failure::failed)?;
    print(|out| write_all(export, out))
}

/// Writes all that can be read, and logs what cannot.
fn write_all(export: Export, out: &mut dyn Write) -> io::Result<Exit> {
    let [opening, between, after, closing] = if console::wants_json() {
        ["{\"snapshots\":[\n", ",\n", "", "]}\n"]
    } else {
        ["", "", "\n", ""]
    };
    let (mut exit, mut before) = (Exit::Done, "");
    write!(out, "{opening}")?;
    for entry in export {
        match entry.map_err(Failure::failed).and_then(snapshot::to_json) {
            Ok(json) => write!(
                out,
                "{}{json}{after}",
                std::mem::replace(&mut before, between)
            )?,
            Err(failure) => {
                failure.print();
                exit = Exit::Failed;
            }
        }
    }
    write!(out, "{closing}").map(|()| exit)
}

/// Opens the archive, if each of `sources` is in it or in the config.
fn open(stored: &Stored, sources: &[String]) -> Result<Reader, Failure> {
    let reader = stored.open()?;
    let unknown = reader.unknown(sources).map_err(Failure::failed)?;
    let known = stored.sources.as_deref().unwrap_or_default();
    collector::select(known, &unknown).map_err(Failure::usage)?;
    Ok(reader)
}

/// Straight to stdout: snapshots had their secrets removed when they were stored.
fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<Exit>) -> Result<Exit, Failure> {
    let mut out = BufWriter::with_capacity(128 << 10, io::stdout());
    match write(&mut out).and_then(|exit| out.flush().map(|()| exit)) {
        // The reader has had enough, as `head` does.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(Exit::Done),
        written => written
            .map_err(|error| Failure::failed(format_args!("the output is incomplete: {error}"))),
    }
}

fn heading(snapshot: &Snapshot) -> impl Iterator<Item = Line> {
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
        " {started_at:.0} ({age} ago), trigger {}, took {took}",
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

fn say_body(lines: impl Iterator<Item = impl AsRef<str>>) {
    let mut lines = lines.map(|line| Line::stored(line.as_ref())).peekable();
    let gap = lines.peek().map(|_| Line::default());
    console::say_all(gap.into_iter().chain(lines));
}
