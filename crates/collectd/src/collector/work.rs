//! The collector as the engine's [`Work`]: each step of the plan becomes a task.

use std::ops::Range;
use std::sync::Arc;

use futures_util::FutureExt;
use jiff::Timestamp;
use timewindow_archive::Snapshot;
use timewindow_runner::scheduler::{Work, drive};
use tokio::sync::oneshot;

use super::jobs::Job;
use super::{Change, Collector};
use crate::plan::{Action, Slot};

/// Something to start at once. Whatever it must wait for, no other waits for it.
pub(super) enum Task {
    Slot(Arc<Job>, Slot),
    Demand(Arc<Job>, oneshot::Sender<Snapshot>),
    /// Whether another replica has collected this slot, which was missed here.
    Ask(Arc<str>, Timestamp),
    Store(Vec<Change>),
}

impl Collector {
    /// Starts each collection as it falls due. After [`stop`](Self::stop) drains, it returns once
    /// all that was started is stored.
    pub(crate) async fn keep_time(self: Arc<Self>) {
        drive(&mut Collecting(Arc::clone(&self)), &self.clock, &self.stop).await;
    }
}

struct Collecting(Arc<Collector>);

impl Work for Collecting {
    type Done = ();

    /// A collection takes its share of `concurrency` only when nothing else holds it up.
    fn limit(&self) -> usize {
        usize::MAX
    }

    fn next(&mut self, now: Timestamp) -> Option<impl Future<Output = ()> + use<>> {
        let mut inner = self.0.inner();
        if inner.tasks.is_empty() && !self.0.stop.draining().is_cancelled() {
            let steps = inner.planner.wake(now);
            if (steps.first()).is_some_and(|step| step.action == Action::Replanned) {
                tracing::warn!("the clock was set back; carrying on from the new time");
            }
            let changes = self.0.take(&mut inner, steps);
            if !changes.is_empty() {
                inner.tasks.push_front(Task::Store(changes));
            }
        }
        let (task, collector) = (inner.tasks.pop_front()?, Arc::clone(&self.0));
        // Spawned, so that ten thousand at once take turns with the timer and the API.
        let task = match task {
            Task::Slot(job, slot) => tokio::spawn(collector.collect_slot(job, slot)),
            Task::Demand(job, reply) => tokio::spawn(
                collector
                    .collect_on_demand(job)
                    .map(|it| drop(reply.send(it))),
            ),
            Task::Ask(source, slot) => tokio::spawn(collector.ask_replicas_about(source, slot)),
            Task::Store(changes) => {
                tokio::spawn(async move { drop(collector.store(changes).await) })
            }
        };
        Some(task.map(drop))
    }

    fn finish(&mut self, (): (), _: Timestamp) {}

    fn quiet(&self) -> Option<Range<Timestamp>> {
        Some(self.0.inner().planner.quiet())
    }

    fn changed(&mut self) -> impl Future<Output = ()> {
        self.0.changed.notified()
    }
}
