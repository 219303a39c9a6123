//! Reading, in transactions so short that a slow reader never holds up the writer's log.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use rusqlite::{Connection, OpenFlags, OptionalExtension, Row};
use serde_json::value::RawValue;
use timewindow::{duration, timestamp};
use zstd::bulk::Decompressor;

use super::{Cause, Error, Micros, SCHEMA, connect};
use crate::plan::Record;
use crate::snapshot::Snapshot;

/// A view of the database. One that does not exist yet reads as empty.
pub(crate) struct Reader {
    db: Connection,
    path: PathBuf,
}

/// Which of a source's snapshots.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Which {
    /// The latest that was not skipped.
    Latest,
    LastGood,
}

/// Which snapshots to export.
#[derive(Clone, Debug, Default)]
pub(crate) struct Filter {
    /// If there are none, every source's.
    pub sources: Vec<String>,
    /// Those that started at or after this.
    pub since: Option<Timestamp>,
}

/// The snapshots that existed when it began, oldest first, as pages of NDJSON.
pub(crate) struct Export {
    reader: Reader,
    query: String,
    /// The start and id of the last snapshot given out.
    after: (i64, i64),
    decompressor: Decompressor<'static>,
}

impl Reader {
    pub(crate) fn open(path: &Path) -> Result<Self, Error> {
        let open = || {
            if path.try_exists()?
                && let (db, true) = connect(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?
            {
                return Ok(db);
            }
            let empty = Connection::open_in_memory()?;
            empty.execute_batch(SCHEMA)?;
            Ok::<_, Cause>(empty)
        };
        Ok(Self {
            db: open().map_err(|cause| Error::at(path, cause))?,
            path: path.to_owned(),
        })
    }

    /// The record of every source that was ever loaded.
    pub(crate) fn records(&self) -> Result<HashMap<String, Record>, Error> {
        self.attempt(|db| {
            let mut all = db.prepare("SELECT name, record FROM sources")?;
            Ok(all
                .query_map([], |row| row.try_into())?
                .collect::<Result<_, _>>()?)
        })
    }

    /// Those of `sources` that were never loaded.
    pub(crate) fn unknown(&self, sources: &[String]) -> Result<Vec<String>, Error> {
        self.attempt(|db| {
            let mut unknown = Vec::new();
            for source in sources {
                unknown.extend(source_id(db, source)?.is_none().then(|| source.clone()));
            }
            Ok(unknown)
        })
    }

    /// One snapshot, and its data.
    pub(crate) fn snapshot(
        &self,
        source: &str,
        which: Which,
    ) -> Result<Option<(Snapshot, Box<RawValue>)>, Error> {
        let choice = match which {
            Which::Latest => {
                "status != 'skipped' ORDER BY started_at DESC, snapshots.id DESC LIMIT 1"
            }
            Which::LastGood => "snapshots.id = last_good",
        };
        self.attempt(|db| {
            let mut query = db.prepare(&format!("{SELECT} {JOIN} WHERE name = ? AND {choice}"))?;
            let mut rows = query.query([source])?;
            rows.next()?
                .map(|row| unpack(row, &mut Decompressor::new()?))
                .transpose()
        })
    }

    pub(crate) fn export(self, filter: &Filter) -> Result<Export, Error> {
        let (query, decompressor) = self.attempt(|db| {
            let mut ids = Vec::new();
            for source in &filter.sources {
                ids.extend(source_id(db, source)?.map(|id| id.to_string()));
            }
            // Only these two orders come straight from an index; any other would sort for each page.
            let index = if ids.len() == 1 { "by_source" } else { "by_time" };
            let chosen = if filter.sources.is_empty() { "true".into() } else { format!("source IN ({})", ids.join(",")) };
            let newest: i64 = db.query_one("SELECT coalesce(max(id), 0) FROM snapshots", [], |row| row.get(0))?;
            let query = format!(
                "{SELECT} INDEXED BY {index} CROSS {JOIN}
                 WHERE {chosen} AND +snapshots.id <= {newest} AND ?1 <= started_at AND (?1, ?2) < (started_at, snapshots.id)
                 ORDER BY started_at, snapshots.id"
            );
            Ok((query, Decompressor::new()?))
        })?;
        let after = (filter.since.unwrap_or(Timestamp::MIN).as_microsecond(), 0);
        Ok(Export {
            reader: self,
            query,
            after,
            decompressor,
        })
    }

    fn attempt<T>(&self, work: impl FnOnce(&Connection) -> Result<T, Cause>) -> Result<T, Error> {
        work(&self.db).map_err(|cause| Error::at(&self.path, cause))
    }
}

impl Filter {
    /// `since` is a time, or a duration that counts back from `now`.
    pub(crate) fn new(
        sources: Vec<String>,
        since: Option<&str>,
        now: Timestamp,
    ) -> Result<Self, String> {
        let read = |text| {
            let counted_back = || {
                duration::parse(text)
                    .ok()
                    .map(|age| timestamp::sub(now, age))
            };
            timestamp::parse(text).or_else(|error| {
                counted_back().ok_or(format!(
                    "`since` takes a time, or a duration such as 2h: {error}"
                ))
            })
        };
        Ok(Self {
            sources,
            since: since.map(read).transpose()?,
        })
    }
}

impl Export {
    /// The next whole lines, or `None` at the end.
    pub(crate) fn next_page(&mut self) -> Result<Option<String>, Error> {
        const PAGE_BYTES: usize = 128 << 10;
        self.reader.attempt(|db| {
            let mut query = db.prepare_cached(&self.query)?;
            let mut rows = query.query(self.after)?;
            let mut page = String::new();
            while page.len() < PAGE_BYTES
                && let Some(row) = rows.next()?
            {
                let (snapshot, data) = unpack(row, &mut self.decompressor)?;
                page += &snapshot.to_json(&data)?;
                page.push('\n');
                self.after = (snapshot.started_at.as_microsecond(), row.get(0)?);
            }
            Ok(Some(page).filter(|page| !page.is_empty()))
        })
    }
}

const SELECT: &str = "SELECT snapshots.id, name, trigger, slot, started_at, duration_ms, status, error, warning, size, data FROM snapshots";
const JOIN: &str = "JOIN sources ON sources.id = source";

fn source_id(db: &Connection, name: &str) -> rusqlite::Result<Option<i64>> {
    db.query_one("SELECT id FROM sources WHERE name = ?", [name], |row| {
        row.get(0)
    })
    .optional()
}

/// A row of [`SELECT`].
fn unpack(row: &Row, decompressor: &mut Decompressor) -> Result<(Snapshot, Box<RawValue>), Cause> {
    let snapshot = Snapshot {
        id: row.get(0)?,
        source: row.get(1)?,
        trigger: row.get(2)?,
        slot: row.get::<_, Option<Micros>>(3)?.map(|slot| slot.0),
        started_at: row.get::<_, Micros>(4)?.0,
        duration_ms: row.get(5)?,
        status: row.get(6)?,
        error: row.get(7)?,
        warning: row.get(8)?,
    };
    let data = match row
        .get_ref(10)?
        .as_blob_or_null()
        .map_err(rusqlite::Error::from)?
    {
        Some(packed) => serde_json::from_slice(
            &decompressor.decompress(packed, row.get::<_, u32>(9)? as usize)?,
        )?,
        None => RawValue::NULL.to_owned(),
    };
    Ok((snapshot, data))
}
