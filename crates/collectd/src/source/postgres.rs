//! PostgreSQL: each query's rows as JSON, read-only and under timeouts.
//!
//! Every collection makes its own connection. An idle daemon then holds none, and a server that
//! restarted or failed over needs no special handling.

mod address;
mod builtin;
mod tls;

use std::pin::pin;
use std::time::Duration;

use futures_util::TryStreamExt;
use serde_json::{Value, json};
use timewindow_cli::text;
use tokio::time::{Instant, timeout_at};
use tokio_postgres::Client;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::Type;

pub(crate) use self::address::Address;
pub(crate) use self::builtin::builtin;
use super::{Collected, EXCERPT, Limits};

/// A server, and what to ask it.
pub(crate) struct Postgres {
    pub address: Address,
    pub queries: Queries,
}

/// Named queries, and the bounds on each.
#[derive(Clone, Debug)]
pub(crate) struct Queries {
    pub named: Vec<(String, String)>,
    pub statement_timeout: Duration,
    pub lock_timeout: Duration,
}

#[derive(Debug, thiserror::Error)]
enum QueryError {
    #[error("{}", describe(.0))]
    Driver(#[from] tokio_postgres::Error),
    #[error("too large")]
    TooLarge,
}

impl Postgres {
    /// An object with each query's rows, or `{"error": …}` in place of those that failed.
    pub(super) async fn collect(&self, limits: Limits) -> Collected {
        let deadline = timewindow_process::Deadline::after(limits.timeout, Duration::ZERO).at;
        let session = match timeout_at(deadline, tls::connect(&self.address)).await {
            Ok(Ok(session)) => session,
            Ok(Err(error)) => return Collected::failed("cannot connect").saying(&error),
            Err(_) => return Collected::timed_out(limits).saying("no connection was made"),
        };

        let (mut fields, mut errors) = (Vec::new(), Vec::new());
        let mut room = limits.output_bytes();
        for (name, sql) in &self.queries.named {
            let rows = match timeout_at(deadline, self.query(&session.client, sql, room, deadline))
                .await
            {
                Ok(Ok(rows)) => Ok(rows),
                Ok(Err(QueryError::TooLarge)) => Err(limits.too_large()),
                Ok(Err(error)) => Err(error.to_string()),
                Err(_) => Err("no time was left".to_owned()),
            };
            let value = rows.unwrap_or_else(|error| {
                errors.push(format!("query `{name}`: {error}"));
                json!({ "error": error }).to_string()
            });
            room = room.saturating_sub(value.len());
            fields.push(format!("{}:{value}", Value::from(name.as_str())));
        }

        let output = format!("{{{}}}", fields.join(",")).into_bytes();
        let errors = errors.join("; ");
        if errors.is_empty() {
            Collected::ok(output)
        } else if deadline <= Instant::now() {
            Collected::timed_out(limits).saying(&errors).keeping(output)
        } else {
            Collected::failed(errors).keeping(output)
        }
    }

    /// The rows of `sql` as a JSON array of at most `room` bytes.
    async fn query(
        &self,
        client: &Client,
        sql: &str,
        room: usize,
        deadline: Instant,
    ) -> Result<String, QueryError> {
        // The server must give up by the deadline too, or its work would outlive the collection.
        let left = deadline.saturating_duration_since(Instant::now());
        let statement = milliseconds(self.queries.statement_timeout.min(left));
        let lock = milliseconds(self.queries.lock_timeout);
        // Local settings pass through a connection pooler, and leave nothing behind in it.
        let begin = format!(
            "BEGIN READ ONLY; SET LOCAL statement_timeout = {statement}; SET LOCAL lock_timeout = {lock}"
        );
        client.batch_execute(&begin).await?;
        let rows = rows_as_json(client, sql, room).await;
        // If this fails the connection is gone, which the next query reports.
        _ = client.batch_execute("ROLLBACK").await;
        rows
    }
}

async fn rows_as_json(client: &Client, sql: &str, room: usize) -> Result<String, QueryError> {
    // The server knows every type's JSON, and holds back a row that is too large to receive. A
    // prepared statement is one statement, so `sql` cannot end the read-only transaction.
    let wrapped = format!(
        "SELECT CASE WHEN octet_length(line) <= $1 THEN line END
         FROM (SELECT to_json(result.*)::text AS line FROM (\n{}\n) AS result OFFSET 0) AS lines",
        sql.trim_end_matches(|c: char| c == ';' || c.is_whitespace()),
    );
    let limit = i64::try_from(room).unwrap_or(i64::MAX);
    let mut rows = pin!(
        client
            .query_typed_raw(&wrapped, [(limit, Type::INT8)])
            .await?
    );
    let mut array = String::from("[");
    while let Some(row) = rows.try_next().await? {
        if 1 < array.len() {
            array.push(',');
        }
        array.push_str(
            row.try_get::<_, Option<&str>>(0)?
                .ok_or(QueryError::TooLarge)?,
        );
        if room <= array.len() {
            return Err(QueryError::TooLarge);
        }
    }
    Ok(array + "]")
}

/// A timeout as the server takes it: 0 would mean none.
fn milliseconds(timeout: Duration) -> u128 {
    timeout
        .as_nanos()
        .div_ceil(1_000_000)
        .clamp(1, i32::MAX as u128)
}

/// The driver's own text is only a category, such as "db error".
fn describe(error: &tokio_postgres::Error) -> String {
    let text = match (error.as_db_error(), std::error::Error::source(error)) {
        (Some(server), _)
            if [SqlState::SYNTAX_ERROR, SqlState::FEATURE_NOT_SUPPORTED]
                .contains(server.code()) =>
        {
            format!("{} (a query is one read-only SELECT)", server.message())
        }
        (Some(server), _) => server.message().to_owned(),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    };
    text::excerpt(text.as_bytes(), false, EXCERPT)
}
