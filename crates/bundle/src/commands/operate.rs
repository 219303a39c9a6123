//! `retry`, `dismiss` and `backfill`, which the tools share.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use timewindow_cli::operate::Recovery;
use timewindow_cli::{Failure, Jobs};
use timewindow_report::Exit;
use timewindow_runner::{State, Tick};

use crate::config::Config;
use crate::job::Runner;
use crate::plan::Section;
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
        for &dependency in &sections[section].depends_on {
            check_dependency(&sections[dependency], &jobs, state)?;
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
fn check_dependency(section: &Section, jobs: &Jobs, state: &State) -> Result<(), Failure> {
    let (name, tick) = (&section.spec.name, Tick::at(Timestamp::now(), jobs.period));
    let view = state.view(&section.spec, &tick, Duration::MAX)?;
    let lacks_data =
        !section.is_scheduled() && view.last_success.is_none() && section.keys.main().is_none();
    let trouble = if view.pause.is_some() {
        format!("is paused; {}", jobs.remedy_for_pause(Some(name)))
    } else if view.lost != 0 {
        format!("lost a firing; {}", jobs.remedy_for_loss(name))
    } else if view.failures != 0 || view.owed != 0 || lacks_data {
        let tick = jobs.command_line("run", None);
        format!("has yet to succeed; run it with `{tick}`")
    } else {
        return Ok(());
    };
    Err(Failure::failed(format_args!(
        "it depends on `{name}`, which {trouble}"
    )))
}
