//! Holding a scope: renewal, and writes that are batched and fenced.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use tokio::sync::{Notify, watch};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep_until, timeout, timeout_at};

use crate::backend::{Answer, Bid, Changes, Standing, Then, Write};
use crate::error::bounded;
use crate::{Error, Store};

/// How long a lease on Redis outlives its last renewal.
pub const LEASE_TERM: Duration = Duration::from_secs(25);

/// Several renewals in a row may fail before the term ends.
const RENEW_EVERY: Duration = Duration::from_secs(5);

/// The time spent giving back a lease whose grant was never heard.
const WITHDRAW_WITHIN: Duration = Duration::from_secs(1);

/// The outcome of asking for the lease.
#[derive(Debug)]
pub enum Acquired {
    /// This tick does the work.
    Won(Lease),
    /// Another tick is at it.
    Held(Holder),
}

/// The tick that has the lease.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Holder {
    /// Its process, host and start, for people to read.
    pub description: String,
    /// Whether it is past the worst case that it declared, so cannot be trusted with the work.
    pub overdue: bool,
}

/// The right to work on a scope and write its records, renewed in the background.
///
/// End it with [`release`](Self::release). Dropping it is like dying: queued records may be lost,
/// and on Redis the lease lasts out its term.
pub struct Lease {
    shared: Arc<Shared>,
    keeper: JoinHandle<()>,
    previous_heartbeat: Option<Timestamp>,
}

impl Lease {
    /// The heartbeat that this tick replaced. `None` if no tick came before.
    pub fn previous_heartbeat(&self) -> Option<Timestamp> {
        self.previous_heartbeat
    }

    /// Queues a record. It is written in the background at once, together with whatever else is
    /// queued, and kept until a write succeeds. To know that it is durable, [`flush`](Self::flush).
    ///
    /// # Panics
    /// If `T` has no JSON form, as with a map whose keys are not strings.
    pub fn put<T: Serialize>(&self, key: &str, record: &T) {
        let json = serde_json::to_string(record).expect("records are plain data");
        self.shared.enqueue(key, Some(json));
    }

    /// Queues the removal of a record, as [`put`](Self::put) queues one.
    pub fn delete(&self, key: &str) {
        self.shared.enqueue(key, None);
    }

    /// Waits until everything queued is durable. Concurrent callers share one write. Takes at most
    /// two store timeouts: a write under way, then its own. Safe to cancel.
    ///
    /// # Errors
    /// When the write fails, or a successor has the lease.
    pub async fn flush(&self) -> Result<(), Error> {
        let shared = &self.shared;
        let wanted = shared.queue().queued;
        bounded(shared.store.timeout.saturating_mul(2), async {
            let _turn = shared.turn.lock().await;
            if wanted <= shared.queue().saved {
                return Ok(());
            }
            shared.write(Then::Renew).await
        })
        .await
    }

    /// Whether work may still be started. Ask just before each start.
    pub fn is_held(&self) -> bool {
        self.shared.term.borrow().is_running()
    }

    /// Completes when [`is_held`](Self::is_held) turns false.
    pub async fn lost(&self) {
        let mut changes = self.shared.term.subscribe();
        loop {
            let term = *changes.borrow_and_update();
            match term {
                _ if !term.is_running() => return,
                Term::Until(end) => sleep_until(end).await,
                Term::Open | Term::Ended => drop(changes.changed().await),
            }
        }
    }

    /// Writes what is queued and gives the lease back, within one store timeout.
    ///
    /// # Errors
    /// When the write fails, or a successor has the lease.
    pub async fn release(&self) -> Result<(), Error> {
        self.keeper.abort();
        self.shared.term.send_replace(Term::Ended);
        self.shared.write(Then::Release).await
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.keeper.abort();
    }
}

impl fmt::Debug for Lease {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lease")
            .field("held", &self.is_held())
            .finish_non_exhaustive()
    }
}

pub(crate) async fn acquire(
    store: &Store,
    now: Timestamp,
    worst_case: Option<Duration>,
) -> Result<Acquired, Error> {
    let bid = Bid {
        token: token(now),
        now,
        worst_case,
    };
    let asked = Instant::now();
    let answer = store.backend.acquire(&bid).await;
    let expires = store.backend.leases_expire();
    let shared = Arc::new(Shared {
        store: store.clone(),
        token: bid.token,
        queue: Mutex::default(),
        wake: Notify::new(),
        turn: tokio::sync::Mutex::new(()),
        term: watch::Sender::new(if expires {
            Term::Until(asked + LEASE_TERM)
        } else {
            Term::Open
        }),
    });
    match answer {
        Ok(Answer::Won { previous_heartbeat }) => Ok(Acquired::Won(Lease {
            keeper: tokio::spawn(Arc::clone(&shared).keep(asked)),
            shared,
            previous_heartbeat,
        })),
        Ok(Answer::Held { token, overdue }) => {
            let description = token
                .split_once(' ')
                .map_or(&*token, |(_id, who)| who)
                .to_owned();
            Ok(Acquired::Held(Holder {
                description,
                overdue,
            }))
        }
        Err(error) => {
            if expires {
                // The grant may have been made and its reply lost. Left in place, it would make
                // the next tick leave the work to nobody.
                let _ = timeout(WITHDRAW_WITHIN, shared.write(Then::Release)).await;
            }
            Err(error)
        }
    }
}

fn token(now: Timestamp) -> String {
    let system = rustix::system::uname();
    format!(
        "{} process {} on {}, since {now:.0}",
        uuid::Uuid::new_v4().simple(),
        std::process::id(),
        system.nodename().to_string_lossy(),
    )
}

struct Shared {
    store: Store,
    token: String,
    queue: Mutex<Queue>,
    wake: Notify,
    /// Held across a write, so that those who wait for it share the next one.
    turn: tokio::sync::Mutex<()>,
    term: watch::Sender<Term>,
}

#[derive(Default)]
struct Queue {
    /// Each key's latest change, with its place in the count below.
    changes: BTreeMap<String, (u64, Option<String>)>,
    /// How many changes were ever queued, and how many of them are durable.
    queued: u64,
    saved: u64,
    writes: u64,
}

impl Queue {
    fn unsaved(&self) -> Changes {
        self.changes
            .iter()
            .map(|(key, (_, json))| (key.clone(), json.clone()))
            .collect()
    }

    fn mark_saved(&mut self, up_to: u64) {
        self.changes.retain(|_, (place, _)| up_to < *place);
        self.saved = self.saved.max(up_to);
    }
}

#[derive(Clone, Copy)]
enum Term {
    Open,
    /// Counted from when the renewal was sent, so never later than the server's own count.
    Until(Instant),
    Ended,
}

impl Term {
    fn is_running(self) -> bool {
        match self {
            Self::Open => true,
            Self::Until(end) => Instant::now() < end,
            Self::Ended => false,
        }
    }
}

impl Shared {
    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn enqueue(&self, key: &str, json: Option<String>) {
        let mut queue = self.queue();
        queue.queued += 1;
        let change = (queue.queued, json);
        queue.changes.insert(key.to_owned(), change);
        self.wake.notify_one();
    }

    /// Writes in the background, and renews. A failure is left for the next write to repair or report.
    async fn keep(self: Arc<Self>, mut renewed: Instant) {
        let mut failed = false;
        loop {
            let woken = self.wake.notified();
            let renewal_due = if failed || self.store.backend.leases_expire() {
                timeout_at(renewed + RENEW_EVERY, woken).await.is_err()
            } else {
                woken.await;
                false
            };
            let _turn = self.turn.lock().await;
            if renewal_due || !self.queue().changes.is_empty() {
                renewed = Instant::now();
                match self.write(Then::Renew).await {
                    Err(Error::LeaseLost) => return,
                    outcome => failed = outcome.is_err(),
                }
            }
        }
    }

    /// Changes leave the queue only once durable, so a failed or cancelled write loses none.
    async fn write(&self, then: Then) -> Result<(), Error> {
        let (changes, queued, sequence) = {
            let mut queue = self.queue();
            queue.writes += 1;
            (queue.unsaved(), queue.queued, queue.writes)
        };
        let sent = Instant::now();
        let write = Write {
            token: self.token.clone(),
            sequence,
            changes,
            then,
        };
        let outcome = self.store.backend.write(write).await;
        self.term.send_modify(|term| match (&outcome, *term) {
            (Ok(Standing::Lapsed) | Err(Error::LeaseLost), _) => *term = Term::Ended,
            (Ok(Standing::Held), Term::Until(_)) if term.is_running() => {
                *term = Term::Until(sent + LEASE_TERM);
            }
            _ => {}
        });
        outcome?;
        self.queue().mark_saved(queued);
        Ok(())
    }
}
