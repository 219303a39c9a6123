//! `history`, `retry` and the other commands that operators share between the tools.

use timewindow_cli::Failure;
use timewindow_cli::operate::{Command, Recovery};
use timewindow_report::Exit;
use timewindow_runner::State;

use crate::config::{Config, mask};
use crate::job::Caller;
use crate::{STOP_GRACE, state};

pub(crate) async fn run(config: &Config, mut command: Command) -> Result<Exit, Failure> {
    respell(config, command.names_mut());
    command
        .run(&state::jobs(config, config.origin()?.as_ref())?)
        .await
}

pub(crate) async fn recover(config: &Config, mut command: Recovery) -> Result<Exit, Failure> {
    respell(config, command.names_mut());
    let jobs = state::jobs(config, config.origin()?.as_ref())?;
    let endpoint = |name: &str, _: &State| {
        Ok(Caller::new(config)?
            .endpoints([config.route(name)?])?
            .remove(0))
    };
    command.run(&jobs, STOP_GRACE, endpoint).await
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
