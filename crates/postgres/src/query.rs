//! Running one query: read-only, under the server's own timeouts, and in bounded memory.

use std::num::NonZero;
use std::pin::pin;
use std::time::Duration;

use futures_util::TryStreamExt;
use serde_json::{Number, Value};
use tokio::time::Instant;
use tokio_postgres::SimpleQueryMessage;
use tokio_postgres::types::Type;

use crate::error::Error;
use crate::rows::{self, Rows};
use crate::session::Session;

/// A named statement.
#[derive(Clone, Debug)]
pub struct Query {
    pub(crate) name: String,
    pub(crate) sql: String,
    pub(crate) is_builtin: bool,
    /// Without `pg_monitor` it would succeed, and show a part of the truth.
    pub(crate) needs_monitor: bool,
    /// Its most important rows come first, so the last may be left out.
    pub(crate) is_ranked: bool,
}

/// The bounds on one reading.
#[derive(Clone, Copy, Debug)]
pub struct Bounds {
    /// How many readings may be connected to one server.
    pub connections: NonZero<u32>,
    /// For connecting and all the queries. It does not count the wait for one of `connections`,
    /// unless the server has stopped answering.
    pub timeout: Duration,
    /// For one query.
    pub statement_timeout: Duration,
    /// For one wait for a lock.
    pub lock_timeout: Duration,
    /// For the JSON.
    pub bytes: usize,
}

/// A session, and what its next query may use.
#[derive(Clone, Copy)]
pub(crate) struct Runner<'a> {
    pub session: &'a Session,
    pub bounds: Bounds,
    pub deadline: Instant,
    /// In bytes.
    pub room: usize,
    /// Whether rows past `room` are counted, in place of failing the query.
    pub may_leave_out: bool,
}

impl Query {
    /// `sql` is one `SELECT`, `WITH`, `VALUES`, `TABLE` or `SHOW`.
    pub fn new(name: impl Into<String>, sql: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            sql: sql.into(),
            is_builtin: false,
            needs_monitor: false,
            is_ranked: false,
        }
    }
}

impl Runner<'_> {
    pub(crate) async fn run(self, sql: &str) -> Result<Rows, Error> {
        let sql = sql.trim_end_matches(|c: char| c == ';' || c.is_whitespace());
        match (as_show(sql), self.session.is_console) {
            (Some(show), _) => return self.show(&show).await,
            (None, true) => return Err(Error::NotShow),
            (None, false) => {}
        }
        // The server must give up by the deadline too, or its work would outlive the reading.
        let left = self.deadline.saturating_duration_since(Instant::now());
        let statement = milliseconds(self.bounds.statement_timeout.min(left));
        let lock = milliseconds(self.bounds.lock_timeout);
        // Local settings pass through a connection pooler, and leave nothing behind in it.
        let begin = format!(
            "BEGIN READ ONLY; SET LOCAL statement_timeout = {statement}; SET LOCAL lock_timeout = {lock}"
        );
        let client = self.session.client();
        client.batch_execute(&begin).await?;
        let rows = self.select(sql).await;
        // If this fails the connection is gone, which the next query reports.
        _ = client.batch_execute("ROLLBACK").await;
        rows
    }

    async fn select(self, sql: &str) -> Result<Rows, Error> {
        // The server knows every type's JSON, and holds back a row that is too large to receive. A
        // prepared statement is one statement, so `sql` cannot end the read-only transaction.
        let wrapped = format!(
            "SELECT CASE WHEN octet_length(line) <= $1 THEN line END
             FROM (SELECT to_json(result.*)::text AS line FROM (\n{sql}\n) AS result OFFSET 0) AS lines"
        );
        let limit = [(i64::try_from(self.room).unwrap_or(i64::MAX), Type::INT8)];
        let mut stream = pin!(
            self.session
                .client()
                .query_typed_raw(&wrapped, limit)
                .await?
        );
        let mut rows = Rows::default();
        while let Some(row) = stream.try_next().await? {
            self.add(&mut rows, row.try_get(0)?)?;
        }
        Ok(rows)
    }

    /// `SHOW` cannot be a subquery, and the console speaks only the simple protocol, in text.
    async fn show(self, sql: &str) -> Result<Rows, Error> {
        let mut stream = pin!(self.session.client().simple_query_raw(sql).await?);
        let mut rows = Rows::default();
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
                self.add(&mut rows, Some(&rows::object(fields)))?;
            }
        }
        Ok(rows)
    }

    /// `row` is `None` if the server held it back.
    fn add(self, rows: &mut Rows, row: Option<&str>) -> Result<(), Error> {
        match row.filter(|_| rows.left_out == 0) {
            Some(row) => rows
                .push(row)
                .map_err(|error| Error::Connection(error.to_string()))?,
            None => rows.left_out += 1,
        }
        if self.room < rows.bytes() {
            rows.pop();
        }
        if rows.left_out == 0 || self.may_leave_out {
            Ok(())
        } else {
            Err(Error::TooLarge)
        }
    }
}

/// `sql` without its comments, if it is a `SHOW` and nothing else: the simple protocol would run a
/// second statement too.
fn as_show(sql: &str) -> Option<String> {
    let code = sql.lines().filter_map(|line| line.split("--").next());
    let words = Vec::from_iter(code.flat_map(str::split_whitespace));
    let show = words.join(" ");
    let show = show.trim_end_matches([';', ' ']);
    (words.first()?.eq_ignore_ascii_case("show") && !show.contains(';')).then(|| show.to_owned())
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
