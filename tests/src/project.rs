//! A scratch folder in which the real commands run.

use std::ffi::{OsStr, OsString};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::{env, fmt, fs};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::{NamedTempFile, TempDir};

use crate::host::eventually;
use crate::{binary, repository};

/// A temporary folder, and the environment of the commands that run in it: only `PATH` at first.
pub struct Project {
    folder: TempDir,
    variables: Vec<(OsString, OsString)>,
}

/// A command that is about to run.
#[must_use]
pub struct Run(Command);

/// A command that is running. Dropping it kills it.
pub struct Running {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

/// What a finished command did.
pub struct Output {
    /// How it ended.
    pub status: ExitStatus,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
}

impl Project {
    /// A folder with these files.
    pub fn new(files: &[(&str, &str)]) -> Self {
        let path = ("PATH".into(), env::var_os("PATH").unwrap_or_default());
        let project = Self {
            folder: TempDir::new().unwrap(),
            variables: vec![path],
        };
        for (name, contents) in files {
            project.write(name, contents);
        }
        project
    }

    /// A copy of the files in `examples/<name>`.
    pub fn example(name: &str) -> Self {
        let project = Self::new(&[]);
        for entry in fs::read_dir(repository().join("examples").join(name)).unwrap() {
            let entry = entry.unwrap();
            if entry.path().is_file() {
                fs::copy(entry.path(), project.folder().join(entry.file_name())).unwrap();
            }
        }
        project
    }

    /// Sets a variable for every command.
    #[must_use]
    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.variables.push((name.into(), value.into()));
        self
    }

    /// The folder.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// The path of a file in it.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder().join(name)
    }

    /// Writes a file, with its folders.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    /// A file's text; empty if there is no such file.
    pub fn read(&self, name: &str) -> String {
        text_of(&self.path(name))
    }

    /// A metrics file, without the `file` label that names it in each sample.
    pub fn read_metrics(&self, name: &str) -> String {
        let path = self.path(name).canonicalize().unwrap();
        self.read(name).replace(&format!(",file={path:?}"), "")
    }

    /// A tool and its arguments, split at white space: `"bundle run --json"`.
    pub fn command(&self, line: &str) -> Run {
        let mut words = line.split_whitespace();
        self.program(binary(words.next().unwrap())).args(words)
    }

    /// Any other program, in the same folder and environment.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Run {
        let mut command = Command::new(program);
        command
            .current_dir(self.folder())
            .env_clear()
            .envs(self.variables.clone())
            .stdin(Stdio::null());
        Run(command)
    }

    /// `faketime`. One that was killed leaves files named by its id, which would fail the next with that id.
    pub fn faketime(&self) -> Run {
        let script =
            r#"rm -f /dev/shm/sem.faketime_sem_$$ /dev/shm/faketime_shm_$$; exec faketime "$@""#;
        self.program("sh").args(["-c", script, "sh"])
    }

    /// Runs a [`command`](Self::command) to its end.
    #[track_caller]
    pub fn run(&self, line: &str) -> Output {
        self.command(line).output()
    }
}

impl Run {
    /// Adds an argument.
    pub fn arg(self, argument: impl AsRef<OsStr>) -> Self {
        self.args([argument])
    }

    /// Adds arguments.
    pub fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.0.args(arguments);
        self
    }

    /// Sets a variable.
    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.0.env(name, value);
        self
    }

    /// Sets variables.
    pub fn envs(
        mut self,
        variables: impl IntoIterator<Item = (impl AsRef<OsStr>, impl AsRef<OsStr>)>,
    ) -> Self {
        self.0.envs(variables);
        self
    }

    /// Runs it to its end.
    #[track_caller]
    pub fn output(self) -> Output {
        self.spawn().wait()
    }

    /// Starts it, with its output going to files.
    pub fn spawn(mut self) -> Running {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        self.0
            .stdout(stdout.reopen().unwrap())
            .stderr(stderr.reopen().unwrap());
        Running {
            child: self.0.spawn().unwrap(),
            stdout,
            stderr,
        }
    }

    /// The bare command, for a test that needs its own pipes or process group.
    pub fn into_command(self) -> Command {
        self.0
    }
}

impl Running {
    /// Its process id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Sends it a signal.
    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// What it has printed so far: stdout, then stderr.
    pub fn printed(&self) -> String {
        text_of(self.stdout.path()) + &text_of(self.stderr.path())
    }

    /// Whether it has ended.
    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// Waits until it has printed `text`.
    #[track_caller]
    pub fn wait_for(&mut self, text: &str) {
        eventually(|| self.has_ended() || self.printed().contains(text));
        assert!(
            self.printed().contains(text),
            "never printed {text:?}:\n{}",
            self.printed()
        );
    }

    /// Waits for its end.
    #[track_caller]
    pub fn wait(mut self) -> Output {
        assert!(
            eventually(|| self.has_ended()),
            "never ended:\n{}",
            self.printed()
        );
        Output {
            status: self.child.wait().unwrap(),
            stdout: text_of(self.stdout.path()),
            stderr: text_of(self.stderr.path()),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Output {
    /// Asserts its exit code.
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.status.code(), Some(code), "{self}");
        self
    }

    /// Asserts that it printed `text`, on either stream.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(
            self.stdout.contains(text) || self.stderr.contains(text),
            "expected {text:?} in {self}"
        );
        self
    }

    /// Asserts that it printed `text` on neither stream.
    #[track_caller]
    pub fn never_says(self, text: &str) -> Self {
        assert!(
            !self.stdout.contains(text) && !self.stderr.contains(text),
            "found {text:?} in {self}"
        );
        self
    }

    /// Its stdout, which must be exactly one JSON document.
    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        match serde_json::from_str(&self.stdout) {
            Ok(document) => document,
            Err(error) => panic!("{error} in {self}"),
        }
    }
}

impl fmt::Display for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            status,
            stdout,
            stderr,
        } = self;
        let (code, signal) = (status.code(), status.signal());
        write!(
            f,
            "code {code:?}, signal {signal:?}\n--- stdout\n{stdout}--- stderr\n{stderr}"
        )
    }
}

fn text_of(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}
