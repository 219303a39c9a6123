//! Stopping on a signal: start nothing more, and wait a moment for the calls in flight.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use timewindow_cli::{Failure, Shutdown};
use tokio_util::sync::CancellationToken;

/// Leaves time for the closing write: GitHub Actions kills a step ten seconds after cancelling it.
const GRACE: Duration = Duration::from_secs(2);

/// Whether the process has been asked to stop.
#[derive(Clone, Debug, Default)]
pub(crate) struct Stop {
    signal: Arc<OnceLock<i32>>,
    /// Cancelled at the first signal.
    pub(crate) waiting: CancellationToken,
    /// Cancelled after the grace, or at a second signal.
    pub(crate) calling: CancellationToken,
}

impl Stop {
    pub(crate) fn listen() -> Result<Self, Failure> {
        let (mut shutdown, stop) = (Shutdown::listen()?, Self::default());
        let listener = stop.clone();
        tokio::spawn(async move {
            let signal = shutdown.next().await;
            listener.signal.get_or_init(|| signal);
            tracing::info!("stopping on signal {signal}");
            listener.waiting.cancel();
            let _ = tokio::time::timeout(GRACE, shutdown.next()).await;
            listener.calling.cancel();
        });
        Ok(stop)
    }

    /// The first signal's number.
    pub(crate) fn signal(&self) -> Option<i32> {
        self.signal.get().copied()
    }
}
