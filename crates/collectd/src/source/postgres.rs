//! A PostgreSQL source: each query's rows as JSON.

use std::num::NonZero;
use std::time::Duration;

use timewindow_output::text;
use timewindow_postgres::{Address, Bounds, Error, Query, Servers, Turn};

use super::{Collected, EXCERPT, Limits, Seat, Spool};

/// One for the process, so that a server's limit holds across a reload.
static SERVERS: Servers = Servers::new();

/// A server, and what to ask it.
pub(crate) struct Postgres {
    pub address: Address,
    pub queries: Queries,
}

/// Named queries, and how hard they may lean on the server.
#[derive(Clone, Debug)]
pub(crate) struct Queries {
    pub named: Vec<Query>,
    pub connections: NonZero<u32>,
    pub statement_timeout: Duration,
    pub lock_timeout: Duration,
}

impl Postgres {
    pub(super) async fn turn(&self) -> Turn<'static> {
        SERVERS.turn(&self.address, self.queries.connections).await
    }

    /// An object with each query's rows, or `null` in place of those that failed.
    pub(super) async fn collect(
        &self,
        turn: Turn<'_>,
        limits: Limits,
        mut output: Spool,
        seat: &mut Seat<'_>,
    ) -> Collected {
        let Self { address, queries } = self;
        let bounds = Bounds {
            connections: queries.connections,
            timeout: limits.timeout,
            statement_timeout: queries.statement_timeout,
            lock_timeout: queries.lock_timeout,
            bytes: limits.output_bytes(),
        };
        let describe = |error: &Error| match error {
            Error::TooLarge => limits.too_large(),
            other => text::excerpt(other.to_string().as_bytes(), false, EXCERPT),
        };
        let mut connected = match turn.connect(address, bounds).await {
            Ok(connected) => connected,
            Err(Error::TimedOut) => {
                return Collected::timed_out(limits).saying("no connection was made");
            }
            Err(error) => return Collected::failed("cannot connect").saying(&describe(&error)),
        };
        seat.leave_for(connected.reserve()).await;
        let reading = connected.read(&queries.named).await;

        let failures = reading.failures.iter().map(|(error, names)| {
            let noun = if names.len() == 1 { "query" } else { "queries" };
            format!("{noun} `{}`: {}", names.join("`, `"), describe(error))
        });
        let error = Vec::from_iter(failures).join("; ");
        _ = output.push(reading.json.as_bytes());
        if error.is_empty() {
            Collected::ok(output)
        } else if reading.timed_out {
            Collected::timed_out(limits).saying(&error).keeping(output)
        } else {
            Collected::failed(error).keeping(output)
        }
    }
}
