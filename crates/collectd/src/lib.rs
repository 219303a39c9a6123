//! Collects snapshots on a wall-clock anchor that a restart never re-phases.
//!
//! This is the body of the `collectd` command: `config` reads the file, `plan` decides when,
//! the `collector` is the engine's work of collecting each `source` into the archive, `state` holds
//! pauses and claims, and `report` says how it went, to the `commands` and the `api`.

mod api;
mod args;
mod collector;
mod commands;
mod config;
mod data;
mod gauge;
mod history;
mod holder;
mod owner;
mod plan;
mod report;
mod snapshot;
mod source;
mod state;

use std::process::ExitCode;

use timewindow_cli::{Failure, scaffold};
use timewindow_report::Exit;

use crate::args::{Cli, Command};
use crate::commands::{check, diff, export, next, now, operate, run, show, status};
use crate::config::{Config, Stored};

const TOOL: &str = "collectd";

/// Runs the command line of this process.
pub fn main() -> ExitCode {
    timewindow_cli::main(|cli: &Cli| &cli.shared, execute)
}

async fn execute(cli: Cli) -> Result<Exit, Failure> {
    let Cli {
        command,
        from_archive,
        shared,
    } = cli;
    if from_archive.is_some() && !command.reads_snapshots() {
        return Err(Failure::usage(
            "--from-archive is for show, diff, export, history and logs",
        ));
    }
    let stored = || match &from_archive {
        Some(file) => Stored::extract(file),
        None => Stored::find(&shared),
    };
    match command {
        Command::Run => run::run(&shared).await,
        Command::Now { sources } => now::run(Config::load(&shared)?, &sources).await,
        Command::Status(html) => status::run(&stored()?, &html).await,
        Command::Operate(command) => operate::run(&shared, &command, stored).await,
        Command::Show(flags) => show::run(&stored()?, &flags),
        Command::Diff(flags) => diff::run(&stored()?, &flags),
        Command::Export(flags) => export::run(&stored()?, &flags),
        Command::Check => check::run(&shared),
        Command::Next(flags) => next::run(&shared, &flags),
        Command::Init => scaffold::init(&[(&shared.config_path(TOOL), include_str!("init.toml"))]),
        Command::Describe(command) => Ok(command.run::<Cli>(Config::schema)),
    }
}
