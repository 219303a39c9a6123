//! Stopping on a signal: start nothing more, and give what is under way a moment.

use std::time::Duration;

use timewindow_runner::Stop;
use tokio::sync::watch;

use crate::{Failure, Signals};

/// The engine's [`Stop`], driven by SIGINT and SIGTERM.
#[derive(Clone, Debug, Default)]
pub struct Stopping {
    /// Drains at the first signal, and aborts after the grace or at a second.
    pub stop: Stop,
    signals: watch::Sender<Vec<i32>>,
}

impl Stopping {
    /// Listens from now on.
    ///
    /// # Errors
    /// When a handler cannot be installed.
    pub fn listen(grace: Duration) -> Result<Self, Failure> {
        let (mut stops, stopping) = (Signals::stops()?, Self::default());
        let Self { stop, signals } = stopping.clone();
        tokio::spawn(async move {
            let number = stops.next().await;
            signals.send_modify(|heard| heard.push(number));
            tracing::info!("stopping on signal {number}");
            stop.drain();
            let mut next = tokio::time::timeout(grace, stops.next()).await.ok();
            loop {
                signals.send_modify(|heard| heard.extend(next));
                stop.abort();
                next = Some(stops.next().await);
            }
        });
        Ok(stopping)
    }

    /// The first signal's number.
    pub fn signal(&self) -> Option<i32> {
        self.signals.borrow().first().copied()
    }

    /// Waits until more than `earlier` signals have come, and gives the number of the next.
    pub async fn signal_after(&self, earlier: usize) -> i32 {
        let mut signals = self.signals.subscribe();
        let heard = signals.wait_for(|heard| earlier < heard.len()).await;
        heard.map_or(0, |heard| heard[earlier])
    }
}
