//! Reading, in transactions so short that a slow reader never holds up the writer's log.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension};
use serde::de::DeserializeOwned;

use crate::error::{Cause, Error};
use crate::file::{self, Condition};
use crate::lock;
use crate::snapshot::Entry;
use crate::unpack;

/// A view of an archive. One that does not exist yet reads as empty.
pub struct Reader {
    pub(crate) db: Connection,
    pub(crate) path: PathBuf,
    pub(crate) condition: Condition,
    /// The most bytes of data that a snapshot may claim to have.
    pub(crate) largest: usize,
}

/// Which of a source's snapshots. Unless a time is given, they go by the order of storing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Which {
    /// The last that was not skipped.
    Latest,
    /// The last that succeeded.
    LastGood,
    /// The one with this id.
    Id(i64),
    /// The last that started at or before this, and was not skipped.
    At(Timestamp),
    /// The last that started at or before this, and succeeded.
    GoodAt(Timestamp),
    /// The last that succeeded before the one with this id.
    GoodBefore(i64),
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
                match file::connect_to_read(path)? {
                    (_, Condition::Blank) if may_be_new => {}
                    (_, Condition::Blank) => return Err(Cause::Emptied),
                    found => return Ok(found),
                }
            }
            let empty = Connection::open_in_memory()?;
            file::create_tables(&empty)?;
            Ok((empty, Condition::Blank))
        };
        let (db, condition) = open().map_err(|cause| Error::at(path, cause))?;
        Ok(Self {
            db,
            path: path.to_owned(),
            condition,
            largest: usize::MAX,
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

    /// The name of every source that ever had a record, in order.
    ///
    /// # Errors
    /// When the file is cut short.
    pub fn sources(&self) -> Result<Vec<String>, Error> {
        self.if_whole(|db| {
            let mut names = db.prepare("SELECT name FROM sources ORDER BY name")?;
            names.query_and_then([], |row| Ok(row.get(0)?))?.collect()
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
        let last = |condition: &str, order: &str| {
            format!(
                "SELECT id FROM snapshots WHERE source = ?1 AND {condition} ORDER BY {order} LIMIT 1"
            )
        };
        let at = |status: &str, at: Timestamp| {
            let condition = format!("status {status} AND started_at <= {}", at.as_microsecond());
            last(&condition, "started_at DESC, id DESC")
        };
        let id = match which {
            Which::Latest => last("status != 'skipped'", "id DESC"),
            Which::LastGood => "SELECT last_good FROM sources WHERE id = ?1".to_owned(),
            Which::Id(id) => last(&format!("id = {id}"), "id"),
            Which::At(time) => at("!= 'skipped'", time),
            Which::GoodAt(time) => at("= 'ok'", time),
            Which::GoodBefore(id) => last(&format!("status = 'ok' AND id < {id}"), "id DESC"),
        };
        self.if_whole(|db| {
            // The writer may be upgrading the tables.
            let _moment = db.unchecked_transaction()?;
            unpack::one(db, self.largest, &id, self.source_id(source)?)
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
