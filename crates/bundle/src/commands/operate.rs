//! `retry`, `dismiss` and `backfill`, which the tools share.

use std::sync::Arc;

use jiff::Timestamp;
use timewindow_cli::operate::Recovery;
use timewindow_cli::{Failure, Jobs};
use timewindow_report::Exit;
use timewindow_runner::{State, Tick};

use crate::config::Config;
use crate::job::Runner;
use crate::plan::Published;
use crate::state;

/// The work was asked for by name, so freshness does not hold it back.
pub(crate) async fn recover(config: &Config, command: &Recovery) -> Result<Exit, Failure> {
    let (mut jobs, runner) = (state::jobs(config)?, Runner::start(config)?);
    let sections = &config.bundle.sections;
    // So that one `retry` makes up a producer and then its consumer.
    jobs.specs = Vec::from_iter(
        config
            .bundle
            .order
            .iter()
            .map(|&index| &sections[index].spec),
    );
    let job = |name: &str, state: &State| {
        let section = sections
            .iter()
            .position(|section| section.spec.name == name);
        let section =
            section.ok_or_else(|| Failure::usage(format_args!("there is no section `{name}`")))?;
        for dependency in sections[section].dependencies() {
            check_dependency(&runner, dependency, &jobs, state)?;
        }
        match config.commands[section].unmet_env() {
            Some(why) => Err(Failure::usage(why)),
            None => Ok(Arc::new(runner.job(section))),
        }
    };
    let exit = command.run(&jobs, config.kill_grace, job).await;
    runner.finish().await;
    exit
}

/// A run on data that is missing would succeed, and be on record as done.
fn check_dependency(
    runner: &Runner,
    index: usize,
    jobs: &Jobs,
    state: &State,
) -> Result<(), Failure> {
    let (bundle, now) = (&runner.config.bundle, Timestamp::now());
    let (section, name) = (&bundle.sections[index], &bundle.sections[index].spec.name);
    let plan = state.plan_only(&section.spec, &Tick::at(now, jobs.period))?;
    let known = &mut state::known(jobs, state, [(section, plan)])?[0];
    // Its keys were read before it was made up.
    if Some(runner.clock.began()) <= known.note.last_success {
        known.published = Published::default();
    }
    let trouble = if known.plan.pause.is_some() {
        format!("is paused; {}", jobs.remedy_for_pause(Some(name)))
    } else if bundle.pace(index).judge(known, now).is_usable {
        return Ok(());
    } else if known.plan.record().lost_firings() != 0 {
        format!("lost a firing; {}", jobs.remedy_for_loss(name))
    } else {
        let tick = jobs.command_line("run", None);
        format!("is not fresh; run it with `{tick}`")
    };
    Err(Failure::failed(format_args!(
        "it depends on `{name}`, which {trouble}"
    )))
}
