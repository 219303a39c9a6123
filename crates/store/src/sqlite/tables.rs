//! The tables that say what is done and owed, and the checksums that show them to be whole.
//!
//! SQLite does not notice a changed or missing row. So the file holds the sum of its rows' hashes,
//! across all scopes, since damage to a scope's name would make its rows look like another's.

use std::collections::BTreeMap;
use std::hash::Hasher;

use jiff::Timestamp;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, OptionalExtension, Params, Row, Transaction, params};
use siphasher::sip::SipHasher13;

use super::fault::Fault;
use crate::backend::Beat;
use crate::{Error, Records, Scope, Snapshot};

pub(super) const FORMAT: u32 = 2;
const APPLICATION_ID: u32 = u32::from_be_bytes(*b"twst");
const MISMATCH: Fault = Fault::Damaged("its contents do not match their checksum");

/// A transaction in which `scopes` and `extras` are known to be whole.
pub(super) struct Tables<'a> {
    pub(super) sql: Transaction<'a>,
    /// `None` in a file of format 1, which is only read. It has `scopes` and `records` alone.
    sums: Option<Sums>,
    /// What this transaction has added to them.
    added: Sums,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Sums {
    records: i64,
    others: i64,
}

pub(super) struct ScopeRow {
    pub(super) format: u32,
    pub(super) heartbeat: Timestamp,
    pub(super) owner: String,
    pub(super) overdue_at: Option<Timestamp>,
}

/// The kinds of row in `extras`.
#[derive(Clone, Copy)]
pub(super) enum Extra {
    Control,
    /// A variant's note, under the id that it shares with its siblings.
    Note,
    /// The size and age of the history.
    History,
}

impl ScopeRow {
    pub(super) fn new(scope: &Scope, owner: String, beat: Beat) -> Self {
        Self {
            format: scope.format(),
            heartbeat: beat.now,
            owner,
            overdue_at: beat.overdue_at(),
        }
    }
}

impl Extra {
    fn name(self) -> &'static str {
        match self {
            Self::Control => "control",
            Self::Note => "note",
            Self::History => "history",
        }
    }
}

impl<'a> Tables<'a> {
    /// `checked` is the connection's `data_version` when they were last found whole. It changes
    /// only when another writes, so a holder's writes cost no more for each control that is stored.
    pub(super) fn check(sql: Transaction<'a>, checked: &mut Option<i64>) -> Result<Self, Fault> {
        let version = Some(pragma(&sql, "PRAGMA data_version")?);
        let sums = if *checked != version && format(&sql)? == 1 {
            check_structure(&sql)?;
            None
        } else {
            let (records, others) = sql
                .prepare_cached("SELECT records, others FROM checksums")?
                .query_one([], |row| row.try_into())?;
            if *checked != version && others != sum_of_others(&sql)? {
                return Err(MISMATCH);
            }
            *checked = version;
            Some(Sums { records, others })
        };
        let added = Sums::default();
        Ok(Self { sql, sums, added })
    }

    pub(super) fn commit(self) -> Result<(), Fault> {
        let (sums, added) = (self.sums.ok_or(Fault::Outdated)?, self.added);
        if added != Sums::default() {
            let records = sums.records.wrapping_add(added.records);
            self.sql
                .prepare_cached("UPDATE checksums SET records = ?, others = ?")?
                .execute([records, sums.others.wrapping_add(added.others)])?;
        }
        Ok(self.sql.commit()?)
    }

    pub(super) fn is_current(&self) -> bool {
        self.sums.is_some()
    }

    /// The scope's row. Refuses a newer format.
    pub(super) fn scope(&self, scope: &Scope) -> Result<Option<ScopeRow>, Fault> {
        let row = self
            .sql
            .prepare_cached(
                "SELECT format, heartbeat, owner, overdue_at FROM scopes WHERE scope = ?",
            )?
            .query_one([scope.id()], |row| {
                let (format, heartbeat, owner, overdue_at) = row.try_into()?;
                Ok(ScopeRow {
                    format,
                    heartbeat,
                    owner,
                    overdue_at,
                })
            })
            .optional()?;
        Error::check_format(row.as_ref().map_or(0, |row| row.format), scope.format())?;
        Ok(row)
    }

    pub(super) fn set_scope(&mut self, scope: &Scope, row: &ScopeRow) -> Result<(), Fault> {
        let id = scope.id();
        self.rewrite("SELECT * FROM scopes WHERE scope = ?", [&*id], |sql| {
            let values = params![id, row.format, row.heartbeat, row.owner, row.overdue_at];
            (sql.prepare_cached("REPLACE INTO scopes VALUES (?, ?, ?, ?, ?)")?).execute(values)
        })
    }

    pub(super) fn extras(&self, scope: &str, kind: Extra) -> Result<Records, Fault> {
        if !self.is_current() {
            return Ok(Records::default());
        }
        Ok(self
            .sql
            .prepare_cached("SELECT key, value FROM extras WHERE scope = ? AND kind = ?")?
            .query_map([scope, kind.name()], |row| {
                <(String, String)>::try_from(row)
            })?
            .collect::<Result<_, _>>()?)
    }

    pub(super) fn set_extra(
        &mut self,
        scope: &str,
        kind: Extra,
        key: &str,
        value: Option<&str>,
    ) -> Result<(), Fault> {
        let select = "SELECT * FROM extras WHERE scope = ? AND kind = ? AND key = ?";
        self.rewrite(select, [scope, kind.name(), key], |sql| match value {
            Some(value) => sql
                .prepare_cached("REPLACE INTO extras VALUES (?, ?, ?, ?)")?
                .execute([scope, kind.name(), key, value]),
            None => sql
                .prepare_cached("DELETE FROM extras WHERE scope = ? AND kind = ? AND key = ?")?
                .execute([scope, kind.name(), key]),
        })
    }

    /// Has `write` change the row that `select` finds at `key`, and notes what that does to its hash.
    fn rewrite(
        &mut self,
        select: &str,
        key: impl Params + Copy,
        write: impl FnOnce(&Connection) -> rusqlite::Result<usize>,
    ) -> Result<(), Fault> {
        let hash = || sum(&self.sql, select, key, |_| Ok(()));
        let before = hash()?;
        write(&self.sql)?;
        self.added.others = self.added.others.wrapping_add(hash()?.wrapping_sub(before));
        Ok(())
    }

    /// Sets (`Some`) or deletes (`None`) each of `changes`.
    pub(super) fn change_records(
        &mut self,
        scope: &str,
        changes: &BTreeMap<String, Option<String>>,
    ) -> Result<(), Fault> {
        let prepare = |sql| self.sql.prepare_cached(sql);
        let added = &mut self.added.records;
        let mut select = prepare("SELECT value FROM records WHERE scope = ? AND key = ?")?;
        let mut replace = prepare("REPLACE INTO records VALUES (?, ?, ?)")?;
        for (key, json) in changes {
            let hash_of = |value: ValueRef<'_>| hash([scope.into(), key.as_str().into(), value]);
            let old = select.query_one([scope, key], |row| row.get_ref(0).map(hash_of));
            *added = added.wrapping_sub(old.optional()?.unwrap_or(0));
            if let Some(json) = json.as_deref() {
                *added = added.wrapping_add(hash_of(json.into()));
                replace.execute([scope, key, json])?;
            } else {
                prepare("DELETE FROM records WHERE scope = ? AND key = ?")?
                    .execute([scope, key])?;
            }
        }
        Ok(())
    }

    /// The records come from the very scan that is checked.
    pub(super) fn snapshot(&self, scope: &Scope) -> Result<Snapshot, Fault> {
        let id = scope.id();
        let mut snapshot = Snapshot {
            heartbeat: self.scope(scope)?.map(|row| row.heartbeat),
            controls: self.extras(&id, Extra::Control)?,
            ..Snapshot::default()
        };
        let found = sum(&self.sql, "SELECT * FROM records", [], |row| {
            if row.get_ref(0)? == ValueRef::from(id.as_str()) {
                snapshot.records.0.insert(row.get(1)?, row.get(2)?);
            }
            Ok(())
        })?;
        if self.sums.is_some_and(|sums| sums.records != found) {
            return Err(MISMATCH);
        }
        if let Some((family, variant)) = scope.family() {
            snapshot.siblings = self.extras(family, Extra::Note)?;
            snapshot.siblings.0.remove(variant);
        }
        Ok(snapshot)
    }
}

/// 0 for an empty database. Refuses another program's, and a newer format.
pub(super) fn format(sql: &Transaction<'_>) -> Result<u32, Fault> {
    let header = (
        pragma(sql, "PRAGMA application_id")?,
        pragma(sql, "PRAGMA user_version")?,
        pragma(sql, "PRAGMA schema_version")?,
    );
    match header {
        (0, 0, 0) => Ok(0),
        (application, ..) if application != i64::from(APPLICATION_ID) => Err(Fault::Foreign),
        (_, format, _) => match u32::try_from(format) {
            Ok(0) | Err(_) => Err(Fault::Damaged("its header names no format")),
            Ok(format) => Ok(Error::check_format(format, FORMAT).map(|()| format)?),
        },
    }
}

/// Brings the file to the current format, wholly or not at all.
pub(super) fn upgrade(sql: Transaction<'_>) -> Result<(), Fault> {
    match format(&sql)? {
        0 => sql.execute_batch(include_str!("format1.sql"))?,
        1 => check_structure(&sql)?,
        _ => return Ok(()),
    }
    sql.execute_batch(include_str!("format2.sql"))?;
    let records = sum(&sql, "SELECT * FROM records", [], |_| Ok(()))?;
    sql.execute(
        "INSERT INTO checksums VALUES (?, ?)",
        [records, sum_of_others(&sql)?],
    )?;
    sql.pragma_update(None, "application_id", APPLICATION_ID)?;
    sql.pragma_update(None, "user_version", FORMAT)?;
    Ok(sql.commit()?)
}

/// The same on every machine and in every release, as stored hashes must be.
pub(super) fn hash<'a>(values: impl IntoIterator<Item = ValueRef<'a>>) -> i64 {
    let mut hasher = SipHasher13::new();
    for value in values {
        match value {
            ValueRef::Integer(number) => hasher.write(&number.to_le_bytes()),
            ValueRef::Text(text) => hasher.write(text),
            ValueRef::Null | ValueRef::Real(_) | ValueRef::Blob(_) => {}
        }
        // No text has this byte.
        hasher.write(&[0xff]);
    }
    hasher.finish().cast_signed()
}

fn pragma(sql: &Connection, pragma: &str) -> rusqlite::Result<i64> {
    sql.prepare_cached(pragma)?.query_one([], |row| row.get(0))
}

fn hash_row(row: &Row<'_>) -> rusqlite::Result<i64> {
    Ok(hash((0..).map_while(|column| row.get_ref(column).ok())))
}

fn sum(
    sql: &Connection,
    query: &str,
    values: impl Params,
    mut visit: impl FnMut(&Row<'_>) -> rusqlite::Result<()>,
) -> rusqlite::Result<i64> {
    sql.prepare_cached(query)?
        .query_map(values, |row| visit(row).and_then(|()| hash_row(row)))?
        .try_fold(0, |sum: i64, hash| Ok(sum.wrapping_add(hash?)))
}

fn sum_of_others(sql: &Connection) -> rusqlite::Result<i64> {
    let sum = |query| sum(sql, query, [], |_| Ok(()));
    Ok(sum("SELECT * FROM scopes")?.wrapping_add(sum("SELECT * FROM extras")?))
}

/// All that can be checked of format 1, which has no checksums, and no history to make this slow.
fn check_structure(sql: &Connection) -> Result<(), Fault> {
    let verdict: String = sql.query_row("PRAGMA integrity_check(1)", [], |row| row.get(0))?;
    (verdict == "ok")
        .then_some(())
        .ok_or(Fault::Damaged("it fails SQLite's integrity check"))
}
