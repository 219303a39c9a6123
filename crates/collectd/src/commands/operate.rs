//! `history`, `logs`, `pause` and `resume`. The snapshots are the runs.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use timewindow::{Window, timestamp};
use timewindow_archive::{self as archive, Past, Reader, Search, Status, Which};
use timewindow_cli::operate::{Archive, Command};
use timewindow_cli::{Args, Failure, Jobs};
use timewindow_report::Exit;
use timewindow_runner::store::Query;
use timewindow_runner::{Outcome, Run, Spec, Timetable, Trigger};

use crate::config::{Config, Stored};
use crate::{data, snapshot, state};

/// The archive, as a history of runs.
pub(crate) struct History(pub Reader);

pub(crate) async fn operate(args: &Args, command: &Command) -> Result<Exit, Failure> {
    // A pause must reach the daemon's state, so it takes no guess at a broken config.
    let pauses = matches!(command, Command::Pause(_) | Command::Resume(_));
    let stored = if pauses {
        Config::load_in_zone(args, None)?.config.into()
    } else {
        Stored::find(args)?
    };
    let spec = |name: &Arc<str>| Arc::new(Spec::new(&**name, Timetable::default(), Duration::ZERO));
    let specs = Vec::from_iter(stored.sources.iter().flatten().map(spec));
    let mut jobs = Jobs {
        specs: specs.iter().collect(),
        store_timeout: stored.store_timeout,
        ..state::jobs(&stored.common)
    };
    if pauses {
        jobs.location = stored.common.state.locate()?;
    }
    command
        .run_on(&jobs, async || stored.open().map(History))
        .await
}

impl Archive for History {
    async fn runs(&self, query: &Query) -> Result<Vec<(String, Run)>, Failure> {
        let search = Search {
            sources: query.jobs.clone(),
            since: query.since,
            until: query.until,
            failed: query.failed,
            limit: query.limit,
        };
        let rows = self.0.history(&search).map_err(Failure::failed)?;
        Ok(rows.into_iter().map(run).collect())
    }

    async fn output(&self, source: &str, id: u64) -> Result<Option<String>, Failure> {
        let entry = self.0.snapshot(source, Which::Id(id.cast_signed()));
        let data = entry.map_err(Failure::failed)?.and_then(|entry| entry.data);
        Ok(data.map(|json| {
            serde_json::from_str(&json)
                .unwrap_or_else(|_| Vec::from_iter(data::indented(&json)).join("\n"))
        }))
    }
}

fn run(row: Past) -> (String, Run) {
    let up_to = |slot: Timestamp| Window::new(timestamp::just_before(slot), slot);
    match row {
        Past::Snapshot(it) => {
            let ran = it.status != Status::Skipped;
            let run = Run {
                id: it.id.unwrap_or_default().cast_unsigned(),
                window: it.slot.map(up_to),
                firings: it.slot.is_some().into(),
                attempt: ran.then_some(1),
                trigger: match it.trigger {
                    archive::Trigger::Schedule => Trigger::Schedule,
                    archive::Trigger::Start | archive::Trigger::Interval => Trigger::Interval,
                    archive::Trigger::Demand => Trigger::Demand,
                },
                started_at: it.started_at,
                duration_ms: ran.then_some(it.duration_ms),
                outcome: snapshot::outcome(&it),
                reason: it.error,
            };
            (it.source, run)
        }
        Past::Gap { id, source, gap } => {
            let run = Run {
                id: id.cast_unsigned(),
                window: Some(up_to(gap.last)),
                firings: gap.slots,
                attempt: None,
                trigger: Trigger::Schedule,
                started_at: gap.last,
                duration_ms: None,
                outcome: if gap.paused {
                    Outcome::Paused
                } else {
                    Outcome::Missed
                },
                reason: gap.reason,
            };
            (source, run)
        }
    }
}
