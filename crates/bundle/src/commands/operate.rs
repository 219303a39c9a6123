//! `retry`, `dismiss` and `backfill`, which the tools share.

use std::sync::Arc;

use timewindow_cli::Failure;
use timewindow_cli::operate::Recovery;
use timewindow_report::Exit;

use crate::config::Config;
use crate::job::Runner;
use crate::state;

/// The work was asked for by name, so neither freshness nor dependencies hold it back.
pub(crate) async fn recover(mut config: Config, command: &Recovery) -> Result<Exit, Failure> {
    // It bounds ticks, and this is none.
    config.bundle.budget = None;
    let (jobs, runner) = (state::jobs(&config)?, Runner::start(&config)?);
    let job = |name: &str| {
        let section = jobs.specs.iter().position(|spec| spec.name == name);
        let section =
            section.ok_or_else(|| Failure::usage(format_args!("there is no section `{name}`")))?;
        match config.commands[section].unmet_env() {
            Some(why) => Err(Failure::usage(why)),
            None => Ok(Arc::new(runner.job(section))),
        }
    };
    let exit = command.run(&jobs, config.kill_grace, job).await;
    runner.finish().await;
    exit
}
