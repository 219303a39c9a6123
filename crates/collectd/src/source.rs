//! Getting one source's output: from a command, a URL or PostgreSQL.

mod command;
pub(crate) mod postgres;
mod spool;
pub(crate) mod url;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use bytesize::ByteSize;
use timewindow::duration;
use timewindow_archive::Status;
use timewindow_http::Client;
use timewindow_postgres::Turn;
use timewindow_process::Stopper;

pub(crate) use self::command::Command;
use self::postgres::Postgres;
pub(crate) use self::spool::{Spool, Spools};
use self::url::Endpoint;

/// What is collected, with its variables expanded.
pub(crate) enum Source {
    Command(Command),
    Url(Box<Endpoint>),
    Postgres(Box<Postgres>),
}

/// Sources that are ready to collect, by name.
pub(crate) type Sources = HashMap<Arc<str>, Source>;

/// The bounds on one collection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Limits {
    pub timeout: Duration,
    /// Between SIGTERM and SIGKILL.
    pub kill_grace: Duration,
    pub max_output: ByteSize,
}

/// What a collection brought back. Output is never cut short: it is whole, or absent.
pub(crate) struct Collected {
    pub status: Status,
    pub error: Option<String>,
    pub output: Option<Spool>,
    /// Whether it failed because its server ended a query that took too long.
    pub is_timeout: bool,
}

/// A source that has nothing of its own left to wait for.
pub(crate) enum Ready<'a> {
    Command(&'a Command),
    Url(&'a Endpoint),
    Postgres(&'a Postgres, Turn),
}

impl Source {
    /// Waits for its turn at its server, if it has to take turns.
    pub(crate) async fn prepare(&self) -> Ready<'_> {
        match self {
            Self::Command(command) => Ready::Command(command),
            Self::Url(endpoint) => Ready::Url(endpoint),
            Self::Postgres(postgres) => Ready::Postgres(postgres, Box::pin(postgres.turn()).await),
        }
    }
}

impl Ready<'_> {
    /// Collects once, within `limits`.
    pub(crate) async fn collect(
        self,
        limits: Limits,
        output: Spool,
        client: &Client,
        stopper: &Stopper,
    ) -> Collected {
        // A command is told of the signal, and is given its grace.
        let has_grace = matches!(self, Self::Command(_));
        let collecting = async {
            match self {
                Self::Command(command) => Box::pin(command.collect(limits, output, stopper)).await,
                Self::Url(endpoint) => Box::pin(endpoint.collect(limits, output, client)).await,
                Self::Postgres(it, turn) => {
                    Box::pin(it.collect(turn, limits, output, stopper)).await
                }
            }
        };
        tokio::select! {
            biased;
            collected = collecting => collected,
            _ = stopper.stopped(), if !has_grace => Collected::stopped(),
        }
    }
}

impl Limits {
    fn output_bytes(self) -> usize {
        usize::try_from(self.max_output.as_u64()).unwrap_or(usize::MAX)
    }

    fn too_large(self) -> String {
        format!(
            "the output is over `max_output` ({}), so it was not kept",
            self.max_output
        )
    }
}

impl Collected {
    pub(crate) fn skipped() -> Self {
        Self {
            status: Status::Skipped,
            ..Self::failed("the previous collection was still running")
        }
    }

    pub(crate) fn stopped() -> Self {
        Self::failed(crate::snapshot::INTERRUPTED)
    }

    /// Unless the spool refused some of `output`.
    fn ok(output: Spool) -> Self {
        if let Some(refusal) = output.refusal {
            return Self::failed(refusal);
        }
        Self {
            status: Status::Ok,
            error: None,
            output: Some(output),
            is_timeout: false,
        }
    }

    fn failed(error: impl ToString) -> Self {
        Self {
            status: Status::Failed,
            error: Some(error.to_string()),
            output: None,
            is_timeout: false,
        }
    }

    fn timed_out(limits: Limits) -> Self {
        let error = format!("timed out after {}", duration::format(limits.timeout));
        Self {
            status: Status::TimedOut,
            ..Self::failed(error)
        }
    }

    /// Adds what the source itself said to the error.
    fn saying(mut self, said: &str) -> Self {
        if let Some(error) = self.error.as_mut().filter(|_| !said.is_empty()) {
            error.push_str(": ");
            error.push_str(said);
        }
        self
    }

    fn keeping(self, output: Spool) -> Self {
        Self {
            output: Some(output).filter(|output| output.len() != 0 && output.refusal.is_none()),
            ..self
        }
    }
}

/// How many characters of a source's own complaint go into an error.
const EXCERPT: usize = 500;
