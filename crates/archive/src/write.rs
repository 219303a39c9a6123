//! Writing: one thread commits whatever has queued up, so that many snapshots share one sync.

use std::collections::HashMap;
use std::collections::hash_map::Entry::{Occupied, Vacant};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};
use std::{io, thread};

use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, Transaction, TransactionBehavior, params};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::oneshot;

use crate::error::{Cause, Error};
use crate::file;
use crate::history::{self, Gap};
use crate::lock::Lock;
use crate::pack::Packer;
use crate::pause::Pause;
use crate::prune::{Pruner, Retention};
use crate::room;
use crate::snapshot::Entry;

/// The writing end of the file. Requests take effect in the order of their first polls.
pub struct Archive<R: Record> {
    requests: mpsc::Sender<Request<R>>,
    path: PathBuf,
    seed: u64,
}

/// What the caller remembers of each source. It is stored as JSON, in one commit with the source's
/// snapshots, and outlives them.
pub trait Record: Clone + Default + Serialize + DeserializeOwned + Send + 'static {
    /// What changes it.
    type Event: Send + 'static;

    /// Takes in `event`.
    fn apply(&mut self, event: &Self::Event);

    /// Takes in an event whose write failed, so that its snapshot, if it had one, is lost. The
    /// record is stored as soon as it can be.
    fn apply_lost(&mut self, event: &Self::Event);

    /// The slots that `event` leaves without a snapshot, for the history.
    fn gap(_event: &Self::Event) -> Option<&Gap> {
        None
    }
}

/// Something that happened to a source.
#[derive(Debug)]
pub struct Change<E> {
    /// The source's name.
    pub source: Arc<str>,
    /// For its record.
    pub event: E,
    /// The snapshot to add, if there is one.
    pub entry: Option<Entry>,
}

impl<R: Record> Archive<R> {
    /// Starts writing the file that `lock` is for.
    ///
    /// # Errors
    /// When the file cannot be read, or no thread can be started.
    pub fn open(lock: Lock, retention: Retention) -> Result<Self, Error> {
        let path = lock.data.clone();
        let (requests, queue) = mpsc::channel();
        let start = || {
            let db = file::connect_to_write(&path)?;
            let seed: i64 = db.query_one("SELECT seed FROM seed", [], |row| row.get(0))?;
            _ = file::index_if_it_fits(&db);
            let writer = Writer {
                db,
                identity: identity(&path)?,
                pruner: Pruner::new(retention),
                unsaved: HashMap::new(),
                lock,
            };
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

    /// A random number that was drawn when the file was made.
    pub fn seed(&self) -> u64 {
        self.seed
    }

    /// Stores all the snapshots of `changes` or none, and prunes as of `now`. They are on disk when
    /// it resolves, to the id of the last among them.
    ///
    /// # Errors
    /// When the disk or the file fails. The events then go to [`Record::apply_lost`].
    pub async fn write(
        &self,
        changes: Vec<Change<R::Event>>,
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
    ///
    /// # Errors
    /// When the file cannot be read.
    pub async fn holds(&self, source: Arc<str>, slot: Timestamp) -> Result<bool, Error> {
        self.ask(|reply| Request::Holds(source, slot, reply)).await
    }

    /// Sets the limits for later writes.
    pub fn retain(&self, retention: Retention) {
        _ = self.requests.send(Request::Retain(retention));
    }

    /// Finishes earlier requests, closes the database and gives up the lock.
    pub async fn close(&self) {
        _ = self.ask(Request::Close).await;
    }

    async fn ask<T>(&self, request: impl FnOnce(Reply<T>) -> Request<R>) -> Result<T, Error> {
        let (reply, answer) = oneshot::channel();
        // If the writer has gone, the reply is dropped, which the answer reports.
        _ = self.requests.send(request(reply));
        answer
            .await
            .unwrap_or_else(|_| Err(Error::at(&self.path, Cause::Stopped)))
    }
}

type Reply<T> = oneshot::Sender<Result<T, Error>>;

enum Request<R: Record> {
    Write(Write<R>),
    Holds(Arc<str>, Timestamp, Reply<bool>),
    Retain(Retention),
    Close(Reply<()>),
}

struct Write<R: Record> {
    changes: Vec<Change<R::Event>>,
    now: Timestamp,
    reply: Reply<Option<i64>>,
}

struct Writer<R> {
    db: Connection,
    identity: Option<(u64, u64)>,
    pruner: Pruner,
    /// Those that are ahead of the file, since a write failed.
    unsaved: HashMap<Arc<str>, R>,
    // Declared last, so that it is released only once the database is closed.
    lock: Lock,
}

impl<R: Record> Writer<R> {
    fn serve(mut self, queue: &mpsc::Receiver<Request<R>>) {
        let mut writes = Vec::new();
        loop {
            let request = if writes.is_empty() && !self.pruner.is_untidy() {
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
                Some(Request::Retain(retention)) => self.pruner = Pruner::new(retention),
                Some(Request::Close(reply)) => {
                    _ = self.save_records();
                    // A writer that is only ever open for a moment is never idle.
                    let until = Instant::now() + Duration::from_secs(1);
                    while self.pruner.is_untidy() && Instant::now() < until {
                        self.pruner.tidy(&mut self.db);
                    }
                    drop(self);
                    _ = reply.send(Ok(()));
                    return;
                }
                None if was_idle && self.pruner.is_untidy() => self.pruner.tidy(&mut self.db),
                None if was_idle => return,
                None | Some(Request::Write(_)) => {}
            }
        }
    }

    fn answer(&mut self, mut writes: Vec<Write<R>>) {
        let Some(now) = writes.last().map(|write| write.now) else {
            return;
        };
        // Before, for room on the disk; and after, when a last good snapshot may have been relieved.
        self.prune(now);
        let outcome = self
            .commit(&mut writes, now)
            .map_err(|cause| self.error(cause));
        if outcome.is_ok() {
            self.unsaved.clear();
            self.prune(now);
        } else {
            _ = self.count_as_lost(&writes);
            _ = self.save_records();
        }
        for (index, write) in writes.into_iter().enumerate() {
            let id = outcome.as_ref().map(|ids| ids[index]);
            _ = write.reply.send(id.map_err(Error::clone));
        }
    }

    fn prune(&mut self, now: Timestamp) {
        if let Err(error) = self.pruner.prune(&mut self.db, now) {
            tracing::warn!("old snapshots could not be pruned: {}", self.error(error));
        }
    }

    /// The id of each write's last snapshot.
    fn commit(&self, writes: &mut [Write<R>], now: Timestamp) -> Result<Vec<Option<i64>>, Cause> {
        let changes = writes.iter().flat_map(|write| &write.changes);
        let texts = changes.filter_map(|change| change.entry.as_ref()?.data.as_ref());
        let at_most = texts.map(|text| text.len() as u64).sum();
        let (transaction, room) = self.begin(at_most, room::RESERVE)?;
        Pause::remember(&transaction, now, self.pruner.retention.age)?;
        (self.unsaved.iter()).try_for_each(|(source, record)| save(&self.db, source, record))?;
        // One record at a time, since a write may be for every source.
        let runs = writes
            .iter()
            .flat_map(|it| it.changes.chunk_by(|a, b| a.source == b.source));
        for changes in runs {
            let source = &changes[0].source;
            let mut record: R = stored(&self.db, source)?;
            changes.iter().for_each(|it| record.apply(&it.event));
            save(&self.db, source, &record)?;
            for gap in changes.iter().filter_map(|it| R::gap(&it.event)) {
                history::add_gap(&self.db, source, gap)?;
            }
        }
        let (mut packer, mut ids) = (Packer::new(&self.db, room)?, vec![None; writes.len()]);
        for (write, id) in writes.iter_mut().zip(&mut ids) {
            for mut entry in write.changes.iter_mut().filter_map(|it| it.entry.take()) {
                entry.snapshot.id = None;
                *id = Some(packer.insert(entry)?);
            }
        }
        transaction.commit()?;
        Ok(ids)
    }

    fn count_as_lost(&mut self, writes: &[Write<R>]) -> Result<(), Cause> {
        for change in writes.iter().flat_map(|write| &write.changes) {
            let record = match self.unsaved.entry(Arc::clone(&change.source)) {
                Occupied(known) => known.into_mut(),
                Vacant(unread) => unread.insert(stored(&self.db, &change.source)?),
            };
            record.apply_lost(&change.event);
        }
        Ok(())
    }

    /// Records are small, and may use part of the room that snapshots leave.
    fn save_records(&mut self) -> Result<(), Cause> {
        const RECORD_BYTES: u64 = 1024;
        if !self.unsaved.is_empty() {
            let incoming = RECORD_BYTES * self.unsaved.len() as u64;
            let (transaction, room) = self.begin(incoming, room::RESERVE / 4)?;
            if room < incoming {
                return Err(Cause::Full);
            }
            (self.unsaved.iter())
                .try_for_each(|(source, record)| save(&self.db, source, record))?;
            transaction.commit()?;
            self.unsaved.clear();
        }
        Ok(())
    }

    /// With the bytes that it has [room](room::left) for.
    fn begin(&self, wanted: u64, spare: u64) -> Result<(Transaction<'_>, u64), Cause> {
        // SQLite would go on writing to a file that nobody can read again.
        if identity(&self.lock.data)? != self.identity {
            return Err(Cause::Gone);
        }
        let room = room::left(&self.db, wanted, spare)?.ok_or(Cause::Full)?;
        let transaction = Transaction::new_unchecked(&self.db, TransactionBehavior::Immediate)?;
        Ok((transaction, room))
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
        Error::at(&self.lock.data, cause)
    }
}

/// The device and inode at `path`, if there is a file with something in it.
fn identity(path: &Path) -> io::Result<Option<(u64, u64)>> {
    match path.metadata() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        file => file.map(|file| (file.len() != 0).then(|| (file.dev(), file.ino()))),
    }
}

fn stored<R: Record>(db: &Connection, source: &str) -> Result<R, Cause> {
    let mut query = db.prepare_cached("SELECT record FROM sources WHERE name = ?")?;
    let json = query.query_one([source], |row| row.get::<_, String>(0));
    let record = json.optional()?.map(|json| serde_json::from_str(&json));
    Ok(record.transpose()?.unwrap_or_default())
}

fn save(db: &Connection, source: &str, record: &impl Record) -> Result<(), Cause> {
    let mut upsert = db.prepare_cached(
        "INSERT INTO sources (name, record) VALUES (?1, ?2) ON CONFLICT (name) DO UPDATE SET record = ?2",
    )?;
    upsert.execute((source, serde_json::to_string(record)?))?;
    Ok(())
}
