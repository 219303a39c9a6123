//! What a kind of store must provide. Only those who write or wrap one need this module.

use std::collections::BTreeMap;
use std::time::Duration;

pub use async_trait::async_trait;
use jiff::Timestamp;

use crate::{Entry, Error, Lookup, Page, Query, Records, Snapshot};

/// How long a lease that expires outlives its last renewal.
pub const LEASE_TERM: Duration = Duration::from_secs(25);

/// One scope in one kind of store. Each step is one round trip, and is safe to repeat. The
/// [`Store`](crate::Store) bounds it in time, so it may be dropped at any point.
#[async_trait]
pub trait Backend: Send + Sync {
    /// Writes the heartbeat, and grants the lease if it is free.
    async fn acquire(&self, bid: Bid) -> Result<Answer, Error>;

    /// Reads the scope. Lookups that it leaves unanswered are taken as missing.
    async fn read(&self, lookups: &[Lookup]) -> Result<Snapshot, Error>;

    /// Applies all of `write`, or none of it with [`Error::LeaseLost`] if a successor has come.
    async fn write(&self, write: Write) -> Result<Written, Error>;

    /// Finds entries, without their output.
    async fn history(&self, query: &Query) -> Result<Page, Error>;

    /// An entry's output.
    async fn output(&self, job: &str, id: u64) -> Result<Option<String>, Error>;

    /// Sets or removes a control, whoever has the lease.
    async fn control(&self, key: &str, json: Option<String>) -> Result<(), Error>;

    /// Claims one piece of work for `hold`. A store that has no replicas grants every claim.
    async fn claim(&self, _key: &str, _hold: Duration) -> Result<Claim, Error> {
        Ok(Claim::Won)
    }

    /// Marks a piece of work as done, with a note for those who claim it, for `keep`.
    async fn settle(&self, _key: &str, _note: &str, _keep: Duration) -> Result<(), Error> {
        Ok(())
    }

    /// How often to renew and to bid.
    fn pace(&self) -> Pace {
        Pace::EXPIRING
    }

    /// Renews the lease more cheaply than an empty write would. False if that write is needed.
    async fn renew(&self, _token: &str) -> Result<bool, Error> {
        Ok(false)
    }

    /// Completes when the holder may have news: a control, or the end of its lease. It is not
    /// bounded in time. A store whose leases are renewed can leave the news to the renewals.
    async fn changed(&self) {
        std::future::pending().await
    }

    /// Connects ahead of the first step.
    async fn connect(&self) -> Result<(), Error> {
        Ok(())
    }

    /// Follows a step that timed out, so that the next can start afresh.
    fn disconnect(&self) {}
}

/// How often a store is asked while nothing happens.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pace {
    /// The time between renewals, if a lease ends [`LEASE_TERM`] after its last. `None` if it ends
    /// only with its process.
    pub renew_every: Option<Duration>,
    /// The time between a standby's bids.
    pub bid_pause: Duration,
}

impl Pace {
    /// For leases that expire. Several renewals in a row may fail before the term ends.
    pub const EXPIRING: Self = Self {
        renew_every: Some(Duration::from_secs(5)),
        bid_pause: Duration::from_secs(5),
    };

    /// For leases that end with their process.
    pub const LOCAL: Self = Self {
        renew_every: None,
        bid_pause: Duration::from_secs(1),
    };
}

/// A request for the lease.
#[derive(Clone, Debug)]
pub struct Bid {
    /// Unique to this request, and readable by whoever finds the lease taken.
    pub token: String,
    /// Its heartbeat, and its worst case if it wins.
    pub beat: Beat,
}

/// A heartbeat.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Beat {
    /// Its time.
    pub now: Timestamp,
    /// How long after it the holder is overdue. `None` is never.
    pub worst_case: Option<Duration>,
}

impl Beat {
    /// When the holder turns overdue.
    pub fn overdue_at(self) -> Option<Timestamp> {
        self.now.checked_add(self.worst_case?).ok()
    }
}

/// The answer to a [`Bid`].
#[derive(Clone, Debug)]
pub enum Answer {
    /// The lease is the bidder's.
    Won {
        /// The heartbeat that the bid replaced.
        previous_heartbeat: Option<Timestamp>,
        /// The scope's controls.
        controls: Records,
        /// The last [`Aging::memo`] that was stored.
        memo: Option<String>,
    },
    /// Another has it.
    Held {
        /// The heartbeat that the bid replaced.
        previous_heartbeat: Option<Timestamp>,
        /// The holder's token.
        token: String,
        /// Whether the holder is past its worst case.
        overdue: bool,
        /// What is left of its term. `None` if the lease ends with its process.
        remaining: Option<Duration>,
    },
}

/// One atomic write, which also renews or releases the lease.
#[derive(Clone, Debug)]
pub struct Write {
    /// The writer's token.
    pub token: String,
    /// Rises with each write, so that one that timed out cannot land on top of a later one.
    pub sequence: u64,
    /// Records to set (`Some`) or delete (`None`).
    pub changes: BTreeMap<String, Option<String>>,
    /// Entries to add to the history, in order.
    pub entries: Vec<Entry>,
    /// What to prune, if there are entries.
    pub aging: Aging,
    /// A new heartbeat.
    pub beat: Option<Beat>,
    /// A note for the scope's siblings.
    pub note: Option<String>,
    /// What becomes of the lease.
    pub then: Then,
}

/// Which entries are too old.
#[derive(Clone, Debug)]
pub struct Aging {
    /// Those before this may go.
    pub cutoff: Timestamp,
    /// One after this was dated by a wrong clock, so older ones may have been stored after it.
    pub horizon: Timestamp,
    /// To be stored with the entries, for the next holder.
    pub memo: String,
}

/// What a write does to the lease.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Then {
    /// Its term starts again.
    Renew,
    /// It is given back.
    Release,
}

/// The answer to a [`Write`] that was accepted.
#[derive(Clone, Debug)]
pub struct Written {
    /// False if the lease had run out. With no successor, the records were still safe to write.
    pub held: bool,
    /// The scope's controls.
    pub controls: Records,
}

/// Who does a piece of work that several replicas could do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Claim {
    /// This replica does.
    Won,
    /// Another is at it. Ask again after `remaining`: it may have died.
    Held {
        /// How long its claim lasts unless it renews it.
        remaining: Duration,
    },
    /// It is over, with the note that it was [settled](crate::Store::settle) with.
    Done(String),
}
