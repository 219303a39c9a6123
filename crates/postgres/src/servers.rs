//! Taking turns at each server, so that readings never use up its connections.
//!
//! Every reading makes its own connection. None is held while idle, and a server that restarted or
//! failed over needs no special handling.

use std::collections::BTreeMap;
use std::num::NonZero;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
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
#[derive(Debug, Default)]
pub struct Servers {
    known: Mutex<BTreeMap<Key, Weak<Server>>>,
}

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
pub struct Turn {
    server: Arc<Server>,
    queued: Instant,
    _permit: Option<OwnedSemaphorePermit>,
}

impl Servers {
    /// None yet.
    pub const fn new() -> Self {
        Self {
            known: Mutex::new(BTreeMap::new()),
        }
    }

    /// Waits for a turn at the server.
    pub async fn turn(&self, address: &Address, connections: NonZero<u32>) -> Turn {
        let (server, queued) = (self.server(address, connections), Instant::now());
        Turn {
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

impl Turn {
    /// Connects to the `address` that this turn is for, and runs `queries` in each of `databases`, over
    /// one connection at a time.
    ///
    /// # Errors
    ///
    /// If no connection is made. The failures of queries are in the [`Reading`].
    pub async fn read(
        self,
        address: &Address,
        databases: &Databases,
        queries: &[Query],
        bounds: Bounds,
    ) -> Result<Reading, Error> {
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
        Ok(visit::read(session?, address, databases, queries, bounds, deadline).await)
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
