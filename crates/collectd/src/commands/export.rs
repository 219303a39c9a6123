//! `collectd export`: as NDJSON, as CSV, or into one file. Each takes all that can be read, in
//! constant memory, and logs what cannot.

use std::io::{self, Write};
use std::path::Path;

use jiff::Timestamp;
use serde_json::json;
use timewindow_archive::{Entry, Extract, Filter};
use timewindow_cli::Failure;
use timewindow_cli::operate::range;
use timewindow_diff::table::{self, Columns, Csv};
use timewindow_diff::{Fields, Json, postgres};
use timewindow_output::{console, text};
use timewindow_report::Exit;

use super::snapshots::{open, print};
use crate::args::{ExportFlags, Format};
use crate::config::Stored;
use crate::snapshot;

pub(crate) fn run(stored: &Stored, flags: &ExportFlags) -> Result<Exit, Failure> {
    let [since, until] = range(
        flags.since.as_deref(),
        flags.until.as_deref(),
        Timestamp::now(),
    )?;
    let filter = Filter {
        sources: flags.sources.clone(),
        since,
        until,
    };
    let query = flags.query.as_deref();
    let entries = select(stored, &filter, query)?;
    match (&flags.archive, flags.format) {
        (Some(file), _) => archive(entries, file),
        (_, Some(Format::Csv)) if console::wants_json() => {
            Err(Failure::usage("choose either --json or --format csv"))
        }
        (_, Some(Format::Csv)) => {
            // This pass began later, so it meets every snapshot that the other can.
            let columns = columns(select(stored, &filter, query)?, query)?;
            print(|out| csv(entries, query, columns, out))
        }
        (_, Some(Format::Ndjson) | None) => print(|out| ndjson(entries, out)),
    }
}

trait Entries: Iterator<Item = Result<Entry, Failure>> {}
impl<T: Iterator<Item = Result<Entry, Failure>>> Entries for T {}

/// A `query` that none of the snapshots has is an error, lest a typo pass for an empty result.
fn select(stored: &Stored, filter: &Filter, query: Option<&str>) -> Result<impl Entries, Failure> {
    let export = open(stored, &filter.sources)?.export(filter);
    let mut export = export.map_err(Failure::failed)?;
    // Whether any snapshot had the query, once there has been one.
    let mut found = None;
    Ok(std::iter::from_fn(move || {
        let Some(query) = query else {
            return export.next().map(|entry| entry.map_err(Failure::failed));
        };
        for entry in &mut export {
            let entry = entry.map_err(Failure::failed);
            let narrowed = entry
                .and_then(|it| snapshot::narrow(&it, query))
                .transpose();
            *found.get_or_insert(false) |= narrowed.is_some();
            if narrowed.is_some() {
                return narrowed;
            }
        }
        let lack = || {
            Failure::usage(format_args!(
                "none of those snapshots has a query `{query}`"
            ))
        };
        (found.take() == Some(false)).then(|| Err(lack()))
    }))
}

/// Logs a failure, and remembers how to exit for it.
fn passed<T>(result: Result<T, Failure>, exit: &mut Exit) -> Option<T> {
    let log = |failure: &Failure| {
        failure.print();
        *exit = failure.exit();
    };
    result.inspect_err(log).ok()
}

fn ndjson(entries: impl Entries, out: &mut dyn Write) -> io::Result<Exit> {
    let [opening, between, after, closing] = if console::wants_json() {
        ["{\"snapshots\":[\n", ",\n", "", "]}\n"]
    } else {
        ["", "", "\n", ""]
    };
    let (mut exit, mut before) = (Exit::Done, "");
    write!(out, "{opening}")?;
    for entry in entries {
        if let Some(json) = passed(entry.and_then(snapshot::to_json), &mut exit) {
            write!(out, "{before}{json}{after}")?;
            before = between;
        }
    }
    write!(out, "{closing}").map(|()| exit)
}

/// The heading comes first, and any snapshot may bring a new column.
fn columns(entries: impl Entries, query: Option<&str>) -> Result<Columns, Failure> {
    let mut columns = Columns::default();
    for entry in entries.flatten() {
        let results = results(snapshot::data(&entry).unwrap_or(Json::NULL), query);
        let mut rows = results.into_iter().flat_map(|(_, rows)| table::rows(rows));
        rows.try_for_each(|row| columns.add(&row))
            .map_err(|error| {
                Failure::failed(format_args!("{error}; choose a --source or a --query"))
            })?;
    }
    Ok(columns)
}

fn csv(
    entries: impl Entries,
    query: Option<&str>,
    columns: Columns,
    out: &mut dyn Write,
) -> io::Result<Exit> {
    const LEADING: [&str; 5] = [
        "snapshot_time",
        "snapshot_id",
        "snapshot_source",
        "snapshot_status",
        "snapshot_query",
    ];
    let (mut csv, mut exit) = (Csv::new(out, &LEADING, columns)?, Exit::Done);
    for entry in entries {
        let Some(entry) = passed(entry, &mut exit) else {
            continue;
        };
        let data = passed(snapshot::data(&entry), &mut exit).unwrap_or(Json::NULL);
        let it = &entry.snapshot;
        let (time, id) = (
            format!("{:.6}", it.started_at),
            it.id.unwrap_or_default().to_string(),
        );
        for (query, rows) in results(data, query) {
            let leading = [&*time, &id, &it.source, it.status.name(), &query];
            table::rows(rows).try_for_each(|row| csv.push(&leading, row))?;
        }
    }
    csv.finish().map(|()| exit)
}

/// The parts of `data` that give rows, by name. Data that is not made of queries is one part.
fn results<'a>(data: Json<'a>, query: Option<&'a str>) -> Fields<'a> {
    let one = |name: &'a str, rows| Fields::from_iter([(name.into(), rows)]);
    match query {
        Some(query) => one(query, data.get(query).unwrap_or(Json::NULL)),
        None => postgres::queries(data).unwrap_or_else(|| one("", data)),
    }
}

fn archive(entries: impl Entries, file: &Path) -> Result<Exit, Failure> {
    let mut extract = Extract::create(file).map_err(Failure::failed)?;
    let (mut exit, mut is_empty) = (Exit::Done, true);
    for entry in entries.filter_map(|entry| passed(entry, &mut exit)) {
        extract.add(entry).map_err(Failure::failed)?;
        is_empty = false;
    }
    if is_empty {
        let message = "no snapshot was selected, so no file was written";
        return Err(match exit {
            Exit::Usage => Failure::usage(message),
            _ => Failure::failed(message),
        });
    }
    let count = extract.finish().map_err(Failure::failed)?;
    let file = file.display().to_string();
    if console::wants_json() {
        console::json(&json!({ "ok": exit == Exit::Done, "archive": file, "snapshots": count }));
    } else {
        console::say(format!(
            "wrote {} to {file}",
            text::counted(count, "snapshot")
        ));
    }
    Ok(exit)
}
