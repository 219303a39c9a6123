//! `collectd status`: the daemon's own report if it answers, else what the database says.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use jiff::Timestamp;
use timewindow_cli::Failure;
use timewindow_cli::page::Html;
use timewindow_output::console;
use timewindow_report::Exit;

use crate::api::{Client, ClientError};
use crate::config::Stored;
use crate::holder::Holder;
use crate::report::{Daemon, Live, Presence, Report, SourceReport};
use crate::state::Pauses;
use crate::{history, state};

pub(crate) async fn run(config: &Stored, html: &Html) -> Result<Exit, Failure> {
    if let Some(owner) = &config.owner {
        owner.check(&config.data)?;
    }
    let report = report(config).await?;
    if html.write(history::page(config, &report)).await? {
        return Ok(report.exit());
    }
    if console::wants_json() {
        console::json(&report);
    } else {
        console::say_all(report.lines(&state::jobs(&config.common)));
    }
    Ok(report.exit())
}

async fn report(config: &Stored) -> Result<Report, Failure> {
    let mut daemon = Daemon::default();
    if let Some(Holder::Daemon { pid, address }) = Holder::of(&config.data)? {
        let error = match Client::new(address, &config.data)?.status().await {
            Ok(report) => return Ok(with_unloaded(report, config)),
            Err(error) => error,
        };
        tracing::warn!("showing only what is stored, since {error}");
        daemon.pid = Some(pid);
        daemon.state = match error {
            ClientError::Unauthorized => Presence::Running,
            _ => Presence::Unresponsive,
        };
    }
    let records = config.open()?.records().map_err(Failure::failed)?;
    let sources = config.sources.clone().unwrap_or_else(|| {
        let names = BTreeSet::from_iter(records.keys());
        names.into_iter().map(|name| name.as_str().into()).collect()
    });
    Ok(Report::new(
        config.common.name.clone(),
        daemon,
        sources.iter().map(idle),
        records,
        &config.pauses().await,
        Timestamp::now(),
    ))
}

/// Adds the sources that are in the file but not in the daemon: nothing will collect them.
fn with_unloaded(mut report: Report, config: &Stored) -> Report {
    let loaded: HashSet<_> = report
        .sources
        .iter()
        .map(|source| &*source.source)
        .collect();
    let unloaded = config
        .sources
        .iter()
        .flatten()
        .filter(|name| !loaded.contains(&***name))
        .map(idle);
    let unloaded = Vec::from_iter(
        unloaded.map(|it| SourceReport::new(None, it, &Pauses::default(), report.at)),
    );
    report.ok &= unloaded.is_empty();
    report.sources.extend(unloaded);
    report
}

fn idle(source: &Arc<str>) -> Live {
    Live {
        source: source.to_string(),
        ..Live::default()
    }
}
