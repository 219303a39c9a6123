//! A child's process group: starting it, signalling it, and knowing when it is gone.

use std::io::{self, PipeWriter};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitStatus, kill_process_group, test_kill_process_group};
use tokio::sync::oneshot;

use crate::{guardian, reaper};

/// A running group, killed on drop.
pub(crate) struct Group {
    id: Pid,
    leader: Leader,
    /// `None` once the group is seen to be empty: its id may then be given to a stranger.
    entry: Option<guardian::Entry>,
}

enum Leader {
    Running(oneshot::Receiver<WaitStatus>),
    Exited(WaitStatus),
}

impl Group {
    pub(crate) fn start(
        mut command: Command,
        stdout: PipeWriter,
        stderr: PipeWriter,
    ) -> io::Result<Self> {
        let entry = guardian::Entry::expecting(&stderr)?;
        command
            .stdin(Stdio::null())
            .stdout(stdout)
            .stderr(stderr)
            .process_group(0);
        let (id, exit) = reaper::spawn(&mut command)?;
        entry.started(id);
        Ok(Self {
            id,
            leader: Leader::Running(exit),
            entry: Some(entry),
        })
    }

    /// Waits for the child itself to exit.
    pub(crate) async fn leader_exit(&mut self) -> WaitStatus {
        let status = match &mut self.leader {
            Leader::Exited(status) => *status,
            Leader::Running(exit) => match exit.await {
                Ok(status) => status,
                // The reaper never drops a sender; were it to, the deadline would still hold.
                Err(_) => std::future::pending().await,
            },
        };
        self.leader = Leader::Exited(status);
        status
    }

    pub(crate) fn is_empty(&mut self) -> bool {
        if self.entry.is_some() && test_kill_process_group(self.id) == Err(Errno::SRCH) {
            self.entry = None;
        }
        self.entry.is_none()
    }

    /// Waits until no process is left in the group.
    pub(crate) async fn emptied(&mut self) {
        loop {
            let reaped = reaper::REAPED.notified();
            if self.is_empty() {
                return;
            }
            reaped.await;
        }
    }

    pub(crate) fn signal(&self, signal: Signal) {
        if self.entry.is_some() {
            // A failure means that the group has just gone, or is not ours to signal.
            _ = kill_process_group(self.id, signal);
            // A stopped process acts on no signal but SIGKILL until it is continued.
            _ = kill_process_group(self.id, Signal::CONT);
        }
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
    }
}
