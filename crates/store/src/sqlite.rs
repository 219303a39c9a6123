//! State in a SQLite file. The lease is a file lock beside it, so it ends with its process.
//!
//! It keeps a write-ahead log, because a tick waits for a commit before each batch of calls: that
//! takes one sync, where a rollback journal takes five. Closing folds the log back in, so between
//! ticks the file is whole by itself.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use jiff::Timestamp;
use rusqlite::TransactionBehavior::Immediate;
use rusqlite::{Connection, ErrorCode, OpenFlags, OptionalExtension, Transaction, params};
use tokio::sync::Mutex;
use url::Url;
use uuid::Uuid;

use crate::backend::{Answer, Bid, Standing, Then, Write};
use crate::error::bounded;
use crate::{Error, FileLock, Records, Scope, Snapshot, create_private_file};

const APPLICATION_ID: u32 = u32::from_be_bytes(*b"twst");
const FORMAT: u32 = 1;
const TABLES: &str = "
    CREATE TABLE scopes (
        scope      TEXT PRIMARY KEY,
        format     INTEGER NOT NULL,
        heartbeat  TEXT NOT NULL,
        owner      TEXT,
        overdue_at TEXT
    ) STRICT, WITHOUT ROWID;
    CREATE TABLE records (
        scope TEXT,
        key   TEXT,
        value TEXT NOT NULL,
        PRIMARY KEY (scope, key)
    ) STRICT, WITHOUT ROWID;";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    Write,
}

pub(crate) struct Sqlite {
    /// A fair lock: steps reach the file in the order in which they were asked for.
    database: Arc<Mutex<Database>>,
    access: Access,
    timeout: Duration,
}

impl Sqlite {
    pub(crate) fn new(path: &Path, scope: Scope, timeout: Duration, access: Access) -> Self {
        let database = Database {
            path: path.to_owned(),
            scope,
            timeout,
            access,
            connection: None,
            lock: None,
        };
        Self {
            database: Arc::new(Mutex::new(database)),
            access,
            timeout,
        }
    }

    pub(crate) async fn connect(&self) -> Result<(), Error> {
        match self.access {
            Access::Read => Ok(()),
            Access::Write => self.step(|database| database.connection().map(drop)).await,
        }
    }

    pub(crate) async fn acquire(&self, bid: Bid) -> Result<Answer, Error> {
        self.step(move |database| database.acquire(&bid)).await
    }

    pub(crate) async fn read(&self) -> Result<Snapshot, Error> {
        self.step(Database::read).await
    }

    pub(crate) async fn write(&self, write: Write) -> Result<Standing, Error> {
        self.step(move |database| database.write(&write)).await
    }

    /// Runs `step` off the runtime's thread, so that a hung disk cannot outlast the timeout.
    async fn step<T: Send + 'static>(
        &self,
        step: impl FnOnce(&mut Database) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T, Error> {
        bounded(self.timeout, async {
            let mut database = Arc::clone(&self.database).lock_owned().await;
            let run = move || {
                step(&mut database).map_err(|fault| match fault {
                    Fault::Store(error) => error,
                    other => Error::failed(format_args!("{}: {other}", database.path.display())),
                })
            };
            tokio::task::spawn_blocking(run)
                .await
                .map_err(Error::failed)?
        })
        .await
    }
}

#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error(transparent)]
    Store(#[from] Error),
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("this database belongs to another program; give the state a file of its own")]
    Foreign,
    #[error("the state is open only for reading")]
    ReadOnly,
}

struct Database {
    path: PathBuf,
    scope: Scope,
    timeout: Duration,
    access: Access,
    connection: Option<Connection>,
    lock: Option<FileLock>,
}

struct ScopeRow {
    format: u32,
    heartbeat: Timestamp,
    owner: Option<String>,
    overdue_at: Option<Timestamp>,
}

impl Database {
    /// `None` when only reading, and nothing was ever written.
    fn connection(&mut self) -> Result<Option<&mut Connection>, Fault> {
        if self.connection.is_none() {
            match self.access {
                Access::Write => create_private_file(&self.path)?,
                Access::Read if !self.path.try_exists()? => return Ok(None),
                Access::Read => {}
            }
            // Even a reader must be able to roll back what a killed writer left half done.
            let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
            let connection = Connection::open_with_flags(&self.path, flags)?;
            connection.busy_timeout(self.timeout.min(Duration::from_secs(3600)))?;
            has_tables(&connection)?;
            if self.access == Access::Write {
                keep_a_log(&connection, self.timeout)?;
            }
            self.connection = Some(connection);
        }
        Ok(self.connection.as_mut())
    }

    /// Starts a write, whose commit is as durable as SQLite's `synchronous` setting of that name.
    fn begin(&mut self, synchronous: &str) -> Result<Transaction<'_>, Fault> {
        let writable = self.access == Access::Write;
        let connection = self
            .connection()?
            .filter(|_| writable)
            .ok_or(Fault::ReadOnly)?;
        connection.pragma_update(None, "synchronous", synchronous)?;
        Ok(connection.transaction_with_behavior(Immediate)?)
    }

    fn acquire(&mut self, bid: &Bid) -> Result<Answer, Fault> {
        let (scope, path) = (self.scope.clone(), self.path.clone());
        // A lease does not outlive a power cut, and the holder's first write syncs the heartbeat.
        let transaction = self.begin("NORMAL")?;
        if !has_tables(&transaction)? {
            transaction.execute_batch(TABLES)?;
            transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
            transaction.pragma_update(None, "user_version", FORMAT)?;
        }
        let before = scope_row(&transaction, &scope)?;
        // Taken inside the transaction, so whoever finds it taken reads its holder's row.
        let lock = try_lock(&path, &scope)?;
        let answer = if lock.is_some() {
            let overdue_at = bid
                .worst_case
                .and_then(|worst| bid.now.checked_add(worst).ok());
            transaction.execute(
                "REPLACE INTO scopes VALUES (?, ?, ?, ?, ?)",
                params![scope.id, scope.format, bid.now, bid.token, overdue_at],
            )?;
            Answer::Won {
                previous_heartbeat: before.map(|row| row.heartbeat),
            }
        } else {
            transaction.execute(
                "UPDATE scopes SET heartbeat = ? WHERE scope = ?",
                params![bid.now, scope.id],
            )?;
            match before {
                Some(ScopeRow {
                    owner: Some(token),
                    overdue_at,
                    ..
                }) => Answer::Held {
                    token,
                    overdue: overdue_at.is_some_and(|at| at < bid.now),
                },
                // The file was replaced under its holder, which can record nothing more.
                _ => Answer::Held {
                    token: "- an unknown process".to_owned(),
                    overdue: true,
                },
            }
        };
        transaction.commit()?;
        if lock.is_some() {
            self.lock = lock;
        }
        Ok(answer)
    }

    fn read(&mut self) -> Result<Snapshot, Fault> {
        let scope = self.scope.clone();
        // Opened as usual, even a reader creates the log's files. With no log it can do without.
        if self.access == Access::Read
            && let Some(before) = at_rest(&self.path)
        {
            let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
            let mut unlocked =
                Connection::open_with_flags(format!("{}?immutable=1", before.0), flags)?;
            let found = snapshot(&mut unlocked, &scope);
            if at_rest(&self.path) == Some(before) {
                return found;
            }
        }
        self.connection()?.map_or_else(
            || Ok(Snapshot::default()),
            |connection| snapshot(connection, &scope),
        )
    }

    fn write(&mut self, write: &Write) -> Result<Standing, Fault> {
        let scope = self.scope.clone();
        // Dropped on return: after the commit, and also if that fails.
        let _released = self.lock.take_if(|_| write.then == Then::Release);
        let transaction = self.begin("FULL")?;
        let owner = scope_row(&transaction, &scope)?.and_then(|row| row.owner);
        if owner.as_ref() != Some(&write.token) {
            return Err(Error::LeaseLost.into());
        }
        for (key, json) in &write.changes {
            match json {
                Some(json) => transaction
                    .prepare_cached("REPLACE INTO records VALUES (?, ?, ?)")?
                    .execute([&scope.id, key, json])?,
                None => transaction
                    .prepare_cached("DELETE FROM records WHERE scope = ? AND key = ?")?
                    .execute([&scope.id, key])?,
            };
        }
        transaction.commit()?;
        if write.then == Then::Release {
            // Closing writes to the disk too, so it belongs inside this step's timeout.
            self.connection = None;
        }
        Ok(Standing::Held)
    }
}

/// The file's address and when it last changed, unless it has a log, and so may be changing.
fn at_rest(path: &Path) -> Option<(Url, SystemTime)> {
    let path = path.canonicalize().ok()?;
    let mut log = path.clone().into_os_string();
    log.push("-wal");
    if Path::new(&log).exists() {
        return None;
    }
    Some((
        Url::from_file_path(&path).ok()?,
        path.metadata().ok()?.modified().ok()?,
    ))
}

fn snapshot(connection: &mut Connection, scope: &Scope) -> Result<Snapshot, Fault> {
    let transaction = connection.transaction()?;
    if !has_tables(&transaction)? {
        return Ok(Snapshot::default());
    }
    let heartbeat = scope_row(&transaction, scope)?.map(|row| row.heartbeat);
    let records = transaction
        .prepare("SELECT key, value FROM records WHERE scope = ?")?
        .query_map([&scope.id], |row| Ok((row.get(0)?, row.get(1)?)))?
        .collect::<Result<_, _>>()?;
    Ok(Snapshot {
        records: Records(records),
        heartbeat,
        published: Vec::new(),
    })
}

/// When two processes switch a new file at once, SQLite refuses one without waiting.
fn keep_a_log(connection: &Connection, timeout: Duration) -> rusqlite::Result<()> {
    let began = Instant::now();
    loop {
        match connection.pragma_update(None, "journal_mode", "WAL") {
            Err(error)
                if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
                    && began.elapsed() < timeout =>
            {
                std::thread::sleep(Duration::from_millis(1));
            }
            outcome => return outcome,
        }
    }
}

/// False for an empty database. Refuses another program's, and a newer format.
fn has_tables(connection: &Connection) -> Result<bool, Fault> {
    let (application, format, changes): (i64, u32, i64) = connection
        .prepare_cached(
            "SELECT * FROM pragma_application_id, pragma_user_version, pragma_schema_version",
        )?
        .query_one([], |row| row.try_into())?;
    if application == i64::from(APPLICATION_ID) {
        Error::check_format(format, FORMAT)?;
        Ok(true)
    } else if (application, changes) == (0, 0) {
        Ok(false)
    } else {
        Err(Fault::Foreign)
    }
}

fn scope_row(connection: &Connection, scope: &Scope) -> Result<Option<ScopeRow>, Fault> {
    let row = connection
        .prepare_cached("SELECT format, heartbeat, owner, overdue_at FROM scopes WHERE scope = ?")?
        .query_one([&scope.id], |row| {
            let (format, heartbeat, owner, overdue_at) = row.try_into()?;
            Ok(ScopeRow {
                format,
                heartbeat,
                owner,
                overdue_at,
            })
        })
        .optional()?;
    Error::check_format(row.as_ref().map_or(0, |row| row.format), scope.format)?;
    Ok(row)
}

/// The scope's lock, unless another process has it.
fn try_lock(database: &Path, scope: &Scope) -> Result<Option<FileLock>, Fault> {
    // Canonical, so that two links to one database share a lock.
    let mut path = database.canonicalize()?.into_os_string();
    path.push(format!(
        "-{}.lock",
        Uuid::new_v5(&Uuid::nil(), scope.id.as_bytes()).simple()
    ));
    Ok(FileLock::try_take(path.as_ref())?)
}
