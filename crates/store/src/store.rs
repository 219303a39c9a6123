//! The handle through which a tool reaches its state.

use std::fmt;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;

use crate::backend::{Answer, Beat, Bid, Pace, Write, Written, async_trait};
use crate::lease::Link;
use crate::{
    Acquired, Backend, Claim, Error, Location, Lookup, Page, Published, Query, Records, Scope,
    Snapshot, lease,
};

/// One scope's state. Cheap to clone. Each method is one round trip, within the store's timeout.
#[derive(Clone)]
pub struct Store(Link);

impl Store {
    /// The state in `backend`. `timeout` bounds each step.
    pub fn with(backend: impl Backend + 'static, timeout: Duration) -> Self {
        Self(Link {
            backend: std::sync::Arc::new(backend),
            timeout,
        })
    }

    /// Connects, creating the state if there is none. `timeout` bounds this and each later step.
    ///
    /// # Errors
    /// When the store cannot be reached in time.
    pub async fn open(location: &Location, scope: Scope, timeout: Duration) -> Result<Self, Error> {
        Self::lazy(location, scope, timeout)?.connected().await
    }

    /// Connects only to read. Creates and changes nothing: state that was never written is empty.
    ///
    /// # Errors
    /// When the store cannot be reached in time.
    pub async fn open_read_only(
        location: &Location,
        scope: Scope,
        timeout: Duration,
    ) -> Result<Self, Error> {
        match location {
            #[cfg(feature = "sqlite")]
            Location::File(path) => {
                let reader = crate::sqlite::Sqlite::read_only(path, scope, timeout);
                Ok(Self::with(reader, timeout))
            }
            #[cfg(feature = "postgres")]
            Location::Postgres(address) => {
                let pool = crate::postgres::Pool::read_only(*address.clone());
                Self::with(pool.backend(scope), timeout).connected().await
            }
            _ => Self::open(location, scope, timeout).await,
        }
    }

    /// Like [`open`](Self::open), but connects on first use: for a daemon that must start while its
    /// store is down. Every store reconnects by itself after a failure.
    ///
    /// # Errors
    /// When no client can be built for `location`, or its Cargo feature is off.
    pub fn lazy(location: &Location, scope: Scope, timeout: Duration) -> Result<Self, Error> {
        match location {
            Location::None => Ok(Self::with(Nowhere, timeout)),
            #[cfg(feature = "sqlite")]
            Location::File(path) => {
                let sqlite = crate::sqlite::Sqlite::new(path, scope, timeout);
                Ok(Self::with(sqlite, timeout))
            }
            #[cfg(feature = "postgres")]
            Location::Postgres(address) => {
                let pool = crate::postgres::Pool::new(*address.clone());
                Ok(Self::with(pool.backend(scope), timeout))
            }
            #[cfg(feature = "redis")]
            _ if location.is_redis() => {
                let redis = crate::redis::Redis::new(location, scope, timeout)?;
                Ok(Self::with(redis, timeout))
            }
            _ => Err(Error::failed(format_args!(
                "this build cannot keep {} in {location}; turn on that store's Cargo feature",
                scope.id()
            ))),
        }
    }

    /// Writes `now` as the heartbeat and asks for the lease.
    ///
    /// Past `worst_case`, other ticks see this holder as [overdue](crate::Life::Overdue). `None`
    /// suits a holder that is meant to stay.
    ///
    /// Where leases expire, a holder may be dead. This then bids again, for at most `patience`,
    /// until the holder gives a sign of life or the lease comes free.
    ///
    /// # Errors
    /// When a step fails, or the state has a newer format.
    pub async fn acquire(
        &self,
        now: Timestamp,
        worst_case: Option<Duration>,
        patience: Duration,
    ) -> Result<Acquired, Error> {
        lease::acquire(&self.0, Beat { now, worst_case }, patience, "").await
    }

    /// One such bid, for other work than what is due. Those who find the lease taken are
    /// [told so](crate::Holder::is_borrower).
    ///
    /// # Errors
    /// As [`acquire`](Self::acquire).
    pub async fn borrow(
        &self,
        now: Timestamp,
        worst_case: Option<Duration>,
    ) -> Result<Acquired, Error> {
        let beat = Beat { now, worst_case };
        lease::acquire(&self.0, beat, Duration::ZERO, lease::BORROWED).await
    }

    /// Like [`acquire`](Self::acquire), for one who will give the lease back in a moment. Those who
    /// find it taken are [told so](crate::Holder::is_visitor).
    ///
    /// # Errors
    /// As `acquire`.
    pub async fn visit(
        &self,
        now: Timestamp,
        worst_case: Option<Duration>,
        patience: Duration,
    ) -> Result<Acquired, Error> {
        lease::acquire(&self.0, Beat { now, worst_case }, patience, lease::VISITING).await
    }

    /// How long a standby should pause between bids. A store that charges by the command counts
    /// on those bids having no patience, and going through one `Store`.
    pub fn bid_pause(&self) -> Duration {
        self.0.backend.pace().bid_pause
    }

    /// Reads the scope, and `lookups`. Only Redis has published keys; elsewhere they are all missing.
    ///
    /// # Errors
    /// When the step fails, or the state is damaged or has a newer format.
    pub async fn read(&self, lookups: &[Lookup]) -> Result<Snapshot, Error> {
        let mut snapshot = self.0.step(self.0.backend.read(lookups)).await?;
        snapshot.published.resize(lookups.len(), Published::Missing);
        Ok(snapshot)
    }

    /// A page of history. Needs no lease.
    ///
    /// # Errors
    /// As for [`read`](Self::read).
    pub async fn history(&self, query: &Query) -> Result<Page, Error> {
        self.0.step(self.0.backend.history(query)).await
    }

    /// An entry's output, if it had any and that is still kept.
    ///
    /// # Errors
    /// When the step fails.
    pub async fn output(&self, job: &str, id: u64) -> Result<Option<String>, Error> {
        self.0.step(self.0.backend.output(job, id)).await
    }

    /// Sets or removes a control: a value for the holder that is written without the lease.
    ///
    /// # Errors
    /// When the step fails, or the state has a newer format.
    pub async fn control<T: Serialize>(&self, key: &str, value: Option<&T>) -> Result<(), Error> {
        let json = value.map(serde_json::to_string).transpose();
        let step = self.0.backend.control(key, json.map_err(Error::failed)?);
        self.0.step(step).await
    }

    /// Claims the work called `key` for `hold`. Claiming it again through this store renews the
    /// claim. A file has no replicas, so there every claim is won.
    ///
    /// # Errors
    /// When the step fails. The claim may have been made even so.
    pub async fn claim(&self, key: &str, hold: Duration) -> Result<Claim, Error> {
        self.0.step(self.0.backend.claim(key, hold)).await
    }

    /// Marks the work called `key` as over, and remembers that and a one-word `note` for `keep`.
    ///
    /// # Errors
    /// When the step fails.
    pub async fn settle(&self, key: &str, note: &str, keep: Duration) -> Result<(), Error> {
        self.0.step(self.0.backend.settle(key, note, keep)).await
    }

    async fn connected(self) -> Result<Self, Error> {
        self.0.step(self.0.backend.connect()).await?;
        Ok(self)
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Store")
            .field("timeout", &self.0.timeout)
            .finish_non_exhaustive()
    }
}

/// Remembers nothing, and grants every lease.
struct Nowhere;

#[async_trait]
impl Backend for Nowhere {
    async fn acquire(&self, _: Bid) -> Result<Answer, Error> {
        Ok(Answer::Won {
            previous_heartbeat: None,
            controls: Records::default(),
            memo: None,
        })
    }

    async fn read(&self, _: &[Lookup]) -> Result<Snapshot, Error> {
        Ok(Snapshot::default())
    }

    async fn write(&self, _: Write) -> Result<Written, Error> {
        Ok(Written {
            held: true,
            controls: Records::default(),
        })
    }

    async fn history(&self, _: &Query) -> Result<Page, Error> {
        Ok(Page::default())
    }

    async fn output(&self, _: &str, _: u64) -> Result<Option<String>, Error> {
        Ok(None)
    }

    async fn control(&self, _: &str, _: Option<String>) -> Result<(), Error> {
        Err(Error::failed(
            "`state` is `none`, so nothing can be kept for later ticks; give it a file or a server",
        ))
    }

    fn pace(&self) -> Pace {
        Pace::LOCAL
    }
}
