//! The three operations that every kind of store provides, each in one bounded step.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

use crate::redis::Redis;
use crate::sqlite::Sqlite;
use crate::{Error, Lookup, Published, Snapshot};

pub(crate) enum Backend {
    None,
    Sqlite(Sqlite),
    Redis(Box<Redis>),
}

/// A request for the lease.
#[derive(Clone)]
pub(crate) struct Bid {
    /// Unique to this request, and readable by whoever finds the lease taken.
    pub(crate) token: String,
    pub(crate) now: Timestamp,
    pub(crate) worst_case: Option<Duration>,
}

pub(crate) enum Answer {
    Won {
        previous_heartbeat: Option<Timestamp>,
    },
    Held {
        token: String,
        overdue: bool,
    },
}

/// Records to set (`Some`) or delete (`None`).
pub(crate) type Changes = BTreeMap<String, Option<String>>;

/// One atomic write, which also renews or releases the lease.
pub(crate) struct Write {
    pub(crate) token: String,
    /// Rises with each write, so that one that timed out cannot land on top of a later one.
    pub(crate) sequence: u64,
    pub(crate) changes: Changes,
    pub(crate) then: Then,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Then {
    Renew,
    Release,
}

/// The lease's standing when a write was accepted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Standing {
    Held,
    /// It had run out, but with no successor the records were still safe to write.
    Lapsed,
}

impl Backend {
    pub(crate) async fn acquire(&self, bid: &Bid) -> Result<Answer, Error> {
        match self {
            Self::None => Ok(Answer::Won {
                previous_heartbeat: None,
            }),
            Self::Sqlite(sqlite) => sqlite.acquire(bid.clone()).await,
            Self::Redis(redis) => redis.acquire(bid).await,
        }
    }

    pub(crate) async fn read(&self, lookups: &[Lookup]) -> Result<Snapshot, Error> {
        let local = match self {
            Self::None => Snapshot::default(),
            Self::Sqlite(sqlite) => sqlite.read().await?,
            Self::Redis(redis) => return redis.read(lookups).await,
        };
        Ok(Snapshot {
            published: vec![Published::Missing; lookups.len()],
            ..local
        })
    }

    pub(crate) async fn write(&self, write: Write) -> Result<Standing, Error> {
        match self {
            Self::None => Ok(Standing::Held),
            Self::Sqlite(sqlite) => sqlite.write(write).await,
            Self::Redis(redis) => redis.write(write).await,
        }
    }

    /// Whether a lease runs out unless it is renewed. A file lock ends only with its process.
    pub(crate) fn leases_expire(&self) -> bool {
        matches!(self, Self::Redis(_))
    }
}
