//! `history`, `logs`, `pause` and `resume`. The snapshots are the runs.

use timewindow_cli::operate::Command;
use timewindow_cli::{Args, Failure, Jobs};
use timewindow_report::Exit;

use crate::config::{Config, Stored};
use crate::history::History;
use crate::state;

pub(crate) async fn run(
    args: &Args,
    command: &Command,
    stored: impl FnOnce() -> Result<Stored, Failure>,
) -> Result<Exit, Failure> {
    // A pause must reach the daemon's state, so it takes no guess at a broken config.
    let pauses = matches!(command, Command::Pause(_) | Command::Resume(_));
    let stored = if pauses {
        let config = Config::load_in_zone(args, None)?.config;
        config.owner.check(&config.data)?;
        Stored::from(&config)
    } else {
        stored()?
    };
    let specs = stored.specs();
    let mut jobs = Jobs {
        specs: specs.iter().collect(),
        store_timeout: stored.store_timeout,
        ..state::jobs(&stored.common)
    };
    if pauses {
        jobs.location = stored.common.state.locate()?;
    }
    command
        .run_on(&jobs, async || stored.open().map(History))
        .await
}
