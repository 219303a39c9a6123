//! State in a SQLite file. The lease is a file lock beside it, so it ends with its process.

mod fault;
mod file;
mod history;
mod tables;
mod watcher;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;

use self::fault::Fault;
use self::file::{Access, File};
pub(crate) use self::file::{identity, keep_a_log};
use self::history::History;
use self::tables::{Extra, ScopeRow, Tables};
use self::watcher::Watcher;
use crate::backend::{Answer, Bid, Pace, Then, Write, Written, async_trait};
use crate::{Backend, Error, FileLock, Lookup, Page, Query, Scope, Snapshot};

pub(crate) struct Sqlite {
    /// A fair lock: steps reach the file in the order in which they were asked for.
    database: Arc<Mutex<Database>>,
    watcher: Mutex<Option<Watcher>>,
    path: PathBuf,
    scope: Scope,
}

struct Database {
    file: File,
    scope: Scope,
    /// The scope's lock and its path, while the lease is held.
    lock: Option<(FileLock, PathBuf)>,
}

impl Sqlite {
    pub(crate) fn new(path: &Path, scope: Scope, timeout: Duration) -> Self {
        Self::on(File::new(path, Access::Write, timeout), scope)
    }

    pub(crate) fn read_only(path: &Path, scope: Scope, timeout: Duration) -> Self {
        Self::on(File::new(path, Access::Read, timeout), scope)
    }

    fn on(file: File, scope: Scope) -> Self {
        Self {
            watcher: Mutex::default(),
            path: file.path.clone(),
            scope: scope.clone(),
            database: Arc::new(Mutex::new(Database {
                file,
                scope,
                lock: None,
            })),
        }
    }

    /// Runs `step` off the runtime's thread, so that a hung disk cannot outlast the timeout.
    async fn step<T: Send + 'static>(
        &self,
        step: impl FnOnce(&mut Database) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T, Error> {
        let mut database = Arc::clone(&self.database).lock_owned().await;
        let run = move || step(&mut database).map_err(|fault| fault.at(&database.file.path));
        tokio::task::spawn_blocking(run)
            .await
            .map_err(Error::failed)?
    }

    /// Runs `read` on the scope's history, if there is one.
    async fn with_history<T: Default + Send + 'static>(
        &self,
        read: impl Fn(History<'_>) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T, Error> {
        self.step(move |Database { file, scope, .. }| {
            file.read(|tables| {
                tables.scope(scope)?;
                History::of(tables, scope).map_or_else(|| Ok(T::default()), &read)
            })
        })
        .await
    }
}

#[async_trait]
impl Backend for Sqlite {
    async fn acquire(&self, bid: Bid) -> Result<Answer, Error> {
        // A new lease may have a new file.
        if let Ok(mut watcher) = self.watcher.try_lock() {
            *watcher = None;
        }
        self.step(move |database| database.acquire(bid)).await
    }

    async fn read(&self, _: &[Lookup]) -> Result<Snapshot, Error> {
        self.step(|Database { file, scope, .. }| file.read(|tables| tables.snapshot(scope)))
            .await
    }

    async fn write(&self, write: Write) -> Result<Written, Error> {
        self.step(move |database| database.write(&write)).await
    }

    async fn history(&self, query: &Query) -> Result<Page, Error> {
        let query = query.clone();
        self.with_history(move |history| history.page(&query)).await
    }

    async fn output(&self, job: &str, id: u64) -> Result<Option<String>, Error> {
        let job = job.to_owned();
        self.with_history(move |history| history.output(&job, id))
            .await
    }

    async fn control(&self, key: &str, json: Option<String>) -> Result<(), Error> {
        let key = key.to_owned();
        self.step(move |database| database.control(&key, json.as_deref()))
            .await
    }

    fn pace(&self) -> Pace {
        Pace::LOCAL
    }

    async fn changed(&self) {
        let mut watcher = self.watcher.lock().await;
        match &mut *watcher {
            Some(watcher) => watcher.changed().await,
            // Something may have changed before the watching began, so this counts as news.
            None => {
                *watcher = Some(Watcher::new(
                    &self.path,
                    file::lock_path(&self.path, &self.scope.id()),
                ))
            }
        }
    }

    async fn connect(&self) -> Result<(), Error> {
        self.step(|database| database.file.connect().map(drop))
            .await
    }
}

impl Database {
    fn acquire(&mut self, Bid { token, beat }: Bid) -> Result<Answer, Fault> {
        self.follow_the_path();
        let (scope, path) = (&self.scope, self.file.path.clone());
        // A lease does not outlive a power cut, and the holder's first write syncs the heartbeat.
        let mut tables = self.file.begin("NORMAL")?;
        let before = tables.scope(scope)?;
        let previous_heartbeat = before.as_ref().map(|row| row.heartbeat);
        // Taken inside the transaction, so whoever finds it taken reads its holder's row.
        let lock_path = file::lock_path(&path, &scope.id())?;
        let Some(lock) = FileLock::try_take(&lock_path)? else {
            let answer = Answer::Held {
                previous_heartbeat,
                token: before
                    .as_ref()
                    .map_or("- an unknown process", |row| &row.owner)
                    .to_owned(),
                // With no row, the file was replaced under its holder, which can record no more.
                overdue: before
                    .as_ref()
                    .is_none_or(|row| row.overdue_at.is_some_and(|at| at < beat.now)),
                remaining: None,
            };
            if let Some(row) = before.filter(|_| tables.is_current()) {
                tables.set_scope(
                    scope,
                    &ScopeRow {
                        heartbeat: beat.now,
                        ..row
                    },
                )?;
                tables.commit()?;
            }
            return Ok(answer);
        };
        tables.set_scope(scope, &ScopeRow::new(scope, token, beat))?;
        let answer = Answer::Won {
            previous_heartbeat,
            controls: tables.extras(&scope.id(), Extra::Control)?,
            memo: tables.extras(&scope.id(), Extra::History)?.0.remove("memo"),
        };
        tables.commit()?;
        self.lock = Some((lock, lock_path));
        Ok(answer)
    }

    fn write(&mut self, write: &Write) -> Result<Written, Fault> {
        // Also afterwards: the file may go while it is written.
        let written = self.check_in_place().and_then(|()| self.commit(write));
        let written = self.check_in_place().and(written);
        if write.then == Then::Release {
            self.lock = None;
            // Closing writes to the disk too, so it belongs inside this step's timeout.
            self.file.close();
        }
        written
    }

    fn commit(&mut self, write: &Write) -> Result<Written, Fault> {
        let (scope, id) = (&self.scope, self.scope.id());
        let mut tables = self.file.begin("FULL")?;
        if tables
            .scope(scope)?
            .is_none_or(|row| row.owner != write.token)
        {
            return Err(Error::LeaseLost.into());
        }
        tables.change_records(&id, &write.changes)?;
        if let Some(beat) = write.beat {
            tables.set_scope(scope, &ScopeRow::new(scope, write.token.clone(), beat))?;
        }
        if let Some(((family, variant), note)) = scope.family().zip(write.note.as_deref()) {
            tables.set_extra(family, Extra::Note, variant, Some(note))?;
        }
        if !write.entries.is_empty() {
            append(&mut tables, scope, write)?;
        }
        let controls = tables.extras(&id, Extra::Control)?;
        tables.commit()?;
        Ok(Written {
            held: true,
            controls,
        })
    }

    fn control(&mut self, key: &str, json: Option<&str>) -> Result<(), Fault> {
        self.follow_the_path();
        let mut tables = self.file.begin("FULL")?;
        tables.scope(&self.scope)?;
        if !tables.is_current() {
            return Err(Fault::Outdated);
        }
        tables.set_extra(&self.scope.id(), Extra::Control, key, json)?;
        tables.commit()?;
        // If this fails, the holder still learns before it starts anything.
        let _ = file::lock_path(&self.file.path, &self.scope.id())
            .and_then(|lock| watcher::wake(&lock));
        Ok(())
    }

    /// With its lock or its file gone, a holder excludes nobody and records nothing.
    fn check_in_place(&self) -> Result<(), Fault> {
        let lock_is_in_place = |(lock, path): &(FileLock, PathBuf)| {
            identity(path.metadata()) == identity(lock.file().metadata())
        };
        if self.file.is_in_place() && self.lock.as_ref().is_none_or(lock_is_in_place) {
            Ok(())
        } else {
            Err(Error::Removed(self.file.path.clone()).into())
        }
    }

    /// Whoever holds no lease goes on with the file that is there now.
    fn follow_the_path(&mut self) {
        if self.lock.is_none() && !self.file.is_in_place() {
            self.file.close();
        }
    }
}

fn append(tables: &mut Tables<'_>, scope: &Scope, write: &Write) -> Result<(), Fault> {
    let id = scope.id();
    let bytes = tables.extras(&id, Extra::History)?.get("bytes")?;
    let history = History::of(tables, scope).ok_or(Fault::ReadOnly)?;
    let bytes = history.append(&write.entries, &write.aging, bytes.unwrap_or(0))?;
    tables.set_extra(&id, Extra::History, "bytes", Some(&bytes.to_string()))?;
    tables.set_extra(&id, Extra::History, "memo", Some(&write.aging.memo))
}
