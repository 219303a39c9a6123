//! What to run, as a config names it.

use std::process::Command;

pub(crate) const SHELL: &str = "/bin/sh";

/// What to run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Program {
    /// The program and its arguments. An empty list fails to start.
    pub words: Vec<String>,
    /// What becomes of the processes that outlive it.
    pub leftovers: Leftovers,
}

/// What becomes of the processes that are still running when the child itself exits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Leftovers {
    /// They are part of the work: the run lasts until they end, or times out.
    #[default]
    Wait,
    /// They are ended, and the run's ending is the child's own.
    Kill,
}

impl Program {
    /// The usual shell, as the words that come before a line.
    pub const SH: [&str; 2] = [SHELL, "-c"];

    /// The command, to which the caller may add a folder and variables before [`run`](crate::run).
    pub fn command(&self) -> Command {
        let mut command = Command::new(self.name());
        command.args(self.words.iter().skip(1));
        command
    }

    /// The first word.
    pub fn name(&self) -> &str {
        self.words.first().map_or("", String::as_str)
    }
}
