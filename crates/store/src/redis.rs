//! State in Redis: its keys and scripts, the same over either transport.

mod resp;
mod rest;

use std::collections::BTreeMap;
use std::str::FromStr;
use std::time::Duration;

use url::Url;

use self::resp::Resp;
use self::rest::Rest;
use crate::backend::{Answer, Bid, Standing, Then, Write};
use crate::{Claim, Error, LEASE_TERM, Lookup, Published, Records, Scope, Snapshot};

/// Sets records apart from the hash's own fields.
const RECORD: &str = "record:";

pub(crate) struct Redis {
    transport: Transport,
    /// The braces keep a scope's keys in one cluster slot, as scripts require.
    prefix: String,
    format: u32,
    claimant: String,
}

enum Transport {
    Resp(Resp),
    Rest(Rest),
}

/// A command's name and arguments.
type Command = Vec<String>;

#[derive(Debug)]
enum Reply {
    Nil,
    Number(i64),
    Bytes(Vec<u8>),
    List(Vec<Reply>),
    Refused(String),
}

impl Redis {
    pub(crate) fn server(url: &Url, scope: &Scope, timeout: Duration) -> Result<Self, Error> {
        let resp = Resp::server(url, timeout).map_err(Error::failed)?;
        Ok(Self::new(Transport::Resp(resp), scope))
    }

    pub(crate) fn cluster(nodes: &[Url], scope: &Scope, timeout: Duration) -> Result<Self, Error> {
        let resp = Resp::cluster(nodes, timeout).map_err(Error::failed)?;
        Ok(Self::new(Transport::Resp(resp), scope))
    }

    pub(crate) fn upstash(
        url: &Url,
        token: &str,
        scope: &Scope,
        timeout: Duration,
    ) -> Result<Self, Error> {
        Ok(Self::new(
            Transport::Rest(Rest::new(url, token, timeout)?),
            scope,
        ))
    }

    fn new(transport: Transport, scope: &Scope) -> Self {
        Self {
            transport,
            prefix: format!("timewindow:{{{}}}", scope.id),
            format: scope.format,
            claimant: uuid::Uuid::new_v4().to_string(),
        }
    }

    pub(crate) async fn connect(&self) -> Result<(), Error> {
        match &self.transport {
            Transport::Resp(resp) => resp.run(&[]).await.map(drop),
            // Each request is billed, and the first one connects.
            Transport::Rest(_) => Ok(()),
        }
    }

    pub(crate) async fn acquire(&self, bid: &Bid) -> Result<Answer, Error> {
        let arguments = [
            self.format.to_string(),
            bid.now.to_string(),
            bid.token.clone(),
            milliseconds(LEASE_TERM),
            bid.worst_case.map(milliseconds).unwrap_or_default(),
        ];
        let script = include_str!("redis/acquire.lua");
        let (outcome, detail) = self.eval(script, &self.lease_keys(), arguments).await?;
        match outcome.as_str() {
            "won" => Ok(Answer::Won {
                previous_heartbeat: detail.parse().ok(),
            }),
            "held" => Ok(Answer::Held {
                token: detail,
                overdue: false,
            }),
            "overdue" => Ok(Answer::Held {
                token: detail,
                overdue: true,
            }),
            "newer" => Err(Error::NewerFormat {
                found: parse(&detail)?,
                supported: self.format,
            }),
            _ => Err(unexpected()),
        }
    }

    pub(crate) async fn read(&self, lookups: &[Lookup]) -> Result<Snapshot, Error> {
        let mut commands = vec![vec!["HGETALL".to_owned(), self.key("records")]];
        // Not MGET: it cannot span slots, and calls a key of another type missing.
        commands.extend(lookups.iter().map(|lookup| match lookup {
            Lookup::Exists(key) => vec!["EXISTS".to_owned(), key.clone()],
            Lookup::Value(key) => vec!["GET".to_owned(), key.clone()],
        }));
        let mut replies = self.run(&commands).await?.into_iter();
        let mut words = replies.next().ok_or_else(unexpected)?.words()?.into_iter();

        let mut records = BTreeMap::new();
        let mut heartbeat = None;
        while let Some((field, value)) = words.next().zip(words.next()) {
            match field.strip_prefix(RECORD) {
                Some(key) => drop(records.insert(key.to_owned(), value)),
                None if field == "format" => Error::check_format(parse(&value)?, self.format)?,
                None if field == "heartbeat" => heartbeat = value.parse().ok(),
                None => {}
            }
        }
        let published = replies.map(Reply::published).collect::<Result<_, _>>()?;
        Ok(Snapshot {
            records: Records(records),
            heartbeat,
            published,
        })
    }

    pub(crate) async fn write(&self, write: Write) -> Result<Standing, Error> {
        let term = match write.then {
            Then::Renew => milliseconds(LEASE_TERM),
            Then::Release => String::new(),
        };
        let changes = write.changes.into_iter();
        let changes =
            changes.flat_map(|(key, json)| [format!("{RECORD}{key}"), json.unwrap_or_default()]);
        let arguments = [write.token, write.sequence.to_string(), term]
            .into_iter()
            .chain(changes);
        let script = include_str!("redis/write.lua");
        match self
            .eval(script, &self.lease_keys(), arguments)
            .await?
            .0
            .as_str()
        {
            "held" => Ok(Standing::Held),
            "lapsed" => Ok(Standing::Lapsed),
            "lost" => Err(Error::LeaseLost),
            _ => Err(unexpected()),
        }
    }

    pub(crate) async fn claim(&self, key: &str, hold: Duration) -> Result<Claim, Error> {
        let arguments = [self.claimant.clone(), milliseconds(hold)];
        let script = include_str!("redis/claim.lua");
        let (outcome, detail) = self.eval(script, &[self.claim_key(key)], arguments).await?;
        match outcome.as_str() {
            "won" => Ok(Claim::Won),
            "done" => Ok(Claim::Done),
            "held" => Ok(Claim::Held {
                remaining: Duration::from_millis(parse(&detail)?),
            }),
            _ => Err(unexpected()),
        }
    }

    pub(crate) async fn settle(&self, key: &str, keep: Duration) -> Result<(), Error> {
        let command = [
            "SET",
            &self.claim_key(key),
            "done",
            "PX",
            &milliseconds(keep),
        ];
        self.run_one(command.map(str::to_owned).into())
            .await?
            .text()
            .map(drop)
    }

    fn key(&self, name: &str) -> String {
        format!("{}:{name}", self.prefix)
    }

    fn lease_keys(&self) -> [String; 3] {
        ["records", "lease", "on-time"].map(|name| self.key(name))
    }

    fn claim_key(&self, key: &str) -> String {
        self.key(&format!("claim:{key}"))
    }

    /// Each script returns an outcome and a detail. It is sent whole, because a miss in the
    /// server's script cache would cost a round trip that no deadline allows for.
    async fn eval(
        &self,
        script: &str,
        keys: &[String],
        arguments: impl IntoIterator<Item = String>,
    ) -> Result<(String, String), Error> {
        let mut command = vec!["EVAL".to_owned(), script.to_owned(), keys.len().to_string()];
        command.extend(keys.iter().cloned().chain(arguments));
        let words = self.run_one(command).await?.words()?;
        <[String; 2]>::try_from(words)
            .map(Into::into)
            .map_err(|_| unexpected())
    }

    async fn run_one(&self, command: Command) -> Result<Reply, Error> {
        self.run(&[command]).await?.pop().ok_or_else(unexpected)
    }

    /// One round trip, and one reply for each command.
    async fn run(&self, commands: &[Command]) -> Result<Vec<Reply>, Error> {
        let replies = match &self.transport {
            Transport::Resp(resp) => resp.run(commands).await?,
            Transport::Rest(rest) => rest.run(commands).await?,
        };
        if replies.len() == commands.len() {
            Ok(replies)
        } else {
            Err(unexpected())
        }
    }
}

impl Reply {
    fn text(self) -> Result<String, Error> {
        match self {
            Self::Bytes(bytes) => String::from_utf8(bytes).map_err(|_| unexpected()),
            other => Err(other.into_error()),
        }
    }

    fn words(self) -> Result<Vec<String>, Error> {
        match self {
            Self::List(replies) => replies.into_iter().map(Self::text).collect(),
            other => Err(other.into_error()),
        }
    }

    fn published(self) -> Result<Published, Error> {
        match self {
            Self::Nil | Self::Number(0) => Ok(Published::Missing),
            Self::Number(_) => Ok(Published::Present),
            Self::Bytes(value) => Ok(Published::Value(value)),
            Self::Refused(why) if why.contains("WRONGTYPE") => Ok(Published::Present),
            other => Err(other.into_error()),
        }
    }

    fn into_error(self) -> Error {
        match self {
            Self::Refused(why) => Error::Failed(why),
            _ => unexpected(),
        }
    }
}

/// As Redis takes an expiry: never zero, and small enough to add to the present.
fn milliseconds(duration: Duration) -> String {
    duration.as_millis().clamp(1, 1 << 48).to_string()
}

fn parse<T: FromStr>(text: &str) -> Result<T, Error> {
    text.parse().map_err(|_| unexpected())
}

fn unexpected() -> Error {
    Error::failed("its reply was not the one expected of Redis")
}
