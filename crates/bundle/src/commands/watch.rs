//! `bundle watch`: staying up, and starting each section on time.

mod turn;

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use timewindow_cli::page::Page;
use timewindow_cli::serve::Served;
use timewindow_cli::{Args, Errors, Failure, Jobs, Listen, Stopping, WatchFlags, Watched};
use timewindow_output::console;
use timewindow_output::text::counted;
use timewindow_process::{self as process, Signal, Stopper};
use timewindow_report::{Exit, JobPings};
use timewindow_runner::scheduler::{Turn, Watch};
use timewindow_runner::{Health, Job, JobView, Session, Stay, Tick};

use self::turn::{Member, Shared};
use super::run::skipped_by_env;
use super::status::Reading;
use crate::config::Config;
use crate::job::{self, Clock};
use crate::report::Report;
use crate::state;

pub(crate) async fn run(args: &Args, flags: WatchFlags) -> Result<Exit, Failure> {
    let (stopping, stopper) = (Stopping::listen(Duration::MAX)?, Stopper::new());
    let shared = Arc::new(Shared::new(stopper.clone()));
    let signals = stopping.clone();
    tokio::spawn(async move {
        // The first signal lets the children finish.
        for earlier in 1.. {
            let number = signals.signal_after(earlier).await;
            stopper.stop(Signal::from_named_raw(number).unwrap_or(Signal::TERM));
        }
    });
    process::reap_orphans().map_err(Failure::failed)?;
    let exit = timewindow_cli::watch(flags, &stopping, || Sections::load(args, &shared)).await;
    process::dismiss_guardian().await;
    exit
}

/// One reading of the config.
struct Sections {
    config: Arc<Config>,
    members: Vec<Arc<Member>>,
    shared: Arc<Shared>,
}

impl Sections {
    fn load(args: &Args, shared: &Arc<Shared>) -> Result<Self, Failure> {
        let config = Arc::new(Config::load_without_budget(args)?);
        (config.unheeded_tz.iter()).for_each(|note| tracing::warn!("{note}"));
        job::mask_secrets(&config);
        let jobs = state::jobs_with_keys(&config)?;
        // Reading the config's own state would fetch every record with each section's keys.
        let keys = (!jobs.lookups.is_empty()).then(|| jobs.annex("keys"));
        let keys = keys.transpose()?;
        drop(jobs);
        let skipped = skipped_by_env(&config)?;
        let member = |index| Arc::new(Member::new(&config, index, shared, keys.as_ref(), &skipped));
        Ok(Self {
            members: (0..config.bundle.sections.len()).map(member).collect(),
            shared: Arc::clone(shared),
            config,
        })
    }

    /// Each section's latest outcome, as if they were one tick's.
    fn latest<'a>(&'a self, jobs: &'a Jobs<'a>) -> Report<'a> {
        let clock = Clock::start(None);
        let mut report = Report::new(&self.config, jobs, clock.began());
        report.took = clock.elapsed();
        report.extend(self.members.iter().filter_map(|member| member.latest()));
        report
    }
}

impl Watched for Sections {
    type Job = Member;
    /// It is [`Shared`], since sections need their dependencies'.
    type News = ();

    fn jobs(&self) -> Result<Jobs<'_>, Failure> {
        Ok(Jobs {
            left_out: skipped_by_env(&self.config)?.into_iter().collect(),
            ..state::jobs(&self.config)?
        })
    }

    fn watch(&self) -> Watch<Member> {
        let limit = self.config.parallel.map(|limit| limit.get() as usize);
        Watch {
            jobs: self.members.clone(),
            period: self.config.bundle.period,
            concurrency: process::room::capacity().min(limit.unwrap_or(usize::MAX)),
        }
    }

    async fn first_tick(&self, _: &Session, tick: Tick) -> Tick {
        tracing::info!("watching {}", counted(self.members.len(), "section"));
        let needs_tick = tick.forgetful && matches!(tick.stay, Stay::For(_));
        self.shared.start(&self.config.bundle.sections, needs_tick);
        tick
    }

    fn news(&self, _: Option<&()>) {}

    fn ended((): &mut (), turn: &Turn<Member>, jobs: &Jobs, pings: &JobPings) -> bool {
        let mut report = Report::new(&turn.job.config, jobs, Timestamp::now());
        report.extend(turn.job.latest());
        report.log_alarms();
        for (section, why) in report.failures_without_a_run() {
            pings.ended(section, Some(&why));
        }
        report.is_green()
    }

    fn survey(&self, session: &Session) {
        for member in &self.members {
            // A damaged note or control fails its section's turn.
            _ = member.survey(session);
        }
    }

    fn report(&self, (): &(), jobs: &Jobs) -> timewindow_report::Report {
        let stalled = self.members.iter().filter_map(|member| {
            let (_, why) = member.stall()?;
            Some(format!("; {}: stalled: {why}", member.spec().name))
        });
        let (mut latest, stalled) = (self.latest(jobs), Vec::from_iter(stalled));
        latest.facts.tally.stalled += stalled.len();
        let mut report = latest.for_monitor();
        report.headline.extend(stalled);
        report
    }

    fn amend(&self, jobs: &Jobs, views: &mut [JobView]) {
        let now = Timestamp::now();
        self.latest(jobs).amend(views, now);
        for (view, member) in views.iter_mut().zip(&self.members) {
            member.section().excuse(view, jobs.period, now);
            if let Some((since, _)) = member.stall() {
                (view.health, view.waiting_since) = (Health::Stalled, Some(since));
            }
        }
    }

    fn end_runs(&self) {
        self.shared.stopper.stop(Signal::TERM);
    }

    fn finish(&self, (): &mut (), errors: &Errors, stood_by: bool, exit: Exit) {
        let Ok(jobs) = self.jobs() else { return };
        let mut report = self.latest(&jobs);
        report.errors.clone_from(errors);
        report.facts.locked = stood_by && errors.is_empty();
        report.facts.failed_earlier = exit != Exit::Done;
        report.print();
    }
}

impl Served for Sections {
    fn listen(&self) -> Option<Listen> {
        self.config.listen
    }

    async fn page(&self) -> Result<Page, Failure> {
        Reading::take(&self.config).await?.overview.page().await
    }

    async fn status(&self) -> Result<String, Failure> {
        let reading = Reading::take(&self.config).await?;
        Ok(console::to_json(&reading.document()))
    }
}
