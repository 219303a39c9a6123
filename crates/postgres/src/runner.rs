//! Running statements: read-only, under the server's own timeouts, and in bounded memory.

use std::borrow::Cow;
use std::pin::pin;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, TryStreamExt};
use serde::de::DeserializeOwned;
use serde_json::{Number, Value};
use tokio::time::{Instant, timeout_at};
use tokio_postgres::types::{FromSql, Type};
use tokio_postgres::{RowStream, SimpleQueryMessage};

use crate::error::Error;
use crate::query::Bounds;
use crate::rows::{self, Rows};
use crate::session::Session;
use crate::sql::{as_show, trim_end};

/// A session, and what its statements may use.
#[derive(Clone, Copy)]
pub(crate) struct Runner<'a> {
    pub session: &'a Session,
    pub bounds: Bounds,
    pub deadline: Instant,
    /// The same by the server's clock, in milliseconds since 1970, once that is known.
    pub server_deadline: Option<u128>,
}

/// A statement that the server has been sent. Answers must be received in order.
pub(crate) type Sent<'a> = BoxFuture<'a, Result<RowStream, Error>>;

/// Our own statements take one process, compile nothing, call only the server's own functions, and get
/// names in no known encoding as they are.
const PLAIN: &str = "SET LOCAL jit = off; \
    SET LOCAL search_path = pg_catalog, pg_temp; SET LOCAL max_parallel_workers_per_gather = 0; \
    SELECT set_config('client_encoding', 'SQL_ASCII', true) WHERE getdatabaseencoding() = 'SQL_ASCII'";

impl<'a> Runner<'a> {
    /// Runs a statement of the user's, which is not sent until its transaction is known to be read-only.
    pub(crate) async fn run(self, sql: &str, rows: Rows) -> Result<Rows, Error> {
        let client = self.session.client();
        until(self.deadline, async {
            match (as_show(sql), self.session.is_console) {
                (Some(show), _) => return self.show(&show, rows).await,
                (None, true) => return Err(Error::NotShow),
                (None, false) => {}
            }
            client.batch_execute(&self.begin("")).await?;
            let rows = self.receive(self.select(sql), rows).await;
            // If this fails the connection is gone, which the next query reports.
            _ = client.batch_execute("ROLLBACK").await;
            rows
        })
        .await
    }

    /// Sends statements of our own in one round trip, and one transaction, in which the server gathers its
    /// statistics only once. A savepoint frees each one's locks, and keeps its failure from the others.
    pub(crate) fn send<'s>(self, statements: impl Iterator<Item = &'s str>) -> Vec<Sent<'a>> {
        let client = self.session.client();
        let send = |(index, sql)| {
            if self.deadline <= Instant::now() {
                return async { Err(Error::TimedOut) }.boxed();
            }
            let begin = match index {
                0 => {
                    // At a higher level, one snapshot would hold vacuum back until the last of them.
                    let begin = self.begin("ISOLATION LEVEL READ COMMITTED");
                    format!("{begin}; {PLAIN}; SAVEPOINT start")
                }
                _ => format!("ROLLBACK TO start; {}", self.timeout()),
            };
            let begun = started(async move { client.batch_execute(&begin).await });
            let rows = started(self.select(sql));
            async {
                begun.await?;
                rows.await
            }
            .boxed()
        };
        let sent = Vec::from_iter(statements.enumerate().map(send));
        if !sent.is_empty() {
            // A rollback would count among the database's.
            client.batch_execute("COMMIT").now_or_never();
        }
        sent
    }

    /// Adds the answer to `rows`.
    pub(crate) async fn receive(self, sent: Sent<'_>, mut rows: Rows) -> Result<Rows, Error> {
        until(self.deadline, async {
            let mut stream = pin!(sent.await?);
            while let Some(row) = stream.try_next().await? {
                let line = row.try_get::<_, Option<Lossy>>(0)?;
                rows.add(line.as_ref().map(|line| &*line.0))?;
            }
            Ok(rows)
        })
        .await
    }

    /// Runs one statement of our own.
    pub(crate) async fn fetch(self, sql: &str, rows: Rows) -> Result<Rows, Error> {
        match self.session.is_console {
            true => Err(Error::NotShow),
            false => (self.receive(self.send([sql].into_iter()).remove(0), rows)).await,
        }
    }

    /// Runs one statement of our own, whose rows are no part of the result.
    pub(crate) async fn ask<T: DeserializeOwned>(mut self, sql: &str) -> Result<Vec<T>, Error> {
        self.bounds.bytes = 16 << 20;
        let rows = Rows::new(self.bounds.bytes, false, None);
        self.fetch(sql, rows).await?.parse()
    }

    /// Local settings pass through a connection pooler, and leave nothing behind in it.
    fn begin(self, mode: &str) -> String {
        let (lock, timeout) = (milliseconds(self.bounds.lock_timeout), self.timeout());
        format!("BEGIN READ ONLY {mode}; SET LOCAL lock_timeout = {lock}; {timeout}")
    }

    /// The server must give up by the deadline too, or its work would outlive the reading.
    fn timeout(self) -> String {
        let left = self.deadline.saturating_duration_since(Instant::now());
        let most = milliseconds(self.bounds.statement_timeout.min(left));
        match self.server_deadline {
            None => format!("SET LOCAL statement_timeout = {most}"),
            // Only the server knows when it comes to a statement that was sent ahead.
            Some(end) => format!(
                "SELECT pg_catalog.set_config('statement_timeout', least({most}, greatest(1,
                     {end} - extract(epoch FROM pg_catalog.clock_timestamp()) * 1000))::int::text, true)"
            ),
        }
    }

    fn select(self, sql: &str) -> Sent<'a> {
        let sql = trim_end(sql);
        // The server knows every type's JSON, and holds back a row that is too large to receive. A
        // prepared statement is one statement, so `sql` cannot end the read-only transaction.
        let wrapped = format!(
            "SELECT CASE WHEN octet_length(line) <= $1 THEN line END
             FROM (SELECT to_json(result.*)::text AS line FROM (\n{sql}\n) AS result OFFSET 0) AS lines"
        );
        let limit = i64::try_from(self.bounds.bytes).unwrap_or(i64::MAX);
        let (client, limit) = (self.session.client(), [(limit, Type::INT8)]);
        async move { Ok(client.query_typed_raw(&wrapped, limit).await?) }.boxed()
    }

    /// `SHOW` cannot be a subquery, and the console speaks only the simple protocol, in text.
    async fn show(self, sql: &str, mut rows: Rows) -> Result<Rows, Error> {
        let mut stream = pin!(self.session.client().simple_query_raw(sql).await?);
        while let Some(message) = stream.try_next().await? {
            if let SimpleQueryMessage::Row(row) = message {
                let fields = row.columns().iter().enumerate().map(|(index, column)| {
                    let text = row.try_get(index).ok().flatten();
                    let is_counter = self.session.is_console && !is_text(column.name());
                    let number = text
                        .filter(|_| is_counter)
                        .and_then(|it| it.parse::<Number>().ok());
                    (
                        column.name(),
                        number.map_or(Value::from(text), Value::Number),
                    )
                });
                rows.add(Some(&rows::object(fields)))?;
            }
        }
        Ok(rows)
    }
}

/// Text from the server. The names of roles and the text of statements keep the encoding of the
/// database that they came from.
struct Lossy<'a>(Cow<'a, str>);

impl<'a> FromSql<'a> for Lossy<'a> {
    fn from_sql(_: &Type, raw: &'a [u8]) -> Result<Self, Box<dyn std::error::Error + Sync + Send>> {
        Ok(Self(String::from_utf8_lossy(raw)))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}

/// Does not even start `work` after the deadline.
pub(crate) async fn until<T>(
    deadline: Instant,
    work: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    if deadline <= Instant::now() {
        return Err(Error::TimedOut);
    }
    timeout_at(deadline, work)
        .await
        .unwrap_or(Err(Error::TimedOut))
}

/// The driver sends a request when its future is first polled.
fn started<F: Future>(request: F) -> impl Future<Output = F::Output> {
    let mut request = Box::pin(request);
    let at_once = request.as_mut().now_or_never();
    async {
        match at_once {
            Some(answer) => answer,
            None => request.await,
        }
    }
}

/// The console's columns that hold what a user chose, which may only look like a number. The driver
/// does not pass on their types.
fn is_text(column: &str) -> bool {
    let names = "name database user force_user application_name host value default";
    names.split(' ').any(|name| name == column)
}

/// A timeout as the server takes it: 0 would mean none.
fn milliseconds(timeout: Duration) -> u128 {
    timeout
        .as_nanos()
        .div_ceil(1_000_000)
        .clamp(1, i32::MAX as u128)
}
