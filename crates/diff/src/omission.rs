//! What could not be compared, so that silence means no change.

use indexmap::IndexMap;
use serde::Serialize;
use timewindow_output::console::Line;

use crate::text::signed;

/// A query whose rows could not all be compared.
#[derive(Debug, Serialize)]
pub struct Omission {
    /// Its name.
    pub query: String,
    /// Why not.
    pub reason: Reason,
}

/// Why a query's rows could not all be compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    /// It failed on a side.
    Failed,
    /// It did not apply on one side, or was not asked.
    Absent,
    /// A side lacks some of its rows, or one of the databases. Those that both have were compared.
    Partial,
}

impl Omission {
    pub(crate) fn new(query: &str, reason: Reason) -> Self {
        let query = query.to_owned();
        Self { query, reason }
    }
}

/// A line for each reason.
pub(crate) fn show(omissions: &[Omission]) -> impl Iterator<Item = Line> {
    let mut by_reason = IndexMap::<_, Vec<&str>>::new();
    for Omission { query, reason } in omissions {
        by_reason.entry(*reason).or_default().push(query);
    }
    by_reason.into_iter().map(|(reason, queries)| {
        let reason = match reason {
            Reason::Failed => "failed in a snapshot",
            Reason::Absent => "in one snapshot only",
            Reason::Partial => "not whole (see `left_out`), so new and dropped rows may be missed",
        };
        signed("?", &format!(" {reason}: {}", queries.join(", ")))
    })
}
