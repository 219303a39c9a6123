//! How much work fits under this process's limit on open files.
//!
//! The limit is not raised: children would inherit it, and some programs break under a high one.

use std::io;
use std::sync::LazyLock;

use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};
use tokio::sync::{Semaphore, SemaphorePermit};

/// How many children or connections can be open at once: at least one.
pub fn capacity() -> usize {
    /// A child takes two pipes, and a handle to wait on.
    const EACH: usize = 3;
    static CAPACITY: LazyLock<usize> = LazyLock::new(|| {
        let limit = getrlimit(Resource::Nofile).current;
        let limit = limit
            .and_then(|limit| u32::try_from(limit).ok())
            .unwrap_or(u32::MAX) as usize;
        let open = std::fs::read_dir("/dev/fd").map_or(0, Iterator::count);
        // For the program's own files and clients, and for the moment of starting a child.
        let spare = 32 + limit / 8;
        (limit.saturating_sub(open + spare) / EACH).clamp(1, Semaphore::MAX_PERMITS)
    });
    *CAPACITY
}

/// Waits in turn for a share of the [`capacity`], which is held until the result is dropped.
pub async fn wait() -> Option<SemaphorePermit<'static>> {
    static SHARES: LazyLock<Semaphore> = LazyLock::new(|| Semaphore::new(capacity()));
    SHARES.acquire().await.ok()
}

/// Whether a start failed only because files or processes have run out for now.
pub(crate) fn is_lacking(error: &io::Error) -> bool {
    matches!(
        Errno::from_io_error(error),
        Some(Errno::MFILE | Errno::NFILE | Errno::AGAIN)
    )
}
