//! Why a store step failed.

use std::fmt::Display;
use std::time::Duration;

use timewindow::duration;

/// A failed store step. None of these ever means "no record".
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The step outlasted its timeout. A write may still have happened.
    #[error("the store did not answer within {}", duration::format(*.0))]
    TimedOut(Duration),
    /// The store could not be reached, or refused the step.
    #[error("the store failed: {0}")]
    Failed(String),
    /// A later release wrote this state.
    #[error(
        "the state has format {found} and this program reads up to {supported}, \
         so it was left untouched; upgrade the program"
    )]
    NewerFormat {
        /// The version in the store.
        found: u32,
        /// The newest version that this program reads.
        supported: u32,
    },
    /// A stored record is not what its format says.
    #[error("the stored record `{key}` is damaged: {cause}")]
    Damaged {
        /// The record's key.
        key: String,
        /// What is wrong with it.
        cause: String,
    },
    /// Another tick has taken the lease, so the write was refused.
    #[error("the lease was lost to another tick, so nothing more was recorded")]
    LeaseLost,
}

impl Error {
    pub(crate) fn failed(cause: impl Display) -> Self {
        Self::Failed(cause.to_string())
    }

    pub(crate) fn check_format(found: u32, supported: u32) -> Result<(), Self> {
        if found <= supported {
            Ok(())
        } else {
            Err(Self::NewerFormat { found, supported })
        }
    }
}

/// Gives `step` at most `timeout`.
pub(crate) async fn bounded<T>(
    timeout: Duration,
    step: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    tokio::time::timeout(timeout, step)
        .await
        .unwrap_or(Err(Error::TimedOut(timeout)))
}
