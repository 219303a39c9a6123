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
}
