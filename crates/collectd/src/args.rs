//! The command line.

use std::path::PathBuf;

use clap::{Parser, Subcommand, ValueEnum};
use timewindow_cli::operate;
use timewindow_cli::scaffold::Describe;

/// Collects snapshots on a wall-clock anchor that a restart never re-phases.
#[derive(Debug, Parser)]
#[command(name = crate::TOOL, version, after_help = "\
Examples:
  collectd init        Write a commented collectd.toml
  collectd now         Collect every source once
  collectd run         Stay up, and collect on schedule
  collectd status      Why did this not run?
  collectd diff db     What changed?

Exit codes: 0 done, or nothing was due; 1 work failed or did not happen;
2 bad usage or config; 128+n stopped by signal n.")]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,

    /// For show, diff, export, history and logs: read this file from `export --archive`, with no config
    #[arg(
        long,
        global = true,
        value_name = "FILE",
        help_heading = "Shared options"
    )]
    pub(crate) from_archive: Option<PathBuf>,

    #[command(flatten)]
    pub(crate) shared: timewindow_cli::Args,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Stay up, and collect each source on its cadence
    #[command(after_help = "\
Examples:
  collectd run
  COLLECTD_SCHEDULE='0 2 * * *' COLLECTD_SCHEDULE_TIMEZONE=Europe/Berlin collectd run
  collectd run --state redis://cache:6379    One of several replicas

SIGHUP reloads the config. SIGTERM lets running collections finish, and exits 0.")]
    Run,

    /// Collect now, through the daemon if it is running, and wait for the result
    #[command(after_help = "\
Examples:
  collectd now
  collectd now db disk --json")]
    Now {
        /// The sources to collect [default: all]
        #[arg(value_name = "SOURCE")]
        sources: Vec<String>,
    },

    /// Show each source's health; exits 1 if one is failing or overdue
    #[command(after_help = "\
Examples:
  collectd status
  collectd status --json | jq '.sources[] | select(.health != \"ok\")'")]
    Status(timewindow_cli::page::Html),

    #[command(flatten)]
    Operate(operate::Command),

    /// Print one of a source's snapshots, by default its latest
    #[command(after_help = "\
Examples:
  collectd show disk
  collectd show db --at 2h --query blocked
  collectd show db --last-good --data | jq .wraparound")]
    Show(ShowFlags),

    /// Say what changed between two snapshots, by default a source's last two good ones
    #[command(after_help = "\
Examples:
  collectd diff db
  collectd diff db --from 24h
  collectd diff db --from 1041 --to 2027-01-01T09:00Z --json")]
    Diff(DiffFlags),

    /// Stream snapshots as NDJSON or CSV, oldest first, or copy them into one file
    #[command(after_help = "\
Examples:
  collectd export > snapshots.ndjson
  collectd export --source db --since 2h
  collectd export --source db --query table_sizes --format csv
  collectd export --since 2027-01-01T00:00Z --until 2027-01-02T00:00Z --archive incident.db")]
    Export(ExportFlags),

    /// Validate the config, and describe each source's cadence
    #[command(after_help = "\
Examples:
  collectd check
  COLLECTD_SCHEDULE=@hourly collectd check")]
    Check,

    /// Describe a schedule, and list its next firings
    #[command(after_help = "\
Examples:
  collectd next                              The config's schedules
  collectd next '30 2 * * 1-5'
  collectd next '0 2 * * *' --timezone Europe/Berlin --after '2027-03-27 00:00'")]
    Next(NextFlags),

    /// Write a commented config; never overwrites
    Init,

    #[command(flatten)]
    Describe(Describe),
}

#[derive(Debug, clap::Args)]
pub(crate) struct ShowFlags {
    /// The source's name
    pub(crate) source: String,

    /// Its latest snapshot that is `ok`
    #[arg(long)]
    pub(crate) last_good: bool,

    /// Its latest as of this time, or of this long ago
    #[arg(long, value_name = "TIME")]
    pub(crate) at: Option<String>,

    /// The snapshot with this id; `history` lists them
    #[arg(long, value_name = "N", conflicts_with_all = ["at", "last_good"])]
    pub(crate) id: Option<i64>,

    /// Only this query or top-level field, as a table
    #[arg(long, value_name = "NAME")]
    pub(crate) query: Option<String>,

    /// Print only the data, as JSON
    #[arg(long)]
    pub(crate) data: bool,
}

#[derive(Debug, clap::Args)]
pub(crate) struct DiffFlags {
    /// The source's name
    pub(crate) source: String,

    /// The earlier snapshot: an id, or the last good one as of a time or of this long ago
    /// [default: the good one before --to]
    #[arg(long, value_name = "TIME|ID")]
    pub(crate) from: Option<String>,

    /// The later snapshot [default: the last good one]
    #[arg(long, value_name = "TIME|ID")]
    pub(crate) to: Option<String>,
}

#[derive(Debug, clap::Args)]
pub(crate) struct ExportFlags {
    /// Only this source; may be repeated
    #[arg(long = "source", value_name = "SOURCE")]
    pub(crate) sources: Vec<String>,

    /// Only snapshots that started at or after this time, or within this duration
    #[arg(long, value_name = "TIME")]
    pub(crate) since: Option<String>,

    /// Only snapshots that started at or before this time, or this long ago
    #[arg(long, value_name = "TIME")]
    pub(crate) until: Option<String>,

    /// Only this query or top-level field, of the snapshots that have it
    #[arg(long, value_name = "NAME")]
    pub(crate) query: Option<String>,

    /// How to print them [default: ndjson]
    #[arg(long, value_name = "FORMAT", ignore_case = true)]
    pub(crate) format: Option<Format>,

    /// Write them to this new, checksummed file, which --from-archive reads
    #[arg(long, value_name = "FILE", conflicts_with = "format")]
    pub(crate) archive: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum Format {
    /// A line for each snapshot
    Ndjson,
    /// A line for each row, with its snapshot's time
    Csv,
}

#[derive(Debug, clap::Args)]
pub(crate) struct NextFlags {
    /// A schedule, in quotes [default: those in the config]
    #[arg(value_name = "EXPR")]
    pub(crate) expression: Option<String>,

    /// The schedule's time zone [default: the config's, or with EXPR, UTC]
    #[arg(long, value_name = "ZONE")]
    pub(crate) timezone: Option<String>,

    /// List firings strictly after this time [default: now]
    #[arg(long, value_name = "TIME")]
    pub(crate) after: Option<String>,

    /// How many to list
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    pub(crate) count: u32,
}

impl Command {
    /// Whether snapshots are all that it needs.
    pub(crate) fn reads_snapshots(&self) -> bool {
        use operate::Command::{History, Logs};
        matches!(
            self,
            Self::Show(_) | Self::Diff(_) | Self::Export(_) | Self::Operate(History(_) | Logs(_))
        )
    }
}
