//! Telling systemd how the daemon is doing. Without `NOTIFY_SOCKET`, none of this does anything.

use std::io;
#[cfg(target_os = "linux")]
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};

use sd_notify::NotifyState;
use timewindow_output::env;

/// It is up, or has reloaded.
pub fn ready(status: &str) {
    notify(&[NotifyState::Ready, NotifyState::Status(status)]);
}

/// It reloads, until it is [`ready`].
pub fn reloading() {
    if let Ok(now) = NotifyState::monotonic_usec_now() {
        notify(&[NotifyState::Reloading, now]);
    }
}

/// It is shutting down.
pub fn stopping() {
    notify(&[NotifyState::Stopping]);
}

/// Runs on the thread that keeps time, so the watchdog starves if that is ever stuck.
pub async fn feed_watchdog() {
    let Some(patience) = sd_notify::watchdog_enabled().filter(|patience| !patience.is_zero())
    else {
        return;
    };
    loop {
        notify(&[NotifyState::Watchdog]);
        tokio::time::sleep(patience / 2).await;
    }
}

fn notify(states: &[NotifyState]) {
    if let Some(address) = env::var("NOTIFY_SOCKET")
        && let Err(error) = send(&address, states)
    {
        tracing::warn!("systemd was not notified: {error}");
    }
}

/// `sd_notify::notify` can block, and does not know the abstract addresses that containers get.
fn send(address: &str, states: &[NotifyState]) -> io::Result<()> {
    let address = match address.strip_prefix('@') {
        #[cfg(target_os = "linux")]
        Some(name) => SocketAddr::from_abstract_name(name)?,
        _ => SocketAddr::from_pathname(address)?,
    };
    let message: String = states.iter().map(|state| format!("{state}\n")).collect();
    let socket = UnixDatagram::unbound()?;
    socket.set_nonblocking(true)?;
    socket.send_to_addr(message.as_bytes(), &address).map(drop)
}
