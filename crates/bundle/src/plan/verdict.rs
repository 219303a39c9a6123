//! The verdict on a tick: one table, of which the first row that applies is taken.

use serde::Serialize;

use super::{Outcome, Status};

/// How a tick went.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Verdict {
    Ok,
    Locked,
    Starved,
    Stalled,
    Failed,
}

/// A verdict, and the row of the table that gave it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Ruling {
    pub(crate) verdict: Verdict,
    pub(crate) why: Option<&'static str>,
}

/// All that the verdict depends on.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Facts {
    pub(crate) tally: Tally,
    /// Another tick holds the lease, and is within its worst case.
    pub(crate) locked: bool,
    pub(crate) store_failed: bool,
    /// A signal left work unfinished.
    pub(crate) stopped: bool,
    /// A section that was forced was blocked, deferred or paused.
    pub(crate) resisted: bool,
    /// A watch had trouble that its latest outcomes may no longer show.
    pub(crate) failed_earlier: bool,
    /// The next tick may know nothing of this one: the state is `none`, or it was never set and no
    /// earlier heartbeat shows that the disk lasts.
    pub(crate) forgetful: bool,
}

/// How many sections came to what.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub(crate) struct Tally {
    pub(crate) ran: usize,
    pub(crate) skipped: usize,
    pub(crate) deferred: usize,
    /// Timeouts included.
    pub(crate) failed: usize,
    pub(crate) graceful: usize,
    pub(crate) blocked: usize,
    pub(crate) disabled: usize,
    pub(crate) paused: usize,
    /// The rest are counted beside a section's status.
    pub(crate) unpublished: usize,
    pub(crate) stalled: usize,
    pub(crate) lost: usize,
    /// Those that ran for some firings, and were deferred for the rest.
    #[serde(skip)]
    pub(crate) partly_ran: usize,
}

type Row = (fn(&Facts) -> bool, Verdict, &'static str);

const TABLE: [Row; 11] = [
    (
        |facts| facts.locked,
        Verdict::Locked,
        "another tick holds the lease, and has the work",
    ),
    (
        |facts| facts.store_failed,
        Verdict::Failed,
        "the store failed, or the lease could not be had",
    ),
    (
        |facts| facts.stopped,
        Verdict::Failed,
        "a signal stopped the tick with work unfinished",
    ),
    (
        |facts| 0 < facts.tally.failed,
        Verdict::Failed,
        "a section failed or timed out",
    ),
    (
        |facts| 0 < facts.tally.lost,
        Verdict::Failed,
        "a firing was lost",
    ),
    (
        |facts| 0 < facts.tally.unpublished,
        Verdict::Failed,
        "a section exited 0 and did not publish",
    ),
    (
        |facts| facts.resisted,
        Verdict::Failed,
        "a section that was forced did not run",
    ),
    (
        |Facts { tally, .. }| {
            0 < tally.deferred && tally.ran + tally.partly_ran + tally.graceful == 0
        },
        Verdict::Starved,
        "work was due, and none of it was admitted",
    ),
    (
        |facts| 0 < facts.tally.deferred && facts.forgetful,
        Verdict::Starved,
        "work was deferred and no earlier tick is on record, so with no state or a throwaway \
         disk it would lose every time; set `state` to a place that lasts",
    ),
    (
        |facts| 0 < facts.tally.stalled,
        Verdict::Stalled,
        "a section keeps missing its turn, and its data is overdue",
    ),
    (
        |facts| facts.failed_earlier,
        Verdict::Failed,
        "a section failed earlier in this watch",
    ),
];

impl Facts {
    pub(crate) fn ruling(&self) -> Ruling {
        let row = TABLE.iter().find(|(applies, ..)| applies(self));
        Ruling {
            verdict: row.map_or(Verdict::Ok, |&(_, verdict, _)| verdict),
            why: row.map(|&(.., why)| why),
        }
    }
}

impl Verdict {
    /// Whether the tick exits 0.
    pub(crate) fn is_green(self) -> bool {
        matches!(self, Self::Ok | Self::Locked)
    }
}

impl<'a> FromIterator<&'a Outcome> for Tally {
    fn from_iter<I: IntoIterator<Item = &'a Outcome>>(outcomes: I) -> Self {
        let mut tally = Self::default();
        for outcome in outcomes {
            *match outcome.status() {
                Status::Ran | Status::Due => &mut tally.ran,
                Status::Skipped => &mut tally.skipped,
                Status::Deferred => &mut tally.deferred,
                Status::Failed | Status::TimedOut => &mut tally.failed,
                Status::Graceful => &mut tally.graceful,
                Status::Blocked => &mut tally.blocked,
                Status::Disabled => &mut tally.disabled,
                Status::Paused => &mut tally.paused,
            } += 1;
            tally.unpublished += usize::from(outcome.unpublished.is_some());
            tally.lost += usize::from(outcome.lost != 0);
            tally.partly_ran +=
                usize::from(outcome.has_succeeded && outcome.status() == Status::Deferred);
            tally.stalled += usize::from(outcome.stalled);
        }
        tally
    }
}
