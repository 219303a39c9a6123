//! Passing a shutdown signal on to running children.
//!
//! Children have their own sessions, so a terminal's Ctrl-C does not reach them by itself.

use rustix::process::Signal;
use tokio::sync::watch;

/// Stops every [`run`](crate::run) that was given it, or a clone of it.
#[derive(Clone, Debug, Default)]
pub struct Stopper(watch::Sender<Option<Request>>);

#[derive(Clone, Copy, Debug)]
struct Request {
    signal: Signal,
    repeated: bool,
}

impl Stopper {
    /// A stopper that has not been used.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sends `signal` to each run and starts its grace. A second call skips the grace.
    pub fn stop(&self, signal: Signal) {
        self.0.send_modify(|request| match request {
            Some(first) => first.repeated = true,
            None => {
                *request = Some(Request {
                    signal,
                    repeated: false,
                })
            }
        });
    }

    /// The signal of the first [`stop`](Self::stop), if there has been one.
    pub fn signal(&self) -> Option<Signal> {
        self.0.borrow().map(|request| request.signal)
    }

    /// Waits for the first [`stop`](Self::stop), and gives its signal.
    pub async fn stopped(&self) -> Signal {
        self.until(Option::is_some).await;
        self.signal().unwrap_or(Signal::TERM)
    }

    /// Waits for the second [`stop`](Self::stop).
    pub(crate) async fn stopped_twice(&self) {
        self.until(|request| request.is_some_and(|request| request.repeated))
            .await;
    }

    async fn until(&self, condition: impl FnMut(&Option<Request>) -> bool) {
        // The channel cannot close while `self` holds a sender.
        _ = self.0.subscribe().wait_for(condition).await;
    }
}
