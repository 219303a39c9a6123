//! Schedules in Redis. Each step is one call of `redis.lua`.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::{Value, json};

use super::contract::{Definition, Exchange, Put, Reply, ScheduleStore, Stored, Then, Write};
use super::document::Document;
use super::numbers::{check_clock, count, instant, verdict, wake, waking};
use crate::redis::Redis;
use crate::{Backend, Error, Location, Scope};

const TIMEOUT: Duration = Duration::from_secs(10);

const CUT_SHORT: &str = "its reply was cut short";

/// One service's schedules in Redis. Clones share a connection. If Redis loses them, every step
/// fails until it is connected anew.
#[derive(Clone)]
pub struct RedisStore {
    redis: Arc<Redis>,
    /// It is stored with the schedules, so that their loss does not pass for there being none.
    mark: String,
}

impl RedisStore {
    /// Connects to a `redis://` or `rediss://` URL. Schedulers that give the same `service` are
    /// replicas.
    ///
    /// # Errors
    /// When `url` is not usable, or the server is not reached or has another time.
    pub async fn connect(url: &str, service: &str) -> Result<Self, Error> {
        let location = Location::Redis(url.parse().map_err(Error::failed)?);
        Self::connect_to(&location, service).await
    }

    /// The same for a location, which may be a cluster.
    ///
    /// # Errors
    /// When it is not Redis, or as for `connect`.
    pub async fn connect_to(location: &Location, service: &str) -> Result<Self, Error> {
        let redis = Redis::new(location, Scope::new("service", service, 1), TIMEOUT)?;
        let (redis, mark) = (Arc::new(redis), uuid::Uuid::new_v4().to_string());
        let new = Self { redis, mark };
        let found = crate::error::bounded(TIMEOUT, new.step("open", json!([]))).await?;
        let [mark, time] = found.try_into().map_err(|_| Error::failed(CUT_SHORT))?;
        check_clock(time.parse().map_err(Error::failed)?)?;
        Ok(Self { mark, ..new })
    }

    async fn step(&self, name: &str, arguments: Value) -> Result<Vec<String>, Error> {
        let script = include_str!("redis.lua");
        let arguments = [name.to_owned(), arguments.to_string(), self.mark.clone()];
        Ok(self.redis.eval(script, &["schedules"], arguments).await?.1)
    }
}

#[async_trait]
impl ScheduleStore for RedisStore {
    async fn put(&self, schedules: Vec<Put>) -> Result<(), Error> {
        let rows = schedules.iter().map(|put| {
            let (new, wake) = (&put.definition, text(put.wake.map(waking)));
            let (since, record) = (new.since.as_microsecond().to_string(), put.record.json());
            let (key, handler) = (&*new.key, &*new.handler);
            [
                key,
                handler,
                &new.schedule,
                &new.payload,
                &since,
                &wake,
                &record,
            ]
            .map(Value::from)
        });
        self.step("put", rows.map(Value::from_iter).collect())
            .await
            .map(drop)
    }

    async fn remove(&self, key: &str) -> Result<bool, Error> {
        Ok(!self.step("remove", json!([key])).await?.is_empty())
    }

    async fn list(&self, from: &str, limit: usize) -> Result<Vec<Stored>, Error> {
        let arguments = json!([from, count(limit).to_string()]);
        stored(&self.step("list", arguments).await?)
    }

    async fn control(&self, key: &str, version: i64, controls: Document) -> Result<bool, Error> {
        let arguments = json!([key, version.to_string(), controls.json()]);
        Ok(!self.step("control", arguments).await?.is_empty())
    }

    async fn history(&self, key: &str, limit: usize) -> Result<Vec<Document>, Error> {
        let arguments = json!([key, count(limit).to_string()]);
        let runs = self.step("history", arguments).await?;
        Ok(runs.into_iter().map(Document::from_json).collect())
    }

    async fn exchange(&self, exchange: &Exchange) -> Result<Reply, Error> {
        if exchange.unanswered.is_some() {
            self.redis.disconnect();
        }
        let wants = exchange.wants.iter();
        let arguments = json!({
            "replica": exchange.fence.replica.to_string(),
            "sequence": exchange.fence.sequence.to_string(),
            "now": exchange.now.as_microsecond().to_string(),
            "simulated": exchange.simulated,
            "lease": exchange.lease.as_micros().to_string(),
            "unanswered": text(exchange.unanswered),
            "writes": Value::from_iter(exchange.writes.iter().map(write)),
            "forget_before": exchange.forget_before.as_microsecond().to_string(),
            "wants": Value::from_iter(wants.map(|want| json!([*want.handler, want.room.to_string()]))),
        });
        let words = self.step("exchange", arguments).await?;
        let Some(([next, verdicts @ ..], claimed)) =
            words.split_at_checked(1 + exchange.writes.len())
        else {
            return Err(Error::failed(CUT_SHORT));
        };
        let verdicts = verdicts.iter().map(|code| code.parse().map(verdict));
        Ok(Reply {
            verdicts: verdicts.collect::<Result<_, _>>().map_err(Error::failed)?,
            claimed: stored(claimed)?,
            next: next.parse().ok().map(instant),
        })
    }
}

impl fmt::Debug for RedisStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RedisStore").finish_non_exhaustive()
    }
}

fn write(write: &Write) -> Value {
    let history = write.history.iter().map(|past| {
        let (at, failed) = (past.at.as_microsecond(), past.failed);
        let dated = format!("{at} {failed} {}", past.run.json());
        json!([past.id.to_string(), dated])
    });
    json!({
        "key": *write.key,
        "claim": write.claim.to_string(),
        "version": write.version.to_string(),
        "completed": write.completed,
        "record": text(write.record.as_ref().map(Document::json)),
        "history": Value::from_iter(history),
        "releases": write.then != Then::Hold,
        "wake": text(wake(write.then)),
    })
}

/// To the script, nothing is the empty string.
fn text(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

fn stored(words: &[String]) -> Result<Vec<Stored>, Error> {
    let document = |json: &String| (!json.is_empty()).then(|| Document::from_json(json.clone()));
    let row = |row: &[String; 8]| {
        let [key, handler, schedule, payload, rest @ ..] = row;
        let [since, version, controls, record] = rest;
        Ok(Stored {
            definition: Arc::new(Definition {
                key: key.as_str().into(),
                handler: handler.as_str().into(),
                schedule: schedule.as_str().into(),
                payload: payload.as_str().into(),
                since: instant(since.parse().map_err(Error::failed)?),
            }),
            version: version.parse().map_err(Error::failed)?,
            controls: document(controls),
            record: document(record),
            completed: false,
        })
    };
    words.as_chunks().0.iter().map(row).collect()
}
