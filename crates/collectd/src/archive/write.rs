//! Writing: one thread commits whatever has queued up, so that many snapshots share one sync.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::{io, thread};

use jiff::Timestamp;
use rusqlite::{Connection, OpenFlags, OptionalExtension, TransactionBehavior, params};
use tokio::sync::oneshot;
use zstd::bulk::Compressor;

use super::prune::Pruner;
use super::{APPLICATION_ID, Cause, Error, FORMAT, Lock, Retention, SCHEMA, connect, room};
use crate::data;
use crate::plan::{Event, Record};
use crate::snapshot::Status;

/// The writing end of the database. Requests take effect in the order of their first polls.
#[derive(Debug)]
pub(crate) struct Archive {
    requests: mpsc::Sender<Request>,
    path: PathBuf,
    seed: u64,
}

/// Something that happened to a source.
#[derive(Debug)]
pub(crate) struct Change {
    pub source: Arc<str>,
    pub event: Event,
    /// What the source put out, if the event is a collection.
    pub output: Option<Vec<u8>>,
}

impl Archive {
    /// Opens the database that `lock` is for, and gives a new one its tables.
    pub(crate) fn open(lock: Lock, retention: Retention) -> Result<Self, Error> {
        let path = lock.data().to_owned();
        let (requests, queue) = mpsc::channel();
        let start = || {
            let writer = Writer {
                db: prepare(&lock)?,
                identity: identity(lock.data())?,
                pruner: Pruner::new(retention),
                lock,
            };
            let seed: i64 = writer
                .db
                .query_one("SELECT seed FROM seed", [], |row| row.get(0))?;
            thread::Builder::new()
                .name("archive".into())
                .spawn(move || writer.serve(&queue))?;
            Ok::<_, Cause>(seed.cast_unsigned())
        };
        let seed = start().map_err(|cause| Error::at(&path, cause))?;
        Ok(Self {
            requests,
            path,
            seed,
        })
    }

    /// The random number from which this database's jitter is derived.
    pub(crate) fn seed(&self) -> u64 {
        self.seed
    }

    /// Prunes as of `now`, then makes all of `changes` or none. They are on disk when it resolves,
    /// to the id of the last snapshot among them.
    pub(crate) async fn write(
        &self,
        changes: Vec<Change>,
        now: Timestamp,
    ) -> Result<Option<i64>, Error> {
        self.ask(|reply| {
            Request::Write(Write {
                changes,
                now,
                reply,
            })
        })
        .await
    }

    /// Whether there is a snapshot, of any status, for `source`'s `slot`.
    pub(crate) async fn holds(&self, source: Arc<str>, slot: Timestamp) -> Result<bool, Error> {
        self.ask(|reply| Request::Holds(source, slot, reply)).await
    }

    /// Sets the limits for later writes.
    pub(crate) fn retain(&self, retention: Retention) {
        _ = self.requests.send(Request::Retain(retention));
    }

    /// Finishes earlier requests, closes the database and gives up the lock.
    pub(crate) async fn close(&self) {
        _ = self.ask(Request::Close).await;
    }

    async fn ask<T>(&self, request: impl FnOnce(Reply<T>) -> Request) -> Result<T, Error> {
        let (reply, answer) = oneshot::channel();
        // If the writer has gone, the reply is dropped, which the answer reports.
        _ = self.requests.send(request(reply));
        answer
            .await
            .unwrap_or_else(|_| Err(Error::at(&self.path, Cause::Stopped)))
    }
}

type Reply<T> = oneshot::Sender<Result<T, Error>>;

enum Request {
    Write(Write),
    Holds(Arc<str>, Timestamp, Reply<bool>),
    Retain(Retention),
    Close(Reply<()>),
}

struct Write {
    changes: Vec<Change>,
    now: Timestamp,
    reply: Reply<Option<i64>>,
}

/// A snapshot's `data` column, and the length of the JSON in it.
struct Packed {
    bytes: Vec<u8>,
    size: usize,
}

struct Writer {
    db: Connection,
    identity: Option<(u64, u64)>,
    pruner: Pruner,
    // Declared last, so that it is released only once the database is closed.
    lock: Lock,
}

impl Writer {
    fn serve(mut self, queue: &mpsc::Receiver<Request>) {
        let mut writes = Vec::new();
        loop {
            let request = if writes.is_empty() {
                queue.recv().ok()
            } else {
                queue.try_recv().ok()
            };
            if let Some(Request::Write(write)) = request {
                writes.push(write);
                continue;
            }
            let was_idle = writes.is_empty();
            self.answer(std::mem::take(&mut writes));
            match request {
                Some(Request::Holds(source, slot, reply)) => {
                    _ = reply.send(self.holds(&source, slot).map_err(|cause| self.error(cause)));
                }
                Some(Request::Retain(retention)) => self.pruner.set(retention),
                Some(Request::Close(reply)) => {
                    drop(self);
                    _ = reply.send(Ok(()));
                    return;
                }
                None if was_idle => return,
                None | Some(Request::Write(_)) => {}
            }
        }
    }

    fn answer(&mut self, writes: Vec<Write>) {
        let Some(now) = writes.last().map(|write| write.now) else {
            return;
        };
        let outcome = self.commit(&writes, now).map_err(|cause| self.error(cause));

        for (index, write) in writes.into_iter().enumerate() {
            _ = write
                .reply
                .send(outcome.as_ref().map(|ids| ids[index]).map_err(Error::clone));
        }
    }

    fn commit(&mut self, writes: &[Write], now: Timestamp) -> Result<Vec<Option<i64>>, Cause> {
        // SQLite would go on writing to a file that nobody can read again.
        if identity(self.lock.data())? != self.identity {
            return Err(Cause::Gone);
        }
        let packed = pack(writes.iter().flat_map(|write| &write.changes))?;
        let incoming = packed
            .iter()
            .flatten()
            .map(|packed| packed.bytes.len() as u64)
            .sum();
        if let Err(error) = self.pruner.prune(&mut self.db, now, incoming) {
            tracing::warn!("old snapshots could not be pruned: {}", self.error(error));
        }

        room::ensure(&self.db, incoming)?;
        let transaction = self
            .db
            .transaction_with_behavior(TransactionBehavior::Immediate)?;
        let (mut packed, mut ids) = (packed.into_iter(), Vec::new());
        for write in writes {
            let mut id = None;
            for (change, packed) in write.changes.iter().zip(&mut packed) {
                id = apply(&transaction, change, packed)?.or(id);
            }
            ids.push(id);
        }
        transaction.commit()?;
        Ok(ids)
    }

    fn holds(&self, source: &str, slot: Timestamp) -> rusqlite::Result<bool> {
        self.db
            .prepare_cached(
                "SELECT 1 FROM snapshots JOIN sources ON sources.id = source
                 WHERE name = ?1 AND ?2 <= started_at AND slot = ?2",
            )?
            .exists(params![source, slot.as_microsecond()])
    }

    fn error(&self, cause: impl Into<Cause>) -> Error {
        Error::at(self.lock.data(), cause)
    }
}

fn prepare(lock: &Lock) -> Result<Connection, Cause> {
    let (db, has_tables) = connect(lock.data(), OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    // The system caches the file too, so a small cache costs little and keeps the daemon small.
    db.execute_batch(
        "PRAGMA synchronous = FULL; PRAGMA cache_size = -512; PRAGMA journal_size_limit = 4194304",
    )?;
    if !has_tables {
        db.execute_batch(&format!(
            "PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL;
             BEGIN; {SCHEMA} PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT}; COMMIT"
        ))?;
    }
    Ok(db)
}

/// The device and inode at `path`, if there is a file.
fn identity(path: &Path) -> io::Result<Option<(u64, u64)>> {
    match path.metadata() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        file => file.map(|file| Some((file.dev(), file.ino()))),
    }
}

fn pack<'a>(changes: impl Iterator<Item = &'a Change>) -> io::Result<Vec<Option<Packed>>> {
    let mut compressor = Compressor::new(zstd::DEFAULT_COMPRESSION_LEVEL)?;
    compressor.include_checksum(true)?;
    let mut pack_one = |output: &[u8]| {
        let json = data::from_output(output);
        Ok(Packed {
            bytes: compressor.compress(json.as_bytes())?,
            size: json.len(),
        })
    };
    changes
        .map(|change| change.output.as_deref().map(&mut pack_one).transpose())
        .collect()
}

/// Brings the source's record up to date, and adds the snapshot if there is one.
fn apply(db: &Connection, change: &Change, packed: Option<Packed>) -> Result<Option<i64>, Cause> {
    let known: Option<Record> = db
        .prepare_cached("SELECT record FROM sources WHERE name = ?")?
        .query_one([&*change.source], |row| row.get(0))
        .optional()?;
    let mut record = known.unwrap_or_default();
    record.apply(&change.event);
    let source: i64 = db
        .prepare_cached(
            "INSERT INTO sources (name, record) VALUES (?1, ?2)
             ON CONFLICT (name) DO UPDATE SET record = ?2 RETURNING id",
        )?
        .query_one((&*change.source, serde_json::to_string(&record)?), |row| {
            row.get(0)
        })?;

    let Event::Collected { snapshot, .. } = &change.event else {
        return Ok(None);
    };
    let id = db
        .prepare_cached(
            "INSERT INTO snapshots (source, trigger, slot, started_at, duration_ms, status, error, warning, size, data)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        )?
        .insert(params![
            source,
            snapshot.trigger.name(),
            snapshot.slot.map(|slot| slot.as_microsecond()),
            snapshot.started_at.as_microsecond(),
            snapshot.duration_ms,
            snapshot.status.name(),
            snapshot.error,
            snapshot.warning,
            packed.as_ref().map_or(0, |packed| packed.size),
            packed.map(|packed| packed.bytes),
        ])?;
    if snapshot.status == Status::Ok {
        db.prepare_cached("UPDATE sources SET last_good = ? WHERE id = ?")?
            .execute([id, source])?;
    }
    Ok(Some(id))
}
