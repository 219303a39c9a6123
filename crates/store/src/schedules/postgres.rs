//! Schedules in PostgreSQL. Each step is one statement; `schedules.sql` has the functions.

use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use tokio_postgres::Row;
use tokio_postgres::types::{ToSql, Type};

use super::contract::{Definition, Exchange, Fence, Put, Reply, ScheduleStore, Stored, Then};
use super::document::Document;
use super::numbers::{check_clock, count, instant, verdict, wake, waking};
use crate::Error;
use crate::postgres::{Address, Parameter, Pool, VERSION};

type Argument<'a> = (Box<dyn ToSql + Send + Sync + 'a>, Type);

/// One service's schedules in PostgreSQL. Clones share their connections.
#[derive(Clone, Debug)]
pub struct PostgresStore {
    service: String,
    calls: Pool,
    /// Apart, so that a burst of calls cannot hold up a heartbeat.
    exchanges: Pool,
}

impl PostgresStore {
    /// Connects as `psql` would with `url`, and creates or upgrades the schema `timewindow`.
    /// Schedulers that give the same `service` are replicas.
    ///
    /// # Errors
    /// When `url` is not usable, the server is not reached, refuses or has another time, or its
    /// schema is newer.
    pub async fn connect(url: &str, service: &str) -> Result<Self, Error> {
        let address = Address::parse(url, Path::new(".")).map_err(Error::failed)?;
        let store = Self {
            service: service.to_owned(),
            calls: Pool::new(address.clone()),
            exchanges: Pool::new(address),
        };
        let sql = "SELECT timewindow.microseconds(), timewindow.service($1, $2)";
        let opened = store.query(&store.calls, sql, &[]);
        for row in crate::error::bounded(Exchange::SKEW, opened).await? {
            check_clock(row.try_get(0).map_err(Error::failed)?)?;
        }
        Ok(store)
    }

    /// `$1` and `$2` are the schema's version and the service.
    async fn query(
        &self,
        pool: &Pool,
        sql: &str,
        more: &[Argument<'_>],
    ) -> Result<Vec<Row>, Error> {
        let mut all: Vec<Parameter<'_>> = vec![(&VERSION, Type::INT4), (&self.service, Type::TEXT)];
        all.extend(
            more.iter()
                .map(|(value, kind)| (&**value as _, kind.clone())),
        );
        pool.query(sql, &all).await
    }
}

#[async_trait]
impl ScheduleStore for PostgresStore {
    async fn put(&self, puts: Vec<Put>) -> Result<(), Error> {
        let sql = "SELECT timewindow.put_schedules(timewindow.service($1, $2), $3, $4, $5, $6, $7, $8, $9)";
        let new = Vec::from_iter(puts.iter().map(|put| &put.definition));
        let arguments = [
            column(&new, Type::TEXT_ARRAY, |new| &*new.key),
            column(&new, Type::TEXT_ARRAY, |new| &*new.handler),
            column(&new, Type::TEXT_ARRAY, |new| &*new.schedule),
            column(&new, Type::TEXT_ARRAY, |new| &*new.payload),
            column(&new, Type::INT8_ARRAY, |new| new.since.as_microsecond()),
            column(&puts, Type::INT8_ARRAY, |put| put.wake.map(waking)),
            column(&puts, Type::BYTEA_ARRAY, |put| bytes(&put.record)),
        ];
        self.query(&self.calls, sql, &arguments).await.map(drop)
    }

    async fn remove(&self, key: &str) -> Result<bool, Error> {
        let sql =
            "SELECT FROM timewindow.check_version($1) WHERE timewindow.remove_schedule($2, $3)";
        let arguments = [one(key, Type::TEXT)];
        Ok(!self.query(&self.calls, sql, &arguments).await?.is_empty())
    }

    async fn list(&self, from: &str, limit: usize) -> Result<Vec<Stored>, Error> {
        let sql =
            "SELECT key, handler, schedule, payload, since, version, controls, record, completed
                   FROM timewindow.list_schedules(timewindow.service($1, $2), $3, $4)";
        let arguments = [one(from, Type::TEXT), one(count(limit), Type::INT8)];
        let rows = self.query(&self.calls, sql, &arguments).await?;
        let page: Result<_, _> = rows.iter().map(stored).collect();
        page.map_err(Error::failed)
    }

    async fn control(&self, key: &str, version: i64, controls: Document) -> Result<bool, Error> {
        let sql = "UPDATE timewindow.schedules SET controls = $5, version = version + 1, wake = 0
                   WHERE scope = (SELECT timewindow.service($1, $2)) AND key = $3 AND version = $4
                   RETURNING version";
        let controls = one(controls.json(), Type::TEXT);
        let arguments = [one(key, Type::TEXT), one(version, Type::INT8), controls];
        Ok(!self.query(&self.calls, sql, &arguments).await?.is_empty())
    }

    async fn history(&self, key: &str, limit: usize) -> Result<Vec<Document>, Error> {
        let sql = "SELECT * FROM timewindow.latest_runs(timewindow.service($1, $2), $3, $4)";
        let arguments = [one(key, Type::TEXT), one(count(limit), Type::INT8)];
        let rows = self.query(&self.calls, sql, &arguments).await?;
        let runs = rows.iter().map(|row| row.try_get(0).map(document));
        runs.collect::<Result<_, _>>().map_err(Error::failed)
    }

    async fn exchange(&self, exchange: &Exchange) -> Result<Reply, Error> {
        let sql =
            "SELECT * FROM timewindow.exchange(timewindow.service($1, $2), $3, $4, $5, $6, $7,
             $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18, $19, $20, $21, $22, $23, $24)";
        let (writes, wants) = (&exchange.writes, &exchange.wants);
        let mut history = Vec::new();
        for (place, write) in (1i32..).zip(writes) {
            history.extend(write.history.iter().map(|past| (place, &*write.key, past)));
        }
        let lease = i64::try_from(exchange.lease.as_micros()).map_err(Error::failed)?;
        let arguments = [
            one(exchange.fence.replica, Type::INT8),
            one(exchange.fence.sequence, Type::INT8),
            one(exchange.now.as_microsecond(), Type::INT8),
            one(exchange.simulated, Type::BOOL),
            one(lease, Type::INT8),
            one(exchange.unanswered, Type::INT8),
            column(writes, Type::TEXT_ARRAY, |write| &*write.key),
            column(writes, Type::INT8_ARRAY, |write| write.claim),
            column(writes, Type::INT8_ARRAY, |write| write.version),
            column(writes, Type::BOOL_ARRAY, |write| write.completed),
            column(writes, Type::BYTEA_ARRAY, |w| w.record.as_ref().map(bytes)),
            column(writes, Type::BOOL_ARRAY, |write| write.then != Then::Hold),
            column(writes, Type::INT8_ARRAY, |write| wake(write.then)),
            column(&history, Type::INT4_ARRAY, |row| row.0),
            column(&history, Type::TEXT_ARRAY, |row| row.1),
            column(&history, Type::INT8_ARRAY, |row| row.2.id.cast_signed()),
            column(&history, Type::INT8_ARRAY, |row| row.2.at.as_microsecond()),
            column(&history, Type::BOOL_ARRAY, |row| row.2.failed),
            column(&history, Type::BYTEA_ARRAY, |row| bytes(&row.2.run)),
            one(exchange.forget_before.as_microsecond(), Type::INT8),
            column(wants, Type::TEXT_ARRAY, |want| &*want.handler),
            column(wants, Type::INT8_ARRAY, |want| count(want.room)),
        ];
        let rows = self.query(&self.exchanges, sql, &arguments).await?;
        let silence = || Error::failed("it gave no answer");
        let (last, claimed) = rows.split_last().ok_or_else(silence)?;
        reply(last, claimed).map_err(Error::failed)
    }

    fn ticket(&self, key: &str, fence: Fence) -> Option<String> {
        serde_json::to_string(&(&self.service, key, fence.replica, fence.sequence)).ok()
    }
}

fn one<'a>(value: impl ToSql + Send + Sync + 'a, kind: Type) -> Argument<'a> {
    (Box::new(value), kind)
}

fn column<'a, T, U>(rows: &'a [T], kind: Type, field: impl Fn(&'a T) -> U) -> Argument<'a>
where
    U: ToSql + Send + Sync + 'a,
{
    one(Vec::from_iter(rows.iter().map(field)), kind)
}

fn bytes(document: &Document) -> Vec<u8> {
    document.json().into_bytes()
}

fn document(bytes: &[u8]) -> Document {
    Document::from_json(String::from_utf8_lossy(bytes).into_owned())
}

fn reply(last: &Row, claimed: &[Row]) -> Result<Reply, tokio_postgres::Error> {
    let verdicts: Vec<i32> = last.try_get("verdicts")?;
    Ok(Reply {
        verdicts: verdicts.into_iter().map(verdict).collect(),
        claimed: claimed.iter().map(stored).collect::<Result<_, _>>()?,
        next: last.try_get::<_, Option<i64>>("next")?.map(instant),
    })
}

fn stored(row: &Row) -> Result<Stored, tokio_postgres::Error> {
    let text = |column| row.try_get::<_, &str>(column).map(Arc::from);
    Ok(Stored {
        definition: Arc::new(Definition {
            key: text(0)?,
            handler: text(1)?,
            schedule: text(2)?,
            payload: text(3)?,
            since: instant(row.try_get(4)?),
        }),
        version: row.try_get(5)?,
        controls: row.try_get::<_, Option<_>>(6)?.map(Document::from_json),
        record: row.try_get::<_, Option<_>>(7)?.map(document),
        completed: row.try_get(8)?,
    })
}
