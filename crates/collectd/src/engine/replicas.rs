//! Sharing slots between replicas: one claims each, and the rest stand by until it is stored.

use std::time::Duration;

use jiff::Timestamp;
use timewindow::timestamp;
use timewindow_cli::Failure;
use timewindow_store::{Claim, Scope, Store};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::TOOL;
use crate::config::Config;
use crate::plan::Due;
use crate::source::Limits;

/// The store that replicas share.
pub(crate) struct Replicas {
    store: Store,
    /// Bounds each step. The other times are derived from it.
    timeout: Duration,
}

/// One slot of one source.
pub(super) struct SharedSlot<'a> {
    replicas: &'a Replicas,
    key: String,
    at: Timestamp,
}

/// Whose a slot is.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Share {
    Mine,
    /// Mine, since its first claimant stopped renewing.
    TakenOver,
    /// The store is down. A duplicate snapshot is better than none.
    Unknown(timewindow_store::Error),
    /// Another replica has stored it.
    Done,
    /// Another replica is at it, and this one is shutting down.
    Left,
}

/// The version of the claims' keys.
const FORMAT: u32 = 1;
/// How far replicas' clocks may differ without a slot being collected twice.
const SKEW: Duration = Duration::from_mins(10);

impl Replicas {
    /// `None` unless the state is Redis. It does not connect yet.
    pub(crate) fn new(config: &Config) -> Result<Option<Self>, Failure> {
        let (location, timeout) = (config.common.state.locate()?, config.store_timeout);
        let scope = Scope::new(TOOL, &config.common.name, FORMAT);
        let store = location
            .is_redis()
            .then(|| Store::lazy(&location, scope, timeout))
            .transpose()?;
        Ok(store.map(|store| Self { store, timeout }))
    }

    /// How much later than usual a slot can end: its claimant dies at its last moment.
    pub(super) fn longest_takeover(&self, limits: Limits) -> Duration {
        [limits.kill_grace, self.hold(), self.timeout]
            .into_iter()
            .fold(limits.timeout, Duration::saturating_add)
    }

    pub(super) fn slot(&self, source: &str, at: Timestamp) -> SharedSlot<'_> {
        SharedSlot {
            replicas: self,
            key: format!("{source}@{at}"),
            at,
        }
    }

    /// Outlasts a wait, a renewal that times out, and the next wait.
    fn hold(&self) -> Duration {
        self.timeout.saturating_mul(3)
    }
}

impl SharedSlot<'_> {
    /// Claims the slot, or waits until its claimant has either stored it or died.
    pub(super) async fn whose(&self, draining: &CancellationToken) -> Share {
        let mut won = Share::Mine;
        loop {
            let remaining = match self.claim().await {
                Ok(Claim::Won) => return won,
                Ok(Claim::Done) => return Share::Done,
                Ok(Claim::Held { remaining }) => remaining,
                Err(error) => return Share::Unknown(error),
            };
            won = Share::TakenOver;
            // Asking before the claim lapses shortens the time in which an outage causes a duplicate.
            if draining
                .run_until_cancelled(sleep(remaining.min(self.replicas.timeout / 4)))
                .await
                .is_none()
            {
                return Share::Left;
            }
        }
    }

    /// Renews the claim while `work` runs.
    pub(super) async fn hold_during<T>(&self, work: impl Future<Output = T>) -> T {
        let renew = async {
            loop {
                sleep(self.replicas.timeout / 2).await;
                // At worst another replica collects the slot too, and reports that it took over.
                _ = self.claim().await;
            }
        };
        tokio::select! {
            biased;
            done = work => done,
            never = renew => never,
        }
    }

    /// Tells the others that the slot is stored. They can ask until their `next` is past, which
    /// covers every jitter, and a replica that restarts meanwhile.
    pub(super) async fn finish(&self, next: Option<Due>) {
        let until_next = next.map_or(Duration::ZERO, |next| timestamp::age(self.at, next.at));
        if let Err(error) = self
            .replicas
            .store
            .settle(&self.key, until_next.saturating_add(SKEW))
            .await
        {
            tracing::warn!(
                claim = self.key,
                "the other replicas were not told that this slot is done: {error}"
            );
        }
    }

    pub(super) async fn is_done(&self) -> bool {
        // If it is not, this claim is gone before anyone can wait for it.
        self.replicas
            .store
            .claim(&self.key, Duration::from_millis(1))
            .await
            == Ok(Claim::Done)
    }

    async fn claim(&self) -> Result<Claim, timewindow_store::Error> {
        self.replicas
            .store
            .claim(&self.key, self.replicas.hold())
            .await
    }
}
