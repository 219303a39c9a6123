//! The reasons for which a section is due.

use std::time::Duration;

use jiff::Timestamp;

/// Why a section is due.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Due {
    Forced,
    Reboot,
    EveryTick,
    NeverSucceeded,
    LastRunFailed,
    Firing(Timestamp),
    Stale {
        age: Duration,
    },
    /// The runner's own record is ahead of the clock.
    Future {
        ahead_by: Duration,
    },
    Key {
        key: String,
        fault: Fault,
    },
}

/// What is wrong with a published key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    Missing,
    Unreadable,
    Future,
    OlderThanClock,
    NotAdvanced,
    FromFailedRun,
}
