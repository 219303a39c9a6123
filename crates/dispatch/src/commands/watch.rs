//! `dispatch watch`: staying up, and calling each route at its slot.

use std::sync::Arc;

use jiff::Timestamp;
use timewindow_cli::page::Page;
use timewindow_cli::serve::Served;
use timewindow_cli::{Args, Errors, Failure, Jobs, Listen, Stopping, WatchFlags, Watched};
use timewindow_output::console;
use timewindow_output::text::counted;
use timewindow_report::{Exit, JobPings};
use timewindow_runner::scheduler::{Recurring, Turn, Watch};
use timewindow_runner::{Session, Stay, Tick};

use super::status::Standing;
use crate::STOP_GRACE;
use crate::config::Config;
use crate::job::{Caller, Endpoint};
use crate::report::{Report, RouteReport, Status};
use crate::state::{self, Gap};

pub(crate) async fn run(args: &Args, flags: WatchFlags) -> Result<Exit, Failure> {
    let stopping = Stopping::listen(STOP_GRACE)?;
    timewindow_cli::watch(flags, &stopping, || Routes::load(args)).await
}

struct Routes {
    config: Config,
    caller: Arc<Caller>,
    endpoints: Vec<Arc<Endpoint>>,
}

impl Routes {
    fn load(args: &Args) -> Result<Self, Failure> {
        let config = Config::load(args)?.config;
        let caller = Caller::new(&config)?;
        Ok(Self {
            endpoints: caller.endpoints(&config.routes)?,
            config,
            caller,
        })
    }
}

impl Recurring for Endpoint {}

impl Watched for Routes {
    type Job = Endpoint;
    type News = Report;

    fn jobs(&self) -> Result<Jobs<'_>, Failure> {
        state::jobs(&self.config, self.caller.origin.as_ref())
    }

    fn watch(&self) -> Watch<Endpoint> {
        Watch {
            jobs: self.endpoints.clone(),
            period: self.config.tick,
            concurrency: self.config.concurrency,
        }
    }

    async fn first_tick(&self, session: &Session, mut tick: Tick) -> Tick {
        let routes = counted(self.endpoints.len(), "route");
        let origin =
            (self.caller.origin.as_ref()).map(|origin| format!(" on {}", origin.describe()));
        tracing::info!("watching {routes}{}", origin.unwrap_or_default());
        if !tick.forgetful {
            // No earlier watch has left a record, and `mirror` says who else makes firings.
            tick.stay = Stay::No;
        }
        let gap = Gap::of(&self.config, &session.state());
        gap.fill(tick, &self.caller.client).await.tick
    }

    fn news(&self, before: Option<&Report>) -> Report {
        let origin = self.caller.origin.as_ref();
        let mut report = Report::new(&self.config, origin, Timestamp::now(), Status::NotDue);
        before.inspect(|before| report.carry_on(before));
        report
    }

    fn ended(report: &mut Report, turn: &Turn<Endpoint>, jobs: &Jobs, _: &JobPings) -> bool {
        report.update(RouteReport::of(turn, jobs));
        turn.is_green()
    }

    fn report(&self, report: &Report, _: &Jobs) -> timewindow_report::Report {
        report.for_monitor(report.exit(None))
    }

    fn finish(&self, report: &mut Report, errors: &Errors, stood_by: bool, exit: Exit) {
        report.errors.clone_from(errors);
        if stood_by {
            report.set_all(Status::Locked);
        }
        report.finish(exit);
    }
}

impl Served for Routes {
    fn listen(&self) -> Option<Listen> {
        self.config.listen
    }

    async fn page(&self) -> Result<Page, Failure> {
        Standing::read(&self.config, None, None)
            .await?
            .overview
            .page()
            .await
    }

    async fn status(&self) -> Result<String, Failure> {
        let standing = Standing::read(&self.config, None, None).await?;
        Ok(console::to_json(&standing.document()))
    }
}
