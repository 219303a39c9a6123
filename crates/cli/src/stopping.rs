//! Stopping on a signal: start nothing more, and give what is under way a moment.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use timewindow_runner::Stop;

use crate::{Failure, Shutdown};

/// The engine's [`Stop`], driven by SIGINT and SIGTERM.
#[derive(Clone, Debug, Default)]
pub struct Stopping {
    /// Drains at the first signal, and aborts after the grace or at a second.
    pub stop: Stop,
    signal: Arc<OnceLock<i32>>,
}

impl Stopping {
    /// Listens from now on.
    ///
    /// # Errors
    /// When a handler cannot be installed.
    pub fn listen(grace: Duration) -> Result<Self, Failure> {
        let (mut shutdown, stopping) = (Shutdown::listen()?, Self::default());
        let Self { stop, signal } = stopping.clone();
        tokio::spawn(async move {
            let number = shutdown.next().await;
            signal.get_or_init(|| number);
            tracing::info!("stopping on signal {number}");
            stop.drain();
            let _ = tokio::time::timeout(grace, shutdown.next()).await;
            stop.abort();
        });
        Ok(stopping)
    }

    /// The first signal's number.
    pub fn signal(&self) -> Option<i32> {
        self.signal.get().copied()
    }
}
