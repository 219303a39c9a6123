//! Alerts, pings and the metrics file follow the work, each at its own pace and in its own task.

use std::sync::Arc;
use std::time::{Duration, Instant};

use timewindow_cli::Failure;
use timewindow_report::Monitor;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::collector::Collector;

pub(super) struct Monitoring {
    /// Also changes when the metrics have, with no work done.
    monitor: watch::Sender<Arc<Monitor>>,
    collector: Arc<Collector>,
    stop: CancellationToken,
    tasks: JoinSet<()>,
}

impl Monitoring {
    /// Start it once the collector is loaded, and before it works.
    pub(super) fn start(collector: &Arc<Collector>, monitor: Monitor) -> Self {
        collector.set_pings(&monitor.jobs);
        let (monitor, stop) = (
            watch::Sender::new(Arc::new(monitor)),
            CancellationToken::new(),
        );
        let follower = || Follower {
            collector: Arc::clone(collector),
            progress: collector.progress(),
            monitor: monitor.subscribe(),
            stop: stop.clone(),
        };
        let mut tasks = JoinSet::new();
        tasks.spawn(follower().keep_pinging());
        tasks.spawn(follower().keep_publishing());
        tasks.spawn(follower().keep_alerting());
        let this = Self {
            monitor,
            collector: Arc::clone(collector),
            stop,
            tasks,
        };
        this.refresh();
        this
    }

    pub(super) fn switch_to(&self, monitor: Monitor) {
        self.collector.set_pings(&monitor.jobs);
        self.monitor.send_replace(Arc::new(monitor));
    }

    /// Rewrites the metrics file, and looks for alerts, soon.
    pub(super) fn refresh(&self) {
        self.monitor.send_modify(|_| {});
    }

    /// Sends what is still unreported.
    pub(super) async fn finish(self) {
        // The metrics file loses its gauges.
        self.refresh();
        self.stop.cancel();
        let monitor = Arc::clone(&self.monitor.borrow());
        let pings = monitor.jobs.finish(Monitor::PATIENCE);
        _ = tokio::join!(timeout(Monitor::PATIENCE, self.tasks.join_all()), pings);
    }
}

/// One task's view of the work, and of the monitor in force.
struct Follower {
    collector: Arc<Collector>,
    progress: watch::Receiver<()>,
    monitor: watch::Receiver<Arc<Monitor>>,
    stop: CancellationToken,
}

impl Follower {
    /// Pings only after work: a start or a reload is no sign that any is being done.
    async fn keep_pinging(mut self) {
        /// Healthchecks drops pings above five a minute.
        const PAUSE: Duration = Duration::from_secs(15);
        loop {
            tokio::select! {
                biased;
                Ok(()) = self.progress.changed() => {}
                () = self.stop.cancelled() => return,
            }
            let monitor = self.monitor();
            if monitor.has_pings() {
                let report = self.collector.report(|it| (it.exit(), it.headline()));
                if let Ok((exit, headline)) = report.await.inspect_err(warn) {
                    monitor.ping(exit, &headline, Monitor::PATIENCE).await;
                }
                self.stop.run_until_cancelled(sleep(PAUSE)).await;
            }
        }
    }

    async fn keep_publishing(mut self) {
        loop {
            tokio::select! {
                biased;
                Ok(()) = self.progress.changed() => {}
                Ok(()) = self.monitor.changed() => {}
                () = self.stop.cancelled() => return,
            }
            let (monitor, began) = (self.monitor(), Instant::now());
            if monitor.has_metrics_file() {
                if let Ok((exit, metrics)) = self.collector.metrics().await.inspect_err(warn) {
                    monitor.publish(exit, metrics, Monitor::PATIENCE).await;
                }
                // With very many sources, writing the file must not become the daemon's main work.
                let pause =
                    (began.elapsed() * 20).clamp(Duration::from_secs(1), Duration::from_secs(30));
                self.stop.run_until_cancelled(sleep(pause)).await;
            }
        }
    }

    /// Looks after each piece of work and each reload, and now and then for what is held back or unsent.
    async fn keep_alerting(mut self) {
        const GATHER: Duration = Duration::from_secs(1);
        const AGAIN: Duration = Duration::from_secs(15);
        let mut pause = GATHER;
        while !self.stop.is_cancelled() {
            let has_notifier = self.monitor.borrow().notifier.is_some();
            let change = async {
                tokio::select! {
                    _ = self.progress.changed() => {}
                    _ = self.monitor.changed() => {}
                    () = sleep(AGAIN), if has_notifier => {}
                }
                sleep(pause).await;
            };
            self.stop.run_until_cancelled(change).await;
            let (monitor, began) = (self.monitor(), Instant::now());
            let is_sent = self.collector.alert(&monitor).await;
            let least = if is_sent { GATHER } else { Monitor::PATIENCE };
            pause = (began.elapsed() * 10).clamp(least, AGAIN);
        }
    }

    fn monitor(&mut self) -> Arc<Monitor> {
        Arc::clone(&self.monitor.borrow_and_update())
    }
}

fn warn(failure: &Failure) {
    tracing::warn!("there is nothing to report to monitoring: {failure}");
}
