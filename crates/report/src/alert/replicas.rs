//! Replicas that all see a change claim its event, so that one of them sends it.

use std::time::Duration;

use futures_util::future::join_all;
use timewindow_runner::store::{Claim, Store};
use tokio::time::timeout;

use super::{Alert, Change, Memory};
use crate::PATIENCE;

/// Outlasts an attempt to send.
const HOLD: Duration = PATIENCE.saturating_mul(2);

/// Outlasts the pause between another replica's attempts.
const KEEP: Duration = Duration::from_mins(2);

impl Memory {
    /// Takes out the events that this replica should send, and drops those that another has sent.
    /// With no answer from the store, twice is better than never.
    pub(crate) async fn claim(&mut self, store: &Store, within: Duration) -> Self {
        let claim = async |alert: &Alert| {
            let key = alert.key()?;
            timeout(within, store.claim(&key, HOLD)).await.ok()?.ok()
        };
        let claims = join_all(self.unsent.iter().map(claim)).await;
        let mut ours = Self {
            dropped: std::mem::take(&mut self.dropped),
            ..Self::default()
        };
        for (alert, claim) in std::mem::take(&mut self.unsent).into_iter().zip(claims) {
            match claim {
                None | Some(Claim::Won) => ours.unsent.push(alert),
                Some(Claim::Held { .. }) => self.unsent.push(alert),
                Some(Claim::Done(_)) => {}
            }
        }
        ours
    }

    /// Tells the other replicas that these events are sent.
    pub(crate) async fn settle(&self, store: &Store, within: Duration) {
        let keys = Vec::from_iter(self.unsent.iter().filter_map(Alert::key));
        let settled = keys.iter().map(|key| store.settle(key, "", KEEP));
        _ = timeout(within, join_all(settled)).await;
    }
}

impl Alert {
    /// `None` for a replica's own trouble, or a change between its own snapshots.
    fn key(&self) -> Option<String> {
        let job = (self.job.as_ref()).filter(|_| self.event != Change::Changed)?;
        Some(format!("alert {:?} {} {job}", self.event, self.recoveries))
    }
}
