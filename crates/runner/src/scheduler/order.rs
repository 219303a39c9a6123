//! Which of a watch's jobs wait for which.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;

use jiff::Timestamp;

type Name = Arc<str>;

/// A job waits until those ahead of it have done what was due when its wait began, and no longer. So
/// one that is always busy starves nobody.
#[derive(Debug, Default)]
pub(super) struct Order {
    /// For each job that waits or is ready, since when, and for how many others still.
    awaited: HashMap<Name, (Timestamp, usize)>,
    waiting_for: HashMap<String, Vec<Name>>,
    blocked_by: HashMap<String, HashSet<Name>>,
    ready: VecDeque<Name>,
}

impl Order {
    /// Holds `job` back from `now`, for each of `ahead`.
    pub(super) fn hold(&mut self, job: &Name, ahead: &[&String], now: Timestamp) {
        self.awaited.insert(Arc::clone(job), (now, ahead.len()));
        for &other in ahead {
            let waiting = self.waiting_for.entry(other.clone()).or_default();
            waiting.push(Arc::clone(job));
        }
    }

    pub(super) fn holds(&self, job: &str) -> bool {
        self.awaited.contains_key(job)
    }

    /// Notes that a turn of any of `others` may give `job` what it lacks.
    pub(super) fn block(&mut self, job: &Name, others: &[String]) {
        for other in others {
            let blocked = self.blocked_by.entry(other.clone()).or_default();
            blocked.insert(Arc::clone(job));
        }
    }

    /// Takes in that a turn of `job` has ended `now`, with its `next` to come. Returns those that it
    /// had blocked.
    pub(super) fn pass(&mut self, job: &str, now: Timestamp, next: Timestamp) -> HashSet<Name> {
        if let Some(waiting) = self.waiting_for.get_mut(job) {
            waiting.retain(|other| match self.awaited.get_mut(other) {
                // The clock may have been set back.
                Some((since, awaited)) if now.min(*since) < next => {
                    *awaited -= 1;
                    self.ready
                        .extend((*awaited == 0).then(|| Arc::clone(other)));
                    false
                }
                held => held.is_some(),
            });
        }
        self.blocked_by.remove(job).unwrap_or_default()
    }

    /// Takes a job whose wait is over, and when that began.
    pub(super) fn pop(&mut self) -> Option<(Name, Timestamp)> {
        let (job, (since, _)) = self.awaited.remove_entry(&self.ready.pop_front()?)?;
        Some((job, since))
    }
}
