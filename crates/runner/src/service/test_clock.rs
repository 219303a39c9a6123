//! Time that a test moves, for the schedulers under it.

use std::time::Duration;

use jiff::Timestamp;
use timewindow::timestamp;
use timewindow_clock::{Clock, ManualClock};
use tokio::sync::{mpsc, oneshot, watch};

use super::settings::Command;

/// A clock for tests. It drives the slots, backoff, timeouts and claims of every scheduler that is
/// [built](crate::service::Builder::clock) on it, on any store and any kind of runtime.
///
/// A handler has *settled* when it has ended, or is in [`Context::sleep`](crate::Context::sleep).
/// One that does neither for 3 s of real time is taken to hang, and the clock moves on.
#[derive(Clone, Debug)]
pub struct TestClock {
    manual: ManualClock,
    replicas: watch::Sender<Vec<mpsc::UnboundedSender<Command>>>,
}

impl TestClock {
    /// A clock that reads `now`.
    pub fn new(now: Timestamp) -> Self {
        Self {
            manual: ManualClock::new(now),
            replicas: watch::Sender::default(),
        }
    }

    /// What it reads.
    pub fn now(&self) -> Timestamp {
        self.manual.now()
    }

    /// Lets `length` pass. It stops wherever something is due, until the handlers have settled and
    /// their ends are stored. With zero, it only waits for that.
    pub async fn advance(&self, length: Duration) {
        let end = timestamp::add(self.now(), length);
        let mut next = self.settle().await;
        while self.now() < end {
            self.manual.set(next.clamp(self.now(), end));
            next = self.settle().await;
        }
    }

    /// Goes straight to `now`, as after a suspend or a corrected clock, and waits for what follows.
    pub async fn jump_to(&self, now: Timestamp) {
        self.manual.set(now);
        self.settle().await;
    }

    pub(super) fn clock(&self) -> Clock {
        self.manual.clock()
    }

    pub(super) fn drive(&self, replica: mpsc::UnboundedSender<Command>) {
        self.replicas.send_modify(|replicas| replicas.push(replica));
    }

    /// Returns when something is next due. One replica's work may make work for another, so they
    /// are asked until none has done any.
    async fn settle(&self) -> Timestamp {
        loop {
            let (mut worked, mut next) = (false, Timestamp::MAX);
            let replicas = self.replicas.borrow().clone();
            for replica in replicas {
                let (answer, settled) = oneshot::channel();
                // One that has stopped drops the question.
                drop(replica.send(Command::Settle(answer)));
                if let Ok(settled) = settled.await {
                    (worked, next) = (worked || settled.worked, next.min(settled.next));
                }
            }
            if !worked {
                return next;
            }
        }
    }
}
