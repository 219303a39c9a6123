//! Why a command stops early, and the exit code that follows.

use std::fmt::Display;

use serde_json::json;
use timewindow_config::{HeaderError, Problems, Unset};
use timewindow_output::console;
use timewindow_report::{Exit, UrlError};

/// Why a command stopped before it had a report to print.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// The config is not usable. Exits 2.
    #[error(transparent)]
    Config(#[from] Problems),
    /// The command line or environment is not usable. Exits 2.
    #[error("{0}")]
    Usage(String),
    /// The work could not be done. Exits 1.
    #[error("{0}")]
    Failed(String),
}

impl Failure {
    /// A [`Usage`](Self::Usage) failure. Give the cause, then the remedy.
    pub fn usage(message: impl Display) -> Self {
        Self::Usage(message.to_string())
    }

    /// A [`Failed`](Self::Failed) failure. Give the cause, then the remedy.
    pub fn failed(message: impl Display) -> Self {
        Self::Failed(message.to_string())
    }

    /// The exit that this failure leads to.
    pub fn exit(&self) -> Exit {
        match self {
            Self::Config(_) | Self::Usage(_) => Exit::Usage,
            Self::Failed(_) => Exit::Failed,
        }
    }

    /// Prints the failure on stderr.
    pub fn print(&self) {
        match self {
            Self::Config(problems) => problems.print(),
            Self::Usage(message) | Self::Failed(message) => tracing::error!("{message}"),
        }
    }

    /// Prints the failure, and under `--json` the document that stands for the report.
    pub(crate) fn report(&self) {
        self.print();
        let problems = match self {
            Self::Config(problems) => problems.as_slice(),
            Self::Usage(_) | Self::Failed(_) => &[],
        };
        console::json(&json!({ "ok": false, "error": self.to_string(), "problems": problems }));
    }
}

impl From<timewindow_store::Error> for Failure {
    fn from(error: timewindow_store::Error) -> Self {
        Self::failed(error)
    }
}

impl From<Unset> for Failure {
    fn from(error: Unset) -> Self {
        Self::usage(error)
    }
}

impl From<HeaderError> for Failure {
    fn from(error: HeaderError) -> Self {
        Self::usage(error)
    }
}

impl From<UrlError> for Failure {
    fn from(error: UrlError) -> Self {
        Self::usage(error)
    }
}
