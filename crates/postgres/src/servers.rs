//! Taking turns at each server, so that readings never use up its connections.
//!
//! Every reading makes its own connection. None is held while idle, and a server that restarted or
//! failed over needs no special handling.

use std::collections::BTreeMap;
use std::num::NonZero;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::Instant;

use crate::address::Address;
use crate::error::Error;
use crate::query::{Bounds, Query};
use crate::reading::{self, Reading};
use crate::session::Session;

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
    turns: Semaphore,
    /// Since when every attempt to connect has timed out.
    silent_since: Mutex<Option<Instant>>,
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
        /// Keeps the deadline within what an `Instant` holds.
        const LONGEST: Duration = Duration::from_hours(24 * 365);
        let (server, queued) = (self.server(address, bounds.connections), Instant::now());
        let _turn = server.turns.acquire().await;

        // A wait behind a server that answers is free. Behind a silent one it counts, or its readings
        // would time out only a few at a time.
        let start = lock(&server.silent_since).map_or_else(Instant::now, |since| since.max(queued));
        let deadline = start + bounds.timeout.min(LONGEST);
        let session = reading::until(deadline, Session::connect(address)).await;
        match session {
            Err(Error::TimedOut) => _ = lock(&server.silent_since).get_or_insert(start),
            _ => *lock(&server.silent_since) = None,
        }

        let session = session?;
        // Only now, so that a server which is down holds none. This wait is free too.
        let (bytes, waiting) = (bounds.bytes.min(MEMORY_BYTES as usize), Instant::now());
        let _memory = self.memory.acquire_many(bytes as u32).await;
        let deadline = deadline + waiting.elapsed();
        let reading = reading::read(&session, queries, bounds, deadline).await;
        session.close().await;
        Ok(reading)
    }

    fn server(&self, address: &Address, connections: NonZero<u32>) -> Arc<Server> {
        let mut servers = lock(&self.known);
        servers.retain(|_, server| server.strong_count() != 0);
        let known = servers
            .entry((address.endpoints(), connections))
            .or_default();
        known.upgrade().unwrap_or_else(|| {
            let server = Arc::new(Server {
                turns: Semaphore::new((connections.get() as usize).min(Semaphore::MAX_PERMITS)),
                silent_since: Mutex::new(None),
            });
            *known = Arc::downgrade(&server);
            server
        })
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
