//! `history` and `logs`: what ran, what did not, and what it printed.

use std::collections::BTreeMap;
use std::num::NonZero;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;
use timewindow::duration;
use timewindow_output::console::{self, Line, Tone};
use timewindow_output::secrets;
use timewindow_output::text::counted;
use timewindow_runner::store::Query;
use timewindow_runner::{Outcome, Run, Trigger};

use super::{check_names, range};
use crate::show::layout::{Table, wrap};
use crate::status::{ago, mark};
use crate::{Archive, Failure, Jobs};

#[derive(Clone, Debug, clap::Args)]
pub struct HistoryArgs {
    /// Only these jobs
    #[arg(value_name = "JOB")]
    pub(super) jobs: Vec<String>,
    /// Only what started at or after this time, or this long ago, such as 2h
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// Only what started at or before this time, or this long ago
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
    /// Only failures, and firings that expired, were missed or are uncertain
    #[arg(long)]
    failed: bool,
    /// The most rows to list
    #[arg(long, value_name = "N", default_value = "50")]
    limit: NonZero<usize>,
}

#[derive(Clone, Debug, clap::Args)]
pub struct LogsArgs {
    /// The job
    pub(super) job: String,
    /// Another run than the latest, by its id in `history`
    #[arg(long, value_name = "ID")]
    run: Option<u64>,
}

/// A row in JSON.
#[derive(Serialize)]
struct Row<'a> {
    id: u64,
    job: &'a str,
    slot: Option<Timestamp>,
    firings: u64,
    attempt: Option<u32>,
    trigger: Trigger,
    started_at: Timestamp,
    duration_ms: Option<u64>,
    outcome: Outcome,
    reason: Option<&'a str>,
}

impl HistoryArgs {
    pub(super) async fn run(&self, jobs: &Jobs<'_>, archive: &impl Archive) -> Result<(), Failure> {
        let (now, limit) = (Timestamp::now(), self.limit.get());
        let [since, until] = range(self.since.as_deref(), self.until.as_deref(), now)?;
        for job in &self.jobs {
            check_name(jobs, archive, job).await?;
        }
        let query = Query {
            jobs: self.jobs.clone(),
            since,
            until,
            failed: self.failed,
            limit: limit.saturating_add(1),
            before: None,
        };
        let rows = archive.runs(&query).await?;
        let shown = rows.iter().take(limit);
        if console::wants_json() {
            let runs = Vec::from_iter(shown.map(|(job, run)| Row::new(job, run)));
            // Not `json!`, whose copy of each row would take ten times its size.
            console::json(&BTreeMap::from([("runs", runs)]));
        } else if rows.is_empty() {
            console::say("no such run is on record");
        } else {
            let mut table = Table::new(&["job", "run", "slot", "outcome", "started", "took"]);
            shown.for_each(|(job, run)| table.push(job, cells(run, now), note(run)));
            console::say_all(table.into_lines());
        }
        if limit < rows.len() {
            tracing::info!("these are the newest {limit}; raise --limit for more");
        }
        Ok(())
    }
}

impl LogsArgs {
    /// Only the output goes to stdout, so that it can be piped.
    pub(super) async fn run(&self, jobs: &Jobs<'_>, archive: &impl Archive) -> Result<(), Failure> {
        let job = &self.job;
        check_name(jobs, archive, job).await?;
        let (run, mut output) = (self.find(archive).await?, None);
        match (&run, self.run) {
            (Some(run), _) => {
                output = archive.output(job, run.id).await?;
                introduce(job, run, output.is_some());
            }
            (None, None) => tracing::info!("no run of {job} is on record"),
            (None, Some(id)) => {
                let history = jobs.command_line("history", Some(job));
                return Err(Failure::failed(format_args!(
                    "run {id} of {job} is not on record; list those that are with `{history}`"
                )));
            }
        }
        if console::wants_json() {
            let run = run.as_ref().map(|run| Row::new(job, run));
            console::json(&json!({ "job": job, "run": run, "output": output }));
        } else if let Some(output) = output {
            // Before it is split, since a secret may span lines.
            console::say_all(secrets::redact(&output).lines().map(Line::from));
        }
        Ok(())
    }

    /// Looks ever further back: the run is nearly always among the newest.
    async fn find(&self, archive: &impl Archive) -> Result<Option<Run>, Failure> {
        let is_meant = |run: &Run| self.run.map_or(run.attempt.is_some(), |id| run.id == id);
        let mut limit = 16;
        loop {
            let rows = archive.runs(&newest(&self.job, limit)).await?;
            let is_all = rows.len() < limit;
            let found = rows.into_iter().map(|(_, run)| run).find(is_meant);
            if is_all || found.is_some() {
                return Ok(found);
            }
            limit = limit.saturating_mul(16);
        }
    }
}

impl<'a> Row<'a> {
    fn new(job: &'a str, run: &'a Run) -> Self {
        Self {
            id: run.id,
            job,
            slot: run.slot(),
            firings: run.firings,
            attempt: run.attempt,
            trigger: run.trigger,
            started_at: run.started_at,
            duration_ms: run.duration_ms,
            outcome: run.outcome,
            reason: run.reason.as_deref(),
        }
    }
}

/// A job that has left the config is known for as long as it has a history.
async fn check_name(jobs: &Jobs<'_>, archive: &impl Archive, job: &String) -> Result<(), Failure> {
    match check_names(jobs, [job]) {
        Err(unknown) if archive.runs(&newest(job, 1)).await?.is_empty() => Err(unknown),
        _ => Ok(()),
    }
}

fn newest(job: &str, limit: usize) -> Query {
    Query {
        jobs: vec![job.to_owned()],
        limit,
        ..Query::default()
    }
}

fn cells(run: &Run, now: Timestamp) -> [Line; 5] {
    let or_dash = |text: Option<String>| text.map_or_else(|| Tone::Dim.line('-'), Line::from);
    let took = |took: Duration| duration::approximate(took.max(Duration::from_millis(1)));
    [
        run.id.to_string().into(),
        or_dash(run.slot().map(|slot| format!("{slot:.0}"))),
        mark(run.outcome).0.line(run.outcome),
        ago(run.started_at, now).into(),
        or_dash(run.duration().map(took)),
    ]
}

/// What sets a row apart from a first run of one firing that went well. `logs` has a long reason whole.
fn note(run: &Run) -> Vec<Line> {
    let is_usual = matches!(run.trigger, Trigger::Schedule | Trigger::Interval);
    let attempt = run.attempt.filter(|&number| 1 < number);
    let facts = [
        (!is_usual).then(|| run.trigger.to_string()),
        attempt.map(|number| format!("attempt {number}")),
        (1 < run.firings).then(|| counted(run.firings, "firing")),
        run.reason.clone(),
    ];
    let text = Vec::from_iter(facts.into_iter().flatten()).join(", ");
    wrap(Tone::Dim, "  ", &text).into_iter().take(3).collect()
}

fn introduce(job: &str, run: &Run, has_output: bool) {
    let (id, outcome, at) = (run.id, run.outcome, run.started_at);
    let slot = run.slot().map(|slot| format!(" for {slot:.0}"));
    let reason = run.reason.as_ref().map(|reason| format!(": {reason}"));
    let [slot, reason] = [slot, reason].map(Option::unwrap_or_default);
    tracing::info!("run {id} of {job}{slot}, started {at:.0}: {outcome}{reason}");
    if outcome == Outcome::Running {
        tracing::info!("it is still going, or its runner was killed; output is kept as a run ends");
    } else if !has_output {
        tracing::info!("no output was kept: there was none, or it has made room for newer");
    }
}
