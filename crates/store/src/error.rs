//! Why a store step failed.

use std::fmt::Display;
use std::path::PathBuf;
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
    /// The state's file is not as it was written.
    #[error(
        "the state in {} is damaged: {cause}; restore that file from a backup, or move it away \
         to start afresh, which forgets what was done and what is owed",
        .path.display()
    )]
    DamagedFile {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        cause: String,
    },
    /// The state's file or its lock went away under the holder, and the lease with it.
    #[error(
        "the state in {} was removed or replaced while in use, so the lease is lost and nothing \
         more was recorded",
        .0.display()
    )]
    Removed(PathBuf),
    /// Redis has no state, and may have evicted it. The next bid goes ahead.
    #[error(
        "Redis has no state for this config, and its maxmemory-policy `{0}` lets it evict ours; \
         unless this is the first tick, what was owed is forgotten. The next tick starts afresh; \
         set the policy to `noeviction`, or use another Redis"
    )]
    Evicted(String),
    /// Another tick has taken the lease, so the write was refused.
    #[error("the lease was lost to another tick, so nothing more was recorded")]
    LeaseLost,
}

impl Error {
    pub(crate) fn failed(cause: impl Display) -> Self {
        Self::Failed(cause.to_string())
    }

    pub(crate) fn ends_the_lease(&self) -> bool {
        matches!(self, Self::LeaseLost | Self::Removed(_))
    }

    /// Compares a stored format with the newest that this program reads.
    ///
    /// # Errors
    /// [`Error::NewerFormat`] if it is newer.
    pub fn check_format(found: u32, supported: u32) -> Result<(), Self> {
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
