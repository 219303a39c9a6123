//! The timetables that a job had before its edits, so that its runs' windows still adjoin and its
//! losses can still be listed.

use std::sync::Arc;

use jiff::Timestamp;
use timewindow::Window;

use super::Reach;
use super::ledger::Ledger;
use super::losses::MOST_LOSSES;
use crate::Timetable;
use crate::record::Former;

impl Ledger {
    /// Notes that the timetable ends at the cursor.
    pub(super) fn retire_timetable(&mut self) {
        let record = &mut self.record;
        let (cursor, former) = (record.cursor, &mut record.former);
        let last = self.timetable.last_at_or_before(cursor);
        match (former.last_mut(), last) {
            (Some(Former { seam, .. }), _) if last <= Some(seam.until()) => {
                *seam = Window::new(seam.since(), cursor);
            }
            (_, Some(last)) if record.rows != 0 => former.push(Former {
                timetable: self.timetable.written().clone(),
                seam: Window::new(last, cursor),
            }),
            _ => {}
        }
        let lost = record.lost.first().map(|loss| loss.window.until());
        let before = era(former, lost.unwrap_or(Timestamp::MAX));
        let needed = (former.len() - before).min(MOST_LOSSES) + 1;
        former.drain(..former.len().saturating_sub(needed));
    }

    /// The timetable that had `slot`.
    pub(super) fn timetable_of(&self, slot: Timestamp) -> Arc<Timetable> {
        let former = &self.record.former;
        match former.get(era(former, slot)) {
            Some(former) => Arc::new((&former.timetable).into()),
            None => Arc::clone(&self.timetable),
        }
    }

    /// Whether no edit came between two slots.
    pub(super) fn share_a_timetable(&self, one: Timestamp, other: Timestamp) -> bool {
        era(&self.record.former, one) == era(&self.record.former, other)
    }

    /// Back to the firing before those in `window`, whichever timetable had it.
    pub(super) fn reach(&self, window: Window) -> Reach {
        let (former, since) = (&self.record.former, window.since());
        if former.is_empty() {
            return Reach::After(since);
        }
        let last = self.timetable_of(window.until()).last_at_or_before(since);
        Reach::Slot(match former[..era(former, window.until())].last() {
            Some(Former { seam, .. }) if last <= Some(seam.until()) => seam.since(),
            _ => last.unwrap_or(since),
        })
    }
}

/// How many of `former` had ended before `slot`.
fn era(former: &[Former], slot: Timestamp) -> usize {
    former.partition_point(|former| former.seam.until() < slot)
}
