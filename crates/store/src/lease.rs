//! Winning a scope's lease, and what its holder can do.

mod aging;
mod queue;
mod writer;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use tokio::sync::{Mutex, watch};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, sleep_until, timeout};

pub(crate) use self::writer::Link;
use self::writer::{Term, Writer};
use crate::backend::{Answer, Beat, Bid, Then};
use crate::error::bounded;
use crate::{Entry, Error, Records};

/// The time spent giving back a lease whose grant was never heard.
const WITHDRAW_WITHIN: Duration = Duration::from_secs(1);

/// How often a bidder looks for a sign of life in the time between two renewals.
const LOOKS_PER_RENEWAL: u32 = 10;

/// Between two looks, so that the server's count of the term cannot have stood still.
const LEAST_PAUSE: Duration = Duration::from_millis(10);

/// Most ticks are over by then, and are spared the cost of listening for their store's removal.
const LISTEN_AFTER: Duration = Duration::from_secs(1);

/// Ends the description of a holder that has [borrowed](crate::Store::borrow) the lease.
pub(crate) const BORROWED: &str = ", for a retry or backfill";

/// Ends the description of a holder that is only [visiting](crate::Store::visit).
pub(crate) const VISITING: &str = ", for a moment";

/// The outcome of asking for the lease.
#[derive(Debug)]
pub enum Acquired {
    /// This tick does the work.
    Won(Lease),
    /// Another tick has the lease.
    Held(Holder),
}

/// The tick that has the lease.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Holder {
    /// Its process, host and start, for people to read.
    pub description: String,
    /// Whether it can be trusted with the work.
    pub life: Life,
}

impl Holder {
    /// Whether it has [borrowed](crate::Store::borrow) the lease, and so does none of the due work.
    pub fn is_borrower(&self) -> bool {
        self.description.ends_with(BORROWED) || self.is_visitor()
    }

    /// Whether it is a borrower that is only [visiting](crate::Store::visit).
    pub fn is_visitor(&self) -> bool {
        self.description.ends_with(VISITING)
    }
}

/// What is known of a holder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Life {
    /// It gave a sign of life, or holds a lock that would have ended with it.
    Alive,
    /// It is past the worst case that it declared.
    Overdue,
    /// It gave no sign of life within the bidder's patience, and its lease has not run out.
    Silent,
}

/// The right to work on a scope and write its records, renewed in the background.
///
/// Changes are queued, written in the background at once, and kept until a write succeeds. To know
/// that they are durable, [`flush`](Self::flush). All that is queued with no `.await` in between is
/// written atomically; on a multi-threaded runtime that takes [`together`](Self::together).
///
/// End it with [`release`](Self::release). Dropping it is like dying: queued changes may be lost,
/// and on Redis the lease lasts out its term.
pub struct Lease {
    writer: Arc<Writer>,
    keeper: JoinHandle<()>,
    previous_heartbeat: Option<Timestamp>,
    /// Remembers which controls [`controls_changed`](Self::controls_changed) has told of.
    told: Mutex<watch::Receiver<Arc<Records>>>,
}

impl Lease {
    /// The heartbeat from before this tick's first bid. `None` if no tick came before.
    pub fn previous_heartbeat(&self) -> Option<Timestamp> {
        self.previous_heartbeat
    }

    /// Queues a record.
    ///
    /// # Panics
    /// If `T` has no JSON form, as with a map whose keys are not strings.
    pub fn put<T: Serialize>(&self, key: &str, record: &T) {
        let record = Some(json(record));
        self.writer.enqueue(|queue| queue.change(key, record));
    }

    /// Queues the removal of a record.
    pub fn delete(&self, key: &str) {
        self.writer.enqueue(|queue| queue.change(key, None));
    }

    /// Queues an entry for the history.
    pub fn append(&self, mut entry: Entry) {
        if let Some(output) = &mut entry.output {
            let excess = output.len().saturating_sub(Entry::OUTPUT_LIMIT);
            output.drain(..output.ceil_char_boundary(excess));
        }
        self.writer.enqueue(|queue| queue.append(entry));
    }

    /// Queues a heartbeat, for a holder that stays up. It is overdue `worst_case` after `now`.
    pub fn beat(&self, now: Timestamp, worst_case: Duration) {
        let worst_case = Some(worst_case);
        self.writer
            .enqueue(|queue| queue.beat(Beat { now, worst_case }));
    }

    /// Queues a note for the scope's [siblings](crate::Scope::variant), in place of its last. It
    /// causes no write, but goes with the next.
    ///
    /// # Panics
    /// As [`put`](Self::put) does.
    pub fn tell_siblings<T: Serialize>(&self, note: &T) {
        let note = json(note);
        self.writer.queue().note(note);
    }

    /// Keeps what `queue` queues in one write, whatever other threads do. It must not be nested.
    pub fn together<T>(&self, queue: impl FnOnce() -> T) -> T {
        let _closed = self.writer.gate();
        queue()
    }

    /// Sets how long history is kept: 30 days by default.
    pub fn keep_history(&self, age: Duration) {
        self.writer.queue().aging.keep = age;
    }

    /// Waits until everything queued is durable. Concurrent callers share one write. Takes at most
    /// two store timeouts: a write under way, then its own. Safe to cancel.
    ///
    /// # Errors
    /// When the write fails, or the lease is another's.
    pub async fn flush(&self) -> Result<(), Error> {
        let writer = &self.writer;
        let wanted = writer.queue().queued();
        bounded(writer.link.timeout.saturating_mul(2), async {
            let _turn = writer.turn.lock().await;
            if writer.queue().has_saved(wanted) {
                return Ok(());
            }
            writer.write(Then::Renew).await
        })
        .await
    }

    /// A [`flush`](Self::flush) that writes even with nothing queued, to bring the controls.
    ///
    /// # Errors
    /// As for `flush`.
    pub async fn refresh(&self) -> Result<(), Error> {
        self.writer.queue().demand_a_write();
        self.flush().await
    }

    /// The controls, as of the grant or the latest write.
    pub fn controls(&self) -> Arc<Records> {
        Arc::clone(&self.writer.controls.borrow())
    }

    /// Completes when [`controls`](Self::controls) has changed since this last completed. An idle
    /// holder learns of a change within seconds. Safe to cancel.
    pub async fn controls_changed(&self) {
        self.writer.listen();
        // The sender lives as long as this lease.
        let _ = self.told.lock().await.changed().await;
    }

    /// Whether work may still be started. Ask just before each start.
    pub fn is_held(&self) -> bool {
        self.writer.term.borrow().is_running()
    }

    /// Whether the latest write failed. It is then sent again every few seconds.
    pub fn is_failing(&self) -> bool {
        self.writer.is_failing.load(Ordering::Relaxed)
    }

    /// Completes when [`is_held`](Self::is_held) turns false.
    pub async fn lost(&self) {
        let mut changes = self.writer.term.subscribe();
        loop {
            let term = *changes.borrow_and_update();
            match term {
                _ if !term.is_running() => return,
                Term::Until(end) => sleep_until(end).await,
                _ if self.writer.is_listening() => drop(changes.changed().await),
                _ if timeout(LISTEN_AFTER, changes.changed()).await.is_ok() => {}
                _ => self.writer.listen(),
            }
        }
    }

    /// Writes what is queued and gives the lease back, within one store timeout.
    ///
    /// # Errors
    /// When the write fails, or the lease is another's.
    pub async fn release(&self) -> Result<(), Error> {
        self.keeper.abort();
        self.writer.term.send_replace(Term::Ended);
        self.writer.write(Then::Release).await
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

/// A holder, as a lost bid saw it.
struct Sighting {
    token: String,
    remaining: Duration,
    /// The heartbeat from before the first bid.
    heartbeat: Option<Timestamp>,
}

impl Sighting {
    /// Time has passed since, so a term that is no shorter has started again.
    fn was_renewed(&self, token: &str, remaining: Duration) -> bool {
        self.token != token || self.remaining <= remaining
    }
}

pub(crate) async fn acquire(
    link: &Link,
    beat: Beat,
    patience: Duration,
    purpose: &str,
) -> Result<Acquired, Error> {
    let (began, token) = (Instant::now(), token(beat.now) + purpose);
    let bid = Bid { token, beat };
    let renew_every = link.backend.pace().renew_every;
    let mut last: Option<Sighting> = None;
    loop {
        let asked = Instant::now();
        let first_heartbeat = |found| last.as_ref().and_then(|last| last.heartbeat).or(found);
        match link.step(link.backend.acquire(bid.clone())).await {
            Ok(Answer::Won {
                previous_heartbeat,
                controls,
                memo,
            }) => {
                let writer = Arc::new(Writer::new(link, bid, asked, controls, memo.as_deref()));
                return Ok(Acquired::Won(Lease {
                    keeper: tokio::spawn(Arc::clone(&writer).keep(asked)),
                    told: Mutex::new(writer.controls.subscribe()),
                    previous_heartbeat: first_heartbeat(previous_heartbeat),
                    writer,
                }));
            }
            Ok(Answer::Held {
                previous_heartbeat,
                token,
                overdue,
                remaining,
            }) => {
                let is_alive = remaining.is_none_or(|remaining| {
                    last.as_ref()
                        .is_some_and(|last| last.was_renewed(&token, remaining))
                });
                let left = patience.saturating_sub(began.elapsed());
                if let Some((remaining, every)) = remaining.zip(renew_every)
                    && !is_alive
                    && !left.is_zero()
                {
                    let heartbeat = first_heartbeat(previous_heartbeat);
                    last = Some(Sighting {
                        token,
                        remaining,
                        heartbeat,
                    });
                    sleep(left.min(every / LOOKS_PER_RENEWAL).max(LEAST_PAUSE)).await;
                    continue;
                }
                let life = match (overdue, is_alive) {
                    (true, _) => Life::Overdue,
                    (false, true) => Life::Alive,
                    (false, false) => Life::Silent,
                };
                let who = token.split_once(' ').map_or(&*token, |(_id, who)| who);
                let description = who.to_owned();
                return Ok(Acquired::Held(Holder { description, life }));
            }
            Err(error) => {
                if renew_every.is_some() {
                    // The grant may have been made and its reply lost. Left in place, it would
                    // keep the next tick from the work.
                    let writer = Writer::new(link, bid, asked, Records::default(), None);
                    let _ = timeout(WITHDRAW_WITHIN, writer.write(Then::Release)).await;
                }
                return Err(error);
            }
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

fn json<T: Serialize>(value: &T) -> String {
    serde_json::to_string(value).expect("records are plain data")
}
