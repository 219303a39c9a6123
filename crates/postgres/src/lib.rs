//! Connects to PostgreSQL as libpq does, and reads query results as JSON, gently.

mod address;
mod builtin;
mod tls;

use std::pin::pin;
use std::time::Duration;

use futures_util::TryStreamExt;
use tokio::time::Instant;
use tokio_postgres::Client;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::Type;

pub use self::address::{Address, Error as AddressError};
pub use self::builtin::builtin;
pub use self::tls::{Session, connect};

/// Named queries, and the bounds on each.
#[derive(Clone, Debug)]
pub struct Queries {
    /// Each one's name and text.
    pub named: Vec<(String, String)>,
    /// How long one may take.
    pub statement_timeout: Duration,
    /// How long one may wait for a lock.
    pub lock_timeout: Duration,
}

/// Why a query gave no rows.
#[derive(Debug, thiserror::Error)]
pub enum QueryError {
    /// The server refused it, or the connection was lost.
    #[error("{}", describe(.0))]
    Driver(#[from] tokio_postgres::Error),
    /// Its rows do not fit.
    #[error("too large")]
    TooLarge,
}

impl Queries {
    /// The rows of `sql` as a JSON array of at most `room` bytes.
    pub async fn run(
        &self,
        session: &Session,
        sql: &str,
        room: usize,
        deadline: Instant,
    ) -> Result<String, QueryError> {
        let client = &session.client;
        // The server must give up by the deadline too, or its work would outlive the collection.
        let left = deadline.saturating_duration_since(Instant::now());
        let statement = milliseconds(self.statement_timeout.min(left));
        let lock = milliseconds(self.lock_timeout);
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
    match (error.as_db_error(), std::error::Error::source(error)) {
        (Some(server), _)
            if [SqlState::SYNTAX_ERROR, SqlState::FEATURE_NOT_SUPPORTED]
                .contains(server.code()) =>
        {
            format!("{} (a query is one read-only SELECT)", server.message())
        }
        (Some(server), _) => server.message().to_owned(),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}
