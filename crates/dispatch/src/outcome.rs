//! What became of one route on one tick.

use std::fmt;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use timewindow::duration;
use timewindow_cli::console::{Line, Tone};
use timewindow_cli::text::counted;

use crate::config::Route;
use crate::plan::{Plan, Source, Tally};

/// A route's entry in the report.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Outcome<'a> {
    pub(crate) route: &'a str,
    pub(crate) status: Status,
    /// How many firings were due.
    pub(crate) firings: u64,
    /// The latest of them.
    pub(crate) slot: Option<Timestamp>,
    pub(crate) boundary: Option<Timestamp>,
    pub(crate) boundary_source: Option<Source>,
    pub(crate) clamped: bool,
    #[serde(flatten)]
    pub(crate) tally: Tally,
    /// Requests made, retries included; on a dry run, those that would be.
    pub(crate) calls: u64,
    pub(crate) http_status: Option<u16>,
    pub(crate) duration_ms: Option<u64>,
    /// Why it failed or was deferred.
    pub(crate) error: Option<String>,
    pub(crate) body: Option<String>,
    pub(crate) last_success: Option<Timestamp>,
}

/// In order of precedence: a route's status is the first that applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Status {
    Failed,
    Deferred,
    Due,
    Ok,
    Expired,
    Mirrored,
    Locked,
    NotDue,
}

impl<'a> Outcome<'a> {
    /// For a route that was not judged.
    pub(crate) fn bare(route: &'a Route, status: Status) -> Self {
        Self {
            route: route.name(),
            status,
            firings: 0,
            slot: None,
            boundary: None,
            boundary_source: None,
            clamped: false,
            tally: Tally::default(),
            calls: 0,
            http_status: None,
            duration_ms: None,
            error: None,
            body: None,
            last_success: None,
        }
    }

    /// For a route as it stands before any call.
    pub(crate) fn planned(route: &'a Route, plan: &Plan) -> Self {
        let tally = plan.tally;
        let applies = [
            (Status::Failed, tally.given_up),
            (Status::Due, tally.owed),
            (Status::Expired, tally.expired),
            (Status::Mirrored, tally.mirrored),
        ];
        let status = applies.into_iter().find(|(_, firings)| *firings != 0);
        let unheard =
            "an earlier tick made the last allowed attempt, and stopped before it had the answer";
        Self {
            firings: plan.firings,
            slot: plan.slot,
            boundary: Some(plan.window.since()),
            boundary_source: Some(plan.source),
            clamped: plan.clamped,
            tally,
            error: (tally.given_up != 0).then(|| unheard.to_owned()),
            last_success: plan.record.last_success,
            ..Self::bare(route, status.map_or(Status::NotDue, |(status, _)| status))
        }
    }

    /// Records that work did not happen. A failure outranks a deferral, and its reason stays.
    pub(crate) fn fall_short(&mut self, status: Status, why: impl fmt::Display) {
        if status <= self.status {
            (self.status, self.error) = (status, Some(why.to_string()));
        }
    }

    /// Whether it is worth a line: something was called, or should have been.
    pub(crate) fn is_news(&self) -> bool {
        self.status <= Status::Expired
    }

    /// Its status, name and [`detail`](Self::detail), with the name padded to `width`.
    pub(crate) fn line(&self, width: usize) -> Line {
        let status = self.status.tone().line(format_args!("{:<8}", self.status));
        status.plain(format_args!("  {:<width$}  {}", self.route, self.detail()))
    }

    /// All else that a reader needs, in words.
    pub(crate) fn detail(&self) -> String {
        let mut parts = Vec::new();
        if let Some(slot) = self.slot {
            parts.push(format!("{} up to {slot}", counted(self.firings, "firing")));
        }
        if 1 < self.calls {
            parts.push(counted(self.calls, "call"));
        }
        if let (Status::Ok, Some(status), Some(ms)) =
            (self.status, self.http_status, self.duration_ms)
        {
            parts.push(format!(
                "{status} in {}",
                duration::format(Duration::from_millis(ms.max(1)))
            ));
        }
        let Tally {
            owed,
            expired,
            given_up,
            ..
        } = self.tally;
        let owed = if self.status == Status::Due { 0 } else { owed };
        let expiry = if self.clamped {
            "expired (older than the cap)"
        } else {
            "expired"
        };
        let counts = [
            (owed, "still owed"),
            (expired, expiry),
            (given_up, "given up"),
        ];
        parts.extend(
            counts
                .iter()
                .filter(|(count, _)| *count != 0)
                .map(|(count, what)| format!("{count} {what}")),
        );

        let body = self.body.as_ref().filter(|_| self.status == Status::Failed);
        let summary = Some(parts.join(", ")).filter(|summary| !summary.is_empty());
        Vec::from_iter(
            [summary.as_ref(), self.error.as_ref(), body]
                .into_iter()
                .flatten()
                .map(String::as_str),
        )
        .join(": ")
    }
}

impl Status {
    pub(crate) const ALL: [Self; 8] = [
        Self::Failed,
        Self::Deferred,
        Self::Due,
        Self::Ok,
        Self::Expired,
        Self::Mirrored,
        Self::Locked,
        Self::NotDue,
    ];

    /// Whether due work did not happen, so that the tick must not exit 0.
    pub(crate) fn falls_short(self) -> bool {
        matches!(self, Self::Failed | Self::Deferred)
    }

    pub(crate) fn tone(self) -> Tone {
        match self {
            Self::Failed => Tone::Bad,
            Self::Deferred | Self::Expired => Tone::Warn,
            Self::Due => Tone::Active,
            Self::Ok => Tone::Good,
            Self::Mirrored | Self::Locked | Self::NotDue => Tone::Dim,
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // serde writes a variant's name to a formatter, padding included.
        self.serialize(f)
    }
}
