//! Keeping a watch's monitors told, for as long as it has the lease.

use std::cell::RefCell;
use std::convert::Infallible;
use std::rc::{Rc, Weak};
use std::time::Duration;

use timewindow::{duration, headroom};
use timewindow_report::Monitor;
use timewindow_runner::Session;
use tokio::sync::watch::Receiver;
use tokio::time::{Instant, sleep, timeout_at};

use super::Watched;
use super::shown::Shown;
use crate::{Failure, Jobs};

/// Changes that come so close together are told together.
const GATHER: Duration = Duration::from_secs(1);

/// Between two attempts at an alert, unless the `tick` is shorter.
const RESEND: Duration = Duration::from_secs(30);

/// Once a `tick`, shows the state and the monitors that this watch is alive. In between, it tells
/// them when it turns red or green.
pub(super) async fn keep_reporting<T: Watched>(
    session: &Session,
    shown: &RefCell<Shown<T>>,
    until: Option<Instant>,
    mut changes: Receiver<()>,
) -> Result<Infallible, Failure> {
    let (mut due, mut pinged, mut config) = (Instant::now(), None, Weak::new());
    loop {
        let (loaded, began) = (Rc::clone(&shown.borrow().loaded), Instant::now());
        // A reload may have brought a shorter `tick`, or another monitor.
        let before = std::mem::replace(&mut config, Rc::downgrade(&loaded));
        if due <= began || !before.ptr_eq(&config) {
            let jobs = loaded.tool.jobs()?;
            // It starts nothing after its time. Others must not leave it the work for ever.
            if until.is_none_or(|until| began < until + duration::DAY) {
                session.beat(silence(&jobs));
            }
            loaded.tool.survey(session);
            (due, pinged) = (began + jobs.period, None);
        }
        let site = shown.borrow().site.clone();
        let is_wanted = loaded.monitor.is_watched() || site.is_some();
        let jobs = is_wanted.then(|| loaded.tool.jobs()).transpose()?;
        let report = jobs.map(|jobs| shown.borrow().report(&jobs, Some(session)));
        if let Some((site, report)) = site.zip(report.as_ref()) {
            site.metrics
                .send_replace(Some(loaded.monitor.samples(report)));
            site.troubles.send_replace(shown.borrow().troubles());
            (site.storage_fails).send_replace(session.is_failing() || !session.is_recorded());
        }
        let took = began.elapsed();
        if let Some(report) = report.filter(|report| pinged != Some(report.pinged())) {
            pinged = Some(report.pinged());
            loaded.monitor.report(report, Monitor::PATIENCE).await;
        }
        _ = timeout_at(due, next_change(&mut changes, took)).await;
    }
}

/// Tells `[notify]` of each change, and looks once a `tick` for what time alone has changed.
pub(super) async fn keep_alerting<T: Watched>(
    session: &Session,
    shown: &RefCell<Shown<T>>,
    mut changes: Receiver<()>,
) -> Result<Infallible, Failure> {
    let (mut due, mut took) = (Instant::now() + GATHER, Duration::ZERO);
    loop {
        _ = timeout_at(due, next_change(&mut changes, took)).await;
        let (loaded, troubles) = (Rc::clone(&shown.borrow().loaded), shown.borrow().troubles());
        if loaded.monitor.notifier.is_none() {
            due = Instant::now() + duration::MAX;
            continue;
        }
        let (jobs, began) = (loaded.tool.jobs()?, Instant::now());
        if loaded.alert(&jobs, Some(session), &troubles).await {
            (due, took) = (began + jobs.period, began.elapsed().min(GATHER));
        } else {
            sleep(RESEND.min(jobs.period)).await;
            due = began;
        }
    }
}

/// Waits for a change, and for others that come with it. With very many jobs, looking at them all,
/// which `took` a while, must not become the main work.
async fn next_change(changes: &mut Receiver<()>, took: Duration) {
    _ = changes.changed().await;
    sleep(GATHER.max(took * 10)).await;
    changes.mark_unchanged();
}

/// For how long a watch may give no sign of life before ticks stop trusting it.
pub(super) fn silence(jobs: &Jobs) -> Duration {
    jobs.period.saturating_mul(2) + headroom(jobs.store_timeout)
}
