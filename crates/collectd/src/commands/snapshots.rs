//! `collectd show` and `collectd export`. They read the database, whether or not a daemon runs.

use std::io::{self, ErrorKind, Write};

use jiff::Timestamp;
use serde_json::value::RawValue;
use timewindow::{duration, timestamp};
use timewindow_cli::console::{self, Line, Tone};
use timewindow_cli::{Exit, Failure};

use crate::archive::{Filter, Reader, Which};
use crate::args::{ExportFlags, ShowFlags};
use crate::config::Config;
use crate::snapshot::Snapshot;
use crate::{data, engine};

pub(crate) fn show(
    config: &Config,
    ShowFlags { source, last_good }: &ShowFlags,
) -> Result<Exit, Failure> {
    let reader = open(config, std::slice::from_ref(source))?;
    let (which, adjective) = if *last_good {
        (Which::LastGood, "good ")
    } else {
        (Which::Latest, "")
    };
    let (snapshot, data) = reader.snapshot(source, which)?.ok_or_else(|| {
        Failure::failed(format_args!(
            "`{source}` has no {adjective}snapshot yet; `collectd now` takes one"
        ))
    })?;
    if console::wants_json() {
        write(&(snapshot.to_json(&data).map_err(Failure::failed)? + "\n"))?;
    } else {
        console::say_all(heading(&snapshot).chain(body(&data)));
    }
    Ok(Exit::Done)
}

pub(crate) fn export(
    config: &Config,
    ExportFlags { sources, since }: ExportFlags,
) -> Result<Exit, Failure> {
    let filter =
        Filter::new(sources, since.as_deref(), Timestamp::now()).map_err(Failure::usage)?;
    let mut export = open(config, &filter.sources)?.export(&filter)?;
    let as_document = console::wants_json();
    let mut opening = "{\"snapshots\":[\n";
    while let Some(mut page) = export.next_page()? {
        if as_document {
            page = format!(
                "{}{}",
                std::mem::replace(&mut opening, ",\n"),
                page.trim_end().replace('\n', ",\n")
            );
        }
        if write(&page)? == Listener::Gone {
            return Ok(Exit::Done);
        }
    }
    if as_document {
        write(&format!("{}]}}\n", opening.trim_start_matches(',')))?;
    }
    Ok(Exit::Done)
}

/// Opens the database, if each of `sources` is in it or in the config.
fn open(config: &Config, sources: &[String]) -> Result<Reader, Failure> {
    let (reader, known) = (
        Reader::open(&config.data)?,
        Vec::from_iter(config.source_names().cloned()),
    );
    let unknown = reader.unknown(sources)?;
    engine::select(&known, &unknown).map_err(Failure::usage)?;
    Ok(reader)
}

#[derive(PartialEq, Eq)]
enum Listener {
    Present,
    /// As `head` is, once it has enough.
    Gone,
}

/// Snapshots had their secrets removed when they were stored.
fn write(lines: &str) -> Result<Listener, Failure> {
    let mut stdout = io::stdout();
    match stdout
        .write_all(lines.as_bytes())
        .and_then(|()| stdout.flush())
    {
        Ok(()) => Ok(Listener::Present),
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(Listener::Gone),
        Err(error) => Err(Failure::failed(format_args!(
            "the output is incomplete: {error}"
        ))),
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
        .with(status.tone(), status.name());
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

/// Text as its lines, and JSON indented.
fn body(data: &RawValue) -> impl Iterator<Item = Line> {
    let lines = match serde_json::from_str::<Option<String>>(data.get()) {
        Ok(text) => text
            .unwrap_or_default()
            .lines()
            .map(str::to_owned)
            .collect(),
        Err(_) => data::indented(data.get()),
    };
    let gap = lines.first().map(|_| Line::default());
    gap.into_iter().chain(lines.into_iter().map(Line::from))
}
