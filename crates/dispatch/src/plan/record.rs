//! What is kept of a route between ticks.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use timewindow::Window;

/// A route's stored record.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Record {
    /// No firing at or before this is owed.
    pub(crate) cursor: Timestamp,
    /// The calls made for a slot after the cursor that may have done work.
    #[serde(skip_serializing_if = "Option::is_none")]
    attempts: Option<Attempts>,
    /// When a call last started.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) last_call: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) last_success: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) last_error: Option<LastError>,
}

/// The latest thing that went wrong.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct LastError {
    pub(crate) at: Timestamp,
    pub(crate) message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Attempts {
    slot: Timestamp,
    used: u32,
}

impl Record {
    /// The version of this format. Raise it when an older program would misread a record.
    pub(crate) const FORMAT: u32 = 1;

    /// A route that owes nothing up to `cursor`, and was never called.
    pub(crate) fn new(cursor: Timestamp) -> Self {
        Self {
            cursor,
            attempts: None,
            last_call: None,
            last_success: None,
            last_error: None,
        }
    }

    /// How many calls for `slot` may have done work.
    pub(crate) fn attempts_at(&self, slot: Timestamp) -> u32 {
        let attempts = self.attempts.filter(|attempts| attempts.slot == slot);
        attempts.map_or(0, |attempts| attempts.used)
    }

    /// Notes an error, for `status`.
    pub(crate) fn failed(&mut self, at: Timestamp, message: String) {
        self.last_error = Some(LastError { at, message });
    }

    /// Whether nothing has succeeded since the last error.
    pub(crate) fn is_failing(&self) -> bool {
        self.last_success < self.last_error.as_ref().map(|error| error.at)
    }

    /// The firings whose last allowed attempt was made by a tick that never learnt the result.
    pub(super) fn spent(&self, allowed: u32) -> Option<Window> {
        let attempts = self.attempts.filter(|attempts| allowed <= attempts.used)?;
        Some(Window::new(self.cursor, attempts.slot))
    }

    pub(super) fn charge(&mut self, slot: Timestamp) {
        // A replay of a settled slot must not wipe the count of one that is still owed.
        if self.cursor < slot {
            let used = self.attempts_at(slot).saturating_add(1);
            self.attempts = Some(Attempts { slot, used });
        }
    }

    pub(super) fn refund(&mut self, slot: Timestamp) {
        if let Some(used) = self.attempts_at(slot).checked_sub(1) {
            self.attempts = Some(Attempts { slot, used });
        }
    }

    /// Never moves the cursor back.
    pub(super) fn advance(&mut self, to: Timestamp) {
        self.cursor = self.cursor.max(to);
        self.attempts = self.attempts.filter(|attempts| self.cursor < attempts.slot);
    }
}
