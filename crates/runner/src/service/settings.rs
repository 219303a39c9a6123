//! What a scheduler's handle, its loop and its runs share.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use jiff::Timestamp;
use timewindow::timestamp;
use timewindow_clock::Clock;
use timewindow_store::Error;
use timewindow_store::schedules::ScheduleStore;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::Instant;

use crate::Event;

type Observer = Box<dyn Fn(Event<'_>) + Send + Sync>;

pub(super) struct Settings {
    pub(super) store: Box<dyn ScheduleStore>,
    pub(super) clock: Clock,
    /// When the scheduler started. `None` under a test's clock.
    pub(super) origin: Option<Instant>,
    pub(super) term: Term,
    pub(super) history: Duration,
    pub(super) observers: Vec<Observer>,
    pub(super) commands: mpsc::UnboundedSender<Command>,
    /// Why the latest exchange failed.
    pub(super) fault: watch::Sender<Option<Error>>,
}

/// What the loop is told from outside.
#[derive(Debug)]
pub(super) enum Command {
    /// Something may have become due.
    Look,
    /// Start nothing more, and end when the runs have.
    Drain,
    /// Ask the runs to end.
    Cancel,
    /// Drop them.
    Abort,
    /// Answer once nothing more will happen at this reading of a test's clock.
    Settle(oneshot::Sender<Settled>),
}

#[derive(Debug)]
pub(super) struct Settled {
    /// Whether it has claimed or written anything since it last settled.
    pub(super) worked: bool,
    /// When it next has something to do.
    pub(super) next: Timestamp,
}

/// The longest time from a replica's death to the takeover of its runs, and its parts. A replica
/// that is cut off cancels its runs after 7 tenths and drops them after 8. Its lease ends after 9,
/// and another replica looks within one more.
#[derive(Clone, Copy, Debug)]
pub(super) struct Term(pub(super) Duration);

/// One moment, on both clocks.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Now {
    /// For schedules.
    pub(super) wall: Timestamp,
    /// For deadlines: no step of the system's clock moves it.
    pub(super) steady: Timestamp,
}

impl Now {
    /// The wall time at which the steady time will be `deadline`.
    pub(super) fn wall_at(self, deadline: Timestamp) -> Timestamp {
        if deadline == Timestamp::MAX {
            return deadline;
        }
        timestamp::add(self.wall, timestamp::age(self.steady, deadline))
    }
}

impl Term {
    /// The time between heartbeats, and that which a cancelled run has to end.
    pub(super) fn beat(self) -> Duration {
        self.0 / 10
    }

    pub(super) fn safe(self) -> Duration {
        self.beat() * 7
    }

    pub(super) fn lease(self) -> Duration {
        self.beat() * 9
    }

    /// How long an exchange may take: it leaves time to try a new connection. It grows with
    /// `timeouts` in a row, or a slow login or a large batch would be cut off and begun again for ever.
    pub(super) fn patience(self, timeouts: u8) -> Duration {
        (self.beat() * 4).max(Duration::from_secs(4 << timeouts.min(3)))
    }
}

impl Settings {
    pub(super) fn is_simulated(&self) -> bool {
        self.origin.is_none()
    }

    pub(super) fn steady(&self) -> Timestamp {
        match self.origin {
            Some(origin) => timestamp::add(Timestamp::UNIX_EPOCH, origin.elapsed()),
            None => self.clock.now(),
        }
    }

    /// A loop that has ended needs no telling.
    pub(super) fn send(&self, command: Command) {
        let _ = self.commands.send(command);
    }

    pub(super) fn tell(&self, event: Event<'_>) {
        match event {
            Event::Started { job, run } => tracing::debug!(key = job, id = run.id, "run started"),
            Event::Recorded { job, run } if run.outcome.is_trouble() => tracing::warn!(
                key = job,
                id = run.id,
                slot = run.slot().map(tracing::field::display),
                attempt = run.attempt,
                reason = run.reason,
                "{}",
                run.outcome
            ),
            Event::Recorded { job, run } => {
                tracing::debug!(key = job, id = run.id, "{}", run.outcome)
            }
            _ => {}
        }
        for observer in &self.observers {
            // The panic hook has reported it, and it must not stop every job.
            let _ = catch_unwind(AssertUnwindSafe(|| observer(event)));
        }
    }
}
