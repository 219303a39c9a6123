//! Reading a config file, and finding all that is wrong with it at once.
//!
//! A tool writes one function that asks a [`Table`] for each key. That function is the only list of
//! keys: [`load`] reports those it never asked for, and [`schema`] describes those it did. So it
//! must ask for **every key before its first `?`**.
//!
//! ```
//! use std::time::Duration;
//! use timewindow_config::{self as config, Checked, Table};
//!
//! fn read(table: &mut Table) -> Checked<(Duration, Vec<String>)> {
//!     let timeout = table.get("timeout", "How long a job may take.").positive();
//!     let jobs = table.entries("jobs", "The jobs, by name.", Some("about"), |_name, job| {
//!         job.get("about", "What it does.").required("add `about = \"…\"`")
//!     });
//!     Ok((timeout.or(Duration::from_secs(60))?, jobs?))
//! }
//!
//! let text = "timeout = 5\n[jobs]\na = 'sweeps'\nb = { abuot = 'mails' }";
//! let problems = config::parse("app.toml".as_ref(), text, read).unwrap_err();
//! let lines: Vec<_> = problems.as_slice().iter().map(|problem| problem.line).collect();
//! assert_eq!(lines, [Some(1), Some(4), Some(4)]);
//! ```

mod command;
mod headers;
mod place;
mod problem;
mod redirection;
mod setting;
mod syntax;
mod table;
mod template;
mod value;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use serde_json::json;

pub use self::command::CommandKeys;
pub use self::headers::{HeaderError, Headers, header_value};
pub use self::place::{Checked, Place, Reported};
pub use self::problem::{Problem, Problems, Severity};
pub use self::redirection::misreads_redirection;
pub use self::setting::Setting;
pub use self::table::Table;
pub use self::template::{Part, Template, Unset, VariableName};
pub use self::value::{Map, Node, OneOrMany, Value, Verbatim, every, schedule};

/// The largest file that is read.
pub const MAX_FILE_BYTES: u64 = 16 << 20;

/// The most routes, sources or sections in one file.
pub const MAX_ENTRIES: usize = 100_000;

/// A usable config.
#[derive(Debug)]
pub struct Loaded<T> {
    /// What the file says.
    pub config: T,
    /// What is allowed but may be a mistake, for `check` to print.
    pub notes: Problems,
}

/// Reads the file at `path` with `read`.
///
/// # Errors
/// Every problem with it, in the file's order.
pub fn load<T>(
    path: &Path,
    read: impl FnOnce(&mut Table) -> Checked<T>,
) -> Result<Loaded<T>, Problems> {
    let text = read_text(path).map_err(|error| {
        let file = Place::file(path, "");
        let remedy = match error.kind() {
            io::ErrorKind::NotFound => {
                "name the file with --config, or write one with the `init` command"
            }
            _ => "",
        };
        file.report(
            format_args!("cannot read {}: {error}", path.display()),
            remedy,
        );
        file.take_problems()
    })?;
    tracing::debug!(bytes = text.len(), "read {}", path.display());
    parse(path, &text, read)
}

/// Like [`load`], for the `text` of the file at `path`.
///
/// # Errors
/// Every problem with it, in the file's order.
pub fn parse<T>(
    path: &Path,
    text: &str,
    read: impl FnOnce(&mut Table) -> Checked<T>,
) -> Result<Loaded<T>, Problems> {
    let file = Place::file(path, text);
    let config = syntax::parse(text, &file).and_then(|keys| Table::read_root(&keys, &file, read));
    let problems = file.take_problems();
    match config {
        Ok(config) if !problems.has_errors() => Ok(Loaded {
            config,
            notes: problems,
        }),
        _ => Err(problems),
    }
}

/// The JSON Schema of the files that `read` reads.
pub fn schema<T>(title: &str, read: impl FnOnce(&mut Table) -> Checked<T>) -> serde_json::Value {
    let mut schema =
        json!({ "$schema": "http://json-schema.org/draft-07/schema#", "title": title });
    table::merge(
        &mut schema,
        Table::describe(&Place::file(title.as_ref(), ""), read),
    );
    schema
}

/// The text of a file that a person wrote, without a byte-order mark.
///
/// # Errors
/// When it cannot be read, is over [`MAX_FILE_BYTES`], or is not UTF-8.
pub fn read_text(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?
        .take(MAX_FILE_BYTES + 1)
        .read_to_end(&mut bytes)?;
    if MAX_FILE_BYTES < bytes.len() as u64 {
        return Err(io::Error::other(format!(
            "it is over the limit of {} MiB; split it",
            MAX_FILE_BYTES >> 20
        )));
    }
    let text = str::from_utf8(&bytes).map_err(|error| {
        let line = memchr::memchr_iter(b'\n', &bytes[..error.valid_up_to()]).count() + 1;
        io::Error::other(format!(
            "line {line} is not UTF-8; save the file in the UTF-8 encoding"
        ))
    })?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}
