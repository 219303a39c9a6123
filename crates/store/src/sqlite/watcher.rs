//! Waking an idle holder when its lock is touched, or its files are removed or moved.

use std::fs::{File, FileTimes};
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::Receiver;

/// How often the holder looks for itself where the kernel will not tell it.
const LOOK_EVERY: Duration = Duration::from_secs(2);

pub(super) struct Watcher(io::Result<Receiver>);

impl Watcher {
    pub(super) fn new(database: &Path, lock: io::Result<PathBuf>) -> Self {
        let events = lock.and_then(|lock| subscribe(database, &lock));
        // It is no pipe, but it is polled and read as one.
        Self(events.and_then(Receiver::from_owned_fd_unchecked))
    }

    pub(super) async fn changed(&mut self) {
        if let Ok(events) = &mut self.0
            && events.read(&mut [0; 1024]).await.is_ok()
        {
            return;
        }
        tokio::time::sleep(LOOK_EVERY).await;
    }
}

/// Wakes whoever holds `lock`. It takes both times for that to count as a change of attributes.
pub(super) fn wake(lock: &Path) -> io::Result<()> {
    let now = SystemTime::now();
    File::open(lock)?.set_times(FileTimes::new().set_accessed(now).set_modified(now))
}

#[cfg(target_os = "linux")]
fn subscribe(database: &Path, lock: &Path) -> io::Result<OwnedFd> {
    use rustix::fs::inotify::{CreateFlags, WatchFlags, add_watch, init};

    let events = init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
    for file in [database, lock] {
        // Removing a file changes an attribute: its count of links.
        add_watch(&events, file, WatchFlags::ATTRIB | WatchFlags::MOVE_SELF)?;
    }
    add_watch(&events, lock.with_file_name(""), WatchFlags::MOVE_SELF)?;
    Ok(events)
}

#[cfg(not(target_os = "linux"))]
fn subscribe(_: &Path, _: &Path) -> io::Result<OwnedFd> {
    Err(io::ErrorKind::Unsupported.into())
}
