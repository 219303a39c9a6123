//! What goes wrong with a file, and how to say so.

use std::path::Path;

use rusqlite::ErrorCode;
use rustix::process::{Resource, getrlimit};

use crate::Error;

#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error(transparent)]
    Store(#[from] Error),
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("{0}")]
    Damaged(&'static str),
    #[error("this database belongs to another program; give the state a file of its own")]
    Foreign,
    #[error("the state is open only for reading")]
    ReadOnly,
    #[error("an older version is at work on this file; it is upgraded once that has ended")]
    Outdated,
}

impl Fault {
    /// The error for this fault in the file at `path`.
    pub(super) fn at(self, path: &Path) -> Error {
        use ErrorCode::*;
        let damaged = |cause: String| Error::DamagedFile {
            path: path.to_owned(),
            cause,
        };
        let cause = match self {
            Self::Store(error) => return error,
            Self::Damaged(cause) => return damaged(cause.to_owned()),
            Self::Sqlite(error) => match error.sqlite_error_code() {
                // Our statements are sound, so a missing column or a wrong type is in the file.
                None | Some(DatabaseCorrupt | NotADatabase | Unknown | ConstraintViolation) => {
                    return damaged(error.to_string());
                }
                Some(SystemIoFailure | DiskFull | CannotOpen) => match lack_of_room(path) {
                    Some(lack) => format!("{error}: {lack}"),
                    None => error.to_string(),
                },
                Some(_) => error.to_string(),
            },
            other => other.to_string(),
        };
        Error::failed(format_args!("{}: {cause}", path.display()))
    }
}

/// SQLite keeps the system's error to itself, so the usual two are looked for.
fn lack_of_room(path: &Path) -> Option<String> {
    const NEARLY_NOTHING: u64 = 1 << 20;
    let disk = rustix::fs::statvfs(path).ok()?;
    let out_of_files = disk.f_files != 0 && disk.f_favail == 0;
    if out_of_files || disk.f_bavail.saturating_mul(disk.f_frsize) < NEARLY_NOTHING {
        return Some("the disk is full; make room on it".to_owned());
    }
    let limit = getrlimit(Resource::Fsize).current?;
    Some(format!(
        "the file size limit is {limit} bytes; raise `ulimit -f`"
    ))
}
