//! The command line.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Parser, Subcommand, ValueEnum};
use timewindow::duration;
use timewindow_cli::scaffold::Describe;

/// Runs jobs inside a time budget, and is never green while they starve.
#[derive(Debug, Parser)]
#[command(name = crate::TOOL, version, after_help = "\
Examples:
  bundle init        Write a commented bundle.toml
  bundle check       See that each section fits the budget
  bundle run         One tick: run what is due (schedule this)
  bundle watch       Or stay up, and run each section on time
  bundle status      Why did this not run?

Exit codes: 0 done, or nothing was due; 1 work failed or did not happen;
2 bad usage or config; 128+n stopped by signal n.")]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,
    #[command(flatten)]
    pub(crate) shared: timewindow_cli::Args,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Run the sections that are due and fit the budget
    #[command(after_help = "\
Examples:
  bundle run
  bundle run --dry-run                What is due, and why
  bundle run --only scores --force    Run one section now, fresh or not
  BUNDLE_SKIP=scores,maps bundle run")]
    Run(RunFlags),

    /// Stay up, and run each section on time
    #[command(after_help = "\
Examples:
  bundle watch
  bundle watch --for 5m    From a cron that comes every five minutes")]
    Watch(timewindow_cli::WatchFlags),

    /// Validate configs, and draw each section against the budget
    #[command(after_help = "\
Examples:
  bundle check
  bundle check . --platform-cap 10m   Every bundle in a repository")]
    Check(CheckFlags),

    /// Show how each section stands; exit 1 if one is failing, overdue or has lost a firing
    #[command(after_help = "\
Examples:
  bundle status
  bundle status --json --state \"$REDIS_URL\"")]
    Status(timewindow_cli::page::Html),

    /// Replay ticks through the planner, and show who waits how long
    #[command(after_help = "\
Examples:
  bundle simulate --gaps 5m                       A tick every five minutes
  bundle simulate --gaps 104m..396m --for 30d     Late, uneven ticks
  bundle simulate --durations worst               Every run takes its whole timeout")]
    Simulate(SimulateFlags),

    #[command(flatten)]
    Operate(timewindow_cli::operate::Command),

    #[command(flatten)]
    Recover(timewindow_cli::operate::Recovery),

    /// Write a commented config, unless the file exists
    #[command(after_help = "\
Examples:
  bundle init
  crontab -l | bundle init --from-crontab -
  bundle init --from-crontab /etc/cron.d/app --system")]
    Init(InitFlags),

    #[command(flatten)]
    Describe(Describe),
}

#[derive(Debug, Default, clap::Args)]
pub(crate) struct RunFlags {
    /// Say what is due; start nothing and write nothing
    #[arg(long)]
    pub(crate) dry_run: bool,

    /// Consider only this section (repeat it, or separate names with commas)
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub(crate) only: Vec<String>,

    /// Leave this section out; BUNDLE_SKIP adds comma-separated names
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub(crate) skip: Vec<String>,

    /// Run sections even if they are fresh; the budget and dependencies still apply
    #[arg(long)]
    pub(crate) force: bool,
}

#[derive(Debug, clap::Args)]
pub(crate) struct CheckFlags {
    /// Config files, or folders to search for them [default: the config file]
    #[arg(value_name = "FILE|DIR")]
    pub(crate) paths: Vec<PathBuf>,

    /// Also require each bundle to end before this limit of the host's
    #[arg(long, value_name = "DURATION", value_parser = duration::parse)]
    pub(crate) platform_cap: Option<Duration>,
}

#[derive(Debug, clap::Args)]
pub(crate) struct InitFlags {
    /// Take the jobs from this crontab, or with - from stdin; exit 1 if a line is left out
    #[arg(long, value_name = "FILE")]
    pub(crate) from_crontab: Option<PathBuf>,

    /// The crontab has a user column, as /etc/crontab has
    #[arg(long, requires = "from_crontab")]
    pub(crate) system: bool,
}

#[derive(Debug, clap::Args)]
pub(crate) struct SimulateFlags {
    #[command(flatten)]
    pub(crate) ticks: timewindow_cli::Ticks,

    /// How long each run takes; a section with no recorded run takes its timeout
    #[arg(
        long,
        value_name = "KIND",
        default_value = "recorded",
        ignore_case = true
    )]
    pub(crate) durations: Durations,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Durations {
    /// Its recent runs, in turn
    Recorded,
    /// Its whole timeout, after a start-up that uses all the headroom
    Worst,
}
