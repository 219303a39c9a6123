//! The file's format: its tables, opening it, and how a snapshot lies in a row.

use std::hash::Hasher;
use std::path::Path;

use jiff::Timestamp;
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use rusqlite::config::DbConfig;
use rusqlite::types::{FromSql, FromSqlError, FromSqlResult, ValueRef};
use rusqlite::{Connection, ErrorCode, OpenFlags, Row};
use serde::de::DeserializeOwned;
use serde::de::value::{self, StrDeserializer};
use siphasher::sip::SipHasher13;

use crate::error::Cause;
use crate::snapshot::{Snapshot, Status, Trigger};
use crate::{keyframe, room};

/// The version of the tables.
const FORMAT: u32 = 2;
/// "twcd": marks the file as ours.
const APPLICATION_ID: i32 = 0x7477_6364;

/// Format 1. Times are microseconds since the Unix epoch. `data` is zstd over `size` bytes of text.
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

/// The condition of the index of failures.
pub(crate) const FAILED: &str = "status IN ('failed', 'timed_out')";

pub(crate) const JOIN: &str = "LEFT JOIN sources ON sources.id = source";

/// How a file was found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Condition {
    /// It has no tables.
    Blank,
    Whole,
    /// Its end is missing. The rest can be read.
    Truncated,
}

/// Opens the file without changing it, also where SQLite cannot make a log, as on a read-only disk.
pub(crate) fn connect_to_read(path: &Path) -> Result<(Connection, Condition), Cause> {
    let (path, flags) = (path.canonicalize()?, OpenFlags::SQLITE_OPEN_READ_ONLY);
    let is_refusal = |code| matches!(code, ErrorCode::ReadOnly | ErrorCode::CannotOpen);
    match connect(&path, flags, false) {
        Err(Cause::Sqlite(error))
            if error.sqlite_error_code().is_some_and(is_refusal) && room::log_bytes(&path) == 0 =>
        {
            connect(&path, flags, true)
        }
        found => found,
    }
}

/// If it `is_still`, SQLite neither locks it nor looks for a log.
pub(crate) fn uri(path: &Path, is_still: bool) -> String {
    let name = percent_encode(path.as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC);
    format!("file:{name}?immutable={is_still}")
}

fn connect(
    path: &Path,
    access: OpenFlags,
    is_still: bool,
) -> Result<(Connection, Condition), Cause> {
    let flags = access | OpenFlags::SQLITE_OPEN_NO_MUTEX | OpenFlags::SQLITE_OPEN_URI;
    let db = Connection::open_with_flags(uri(path, is_still), flags)?;
    // Or SQLite plans a cached statement again for each new value that is bound to it.
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    let condition = examine(&db, path, 0)?;
    Ok((db, condition))
}

/// Refuses a file that is newer, or not ours. `trailer` bytes follow its last page.
pub(crate) fn examine(db: &Connection, path: &Path, trailer: u64) -> Result<Condition, Cause> {
    let read_marks = || {
        db.query_one(
            "SELECT application_id, user_version, EXISTS (SELECT * FROM sqlite_schema), page_size
             FROM pragma_application_id, pragma_user_version, pragma_page_size",
            [],
            |row| <(i32, u32, bool, u64)>::try_from(row),
        )
    };
    let marks = read_marks();
    let lacks_pages = marks
        .as_ref()
        .is_err_and(|error| error.sqlite_error_code() == Some(ErrorCode::DatabaseCorrupt));
    let (application, format, has_tables, page) = if lacks_pages {
        // SQLite then takes the file at its real length, and not at that in its header.
        db.execute_batch("PRAGMA writable_schema = ON")?;
        read_marks()?
    } else {
        marks?
    };
    // SQLite pads half a page with zeros. Only the log can hold the other half.
    let ends_mid_page =
        path.metadata()?.len() % page != trailer && room::log_bytes(&path.canonicalize()?) == 0;
    Ok(match (application, format, has_tables) {
        (APPLICATION_ID, format, _) if FORMAT < format => return Err(Cause::Newer(format)),
        (0 | APPLICATION_ID, ..) if lacks_pages || ends_mid_page => Condition::Truncated,
        (0, 0, false) => Condition::Blank,
        (APPLICATION_ID, 1.., true) => Condition::Whole,
        _ => return Err(Cause::Foreign),
    })
}

/// Opens the file for its one writer, and brings its tables up to date in one commit.
pub(crate) fn connect_to_write(path: &Path) -> Result<Connection, Cause> {
    let (db, condition) = connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE, false)?;
    if condition == Condition::Truncated {
        return Err(Cause::Damaged);
    }
    // The system caches the file too, so a small cache costs little and keeps the process small.
    db.execute_batch(
        "PRAGMA synchronous = FULL; PRAGMA cache_size = -512; PRAGMA journal_size_limit = 4194304",
    )?;
    if condition == Condition::Blank {
        db.execute_batch("PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL; BEGIN")?;
        create_tables(&db)?;
        db.execute_batch("COMMIT")?;
    } else if db.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))? < FORMAT {
        db.execute_batch("BEGIN IMMEDIATE")?;
        upgrade(&db)?;
        db.execute_batch("COMMIT")?;
    }
    Ok(db)
}

pub(crate) fn create_tables(db: &Connection) -> rusqlite::Result<()> {
    db.execute_batch(SCHEMA)?;
    db.pragma_update(None, "application_id", APPLICATION_ID)?;
    upgrade(db)
}

/// From format 1. No row is rewritten: its snapshots stay without a checksum or a keyframe.
fn upgrade(db: &Connection) -> rusqlite::Result<()> {
    if !db.column_exists(None, "snapshots", "checksum")? {
        db.execute_batch("ALTER TABLE snapshots ADD COLUMN checksum INTEGER")?;
    }
    db.execute_batch("ALTER TABLE snapshots ADD COLUMN attempt INTEGER")?;
    db.execute_batch(&keyframe::schema())?;
    db.pragma_update(None, "user_version", FORMAT)
}

/// Of each source's snapshots in the order of storing, and of the failures.
pub(crate) fn indexes() -> String {
    format!(
        "CREATE INDEX IF NOT EXISTS as_stored ON snapshots (source);
         CREATE INDEX IF NOT EXISTS failures ON snapshots (started_at) WHERE {FAILED}"
    )
}

/// Without the [`indexes`], queries are only slower.
pub(crate) fn index_if_it_fits(db: &Connection) -> rusqlite::Result<()> {
    const ENTRY_BYTES: u64 = 16;
    let most: u64 = db.query_one(
        "SELECT coalesce((SELECT max(id) FROM snapshots) - (SELECT min(id) FROM snapshots), 0)",
        [],
        |row| row.get(0),
    )?;
    let bytes = most.saturating_mul(ENTRY_BYTES);
    if room::left(db, bytes, room::RESERVE)?.is_some_and(|left| bytes <= left) {
        db.execute_batch(&indexes())?;
    }
    Ok(())
}

/// Of all but the id and the data, which has a checksum of its own.
pub(crate) fn checksum(it: &Snapshot) -> u32 {
    let mut hasher = SipHasher13::new();
    for time in [it.slot.unwrap_or(Timestamp::MIN), it.started_at] {
        hasher.write(&time.as_microsecond().to_le_bytes());
    }
    hasher.write(&it.duration_ms.to_le_bytes());
    let [error, warning] = [&it.error, &it.warning].map(|text| text.as_deref().unwrap_or("\0"));
    for text in [
        &it.source,
        it.trigger.name(),
        it.status.name(),
        error,
        warning,
    ] {
        hasher.write(text.as_bytes());
        hasher.write_u8(0xff);
    }
    if it.attempt != 1 {
        hasher.write(&it.attempt.to_le_bytes());
    }
    hasher.finish() as u32
}

/// The columns that [`describe`] reads, given [`JOIN`].
pub(crate) fn columns(db: &Connection) -> String {
    let attempt = if_present(db, "attempt");
    format!(
        "snapshots.id, name, trigger, slot, started_at, duration_ms, status, error, warning, {attempt}"
    )
}

/// A reader changes nothing, so it takes a file of format 1 as it is.
pub(crate) fn if_present<'a>(db: &Connection, column: &'a str) -> &'a str {
    match db.column_exists(None, "snapshots", column) {
        Ok(true) => column,
        _ => "NULL",
    }
}

/// Reads a row of [`columns`].
pub(crate) fn describe(row: &Row) -> Result<Snapshot, Cause> {
    let id = row.get(0)?;
    let describe = || {
        Ok(Snapshot {
            id: Some(id),
            source: row.get(1)?,
            trigger: row.get(2)?,
            slot: row.get::<_, Option<Micros>>(3)?.map(|slot| slot.0),
            attempt: row.get::<_, Option<u32>>(9)?.unwrap_or(1),
            started_at: row.get::<_, Micros>(4)?.0,
            duration_ms: row.get(5)?,
            status: row.get(6)?,
            error: row.get(7)?,
            warning: row.get(8)?,
        })
    };
    describe().map_err(|cause| Cause::Snapshot(id, Box::new(cause)))
}

/// An instant, read from a column.
pub(crate) struct Micros(pub Timestamp);

impl FromSql for Micros {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        Timestamp::from_microsecond(value.as_i64()?)
            .map(Self)
            .map_err(FromSqlError::other)
    }
}

impl FromSql for Trigger {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        named(value)
    }
}

impl FromSql for Status {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        named(value)
    }
}

/// The stored words are those of JSON.
fn named<T: DeserializeOwned>(value: ValueRef<'_>) -> FromSqlResult<T> {
    let word = StrDeserializer::<value::Error>::new(value.as_str()?);
    T::deserialize(word).map_err(|_| FromSqlError::InvalidType)
}
