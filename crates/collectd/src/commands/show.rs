//! `collectd show`: one snapshot, or one of its queries.

use jiff::Timestamp;
use timewindow_archive::{Entry, Which};
use timewindow_cli::Failure;
use timewindow_cli::operate::time_flag;
use timewindow_diff::{Json, table};
use timewindow_output::console::{self, Line};
use timewindow_output::text;
use timewindow_report::Exit;

use super::snapshots::{find, heading, open, print_json, say_body};
use crate::args::ShowFlags;
use crate::config::Stored;
use crate::{data, snapshot};

pub(crate) fn run(stored: &Stored, flags: &ShowFlags) -> Result<Exit, Failure> {
    let at = (flags.at.as_deref()).map(|at| time_flag("--at", at, Timestamp::now()));
    let which = match (flags.id, at.transpose()?, flags.last_good) {
        (Some(id), ..) => Which::Id(id),
        (_, Some(at), true) => Which::GoodAt(at),
        (_, Some(at), false) => Which::At(at),
        (_, None, true) => Which::LastGood,
        (_, None, false) => Which::Latest,
    };
    let reader = open(stored, std::slice::from_ref(&flags.source))?;
    let entry = find(&reader, &flags.source, which)?;
    let whole = snapshot::data(&entry)?;
    let query = flags.query.as_deref();
    let shown = query.map_or(Ok(whole), |query| result(&entry, whole, query))?;

    if flags.data {
        // Nothing in bare data says that it is what a failure left.
        if let Some(error) = &entry.snapshot.error {
            tracing::warn!("this snapshot is not ok: {error}");
        }
        return print_json(shown.to_string());
    }
    if console::wants_json() {
        let narrowed = query.map_or(Ok(None), |query| snapshot::narrow(&entry, query))?;
        return print_json(snapshot::to_json(narrowed.unwrap_or(entry))?);
    }
    console::say_all(heading(&entry.snapshot));
    match shown.string() {
        Some(text) => say_body(text.lines().map(Line::stored)),
        None if shown.is_null() => {}
        None if query.is_none() => {
            say_body(data::indented(shown.raw()).map(|it| Line::stored(&it)))
        }
        None if shown.raw() == "[]" => say_body([Line::from("no rows")]),
        None => say_body(table::lines(shown).map_err(Failure::failed)?),
    }
    Ok(Exit::Done)
}

/// What `query` gave. One that failed must not pass for one with no rows.
fn result<'a>(entry: &Entry, data: Json<'a>, query: &str) -> Result<Json<'a>, Failure> {
    let fields = data.fields().unwrap_or_default();
    let id = entry.snapshot.id.unwrap_or_default();
    let note = |list: &str, column: &str| {
        let notes = fields.get(list)?.rows()?;
        let mut own =
            (notes.iter()).filter(|it| it.get("query").is_some_and(|it| it.cell() == query));
        own.find_map(|it| it.get(column).map(|it| it.cell()).filter(|it| it != "0"))
    };
    let found = fields.get(query).copied();
    if let Some(error) = &entry.snapshot.error
        && (fields.is_empty() || found.is_some_and(Json::is_null))
    {
        return Err(Failure::failed(format_args!(
            "`{query}` has no result in snapshot {id}: {error}; try --last-good"
        )));
    }
    if let Some(count) = note("left_out", "rows") {
        tracing::warn!("{count} more rows of `{query}` were left out");
    }
    found.ok_or_else(|| {
        if let Some(reason) = note("not_applicable", "reason") {
            return Failure::failed(format_args!(
                "`{query}` did not apply in snapshot {id}: {reason}"
            ));
        }
        let names = || fields.keys().map(|name| &**name);
        let hint = match text::closest(query, names()) {
            Some(meant) => format!("did you mean `{meant}`?"),
            None if fields.is_empty() => "its data has no fields".to_owned(),
            None => format!(
                "it has `{}`",
                Vec::from_iter(names().take(100)).join("`, `")
            ),
        };
        Failure::usage(format_args!("snapshot {id} has no query `{query}`; {hint}"))
    })
}
