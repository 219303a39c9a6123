//! What can go wrong, named by its cause.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use rusqlite::ErrorCode;
use rustix::process::{Resource, getrlimit};

use crate::room;

/// Why the archive could not be used. It is text, because one failed commit goes to many callers.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}: {cause}", path.display())]
pub struct Error {
    path: PathBuf,
    cause: String,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Cause {
    #[error("{0}")]
    Sqlite(#[from] rusqlite::Error),
    #[error("{0}")]
    Io(#[from] io::Error),
    #[error("a source's record is damaged: {0}")]
    Record(#[from] serde_json::Error),
    #[error("snapshot {0} is damaged: {1}")]
    Snapshot(i64, Box<Self>),
    #[error("it is damaged where snapshots {0} to {1} would be")]
    Stretch(i64, i64),
    #[error("it is damaged or cut short; export what is left of it, and move it away")]
    Damaged,
    #[error("it has been emptied; restore it, or remove it to start afresh")]
    Emptied,
    #[error("{0} of its snapshots are missing from the export: pruned meanwhile, or damaged")]
    Missing(u64),
    #[error("it has the newer format {0}, so it was left untouched; upgrade this program")]
    Newer(u32),
    #[error("it is some other database, so it was left untouched; choose a new file")]
    Foreign,
    #[error("it is not a file of snapshots")]
    NoExtract,
    #[error("it is damaged or cut short, and fails its checksum; get another copy")]
    Altered,
    #[error("it exists already, so it was left untouched; choose a new file")]
    Exists,
    #[error("a snapshot in such a file has at most {} MiB of data", .0 >> 20)]
    TooLarge(usize),
    #[error("the disk is full; free some space, or lower the limit on this file's size")]
    Full,
    #[error("it cannot grow past this process's limit on file size, {0} bytes; raise `ulimit -f`")]
    FileSizeLimit(u64),
    #[error("it was emptied, removed or replaced while open; restart this program")]
    Gone,
    #[error("its writer has stopped")]
    Stopped,
}

impl Error {
    pub(crate) fn at(path: &Path, cause: impl Into<Cause>) -> Self {
        Self {
            path: path.to_owned(),
            cause: cause.into().diagnosed(path).to_string(),
        }
    }
}

impl Cause {
    /// SQLite calls most failures to write a "disk I/O error", and keeps the system's reason.
    fn diagnosed(self, path: &Path) -> Self {
        let (code, kind) = match &self {
            Self::Sqlite(error) => (error.sqlite_error_code(), None),
            Self::Io(error) => (None, Some(error.kind())),
            _ => return self,
        };
        match (code, kind) {
            (Some(ErrorCode::DatabaseCorrupt), _) => Self::Damaged,
            (Some(ErrorCode::DiskFull), _) | (_, Some(ErrorKind::StorageFull)) => Self::Full,
            (Some(ErrorCode::SystemIoFailure | ErrorCode::CannotOpen), _)
                if room::is_full(path) =>
            {
                Self::Full
            }
            (Some(ErrorCode::SystemIoFailure), _) | (_, Some(ErrorKind::FileTooLarge)) => {
                let limit = getrlimit(Resource::Fsize).current;
                limit.map_or(self, Self::FileSizeLimit)
            }
            _ => self,
        }
    }
}
