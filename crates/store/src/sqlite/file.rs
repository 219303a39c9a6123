//! Opening the file, and telling a new one from one that was emptied, cut or swapped.
//!
//! It keeps a write-ahead log, because a tick waits for a commit before each batch of calls: that
//! takes one sync, where a rollback journal takes five. Closing folds the log back in, so between
//! ticks the file is whole by itself.

use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use rusqlite::TransactionBehavior::Immediate;
use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags};
use url::Url;
use uuid::Uuid;

use super::fault::Fault;
use super::tables::{self, FORMAT, Tables};
use crate::{FileLock, create_private_file};

/// An empty file beside the database, there from the moment that it has tables. Without it, an
/// empty database is one that is being created; with it, one that has lost its contents.
const CREATED: &str = "-created";

const LOG: &str = "-wal";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    Read,
    Write,
}

pub(super) struct File {
    pub(super) path: PathBuf,
    access: Access,
    timeout: Duration,
    open: Option<Open>,
}

struct Open {
    connection: Connection,
    identity: Option<(u64, u64)>,
    /// Its upgrade had to wait, so the next step opens it again.
    is_outdated: bool,
    /// Setting this makes SQLite prepare every statement again, so it is set only when it changes.
    synchronous: &'static str,
    /// For [`Tables::check`].
    checked: Option<i64>,
}

impl File {
    pub(super) fn new(path: &Path, access: Access, timeout: Duration) -> Self {
        Self {
            path: path.to_owned(),
            access,
            timeout,
            open: None,
        }
    }

    /// A writer creates the file and brings it to the current format.
    pub(super) fn connect(&mut self) -> Result<&mut Connection, Fault> {
        Ok(&mut self.opened()?.connection)
    }

    pub(super) fn close(&mut self) {
        if !self.is_in_place()
            && let Some(Open { connection, .. }) = &self.open
        {
            // A log that is left behind would be played into the file that took this one's place.
            let _ = connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)");
        }
        self.open = None;
    }

    /// Whether the path still leads to the file that is open, and that was not emptied.
    pub(super) fn is_in_place(&self) -> bool {
        self.open.as_ref().is_none_or(|open| {
            let found = self.path.metadata();
            found.as_ref().is_ok_and(|file| file.len() != 0) && identity(found) == open.identity
        })
    }

    /// Starts a write, whose commit is as durable as SQLite's `synchronous` setting of that name.
    pub(super) fn begin(&mut self, synchronous: &'static str) -> Result<Tables<'_>, Fault> {
        if self.access == Access::Read {
            return Err(Fault::ReadOnly);
        }
        let open = self.opened()?;
        if open.synchronous != synchronous {
            (open.connection).pragma_update(None, "synchronous", synchronous)?;
            open.synchronous = synchronous;
        }
        let transaction = open.connection.transaction_with_behavior(Immediate)?;
        Tables::check(transaction, &mut open.checked)
    }

    /// Runs `read` in one transaction. State that was never written gives the default.
    pub(super) fn read<T: Default>(
        &mut self,
        read: impl Fn(&Tables<'_>) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let path = self.path.clone();
        let read = |connection: &mut Connection| match format(connection, &path)? {
            0 => Ok(T::default()),
            _ => read(&Tables::check(connection.transaction()?, &mut None)?),
        };
        if self.access == Access::Write {
            return read(self.connect()?);
        }
        if !self.path.try_exists()? {
            return Ok(T::default());
        }
        // Opened as usual, even a reader creates the log's files. With no log it can do without.
        if let Some(before) = at_rest(&self.path) {
            let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
            let mut unlocked =
                Connection::open_with_flags(format!("{}?immutable=1", before.0), flags)?;
            let found = check_length(&self.path).and_then(|()| read(&mut unlocked));
            if at_rest(&self.path) == Some(before) {
                return found;
            }
        }
        read(&mut self.open()?)
    }

    fn opened(&mut self) -> Result<&mut Open, Fault> {
        let open = match self.open.take().filter(|open| !open.is_outdated) {
            Some(open) => open,
            None => {
                let connection = self.open()?;
                Open {
                    is_outdated: format(&connection, &self.path)? < FORMAT,
                    connection,
                    identity: identity(self.path.metadata()),
                    synchronous: "",
                    checked: None,
                }
            }
        };
        Ok(self.open.insert(open))
    }

    fn open(&self) -> Result<Connection, Fault> {
        if self.access == Access::Write && !self.path.try_exists()? {
            // Whoever removed the database wants a fresh start.
            let _ = fs::remove_file(beside(&self.path, CREATED));
            create_private_file(&self.path)?;
        }
        check_length(&self.path)?;
        // Even a reader must be able to roll back what a killed writer left half done.
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let mut connection = Connection::open_with_flags(&self.path, flags)?;
        connection.busy_timeout(self.timeout.min(Duration::from_secs(3600)))?;
        connection.set_prepared_statement_cache_capacity(32);
        // Or SQLite plans a cached statement again for each new value that is bound to it.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
        if self.access == Access::Write {
            let found = format(&connection, &self.path)?;
            keep_a_log(&connection, self.timeout)?;
            // A log that is written over syncs in half the time of one that grows.
            connection.pragma_update(None, "wal_autocheckpoint", 200)?;
            // A deleted record may have held a secret.
            connection.pragma_update(None, "secure_delete", "FAST")?;
            if found < FORMAT {
                let sql = connection.transaction_with_behavior(Immediate)?;
                // A holder of format 1 would go on writing, and its rows would look like damage.
                if found == 0 || !has_a_holder(&sql, &self.path)? {
                    tables::upgrade(sql)?;
                }
            }
            create_private_file(&beside(&self.path, CREATED))?;
        }
        Ok(connection)
    }
}

impl Drop for File {
    fn drop(&mut self) {
        self.close();
    }
}

/// Whether any scope's lease is held. None can be taken during the write that `sql` is in.
fn has_a_holder(sql: &Connection, database: &Path) -> Result<bool, Fault> {
    let mut scopes = sql.prepare("SELECT scope FROM scopes")?;
    for id in scopes.query_map([], |row| row.get::<_, String>(0))? {
        if FileLock::try_take(&lock_path(database, &id?)?)?.is_none() {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Where a scope's lock is. Canonical, so that two links to one database share it.
pub(super) fn lock_path(database: &Path, scope: &str) -> io::Result<PathBuf> {
    let name = Uuid::new_v5(&Uuid::nil(), scope.as_bytes()).simple();
    Ok(beside(&database.canonicalize()?, &format!("-{name}.lock")))
}

pub(crate) fn identity(file: io::Result<Metadata>) -> Option<(u64, u64)> {
    file.ok().map(|file| (file.dev(), file.ino()))
}

fn beside(database: &Path, suffix: &str) -> PathBuf {
    let mut path = database
        .canonicalize()
        .unwrap_or_else(|_| database.to_owned());
    path.as_mut_os_string().push(suffix);
    path
}

/// The file's format: 0 if it is new.
fn format(connection: &Connection, path: &Path) -> Result<u32, Fault> {
    let look = || tables::format(&connection.unchecked_transaction()?);
    let found = look()?;
    if found != 0 || !beside(path, CREATED).exists() {
        return Ok(found);
    }
    // Another tick may have created it between those two looks.
    match look()? {
        0 => Err(Fault::Damaged("it was emptied")),
        found => Ok(found),
    }
}

/// SQLite fills a last page that was cut short with zeros. Beside a log, that page may be one
/// that is still being written.
fn check_length(path: &Path) -> Result<(), Fault> {
    const PAGE: u64 = 4096;
    let is_cut = || path.metadata().is_ok_and(|file| file.len() % PAGE != 0);
    let has_log = || beside(path, LOG).metadata().is_ok_and(|log| log.len() != 0);
    if is_cut() && !has_log() && is_cut() {
        return Err(Fault::Damaged("it was cut short, or is not a database"));
    }
    Ok(())
}

/// The file's address and when it last changed, unless it has a log, and so may be changing.
fn at_rest(path: &Path) -> Option<(Url, SystemTime)> {
    if beside(path, LOG).exists() {
        return None;
    }
    let address = Url::from_file_path(path.canonicalize().ok()?).ok()?;
    Some((address, path.metadata().ok()?.modified().ok()?))
}

/// When two processes switch a new file at once, SQLite refuses one without waiting.
pub(crate) fn keep_a_log(connection: &Connection, timeout: Duration) -> rusqlite::Result<()> {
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
