//! Waiting for children: each that this crate started by its id, and orphans only on request.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use rustix::process::{Pid, RawPid, WaitOptions, waitpid};
use tokio::runtime::Handle;
use tokio::signal::unix::{SignalKind, signal};

use crate::table::Table;

/// Makes this process adopt its orphaned descendants and reap them, as a PID 1 must.
///
/// It is for a program's `main`, inside a Tokio runtime. From then on the program must start
/// children only through this crate, since the status of any other is thrown away.
///
/// # Errors
///
/// If SIGCHLD cannot be listened for.
pub fn reap_orphans() -> io::Result<()> {
    /// Each sweep reads the process table, so one serves all the exits of this long.
    const PAUSE: Duration = Duration::from_millis(100);
    // This also undoes an inherited "ignore", under which the kernel discards exit statuses.
    let mut exits = signal(SignalKind::child())?;
    // In a container whose PID 1 reaps nothing, a run's orphans would otherwise stay as zombies.
    #[cfg(target_os = "linux")]
    if *crate::table::IS_READABLE {
        let id = rustix::process::getpid();
        if rustix::process::set_child_subreaper(Some(id)).is_ok() {
            let list = File::open(format!("/proc/self/task/{}/children", id.as_raw_pid()));
            _ = list.map(|list| CHILDREN.set(list));
        }
    }
    tokio::spawn(async move {
        while exits.recv().await.is_some() {
            tokio::time::sleep(PAUSE).await;
            if has_no_orphans() {
                continue;
            }
            let table = Table::read_since(Instant::now()).unwrap_or_default();
            let started = started();
            for process in &table.processes {
                if !started.contains(&process.id.as_raw_pid()) {
                    _ = waitpid(Some(process.id), WaitOptions::NOHANG);
                }
            }
        }
    });
    Ok(())
}

/// The kernel's list of our first thread's children, if orphans come to this process.
static CHILDREN: OnceLock<File> = OnceLock::new();

/// Whether it is certain that no exited child has left a process behind. That process, or an ancestor
/// of it, would now be a child of our first thread, and listing those is far cheaper than the [`Table`].
pub(crate) fn has_no_orphans() -> bool {
    /// With more children, their list is no cheaper than a table that many runs share.
    const MOST: usize = 64;
    let started = started();
    let Some(children) = CHILDREN.get().filter(|_| started.len() <= MOST) else {
        return false;
    };
    // An id and its space take at most eight bytes, so a list that is cut short shows a stranger.
    let mut list = [0; 8 * (MOST + 1)];
    let is_ours = |id: &str| id.parse().is_ok_and(|id| started.contains(&id));
    let length = children.read_at(&mut list, 0).ok();
    let list = length.and_then(|length| str::from_utf8(&list[..length]).ok());
    list.is_some_and(|list| list.split_whitespace().all(is_ours))
}

/// A child whose exit status is safe from [`reap_orphans`].
pub(crate) struct Child {
    pub(crate) id: Pid,
    /// `None` until it is seen to have exited.
    pub(crate) status: Option<ExitStatus>,
}

impl Child {
    /// Takes charge of the process that `spawn` starts. Only one starts at a time.
    pub(crate) fn start(spawn: impl FnOnce() -> io::Result<Pid>) -> io::Result<Self> {
        // Held across the spawn, so that a child that exits at once is not taken for an orphan.
        let mut started = started();
        let id = spawn()?;
        started.insert(id.as_raw_pid());
        Ok(Self { id, status: None })
    }

    /// Cancel safe.
    pub(crate) async fn wait(&mut self) -> ExitStatus {
        match self.status {
            Some(status) => status,
            None => *self.status.insert(wait(self.id).await),
        }
    }

    pub(crate) fn is_alive(&mut self) -> bool {
        self.status = self.status.or_else(|| reap(self.id));
        self.status.is_none()
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if let (None, Ok(runtime)) = (self.status, Handle::try_current()) {
            runtime.spawn(wait(self.id));
        }
    }
}

async fn wait(id: Pid) -> ExitStatus {
    /// Where the kernel will not say when it exits.
    const LOOK_EVERY: Duration = Duration::from_millis(10);
    #[cfg(target_os = "linux")]
    if let Ok(exit) = rustix::process::pidfd_open(id, rustix::process::PidfdFlags::empty())
        // It is no pipe, but it is polled as one.
        && let Ok(exit) = tokio::net::unix::pipe::Receiver::from_owned_fd_unchecked(exit)
    {
        _ = exit.readable().await;
    }
    loop {
        if let Some(status) = reap(id) {
            return status;
        }
        tokio::time::sleep(LOOK_EVERY).await;
    }
}

/// Its status, if it has exited. One that something else took reads as exit code 255.
fn reap(id: Pid) -> Option<ExitStatus> {
    let mut started = started();
    let status = waitpid(Some(id), WaitOptions::NOHANG).transpose()?;
    started.remove(&id.as_raw_pid());
    Some(ExitStatus::from_raw(
        status.map_or(255 << 8, |(_, status)| status.as_raw()),
    ))
}

fn started() -> MutexGuard<'static, BTreeSet<RawPid>> {
    static STARTED: Mutex<BTreeSet<RawPid>> = Mutex::new(BTreeSet::new());
    STARTED.lock().unwrap_or_else(PoisonError::into_inner)
}
