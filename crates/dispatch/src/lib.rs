//! Calls HTTP cron routes, and catches up what a late tick missed.
//!
//! `config` reads the routes, `job` makes each one a job for the engine, `state` says where their
//! records are, `commands` run them, and `report` says what became of every firing.

mod args;
mod commands;
mod config;
mod job;
mod report;
mod state;

use std::process::ExitCode;
use std::time::Duration;

use timewindow_cli::Failure;
use timewindow_report::Exit;

use crate::args::{Cli, Command};
use crate::commands::{check, init, operate, simulate, status, tick, watch};
use crate::config::Config;

/// The command's name, as it appears in file names, state and metrics.
const TOOL: &str = "dispatch";

/// How long calls get after a signal. It leaves time for the closing write: GitHub Actions kills a
/// step ten seconds after cancelling it.
const STOP_GRACE: Duration = Duration::from_secs(2);

/// Runs the command line that the process was started with.
pub fn main() -> ExitCode {
    timewindow_cli::main(|cli: &Cli| &cli.shared, execute)
}

async fn execute(cli: Cli) -> Result<Exit, Failure> {
    let load = || Config::load(&cli.shared);
    let Some(command) = &cli.command else {
        return tick::run(&load()?.config, &cli.tick).await;
    };
    if let Some(flag) = cli.tick.first_given() {
        // `dispatch --dry-run watch` must not call routes.
        return Err(Failure::usage(format_args!(
            "{flag} here applies to a tick, not to a command; remove one of the two"
        )));
    }
    match command {
        Command::Check { probe } => check::run(&load()?, *probe).await,
        Command::Watch(flags) => watch::run(&cli.shared, *flags).await,
        Command::Status(args) => status::run(&load()?.config, args).await,
        Command::Operate(command) => operate::run(&load()?.config, command.clone()).await,
        Command::Recover(command) => operate::recover(&load()?.config, command.clone()).await,
        Command::Simulate(args) => simulate::run(&load()?.config, args),
        Command::Init(args) => init::run(&cli.shared.config_path(TOOL), args),
        Command::Describe(command) => Ok(command.run::<Cli>(Config::schema)),
    }
}
