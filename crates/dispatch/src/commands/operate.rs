//! `history`, `retry` and the other commands that operators share between the tools.

use timewindow_cli::Failure;
use timewindow_cli::operate::Command;
use timewindow_report::Exit;

use crate::config::{Config, mask};
use crate::state;

pub(crate) async fn run(config: &Config, mut command: Command) -> Result<Exit, Failure> {
    respell(config, command.names_mut());
    command.run(&state::jobs(config, &config.origin()?)?).await
}

/// Turns what `--route` would take into the routes' names.
fn respell(config: &Config, names: &mut [String]) {
    for typed in names {
        *typed = match config.route(typed) {
            Ok(route) => route.name().to_owned(),
            Err(_) => mask(typed.trim()),
        };
    }
}
