//! A scope's history in the file. No step here costs more as the history grows, short of a search
//! by time.

use jiff::Timestamp;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, OptionalExtension, Row, ToSql, named_params, params};

use super::fault::Fault;
use super::tables::{Tables, hash};
use crate::backend::Aging;
use crate::history::nanoseconds;
use crate::{Entry, Page, Position, Query, Scope};

/// Room for over a million entries that print little.
const MAX_BYTES: i64 = if cfg!(test) { 4 << 20 } else { 512 << 20 };

/// What a row and its index entries take beyond their text.
const ROW_BYTES: usize = 100;

/// As in the index `history_by_job`.
const BLOCK_BITS: u32 = 12;

/// How many more old entries a write may delete than it adds, so that a backlog clears by degrees.
const CATCH_UP: usize = 256;

pub(super) struct History<'a> {
    sql: &'a Connection,
    scope: i64,
}

/// An entry that pruning may delete.
struct Old {
    position: i64,
    at: i64,
    bytes: i64,
    is_latest: bool,
}

enum Fate {
    Goes,
    Stays,
    /// It stays, and so do all that are newer.
    Stop,
}

impl<'a> History<'a> {
    /// `None` in a file whose format has no history.
    pub(super) fn of(tables: &'a Tables<'_>, scope: &Scope) -> Option<Self> {
        let scope = hash([ValueRef::from(scope.id().as_str())]);
        tables.is_current().then_some(Self {
            sql: &tables.sql,
            scope,
        })
    }

    /// Adds `entries` to a history of `bytes`, prunes it, and returns its new size.
    pub(super) fn append(
        &self,
        entries: &[Entry],
        aging: &Aging,
        mut bytes: i64,
    ) -> Result<i64, Fault> {
        for entry in entries {
            bytes += self.insert(entry)?;
        }
        let (cutoff, horizon) = (nanoseconds(aging.cutoff), nanoseconds(aging.horizon));
        for failed in [false, true] {
            let mut allowance = 0..entries.len() + CATCH_UP;
            bytes -= self.delete_oldest(failed, |old| match old {
                _ if horizon < old.at => Fate::Stays,
                _ if cutoff <= old.at => Fate::Stop,
                _ if old.is_latest => Fate::Stays,
                _ => allowance.next().map_or(Fate::Stop, |_| Fate::Goes),
            })?;
        }
        if MAX_BYTES < bytes {
            bytes -= self.make_room(bytes - MAX_BYTES)?;
        }
        Ok(bytes)
    }

    pub(super) fn page(&self, query: &Query) -> Result<Page, Fault> {
        const SELECT: &str = "SELECT position, job, id, at, failed, json, checksum FROM history";
        const WHERE: &str =
            "scope = :scope AND position < :before AND at BETWEEN :since AND :until";
        let before = query
            .before
            .and_then(|before| i64::try_from(before.0).ok())
            .unwrap_or(i64::MAX);
        let (since, until) = (
            query.since.map_or(0, nanoseconds),
            query.until.map_or(i64::MAX, nanoseconds),
        );
        let common = named_params! { ":scope": self.scope, ":before": before, ":since": since, ":until": until };
        let find = |sql: &str, own: &[(&str, &dyn ToSql)]| -> Result<Vec<_>, Fault> {
            let mut statement = self.sql.prepare_cached(sql)?;
            let rows = statement.query_and_then(&*[common, own].concat(), entry)?;
            rows.take(query.wanted()).collect()
        };

        let mut matches = Vec::new();
        if query.jobs.is_empty() {
            let sql = format!("{SELECT} WHERE {WHERE} AND failed = :failed ORDER BY position DESC");
            for failed in u8::from(query.failed)..=1 {
                matches.extend(find(&sql, named_params! { ":failed": failed })?);
            }
        }
        let sql = format!(
            "{SELECT} INDEXED BY history_by_job WHERE position >> {BLOCK_BITS} = :block AND job = :job \
             AND {WHERE} AND :failed <= failed ORDER BY position DESC"
        );
        for job in std::collections::BTreeSet::from_iter(&query.jobs) {
            let enough = matches.len().saturating_add(query.wanted());
            self.search_blocks(job, before, |block| {
                let own = named_params! { ":block": block, ":job": job, ":failed": query.failed };
                matches.extend(find(&sql, own)?);
                Ok((enough <= matches.len()).then_some(()))
            })?;
        }
        Ok(query.page(matches))
    }

    pub(super) fn output(&self, job: &str, id: u64) -> Result<Option<String>, Fault> {
        let Some((position, _)) = self.find(job, id)? else {
            return Ok(None);
        };
        let sql = "SELECT output FROM history WHERE position = ?";
        Ok(self.sql.query_one(sql, [position], |row| row.get(0))?)
    }

    /// Returns by how many bytes the history grew.
    fn insert(&self, entry: &Entry) -> Result<i64, Fault> {
        let Entry {
            job,
            id,
            failed,
            json,
            output,
            ..
        } = entry;
        let highest = self.latest(job)?.map(|(id, _)| id);
        let stored = if Some(*id) <= highest {
            self.find(job, *id)?
        } else {
            None
        };
        let bytes = ROW_BYTES + 2 * job.len() + json.len() + output.as_ref().map_or(0, String::len);
        let (position, at) = (stored.map(|(position, _)| position), nanoseconds(entry.at));
        // With `REPLACE`, SQLite would open a journal for each entry.
        position.map(|position| self.delete(position)).transpose()?;
        self.sql
            .prepare_cached("INSERT INTO history VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")?
            .execute(params![
                position,
                self.scope,
                job,
                id.cast_signed(),
                at,
                failed,
                bytes,
                checksum(entry),
                json,
                output
            ])?;
        if stored.is_none() {
            let highest = highest.unwrap_or(0).max(*id).cast_signed();
            self.sql
                .prepare_cached("REPLACE INTO latest VALUES (?, ?, ?, last_insert_rowid())")?
                .execute(params![self.scope, job, highest])?;
        }
        Ok(bytes as i64 - stored.map_or(0, |(_, bytes)| bytes))
    }

    fn delete(&self, position: i64) -> rusqlite::Result<usize> {
        let sql = "DELETE FROM history WHERE position = ?";
        self.sql.prepare_cached(sql)?.execute([position])
    }

    /// The job's highest id, and the position of its last entry.
    fn latest(&self, job: &str) -> rusqlite::Result<Option<(u64, i64)>> {
        self.sql
            .prepare_cached("SELECT id, position FROM latest WHERE scope = ? AND job = ?")?
            .query_one(params![self.scope, job], |row| {
                Ok((row.get::<_, i64>(0)?.cast_unsigned(), row.get(1)?))
            })
            .optional()
    }

    /// An entry's position and size.
    fn find(&self, job: &str, id: u64) -> Result<Option<(i64, i64)>, Fault> {
        let mut statement = self.sql.prepare_cached(&format!(
            "SELECT position, bytes FROM history INDEXED BY history_by_job \
             WHERE position >> {BLOCK_BITS} = ? AND job = ? AND id = ? AND scope = ?"
        ))?;
        self.search_blocks(job, i64::MAX, |block| {
            let key = params![block, job, id.cast_signed(), self.scope];
            Ok(statement.query_one(key, |row| row.try_into()).optional()?)
        })
    }

    /// Tries each block that may hold entries of `job` from `before` back, until one gives something.
    fn search_blocks<T>(
        &self,
        job: &str,
        before: i64,
        mut search: impl FnMut(i64) -> Result<Option<T>, Fault>,
    ) -> Result<Option<T>, Fault> {
        let mut earlier = self
            .sql
            .prepare_cached("SELECT max(position) FROM history WHERE position < ?")?;
        let mut next = self.latest(job)?.map(|(_, position)| position.min(before));
        while let Some(block) = next.map(|position| position >> BLOCK_BITS) {
            if let Some(found) = search(block)? {
                return Ok(Some(found));
            }
            let start = block << BLOCK_BITS;
            // In a damaged file the answer might not be earlier, and this would never end.
            next = earlier
                .query_one([start], |row| row.get::<_, Option<i64>>(0))?
                .filter(|at| *at < start);
        }
        Ok(None)
    }

    /// Frees `excess` bytes. Successes go first, until they reach back half as far as failures do.
    fn make_room(&self, excess: i64) -> Result<i64, Fault> {
        let (newest, mut halfway) = (self.sql.last_insert_rowid(), i64::MAX);
        self.delete_oldest(true, |old| {
            if old.is_latest {
                return Fate::Stays;
            }
            halfway = old.position.midpoint(newest);
            Fate::Stop
        })?;
        let mut freed = 0;
        for (failed, up_to) in [
            (false, halfway),
            (true, halfway),
            (false, i64::MAX),
            (true, i64::MAX),
        ] {
            self.delete_oldest(failed, |old| match old {
                _ if excess <= freed || up_to < old.position => Fate::Stop,
                _ if old.is_latest => Fate::Stays,
                _ => {
                    freed += old.bytes;
                    Fate::Goes
                }
            })?;
        }
        Ok(freed)
    }

    /// Has the failures or the successes judged, oldest first. Returns the size of those that went.
    fn delete_oldest(
        &self,
        failed: bool,
        mut judge: impl FnMut(&Old) -> Fate,
    ) -> Result<i64, Fault> {
        let mut oldest = self.sql.prepare_cached(
            "SELECT position, at, bytes, \
             position IS (SELECT position FROM latest WHERE scope = ?1 AND job = history.job) \
             FROM history WHERE scope = ?1 AND failed = ?2 ORDER BY position",
        )?;
        let mut doomed = Vec::new();
        for row in oldest.query_map(params![self.scope, failed], |row| row.try_into())? {
            let (position, at, bytes, is_latest) = row?;
            let old = Old {
                position,
                at,
                bytes,
                is_latest,
            };
            match judge(&old) {
                Fate::Goes => doomed.push(old),
                Fate::Stays => {}
                Fate::Stop => break,
            }
        }
        for old in &doomed {
            self.delete(old.position)?;
        }
        Ok(doomed.iter().map(|old| old.bytes).sum())
    }
}

fn entry(row: &Row<'_>) -> Result<(Position, Entry), Fault> {
    const DAMAGED: Fault = Fault::Damaged("an entry of its history does not match its checksum");
    let (position, job, id, at, failed, json, stored): (_, _, i64, i64, _, _, i64) =
        row.try_into()?;
    let at = Timestamp::from_nanosecond(at.into()).or(Err(DAMAGED))?;
    let entry = Entry {
        job,
        id: id.cast_unsigned(),
        at,
        failed,
        json,
        output: None,
    };
    if checksum(&entry) == stored {
        Ok((Position(position), entry))
    } else {
        Err(DAMAGED)
    }
}

fn checksum(entry: &Entry) -> i64 {
    let numbers = [
        entry.id.cast_signed(),
        nanoseconds(entry.at),
        entry.failed.into(),
    ];
    let texts = [&entry.job, &entry.json].map(|text| ValueRef::from(text.as_str()));
    hash(numbers.map(ValueRef::Integer).into_iter().chain(texts))
}
