//! Why a call on a scheduler failed.

use jiff::Timestamp;

/// Any error. A handler may return this, or whatever turns into it.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Why a call on a [`Scheduler`](crate::Scheduler) failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The store failed. A change may still have been made.
    #[error(transparent)]
    Store(#[from] timewindow_store::Error),
    /// An argument or a setting is not usable.
    #[error("{0}")]
    Invalid(String),
    /// No schedule has this key.
    #[error("there is no schedule `{0}`")]
    NotFound(String),
    /// The schedule with this key has yet to finish an earlier request.
    #[error("`{0}` has yet to finish an earlier request; wait for that, or `withdraw` it")]
    Busy(String),
    /// A backfill cannot tell which slots were done.
    #[error(
        "the history of `{key}` is whole only from {since}, so earlier slots may have been done; \
         backfill from then, or use `rerun`"
    )]
    Forgotten {
        /// The schedule.
        key: String,
        /// The earliest time that a backfill may start at.
        since: Timestamp,
    },
    /// The scheduler has been shut down, or its store has panicked.
    #[error("the scheduler has stopped")]
    Stopped,
    /// A shutdown could not record the end of every run.
    #[error("the ends of some runs were not recorded; another replica will find them interrupted")]
    Unrecorded,
}
