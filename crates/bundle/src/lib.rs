//! Runs jobs inside a time budget, and is never green while they starve.
//!
//! This is the body of the `bundle` command: `config` reads the file, `plan` decides, `run` acts,
//! and `check`, `status` and `simulate` show what `plan` would do.

mod args;
mod check;
mod config;
mod plan;
mod run;
mod simulate;
mod state;
mod status;
mod words;

use std::process::ExitCode;

use timewindow_cli::{Failure, scaffold};
use timewindow_report::Exit;

use crate::args::{Cli, Command};
use crate::config::Config;

const TOOL: &str = "bundle";

/// Runs the command line of this process.
pub fn main() -> ExitCode {
    timewindow_cli::main(execute)
}

async fn execute(Cli { shared, command }: Cli) -> Result<Exit, Failure> {
    match command {
        Command::Run(flags) => run::run(&Config::load(&shared)?, &flags).await,
        Command::Check(flags) => check::check(&shared, &flags),
        Command::Status => status::status(&Config::load(&shared)?).await,
        Command::Simulate(flags) => simulate::simulate(&Config::load(&shared)?, &flags).await,
        Command::Init => scaffold::init(&[(&shared.config_path(TOOL), include_str!("init.toml"))]),
        Command::Schema => Ok(scaffold::schema(&Config::schema())),
        Command::Completions { shell } => Ok(scaffold::completions::<Cli>(shell)),
    }
}
