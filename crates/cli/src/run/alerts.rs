//! Telling `[notify]` what has changed, and remembering that in the state.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use timewindow_report::{Look, Monitor};
use timewindow_runner::{JobView, Session, Tick};
use tokio::time::timeout;

use crate::Jobs;

/// The note that remembers alerts. No job's name is empty.
const ALERTS: &str = "";

/// Tells what has changed by `now`, and says whether nothing is left to send. There is no `session`
/// if the lease could not be had.
pub(super) async fn send(
    jobs: &Jobs<'_>,
    monitor: &Monitor,
    session: Option<&Session>,
    now: Timestamp,
    errors: &[String],
    amend: impl FnOnce(&mut [JobView]),
    within: Duration,
) -> bool {
    let Some(notifier) = &monitor.notifier else {
        return true;
    };
    let (began, mut errors) = (Instant::now(), errors.to_vec());
    let (mut views, mut stored) = (Vec::new(), None);
    if let Some(session) = session {
        // A store that takes no writes could not remember this alert, and each tick would repeat it.
        let is_kept = match timeout(within / 2, session.flush()).await {
            Ok(Ok(is_kept)) => is_kept,
            Ok(Err(error)) => {
                errors.push(error.to_string());
                false
            }
            Err(_slow) => errors.is_empty(),
        };
        let (mut state, tick) = (
            session.state(),
            Tick::at(session.clock().now(), jobs.period),
        );
        match jobs.views(&state, &Tick { now, ..tick }, None) {
            Ok(found) => {
                views = found;
                amend(&mut views);
                for view in &mut views {
                    view.lost_slot = view.lost_slot.or(state.new_losses.remove(&view.name));
                }
                stored = is_kept.then(|| state.note(ALERTS).ok().flatten().unwrap_or_default());
            }
            Err(error) => errors.push(error.to_string()),
        }
    }
    let look = Look {
        now,
        jobs: &views,
        is_whole: stored.is_some(),
        errors: &errors,
        news: &[],
        target: jobs.target.as_deref(),
        command: &|verb, job| match verb {
            "retry" | "dismiss" => jobs.step(verb, job),
            _ => format!("`{}`", jobs.command_line(verb, job)),
        },
    };
    let store = |memory: &_| _ = session.inspect(|session| session.save_note(ALERTS, memory));
    let left = within.saturating_sub(began.elapsed());
    notifier.tell(&look, stored, store, left).await
}
