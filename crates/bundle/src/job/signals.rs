//! Passing the runner's signals on to its children.

use timewindow_cli::{Failure, Signals};
use timewindow_process::{Signal, Stopper};
use timewindow_runner::Stop;
use tokio::signal::unix::SignalKind;

/// From now on, a signal that would end the runner goes to the returned stopper instead, and
/// drains `stop`.
pub(super) fn forward(stop: Stop) -> Result<Stopper, Failure> {
    let hang_up = (!is_ignored(Signal::HUP)).then_some(Signal::HUP);
    let signals = [Signal::INT, Signal::TERM, Signal::QUIT]
        .into_iter()
        .chain(hang_up);
    let mut signals = Signals::listen_for(&Vec::from_iter(
        signals.map(|signal| SignalKind::from_raw(signal.as_raw())),
    ))?;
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

/// Listening for a signal would undo `nohup`.
fn is_ignored(signal: Signal) -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status
        .lines()
        .find_map(|line| u128::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    mask.is_some_and(|mask| mask >> (signal.as_raw() - 1) & 1 == 1)
}
