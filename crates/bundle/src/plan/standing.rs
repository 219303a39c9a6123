//! How a section stands between ticks, for a probe.

use jiff::Timestamp;
use timewindow::Cadence;

use super::{Due, Judgement, Known, Section};

/// A section as `status` sees it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Standing {
    pub(crate) due: Option<Due>,
    /// When its data was made.
    pub(crate) made_at: Option<Timestamp>,
    /// The present, if it is due.
    pub(crate) next_due: Option<Timestamp>,
    pub(crate) overdue: bool,
}

impl Standing {
    /// Unlike a tick's `stalled`, `overdue` needs no missed ticks: there may have been no ticks.
    pub(crate) fn of(
        section: &Section,
        known: &Known,
        heartbeat: Option<Timestamp>,
        now: Timestamp,
    ) -> Self {
        let Known {
            record, published, ..
        } = known;
        let Judgement {
            due,
            made_at: believed,
            ..
        } = Judgement::of(section, record, published, now);
        let made_at = believed.or(record.made_at(section));
        if !section.enabled {
            return Self {
                due: None,
                made_at,
                next_due: None,
                overdue: false,
            };
        }
        if due.is_none() {
            let next_due = made_at.and_then(|made_at| section.cadence.due_at(made_at));
            return Self {
                due,
                made_at,
                next_due,
                overdue: false,
            };
        }
        // A section that no tick has met yet has waited since the last one, if there ever was one.
        let since = believed.or(record.aging_since(section)).or(heartbeat);
        let overdue = since.is_none_or(|since| match section.cadence {
            Cadence::EveryTick => section.cadence.is_stalled(since, record.misses, now),
            Cadence::Interval(_) | Cadence::Schedule(_) => section.cadence.is_overdue(since, now),
        });
        Self {
            due,
            made_at,
            next_due: Some(now),
            overdue,
        }
    }
}
