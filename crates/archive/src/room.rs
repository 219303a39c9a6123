//! Stopping short of the disk's last blocks.
//!
//! A commit goes to the log, and is copied to the database later. If the log takes the space that
//! this copy needs, it can never be emptied, and then not even pruning can be committed.

use std::path::Path;

use rusqlite::Connection;

/// Snapshots leave this much free, for pruning and for the records that count their loss.
pub(crate) const RESERVE: u64 = 256 << 10;

/// How many bytes fit in the log, and then the whole log in the database, with `spare` bytes left.
/// `None` if not even those are. It empties the log if that is what keeps `wanted` bytes out.
pub(crate) fn left(db: &Connection, wanted: u64, spare: u64) -> rusqlite::Result<Option<u64>> {
    let path = Path::new(db.path().unwrap_or_default());
    // Where the disk cannot be asked, the write itself gives the answer.
    let left = || Some((free(path).unwrap_or(u64::MAX)).checked_sub(log_bytes(path) + spare)? / 2);
    if let enough @ Some(bytes) = left()
        && wanted <= bytes
    {
        return Ok(enough);
    }
    db.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")?;
    Ok(left())
}

pub(crate) fn is_full(path: &Path) -> bool {
    free(path).is_some_and(|free| free < RESERVE)
}

/// The length of the log of the database at `path`.
pub(crate) fn log_bytes(path: &Path) -> u64 {
    let mut log = path.as_os_str().to_owned();
    log.push("-wal");
    Path::new(&log).metadata().map_or(0, |log| log.len())
}

fn free(path: &Path) -> Option<u64> {
    let disk = rustix::fs::statvfs(path).ok()?;
    let blocks = if rustix::process::geteuid().is_root() {
        disk.f_bfree
    } else {
        disk.f_bavail
    };
    // Some network file systems report no size at all.
    (disk.f_blocks != 0).then(|| blocks.saturating_mul(disk.f_frsize))
}
