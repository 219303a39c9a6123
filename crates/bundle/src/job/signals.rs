//! Passing the runner's signals on to its children.

use timewindow_cli::{Failure, Signals};
use timewindow_process::{Signal, Stopper};
use timewindow_runner::Stop;

/// From now on, a signal that would end the runner goes to the returned stopper instead, and
/// drains `stop`.
pub(super) fn forward(stop: Stop) -> Result<Stopper, Failure> {
    let mut signals = Signals::fatal()?;
    let stopper = Stopper::new();
    let forwarder = stopper.clone();
    tokio::spawn(async move {
        loop {
            forwarder.stop(Signal::from_named_raw(signals.next().await).unwrap_or(Signal::TERM));
            stop.drain();
        }
    });
    Ok(stopper)
}
