//! The signals that ask a command to stop or reload.

use std::future::poll_fn;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::Poll;

use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::Failure;

/// Listens for some signals. From then on, those no longer end the process by themselves.
#[derive(Debug)]
pub struct Signals(Vec<(SignalKind, Signal)>);

impl Signals {
    /// Listens for SIGINT and SIGTERM.
    ///
    /// # Errors
    /// When a handler cannot be installed.
    pub fn stops() -> Result<Self, Failure> {
        Self::listen_for(&STOPS)
    }

    /// Listens for SIGHUP.
    ///
    /// # Errors
    /// When a handler cannot be installed.
    pub fn hang_ups() -> Result<Self, Failure> {
        Self::listen_for(&[SignalKind::hangup()])
    }

    /// Listens for SIGINT, SIGTERM, SIGQUIT and, unless under `nohup`, SIGHUP.
    ///
    /// # Errors
    /// When a handler cannot be installed.
    pub fn fatal() -> Result<Self, Failure> {
        let hang_up = Some(SignalKind::hangup()).filter(|&kind| !is_ignored(kind));
        let kinds = STOPS.into_iter().chain([SignalKind::quit()]).chain(hang_up);
        Self::listen_for(&Vec::from_iter(kinds))
    }

    fn listen_for(kinds: &[SignalKind]) -> Result<Self, Failure> {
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
        let kind = poll_fn(|context| {
            let mut streams = self.0.iter_mut();
            streams
                .find_map(|(kind, stream)| stream.poll_recv(context).is_ready().then_some(*kind))
                .map_or(Poll::Pending, Poll::Ready)
        })
        .await;
        ASKED.fetch_or(STOPS.contains(&kind), Relaxed);
        kind.as_raw_value()
    }

    /// Whether any listener has heard SIGINT or SIGTERM.
    pub(crate) fn stop_was_asked() -> bool {
        ASKED.load(Relaxed)
    }
}

/// Makes a write past `ulimit -f` fail with an error, as on a full disk, where SIGXFSZ would end the
/// process without a word. The handler stays for good; unlike ignoring the signal, it is not inherited.
pub(crate) fn survive_file_size_limit() {
    drop(signal(SignalKind::from_raw(
        rustix::process::Signal::XFSZ.as_raw(),
    )));
}

/// Listening for a signal would undo `nohup`.
fn is_ignored(kind: SignalKind) -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status
        .lines()
        .find_map(|line| u128::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    mask.is_some_and(|mask| mask >> (kind.as_raw_value() - 1) & 1 == 1)
}

const STOPS: [SignalKind; 2] = [SignalKind::interrupt(), SignalKind::terminate()];

static ASKED: AtomicBool = AtomicBool::new(false);
