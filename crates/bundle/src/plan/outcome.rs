//! What became of a section in one tick.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use timewindow_runner::{End, Ending, Obstacle};

use super::Due;

/// One section's result.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Outcome {
    pub(crate) reason: Reason,
    /// Why it was due, if it was.
    pub(crate) due: Option<Due>,
    /// How its keys show that its previous run exited 0 without publishing.
    pub(crate) unpublished: Option<Due>,
    /// It has gone undone for too long.
    pub(crate) stalled: bool,
    /// How many of its firings this tick lost.
    pub(crate) lost: u64,
    /// One of its runs succeeded, even if it owes more.
    pub(super) has_succeeded: bool,
    /// Its data is fit for those that depend on it.
    pub(super) is_usable: bool,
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
    Paused,
}

/// The cause of an outcome.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Reason {
    LeftOut(LeftOut),
    /// It lacks what it needs in order to run.
    Unfit(String),
    NotDue {
        age: Option<Duration>,
        fault: Option<Due>,
    },
    /// All that it owed was lost before it could be run.
    Lost(String),
    Blocked {
        dependency: String,
        status: Status,
        by_pause: bool,
    },
    /// This predecessor is about to run, once jitter lets it.
    Awaits(String),
    /// Another tick is running this predecessor.
    Beside(String),
    Held(Obstacle),
    Ran(Run),
}

/// Why a section takes no part in a tick.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LeftOut {
    Config,
    Skip,
    Only,
    Reboot,
    /// Another tick has it.
    Taken,
    /// Likewise, and its run is under way.
    Running,
}

/// A run that has ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Run {
    pub(crate) how: Exited,
    pub(crate) took: Duration,
    /// The end of its stderr.
    pub(crate) last_words: String,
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
    const GRACEFUL: i32 = 75;

    /// What the engine makes of it.
    pub(crate) fn end(&self) -> End {
        match self {
            Self::Code(0) => End::Done,
            Self::Code(Self::GRACEFUL) => End::Postponed,
            Self::Code(_) | Self::Signalled(_) => End::Failed,
            Self::TimedOut | Self::LeftoversTimedOut => End::TimedOut,
            // Even with exit 0: a job that tidies up on a signal has not done its work.
            Self::Stopped(_) => End::Interrupted,
            Self::NeverStarted(_) => End::Refused,
        }
    }

    pub(crate) fn status(&self) -> Status {
        match self.end() {
            End::Done => Status::Ran,
            End::Postponed => Status::Graceful,
            End::TimedOut | End::Abandoned => Status::TimedOut,
            End::Failed | End::Interrupted | End::Refused => Status::Failed,
        }
    }

    pub(crate) fn code(&self) -> Option<i32> {
        match self {
            Self::Code(code) => Some(*code),
            _ => None,
        }
    }
}

impl Run {
    pub(crate) fn silent(how: Exited, took: Duration) -> Self {
        let last_words = String::new();
        Self {
            how,
            took,
            last_words,
        }
    }

    pub(crate) fn ending(&self) -> Ending {
        match self.how.end() {
            End::Done => Ending::done(),
            end => Ending::new(end, self),
        }
    }
}

impl Status {
    pub(crate) fn is_failure(self) -> bool {
        matches!(self, Self::Failed | Self::TimedOut)
    }
}

impl Outcome {
    pub(crate) fn status(&self) -> Status {
        match &self.reason {
            Reason::LeftOut(_) => Status::Disabled,
            // A section that is backing off has failed, and its work is still not done.
            Reason::Unfit(_) | Reason::Lost(_) | Reason::Held(Obstacle::Backoff(_)) => {
                Status::Failed
            }
            Reason::NotDue { .. } => Status::Skipped,
            Reason::Blocked { .. } | Reason::Awaits(_) | Reason::Beside(_) => Status::Blocked,
            Reason::Held(Obstacle::Paused) => Status::Paused,
            Reason::Held(_) => Status::Deferred,
            Reason::Ran(run) => run.how.status(),
        }
    }

    pub(crate) fn run(&self) -> Option<&Run> {
        match &self.reason {
            Reason::Ran(run) => Some(run),
            _ => None,
        }
    }

    /// Whether a signal left its work unfinished.
    pub(crate) fn is_stopped(&self) -> bool {
        self.reason == Reason::Held(Obstacle::Stopping)
            || (self.run()).is_some_and(|run| run.how.end() == End::Interrupted)
    }

    /// Whether this is a success to which `later` adds nothing.
    pub(crate) fn stands_for(&self, later: &Self) -> bool {
        let is_clean = |outcome: &Self| {
            outcome.is_usable && outcome.unpublished.is_none() && outcome.lost == 0
        };
        self.status() == Status::Ran
            && later.status() == Status::Skipped
            && is_clean(self)
            && is_clean(later)
    }

    pub(super) fn waits_for_jitter(&self) -> bool {
        matches!(self.reason, Reason::Awaits(_))
    }

    /// Whether it is paused, or blocked by a section that is.
    pub(super) fn waits_for_pause(&self) -> bool {
        self.status() == Status::Paused
            || matches!(self.reason, Reason::Blocked { by_pause: true, .. })
    }
}

/// The dependency that stands in a section's way; one that a pause holds, if there is any. Each comes
/// with its name, and with whether the section has already had what it needs of it.
pub(crate) fn blocker<'a>(
    dependencies: impl IntoIterator<Item = (&'a str, &'a Outcome, bool)>,
) -> Option<Reason> {
    let unmet = dependencies.into_iter().filter(|&(_, outcome, had_it)| {
        // Only a run that has just gone wrong can have spoiled what it had.
        let is_met = outcome.is_usable || had_it && !outcome.status().is_failure();
        outcome.waits_for_pause() || !is_met
    });
    let (name, outcome, _) = unmet.min_by_key(|(_, outcome, _)| !outcome.waits_for_pause())?;
    Some(Reason::Blocked {
        dependency: name.to_owned(),
        status: outcome.status(),
        by_pause: outcome.waits_for_pause(),
    })
}
