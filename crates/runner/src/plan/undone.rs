//! Runs that commit their work with their slot. What one that was cut off has done is known.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use timewindow::{Window, timestamp};

use super::{Plan, Source, Tick};
use crate::record::Wait;
use crate::{Controls, End, Ending, Outcome, Record, Spec};

/// A job that is cut off more often than this in a row may be what kills its runners.
const BAD_LUCK: u32 = 3;

impl Plan {
    /// Ends the run that a dead runner left in `record`, and plans nothing.
    pub(crate) fn inquest(spec: &Arc<Spec>, record: Record, tick: &Tick, committed: bool) -> Self {
        let mut plan = Self::unsettled(spec, record, Source::Cursor, &Controls::default(), tick);
        if committed {
            plan.ledger.end(Ending::done(), None, tick.now);
        } else {
            let ending = Ending::new(End::Interrupted, "its runner died before it committed");
            plan.undo(ending, None, tick.now);
        }
        plan
    }

    /// Ends a run that was cut off and did nothing. It keeps its attempt.
    pub(crate) fn undo(&mut self, ending: Ending, took: Option<Duration>, now: Timestamp) {
        let (ledger, kind) = (&mut self.ledger, End::Refused);
        let (slot, _) = ledger.end(Ending { kind, ..ending }, took, now);
        if let Some((row, recent)) = ledger.rows.last_mut().zip(ledger.record.recent.last_mut()) {
            (row.run.outcome, *recent) = (Outcome::Interrupted, Outcome::Interrupted);
        }
        if let excess @ 1.. = ledger.record.failures.saturating_sub(BAD_LUCK) {
            let window = Window::new(now, timestamp::add(now, ledger.spec.backoff.after(excess)));
            ledger.record.wait = Some(Box::new(Wait { window, slot }));
        }
    }
}
