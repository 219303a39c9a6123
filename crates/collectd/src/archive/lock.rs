//! One writer for each database, and how other commands find it.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use timewindow_store::{FileLock, create_private_file};

use super::{Error, beside};

/// The right to write a database. The kernel takes it back however the process ends.
#[derive(Debug)]
pub(crate) struct Lock {
    held: FileLock,
    data: PathBuf,
}

/// What the holder of a [`Lock`] says of itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "holder", rename_all = "snake_case")]
pub(crate) enum Holder {
    /// It has said nothing yet.
    Starting,
    /// `collectd now`, collecting by itself.
    Command {
        pid: u32,
    },
    Daemon {
        pid: u32,
        address: SocketAddr,
    },
}

impl Lock {
    /// How long to wait before asking again for a lock that is held.
    pub(crate) const RETRY: Duration = Duration::from_millis(20);

    /// Takes the lock on `data`, creating that file if need be, or says who has it.
    pub(crate) fn take(data: &Path) -> Result<Result<Self, Holder>, Error> {
        let take = || {
            create_private_file(data)?;
            let path = beside(data, "lock");
            let Some(held) = FileLock::try_take(&path)? else {
                return announced(&path).map(Err);
            };
            held.file().set_len(0)?;
            io::Result::Ok(Ok(Self {
                held,
                data: data.to_owned(),
            }))
        };
        take().map_err(|error| Error::at(data, error))
    }

    /// Who has the lock on `data`, if anyone. Creates nothing.
    pub(crate) fn holder(data: &Path) -> Result<Option<Holder>, Error> {
        let path = beside(data, "lock");
        match File::open(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            file => file.and_then(|file| match file.try_lock_shared() {
                Ok(()) => file.unlock().map(|()| None),
                Err(TryLockError::WouldBlock) => announced(&path).map(Some),
                Err(TryLockError::Error(error)) => Err(error),
            }),
        }
        .map_err(|error| Error::at(&path, error))
    }

    /// Whether `holder` lets `data` go soon, as a daemon does once it has stopped listening.
    pub(crate) async fn is_given_up(data: &Path, holder: Holder) -> Result<bool, Error> {
        const PATIENCE: Duration = Duration::from_secs(10);
        let began = Instant::now();
        while Self::holder(data)? == Some(holder) {
            if PATIENCE < began.elapsed() {
                return Ok(false);
            }
            tokio::time::sleep(Self::RETRY).await;
        }
        Ok(true)
    }

    /// Says who holds this lock. Call it once.
    pub(crate) fn announce(&self, holder: Holder) -> Result<(), Error> {
        serde_json::to_vec(&holder)
            .map_err(io::Error::from)
            .and_then(|note| self.held.file().write_all_at(&note, 0))
            .map_err(|error| Error::at(&self.data, error))
    }

    pub(super) fn data(&self) -> &Path {
        &self.data
    }
}

/// What the holder of the lock file at `path` has written there.
fn announced(path: &Path) -> io::Result<Holder> {
    Ok(serde_json::from_slice(&fs::read(path)?).unwrap_or(Holder::Starting))
}
