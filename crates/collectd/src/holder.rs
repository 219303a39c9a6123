//! Who has the archive's lock: how local commands find the daemon.

use std::net::SocketAddr;
use std::path::Path;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use timewindow_archive::Lock;
use timewindow_cli::Failure;

/// What the holder of the lock says of itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "holder", rename_all = "snake_case")]
pub(crate) enum Holder {
    /// It has said nothing yet.
    Starting,
    /// `collectd now`, collecting by itself.
    Command {
        pid: u32,
    },
    Daemon {
        pid: u32,
        address: SocketAddr,
    },
}

impl Holder {
    /// How long to wait before asking again for a lock that is held.
    pub(crate) const RETRY: Duration = Duration::from_millis(20);

    /// Takes the lock on `data`, or says who has it.
    pub(crate) fn take(data: &Path) -> Result<Result<Lock, Self>, Failure> {
        Ok(Lock::take(data)
            .map_err(Failure::failed)?
            .map_err(Self::read))
    }

    /// Who has the lock on `data`, if anyone.
    pub(crate) fn of(data: &Path) -> Result<Option<Self>, Failure> {
        Ok(Lock::holder(data).map_err(Failure::failed)?.map(Self::read))
    }

    pub(crate) fn announce(self, lock: &Lock) -> Result<(), Failure> {
        let note = serde_json::to_string(&self).map_err(Failure::failed)?;
        lock.announce(&note).map_err(Failure::failed)
    }

    /// Whether it lets `data` go soon, as a daemon does once it has stopped listening.
    pub(crate) async fn gives_up(self, data: &Path) -> Result<bool, Failure> {
        const PATIENCE: Duration = Duration::from_secs(10);
        let began = Instant::now();
        while Self::of(data)? == Some(self) {
            if PATIENCE < began.elapsed() {
                return Ok(false);
            }
            tokio::time::sleep(Self::RETRY).await;
        }
        Ok(true)
    }

    fn read(note: String) -> Self {
        serde_json::from_str(&note).unwrap_or(Self::Starting)
    }
}
