//! Reading, in transactions so short that a slow reader never holds up the writer's log.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use rusqlite::{Connection, OpenFlags, OptionalExtension};
use serde::de::DeserializeOwned;
use zstd::bulk::Decompressor;

use crate::error::{Cause, Error};
use crate::file::{self, Condition, JOIN, SCHEMA};
use crate::lock;
use crate::snapshot::Entry;

/// A view of an archive. One that does not exist yet reads as empty.
pub struct Reader {
    pub(crate) db: Connection,
    pub(crate) path: PathBuf,
    pub(crate) condition: Condition,
}

/// Which of a source's snapshots. They go by the order of storing, whatever the clock said.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Which {
    /// The last that was not skipped.
    Latest,
    /// The last that succeeded.
    LastGood,
    /// The one with this id.
    Id(i64),
}

impl Reader {
    /// Opens the archive at `path`, and changes nothing. One that is cut short can still be exported.
    ///
    /// # Errors
    /// When it cannot be read, has been emptied, or is newer or not an archive.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let open = || {
            if path.try_exists()? {
                let may_be_new = lock::may_be_new(path);
                match file::connect(path, OpenFlags::SQLITE_OPEN_READ_ONLY)? {
                    (_, Condition::Blank) if may_be_new => {}
                    (_, Condition::Blank) => return Err(Cause::Emptied),
                    found => return Ok(found),
                }
            }
            let empty = Connection::open_in_memory()?;
            empty.execute_batch(SCHEMA)?;
            Ok((empty, Condition::Blank))
        };
        let (db, condition) = open().map_err(|cause| Error::at(path, cause))?;
        Ok(Self {
            db,
            path: path.to_owned(),
            condition,
        })
    }

    /// The record of every source that ever had one.
    ///
    /// # Errors
    /// When the file is cut short, or a record is damaged.
    pub fn records<R: DeserializeOwned>(&self) -> Result<HashMap<String, R>, Error> {
        self.if_whole(|db| {
            let mut all = db.prepare("SELECT name, record FROM sources")?;
            let records = all.query_and_then([], |row| {
                let (name, json): (String, String) = row.try_into()?;
                Ok((name, serde_json::from_str(&json)?))
            })?;
            records.collect()
        })
    }

    /// Those of `sources` that never had a record.
    ///
    /// # Errors
    /// When the file cannot be read.
    pub fn unknown(&self, sources: &[String]) -> Result<Vec<String>, Error> {
        let mut unknown = Vec::new();
        for source in sources {
            let id = self.source_id(source);
            if id.map_err(|error| Error::at(&self.path, error))?.is_none() {
                unknown.push(source.clone());
            }
        }
        Ok(unknown)
    }

    /// One snapshot of `source`.
    ///
    /// # Errors
    /// When the file is cut short, or that snapshot is damaged.
    pub fn snapshot(&self, source: &str, which: Which) -> Result<Option<Entry>, Error> {
        let id = match which {
            Which::Latest => {
                "SELECT id FROM snapshots WHERE source = ?1 AND status != 'skipped' ORDER BY id DESC LIMIT 1"
            }
            Which::LastGood => "SELECT last_good FROM sources WHERE id = ?1",
            Which::Id(id) => &format!("SELECT id FROM snapshots WHERE id = {id} AND source = ?1"),
        };
        self.if_whole(|db| {
            let columns = file::columns_with_data(db);
            let query =
                format!("SELECT {columns} FROM snapshots {JOIN} WHERE snapshots.id = ({id})");
            let mut query = db.prepare(&query)?;
            let mut rows = query.query([self.source_id(source)?])?;
            rows.next()?
                .map(|row| file::unpack(row, &mut Decompressor::new()?))
                .transpose()
        })
    }

    pub(crate) fn source_id(&self, name: &str) -> rusqlite::Result<Option<i64>> {
        let query = "SELECT id FROM sources WHERE name = ?";
        self.db
            .query_one(query, [name], |row| row.get(0))
            .optional()
    }

    pub(crate) fn if_whole<T>(
        &self,
        read: impl FnOnce(&Connection) -> Result<T, Cause>,
    ) -> Result<T, Error> {
        match self.condition {
            Condition::Truncated => Err(Cause::Damaged),
            Condition::Blank | Condition::Whole => read(&self.db),
        }
        .map_err(|cause| Error::at(&self.path, cause))
    }
}
