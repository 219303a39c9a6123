//! Schedules in PostgreSQL. Each step is one statement; `schedules.sql` has the functions.

use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use tokio_postgres::Row;
use tokio_postgres::types::Type;

use super::contract::{
    Definition, Exchange, Fence, Put, Reply, ScheduleStore, Stored, Then, instant, verdict, waking,
};
use super::document::Document;
use crate::Error;
use crate::history::nanoseconds;
use crate::postgres::{Address, Parameter, Pool, VERSION};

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
    /// When `url` is not usable, the server is not reached or refuses, or its schema is newer.
    pub async fn connect(url: &str, service: &str) -> Result<Self, Error> {
        let address = Address::parse(url, Path::new(".")).map_err(Error::failed)?;
        let store = Self {
            service: service.to_owned(),
            calls: Pool::new(address.clone()),
            exchanges: Pool::new(address),
        };
        let sql = "SELECT timewindow.service($1, $2)";
        crate::error::bounded(Exchange::SKEW, store.query(&store.calls, sql, &[])).await?;
        Ok(store)
    }

    /// `$1` and `$2` are the schema's version and the service.
    async fn query(
        &self,
        pool: &Pool,
        sql: &str,
        more: &[Parameter<'_>],
    ) -> Result<Vec<Row>, Error> {
        let first: [Parameter<'_>; _] = [(&VERSION, Type::INT4), (&self.service, Type::TEXT)];
        pool.query(sql, &[&first, more].concat()).await
    }
}

#[async_trait]
impl ScheduleStore for PostgresStore {
    async fn put(&self, schedules: Vec<Put>) -> Result<(), Error> {
        let sql = "SELECT timewindow.put_schedules(timewindow.service($1, $2), $3, $4, $5, $6, $7, $8, $9)";
        let columns: [Parameter<'_>; _] = [
            (
                &column(&schedules, |put| &*put.definition.key),
                Type::TEXT_ARRAY,
            ),
            (
                &column(&schedules, |put| &*put.definition.handler),
                Type::TEXT_ARRAY,
            ),
            (
                &column(&schedules, |put| &*put.definition.schedule),
                Type::TEXT_ARRAY,
            ),
            (
                &column(&schedules, |put| &*put.definition.payload),
                Type::TEXT_ARRAY,
            ),
            (
                &column(&schedules, |put| put.definition.since.as_microsecond()),
                Type::INT8_ARRAY,
            ),
            (
                &column(&schedules, |put| put.wake.map(waking)),
                Type::INT8_ARRAY,
            ),
            (
                &column(&schedules, |put| bytes(&put.record)),
                Type::BYTEA_ARRAY,
            ),
        ];
        self.query(&self.calls, sql, &columns).await.map(drop)
    }

    async fn remove(&self, key: &str) -> Result<bool, Error> {
        let sql =
            "SELECT FROM timewindow.check_version($1) WHERE timewindow.remove_schedule($2, $3)";
        let rows = self.query(&self.calls, sql, &[(&key, Type::TEXT)]).await?;
        Ok(!rows.is_empty())
    }

    async fn list(&self, from: &str, limit: usize) -> Result<Vec<Stored>, Error> {
        let sql =
            "SELECT key, handler, schedule, payload, since, version, controls, record, completed
                   FROM timewindow.schedules WHERE scope = (SELECT timewindow.service($1, $2))
                   AND $3 <= key ORDER BY key LIMIT $4";
        let range: [Parameter<'_>; _] = [(&from, Type::TEXT), (&count(limit), Type::INT8)];
        let rows = self.query(&self.calls, sql, &range).await?;
        rows.iter()
            .map(stored)
            .collect::<Result<_, _>>()
            .map_err(Error::failed)
    }

    async fn control(&self, key: &str, version: i64, controls: Document) -> Result<bool, Error> {
        let sql = "UPDATE timewindow.schedules SET controls = $5, version = version + 1, wake = 0
                   WHERE scope = (SELECT timewindow.service($1, $2)) AND key = $3 AND version = $4
                   RETURNING version";
        let values: [Parameter<'_>; _] = [
            (&key, Type::TEXT),
            (&version, Type::INT8),
            (&controls.json(), Type::TEXT),
        ];
        Ok(!self.query(&self.calls, sql, &values).await?.is_empty())
    }

    async fn history(&self, key: &str, limit: usize) -> Result<Vec<Document>, Error> {
        let sql = "SELECT json FROM timewindow.history
                   WHERE scope = (SELECT timewindow.service($1, $2)) AND sha256(job) = sha256($3)
                   ORDER BY id DESC LIMIT $4";
        let range: [Parameter<'_>; _] =
            [(&key.as_bytes(), Type::BYTEA), (&count(limit), Type::INT8)];
        let rows = self.query(&self.calls, sql, &range).await?;
        let runs = rows.iter().map(|row| row.try_get(0).map(document));
        runs.collect::<Result<_, _>>().map_err(Error::failed)
    }

    async fn exchange(&self, exchange: &Exchange) -> Result<Reply, Error> {
        let sql =
            "SELECT * FROM timewindow.exchange(timewindow.service($1, $2), $3, $4, $5, $6, $7,
                   $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18, $19, $20, $21, $22, $23)";
        let Exchange {
            fence,
            writes,
            wants,
            ..
        } = exchange;
        let wakes = column(writes, |write| match write.then {
            Then::Release(wake) => wake.map(waking),
            Then::Hold => None,
        });
        let history = (1..)
            .zip(writes)
            .flat_map(|(place, write)| write.history.iter().map(move |past| (place, past)));
        let history: Vec<(i32, _)> = history.collect();
        let lease = i64::try_from(exchange.lease.as_micros()).map_err(Error::failed)?;
        let values: [Parameter<'_>; _] = [
            (&fence.replica, Type::INT8),
            (&fence.sequence, Type::INT8),
            (&exchange.now.as_microsecond(), Type::INT8),
            (&exchange.simulated, Type::BOOL),
            (&lease, Type::INT8),
            (&exchange.unanswered, Type::INT8),
            (&column(writes, |write| &*write.key), Type::TEXT_ARRAY),
            (&column(writes, |write| write.claim), Type::INT8_ARRAY),
            (&column(writes, |write| write.version), Type::INT8_ARRAY),
            (&column(writes, |write| write.completed), Type::BOOL_ARRAY),
            (
                &column(writes, |write| write.record.as_ref().map(bytes)),
                Type::BYTEA_ARRAY,
            ),
            (
                &column(writes, |write| write.then != Then::Hold),
                Type::BOOL_ARRAY,
            ),
            (&wakes, Type::INT8_ARRAY),
            (&column(&history, |(place, _)| *place), Type::INT4_ARRAY),
            (
                &column(&history, |(_, past)| past.id.cast_signed()),
                Type::INT8_ARRAY,
            ),
            (
                &column(&history, |(_, past)| nanoseconds(past.at)),
                Type::INT8_ARRAY,
            ),
            (&column(&history, |(_, past)| past.failed), Type::BOOL_ARRAY),
            (
                &column(&history, |(_, past)| bytes(&past.run)),
                Type::BYTEA_ARRAY,
            ),
            (&nanoseconds(exchange.forget_before), Type::INT8),
            (&column(wants, |want| &*want.handler), Type::TEXT_ARRAY),
            (&column(wants, |want| count(want.room)), Type::INT8_ARRAY),
        ];
        let rows = self.query(&self.exchanges, sql, &values).await?;
        let (last, claimed) = rows
            .split_last()
            .ok_or(Error::failed("it gave no answer"))?;
        reply(last, claimed).map_err(Error::failed)
    }

    fn ticket(&self, key: &str, fence: Fence) -> Option<String> {
        serde_json::to_string(&(&self.service, key, fence.replica, fence.sequence)).ok()
    }
}

fn column<'a, T, U>(rows: &'a [T], field: impl Fn(&'a T) -> U) -> Vec<U> {
    rows.iter().map(field).collect()
}

fn bytes(document: &Document) -> Vec<u8> {
    document.json().into_bytes()
}

fn document(bytes: &[u8]) -> Document {
    Document::from_json(String::from_utf8_lossy(bytes).into_owned())
}

fn count(limit: usize) -> i64 {
    limit.try_into().unwrap_or(i64::MAX)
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
