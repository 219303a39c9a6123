//! The snapshot database: one SQLite file, with one writer and any number of readers.

mod lock;
mod prune;
mod read;
mod room;
#[cfg(test)]
mod tests;
mod write;

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use rusqlite::types::{FromSql, FromSqlError, FromSqlResult, ValueRef};
use rusqlite::{Connection, OpenFlags};

pub(crate) use self::lock::{Holder, Lock};
pub(crate) use self::prune::Retention;
pub(crate) use self::read::{Export, Filter, Reader, Which};
pub(crate) use self::write::{Archive, Change};
use crate::plan::Record;
use crate::snapshot::{Status, Trigger};

/// Why the database could not be used. It is text, because one failed commit goes to many callers.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}: {cause}", path.display())]
pub(crate) struct Error {
    path: PathBuf,
    cause: String,
}

/// The file beside `data` whose name ends in `suffix`.
pub(crate) fn beside(data: &Path, suffix: &str) -> PathBuf {
    // Through a link, so that two names for one database share one lock.
    data.canonicalize()
        .unwrap_or_else(|_| data.to_owned())
        .with_added_extension(suffix)
}

impl Error {
    fn at(path: &Path, cause: impl Into<Cause>) -> Self {
        Self {
            path: path.to_owned(),
            cause: cause.into().to_string(),
        }
    }
}

impl From<Error> for timewindow_cli::Failure {
    fn from(error: Error) -> Self {
        Self::failed(error)
    }
}

#[derive(Debug, thiserror::Error)]
enum Cause {
    #[error("{0}")]
    Sqlite(#[from] rusqlite::Error),
    #[error("{0}")]
    Io(#[from] std::io::Error),
    #[error("a snapshot is damaged: {0}")]
    Json(#[from] serde_json::Error),
    #[error(
        "it has format {0} and this program reads format {FORMAT}, so it was left untouched; upgrade collectd"
    )]
    Newer(u32),
    #[error("it is some other database, so it was left untouched; point `data` at a new file")]
    Foreign,
    #[error("the disk is full; free some space, or lower `max_size`")]
    Full,
    #[error("it was removed or replaced while open; restart collectd")]
    Gone,
    #[error("its writer has stopped")]
    Stopped,
}

/// The version of the tables and of the JSON in them.
const FORMAT: u32 = 1;
/// "twcd": marks the file as ours.
const APPLICATION_ID: i32 = 0x7477_6364;

/// Times are microseconds since the Unix epoch. `data` is zstd over `size` bytes of JSON.
const SCHEMA: &str = "
    CREATE TABLE seed (seed INTEGER NOT NULL);
    INSERT INTO seed VALUES (random());
    CREATE TABLE sources (
        id INTEGER PRIMARY KEY,
        name TEXT NOT NULL UNIQUE,
        last_good INTEGER,
        record TEXT NOT NULL
    );
    CREATE TABLE snapshots (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        source INTEGER NOT NULL,
        trigger TEXT NOT NULL,
        slot INTEGER,
        started_at INTEGER NOT NULL,
        duration_ms INTEGER NOT NULL,
        status TEXT NOT NULL,
        error TEXT,
        warning TEXT,
        size INTEGER NOT NULL,
        data BLOB
    );
    CREATE INDEX by_time ON snapshots (started_at);
    CREATE INDEX by_source ON snapshots (source, started_at);
";

/// Opens the file without changing it, and says whether it has its tables yet.
fn connect(path: &Path, access: OpenFlags) -> Result<(Connection, bool), Cause> {
    let db = Connection::open_with_flags(path, access | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    let marks = db.query_one(
        "SELECT application_id, user_version, EXISTS (SELECT * FROM sqlite_schema)
         FROM pragma_application_id, pragma_user_version",
        [],
        |row| row.try_into(),
    )?;
    match marks {
        (0, 0, false) => Ok((db, false)),
        (APPLICATION_ID, FORMAT, true) => Ok((db, true)),
        (APPLICATION_ID, format, _) if FORMAT < format => Err(Cause::Newer(format)),
        _ => Err(Cause::Foreign),
    }
}

/// An instant, read from a column.
struct Micros(Timestamp);

impl FromSql for Micros {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        Timestamp::from_microsecond(value.as_i64()?)
            .map(Self)
            .map_err(FromSqlError::other)
    }
}

impl FromSql for Trigger {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        named(value, Self::ALL, Self::name)
    }
}

impl FromSql for Status {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        named(value, Self::ALL, Self::name)
    }
}

impl FromSql for Record {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        serde_json::from_str(value.as_str()?).map_err(FromSqlError::other)
    }
}

fn named<T: Copy>(
    value: ValueRef<'_>,
    all: [T; 4],
    name: fn(T) -> &'static str,
) -> FromSqlResult<T> {
    let word = value.as_str()?;
    all.into_iter()
        .find(|&one| name(one) == word)
        .ok_or(FromSqlError::InvalidType)
}
