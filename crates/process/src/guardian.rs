//! Ending every run when this process dies without the chance to.
//!
//! One shell, started with the first child, sleeps on a pipe that only this process can write to.
//! When the pipe closes, it reads a ledger of the live sessions and kills them. The ledger is a
//! file in memory, so a child costs three small writes and never wakes the guardian. The kernel's
//! own parent-death signal would reach only the child itself.

use std::fs::File;
use std::io::{self, PipeWriter};
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::{Mutex, MutexGuard, Once, PoisonError};
use std::time::Duration;

use rustix::process::Pid;

use crate::program::SHELL;
use crate::reaper::Child;

/// Lets the guardian go, and reaps it, if no child is running. A later child starts another.
///
/// Call it before exiting, or the guardian outlives the program by a moment, and stays a zombie in
/// a container whose PID 1 reaps nothing.
pub async fn dismiss_guardian() {
    let idle = ledger().take_if(|ledger| ledger.free.len() as u64 == ledger.lines);
    if let Some(Guardian {
        lifeline,
        mut shell,
    }) = idle.and_then(|ledger| ledger.guardian)
    {
        drop(lifeline);
        _ = tokio::time::timeout(DISMISSAL, shell.wait()).await;
    }
}

/// One line of the ledger, blanked on drop.
pub(crate) struct Entry(u64);

impl Entry {
    /// Records a child that is about to start, by the pipe that will be its stderr. If this
    /// process dies before it learns the child's id, the guardian finds the child by that pipe.
    pub(crate) fn expecting(stderr: impl AsFd) -> io::Result<Self> {
        let pipe = rustix::fs::fstat(stderr)?.st_ino;
        let mut slot = ledger();
        let ledger = match &mut *slot {
            Some(ledger) => ledger,
            None => slot.insert(Ledger::new()?),
        };
        ledger.keep_guarded();
        let line = ledger.free.last().copied().unwrap_or(ledger.lines);
        ledger.write(line, &format!("pipe {pipe}"))?;
        if ledger.free.pop().is_none() {
            ledger.lines += 1;
        }
        Ok(Self(line))
    }

    pub(crate) fn started(&self, session: Pid) {
        self.overwrite(&format!("session {}", session.as_raw_pid()));
    }

    fn overwrite(&self, text: &str) {
        if let Some(ledger) = &*ledger() {
            // The line is already allocated, so this has no way left to fail.
            _ = ledger.write(self.0, text);
        }
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        self.overwrite("");
        if let Some(ledger) = &mut *ledger() {
            ledger.free.push(self.0);
        }
    }
}

/// Bytes in a line: room for any 64-bit id, and a divisor of the page size, so no write is torn.
const LINE: usize = 32;
/// The guardian exits in well under a millisecond, unless someone has stopped it.
const DISMISSAL: Duration = Duration::from_millis(50);

static LEDGER: Mutex<Option<Ledger>> = Mutex::new(None);

fn ledger() -> MutexGuard<'static, Option<Ledger>> {
    LEDGER.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Ledger {
    file: File,
    lines: u64,
    free: Vec<u64>,
    guardian: Option<Guardian>,
}

impl Ledger {
    fn new() -> io::Result<Self> {
        #[cfg(target_os = "linux")]
        let file = rustix::fs::memfd_create("sessions", rustix::fs::MemfdFlags::CLOEXEC)?.into();
        #[cfg(not(target_os = "linux"))]
        let file = tempfile::tempfile()?;
        Ok(Self {
            file,
            lines: 0,
            free: Vec::new(),
            guardian: None,
        })
    }

    fn write(&self, line: u64, text: &str) -> io::Result<()> {
        let text = format!("{text:0$}\n", LINE - 1);
        self.file.write_all_at(text.as_bytes(), line * LINE as u64)
    }

    /// Starts a guardian, or replaces one that was killed.
    fn keep_guarded(&mut self) {
        // When PID 1 dies, the kernel kills its whole namespace.
        if self.guardian.as_mut().is_some_and(Guardian::is_alive) || std::process::id() == 1 {
            return;
        }
        match Guardian::start(&self.file) {
            Ok(guardian) => self.guardian = Some(guardian),
            Err(error) => {
                static WARNING: Once = Once::new();
                WARNING.call_once(|| {
                    tracing::warn!(
                        "cannot start {SHELL} ({error}), so children would outlive a SIGKILL of this process"
                    );
                });
            }
        }
    }
}

struct Guardian {
    lifeline: PipeWriter,
    shell: Child,
}

impl Guardian {
    fn start(ledger: &File) -> io::Result<Self> {
        let (watched, lifeline) = io::pipe()?;
        let shell = Child::start(|| {
            let shell = Command::new(SHELL)
                .args(["-c", include_str!("guardian.sh")])
                .env_clear()
                .current_dir("/")
                .stdin(watched)
                .stdout(ledger.try_clone()?)
                .stderr(Stdio::null())
                // Out of reach of a SIGKILL sent to this process's own group.
                .process_group(0)
                .spawn()?;
            Ok(Pid::from_child(&shell))
        })?;
        Ok(Self { lifeline, shell })
    }

    fn is_alive(&mut self) -> bool {
        self.shell.is_alive()
    }
}
