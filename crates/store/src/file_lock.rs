//! A lock that the kernel takes back however its process ends.

use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;

use crate::create_private_file;

/// An exclusive lock on a file, given back on drop.
#[derive(Debug)]
pub struct FileLock(File);

impl FileLock {
    /// Locks the file at `path`, creating it if need be. `None` if someone else has it.
    ///
    /// # Errors
    /// When the file cannot be created, opened or locked.
    pub fn try_take(path: &Path) -> io::Result<Option<Self>> {
        create_private_file(path)?;
        let file = File::options().write(true).open(path)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    /// The locked file, open for writing.
    pub fn file(&self) -> &File {
        &self.0
    }
}

impl Drop for FileLock {
    fn drop(&mut self) {
        // Closing is not enough: a child that is being started shares the file until its `exec`.
        let _ = self.0.unlock();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_excludes_others_until_dropped_even_if_a_child_shares_the_file() {
        let folder = tempfile::tempdir().unwrap();
        let take = || FileLock::try_take(&folder.path().join("lock")).unwrap();
        let lock = take().unwrap();
        let _as_in_a_child = lock.file().try_clone().unwrap();
        assert!(take().is_none());
        drop(lock);
        assert!(take().is_some());
    }
}
