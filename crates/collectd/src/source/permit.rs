//! A share of `concurrency`, which a collection has only while it works.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// One collection's share. It is given back while that waits for something else.
pub(crate) struct Permit<'a> {
    permits: Arc<Semaphore>,
    held: Option<OwnedSemaphorePermit>,
    waits: &'a Waits,
}

/// How long a source's present collection has waited for others: before, and since when.
#[derive(Default)]
pub(crate) struct Waits(Mutex<(Duration, Option<Instant>)>);

impl<'a> Permit<'a> {
    /// It holds nothing before its first [`release_during`](Self::release_during).
    pub(crate) fn new(permits: Arc<Semaphore>, waits: &'a Waits) -> Self {
        Self {
            permits,
            held: None,
            waits,
        }
    }

    /// Lets others work until `wait` is over, and then queues for a permit.
    pub(crate) async fn release_during<T>(&mut self, wait: impl Future<Output = T>) -> T {
        self.waits.lock().1 = Some(Instant::now());
        let mut wait = std::pin::pin!(wait);
        let awaited = match wait.as_mut().now_or_never() {
            Some(at_once) => at_once,
            None => {
                self.held = None;
                wait.await
            }
        };
        if self.held.is_none() {
            self.held = Arc::clone(&self.permits).acquire_owned().await.ok();
        }
        let total = self.waited();
        *self.waits.lock() = (total, None);
        awaited
    }

    pub(crate) fn waited(&self) -> Duration {
        self.waits.total()
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        *self.waits.lock() = Default::default();
    }
}

impl Waits {
    pub(crate) fn total(&self) -> Duration {
        let (before, since) = *self.lock();
        before + since.map_or(Duration::ZERO, |since| since.elapsed())
    }

    fn lock(&self) -> MutexGuard<'_, (Duration, Option<Instant>)> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
