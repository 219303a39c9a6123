//! Starting a session's leader, without `fork` where that can be done: its cost grows with our memory.
//!
//! The standard library forks whenever it is asked for a new session. `posix_spawn` need not, but as
//! `nix` offers it, the child can only inherit its folder and its user. Neither of this process's is
//! ever changed: a thread takes a folder of its own, and what no thread may do is left to a fork.

use std::ffi::{CString, OsStr, OsString};
use std::fs::File;
use std::io::{self, PipeWriter};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{self, Path, PathBuf};
use std::process::Command;
use std::{env, iter, panic, thread};

use nix::errno::Errno;
use nix::spawn::{PosixSpawnAttr, PosixSpawnFileActions, PosixSpawnFlags, posix_spawn};
use nix::sys::signal::{SigSet, Signal};
use process_wrap::std::{CommandWrap, ProcessSession};
use rustix::fs::Access;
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
    /// Whom it runs as. Once that is another user, no child inherits a file that this process did.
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

impl Launch {
    /// Starts it in a new session.
    pub(crate) fn start(&self, [stdout, stderr]: [&PipeWriter; 2]) -> io::Result<Pid> {
        /// Where programs are looked for if there is no `PATH`.
        const DEFAULT_PATH: &str = "/usr/bin:/bin";
        let folder = self.other_folder()?;
        let (name, variables) = (self.command.get_program(), self.variables());
        let search = variables.iter().find(|(name, _)| name == "PATH");
        let search = search.map_or(DEFAULT_PATH.as_ref(), |(_, path)| &**path);
        let program = find(name, search, folder.as_deref().unwrap_or(".".as_ref()))?;
        let nothing = File::open("/dev/null")?;
        let stdin = self.stdin.as_ref().map_or(nothing.as_fd(), AsFd::as_fd);
        let start = |program: &Path, first: &[&OsStr]| {
            let image = Image {
                program,
                words: Vec::from_iter(first.iter().copied().chain(self.command.get_args())),
                variables: &variables,
                streams: [stdin, stdout.as_fd(), stderr.as_fd()],
                folder: folder.as_deref(),
            };
            image.start(self.user.as_ref().filter(|user| !user.is_current()))
        };
        match start(&program, &[name]) {
            // A script with no `#!`, as `execvp` treats it.
            Err(error) if error.raw_os_error() == Some(Errno::ENOEXEC as i32) => {
                start(SHELL.as_ref(), &[SHELL.as_ref(), program.as_ref()])
            }
            started => started,
        }
    }

    /// The child's folder, unless it is ours.
    fn other_folder(&self) -> io::Result<Option<PathBuf>> {
        let Some(folder) = self.command.get_current_dir() else {
            return Ok(None);
        };
        // A failed start would not tell a missing folder from a missing program.
        folder.join(".").metadata().map_err(|error| {
            io::Error::other(format!("cannot enter {}: {error}", folder.display()))
        })?;
        let is_ours = |folder: &PathBuf| env::current_dir().is_ok_and(|ours| ours == *folder);
        Ok(Some(path::absolute(folder)?).filter(|folder| !is_ours(folder)))
    }

    /// The child's whole environment.
    fn variables(&self) -> Vec<(OsString, OsString)> {
        let own = || self.command.get_envs();
        let inherited = env::vars_os().filter(|(name, _)| own().all(|(own, _)| own != name));
        let set = own().filter_map(|(name, value)| Some((name.into(), value?.into())));
        inherited.chain(set).collect()
    }
}

/// A child, with nothing left to look up.
struct Image<'a> {
    program: &'a Path,
    /// Its name, then its arguments.
    words: Vec<&'a OsStr>,
    variables: &'a [(OsString, OsString)],
    streams: [BorrowedFd<'a>; 3],
    folder: Option<&'a Path>,
}

impl Image<'_> {
    fn start(&self, user: Option<&User>) -> io::Result<Pid> {
        match (user, self.folder) {
            (None, None) => self.spawn(),
            (None, Some(folder)) => on_a_thread(|| {
                // Docker's default profile refuses this.
                #[cfg(target_os = "linux")]
                if nix::sched::unshare(nix::sched::CloneFlags::CLONE_FS).is_ok() {
                    env::set_current_dir(folder)?;
                    return self.spawn();
                }
                self.fork(|command| command.current_dir(folder))
            }),
            (Some(user), folder) => on_a_thread(|| {
                // Or it could not open `/dev/stdout`.
                for pipe in &self.streams[1..] {
                    _ = std::os::unix::fs::fchown(pipe, Some(user.uid), None);
                }
                close_fds::set_fds_cloexec_threadsafe(3, &[]);
                user.lend_groups_to_thread()?;
                let started = self.fork(|command| {
                    folder.map(|folder| command.current_dir(folder));
                    command.uid(user.uid).gid(user.gid)
                });
                started.map_err(|error| match (error.kind(), folder) {
                    (io::ErrorKind::PermissionDenied, Some(folder)) => io::Error::other(format!(
                        "`{}` may not run it, or may not enter {}",
                        user.name,
                        folder.display()
                    )),
                    _ => error,
                })
            }),
        }
    }

    /// Starts it in this thread's folder.
    fn spawn(&self) -> io::Result<Pid> {
        /// `POSIX_SPAWN_SETSID`, which `nix` does not name.
        const NEW_SESSION: i32 = if cfg!(target_os = "linux") {
            0x80
        } else {
            0x400
        };
        let mut files = PosixSpawnFileActions::init()?;
        for (number, stream) in (0..).zip(self.streams) {
            files.add_dup2(stream.as_raw_fd(), number)?;
        }
        let mut attributes = PosixSpawnAttr::init()?;
        // A child would inherit that Rust ignores SIGPIPE, and each signal that is left out costs it
        // one more system call. Only `nohup` is honoured.
        let mut reset = SigSet::all();
        for kept in [Signal::SIGHUP, Signal::SIGKILL, Signal::SIGSTOP] {
            reset.remove(kept);
        }
        attributes.set_sigdefault(&reset)?;
        attributes.set_flags(
            PosixSpawnFlags::from_bits_retain(NEW_SESSION) | PosixSpawnFlags::POSIX_SPAWN_SETSIGDEF,
        )?;

        let words = self.words.iter().map(|word| CString::new(word.as_bytes()));
        let words = words.collect::<Result<Vec<_>, _>>()?;
        let assignments = (self.variables.iter())
            .map(|(name, value)| CString::new([name.as_bytes(), b"=", value.as_bytes()].concat()));
        let assignments = assignments.collect::<Result<Vec<_>, _>>()?;
        let id = posix_spawn(self.program, &files, &attributes, &words, &assignments)?;
        Pid::from_raw(id.as_raw()).ok_or_else(|| io::ErrorKind::NotFound.into())
    }

    fn fork(&self, set_up: impl FnOnce(&mut Command) -> &mut Command) -> io::Result<Pid> {
        let [stdin, stdout, stderr] = self.streams.map(|stream| stream.try_clone_to_owned());
        let mut command = Command::new(self.program);
        set_up(&mut command)
            .arg0(self.words[0])
            .args(&self.words[1..])
            .env_clear()
            .envs(self.variables.iter().cloned())
            .stdin(stdin?)
            .stdout(stdout?)
            .stderr(stderr?);
        let child = CommandWrap::from(command).wrap(ProcessSession).spawn()?;
        Pid::from_raw(child.id().cast_signed()).ok_or_else(|| io::ErrorKind::NotFound.into())
    }
}

/// What `work` changes about its thread ends with it.
fn on_a_thread(work: impl FnOnce() -> io::Result<Pid> + Send) -> io::Result<Pid> {
    thread::scope(|scope| {
        let ended = thread::Builder::new().spawn_scoped(scope, work)?.join();
        ended.unwrap_or_else(|panic| panic::resume_unwind(panic))
    })
}

/// The program that a shell in `folder` would run for `name`, with `search` as its `PATH`.
fn find(name: &OsStr, search: &OsStr, folder: &Path) -> io::Result<PathBuf> {
    if name.as_bytes().contains(&b'/') {
        return Ok(name.into());
    }
    let paths = env::split_paths(search).map(|entry| folder.join(entry).join(name));
    let mut files = paths.filter(|path| path.is_file());
    let first = files.next().ok_or(Errno::ENOENT)?;
    iter::once(first)
        .chain(files)
        .find(|file| rustix::fs::access(file, Access::EXEC_OK).is_ok())
        .ok_or_else(|| Errno::EACCES.into())
}
