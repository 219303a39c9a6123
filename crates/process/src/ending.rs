//! The ways in which a child can end.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use rustix::process::Signal;

/// What ended a child.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// It exited with this code.
    Exited(i32),
    /// It died of this signal, which came from elsewhere.
    Signalled(i32),
    /// It, or a process that it left, reached the deadline. How it exited does not count.
    TimedOut,
    /// The [`Stopper`](crate::Stopper) passed this signal on.
    Stopped(Signal),
    /// The [`Sink`](crate::Sink) would take no more output.
    Refused,
}

impl Ending {
    pub(crate) fn of(status: ExitStatus) -> Self {
        match status.code() {
            Some(code) => Self::Exited(code),
            None => Self::Signalled(status.signal().unwrap_or_default()),
        }
    }
}
