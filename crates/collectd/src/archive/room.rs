//! Stopping short of the disk's last blocks.
//!
//! A commit goes to the log, and is copied to the database later. If the log takes the space that
//! this copy needs, it can never be emptied, and then not even pruning can be committed.

use std::{fs, io};

use rusqlite::Connection;

use super::Cause;

/// Left free, for pruning.
const RESERVE: u64 = 256 << 10;

/// Fails unless `incoming` bytes fit in the log, and then the whole log in the database.
pub(super) fn ensure(db: &Connection, incoming: u64) -> Result<(), Cause> {
    let path = db.path().unwrap_or_default();
    // Where the disk cannot be asked, the write itself gives the answer.
    let fits = || fits(path, incoming).unwrap_or(true);
    if !fits() {
        db.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")?;
        return fits().then_some(()).ok_or(Cause::Full);
    }
    Ok(())
}

fn fits(path: &str, incoming: u64) -> io::Result<bool> {
    let (disk, log) = (
        rustix::fs::statvfs(path)?,
        fs::metadata(format!("{path}-wal"))?.len(),
    );
    let free = if rustix::process::geteuid().is_root() {
        disk.f_bfree
    } else {
        disk.f_bavail
    };
    // Some network file systems report no size at all.
    Ok(disk.f_blocks == 0 || log + 2 * incoming + RESERVE <= free.saturating_mul(disk.f_frsize))
}
