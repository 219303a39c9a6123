//! Which of a watch's jobs wait for which.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;

type Name = Arc<str>;

/// A job waits for one turn of each that is ahead of it, so one that is always busy starves nobody.
#[derive(Debug, Default)]
pub(super) struct Order {
    /// For each job that waits or is ready, how many turns it still waits for.
    awaited: HashMap<Name, usize>,
    waiting_for: HashMap<String, Vec<Name>>,
    blocked_by: HashMap<String, HashSet<Name>>,
    ready: VecDeque<Name>,
}

impl Order {
    /// Holds `job` back until a turn of each of `ahead` has ended.
    pub(super) fn hold(&mut self, job: &Name, ahead: &[&String]) {
        self.awaited.insert(Arc::clone(job), ahead.len());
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

    /// Takes in that a turn of `job` has ended, and returns those that it had blocked.
    pub(super) fn pass(&mut self, job: &str) -> HashSet<Name> {
        for waiting in self.waiting_for.remove(job).unwrap_or_default() {
            if let Some(awaited) = self.awaited.get_mut(&waiting) {
                *awaited -= 1;
                self.ready.extend((*awaited == 0).then_some(waiting));
            }
        }
        self.blocked_by.remove(job).unwrap_or_default()
    }

    /// Takes a job whose wait is over.
    pub(super) fn pop(&mut self) -> Option<Name> {
        let job = self.ready.pop_front()?;
        self.awaited.remove(&job);
        Some(job)
    }
}
