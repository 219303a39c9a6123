//! `retry`, `dismiss` and `backfill`: what becomes of firings that were not made.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;
use timewindow::{Window, headroom};
use timewindow_output::console::{self, Tone};
use timewindow_output::text::counted;
use timewindow_report::Exit;
use timewindow_runner::store::Store;
use timewindow_runner::{Ending, Job, Plan, Request, Session, Spec, State, Tick};

use super::work::{Loan, Work};
use super::{check_names, check_used, peek, range};
use crate::{Failure, Jobs, Reporter, Stopping};

/// More is a slip in `--since`.
const MOST_SLOTS: u64 = 1_000_000;

/// Dealing with firings that were not made.
#[derive(Clone, Debug, clap::Subcommand)]
pub enum Recovery {
    /// Run lost firings, with their original slots
    Retry {
        /// The jobs [default: all that have lost any]
        #[arg(value_name = "JOB")]
        jobs: Vec<String>,
    },
    /// Accept the loss of firings, on the record
    Dismiss {
        /// The jobs
        #[arg(value_name = "JOB", required = true)]
        jobs: Vec<String>,
    },
    /// Run each past slot that is not done, oldest first; after a stop, the same command resumes
    Backfill(BackfillArgs),
}

#[derive(Clone, Debug, clap::Args)]
pub struct BackfillArgs {
    /// The job
    job: String,
    /// The slots after this time, or after this long ago, such as 2h
    #[arg(long, value_name = "TIME")]
    since: String,
    /// The slots up to this time, or up to this long ago [default: now]
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
    /// Also those that are done or mirrored
    #[arg(long)]
    again: bool,
    /// List the slots; run nothing and write nothing
    #[arg(long)]
    dry_run: bool,
}

/// What came of `retry` or `backfill` for one job.
#[derive(Default, Serialize)]
struct Entry<'a> {
    job: &'a str,
    /// How many runs there were to make.
    planned: u64,
    /// How many succeeded.
    done: u64,
    error: Option<String>,
    /// Slots up to this are run although they may have been done.
    unknown_until: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    slots: Option<Vec<Timestamp>>,
}

impl Recovery {
    /// Carries it out. `make` is asked for a job, by its name, only if this process is to run it.
    /// It is shown the state, and may refuse. After a signal, a run gets `grace`.
    ///
    /// # Errors
    /// When a job is unknown or cannot be made, or there is no state, or it cannot be read.
    pub async fn run<J: Job>(
        &self,
        jobs: &Jobs<'_>,
        grace: Duration,
        make: impl Fn(&str, &State) -> Result<Arc<J>, Failure>,
    ) -> Result<Exit, Failure> {
        let (names, backfill) = match self {
            Self::Retry { jobs } | Self::Dismiss { jobs } => (&jobs[..], None),
            Self::Backfill(args) => (std::slice::from_ref(&args.job), Some(args)),
        };
        check_names(jobs, names)?;
        let (store, state) = peek(jobs).await?;
        if backfill.is_none() {
            check_used(jobs, &state)?;
        }
        let tick = Tick::at(Timestamp::now(), jobs.period);
        let mut specs = jobs.specs.clone();
        specs.retain(|spec| match names {
            // Not by a plan, which would take a run under way for one that was cut off. Damage is
            // reported below.
            [] => !(state.view(spec, &tick, Duration::MAX)).is_ok_and(|view| view.lost == 0),
            _ => names.contains(&spec.name),
        });
        if let Self::Dismiss { .. } = self {
            return dismiss(jobs, &state, &specs, &tick).await;
        }

        let stopping = Stopping::listen(grace)?;
        console::detach();
        // The monitors' secrets may not be at hand, and the next tick has them.
        let (reporter, mut has_worked) = (Reporter::new(jobs, None), false);
        let mut follow = |session: &mut Session| {
            has_worked = true;
            reporter.iter().for_each(|it| it.follow(session));
        };
        let (mut foreseen, mut worst_case) = (Vec::new(), Duration::ZERO);
        for spec in specs {
            let request = backfill.map_or(Ok(Request::Retry), |args| args.request(spec, &tick))?;
            let mut plan = state.plan_only(spec, &tick)?;
            let mut entry = Entry::foresee(&spec.name, &store, &request, &mut plan).await?;
            let each = spec.timeout.saturating_add(headroom(jobs.store_timeout));
            let all = each.saturating_mul(entry.planned.try_into().unwrap_or(u32::MAX));
            worst_case = worst_case.saturating_add(all);
            entry.slots = backfill.filter(|args| args.dry_run).map(|_| slots(plan));
            if !names.is_empty() || entry.planned != 0 {
                foreseen.push((spec, request, entry));
            }
        }
        let (mut entries, mut loan) = (Vec::new(), None);
        for (spec, request, mut entry) in foreseen {
            if entry.slots.is_none() {
                let stop = &stopping.stop;
                let mut work = Work::new(jobs, spec, &request, entry.planned, worst_case, stop);
                match work.carry_out(&state, &mut loan, &make, &mut follow).await {
                    Ok(()) => {}
                    Err(Failure::Failed(error)) => entry.error = Some(error),
                    Err(refusal) => return Loan::give_back(loan).await.and(Err(refusal)),
                }
                entry.done = work.done();
            }
            entry.say(&request);
            entries.push(entry);
        }
        Loan::give_back(loan).await?;
        match reporter {
            Ok(reporter) if has_worked => reporter.catch_up(&stopping.stop).await,
            Err(failure) if has_worked => tracing::warn!("no monitor was told: {failure}"),
            _ => {}
        }
        if entries.is_empty() {
            console::say("nothing is lost, so there is nothing to retry");
        }
        let ok = entries.iter().all(|entry| entry.error.is_none());
        console::json(&json!({ "ok": ok, "jobs": entries }));
        let signal = stopping.signal().filter(|_| !ok);
        Ok(signal.map_or(Exit::from_success(ok), Exit::Signal))
    }

    /// As [`Command::names_mut`](super::Command::names_mut).
    pub fn names_mut(&mut self) -> &mut [String] {
        match self {
            Self::Retry { jobs } | Self::Dismiss { jobs } => jobs,
            Self::Backfill(args) => std::slice::from_mut(&mut args.job),
        }
    }
}

impl BackfillArgs {
    fn request(&self, spec: &Spec, tick: &Tick) -> Result<Request, Failure> {
        let (job, now) = (&spec.name, tick.now);
        let [since, until] = range(Some(&self.since), self.until.as_deref(), now)?;
        let window = Window::new(since.unwrap_or(now), until.unwrap_or(now).min(now));
        let schedules = spec.timetable.schedules();
        let is_dense = |schedule: &timewindow::Schedule| MOST_SLOTS < schedule.count(window);
        let problem = if schedules.is_empty() {
            format!("{job} has no `schedule`, so it has no slots to backfill")
        } else if now < window.since() {
            format!("--since is in the future; give a time before {now:.0}")
        } else if schedules.iter().any(is_dense) {
            format!("{job} has over {MOST_SLOTS} slots in that time; give a later --since")
        } else {
            return Ok(Request::Backfill {
                window,
                again: self.again,
                // As typed, since `--since 2h` is another time whenever it is given.
                name: json!([self.since, self.until, self.again]).to_string(),
            });
        };
        Err(Failure::usage(problem))
    }
}

impl<'a> Entry<'a> {
    /// Turns `plan` to `request`, to see how much there is to do.
    async fn foresee(
        job: &'a str,
        store: &Store,
        request: &Request,
        plan: &mut Plan,
    ) -> Result<Self, Failure> {
        let horizon = request.apply(store, plan).await?;
        let first = plan.next_attempt().map(|attempt| attempt.slot());
        let unknown_until = horizon.filter(|&horizon| first.is_some_and(|slot| slot <= horizon));
        if let Some(horizon) = unknown_until {
            tracing::warn!(
                "the history of {job} goes back only to {horizon:.0}, so nobody can know which older slots were done; they count as not done"
            );
        }
        Ok(Self {
            job,
            planned: plan.firings,
            unknown_until,
            ..Self::default()
        })
    }

    fn say(&self, request: &Request) {
        let (job, done, runs) = (self.job, self.done, counted(self.planned, "run"));
        let slots = self.slots.iter().flatten();
        console::say_all(slots.map(|slot| slot.to_string().into()));
        let (tone, text) = match (&self.error, request) {
            (Some(error), _) => (Tone::Bad, format!("made {done} of {runs}: {error}")),
            _ if self.slots.is_some() => (Tone::Active, format!("would make {runs}")),
            _ if done != 0 => (Tone::Good, format!("made {}", counted(done, "run"))),
            (None, Request::Retry) => (
                Tone::Plain,
                "nothing is lost, so there is nothing to retry".into(),
            ),
            (None, _) => (Tone::Plain, "no slot in that time is left to run".into()),
        };
        console::progress("");
        console::say(tone.line(format_args!("{job}: {text}")));
    }
}

/// The slots that `plan` would run.
fn slots(mut plan: Plan) -> Vec<Timestamp> {
    let next = || {
        let attempt = plan.next_attempt()?;
        plan.imagine(attempt, Ending::done(), Duration::ZERO);
        Some(attempt.slot())
    };
    std::iter::from_fn(next).collect()
}

async fn dismiss(
    jobs: &Jobs<'_>,
    state: &State,
    specs: &[&Arc<Spec>],
    tick: &Tick,
) -> Result<Exit, Failure> {
    let (store, mut entries) = (jobs.connect().await?, Vec::new());
    for spec in specs {
        let (job, lost) = (&spec.name, state.view(spec, tick, Duration::MAX)?.lost);
        if lost == 0 {
            console::say(format!(
                "{job}: nothing is lost, so there is nothing to dismiss"
            ));
        } else {
            state.dismiss(&store, job, tick.now).await?;
            console::say(format!(
                "{job}: accepted the loss of {}",
                counted(lost, "firing")
            ));
        }
        entries.push(json!({ "job": job, "dismissed": lost }));
    }
    console::json(&json!({ "ok": true, "jobs": entries }));
    Ok(Exit::Done)
}
