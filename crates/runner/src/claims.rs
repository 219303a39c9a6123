//! Sharing slots between replicas: one claims each, and the rest stand by until it has an outcome.

use std::time::Duration;

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::value::{self, StrDeserializer};
use timewindow::timestamp;
use timewindow_store::{Claim, Error, Store};
use tokio::time::sleep;

use crate::{Outcome, Stop};

/// How far replicas' clocks may differ without a slot being run twice.
const SKEW: Duration = Duration::from_mins(10);

/// One replica's way to the claims in a store.
#[derive(Clone, Debug)]
pub struct Claims {
    store: Store,
    timeout: Duration,
}

/// One slot of one job.
#[derive(Debug)]
pub struct SharedSlot<'a> {
    claims: &'a Claims,
    key: String,
    at: Timestamp,
}

/// Whose a slot is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Share {
    /// This replica's.
    Mine,
    /// This replica's, since its first claimant stopped renewing.
    TakenOver,
    /// The store failed, so nobody can say.
    Unknown(Error),
    /// Another replica has finished it.
    Finished(Outcome),
    /// Another replica is at it, and this one is stopping.
    Left,
}

impl Claims {
    /// `timeout` is that of the store's steps. The other times are derived from it.
    pub fn new(store: Store, timeout: Duration) -> Self {
        Self { store, timeout }
    }

    /// How long after a claimant's death another replica has its slot, at the latest.
    pub fn longest_takeover(&self) -> Duration {
        self.hold().saturating_add(self.timeout)
    }

    /// The slot of `job` at `at`.
    pub fn slot(&self, job: &str, at: Timestamp) -> SharedSlot<'_> {
        SharedSlot {
            claims: self,
            key: format!("{job}@{at}"),
            at,
        }
    }

    /// Outlasts a wait, a renewal that times out, and the next wait.
    fn hold(&self) -> Duration {
        self.timeout.saturating_mul(3)
    }
}

impl SharedSlot<'_> {
    /// Claims the slot, or waits until its claimant has either finished it or died.
    pub async fn whose(&self, stop: &Stop) -> Share {
        let mut won = Share::Mine;
        loop {
            let remaining = match self.claim(self.claims.hold()).await {
                Ok(Claim::Won) => return won,
                Ok(Claim::Done(trouble)) => return Share::Finished(outcome(&trouble)),
                Ok(Claim::Held { remaining }) => remaining,
                Err(error) => return Share::Unknown(error),
            };
            won = Share::TakenOver;
            // Asking before the claim lapses shortens the time in which an outage causes a duplicate.
            let wait = sleep(remaining.min(self.claims.timeout / 4));
            if stop.draining().run_until_cancelled(wait).await.is_none() {
                return Share::Left;
            }
        }
    }

    /// Renews the claim while `work` runs.
    pub async fn hold_during<T>(&self, work: impl Future<Output = T>) -> T {
        let renew = async {
            loop {
                sleep(self.claims.timeout / 2).await;
                // At worst another replica runs the slot too, and reports that it took over.
                _ = self.claim(self.claims.hold()).await;
            }
        };
        tokio::select! {
            biased;
            done = work => done,
            never = renew => never,
        }
    }

    /// Tells the others what came of the slot. They can ask until the job's `next` run is past,
    /// which covers every jitter, and a replica that restarts meanwhile.
    ///
    /// # Errors
    /// When the store fails. The claim then lapses, and another replica takes over.
    pub async fn finish(&self, outcome: Outcome, next: Option<Timestamp>) -> Result<(), Error> {
        let keep = timestamp::age(self.at, next.unwrap_or(self.at)).saturating_add(SKEW);
        let trouble = match outcome {
            Outcome::Ok => String::new(),
            other => other.to_string(),
        };
        self.claims.store.settle(&self.key, &trouble, keep).await
    }

    /// What came of the slot, if a replica is known to have finished it.
    pub async fn outcome(&self) -> Option<Outcome> {
        // If none has, this claim is gone before anyone can wait for it.
        match self.claim(Duration::from_millis(1)).await {
            Ok(Claim::Done(trouble)) => Some(outcome(&trouble)),
            _ => None,
        }
    }

    async fn claim(&self, hold: Duration) -> Result<Claim, Error> {
        self.claims.store.claim(&self.key, hold).await
    }
}

/// A word that only a later release knows is no success.
fn outcome(trouble: &str) -> Outcome {
    if trouble.is_empty() {
        return Outcome::Ok;
    }
    Outcome::deserialize(StrDeserializer::<value::Error>::new(trouble)).unwrap_or(Outcome::Failed)
}
