//! `dispatch --dry-run`: a tick's plans, with nothing called and nothing written.

use timewindow_cli::config::OnStateError;
use timewindow_cli::{Exit, Failure};
use timewindow_http::Client;

use crate::config::Config;
use crate::outcome::{Outcome, Status};
use crate::plan::Tick;
use crate::planning::plan_all;
use crate::report::{Printer, Report};
use crate::state::{State, Stored};

pub(super) async fn run(config: &Config, tick: Tick) -> Result<Exit, Failure> {
    let mut report = Report::new(config, tick.now, Status::NotDue);
    let stored = if config.has_origin() {
        match State::new(config, &config.origin()?)?.peek().await {
            Ok(stored) => stored,
            Err(error) if config.common.on_state_error == OnStateError::Fail => {
                return Err(error.into());
            }
            Err(error) => {
                report.fail(error);
                Stored::nothing(config)
            }
        }
    } else {
        tracing::info!("there is no base URL, so no cursors were read");
        Stored::nothing(config)
    };
    let plans = plan_all(config, stored, tick, &Client::new()).await;
    for ((route, plan), outcome) in config.routes.iter().zip(&plans).zip(&mut report.routes) {
        *outcome = Outcome {
            calls: plan.calls_left(),
            ..Outcome::planned(route, plan)
        };
    }
    Printer::new(config).print(&report.routes);
    let exit = report.exit(None);
    report.print(exit);
    Ok(exit)
}
