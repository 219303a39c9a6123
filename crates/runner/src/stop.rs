//! Being asked to stop: first start nothing more, then cut short what is running.

use tokio_util::sync::CancellationToken;

/// How far a stop has come. Clones share it. The engine listens for no signal: its owner says when.
#[derive(Clone, Debug, Default)]
pub struct Stop {
    draining: CancellationToken,
    aborting: CancellationToken,
}

impl Stop {
    /// Starts nothing more.
    pub fn drain(&self) {
        self.draining.cancel();
    }

    /// Also asks the runs under way to end at once.
    pub fn abort(&self) {
        self.drain();
        self.aborting.cancel();
    }

    /// A stop that follows this one, and may also come by itself.
    pub fn child(&self) -> Self {
        Self {
            draining: self.draining.child_token(),
            aborting: self.aborting.child_token(),
        }
    }

    /// Cancelled when nothing more may start.
    pub fn draining(&self) -> &CancellationToken {
        &self.draining
    }

    /// Cancelled when runs should end at once.
    pub fn aborting(&self) -> &CancellationToken {
        &self.aborting
    }
}
