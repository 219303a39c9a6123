//! The command line.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand};
use jiff::Timestamp;
use timewindow::{duration, timestamp};
use timewindow_cli::operate;
use timewindow_cli::scaffold::Describe;

const EXAMPLES: &str = "\
Examples:
  dispatch init                       Write a config and a GitHub workflow
  dispatch check                      Validate it, and say when each route fires
  dispatch --dry-run                  List what is due, and call nothing
  CRON_SECRET=… dispatch              One tick: call what is due
  dispatch --route /api/cron/sweep    Call one route now
  dispatch history --failed           List what went wrong
  dispatch retry                      Call the routes whose firings were lost
  dispatch --since 2026-06-01T00:00Z  Replay everything since then

Environment:
  CRON_SECRET    The bearer token that the routes expect
  CRON_BASE_URL  The app's origin; it wins over base_url
  CRON_SINCE     When the previous tick ran, for routes that have no cursor

Exit codes: 0 done, or nothing was due; 1 work failed or did not happen;
2 bad usage or config; 128+n stopped by signal n.";

/// Calls the HTTP cron routes that fell due since the last tick.
///
/// With no command it makes one tick. Each due firing is sent, stays owed, or is reported with the
/// reason why not.
#[derive(Debug, Parser)]
#[command(name = crate::TOOL, version, after_help = EXAMPLES)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Option<Command>,
    #[command(flatten)]
    pub(crate) tick: TickArgs,
    #[command(flatten)]
    pub(crate) shared: timewindow_cli::Args,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Stay up, and call each route on time
    #[command(
        after_help = "Examples:\n  CRON_SECRET=… dispatch watch --log-format json\n  dispatch watch --for 5m    From a cron that comes every five minutes"
    )]
    Watch(timewindow_cli::WatchFlags),
    /// Validate the config, and say when each route fires
    #[command(after_help = "Examples:\n  dispatch check -c staging.toml\n  dispatch check --probe")]
    Check {
        /// Also try DNS, TLS and the base URL, without running a route
        #[arg(long)]
        probe: bool,
    },
    /// Say what ran, what failed and what is owed; exit 1 if anything is overdue
    #[command(after_help = "Examples:\n  dispatch status\n  dispatch status --grace 7h --json")]
    Status(StatusArgs),
    #[command(flatten)]
    Operate(operate::Command),
    #[command(flatten)]
    Recover(operate::Recovery),
    /// Show what late ticks would do to each route; call nothing
    #[command(
        after_help = "Examples:\n  dispatch simulate --gaps 104m..396m --for 14d\n  dispatch simulate --ticks ticks.txt"
    )]
    Simulate(SimulateArgs),
    /// Write a config and a GitHub workflow, from vercel.json if there is one
    #[command(after_help = "Example:\n  dispatch init --base-url https://app.example.com")]
    Init(InitArgs),
    #[command(flatten)]
    Describe(Describe),
}

#[derive(Debug, Args)]
pub(crate) struct TickArgs {
    /// List what is due; call nothing and write nothing
    #[arg(long)]
    pub(crate) dry_run: bool,
    /// Tick as if it were this time; a future one needs --dry-run
    #[arg(long, value_name = "TIME", value_parser = timestamp::parse)]
    pub(crate) at: Option<Timestamp>,
    /// Call this one route now, due or not; with --since, replay only this one
    #[arg(long, value_name = "PATH")]
    pub(crate) route: Option<String>,
    /// Replay the firings since this time, or this long ago, even those already sent
    #[arg(long, value_name = "TIME")]
    pub(crate) since: Option<String>,
}

#[derive(Debug, Args)]
pub(crate) struct StatusArgs {
    /// How long a firing may wait before it is overdue [default: tick + timeout]
    #[arg(long, value_name = "DURATION", value_parser = duration::parse)]
    pub(crate) grace: Option<Duration>,
    /// Judge as if it were this time
    #[arg(long, value_name = "TIME", value_parser = timestamp::parse)]
    pub(crate) at: Option<Timestamp>,
    #[command(flatten)]
    pub(crate) html: timewindow_cli::page::Html,
}

#[derive(Debug, Args)]
// What GitHub Actions gave a five-minute schedule.
#[command(mut_arg("gaps", |gaps| gaps.default_value("104m..396m")))]
pub(crate) struct SimulateArgs {
    #[command(flatten)]
    pub(crate) ticks: timewindow_cli::Ticks,
}

#[derive(Debug, Args)]
pub(crate) struct InitArgs {
    /// The app's origin, to write into the config
    #[arg(long, value_name = "URL")]
    pub(crate) base_url: Option<String>,
    /// The app's vercel.json, from the config's folder [default: the one in or below it]
    #[arg(long, value_name = "FILE")]
    pub(crate) mirror: Option<PathBuf>,
    /// The GitHub repository that the workflow takes the dispatch action from
    #[arg(long, value_name = "OWNER/NAME")]
    pub(crate) action_repository: Option<String>,
    /// Write only the config
    #[arg(long, conflicts_with = "action_repository")]
    pub(crate) no_workflow: bool,
}

impl TickArgs {
    pub(crate) fn first_given(&self) -> Option<&'static str> {
        let flags = [
            ("--dry-run", self.dry_run),
            ("--at", self.at.is_some()),
            ("--route", self.route.is_some()),
            ("--since", self.since.is_some()),
        ];
        flags
            .into_iter()
            .find_map(|(flag, given)| given.then_some(flag))
    }
}
