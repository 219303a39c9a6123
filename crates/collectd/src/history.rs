//! The archive as a history of runs, for `history`, `logs` and the status page.

use std::time::Duration;

use jiff::Timestamp;
use timewindow::{CLOCK_SKEW, Window, timestamp};
use timewindow_archive::{self as archive, Fate, Past, Reader, Search, Status, Which};
use timewindow_cli::page::{self, Page};
use timewindow_cli::{Archive, Failure, Jobs};
use timewindow_runner::store::Query;
use timewindow_runner::{Outcome, Run, Trigger};

use crate::config::Stored;
use crate::report::Report;
use crate::{data, snapshot, state};

pub(crate) struct History(pub Reader);

pub(crate) async fn page(config: &Stored, report: &Report) -> Result<Page, Failure> {
    let specs = config.specs();
    let jobs = Jobs {
        specs: specs.iter().collect(),
        ..state::jobs(&config.common)
    };
    let mut page = jobs.outline(&report.views(), report.at);
    (page.problems, page.notes) = report.daemon.concerns(report.at, &jobs);
    for job in (page.jobs.iter_mut()).filter(|job| job.view.health.is_red()) {
        let now = jobs.command_line("now", Some(&job.view.name));
        job.commands.push(("Collect it now", now));
    }
    let mut page = page::complete(page, &History(config.open()?)).await?;
    // A gap is stored with its last slot alone. It began after the row before it.
    for job in &mut page.jobs {
        let mut before = None;
        for run in job.runs.iter_mut().rev() {
            let slot = run.slot().unwrap_or(run.started_at);
            if let Some(before) = before.replace(slot).filter(|_| 1 < run.firings) {
                run.window = Some(Window::new(before.min(slot), slot));
            }
        }
    }
    Ok(page)
}

impl Archive for History {
    async fn runs(&self, query: &Query) -> Result<Vec<(String, Run)>, Failure> {
        // Rows that lie ahead were stored under a wrong clock, so they come last. The margin is for
        // a gap that grows during the search.
        let edge = timestamp::add(Timestamp::now(), CLOCK_SKEW);
        let past = Search {
            sources: query.jobs.clone(),
            since: query.since,
            until: Some(query.until.map_or(edge, |until| until.min(edge))),
            failed: query.failed,
            limit: query.limit,
        };
        let mut rows = self.0.history(&past).map_err(Failure::failed)?;
        let ahead = Search {
            since: (query.since).max(Some(timestamp::add(edge, Duration::from_micros(1)))),
            until: query.until,
            limit: query.limit - rows.len(),
            ..past
        };
        rows.extend(self.0.history(&ahead).map_err(Failure::failed)?);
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
    match row {
        Past::Snapshot(it) => {
            let ran = it.status != Status::Skipped;
            let run = Run {
                id: it.id.unwrap_or_default().cast_unsigned(),
                window: it.slot.map(Window::only),
                firings: it.slot.is_some().into(),
                attempt: ran.then_some(it.attempt),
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
                window: Some(Window::only(gap.last)),
                firings: gap.slots,
                attempt: None,
                trigger: Trigger::Schedule,
                started_at: gap.last,
                duration_ms: None,
                outcome: match gap.fate {
                    Fate::Missed => Outcome::Missed,
                    Fate::Paused => Outcome::Paused,
                    Fate::BackedOff => Outcome::Skipped,
                },
                reason: gap.reason,
            };
            (source, run)
        }
    }
}
