//! `bundle run`: one tick, from the lease to the verdict.

mod selection;
mod sharing;
mod work;

use std::time::Duration;

use jiff::Timestamp;
use timewindow::{Budget, duration, headroom};
use timewindow_cli::{Entry, Failure, Jobs, Neighbours, Reporter, Seat};
use timewindow_output::console;
use timewindow_report::Exit;
use timewindow_runner::store::Error;
use timewindow_runner::{self as runner, Options, Plan, Session, State};

pub(super) use self::selection::skipped_by_env;
pub(super) use self::work::run_section;
use crate::args::RunFlags;
use crate::config::Config;
use crate::job::Runner;
use crate::plan::{Exited, Part, Tick, replay};
use crate::report::Report;
use crate::state;

pub(super) const NO_MEMORY: &str = "no earlier tick is on record and this state may not last, so nothing says which \
    firings are new; set `state` to a place that lasts, or `tick` to the time between ticks";

pub(crate) async fn run(config: &Config, flags: &RunFlags) -> Result<Exit, Failure> {
    let parts = selection::parts(config, flags)?;
    let mut jobs = state::jobs_with_keys(config)?;
    let left_out =
        (config.bundle.sections.iter().zip(&parts)).filter(|(_, part)| part.is_left_out());
    jobs.left_out = left_out.map(|(section, _)| &*section.spec.name).collect();
    config
        .unheeded_tz
        .iter()
        .for_each(|note| tracing::warn!("{note}"));
    if flags.dry_run {
        return Ok(dry_run(config, &jobs, parts).await);
    }
    let runner = Runner::start(config)?;
    let clock = runner.clock;
    let mut reporter = Reporter::new(&jobs, clock.closing_end())?;
    console::detach();

    let mut options = jobs.options(&runner.stop);
    let worst_case = worst_case(config, |_| 1).saturating_add(headroom(config.store_timeout));
    let worst_case = worst_case.saturating_add(reporter.worst_case());
    let worst_case = config.bundle.budget.map_or(worst_case, Budget::worst_case);
    options.worst_case = Some(worst_case.saturating_sub(clock.elapsed()));
    if let Some(budget) = config.bundle.budget {
        options.patience = budget.remaining(budget.headroom().saturating_add(clock.elapsed()));
    }
    options.visits = sharing::is_partial(&parts);
    let mut report = Report::new(config, &jobs, clock.began());
    // The holder runs only what is due, so forced work cannot be left to it.
    let insists = parts.contains(&Part::Forced).then_some("forced");
    let (mut entry, neighbours) = jobs
        .enter_beside(&options, insists, &mut report.errors)
        .await;
    match &mut entry {
        Entry::Locked => report.facts.locked = true,
        Entry::Barred => report.facts.stopped = report.errors.is_empty(),
        Entry::Working(session) => {
            reporter.follow(session);
            let ticked = tick(
                &runner,
                session,
                neighbours,
                options,
                &mut reporter,
                parts,
                &mut report,
            );
            if let Err(error) = ticked.await {
                report.errors.add(error);
            }
        }
    }
    report.close(&reporter, &entry).await;
    (report.took, report.signal) = (clock.elapsed(), runner.signal());

    // A tick that left the work to another must not vouch for it.
    if !report.facts.locked {
        reporter.finish(|| report.for_monitor()).await;
    }
    report.dropped_bytes = runner.finish().await;
    clock
        .report_end()
        .inspect(|end| console::give_up_at(end.into_std()));
    Ok(report.print())
}

async fn tick(
    runner: &Runner<'_>,
    session: &mut Session,
    neighbours: Result<Neighbours, Error>,
    mut options: Options,
    reporter: &mut Reporter<'_>,
    mut parts: Vec<Part>,
    report: &mut Report<'_>,
) -> Result<(), Error> {
    let (config, jobs, neighbours) = (runner.config, report.jobs, neighbours?);
    let had_work = !parts.iter().all(Part::is_left_out);
    sharing::give_way(jobs, session, &neighbours, &mut parts, &mut report.errors);
    if had_work && parts.iter().all(Part::is_left_out) {
        report.facts.locked = report.errors.is_empty();
        return Ok(());
    }
    reporter.start();
    let has_company = !neighbours.by_job().is_empty();
    let headroom = headroom(config.store_timeout);
    let is_late = headroom < runner.clock.elapsed();
    // A backfill's run is waited out, and on a server a dead holder's lease. That may take any time.
    let may_have_waited = has_company
        || jobs.location.is_shared()
        || Some(runner.clock.began()) <= session.state().wanted_at();
    if is_late && config.bundle.budget.is_some() && !may_have_waited {
        report.errors.add(format_args!(
            "start-up and the store took over the headroom of {}; raise `store_timeout` if this is usual",
            duration::format(headroom)
        ));
        if !config.common.runs_unrecorded {
            return Ok(());
        }
    }
    let parts = heed_memory(&session.state(), parts, report);
    let moment = moment(jobs, &session.state());
    let plans = sharing::plan(jobs, session, &neighbours, &moment).await?;
    let has_backlog = plans.iter().any(|plan| 1 < plan.runs_left());
    if config.bundle.budget.is_none() && (is_late || has_backlog) {
        let worst_case = worst_case(config, |section| plans[section].runs_left());
        session.beat(*options.worst_case.insert(worst_case));
    }
    let own = (options.visits || has_company).then(|| sharing::own(jobs, &parts));
    let mut tick = open(report, &session.state(), &moment, plans, parts)?;
    if is_late {
        tick.forgo_headroom();
    }
    // A tick that goes on without state has nobody to share it with.
    let seat = match own.filter(|_| session.is_recorded()) {
        Some(own) => Some(Seat::take(reporter, session, &neighbours, &own, &options).await?),
        None => None,
    };
    let mut tick = work::carry_out(runner, session, seat.as_ref(), tick).await;
    if let Some(seat) = seat {
        let faults;
        (*session, faults) = seat.leave().await;
        faults
            .into_iter()
            .for_each(|fault| report.errors.add(fault));
        for known in tick
            .known
            .iter_mut()
            .filter(|known| !known.part.is_left_out())
        {
            session.save(&mut known.plan);
            session.save_note(&known.plan.spec().name, &known.note);
        }
    }
    report.add(tick);
    Ok(())
}

/// Plans as a tick would if every due section succeeded at once.
async fn dry_run(config: &Config, jobs: &Jobs<'_>, parts: Vec<Part>) -> Exit {
    let now = Timestamp::now();
    let mut report = Report::new(config, jobs, now);
    report.dry_run = true;
    let opened = jobs.peek().await.and_then(|(_, state)| {
        let parts = heed_memory(&state, parts, &mut report);
        let moment = moment(jobs, &state);
        let plans = state.plan(&jobs.specs, &moment)?;
        open(&report, &state, &moment, plans, parts)
    });
    match opened {
        Ok(mut tick) => {
            replay(&mut tick, now, Duration::ZERO, |_, _, _| {
                (Exited::Code(0), Duration::ZERO)
            });
            report.add(tick);
        }
        Err(error) => report.errors.add(error),
    }
    report.print()
}

fn moment(jobs: &Jobs, state: &State) -> runner::Tick {
    runner::Tick {
        forgetful: jobs.has_no_memory(state),
        ..runner::Tick::at(Timestamp::now(), jobs.period)
    }
}

fn open<'a>(
    report: &Report<'a>,
    state: &State,
    moment: &runner::Tick,
    plans: Vec<Plan>,
    parts: Vec<Part>,
) -> Result<Tick<'a>, Error> {
    let (bundle, jobs) = (&report.config.bundle, report.jobs);
    let mut known = state::known(jobs, state, bundle.sections.iter().zip(plans))?;
    for (known, part) in known.iter_mut().zip(parts) {
        known.part = part;
    }
    let mut tick = Tick::new(bundle, known);
    tick.is_forgetful = moment.forgetful;
    Ok(tick)
}

/// Where ticks cannot remember each other, only an explicit `tick` says what a schedule owes.
fn heed_memory(state: &State, mut parts: Vec<Part>, report: &mut Report) -> Vec<Part> {
    let config = report.config;
    let has_no_memory = report.jobs.has_no_memory(state);
    let is_unproven = !config.common.state.is_set() && !state.remembers();
    report.facts.forgetful = !report.dry_run && (has_no_memory || is_unproven);
    if has_no_memory && !config.has_tick {
        for (section, part) in config.bundle.sections.iter().zip(&mut parts) {
            if section.is_scheduled() && *part == Part::WhenDue {
                *part = Part::Unfit(NO_MEMORY.to_owned());
            }
        }
    }
    parts
}

/// How long the work can take without a budget: each section's `runs`, or one, timing out in turn.
fn worst_case(config: &Config, runs: impl Fn(usize) -> u64) -> Duration {
    let around = config.kill_grace.saturating_add(config.store_timeout);
    let sections = config.bundle.sections.iter().enumerate();
    let turns = sections
        .filter(|(_, section)| section.spec.enabled)
        .map(|(index, section)| {
            let runs = runs(index).max(1).try_into().unwrap_or(u32::MAX);
            // One with no timeout may hang, and other ticks must not leave it the work for ever.
            let timeout = section.timeout().unwrap_or(duration::DAY);
            timeout.saturating_add(around).saturating_mul(runs)
        });
    turns
        .fold(config.store_timeout, Duration::saturating_add)
        .min(duration::MAX)
}
