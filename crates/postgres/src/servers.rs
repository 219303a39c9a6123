//! Taking turns at each server, so that readings never use up its connections.
//!
//! Every reading makes its own connection. None is held while idle, and a server that restarted or
//! failed over needs no special handling.

use std::collections::BTreeMap;
use std::num::NonZero;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};
use tokio::time::Instant;

use crate::address::Address;
use crate::answers::Reading;
use crate::error::Error;
use crate::query::{Bounds, Databases, Query};
use crate::runner::until;
use crate::session::Session;
use crate::visit;

/// The servers that are being read. Readings that go through the same `Servers`, with the same
/// [`Bounds::connections`], share that limit.
#[derive(Debug)]
pub struct Servers {
    known: Mutex<BTreeMap<Key, Weak<Server>>>,
    /// One permit for each byte of the [`Bounds::bytes`] of the readings that are under way.
    memory: Semaphore,
}

const MEMORY_BYTES: u32 = 256 << 20;

/// Hosts and ports, and the limit.
type Key = (Vec<(String, u16)>, NonZero<u32>);

#[derive(Debug)]
struct Server {
    turns: Arc<Semaphore>,
    /// Since when every attempt to connect has timed out.
    silent_since: Mutex<Option<Instant>>,
}

/// The right to one connection to a server.
#[derive(Debug)]
pub struct Turn<'a> {
    servers: &'a Servers,
    server: Arc<Server>,
    queued: Instant,
    _permit: Option<OwnedSemaphorePermit>,
}

/// A connection that is yet to be read. Its timeout stands still until then.
pub struct Connected<'a> {
    session: Session,
    address: Address,
    bounds: Bounds,
    time_left: Duration,
    memory: Option<SemaphorePermit<'a>>,
    turn: Turn<'a>,
}

impl Default for Servers {
    fn default() -> Self {
        Self::new()
    }
}

impl Servers {
    /// None yet.
    pub const fn new() -> Self {
        Self {
            known: Mutex::new(BTreeMap::new()),
            memory: Semaphore::const_new(MEMORY_BYTES as usize),
        }
    }

    /// Waits for a turn at the server, connects, and runs `queries` in order.
    ///
    /// # Errors
    ///
    /// If no connection is made. The failures of queries are in the [`Reading`].
    pub async fn read(
        &self,
        address: &Address,
        queries: &[Query],
        bounds: Bounds,
    ) -> Result<Reading, Error> {
        let turn = self.turn(address, bounds.connections).await;
        Ok(turn.connect(address, bounds).await?.read(queries).await)
    }

    /// Waits for a turn at the server: the first step of [`read`](Self::read), for a caller who
    /// treats waiting apart from work.
    pub async fn turn(&self, address: &Address, connections: NonZero<u32>) -> Turn<'_> {
        let (server, queued) = (self.server(address, connections), Instant::now());
        Turn {
            servers: self,
            _permit: Arc::clone(&server.turns).acquire_owned().await.ok(),
            server,
            queued,
        }
    }

    fn server(&self, address: &Address, connections: NonZero<u32>) -> Arc<Server> {
        let mut servers = lock(&self.known);
        servers.retain(|_, server| server.strong_count() != 0);
        let known = servers
            .entry((address.endpoints(), connections))
            .or_default();
        known.upgrade().unwrap_or_else(|| {
            let server = Arc::new(Server {
                turns: Semaphore::new((connections.get() as usize).min(Semaphore::MAX_PERMITS))
                    .into(),
                silent_since: Mutex::new(None),
            });
            *known = Arc::downgrade(&server);
            server
        })
    }
}

impl<'a> Turn<'a> {
    /// Connects to the `address` that this turn is for.
    ///
    /// # Errors
    ///
    /// If no connection is made.
    pub async fn connect(self, address: &Address, bounds: Bounds) -> Result<Connected<'a>, Error> {
        /// Keeps the deadline within what an `Instant` holds.
        const LONGEST: Duration = Duration::from_hours(24 * 365);
        // A wait behind a server that answers is free. Behind a silent one it counts, or its readings
        // would time out only a few at a time.
        let silent_since = &self.server.silent_since;
        let start = lock(silent_since).map_or_else(Instant::now, |since| since.max(self.queued));
        let deadline = start + bounds.timeout.min(LONGEST);
        let session = until(deadline, Session::connect(address)).await;
        match session {
            Err(Error::TimedOut) => _ = lock(silent_since).get_or_insert(start),
            _ => *lock(silent_since) = None,
        }
        Ok(Connected {
            session: session?,
            address: address.clone(),
            bounds,
            time_left: deadline - Instant::now(),
            memory: None,
            turn: self,
        })
    }
}

impl Connected<'_> {
    /// Waits for memory to read into. Only a connection may, so a server that is down holds none.
    pub async fn reserve(&mut self) {
        if self.memory.is_none() {
            let bytes = self.bounds.bytes.min(MEMORY_BYTES as usize) as u32;
            self.memory = self.turn.servers.memory.acquire_many(bytes).await.ok();
        }
    }

    /// Runs `queries` in order, and disconnects.
    pub async fn read(self, queries: &[Query]) -> Reading {
        self.read_in(&Databases::Connected, queries).await
    }

    /// Runs `queries` in each of `databases`, over one connection at a time.
    pub async fn read_in(mut self, databases: &Databases, queries: &[Query]) -> Reading {
        self.reserve().await;
        let (deadline, address) = (Instant::now() + self.time_left, &self.address);
        visit::read(
            self.session,
            address,
            databases,
            queries,
            self.bounds,
            deadline,
        )
        .await
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
