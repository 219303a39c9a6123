//! What became of one route on one tick.

use std::fmt;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use timewindow::duration;
use timewindow_cli::Jobs;
use timewindow_output::console::{Line, Tone};
use timewindow_output::text::counted;
use timewindow_runner::scheduler::Turn;
use timewindow_runner::{End, Ending, Hold, Obstacle, Plan, Source, Tally};

use crate::job::{Answer, Endpoint};

/// A route's entry in the report.
#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct RouteReport {
    pub(super) route: String,
    pub(super) status: Status,
    /// How many firings were due.
    firings: u64,
    /// The latest of them.
    slot: Option<Timestamp>,
    boundary: Option<Timestamp>,
    boundary_source: Option<Source>,
    clamped: bool,
    #[serde(flatten)]
    pub(super) tally: Tally,
    /// Firings that this tick or an earlier one lost, and that are neither retried nor dismissed.
    pub(super) still_lost: u64,
    /// Requests made, retries included; on a dry run, those that would be.
    calls: u64,
    http_status: Option<u16>,
    duration_ms: Option<u64>,
    /// Why it failed or was deferred.
    error: Option<String>,
    body: Option<String>,
    pub(super) last_success: Option<Timestamp>,
    #[serde(skip)]
    remedies: Vec<String>,
}

/// In order of precedence: a route's status is the first that applies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Status {
    Failed,
    Deferred,
    Paused,
    Due,
    Ok,
    Expired,
    Disabled,
    Mirrored,
    Locked,
    #[default]
    NotDue,
}

impl RouteReport {
    /// For a route that was not judged.
    pub(super) fn bare(route: &str, status: Status) -> Self {
        Self {
            route: route.to_owned(),
            status,
            ..Self::default()
        }
    }

    /// For a call by hand that is yet to be made.
    pub(crate) fn by_hand(route: &str, slot: Timestamp) -> Self {
        Self {
            firings: 1,
            slot: Some(slot),
            calls: 1,
            ..Self::bare(route, Status::Due)
        }
    }

    /// For a dry run.
    pub(crate) fn foreseen(plan: &Plan, clock: Timestamp) -> Self {
        let mut entry = Self::planned(plan);
        match plan.next_attempt().map(|attempt| plan.hold(attempt, clock)) {
            Some(None) => {
                (entry.calls, entry.status) = (plan.runs_left(), entry.status.min(Status::Due))
            }
            Some(Some(Hold::Backoff { left })) => {
                entry.fall_short(Status::Deferred, Obstacle::Backoff(left))
            }
            Some(Some(Hold::Paused)) | None => {}
        }
        entry
    }

    pub(crate) fn of(turn: &Turn<Endpoint>, jobs: &Jobs) -> Self {
        let mut entry = Self::planned(&turn.plan);
        entry.answered(&turn.runs);
        match &turn.obstacle {
            Some(Obstacle::Paused) => entry.status = entry.status.min(Status::Paused),
            Some(obstacle) => entry.fall_short(Status::Deferred, obstacle),
            None => {}
        }
        entry.remedies = jobs.remedies(turn);
        entry
    }

    /// Takes in the route's calls.
    pub(crate) fn answered(&mut self, runs: &[(Ending, Answer)]) {
        let failure = runs.iter().rfind(|(ending, _)| ending.kind != End::Done);
        let Some((_, answer)) = failure.or(runs.last()) else {
            return;
        };
        self.calls = runs.iter().map(|(_, answer)| answer.requests).sum();
        let took: Duration = runs.iter().map(|(_, answer)| answer.took).sum();
        self.duration_ms = took.as_millis().try_into().ok();
        self.http_status = answer.status.map(|status| status.as_u16());
        self.body = Some(answer.body.clone()).filter(|body| !body.is_empty());
        match &answer.error {
            Some(error) => self.fall_short(Status::Failed, error),
            None if self.status == Status::Due => {
                (self.status, self.tally.delivered) = (Status::Ok, 1);
                self.last_success = Some(Timestamp::now());
            }
            None => self.status = self.status.min(Status::Ok),
        }
    }

    fn planned(plan: &Plan) -> Self {
        let (tally, record) = (plan.tally(), plan.record());
        let applies = [
            (Status::Failed, tally.lost != 0),
            (Status::Disabled, !plan.spec().enabled),
            (Status::Paused, plan.pause.is_some()),
            (Status::Expired, tally.expired != 0),
            (Status::Mirrored, tally.mirrored != 0),
        ];
        let status = applies
            .into_iter()
            .find_map(|(status, applies)| applies.then_some(status));
        Self {
            firings: plan.firings,
            slot: plan.slot,
            boundary: Some(plan.window.since()),
            boundary_source: Some(plan.source),
            clamped: plan.clamped,
            tally,
            still_lost: record.still_lost(plan.spec()),
            error: plan.why_lost().map(str::to_owned),
            last_success: record.last_success,
            ..Self::bare(&plan.spec().name, status.unwrap_or_default())
        }
    }

    /// Records that work did not happen. A failure outranks a deferral, and its reason stays.
    fn fall_short(&mut self, status: Status, why: impl fmt::Display) {
        if status <= self.status {
            (self.status, self.error) = (status, Some(why.to_string()));
        }
    }

    /// Whether it is worth a line: something was called, or should have been.
    pub(super) fn is_news(&self) -> bool {
        self.status <= Status::Expired || self.still_lost != 0
    }

    /// Its status, name and [`detail`](Self::detail), with the name padded to `width`.
    pub(super) fn line(&self, width: usize) -> Line {
        let status = self.status.tone().line(format_args!("{:<8}", self.status));
        status.plain(format_args!("  {:<width$}  {}", self.route, self.detail()))
    }

    /// All else that a reader needs, in words.
    pub(super) fn detail(&self) -> String {
        let due = self
            .slot
            .map(|slot| format!("{} up to {slot}", counted(self.firings, "firing")));
        let calls = (1 < self.calls).then(|| counted(self.calls, "call"));
        let answer = self
            .http_status
            .zip(self.duration_ms)
            .filter(|_| self.status == Status::Ok);
        let answer = answer.map(|(status, ms)| {
            format!(
                "{status} in {}",
                duration::format(Duration::from_millis(ms.max(1)))
            )
        });
        let tally = self.tally;
        let counts = [
            (
                if self.status == Status::Due {
                    0
                } else {
                    tally.owed
                },
                "still owed",
            ),
            (
                tally.expired,
                if self.clamped {
                    "expired (older than the cap)"
                } else {
                    "expired"
                },
            ),
            (tally.given_up, "given up"),
            (tally.uncertain, "uncertain"),
            (tally.paused, "paused"),
            (self.still_lost.saturating_sub(tally.lost), "lost earlier"),
        ];
        let counts = counts
            .iter()
            .filter(|(count, _)| *count != 0)
            .map(|(count, what)| format!("{count} {what}"));
        let summary =
            Vec::from_iter([due, calls, answer].into_iter().flatten().chain(counts)).join(", ");

        let body = self.body.as_ref().filter(|_| self.status == Status::Failed);
        let parts = [Some(&summary), self.error.as_ref(), body]
            .into_iter()
            .flatten();
        let detail =
            Vec::from_iter(parts.map(String::as_str).filter(|part| !part.is_empty())).join(": ");
        let parts = [&detail].into_iter().chain(&self.remedies);
        Vec::from_iter(parts.map(String::as_str).filter(|part| !part.is_empty())).join("; ")
    }

    /// Logs it, with fields for a log search to use.
    pub(super) fn log(&self) {
        let (route, status, detail) = (&*self.route, self.status, self.detail());
        match status {
            Status::Failed | Status::Deferred => tracing::error!(route, %status, "{detail}"),
            Status::Expired | Status::Paused => tracing::warn!(route, %status, "{detail}"),
            Status::Ok | Status::Due => tracing::info!(route, %status, "{detail}"),
            Status::Disabled | Status::Mirrored | Status::Locked | Status::NotDue => {}
        }
    }
}

impl Status {
    pub(super) const ALL: [Self; 10] = [
        Self::Failed,
        Self::Deferred,
        Self::Paused,
        Self::Due,
        Self::Ok,
        Self::Expired,
        Self::Disabled,
        Self::Mirrored,
        Self::Locked,
        Self::NotDue,
    ];

    /// Whether due work did not happen, so that the tick must not exit 0.
    pub(super) fn falls_short(self) -> bool {
        matches!(self, Self::Failed | Self::Deferred)
    }

    fn tone(self) -> Tone {
        match self {
            Self::Failed => Tone::Bad,
            Self::Deferred | Self::Expired | Self::Paused => Tone::Warn,
            Self::Due => Tone::Active,
            Self::Ok => Tone::Good,
            Self::Disabled | Self::Mirrored | Self::Locked | Self::NotDue => Tone::Dim,
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // serde writes a variant's name to a formatter, padding included.
        self.serialize(f)
    }
}
