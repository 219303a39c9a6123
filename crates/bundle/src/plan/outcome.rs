//! What became of a section in one tick.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Due;

/// One section's result.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Outcome {
    pub(crate) reason: Reason,
    /// Why it was due, if it was.
    pub(crate) due: Option<Due>,
    /// Its previous run exited 0 without publishing.
    pub(crate) unpublished: bool,
    /// It has gone undone for too long.
    pub(crate) stalled: bool,
}

/// The word for an outcome.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Status {
    /// Only in a dry run, in place of `Ran`.
    Due,
    Ran,
    Skipped,
    Deferred,
    Blocked,
    Graceful,
    Failed,
    TimedOut,
    Disabled,
}

/// The cause of an outcome.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Reason {
    LeftOut(LeftOut),
    /// Each entry is a variable, or several joined by "or".
    MissingEnv(Vec<String>),
    Fresh {
        age: Duration,
    },
    Blocked {
        dependency: String,
        status: Status,
    },
    NoTime {
        needed: Duration,
        left: Duration,
    },
    Halted(Halt),
    Exited {
        how: Exited,
        took: Duration,
    },
}

/// Why a section takes no part in a tick.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LeftOut {
    Config,
    Skip,
    Only,
}

/// Why a tick starts nothing more.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Halt {
    Signal(i32),
    LeaseLost,
}

/// How a child ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Exited {
    Code(i32),
    Signalled(i32),
    TimedOut,
    /// It exited, and a process that it left running timed out.
    LeftoversTimedOut,
    /// The runner passed on a signal to stop.
    Stopped(i32),
    NeverStarted(String),
}

impl Exited {
    /// `EX_TEMPFAIL`: a passing upstream fault, with no data lost.
    pub(crate) const GRACEFUL: i32 = 75;

    pub(crate) fn status(&self) -> Status {
        match self {
            Self::Code(0) => Status::Ran,
            Self::Code(Self::GRACEFUL) => Status::Graceful,
            Self::TimedOut | Self::LeftoversTimedOut => Status::TimedOut,
            Self::Code(_) | Self::Signalled(_) | Self::Stopped(_) | Self::NeverStarted(_) => {
                Status::Failed
            }
        }
    }
}

impl Outcome {
    pub(crate) fn status(&self) -> Status {
        match &self.reason {
            Reason::LeftOut(_) => Status::Disabled,
            Reason::MissingEnv(_) => Status::Failed,
            Reason::Fresh { .. } => Status::Skipped,
            Reason::Blocked { .. } => Status::Blocked,
            Reason::NoTime { .. } | Reason::Halted(_) => Status::Deferred,
            Reason::Exited { how, .. } => how.status(),
        }
    }

    /// How long it ran, if it did.
    pub(crate) fn took(&self) -> Option<Duration> {
        match self.reason {
            Reason::Exited { took, .. } => Some(took),
            _ => None,
        }
    }
}
