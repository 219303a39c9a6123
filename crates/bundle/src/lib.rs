//! Runs jobs inside a time budget, and is never green while they starve.
//!
//! `config` reads the sections, `job` makes each one a job for the engine, `state` says where their
//! records are, `plan` decides what runs and in what order, `commands` act, and `report` tells.

mod args;
mod commands;
mod config;
mod job;
mod plan;
mod report;
mod state;

use std::process::ExitCode;

use timewindow_cli::Failure;
use timewindow_report::Exit;

use crate::args::{Cli, Command};
use crate::commands::{check, init, operate, run, simulate, status, watch};
use crate::config::Config;

const TOOL: &str = "bundle";

/// Runs the command line of this process.
pub fn main() -> ExitCode {
    timewindow_cli::main(|cli: &Cli| &cli.shared, execute)
}

async fn execute(Cli { shared, command }: Cli) -> Result<Exit, Failure> {
    match command {
        Command::Run(flags) => run::run(&Config::load(&shared)?, &flags).await,
        Command::Watch(flags) => watch::run(&shared, flags).await,
        Command::Check(flags) => check::run(&shared, &flags),
        Command::Status(html) => {
            // The budget bounds its advice, but one that no tick could meet does not stop a watch.
            let config = Config::load(&shared).or_else(|_| Config::load_without_budget(&shared))?;
            status::run(&config, &html).await
        }
        Command::Simulate(flags) => simulate::run(&Config::load(&shared)?, &flags).await,
        Command::Operate(command) => {
            command
                .run(&state::jobs(&Config::load_without_budget(&shared)?)?)
                .await
        }
        Command::Recover(command) => {
            operate::recover(&Config::load_without_budget(&shared)?, &command).await
        }
        Command::Init(flags) => init::run(&shared.config_path(TOOL), &flags),
        Command::Describe(command) => Ok(command.run::<Cli>(Config::schema)),
    }
}
