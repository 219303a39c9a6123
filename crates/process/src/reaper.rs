//! The one thread that waits for children.
//!
//! Waiting for "any child" in one place and for a given child in another loses statuses. So only
//! this thread waits, and it hands each status to whoever started that child.

use std::collections::BTreeMap;
use std::io;
use std::process::Command;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;

use rustix::io::Errno;
use rustix::process::{Pid, RawPid, WaitId, WaitIdOptions, WaitOptions, WaitStatus, wait, waitid};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{Notify, oneshot};

/// Starts reaping orphans now, as a PID 1 should, instead of at the first [`run`](crate::run).
///
/// Call it inside a Tokio runtime.
///
/// # Errors
///
/// If the system refuses another thread.
pub fn reap_orphans() -> io::Result<()> {
    children().start_reaper()
}

/// Notified whenever a process has been reaped, orphans included.
pub(crate) static REAPED: Notify = Notify::const_new();

/// Starts `command`. The receiver gets its exit status.
pub(crate) fn spawn(command: &mut Command) -> io::Result<(Pid, oneshot::Receiver<WaitStatus>)> {
    // Held across the spawn, so that a child that exits at once is not taken for an orphan.
    let mut children = children();
    children.start_reaper()?;
    let pid = Pid::from_child(&command.spawn()?);
    let (sender, receiver) = oneshot::channel();
    children.owners.insert(pid.as_raw_pid(), sender);
    SPAWNED.notify_one();
    Ok((pid, receiver))
}

static CHILDREN: Mutex<Children> = Mutex::new(Children {
    reaping: false,
    owners: BTreeMap::new(),
});
static SPAWNED: Condvar = Condvar::new();

struct Children {
    reaping: bool,
    owners: BTreeMap<RawPid, oneshot::Sender<WaitStatus>>,
}

impl Children {
    fn start_reaper(&mut self) -> io::Result<()> {
        if !self.reaping {
            // Adopting orphans tells us the moment a group is empty. Without it, a group's
            // leftovers still end, but are waited for until their grace is over.
            #[cfg(target_os = "linux")]
            let _ = rustix::process::set_child_subreaper(Some(rustix::process::getpid()));
            // An inherited "ignore" of SIGCHLD makes the kernel discard exit statuses. Tokio's
            // handler replaces it for good.
            drop(signal(SignalKind::child())?);
            thread::Builder::new()
                .name("reaper".into())
                .spawn(reap_forever)?;
            self.reaping = true;
        }
        Ok(())
    }
}

fn children() -> MutexGuard<'static, Children> {
    CHILDREN.lock().unwrap_or_else(PoisonError::into_inner)
}

fn reap_forever() {
    loop {
        // Only looks: a status is taken under the lock, when no spawn is half done.
        _ = waitid(WaitId::All, WaitIdOptions::EXITED | WaitIdOptions::NOWAIT);
        let mut children = children();
        let childless = loop {
            match wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) => {
                    if let Some(owner) = children.owners.remove(&pid.as_raw_pid()) {
                        _ = owner.send(status);
                    }
                }
                Err(Errno::INTR) => {}
                Ok(None) => break false,
                Err(_) => break true,
            }
        };
        REAPED.notify_waiters();
        if childless {
            drop(SPAWNED.wait(children));
        }
    }
}
