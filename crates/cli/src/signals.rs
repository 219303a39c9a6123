//! The signals that ask a command to stop.

use std::future::poll_fn;
use std::task::Poll;

use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::Failure;

/// Listens for requests to stop. From then on, those signals no longer end the process by themselves.
#[derive(Debug)]
pub struct Shutdown(Vec<(SignalKind, Signal)>);

impl Shutdown {
    /// Listens for SIGINT and SIGTERM.
    ///
    /// # Errors
    /// When a handler cannot be installed.
    pub fn listen() -> Result<Self, Failure> {
        Self::listen_for(&[SignalKind::interrupt(), SignalKind::terminate()])
    }

    /// Listens for `kinds`.
    ///
    /// # Errors
    /// When a handler cannot be installed.
    pub fn listen_for(kinds: &[SignalKind]) -> Result<Self, Failure> {
        let streams = kinds
            .iter()
            .map(|&kind| signal(kind).map(|stream| (kind, stream)));
        streams
            .collect::<Result<_, _>>()
            .map(Self)
            .map_err(|error| Failure::failed(format_args!("cannot listen for signals: {error}")))
    }

    /// The number of the next signal. Safe to cancel.
    pub async fn next(&mut self) -> i32 {
        poll_fn(|context| {
            let mut streams = self.0.iter_mut();
            streams
                .find_map(|(kind, stream)| stream.poll_recv(context).is_ready().then_some(*kind))
                .map_or(Poll::Pending, |kind| Poll::Ready(kind.as_raw_value()))
        })
        .await
    }
}
