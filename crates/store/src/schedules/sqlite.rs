//! Schedules in a SQLite file, for the processes of one machine.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use rusqlite::TransactionBehavior::{self, Deferred, Immediate};
use rusqlite::{Connection, OptionalExtension, Row, Transaction, params};
use timewindow::timestamp;
use tokio::sync::Mutex;

use super::contract::{
    Definition, Exchange, Put, Reply, ScheduleStore, Stored, Then, Verdict, Write, overtaken,
};
use super::document::Document;
use super::numbers::{count, instant, wake, waking};
use crate::sqlite::identity;
use crate::{Error, create_private_file};

const FORMAT: u32 = 1;
const BUSY: Duration = Duration::from_secs(5);

/// A waking time of 0 is "at once", and NULL is "never".
const TABLES: &str = "
    CREATE TABLE IF NOT EXISTS schedules_format AS SELECT 1 AS format;
    CREATE TABLE IF NOT EXISTS schedules (
        key TEXT PRIMARY KEY, handler TEXT NOT NULL, schedule TEXT NOT NULL, payload TEXT NOT NULL,
        since INTEGER NOT NULL, version INTEGER NOT NULL DEFAULT 0, controls TEXT, record TEXT,
        wake INTEGER, replica INTEGER, claim INTEGER);
    CREATE INDEX IF NOT EXISTS schedules_due ON schedules (handler, wake);
    CREATE TABLE IF NOT EXISTS schedules_history (
        key TEXT, id INTEGER, at INTEGER NOT NULL, run TEXT NOT NULL, PRIMARY KEY (key, id)
    ) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS schedules_replicas (
        id INTEGER PRIMARY KEY, sequence INTEGER NOT NULL, seen INTEGER NOT NULL,
        expires INTEGER NOT NULL);";

const COLUMNS: &str = "key, handler, schedule, payload, since, version, controls, record";

/// Schedules in a SQLite file. Clones share one connection.
#[derive(Clone, Debug)]
pub struct SqliteStore {
    connection: Arc<Mutex<Connection>>,
    /// Calls queue here first, so that a burst of them cannot hold up a heartbeat.
    calls: Arc<Mutex<()>>,
    /// Where the file must still be, and which it is.
    file: (PathBuf, Option<(u64, u64)>),
}

impl SqliteStore {
    /// Opens the file, and creates it if there is none. It holds one service's schedules.
    ///
    /// # Errors
    /// When the file is not usable, or a later release wrote it.
    pub async fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        if path.as_ref().to_string_lossy().contains("://") {
            return Err(Error::failed("give the SQLite file's path, and not a URL"));
        }
        let path = std::path::absolute(path).map_err(Error::failed)?;
        let open = move || {
            // Closing a second descriptor would drop the locks that this process has on the file.
            if !path.exists() {
                create_private_file(&path).map_err(Error::failed)?;
            }
            let connection = Connection::open(&path).map_err(Error::failed)?;
            crate::sqlite::keep_a_log(&connection, BUSY).map_err(Error::failed)?;
            let settings = connection.pragma_update(None, "synchronous", "FULL");
            settings.map_err(Error::failed)?;
            Ok::<_, Error>(Self {
                connection: Arc::new(Mutex::new(connection)),
                calls: Arc::default(),
                file: (path.clone(), identity(path.metadata())),
            })
        };
        let store = tokio::task::spawn_blocking(open).await;
        let store = store.map_err(Error::failed)??;
        let format = store.step(Immediate, |db| {
            let format =
                || db.query_row("SELECT format FROM schedules_format", [], |row| row.get(0));
            format().or_else(|_| db.execute_batch(TABLES).and_then(|()| format()))
        });
        Error::check_format(format.await?, FORMAT)?;
        Ok(store)
    }

    /// Runs one transaction off the runtime's thread.
    async fn step<T: Send + 'static>(
        &self,
        behavior: TransactionBehavior,
        step: impl FnOnce(&Transaction<'_>) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, Error> {
        let mut connection = Arc::clone(&self.connection).lock_owned().await;
        let (path, opened) = self.file.clone();
        let run = move || {
            if identity(path.metadata()) != opened {
                return Err(Error::Removed(path));
            }
            let transaction = connection.transaction_with_behavior(behavior);
            let answer = transaction.and_then(|transaction| {
                let answer = step(&transaction)?;
                transaction.commit().map(|()| answer)
            });
            answer.map_err(Error::failed)
        };
        let answer = tokio::task::spawn_blocking(run).await;
        answer.map_err(Error::failed)?
    }
}

#[async_trait]
impl ScheduleStore for SqliteStore {
    async fn put(&self, schedules: Vec<Put>) -> Result<(), Error> {
        let _turn = self.calls.lock().await;
        self.step(Immediate, move |db| {
            let mut put = db.prepare_cached(
                "INSERT INTO schedules (key, handler, schedule, payload, since, wake, record)
                 VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)
                 ON CONFLICT DO UPDATE SET handler = ?2, schedule = ?3, payload = ?4, wake = 0,
                     since = iif(schedule = ?3, since, ?5), version = version + 1
                 WHERE (handler, schedule, payload) != (?2, ?3, ?4)",
            )?;
            for one in schedules {
                let (new, wake) = (one.definition, one.wake.map(waking));
                let (since, record) = (new.since.as_microsecond(), one.record.json());
                let (key, handler) = (new.key, new.handler);
                put.execute((key, handler, new.schedule, new.payload, since, wake, record))?;
            }
            Ok(())
        })
        .await
    }

    async fn remove(&self, key: &str) -> Result<bool, Error> {
        let key = key.to_owned();
        let _turn = self.calls.lock().await;
        self.step(Immediate, move |db| {
            db.execute("DELETE FROM schedules_history WHERE key = ?", [&key])?;
            Ok(db.execute("DELETE FROM schedules WHERE key = ?", [&key])? != 0)
        })
        .await
    }

    async fn list(&self, from: &str, limit: usize) -> Result<Vec<Stored>, Error> {
        let range = (from.to_owned(), count(limit));
        let sql = format!("SELECT {COLUMNS} FROM schedules WHERE ? <= key ORDER BY key LIMIT ?");
        let _turn = self.calls.lock().await;
        self.step(Deferred, move |db| {
            db.prepare_cached(&sql)?.query_map(range, stored)?.collect()
        })
        .await
    }

    async fn control(&self, key: &str, version: i64, controls: Document) -> Result<bool, Error> {
        let values = (controls.json(), key.to_owned(), version);
        let sql = "UPDATE schedules SET controls = ?, version = version + 1, wake = 0
                   WHERE key = ? AND version = ?";
        let _turn = self.calls.lock().await;
        self.step(Immediate, move |db| Ok(db.execute(sql, values)? != 0))
            .await
    }

    async fn history(&self, key: &str, limit: usize) -> Result<Vec<Document>, Error> {
        let range = (key.to_owned(), count(limit));
        let sql = "SELECT run FROM schedules_history WHERE key = ? ORDER BY id DESC LIMIT ?";
        let run = |row: &Row<'_>| row.get(0).map(Document::from_json);
        let _turn = self.calls.lock().await;
        self.step(Deferred, move |db| {
            db.prepare_cached(sql)?.query_map(range, run)?.collect()
        })
        .await
    }

    async fn exchange(&self, exchange: &Exchange) -> Result<Reply, Error> {
        let asked = exchange.clone();
        let reply = self.step(Immediate, move |db| answer(db, &asked)).await?;
        reply.ok_or_else(overtaken)
    }
}

fn answer(db: &Transaction<'_>, exchange: &Exchange) -> rusqlite::Result<Option<Reply>> {
    let (me, sequence) = (exchange.fence.replica, exchange.fence.sequence);
    let now = exchange.now.as_microsecond();
    let after = |length| timestamp::add(exchange.now, length).as_microsecond();
    let sql = "SELECT 1 FROM schedules_replicas WHERE id = ? AND ? <= sequence";
    if db.prepare_cached(sql)?.exists((me, sequence))? {
        return Ok(None);
    }
    let sql = "DELETE FROM schedules_replicas WHERE ? < seen";
    if db.prepare_cached(sql)?.execute([after(Exchange::SKEW)])? != 0 {
        db.execute("UPDATE schedules SET wake = 0, version = version + 1", [])?;
    }
    db.prepare_cached("REPLACE INTO schedules_replicas VALUES (?, ?, ?, ?)")?
        .execute((me, sequence, now, after(exchange.lease)))?;
    db.prepare_cached("DELETE FROM schedules_replicas WHERE expires < ? - 86400e6")?
        .execute([now])?;
    if let Some(first) = exchange.unanswered {
        let sql = "UPDATE schedules SET replica = NULL WHERE replica = ? AND ? <= claim";
        db.execute(sql, (me, first))?;
    }

    let mut reply = Reply::default();
    for one in &exchange.writes {
        reply.verdicts.push(write(db, exchange, one)?);
    }
    for want in &exchange.wants {
        let mut claim = db.prepare_cached(&format!(
            "UPDATE schedules SET replica = ?1, claim = ?2 WHERE rowid IN (
                 SELECT rowid FROM schedules WHERE handler = ?3 AND wake <= ?4 AND NOT EXISTS (
                     SELECT 1 FROM schedules_replicas WHERE id = replica AND ?4 < expires)
                 ORDER BY wake LIMIT ?5)
             RETURNING {COLUMNS}"
        ))?;
        for row in claim.query_map(params![me, sequence, want.handler, now, want.room], stored)? {
            reply.claimed.push(row?);
        }
        let next: Option<i64> = db
            .prepare_cached("SELECT min(wake) FROM schedules WHERE handler = ? AND ? < wake")?
            .query_row((&want.handler, now), |row| row.get(0))?;
        reply.next = reply.next.into_iter().chain(next.map(instant)).min();
    }
    Ok(Some(reply))
}

fn write(db: &Transaction<'_>, exchange: &Exchange, write: &Write) -> rusqlite::Result<Verdict> {
    let (key, me) = (&write.key, exchange.fence.replica);
    let version: Option<i64> = db
        .prepare_cached("SELECT version FROM schedules WHERE (key, replica, claim) = (?, ?, ?)")?
        .query_row((key, me, write.claim), |row| row.get(0))
        .optional()?;
    let verdict = match version {
        None => return Ok(Verdict::Fenced),
        _ if write.completed == Some(true) => return Ok(Verdict::Contradicted),
        Some(version) if version == write.version => Verdict::Written,
        Some(_) => Verdict::Outdated,
    };
    let record = write.record.as_ref().map(Document::json);
    let sql = "UPDATE schedules SET record = coalesce(?, record), replica = ? WHERE key = ?";
    let holder = (write.then == Then::Hold).then_some(me);
    db.prepare_cached(sql)?.execute((record, holder, key))?;
    if holder.is_none() && verdict == Verdict::Written {
        let sql = "UPDATE schedules SET wake = ? WHERE key = ?";
        db.prepare_cached(sql)?.execute((wake(write.then), key))?;
    }
    for past in &write.history {
        // Two go for each that comes, so a backlog shrinks and no step is long.
        db.prepare_cached(
            "DELETE FROM schedules_history WHERE key = ?1 AND at < ?2 AND id IN (
                 SELECT id FROM schedules_history WHERE key = ?1 ORDER BY id LIMIT 2)",
        )?
        .execute((key, exchange.forget_before.as_microsecond()))?;
        db.prepare_cached("INSERT OR IGNORE INTO schedules_history VALUES (?, ?, ?, ?)")?
            .execute((key, past.id, past.at.as_microsecond(), past.run.json()))?;
    }
    Ok(verdict)
}

fn stored(row: &Row<'_>) -> rusqlite::Result<Stored> {
    let document = |column| {
        row.get(column)
            .map(|json: Option<_>| json.map(Document::from_json))
    };
    Ok(Stored {
        definition: Arc::new(Definition {
            key: row.get(0)?,
            handler: row.get(1)?,
            schedule: row.get(2)?,
            payload: row.get(3)?,
            since: instant(row.get(4)?),
        }),
        version: row.get(5)?,
        controls: document(6)?,
        record: document(7)?,
        completed: false,
    })
}
