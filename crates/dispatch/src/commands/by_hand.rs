//! `dispatch --route`: one call, now.
//!
//! It needs no state, and does not tell the monitors: it says nothing of whether ticks arrive.

use jiff::Timestamp;
use timewindow_cli::{Exit, Failure};

use crate::call::Caller;
use crate::config::{Config, Route};
use crate::courier::Courier;
use crate::outcome::{Outcome, Status};
use crate::plan::Plan;
use crate::report::{Printer, Report};
use crate::stop::Stop;

pub(super) async fn run(
    config: &Config,
    route: &Route,
    now: Timestamp,
    dry_run: bool,
) -> Result<Exit, Failure> {
    // A slot of its own, or the app would take the call for a repeat of the latest firing.
    let slot = Timestamp::from_millisecond(now.as_millisecond()).unwrap_or(now);
    let mut plan = Plan::by_hand(&route.rules, slot);
    let mut outcome = Outcome {
        boundary: None,
        boundary_source: None,
        ..Outcome::planned(route, &plan)
    };
    let stop = Stop::listen()?;
    if dry_run {
        outcome.calls = plan.calls_left();
        outcome.tally.owed = plan.left_to_later_ticks();
    } else {
        let caller = Caller::new(config)?;
        for endpoint in caller.endpoints([route])? {
            Courier::new(config, &caller, None, &stop)
                .deliver(&endpoint, &mut plan, &mut outcome)
                .await;
        }
    }
    Printer::new(config).print([&outcome]);

    let mut report = Report::new(config, now, Status::NotDue);
    if let Some(entry) = report
        .routes
        .iter_mut()
        .find(|entry| entry.route == route.name())
    {
        *entry = outcome;
    }
    let exit = report.exit(stop.signal());
    report.print(exit);
    Ok(exit)
}
