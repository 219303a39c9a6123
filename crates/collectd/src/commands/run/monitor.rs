//! Pings and the metrics file follow the work, each at its own pace and in its own task.

use std::sync::Arc;
use std::time::{Duration, Instant};

use timewindow_report::Monitor;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::collector::Collector;

pub(super) struct Monitoring {
    /// Also changes when the metrics have, with no work done.
    monitor: watch::Sender<Option<Arc<Monitor>>>,
    stop: CancellationToken,
    tasks: JoinSet<()>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Channel {
    Pings,
    MetricsFile,
}

impl Monitoring {
    /// It reports nothing before [`switch_to`](Self::switch_to).
    pub(super) fn new(collector: &Arc<Collector>) -> Self {
        let mut this = Self {
            monitor: watch::Sender::new(None),
            stop: CancellationToken::new(),
            tasks: JoinSet::new(),
        };
        for channel in [Channel::Pings, Channel::MetricsFile] {
            let changes = (collector.progress(), this.monitor.subscribe());
            this.tasks
                .spawn(channel.follow(Arc::clone(collector), changes, this.stop.clone()));
        }
        this
    }

    pub(super) fn switch_to(&self, monitor: Monitor) {
        self.monitor.send_replace(Some(Arc::new(monitor)));
    }

    /// Rewrites the metrics file soon.
    pub(super) fn refresh(&self) {
        self.monitor.send_modify(|_| {});
    }

    /// Sends what is still unreported.
    pub(super) async fn finish(self) {
        self.stop.cancel();
        _ = tokio::time::timeout(Monitor::PATIENCE, self.tasks.join_all()).await;
    }
}

impl Channel {
    async fn follow(
        self,
        collector: Arc<Collector>,
        (mut progress, mut monitors): (watch::Receiver<()>, watch::Receiver<Option<Arc<Monitor>>>),
        stop: CancellationToken,
    ) {
        _ = monitors.wait_for(Option::is_some).await;
        monitors.mark_changed();
        loop {
            tokio::select! {
                biased;
                Ok(()) = progress.changed() => {}
                // A start or a reload is no sign that work is being done.
                Ok(()) = monitors.changed(), if self == Self::MetricsFile => {}
                () = stop.cancelled() => return,
            }
            let (monitor, began) = (monitors.borrow_and_update().clone(), Instant::now());
            if let Some(monitor) = monitor.filter(|monitor| self.is_in(monitor)) {
                self.send(&collector, &monitor).await;
                stop.run_until_cancelled(tokio::time::sleep(self.pause(began.elapsed())))
                    .await;
            }
        }
    }

    fn is_in(self, monitor: &Monitor) -> bool {
        match self {
            Self::Pings => monitor.has_pings(),
            Self::MetricsFile => monitor.has_metrics_file(),
        }
    }

    async fn send(self, collector: &Collector, monitor: &Monitor) {
        let failure = match self {
            Self::Pings => match collector
                .report(|report| (report.exit(), report.headline()))
                .await
            {
                Ok((exit, headline)) => {
                    return monitor.ping(exit, &headline, Monitor::PATIENCE).await;
                }
                Err(failure) => failure,
            },
            Self::MetricsFile => match collector
                .report(|report| (report.exit(), report.metrics()))
                .await
            {
                Ok((exit, metrics)) => {
                    return monitor.publish(exit, metrics, Monitor::PATIENCE).await;
                }
                Err(failure) => failure,
            },
        };
        tracing::warn!("there is nothing to report to monitoring: {failure}");
    }

    fn pause(self, took: Duration) -> Duration {
        match self {
            // Healthchecks drops pings above five a minute.
            Self::Pings => Duration::from_secs(15),
            // With very many sources, writing the file must not become the daemon's main work.
            Self::MetricsFile => (took * 20).clamp(Duration::from_secs(1), Duration::from_secs(30)),
        }
    }
}
