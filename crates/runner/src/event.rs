//! What happened, typed, for whoever reports it.

use crate::{Record, Run};

/// Something that a [`Scheduler`](crate::Scheduler) or a [`Session`](crate::Session) has done.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// A run's start is durable, and its work is about to begin.
    Started {
        /// The job's name.
        job: &'a str,
        /// The run.
        run: &'a Run,
    },
    /// A job's record is different, and on its way into the store.
    Changed {
        /// The job's name.
        job: &'a str,
        /// What it was; for a job that had none, an empty one.
        before: &'a Record,
        /// What it is.
        after: &'a Record,
    },
    /// A row is final, and on its way into the history.
    Recorded {
        /// The job's name.
        job: &'a str,
        /// A run that has ended, or firings that never ran.
        run: &'a Run,
    },
}
