//! Replicas that all see a change claim its event, so that one of them sends it.

use std::time::Duration;

use futures_util::future::join_all;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use timewindow_runner::store::{Claim, Store};
use tokio::time::timeout;

use super::{Alert, Memory, News};
use crate::PATIENCE;

/// Outlasts an attempt to send.
const HOLD: Duration = PATIENCE.saturating_mul(2);

/// Outlasts the pause between another replica's attempts.
const KEEP: Duration = Duration::from_mins(2);

/// Another replica sees a change only when it next wins a slot, which may be a month away.
const KEEP_CHANGE: Duration = Duration::from_hours(40 * 24);

/// A change that happened between two instants, in microseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Sighting {
    digest: u64,
    since: i64,
    until: i64,
}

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
            // After this replica's own word on a change, another's is no longer the last.
            let is_superseded = || ours.unsent.iter().any(|it| it.key() == alert.key());
            let is_news =
                |told| (alert.sighting).is_some_and(|it| !it.repeats(told) || is_superseded());
            match &claim {
                Some(Claim::Held { .. }) => self.unsent.push(alert),
                Some(Claim::Done(told)) if !is_news(told) => {}
                _ => ours.unsent.push(alert),
            }
        }
        ours
    }

    /// Tells the other replicas that these events are sent.
    pub(crate) async fn settle(&self, store: &Store, within: Duration) {
        let settled = self.unsent.iter().map(async |alert| {
            let (note, keep) = match alert.sighting {
                Some(it) => (format!("{}:{}", it.digest, it.until), KEEP_CHANGE),
                None => (String::new(), KEEP),
            };
            store.settle(&alert.key()?, &note, keep).await.ok()
        });
        _ = timeout(within, join_all(settled)).await;
    }
}

impl Sighting {
    pub(super) fn of(news: &News) -> Self {
        Self {
            digest: news.digest,
            since: news.since.as_microsecond(),
            until: news.at.as_microsecond(),
        }
    }

    pub(super) fn at(self) -> Option<Timestamp> {
        Timestamp::from_microsecond(self.until).ok()
    }

    /// Whether the job's last change that was `told` is the same, and came after this one's start.
    fn repeats(self, told: &str) -> bool {
        let until = told.strip_prefix(&format!("{}:", self.digest));
        (until.and_then(|it| it.parse().ok())).is_some_and(|until: i64| self.since < until)
    }
}

impl Alert {
    /// `None` for a replica's own trouble.
    fn key(&self) -> Option<String> {
        let job = self.job.as_ref()?;
        Some(format!("alert {:?} {} {job}", self.event, self.recoveries))
    }
}
