//! Waiting for children: each that this crate started by its id, and orphans only on request.

use std::collections::BTreeSet;
use std::io::PipeWriter;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{fs, io};

use rustix::process::{Pid, RawPid, WaitOptions, waitpid};
use tokio::process::Command;
use tokio::signal::unix::{SignalKind, signal};

use crate::spawn;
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
        let adopted = rustix::process::set_child_subreaper(Some(rustix::process::getpid()));
        ADOPTS.store(adopted.is_ok(), Relaxed);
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

/// Whether orphans come to this process.
static ADOPTS: AtomicBool = AtomicBool::new(false);

/// Whether it is certain that no exited child has left a process behind. That process, or an ancestor
/// of it, would now be a child of our first thread, and listing those is far cheaper than the [`Table`].
pub(crate) fn has_no_orphans() -> bool {
    let list = || fs::read_to_string(format!("/proc/self/task/{}/children", std::process::id()));
    let started = started();
    let is_ours = |id: &str| id.parse().is_ok_and(|id| started.contains(&id));
    // With many children, their list is no cheaper than a table that many runs share.
    ADOPTS.load(Relaxed)
        && started.len() <= 64
        && list().is_ok_and(|children| children.split_whitespace().all(is_ours))
}

/// A child whose exit status is safe from [`reap_orphans`].
pub(crate) struct Child {
    pub(crate) id: Pid,
    /// `None` until it is seen to have exited.
    pub(crate) status: Option<ExitStatus>,
    /// `None` if it was [started without a fork](spawn).
    process: Option<tokio::process::Child>,
}

impl Child {
    pub(crate) fn spawn(command: &mut Command) -> io::Result<Self> {
        // Held across the spawn, so that a child that exits at once is not taken for an orphan.
        let mut started = started();
        let process = command.spawn()?;
        let id = process.id().and_then(|id| Pid::from_raw(id.cast_signed()));
        let id = id.ok_or(io::ErrorKind::NotFound)?;
        started.insert(id.as_raw_pid());
        Ok(Self {
            id,
            status: None,
            process: Some(process),
        })
    }

    /// `None` if it must be started the usual way. One that is dropped is left to [`reap_orphans`].
    pub(crate) fn spawn_without_fork(command: &Command, output: [&PipeWriter; 2]) -> Option<Self> {
        let mut started = ADOPTS.load(Relaxed).then(started)?;
        let id = spawn::start(command.as_std(), output).ok()?;
        started.insert(id.as_raw_pid());
        Some(Self {
            id,
            status: None,
            process: None,
        })
    }

    /// Cancel safe. A status that something else took reads as exit code 255.
    pub(crate) async fn wait(&mut self) -> ExitStatus {
        let status = match (self.status, &mut self.process) {
            (Some(status), _) => return status,
            (None, Some(process)) => process.wait().await,
            (None, None) => spawn::wait(self.id).await,
        };
        started().remove(&self.id.as_raw_pid());
        *self
            .status
            .insert(status.unwrap_or(ExitStatus::from_raw(255 << 8)))
    }

    pub(crate) fn is_alive(&mut self) -> bool {
        (self.process.as_mut()).is_some_and(|process| matches!(process.try_wait(), Ok(None)))
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if self.status.is_none() {
            started().remove(&self.id.as_raw_pid());
        }
    }
}

fn started() -> MutexGuard<'static, BTreeSet<RawPid>> {
    static STARTED: Mutex<BTreeSet<RawPid>> = Mutex::new(BTreeSet::new());
    STARTED.lock().unwrap_or_else(PoisonError::into_inner)
}
