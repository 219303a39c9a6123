//! What became of each slot: the snapshots without their data, and the gaps between them.

use std::cmp::Reverse;

use jiff::Timestamp;
use rusqlite::{Connection, Row, params};

use crate::error::{Cause, Error};
use crate::file::{self, FAILED, JOIN, Micros};
use crate::read::Reader;
use crate::snapshot::Snapshot;

/// A stretch of one source's slots that have no snapshot.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gap {
    /// How many.
    pub slots: u64,
    /// The last of them.
    pub last: Timestamp,
    /// What became of them.
    pub fate: Fate,
    /// Why, if anyone said.
    pub reason: Option<String>,
}

/// Why slots have no snapshot. Its number is stored in the column `paused`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// They passed unseen.
    Missed = 0,
    /// An operator had paused the source.
    Paused = 1,
    /// The source was left alone after timeouts.
    BackedOff = 2,
}

/// A row of history.
#[derive(Clone, Debug, PartialEq)]
pub enum Past {
    /// A collection.
    Snapshot(Snapshot),
    /// Slots without one.
    Gap {
        /// From the same series as the snapshots' ids.
        id: i64,
        /// Whose slots.
        source: String,
        /// Which, and why.
        gap: Gap,
    },
}

/// Which rows of history. A gap counts as of its last slot.
#[derive(Clone, Debug, Default)]
pub struct Search {
    /// If there are none, every source's.
    pub sources: Vec<String>,
    /// Those at or after this.
    pub since: Option<Timestamp>,
    /// Those at or before this.
    pub until: Option<Timestamp>,
    /// Only collections that failed or timed out, and gaps that are no pause.
    pub failed: bool,
    /// At most this many.
    pub limit: usize,
}

impl Reader {
    /// The newest rows that match, newest first. The time taken follows `limit`, not the file's size.
    ///
    /// # Errors
    /// When the file is cut short, or a row is damaged.
    pub fn history(&self, search: &Search) -> Result<Vec<Past>, Error> {
        self.if_whole(|db| {
            // One search for each source, since only that order comes straight from an index.
            let mut scopes = Vec::from_iter(search.sources.is_empty().then(|| "1".to_owned()));
            for source in &search.sources {
                scopes.extend(self.source_id(source)?.map(|id| format!("source = {id}")));
            }
            scopes.sort();
            scopes.dedup();
            let mut rows = Vec::new();
            for scope in scopes {
                rows.extend(snapshots(db, &scope, search)?);
                rows.extend(gaps(db, &scope, search)?);
            }
            rows.sort_by_key(|row| match row {
                Past::Snapshot(snapshot) => Reverse((snapshot.started_at, snapshot.id)),
                Past::Gap { id, gap, .. } => Reverse((gap.last, Some(*id))),
            });
            rows.truncate(search.limit);
            Ok(rows)
        })
    }
}

fn snapshots(db: &Connection, scope: &str, search: &Search) -> Result<Vec<Past>, Cause> {
    // The plus keeps SQLite from the index by source, where failures may lie far apart.
    let failed = format!("+{scope} AND {FAILED}");
    let wanted = if search.failed { &failed } else { scope };
    let columns = file::columns(db);
    let query = format!(
        "SELECT {columns} FROM snapshots {JOIN} WHERE {wanted} AND started_at BETWEEN ? AND ?
         ORDER BY started_at DESC, snapshots.id DESC LIMIT ?"
    );
    find(db, &query, search, |row| {
        file::describe(row).map(Past::Snapshot)
    })
}

fn gaps(db: &Connection, scope: &str, search: &Search) -> Result<Vec<Past>, Cause> {
    if !db.table_exists(None, "gaps")? {
        return Ok(Vec::new());
    }
    let failed = if search.failed { "AND paused != 1" } else { "" };
    let query = format!(
        "SELECT gaps.id, name, slots, last, paused, reason FROM gaps {JOIN}
         WHERE {scope} {failed} AND last BETWEEN ? AND ? ORDER BY last DESC, gaps.id DESC LIMIT ?"
    );
    find(db, &query, search, |row| {
        let (id, source, slots, Micros(last), fate, reason) = row.try_into()?;
        let fate = match fate {
            1_u8 => Fate::Paused,
            2 => Fate::BackedOff,
            _ => Fate::Missed,
        };
        let gap = Gap {
            slots,
            last,
            fate,
            reason,
        };
        Ok(Past::Gap { id, source, gap })
    })
}

fn find(
    db: &Connection,
    query: &str,
    search: &Search,
    read: impl Fn(&Row) -> Result<Past, Cause>,
) -> Result<Vec<Past>, Cause> {
    let bounds = [
        search.since.map_or(i64::MIN, Timestamp::as_microsecond),
        search.until.map_or(i64::MAX, Timestamp::as_microsecond),
        search.limit.try_into().unwrap_or(i64::MAX),
    ];
    db.prepare(query)?.query_and_then(bounds, read)?.collect()
}

/// Lengthens the source's last gap, if it is alike and no snapshot has followed it. Else adds one.
pub(crate) fn add_gap(db: &Connection, source: &str, gap: &Gap) -> rusqlite::Result<()> {
    if !db.table_exists(None, "gaps")? {
        db.execute_batch(
            "CREATE TABLE gaps (
                 id INTEGER PRIMARY KEY,
                 source INTEGER NOT NULL,
                 slots INTEGER NOT NULL,
                 last INTEGER NOT NULL,
                 paused INTEGER NOT NULL,
                 reason TEXT
             );
             CREATE INDEX gaps_by_time ON gaps (last);
             CREATE INDEX gaps_by_source ON gaps (source, last);
             INSERT INTO sqlite_sequence SELECT 'snapshots', 0 WHERE NOT EXISTS (SELECT * FROM sqlite_sequence)",
        )?;
    }
    let source: i64 = (db.prepare_cached("SELECT id FROM sources WHERE name = ?")?)
        .query_one([source], |row| row.get(0))?;
    let values = params![
        source,
        gap.slots,
        gap.last.as_microsecond(),
        gap.fate as u8,
        gap.reason
    ];
    let mut lengthen = db.prepare_cached(
        "UPDATE gaps SET slots = slots + ?2, last = max(last, ?3)
         WHERE id = (SELECT id FROM gaps WHERE source = ?1 ORDER BY last DESC LIMIT 1)
           AND paused = ?4 AND reason IS ?5
           AND NOT EXISTS (SELECT * FROM snapshots WHERE source = ?1 AND gaps.id < snapshots.id)",
    )?;
    if lengthen.execute(values)? == 0 {
        let next = "UPDATE sqlite_sequence SET seq = seq + 1 WHERE name = 'snapshots'";
        db.prepare_cached(next)?.execute([])?;
        let add = "INSERT INTO gaps SELECT seq, ?, ?, ?, ?, ? FROM sqlite_sequence WHERE name = 'snapshots'";
        db.prepare_cached(add)?.execute(values)?;
    }
    Ok(())
}

pub(crate) fn prune_gaps(db: &Connection, cutoff: Timestamp) -> rusqlite::Result<()> {
    if db.table_exists(None, "gaps")? {
        db.execute("DELETE FROM gaps WHERE last < ?", [cutoff.as_microsecond()])?;
    }
    Ok(())
}
