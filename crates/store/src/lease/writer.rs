//! A holder's writes and renewals, and what their answers say about its term.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, sleep_until};

use super::aging::Ager;
use super::queue::Queue;
use crate::backend::{Bid, Then};
use crate::error::bounded;
use crate::{Backend, Error, LEASE_TERM, Records};

/// How soon a write that failed is sent again.
const RETRY_AFTER: Duration = Duration::from_secs(5);

/// How long a write that nobody waits for is held back, so that what follows closely shares it.
const LINGER: Duration = Duration::from_millis(2);

/// A back end, and how long each of its steps may take.
#[derive(Clone)]
pub(crate) struct Link {
    pub(crate) backend: Arc<dyn Backend>,
    pub(crate) timeout: Duration,
}

impl Link {
    pub(crate) async fn step<T>(
        &self,
        step: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let outcome = bounded(self.timeout, step).await;
        if matches!(outcome, Err(Error::TimedOut(_))) {
            self.backend.disconnect();
        }
        outcome
    }
}

#[derive(Clone, Copy)]
pub(super) enum Term {
    Open,
    /// Counted from when the renewal was sent, so never later than the server's own count.
    Until(Instant),
    Ended,
}

impl Term {
    pub(super) fn is_running(self) -> bool {
        match self {
            Self::Open => true,
            Self::Until(end) => Instant::now() < end,
            Self::Ended => false,
        }
    }
}

pub(super) struct Writer {
    pub(super) link: Link,
    /// Held across a write, so that those who wait for it share the next one.
    pub(super) turn: tokio::sync::Mutex<()>,
    pub(super) term: watch::Sender<Term>,
    pub(super) controls: watch::Sender<Arc<Records>>,
    pub(super) is_failing: AtomicBool,
    token: String,
    queue: Mutex<Queue>,
    gate: Mutex<()>,
    wake: Notify,
    listening: AtomicBool,
}

impl Writer {
    pub(super) fn new(
        link: &Link,
        bid: Bid,
        asked: Instant,
        controls: Records,
        memo: Option<&str>,
    ) -> Self {
        let expires = link.backend.pace().renew_every;
        Self {
            link: link.clone(),
            turn: tokio::sync::Mutex::new(()),
            term: watch::Sender::new(
                expires.map_or(Term::Open, |_| Term::Until(asked + LEASE_TERM)),
            ),
            controls: watch::Sender::new(Arc::new(controls)),
            is_failing: AtomicBool::new(false),
            token: bid.token,
            queue: Mutex::new(Queue::new(Ager::new(bid.beat.now, memo))),
            gate: Mutex::default(),
            wake: Notify::new(),
            listening: AtomicBool::new(false),
        }
    }

    pub(super) fn queue(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// While this is held, no write begins.
    pub(super) fn gate(&self) -> MutexGuard<'_, ()> {
        self.gate.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn enqueue(&self, add: impl FnOnce(&mut Queue)) {
        add(&mut self.queue());
        self.wake.notify_one();
    }

    /// From now on, the back end's news is fetched as it comes.
    pub(super) fn listen(&self) {
        if !self.listening.swap(true, Ordering::Relaxed) {
            self.wake.notify_one();
        }
    }

    pub(super) fn is_listening(&self) -> bool {
        self.listening.load(Ordering::Relaxed)
    }

    /// Writes in the background, and renews. A failure is left for the next write to repair or report.
    pub(super) async fn keep(self: Arc<Self>, granted: Instant) {
        let backend = &self.link.backend;
        let renew_every = backend.pace().renew_every;
        let mut next = renew_every.map(|pause| granted + pause);
        loop {
            let due = tokio::select! {
                biased;
                () = sleep_until(next.unwrap_or(granted)), if next.is_some() => true,
                () = backend.changed(), if self.is_listening() => true,
                () = self.wake.notified() => false,
            };
            if !due {
                sleep(LINGER).await;
            }
            let _turn = self.turn.lock().await;
            if due || !self.queue().is_empty() {
                let sent = Instant::now();
                next = match self.renew_or_write(sent).await {
                    Ok(()) => renew_every.map(|pause| sent + pause),
                    Err(error) if error.ends_the_lease() => return,
                    Err(_) => Some(sent + RETRY_AFTER),
                };
            }
        }
    }

    async fn renew_or_write(&self, sent: Instant) -> Result<(), Error> {
        let is_idle = self.queue().is_idle() && self.term.borrow().is_running();
        if is_idle && self.link.step(self.link.backend.renew(&self.token)).await? {
            self.extend(sent);
            return Ok(());
        }
        self.write(Then::Renew).await
    }

    pub(super) async fn write(&self, then: Then) -> Result<(), Error> {
        let (write, receipt) = {
            let _open = self.gate();
            self.queue().next_write(&self.token, then)
        };
        let sent = Instant::now();
        let outcome = self.link.step(self.link.backend.write(write)).await;
        self.is_failing.store(outcome.is_err(), Ordering::Relaxed);
        match &outcome {
            Ok(written) if written.held => self.extend(sent),
            Err(error) if !error.ends_the_lease() => {}
            _ => drop(self.term.send_replace(Term::Ended)),
        }
        let controls = outcome?.controls;
        if controls != **self.controls.borrow() {
            self.controls.send_replace(Arc::new(controls));
        }
        self.queue().mark_saved(receipt);
        Ok(())
    }

    /// A term that has run out stays over.
    fn extend(&self, sent: Instant) {
        self.term.send_if_modified(|term| {
            let renewed = matches!(term, Term::Until(_)) && term.is_running();
            if renewed {
                *term = Term::Until(sent + LEASE_TERM);
            }
            renewed
        });
    }
}
