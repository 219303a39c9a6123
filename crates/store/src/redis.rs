//! State in Redis: its keys and scripts, the same over either transport.

mod encoding;
mod node;
mod reply;
mod resp;
mod rest;
mod transport;

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use jiff::Timestamp;

use self::encoding::{decode_entry, encode_entry, milliseconds, parse_controls, sortable};
use self::reply::{Command, Reply, command, parse, unexpected};
use self::transport::Transport;
use crate::backend::{Answer, Beat, Bid, Pace, Then, Write, Written, async_trait};
use crate::lease::BORROWED;
use crate::{
    Backend, Claim, Error, LEASE_TERM, Location, Lookup, Page, Published, Query, Scope, Snapshot,
};

/// Sets records apart from the hash's own fields.
const RECORD: &str = "record:";

/// Of a published value, this much is fetched. If there is more, so is `VALUE_END` of its end.
const VALUE_START: usize = 16 << 20;
const VALUE_END: usize = 64 << 10;

/// How long a scope's heartbeat key outlasts its last tick.
const HEARTBEAT_LIFE: Duration = Duration::from_hours(7 * 24);

/// Upstash's free plan has 11 commands a minute. Renewals take 6 of them, and a standby 2.
const METERED: Pace = Pace {
    renew_every: Some(Duration::from_secs(10)),
    bid_pause: Duration::from_secs(60),
};

const WRITE: &str = concat!(
    include_str!("redis/lists.lua"),
    include_str!("redis/write.lua")
);
const WRITE_AND_APPEND: &str = concat!(
    include_str!("redis/lists.lua"),
    include_str!("redis/append.lua"),
    include_str!("redis/write.lua")
);

pub(crate) struct Redis {
    transport: Transport,
    scope: Scope,
    claimant: String,
    /// Whether the last bid was lost, so that the next is a standby's.
    outbid: AtomicBool,
}

#[async_trait]
impl Backend for Redis {
    async fn acquire(&self, Bid { token, beat }: Bid) -> Result<Answer, Error> {
        if self.transport.is_metered()
            && self.outbid.load(Ordering::Relaxed)
            && let Some(held) = self.holder().await?
        {
            return Ok(held);
        }
        let heartbeat = self.heartbeat(beat, &token);
        let arguments = [
            self.scope.format().to_string(),
            beat.now.to_string(),
            token,
            milliseconds(LEASE_TERM),
            beat.worst_case.map(milliseconds).unwrap_or_default(),
        ];
        let script = include_str!("redis/acquire.lua");
        let bid = self.script(script, &["records", "lease", "on-time"], arguments);
        let (outcome, details) = self.eval_with(bid, heartbeat).await?;
        self.outbid.store(outcome != "won", Ordering::Relaxed);
        match (outcome.as_str(), &details[..]) {
            ("won", [heartbeat, controls, memo]) => Ok(Answer::Won {
                previous_heartbeat: heartbeat.parse().ok(),
                controls: parse_controls(controls)?,
                memo: Some(memo.clone()).filter(|memo| !memo.is_empty()),
            }),
            ("held" | "overdue", [heartbeat, token, remaining]) => Ok(Answer::Held {
                previous_heartbeat: heartbeat.parse().ok(),
                token: token.trim_end().to_owned(),
                overdue: outcome == "overdue",
                remaining: Some(Duration::from_millis(parse(remaining)?)),
            }),
            ("evicts", [policy]) => Err(Error::Evicted(policy.clone())),
            _ => Err(unexpected()),
        }
    }

    async fn read(&self, lookups: &[Lookup]) -> Result<Snapshot, Error> {
        let family = self.scope.family();
        let mut commands = vec![command(&["HGETALL", &self.key("records")])];
        commands.extend(family.map(|(family, _)| command(&["HGETALL", &notes_key(family)])));
        commands.extend(lookups.iter().map(|lookup| match lookup {
            Lookup::Exists(key) => command(&["EXISTS", key]),
            Lookup::Value(key) => command(&["GETRANGE", key, "0", &VALUE_START.to_string()]),
        }));
        let mut replies = self.transport.run(&commands).await?.into_iter();
        let mut next = || replies.next().ok_or_else(unexpected);

        let mut snapshot = Snapshot::default();
        for (field, value) in next()?.pairs()? {
            match field.strip_prefix(RECORD) {
                Some(key) => drop(snapshot.records.0.insert(key.to_owned(), value)),
                None if field == "format" => {
                    Error::check_format(parse(&value)?, self.scope.format())?
                }
                None if field == "heartbeat" => snapshot.heartbeat = value.parse().ok(),
                None if field == "controls" => snapshot.controls = parse_controls(&value)?,
                None => {}
            }
        }
        if let Some((_, variant)) = family {
            snapshot.siblings = next()?
                .pairs()?
                .filter(|(other, _)| other != variant)
                .collect();
        }
        for lookup in lookups {
            snapshot
                .published
                .push(self.published(lookup, next()?).await?);
        }
        Ok(snapshot)
    }

    async fn write(&self, write: Write) -> Result<Written, Error> {
        let heartbeat = write
            .beat
            .and_then(|beat| self.heartbeat(beat, &write.token));
        let changes = write.changes.into_iter();
        let mut fields = Vec::from_iter(
            changes.map(|(key, json)| [format!("{RECORD}{key}"), json.unwrap_or_default()]),
        );
        fields.extend(
            write
                .beat
                .map(|beat| ["heartbeat".to_owned(), beat.now.to_string()]),
        );
        let mut script = WRITE;
        if !write.entries.is_empty() {
            script = WRITE_AND_APPEND;
            fields.push(["memo".to_owned(), write.aging.memo]);
        }
        let arguments = [
            write.token,
            write.sequence.to_string(),
            match write.then {
                Then::Renew => milliseconds(LEASE_TERM),
                Then::Release => String::new(),
            },
            write
                .beat
                .and_then(|beat| beat.worst_case)
                .map(milliseconds)
                .unwrap_or_default(),
            sortable(write.aging.cutoff),
            fields.len().to_string(),
        ];
        let arguments = arguments.into_iter().chain(fields.into_iter().flatten());
        let arguments = arguments.chain(write.entries.into_iter().flat_map(encode_entry));
        let keys = [
            "records", "lease", "on-time", "history", "entries", "outputs",
        ];
        let note = self.scope.family().zip(write.note);
        let note = note.map(|((family, variant), note)| {
            command(&["HSET", &notes_key(family), variant, &note])
        });
        let script = self.script(script, &keys, arguments);
        let (outcome, details) = self
            .eval_with(script, note.into_iter().chain(heartbeat))
            .await?;
        match (outcome.as_str(), &details[..]) {
            ("lost", _) => Err(Error::LeaseLost),
            ("held" | "lapsed", [controls]) => Ok(Written {
                held: outcome == "held",
                controls: parse_controls(controls)?,
            }),
            _ => Err(unexpected()),
        }
    }

    async fn history(&self, query: &Query) -> Result<Page, Error> {
        let arguments = [
            self.scope.format().to_string(),
            query.before.map_or(u64::MAX, |before| before.0).to_string(),
            sortable(query.since.unwrap_or(Timestamp::MIN)),
            sortable(query.until.unwrap_or(Timestamp::MAX)),
            u8::from(query.failed).to_string(),
            query.wanted().to_string(),
        ];
        let arguments = arguments.into_iter().chain(query.jobs.iter().cloned());
        let script = include_str!("redis/history.lua");
        let (_, found) = self
            .eval(script, &["records", "history", "entries"], arguments)
            .await?;
        let matches: Option<_> = found.as_chunks().0.iter().map(decode_entry).collect();
        Ok(query.page(matches.ok_or_else(unexpected)?))
    }

    async fn output(&self, job: &str, id: u64) -> Result<Option<String>, Error> {
        let get = command(&["HGET", &self.key("outputs"), &format!("{id}:{job}")]);
        self.transport.run_one(get).await?.optional_text()
    }

    async fn control(&self, key: &str, json: Option<String>) -> Result<(), Error> {
        let arguments = [
            self.scope.format().to_string(),
            key.to_owned(),
            json.unwrap_or_default(),
        ];
        let script = include_str!("redis/control.lua");
        self.eval(script, &["records", "lease"], arguments)
            .await
            .map(drop)
    }

    async fn claim(&self, key: &str, hold: Duration) -> Result<Claim, Error> {
        let arguments = [self.claimant.clone(), milliseconds(hold)];
        let script = include_str!("redis/claim.lua");
        let (outcome, details) = self
            .eval(script, &[&format!("claim:{key}")], arguments)
            .await?;
        match (outcome.as_str(), &details[..]) {
            ("won", _) => Ok(Claim::Won),
            ("done", [note]) => Ok(Claim::Done(note.clone())),
            ("held", [remaining]) => Ok(Claim::Held {
                remaining: Duration::from_millis(parse(remaining)?),
            }),
            _ => Err(unexpected()),
        }
    }

    async fn settle(&self, key: &str, note: &str, keep: Duration) -> Result<(), Error> {
        let key = self.key(&format!("claim:{key}"));
        let done = format!("done {note}");
        let set = command(&["SET", &key, done.trim_end(), "PX", &milliseconds(keep)]);
        self.transport.run_one(set).await?.text().map(drop)
    }

    fn pace(&self) -> Pace {
        if self.transport.is_metered() {
            METERED
        } else {
            Pace::EXPIRING
        }
    }

    /// One command where a script takes five. At worst it renews a successor's lease, once.
    async fn renew(&self, token: &str) -> Result<bool, Error> {
        if !self.transport.is_metered() {
            return Ok(false);
        }
        let renew = command(&["GETEX", &self.key("lease"), "PX", &milliseconds(LEASE_TERM)]);
        Ok(self
            .transport
            .run_one(renew)
            .await?
            .optional_text()?
            .as_deref()
            == Some(token))
    }

    async fn connect(&self) -> Result<(), Error> {
        self.transport.connect().await
    }

    fn disconnect(&self) {
        self.transport.disconnect();
    }
}

impl Redis {
    pub(crate) fn new(location: &Location, scope: Scope, timeout: Duration) -> Result<Self, Error> {
        Ok(Self {
            transport: Transport::new(location, timeout)?,
            scope,
            claimant: uuid::Uuid::new_v4().to_string(),
            outbid: AtomicBool::new(false),
        })
    }

    /// Who has the lease, for two commands where a bid takes six. It writes no heartbeat.
    async fn holder(&self) -> Result<Option<Answer>, Error> {
        let lease = self.key("lease");
        let look = [
            command(&["MGET", &lease, &self.key("on-time")]),
            command(&["PTTL", &lease]),
        ];
        Ok(match &self.transport.run(&look).await?[..] {
            [Reply::List(keys), Reply::Number(remaining @ 1..)] => match &keys[..] {
                [Reply::Bytes(token), on_time] => Some(Answer::Held {
                    previous_heartbeat: None,
                    token: String::from_utf8_lossy(token).trim_end().to_owned(),
                    overdue: matches!(on_time, Reply::Nil),
                    remaining: Some(Duration::from_millis(remaining.unsigned_abs())),
                }),
                _ => None,
            },
            _ => None,
        })
    }

    async fn published(&self, lookup: &Lookup, reply: Reply) -> Result<Published, Error> {
        match (lookup, reply) {
            (_, Reply::Nil | Reply::Number(0)) => Ok(Published::Missing),
            (_, Reply::Number(_)) => Ok(Published::Present),
            (_, Reply::Bytes(value)) if value.is_empty() => Ok(Published::Missing),
            (Lookup::Value(key), Reply::Bytes(start)) if VALUE_START < start.len() => {
                let get_end = command(&["GETRANGE", key, &format!("-{VALUE_END}"), "-1"]);
                match self.transport.run_one(get_end).await? {
                    Reply::Bytes(end) => Ok(Published::Ends(start, end)),
                    other => Err(other.into_error()),
                }
            }
            (_, Reply::Bytes(value)) => Ok(Published::Value(value)),
            (_, Reply::Refused(why)) if why.contains("WRONGTYPE") => Ok(Published::Present),
            (_, other) => Err(other.into_error()),
        }
    }

    /// The braces keep a scope's keys in one cluster slot, as scripts require.
    fn key(&self, name: &str) -> String {
        format!("timewindow:{{{}}}:{name}", self.scope.id())
    }

    /// A script is sent whole, because a miss in the server's script cache would cost a round trip
    /// that no deadline allows for.
    fn script(
        &self,
        script: &str,
        keys: &[&str],
        arguments: impl IntoIterator<Item = String>,
    ) -> Command {
        let mut eval = command(&["EVAL", script, &keys.len().to_string()]);
        eval.extend(keys.iter().map(|name| self.key(name)).chain(arguments));
        eval
    }

    pub(crate) async fn eval(
        &self,
        script: &str,
        keys: &[&str],
        arguments: impl IntoIterator<Item = String>,
    ) -> Result<(String, Vec<String>), Error> {
        self.outcome(
            self.transport
                .run_one(self.script(script, keys, arguments))
                .await?,
        )
    }

    /// Runs `script` and `others`, whose keys are in other slots of a cluster, in one round trip.
    async fn eval_with(
        &self,
        script: Command,
        others: impl IntoIterator<Item = Command>,
    ) -> Result<(String, Vec<String>), Error> {
        let commands = Vec::from_iter([script].into_iter().chain(others));
        let mut replies = self.transport.run(&commands).await?.into_iter();
        let (outcome, details) = self.outcome(replies.next().ok_or_else(unexpected)?)?;
        match replies.find(|reply| matches!(reply, Reply::Refused(_))) {
            Some(refusal) if outcome != "lost" => Err(refusal.into_error()),
            _ => Ok((outcome, details)),
        }
    }

    fn heartbeat(&self, beat: Beat, token: &str) -> Option<Command> {
        let key = self.scope.heartbeat_key.as_ref()?;
        let value = format!(r#"{{"fetchedAt":{}}}"#, beat.now.as_millisecond());
        let set = command(&["SET", key, &value, "PX", &milliseconds(HEARTBEAT_LIFE)]);
        (!token.ends_with(BORROWED)).then_some(set)
    }

    /// Each script returns an outcome, then its details.
    fn outcome(&self, reply: Reply) -> Result<(String, Vec<String>), Error> {
        let mut words = reply.words()?.into_iter();
        let outcome = words.next().ok_or_else(unexpected)?;
        if outcome == "newer" {
            let found = parse(&words.next().unwrap_or_default())?;
            Error::check_format(found, self.scope.format())?;
        }
        Ok((outcome, words.collect()))
    }
}

fn notes_key(family: &str) -> String {
    format!("timewindow:{{{family}}}:variants")
}
