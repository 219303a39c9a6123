//! Starting a session's leader without `fork`, whose cost grows with this process's memory.
//!
//! The standard library forks whenever it is asked for a new session. `posix_spawn` need not, but
//! as `nix` offers it, it cannot change the working folder or search another `PATH`.

use std::collections::BTreeMap;
use std::ffi::{CString, OsString};
use std::fs::File;
use std::io::{self, PipeWriter};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};
use std::time::Duration;
use std::{env, iter};

use nix::spawn::{PosixSpawnAttr, PosixSpawnFileActions, PosixSpawnFlags, posix_spawnp};
use nix::sys::signal::{SigSet, Signal};
use rustix::process::{Pid, WaitOptions, waitpid};
use tokio::net::unix::pipe::Receiver;

/// Starts `command` with no stdin, in a new session.
///
/// # Errors
/// If it cannot be started this way. The standard library may still manage, or name the cause.
pub(crate) fn start(command: &Command, [stdout, stderr]: [&PipeWriter; 2]) -> io::Result<Pid> {
    let here = env::current_dir()?;
    let is_elsewhere = command
        .get_current_dir()
        .is_some_and(|folder| folder != here && folder.canonicalize().ok().as_ref() != Some(&here));
    if !cfg!(target_os = "linux")
        || is_elsewhere
        || command.get_envs().any(|(name, _)| name == "PATH")
    {
        return Err(io::ErrorKind::Unsupported.into());
    }
    let mut variables = BTreeMap::from_iter(env::vars_os());
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => variables.insert(name.into(), value.into()),
            None => variables.remove(name),
        };
    }
    let assign = |(name, value): (&OsString, &OsString)| {
        CString::new([name.as_bytes(), b"=", value.as_bytes()].concat())
    };
    let variables = variables
        .iter()
        .map(assign)
        .collect::<Result<Vec<_>, _>>()?;
    let words = iter::once(command.get_program()).chain(command.get_args());
    let words = words
        .map(|word| CString::new(word.as_bytes()))
        .collect::<Result<Vec<_>, _>>()?;

    let mut files = PosixSpawnFileActions::init()?;
    let nothing = File::open("/dev/null")?;
    files.add_dup2(nothing.as_raw_fd(), 0)?;
    files.add_dup2(stdout.as_raw_fd(), 1)?;
    files.add_dup2(stderr.as_raw_fd(), 2)?;
    let mut attributes = PosixSpawnAttr::init()?;
    // Rust ignores SIGPIPE, and a child would inherit that.
    attributes.set_sigdefault(&SigSet::from(Signal::SIGPIPE))?;
    attributes.set_flags(NEW_SESSION | PosixSpawnFlags::POSIX_SPAWN_SETSIGDEF)?;
    let id = posix_spawnp(&words[0], &files, &attributes, &words, &variables)?;
    Pid::from_raw(id.as_raw()).ok_or_else(|| io::ErrorKind::NotFound.into())
}

/// Linux's `POSIX_SPAWN_SETSID`, which `nix` does not name.
const NEW_SESSION: PosixSpawnFlags = PosixSpawnFlags::from_bits_retain(0x80);

/// Waits for a child that [`start`] made. Safe to cancel.
pub(crate) async fn wait(id: Pid) -> io::Result<ExitStatus> {
    /// Where the kernel will not say when it exits.
    const LOOK_EVERY: Duration = Duration::from_millis(10);
    // It is no pipe, but it is polled as one.
    if let Ok(exit) = descriptor(id).and_then(Receiver::from_owned_fd_unchecked) {
        exit.readable().await?;
    }
    loop {
        if let Some((_, status)) = waitpid(Some(id), WaitOptions::NOHANG)? {
            return Ok(ExitStatus::from_raw(status.as_raw()));
        }
        tokio::time::sleep(LOOK_EVERY).await;
    }
}

#[cfg(target_os = "linux")]
fn descriptor(id: Pid) -> io::Result<OwnedFd> {
    Ok(rustix::process::pidfd_open(
        id,
        rustix::process::PidfdFlags::empty(),
    )?)
}

#[cfg(not(target_os = "linux"))]
fn descriptor(_: Pid) -> io::Result<OwnedFd> {
    Err(io::ErrorKind::Unsupported.into())
}
