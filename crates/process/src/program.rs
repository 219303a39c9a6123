//! The two ways in which a config names what to run.

use std::process::Command;

pub(crate) const SHELL: &str = "/bin/sh";

/// What to run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Program {
    /// A line for `sh -c`.
    Shell(String),
    /// A program and its arguments, run directly. An empty list fails to start.
    Direct(Vec<String>),
}

impl Program {
    /// The command, to which the caller may add a folder and variables before [`run`](crate::run).
    pub fn command(&self) -> Command {
        match self {
            Self::Shell(line) => {
                let mut command = Command::new(SHELL);
                command.arg("-c").arg(line);
                command
            }
            Self::Direct(words) => {
                let mut command = Command::new(words.first().map_or("", String::as_str));
                command.args(words.iter().skip(1));
                command
            }
        }
    }

    /// What a shell would do with a line that is only a path and plain words, without the cost of
    /// starting the shell. If that fails to start, run the line itself: a shell also runs scripts
    /// that have no `#!`.
    ///
    /// ```
    /// use timewindow_process::Program::{Direct, Shell};
    ///
    /// let words = ["./export", "--since=2h"].map(String::from);
    /// assert_eq!(Shell("./export  --since=2h".into()).without_shell(), Some(Direct(words.into())));
    /// for line in ["./export $HOME", "./export *", "./a\n./b", "A=/b ./c", "exit 3"] {
    ///     assert_eq!(Shell(line.into()).without_shell(), None);
    /// }
    /// ```
    pub fn without_shell(&self) -> Option<Self> {
        let Self::Shell(line) = self else { return None };
        let words = Vec::from_iter(line.split_ascii_whitespace().map(str::to_owned));
        let is_path = words
            .first()
            .is_some_and(|first| first.contains('/') && !first.contains('='));
        let is_plain = line
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b" +,-./:=@_".contains(&byte));
        (is_path && is_plain).then_some(Self::Direct(words))
    }
}
