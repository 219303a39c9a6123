//! The frame around every command: shared flags, start-up and the last flush.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use clap::{Parser, ValueEnum};
use timewindow_output::console::{self, LogFormat};
use timewindow_output::secrets::Secrets;
use timewindow_output::{env, log, secrets};
use timewindow_report::Exit;

use super::{Failure, Signals, signals};

/// The flags that all three commands take, before or after a subcommand.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Shared options", about = None, long_about = None)]
pub struct Args {
    /// The config file [default: the command's name with .toml]
    #[arg(short, long, global = true, value_name = "FILE")]
    pub config: Option<PathBuf>,

    /// Print one JSON document on stdout, and everything else on stderr
    #[arg(long, global = true)]
    pub json: bool,

    /// Where state lives: a file, postgres://, redis://, rediss://, redis+cluster://, upstash or none
    /// [env: TIMEWINDOW_STATE]
    #[arg(long, global = true, value_name = "WHERE")]
    pub state: Option<String>,

    /// How log lines are written [env: TIMEWINDOW_LOG_FORMAT] [default: plain]
    #[arg(long, global = true, value_name = "FORMAT", ignore_case = true)]
    pub log_format: Option<LogFormat>,

    /// Log more; twice, also what libraries do [env: RUST_LOG]
    #[arg(short, long, global = true, action = clap::ArgAction::Count)]
    pub verbose: u8,
}

impl Args {
    /// The config file of the command called `tool`.
    pub fn config_path(&self, tool: &str) -> PathBuf {
        self.config
            .clone()
            .unwrap_or_else(|| format!("{tool}.toml").into())
    }

    fn log_format(&self) -> Result<LogFormat, Failure> {
        match (self.log_format, env::var("TIMEWINDOW_LOG_FORMAT")) {
            (Some(format), _) => Ok(format),
            (None, None) => Ok(LogFormat::Plain),
            (None, Some(text)) => LogFormat::from_str(&text, true).map_err(|_| {
                Failure::usage(format_args!(
                    "TIMEWINDOW_LOG_FORMAT is `{text}`; use `plain` or `json`"
                ))
            }),
        }
    }
}

/// When the process started: the origin of every budget.
pub fn started() -> Instant {
    static STARTED: LazyLock<Instant> = LazyLock::new(Instant::now);
    *STARTED
}

/// Parses the command line, sets up output by its `shared` flags, and runs `body` on one thread.
pub fn main<C: Parser>(
    shared: fn(&C) -> &Args,
    body: impl AsyncFnOnce(C) -> Result<Exit, Failure>,
) -> ExitCode {
    started();
    let command = C::parse();
    let args = shared(&command);
    let format = args.log_format();
    console::configure(args.json, *format.as_ref().unwrap_or(&LogFormat::Plain));
    log::install(args.verbose);
    secrets::register_all(Secrets::default().add_environment(Path::new("")));

    let runtime = match tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
    {
        Ok(runtime) => runtime,
        Err(error) => return reported(&Failure::failed(error)).code().into(),
    };
    let exit = runtime.block_on(async {
        signals::survive_file_size_limit();
        let outcome = match format {
            Ok(_) => body(command).await,
            Err(failure) => Err(failure),
        };
        finish(outcome.unwrap_or_else(|failure| reported(&failure))).await
    });
    // A step that timed out may still be stuck in a system call; it must not hold up the exit.
    runtime.shutdown_background();
    exit.code().into()
}

/// Lets the reader catch up, and returns the exit that the output allows.
async fn finish(exit: Exit) -> Exit {
    const LAST_WORDS: Duration = Duration::from_secs(1);
    // A reader who has stalled must not hold up a stop, or the restart of a service.
    let hurried =
        matches!(exit, Exit::Signal(_)) || Signals::stop_was_asked() || log::shows_times();
    let stop = async {
        tokio::select! {
            () = tokio::time::sleep(LAST_WORDS), if hurried => {}
            Some(_) = async { Some(Signals::stops().ok()?.next().await) } => {}
            else => {}
        }
    };
    match (console::finish(stop).await, exit) {
        (false, Exit::Done) => Exit::Failed,
        _ => exit,
    }
}

fn reported(failure: &Failure) -> Exit {
    failure.report();
    failure.exit()
}
