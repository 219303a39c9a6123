//! How long a collection has queued behind others.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// The wait of a source's present collection: when it began, and when it ended.
#[derive(Default)]
pub(super) struct Waits(Mutex<Option<(Instant, Option<Instant>)>>);

/// The wait is forgotten when this is dropped.
pub(super) struct Waited<'a>(&'a Waits);

impl Waits {
    /// Awaits `queue`, and counts that as the wait.
    pub(super) async fn time<T>(&self, queue: impl Future<Output = T>) -> (T, Waited<'_>) {
        let (began, waited) = (Instant::now(), Waited(self));
        *self.lock() = Some((began, None));
        let awaited = queue.await;
        *self.lock() = Some((began, Some(Instant::now())));
        (awaited, waited)
    }

    pub(super) fn total(&self) -> Duration {
        let length = |(began, ended): (_, Option<_>)| ended.unwrap_or_else(Instant::now) - began;
        self.lock().map_or(Duration::ZERO, length)
    }

    fn lock(&self) -> MutexGuard<'_, Option<(Instant, Option<Instant>)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Waited<'_> {
    fn drop(&mut self) {
        *self.0.lock() = None;
    }
}
