//! Alerts, pings and the metrics file follow the work, each at its own pace and in its own task.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::OptionFuture;
use timewindow_report::Monitor;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::collector::Collector;

pub(super) struct Monitoring {
    /// Also changes when the metrics have, with no work done.
    monitor: watch::Sender<Option<Arc<Monitor>>>,
    collector: Arc<Collector>,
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
            collector: Arc::clone(collector),
            stop: CancellationToken::new(),
            tasks: JoinSet::new(),
        };
        for channel in [Channel::Pings, Channel::MetricsFile] {
            let changes = (collector.progress(), this.monitor.subscribe());
            this.tasks
                .spawn(channel.follow(Arc::clone(collector), changes, this.stop.clone()));
        }
        let changes = (collector.progress(), this.monitor.subscribe());
        (this.tasks).spawn(keep_alerting(
            Arc::clone(collector),
            changes,
            this.stop.clone(),
        ));
        this
    }

    pub(super) fn switch_to(&self, monitor: Monitor) {
        self.collector.set_pings(&monitor.jobs);
        self.monitor.send_replace(Some(Arc::new(monitor)));
    }

    /// Rewrites the metrics file, and looks for alerts, soon.
    pub(super) fn refresh(&self) {
        self.monitor.send_modify(|_| {});
    }

    /// Sends what is still unreported.
    pub(super) async fn finish(self) {
        self.stop.cancel();
        let monitor = self.monitor.borrow().clone();
        let pings =
            OptionFuture::from(monitor.as_ref().map(|it| it.jobs.finish(Monitor::PATIENCE)));
        _ = tokio::join!(timeout(Monitor::PATIENCE, self.tasks.join_all()), pings);
    }
}

type Changes = (watch::Receiver<()>, watch::Receiver<Option<Arc<Monitor>>>);

/// Looks after each piece of work and each reload, and now and then for what is held back or unsent.
async fn keep_alerting(
    collector: Arc<Collector>,
    (mut progress, mut monitors): Changes,
    stop: CancellationToken,
) {
    const GATHER: Duration = Duration::from_secs(1);
    const AGAIN: Duration = Duration::from_secs(15);
    let mut pause = GATHER;
    while !stop.is_cancelled() {
        let change = async {
            tokio::select! {
                _ = progress.changed() => {}
                _ = monitors.changed() => {}
                () = sleep(AGAIN) => {}
            }
            sleep(pause).await;
        };
        stop.run_until_cancelled(change).await;
        let (monitor, began) = (monitors.borrow_and_update().clone(), Instant::now());
        if let Some(monitor) = monitor {
            let is_sent = collector.alert(&monitor).await;
            let least = if is_sent { GATHER } else { Monitor::PATIENCE };
            pause = (began.elapsed() * 10).clamp(least, AGAIN);
        }
    }
}

impl Channel {
    async fn follow(
        self,
        collector: Arc<Collector>,
        (mut progress, mut monitors): Changes,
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
                stop.run_until_cancelled(sleep(self.pause(began.elapsed())))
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
