//! State in PostgreSQL. Each step is one statement, which calls a function of the schema.
//!
//! ```no_run
//! # use std::{path::Path, time::Duration};
//! use timewindow_store::postgres::{Address, Pool};
//! use timewindow_store::{Scope, Store};
//!
//! let pool = Pool::new(Address::parse("postgres://app@db/shop", Path::new("."))?);
//! let store = Store::with(pool.backend(Scope::new("shop", "jobs", 1)), Duration::from_secs(5));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod pool;
mod schema;

use std::time::Duration;

use jiff::Timestamp;
pub use timewindow_postgres::{Address, AddressError};
use tokio_postgres::Row;
use tokio_postgres::types::{FromSql, Type};

pub use self::pool::{Parameter, Pool};
pub use self::schema::VERSION;
use crate::backend::{Answer, Bid, Then, Write, Written, async_trait};
use crate::history::nanoseconds;
use crate::{
    Backend, Claim, Entry, Error, LEASE_TERM, Lookup, Page, Position, Query, Records, Scope,
    Snapshot,
};

impl Pool {
    /// The way to `scope` in this database, for [`Store::with`](crate::Store::with).
    pub fn backend(&self, scope: Scope) -> impl Backend + use<> {
        Postgres {
            pool: self.clone(),
            scope,
            claimant: uuid::Uuid::new_v4().to_string(),
        }
    }
}

struct Postgres {
    pool: Pool,
    scope: Scope,
    claimant: String,
}

#[async_trait]
impl Backend for Postgres {
    async fn acquire(&self, Bid { token, beat }: Bid) -> Result<Answer, Error> {
        let sql = "SELECT * FROM timewindow.acquire(timewindow.open_scope($1, $2, $3), $3, $4, $5, $6, $7)";
        let parameters: [Parameter<'_>; _] = [
            (&token.as_bytes(), Type::BYTEA),
            (&beat.now.to_string(), Type::TEXT),
            (&milliseconds(LEASE_TERM), Type::INT8),
            (&beat.worst_case.map(milliseconds), Type::INT8),
        ];
        let row = self.one(sql, &parameters).await?;
        let previous_heartbeat = heartbeat(&row, "previous_heartbeat")?;
        Ok(match text(&row, "holder")? {
            Some(token) => Answer::Held {
                previous_heartbeat,
                token,
                overdue: get(&row, "overdue")?,
                remaining: Some(remaining(&row)?),
            },
            None => Answer::Won {
                previous_heartbeat,
                controls: records(&row, "controls")?,
                memo: text(&row, "memo")?,
            },
        })
    }

    async fn read(&self, _: &[Lookup]) -> Result<Snapshot, Error> {
        let sql = "SELECT (SELECT heartbeat FROM timewindow.scopes WHERE id = own),
                       timewindow.get(own, false) AS records, timewindow.get(own, true) AS controls,
                       ARRAY(SELECT unnest(ARRAY[variant, note]) FROM timewindow.scopes
                             WHERE family = $4 AND name <> $2 AND note IS NOT NULL) AS siblings
                   FROM timewindow.find_scope($1, $2, $3) own";
        let family = self.scope.family().map(|(family, _)| family.as_bytes());
        let Some(row) = self.all(sql, &[(&family, Type::BYTEA)]).await?.pop() else {
            return Ok(Snapshot::default());
        };
        Ok(Snapshot {
            records: records(&row, "records")?,
            heartbeat: heartbeat(&row, "heartbeat")?,
            published: Vec::new(),
            controls: records(&row, "controls")?,
            siblings: records(&row, "siblings")?,
        })
    }

    async fn write(&self, write: Write) -> Result<Written, Error> {
        // Newer records mean a successor, so their format is left unchecked: the lease is lost.
        let sql = "SELECT * FROM timewindow.write(timewindow.find_scope($1, $2, NULL), $4, $5, $6, $7, \
                   $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18, $19, $20, $21)";
        let (beat, changes, entries) = (write.beat, &write.changes, &write.entries);
        let term = (write.then == Then::Renew).then_some(LEASE_TERM);
        let worst_case = beat.and_then(|beat| beat.worst_case);
        let (family, variant) = self.scope.family().unzip();
        let keys = Vec::from_iter(changes.keys().map(String::as_bytes));
        let values = Vec::from_iter(changes.values().map(bytes));
        let parameters: [Parameter<'_>; _] = [
            (&write.token.as_bytes(), Type::BYTEA),
            (&write.sequence.cast_signed(), Type::INT8),
            (&term.map(milliseconds), Type::INT8),
            (&beat.map(|beat| beat.now.to_string()), Type::TEXT),
            (&worst_case.map(milliseconds), Type::INT8),
            (&keys, Type::BYTEA_ARRAY),
            (&values, Type::BYTEA_ARRAY),
            (&family.map(str::as_bytes), Type::BYTEA),
            (&variant.map(str::as_bytes), Type::BYTEA),
            (&bytes(&write.note), Type::BYTEA),
            (&nanoseconds(write.aging.cutoff), Type::INT8),
            (&write.aging.memo.as_bytes(), Type::BYTEA),
            (&each(entries, |e| e.job.as_bytes()), Type::BYTEA_ARRAY),
            (&each(entries, |e| e.id.cast_signed()), Type::INT8_ARRAY),
            (&each(entries, |e| nanoseconds(e.at)), Type::INT8_ARRAY),
            (&each(entries, |e| e.failed), Type::BOOL_ARRAY),
            (&each(entries, |e| e.json.as_bytes()), Type::BYTEA_ARRAY),
            (&each(entries, |e| bytes(&e.output)), Type::BYTEA_ARRAY),
        ];
        let row = self.one(sql, &parameters).await?;
        Ok(Written {
            held: get::<Option<bool>>(&row, "held")?.ok_or(Error::LeaseLost)?,
            controls: records(&row, "controls")?,
        })
    }

    async fn history(&self, query: &Query) -> Result<Page, Error> {
        let sql = "SELECT * FROM timewindow.search(timewindow.find_scope($1, $2, $3), $4, $5, $6, $7, $8, $9)";
        let before = query.before.and_then(|at| i64::try_from(at.0).ok());
        let parameters: [Parameter<'_>; _] = [
            (&each(&query.jobs, String::as_bytes), Type::BYTEA_ARRAY),
            (&query.since.map_or(0, nanoseconds), Type::INT8),
            (&query.until.map_or(i64::MAX, nanoseconds), Type::INT8),
            (&query.failed, Type::BOOL),
            (&before.unwrap_or(i64::MAX), Type::INT8),
            (&i64::try_from(query.wanted()).ok(), Type::INT8),
        ];
        let rows = self.all(sql, &parameters).await?;
        Ok(query.page(rows.iter().map(entry).collect::<Result<_, _>>()?))
    }

    async fn output(&self, job: &str, id: u64) -> Result<Option<String>, Error> {
        let sql = "SELECT output FROM timewindow.history \
                   WHERE scope = (SELECT timewindow.find_scope($1, $2, $3)) \
                   AND sha256(job) = sha256($4) AND id = $5";
        let parameters: [Parameter<'_>; _] = [
            (&job.as_bytes(), Type::BYTEA),
            (&id.cast_signed(), Type::INT8),
        ];
        let row = self.all(sql, &parameters).await?.pop();
        row.map_or(Ok(None), |row| text(&row, "output"))
    }

    async fn control(&self, key: &str, json: Option<String>) -> Result<(), Error> {
        let sql =
            "SELECT timewindow.put(timewindow.open_scope($1, $2, $3), true, ARRAY[$4], ARRAY[$5])";
        let parameters: [Parameter<'_>; _] =
            [(&key.as_bytes(), Type::BYTEA), (&bytes(&json), Type::BYTEA)];
        self.one(sql, &parameters).await.map(drop)
    }

    async fn claim(&self, key: &str, hold: Duration) -> Result<Claim, Error> {
        let row = self.mark(key, Some(&self.claimant), None, hold).await?;
        Ok(match text(&row, "claimant")? {
            None => Claim::Done(text(&row, "outcome")?.unwrap_or_default()),
            Some(claimant) if claimant == self.claimant => Claim::Won,
            Some(_) => Claim::Held {
                remaining: remaining(&row)?,
            },
        })
    }

    async fn settle(&self, key: &str, note: &str, keep: Duration) -> Result<(), Error> {
        self.mark(key, None, Some(note), keep).await.map(drop)
    }

    async fn connect(&self) -> Result<(), Error> {
        self.pool.connect().await
    }

    fn disconnect(&self) {
        self.pool.disconnect();
    }
}

impl Postgres {
    /// `$1` to `$3` say what we are: the schema's version, the scope, and its format.
    async fn all(&self, sql: &str, rest: &[Parameter<'_>]) -> Result<Vec<Row>, Error> {
        let (name, format) = (self.scope.id().into_bytes(), i64::from(self.scope.format()));
        let own: [Parameter<'_>; _] = [
            (&VERSION, Type::INT4),
            (&name, Type::BYTEA),
            (&format, Type::INT8),
        ];
        self.pool.query(sql, &[&own, rest].concat()).await
    }

    async fn one(&self, sql: &str, rest: &[Parameter<'_>]) -> Result<Row, Error> {
        let row = self.all(sql, rest).await?.pop();
        row.ok_or_else(|| Error::failed("it was opened only to read"))
    }

    async fn mark(
        &self,
        key: &str,
        claimant: Option<&str>,
        outcome: Option<&str>,
        lasts: Duration,
    ) -> Result<Row, Error> {
        let sql = "SELECT claimant, outcome, timewindow.milliseconds_until(ends) AS remaining \
                   FROM timewindow.claim(timewindow.open_scope($1, $2, $3), $4, $5, $6, $7)";
        let parameters: [Parameter<'_>; _] = [
            (&key.as_bytes(), Type::BYTEA),
            (&claimant.map(str::as_bytes), Type::BYTEA),
            (&outcome.map(str::as_bytes), Type::BYTEA),
            (&milliseconds(lasts), Type::INT8),
        ];
        self.one(sql, &parameters).await
    }
}

fn each<'a, T, U>(items: &'a [T], part: impl Fn(&'a T) -> U) -> Vec<U> {
    items.iter().map(part).collect()
}

fn bytes(text: &Option<String>) -> Option<&[u8]> {
    text.as_deref().map(str::as_bytes)
}

/// Small enough for the server to add to the present.
fn milliseconds(duration: Duration) -> i64 {
    duration.as_millis().min(1 << 42) as i64
}

fn get<'a, T: FromSql<'a>>(row: &'a Row, column: &str) -> Result<T, Error> {
    row.try_get(column).map_err(Error::failed)
}

fn utf8(bytes: &[u8], column: &str) -> Result<String, Error> {
    String::from_utf8(bytes.to_vec()).map_err(|cause| Error::Damaged {
        key: column.to_owned(),
        cause: cause.to_string(),
    })
}

fn text(row: &Row, column: &str) -> Result<Option<String>, Error> {
    let bytes: Option<&[u8]> = get(row, column)?;
    bytes.map(|bytes| utf8(bytes, column)).transpose()
}

fn records(row: &Row, column: &str) -> Result<Records, Error> {
    let flat: Vec<&[u8]> = get(row, column)?;
    let pair = |[key, json]: &[&[u8]; 2]| Ok((utf8(key, column)?, utf8(json, column)?));
    flat.as_chunks().0.iter().map(pair).collect()
}

fn heartbeat(row: &Row, column: &str) -> Result<Option<Timestamp>, Error> {
    Ok(get::<Option<&str>>(row, column)?.and_then(|text| text.parse().ok()))
}

fn remaining(row: &Row) -> Result<Duration, Error> {
    get(row, "remaining").map(|left: i64| Duration::from_millis(left.unsigned_abs()))
}

fn entry(row: &Row) -> Result<(Position, Entry), Error> {
    let entry = Entry {
        job: utf8(get(row, "job")?, "job")?,
        id: get::<i64>(row, "id")?.cast_unsigned(),
        at: Timestamp::from_nanosecond(get::<i64>(row, "at")?.into()).map_err(Error::failed)?,
        failed: get(row, "failed")?,
        json: utf8(get(row, "json")?, "json")?,
        output: None,
    };
    Ok((
        Position(get::<i64>(row, "position")?.cast_unsigned()),
        entry,
    ))
}
