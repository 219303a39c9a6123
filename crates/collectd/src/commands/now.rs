//! `collectd now`: through the daemon if one is running, else in this process.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use timewindow::duration;
use timewindow_archive::Lock;
use timewindow_cli::{Failure, Stopping};
use timewindow_clock::Clock;
use timewindow_output::console::{self, Grid, Line, Tone};
use timewindow_output::text;
use timewindow_report::{Exit, Monitor, Report};

use crate::TOOL;
use crate::api::{Client, ClientError, Demanded};
use crate::collector::{self, Collector, Mode};
use crate::config::Config;
use crate::holder::Holder;
use crate::source::Sources;
use crate::state::{self, State};

pub(crate) async fn run(config: Config, names: &[String]) -> Result<Exit, Failure> {
    let chosen = collector::select(config.source_names(), names).map_err(Failure::usage)?;
    let tag = config.definitions.tag(&chosen);
    let chosen = HashSet::<_>::from_iter(chosen);
    console::progress(Tone::Active.line("collecting…"));
    let mut waiting = false;
    loop {
        let holder = Holder::of(&config.data)?;
        config.owner.check(&config.data)?;
        match holder {
            None => {
                // Only now are the sources' variables needed: a daemon has its own.
                let sources = config.expand(|name| chosen.contains(name))?;
                let monitor = Monitor::new(TOOL, &config.common.monitor)?;
                if let Ok(lock) = Holder::take(&config.data)? {
                    return here(&config, lock, sources, monitor, names).await;
                }
            }
            Some(holder @ Holder::Daemon { address, .. }) => {
                match Client::new(address, &config.data)?
                    .collect_now(names, &tag)
                    .await
                {
                    Ok(demanded) => return Ok(print(&config, &demanded)),
                    Err(ClientError::Leaving) => {}
                    Err(ClientError::Unreached(_)) if holder.gives_up(&config.data).await? => {}
                    Err(error @ (ClientError::Unauthorized | ClientError::UnknownSource(_))) => {
                        return Err(Failure::usage(error));
                    }
                    Err(error) => return Err(Failure::failed(error)),
                }
            }
            Some(Holder::Command { pid }) if !std::mem::replace(&mut waiting, true) => {
                tracing::info!(pid, "waiting for another `collectd now` to finish");
            }
            Some(Holder::Command { .. } | Holder::Starting) => {}
        }
        tokio::time::sleep(Holder::RETRY).await;
    }
}

async fn here(
    config: &Config,
    lock: Lock,
    sources: Sources,
    mut monitor: Monitor,
    names: &[String],
) -> Result<Exit, Failure> {
    config.owner.claim(&config.data)?;
    let stopping = Stopping::listen(Duration::MAX)?;
    let state = State::new(&config.common, config.store_timeout)?;
    console::detach();
    timewindow_process::reap_orphans().map_err(Failure::failed)?;
    let pid = std::process::id();
    Holder::Command { pid }.announce(&lock)?;
    let collector = Collector::open(config, lock, Mode::Command, state, Clock::system())?;
    monitor.start();
    collector.set_pings(&monitor.jobs);
    collector.load(config, sources).await?;

    let demands = collector.demand(names, None).map_err(Failure::usage)?;
    collector.stop.drain();
    let collecting = Arc::clone(&collector).keep_time();
    let interrupted = collector.cut_short_by(&stopping, 0, collecting).await;
    let snapshots = try_join_all(demands).await.map_err(Failure::failed)?;
    let demanded = Demanded::new(snapshots);
    let exit = match (print(config, &demanded), interrupted) {
        (Exit::Failed, Some(signal)) => Exit::Signal(signal),
        (exit, _) => exit,
    };

    tokio::join!(
        collector.alert(&monitor),
        monitor.jobs.finish(Monitor::PATIENCE)
    );
    if monitor.is_watched()
        && let Ok((_, metrics)) = collector.metrics().await
    {
        let report = Report {
            lost: Vec::new(),
            exit,
            headline: headline(&demanded).to_string(),
            grid: grid(&demanded),
            metrics,
        };
        monitor.finish(report, Monitor::PATIENCE).await;
    }
    tokio::join!(collector.close(), timewindow_process::dismiss_guardian());
    Ok(exit)
}

fn print(config: &Config, demanded: &Demanded) -> Exit {
    console::progress("");
    console::json(demanded);
    console::say_all(
        grid(demanded)
            .into_lines()
            .chain([Line::default(), headline(demanded)]),
    );
    let jobs = state::jobs(&config.common);
    let failed = (demanded.snapshots.iter()).find(|it| it.error.is_some() && it.id.is_some());
    if let Some(remedy) = failed.and_then(|snapshot| jobs.remedy_for_failure(&snapshot.source)) {
        console::say(remedy);
    }
    Exit::from_success(demanded.ok)
}

fn grid(demanded: &Demanded) -> Grid {
    let mut grid = Grid::new(&["source", "status", "took", ""]);
    for snapshot in &demanded.snapshots {
        grid.push([
            Tone::Strong.line(&snapshot.source),
            crate::snapshot::tone(snapshot.status).line(snapshot.status.name()),
            duration::approximate(snapshot.duration()).into(),
            (snapshot.error.as_deref().or(snapshot.warning.as_deref()))
                .unwrap_or_default()
                .into(),
        ]);
    }
    grid
}

fn headline(demanded: &Demanded) -> Line {
    let sources = text::counted(demanded.snapshots.len(), "source");
    match demanded
        .snapshots
        .iter()
        .filter(|snapshot| snapshot.error.is_some())
        .count()
    {
        0 => Tone::Good.line(format_args!("collected {sources}")),
        failed => Tone::Bad.line(format_args!("{failed} of {sources} failed")),
    }
}
