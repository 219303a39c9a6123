//! One writer for each file, and a note by which others find it.

use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use timewindow_store::{FileLock, create_private_file};

use crate::error::{Cause, Error};
use crate::file;

/// The right to write an archive. The kernel takes it back however the process ends.
#[derive(Debug)]
pub struct Lock {
    held: FileLock,
    pub(crate) data: PathBuf,
}

/// The file beside the archive `data` whose name ends in `suffix`.
pub fn beside(data: &Path, suffix: &str) -> PathBuf {
    // Through a link, so that two names for one archive share one lock.
    data.canonicalize()
        .unwrap_or_else(|_| data.to_owned())
        .with_added_extension(suffix)
}

impl Lock {
    /// Takes the lock on `data`, and creates that archive if need be. If someone else has the lock,
    /// gives their note instead.
    ///
    /// # Errors
    /// When the file cannot be made, or is damaged, newer or not an archive.
    pub fn take(data: &Path) -> Result<Result<Self, String>, Error> {
        let take = || {
            let path = beside(data, "lock");
            let Some(held) = FileLock::try_take(&path)? else {
                return Ok(Err(fs::read_to_string(path)?));
            };
            // The lock's file is empty only until the archive has its tables.
            if !data.try_exists()? {
                held.file().set_len(0)?;
                create_private_file(data)?;
            } else if is_empty(data) && !is_empty(&path) {
                return Err(Cause::Emptied);
            }
            file::connect_to_write(data)?;
            held.file().write_all_at(b" ", 0)?;
            held.file().set_len(1)?;
            let data = data.to_owned();
            Ok(Ok(Self { held, data }))
        };
        take().map_err(|cause| Error::at(data, cause))
    }

    /// The note of whoever has the lock on `data`, which is blank at first. Creates nothing.
    ///
    /// # Errors
    /// When the lock's file cannot be read.
    pub fn holder(data: &Path) -> Result<Option<String>, Error> {
        let path = beside(data, "lock");
        match File::open(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            file => file.and_then(|file| match file.try_lock_shared() {
                Ok(()) => file.unlock().map(|()| None),
                Err(TryLockError::WouldBlock) => fs::read_to_string(&path).map(Some),
                Err(TryLockError::Error(error)) => Err(error),
            }),
        }
        .map_err(|error| Error::at(&path, error))
    }

    /// Says who holds this lock. Call it once.
    ///
    /// # Errors
    /// When the lock's file cannot be written.
    pub fn announce(&self, note: &str) -> Result<(), Error> {
        let written = self.held.file().write_all_at(note.as_bytes(), 0);
        written.map_err(|error| Error::at(&self.data, error))
    }
}

/// Whether a writer has begun on `data`, and may not have given it its tables yet.
pub(crate) fn may_be_new(data: &Path) -> bool {
    is_empty(&beside(data, "lock"))
}

fn is_empty(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.len() == 0)
}
