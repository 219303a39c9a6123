//! Starting a session's leader without `fork`, whose cost grows with this process's memory.
//!
//! The standard library forks whenever it is asked for a new session. `posix_spawn` need not, but as
//! `nix` offers it, the child can only inherit its folder and its user. So the caller takes those on
//! for the moment of the call.

use std::ffi::{CString, OsStr, OsString};
use std::fs::File;
use std::io::{self, PipeWriter};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, iter};

use nix::errno::Errno;
use nix::spawn::{PosixSpawnAttr, PosixSpawnFileActions, PosixSpawnFlags, posix_spawn};
use nix::sys::signal::{SigSet, Signal};
use rustix::fs::{Access, Mode, OFlags};
use rustix::process::Pid;

use crate::User;
use crate::program::SHELL;

/// What to start. A plain [`Command`] converts to one with no stdin and no other user.
#[derive(Debug)]
pub struct Launch {
    /// Its program, arguments, folder, and the variables that it sets or removes. Nothing else counts.
    pub command: Command,
    /// What it reads.
    pub stdin: Option<OwnedFd>,
    /// Whom it runs as.
    pub user: Option<User>,
}

impl From<Command> for Launch {
    fn from(command: Command) -> Self {
        Self {
            command,
            stdin: None,
            user: None,
        }
    }
}

/// `POSIX_SPAWN_SETSID`, which `nix` does not name.
const NEW_SESSION: PosixSpawnFlags =
    PosixSpawnFlags::from_bits_retain(if cfg!(target_os = "linux") {
        0x80
    } else {
        0x400
    });

/// Where programs are looked for if there is no `PATH`.
const DEFAULT_PATH: &str = "/usr/bin:/bin";

impl Launch {
    /// Starts it in a new session. Calls must not overlap.
    pub(crate) fn start(&self, output: [&PipeWriter; 2]) -> io::Result<Pid> {
        let _back = self.command.get_current_dir().map(|_| Return::here());
        match self.user.as_ref().filter(|user| !user.is_current()) {
            None => self.spawn(output),
            Some(user) => {
                // Or it could not open `/dev/stdout`.
                for pipe in output {
                    _ = std::os::unix::fs::fchown(pipe, Some(user.uid), None);
                }
                user.acting(|| self.spawn(output))
            }
        }
    }

    fn spawn(&self, [stdout, stderr]: [&PipeWriter; 2]) -> io::Result<Pid> {
        if let Some(folder) = self.command.get_current_dir() {
            env::set_current_dir(folder).map_err(|error| {
                let cause = format!("cannot enter {}: {error}", folder.display());
                io::Error::new(error.kind(), cause)
            })?;
        }
        let nothing = File::open("/dev/null")?;
        let stdin = self.stdin.as_ref().map_or(nothing.as_fd(), AsFd::as_fd);
        let mut files = PosixSpawnFileActions::init()?;
        for (number, file) in (0..).zip([stdin, stdout.as_fd(), stderr.as_fd()]) {
            files.add_dup2(file.as_raw_fd(), number)?;
        }
        let mut attributes = PosixSpawnAttr::init()?;
        // A child would inherit that Rust ignores SIGPIPE, and each signal that is left out costs it
        // one more system call. Only `nohup` is honoured.
        let mut reset = SigSet::all();
        for kept in [Signal::SIGHUP, Signal::SIGKILL, Signal::SIGSTOP] {
            reset.remove(kept);
        }
        attributes.set_sigdefault(&reset)?;
        attributes.set_flags(NEW_SESSION | PosixSpawnFlags::POSIX_SPAWN_SETSIGDEF)?;

        let (name, variables) = (self.command.get_program(), self.variables());
        let search = variables.iter().find(|(name, _)| name == "PATH");
        let program = find(name, search.map_or(DEFAULT_PATH.as_ref(), |(_, path)| path))?;
        let assignments = variables
            .iter()
            .map(|(name, value)| CString::new([name.as_bytes(), b"=", value.as_bytes()].concat()));
        let assignments = assignments.collect::<Result<Vec<_>, _>>()?;
        let spawn = |program: &Path, first: &[&OsStr]| {
            let words = first.iter().copied().chain(self.command.get_args());
            let words = words.map(|word| CString::new(word.as_bytes()).or(Err(Errno::EINVAL)));
            let words = words.collect::<Result<Vec<_>, _>>()?;
            posix_spawn(program, &files, &attributes, &words, &assignments)
        };
        let id = match spawn(&program, &[name]) {
            // A script with no `#!`, as `execvp` treats it.
            Err(Errno::ENOEXEC) => spawn(SHELL.as_ref(), &[SHELL.as_ref(), program.as_ref()]),
            started => started,
        }?;
        Pid::from_raw(id.as_raw()).ok_or_else(|| io::ErrorKind::NotFound.into())
    }

    /// The child's whole environment.
    fn variables(&self) -> Vec<(OsString, OsString)> {
        let own = || self.command.get_envs();
        let inherited = env::vars_os().filter(|(name, _)| own().all(|(own, _)| own != name));
        let set = own().filter_map(|(name, value)| Some((name.into(), value?.into())));
        inherited.chain(set).collect()
    }
}

/// The program that a shell would run for `name`, with `search` as its `PATH`.
fn find(name: &OsStr, search: &OsStr) -> io::Result<PathBuf> {
    if name.as_bytes().contains(&b'/') {
        return Ok(name.into());
    }
    let paths = env::split_paths(search).map(|folder| folder.join(name));
    let mut files = paths.filter(|path| path.is_file());
    let first = files.next().ok_or(Errno::ENOENT)?;
    iter::once(first)
        .chain(files)
        .find(|file| rustix::fs::access(file, Access::EXEC_OK).is_ok())
        .ok_or_else(|| Errno::EACCES.into())
}

/// Takes the process back to its working folder, on drop. One that it cannot open was of no use to it.
struct Return(Option<OwnedFd>);

impl Return {
    fn here() -> Self {
        #[cfg(target_os = "linux")]
        let flags = OFlags::PATH;
        #[cfg(not(target_os = "linux"))]
        let flags = OFlags::RDONLY;
        Self(rustix::fs::open(".", flags | OFlags::CLOEXEC, Mode::empty()).ok())
    }
}

impl Drop for Return {
    fn drop(&mut self) {
        _ = self.0.as_ref().map(rustix::process::fchdir);
    }
}
