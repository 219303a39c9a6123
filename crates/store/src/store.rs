//! The handle through which a tool reaches its state.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use crate::backend::Backend;
use crate::redis::Redis;
use crate::sqlite::{Access, Sqlite};
use crate::{Acquired, Error, Location, Lookup, Snapshot, lease};

/// Whose records these are. Each scope has its own records, heartbeat and lease.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Scope {
    pub(crate) id: String,
    pub(crate) format: u32,
}

/// One scope's state. Cheap to clone. Each method is one round trip, within the store's timeout.
#[derive(Clone)]
pub struct Store {
    pub(crate) backend: Arc<Backend>,
    pub(crate) timeout: Duration,
}

/// Who does a piece of work that several replicas could do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Claim {
    /// This replica does.
    Won,
    /// Another is at it. Ask again after `remaining`: it may have died.
    Held {
        /// How long its claim lasts unless it renews it.
        remaining: Duration,
    },
    /// It has been done.
    Done,
}

impl Scope {
    /// The scope of `tool`'s config called `name`. `format` is the version of the tool's records:
    /// state that carries a higher one is refused, untouched.
    pub fn new(tool: &str, name: &str, format: u32) -> Self {
        Self {
            id: format!("{tool}:{name}"),
            format,
        }
    }
}

impl Store {
    /// Connects, creating the state if there is none. `timeout` bounds this and each later step.
    ///
    /// # Errors
    /// When the store cannot be reached in time.
    pub async fn open(location: &Location, scope: Scope, timeout: Duration) -> Result<Self, Error> {
        Self::new(location, scope, timeout, Access::Write)?
            .connected()
            .await
    }

    /// Connects only to [`read`](Self::read). Creates nothing: state that was never written is empty.
    ///
    /// # Errors
    /// When the store cannot be reached in time.
    pub async fn open_read_only(
        location: &Location,
        scope: Scope,
        timeout: Duration,
    ) -> Result<Self, Error> {
        Self::new(location, scope, timeout, Access::Read)?
            .connected()
            .await
    }

    /// Like [`open`](Self::open), but connects on first use: for a daemon that must start while its
    /// store is down. Every store reconnects by itself after a failure.
    ///
    /// # Errors
    /// When no client can be built for `location`.
    pub fn lazy(location: &Location, scope: Scope, timeout: Duration) -> Result<Self, Error> {
        Self::new(location, scope, timeout, Access::Write)
    }

    /// Writes `now` as the heartbeat and asks for the lease.
    ///
    /// Past `worst_case`, other ticks see this holder as [overdue](crate::Holder::overdue). `None`
    /// suits a holder that is meant to stay.
    ///
    /// # Errors
    /// When the step fails, or the state has a newer format.
    pub async fn acquire(
        &self,
        now: Timestamp,
        worst_case: Option<Duration>,
    ) -> Result<Acquired, Error> {
        lease::acquire(self, now, worst_case).await
    }

    /// Reads the scope's records and heartbeat, and `lookups`. Only Redis has published keys;
    /// elsewhere they are all missing.
    ///
    /// # Errors
    /// When the step fails, or the state has a newer format.
    pub async fn read(&self, lookups: &[Lookup]) -> Result<Snapshot, Error> {
        self.backend.read(lookups).await
    }

    /// Claims the work called `key` for `hold`. Claiming it again through this store renews the
    /// claim. Only Redis has replicas; elsewhere every claim is won.
    ///
    /// # Errors
    /// When the step fails. The claim may have been made even so.
    pub async fn claim(&self, key: &str, hold: Duration) -> Result<Claim, Error> {
        match &*self.backend {
            Backend::Redis(redis) => redis.claim(key, hold).await,
            Backend::None | Backend::Sqlite(_) => Ok(Claim::Won),
        }
    }

    /// Marks the work called `key` as done, and remembers that for `keep`.
    ///
    /// # Errors
    /// When the step fails.
    pub async fn settle(&self, key: &str, keep: Duration) -> Result<(), Error> {
        match &*self.backend {
            Backend::Redis(redis) => redis.settle(key, keep).await,
            Backend::None | Backend::Sqlite(_) => Ok(()),
        }
    }

    fn new(
        location: &Location,
        scope: Scope,
        timeout: Duration,
        access: Access,
    ) -> Result<Self, Error> {
        let remote = |redis| Backend::Redis(Box::new(redis));
        let backend = match location {
            Location::None => Backend::None,
            Location::File(path) => Backend::Sqlite(Sqlite::new(path, scope, timeout, access)),
            Location::Redis(url) => remote(Redis::server(url, &scope, timeout)?),
            Location::Cluster(nodes) => remote(Redis::cluster(nodes, &scope, timeout)?),
            Location::Upstash { url, token } => {
                remote(Redis::upstash(url, token, &scope, timeout)?)
            }
        };
        Ok(Self {
            backend: Arc::new(backend),
            timeout,
        })
    }

    async fn connected(self) -> Result<Self, Error> {
        match &*self.backend {
            Backend::None => {}
            Backend::Sqlite(sqlite) => sqlite.connect().await?,
            Backend::Redis(redis) => redis.connect().await?,
        }
        Ok(self)
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Store")
            .field("timeout", &self.timeout)
            .finish_non_exhaustive()
    }
}
