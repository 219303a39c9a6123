//! `bundle status`: why did this not run?

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use timewindow::duration::{approximate, format};
use timewindow::timestamp;
use timewindow_cli::page::Html;
use timewindow_cli::{Failure, Jobs, Overview, status};
use timewindow_output::console;
use timewindow_output::text::counted;
use timewindow_report::Exit;
use timewindow_runner::{Health, JobView, LastError};

use crate::config::Config;
use crate::plan::{Due, Note, Section, Standing, Status, Timing};
use crate::report::words::STARVED;
use crate::state;

pub(crate) async fn run(config: &Config, html: &Html) -> Result<Exit, Failure> {
    let reading = Reading::take(config).await?;
    let Reading { overview, rows } = &reading;
    if !html.write(overview.page()).await? {
        let place = format!("in {}", overview.jobs.location);
        overview.say(&place, |index| rows[index].remarks(&overview.jobs));
        if console::wants_json() {
            console::json(&reading.document());
        }
    }
    Ok(Exit::from_success(overview.in_trouble() == 0))
}

/// How the sections stand, by the stored state alone.
pub(super) struct Reading<'a> {
    pub(super) overview: Overview<'a>,
    rows: Vec<Row>,
}

impl<'a> Reading<'a> {
    pub(super) async fn take(config: &'a Config) -> Result<Self, Failure> {
        let mut overview = Overview::read(state::jobs_with_keys(config)?, None, None).await?;
        let (bundle, jobs, state) = (&config.bundle, &overview.jobs, overview.state());
        let (now, last_tick) = (overview.tick.now, state.last_tick());
        let plans = state.plan(&jobs.specs, &overview.tick)?;
        let known = state::known(jobs, state, bundle.sections.iter().zip(plans))?;
        // What a pause held back gets one tick to catch up.
        let lately = timestamp::sub(now, jobs.period);
        let mut paused = Vec::new();
        for spec in &jobs.specs {
            let controls = state.controls(&spec.name)?;
            let mut times = controls.paused().map(|(time, _)| time);
            paused.push(times.any(|time| !time.is_empty() && lately < time.until()));
        }
        let behind_a_pause = bundle.inherit(Section::dependencies, |section| paused[section]);
        let mut rows = Vec::new();
        for (index, (section, known)) in bundle.sections.iter().zip(known).enumerate() {
            let mut standing = Standing::of(section, &known, last_tick, now);
            standing.overdue &= !behind_a_pause[index];
            let (timing, timeout) = (Timing::of(&known.note), section.timeout());
            let row = Row {
                note: known.note,
                standing,
                timing,
                timeout,
                suggestion: (timing.zip(timeout))
                    .and_then(|(timing, timeout)| timing.suggestion(timeout, bundle.budget)),
            };
            section.excuse(&mut overview.views[index], jobs.period, now);
            row.amend(&mut overview.views[index]);
            rows.push(row);
        }
        Ok(Self { overview, rows })
    }

    pub(super) fn document(&self) -> Value {
        let Self { overview, rows } = self;
        let sections = rows.iter().zip(&overview.views);
        json!({
            "name": overview.jobs.common.name,
            "ok": overview.in_trouble() == 0,
            "last_tick": overview.state().last_tick(),
            "sections": Vec::from_iter(sections.map(|(row, view)| row.document(view, overview.tick.now))),
        })
    }
}

/// What bundle knows of a section beyond the engine's view.
struct Row {
    note: Note,
    standing: Standing,
    timing: Option<Timing>,
    timeout: Option<Duration>,
    suggestion: Option<Duration>,
}

impl Row {
    /// The engine knows nothing of freshness, dependencies or the budget.
    fn amend(&self, view: &mut JobView) {
        use Health::{Disabled, Failing, Lost, Paused};
        let recorded = view.last_error.as_ref().map(|error| error.at);
        let miss = (self.note.last_miss.clone()).filter(|miss| recorded < Some(miss.at));
        let has_failed = miss.is_some() && self.note.last_status == Some(Status::Failed);
        view.health = match view.health {
            Disabled | Failing | Lost | Paused => view.health,
            _ if self.standing.unpublished && miss.is_some() => Failing,
            _ if has_failed && self.note.misses != 0 && self.standing.due.is_some() => Failing,
            _ if self.standing.overdue => Health::Overdue,
            _ if self.standing.due.is_some() => Health::Due,
            _ => Health::Ok,
        };
        view.next = self
            .standing
            .next_due
            .filter(|_| self.standing.due.is_none());
        // Having to wait must not hide why its run failed.
        if let Some(miss) = miss.filter(|_| view.failures == 0 || has_failed) {
            view.last_error = Some(LastError {
                at: miss.at,
                message: miss.reason,
            });
        }
    }

    fn remarks(&self, jobs: &Jobs) -> Vec<status::Remark> {
        let Note { misses, queued, .. } = self.note;
        let is_news = |due: &&Due| self.standing.overdue || matches!(due, Due::Key { .. });
        let due = self
            .standing
            .due
            .as_ref()
            .filter(|due| misses != 0 || is_news(due));
        let due = due.map(|due| match (misses, counted(misses, "tick")) {
            (0, _) => format!("due because {due}"),
            (_, ticks) if queued => {
                format!("due because {due}; it has missed {ticks}, and is in line to go first")
            }
            (_, ticks) => format!("due because {due}; it has missed {ticks}"),
        });
        let advice = self.timing.zip(self.suggestion).map(|(timing, better)| {
            let (runs, slowest) = (counted(timing.runs, "run"), approximate(timing.slowest));
            format!(
                "the slowest of {runs} took {slowest}; consider `timeout = \"{}\"`",
                format(better)
            )
        });
        let tick = self
            .standing
            .overdue
            .then(|| jobs.command_line("run", None));
        let starved = self.note.starved_since(Timestamp::now());
        let due = match starved {
            Some(_) => Some((STARVED.to_owned(), None)),
            None => due.map(|due| (due, tick)),
        };
        let due = due.into_iter();
        due.chain(advice.map(|advice| (advice, None))).collect()
    }

    fn document(&self, view: &JobView, now: Timestamp) -> Value {
        let Self {
            note,
            standing,
            timing,
            ..
        } = self;
        let error = view.last_error.as_ref();
        json!({
            "name": view.name,
            "state": if view.health == Health::Ok { json!("fresh") } else { json!(view.health) },
            "overdue": standing.overdue,
            "due": standing.due.as_ref().map(Due::to_string),
            "next_due": standing.next_due,
            "age_ms": standing.made_at.map(|at| timestamp::age(at, now).as_millis()),
            "last_success": note.last_success,
            "last_outcome": note.last_status,
            "last_error": error.map(|error| json!({ "at": error.at, "reason": error.message })),
            "unfinished_since": view.running_since,
            "misses": note.misses,
            "goes_first": note.queued,
            "lost": view.lost,
            "pause": view.pause,
            "runs": timing.map_or(0, |timing| timing.runs),
            "typical_ms": timing.map(|timing| timing.typical.as_millis()),
            "slowest_ms": timing.map(|timing| timing.slowest.as_millis()),
            "timeout_ms": self.timeout.map(|timeout| timeout.as_millis()),
            "suggested_timeout_ms": self.suggestion.map(|timeout| timeout.as_millis()),
        })
    }
}
