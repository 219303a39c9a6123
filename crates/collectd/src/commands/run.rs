//! `collectd run`: starting up, reloading and shutting down around the collector.

mod monitor;

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::json;
use timewindow_archive::{Lock, beside};
use timewindow_cli::serve::Token;
use timewindow_cli::{Args, Failure, Signals, Stopping, systemd};
use timewindow_clock::Clock;
use timewindow_output::{console, log, text};
use timewindow_report::{Exit, Monitor};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use self::monitor::Monitoring;
use crate::TOOL;
use crate::api;
use crate::collector::{Collector, Mode};
use crate::config::Config;
use crate::holder::Holder;
use crate::source::Sources;
use crate::state::State;

pub(crate) async fn run(args: &Args) -> Result<Exit, Failure> {
    // All that can be wrong with the config shows before anything is bound or written.
    let (config, sources, monitor) = prepare(args)?;
    let state = State::new(&config.common, config.store_timeout)?;
    let token = Token::from_environment(TOOL)?;

    let stopping = Stopping::listen(Duration::MAX)?;
    let asked_to_stop = stopping.stop.draining();
    let mut hangup = Signals::hang_ups()?;
    log::show_times();
    console::detach();
    timewindow_process::reap_orphans().map_err(Failure::failed)?;

    let lock = tokio::select! {
        lock = lock(&config) => lock?,
        () = asked_to_stop.cancelled() => return Ok(Exit::Done),
    };
    config.owner.claim(&config.data)?;
    let server = config.listen.bind().await?;
    let token = token.map_or_else(
        || Token::stored_or_generated(&beside(&config.data, "token")),
        Ok,
    )?;
    let address = server.address();
    let holder = Holder::Daemon {
        pid: std::process::id(),
        address: server.local_address(),
    };
    holder.announce(&lock)?;
    let collector = Collector::open(&config, lock, Mode::Daemon, state, Clock::system())?;
    collector.load(&config, sources).await?;
    let monitoring = Monitoring::start(&collector, monitor);

    let closing = CancellationToken::new();
    let routes = api::routes(Arc::clone(&collector), &token);
    let serving = tokio::spawn(server.serve(routes, closing.clone().cancelled_owned()));
    let collecting = tokio::spawn(Arc::clone(&collector).keep_time());
    tokio::spawn(systemd::feed_watchdog());
    let at_start = fixed(&config);
    announce("ready", &collector, &config, address);
    drop(config);

    loop {
        tokio::select! {
            biased;
            () = asked_to_stop.cancelled() => break,
            _ = hangup.next() => {}
        }
        systemd::reloading();
        let reloaded = reload(args, &collector, &at_start, &monitoring).await;
        collector.set_reload_error(
            reloaded
                .as_ref()
                .err()
                .map(|failure| text::excerpt(failure.to_string().as_bytes(), false, 500)),
        );
        match reloaded {
            Ok(config) => announce("reloaded", &collector, &config, address),
            Err(failure) => {
                failure.print();
                tracing::error!("the reload failed, so the old config keeps running");
                systemd::ready("the last reload failed; the old config keeps running");
            }
        }
        monitoring.refresh();
    }

    let exit = drain(&collector, collecting, &stopping).await;
    closing.cancel();
    _ = tokio::join!(
        serving,
        monitoring.finish(),
        timewindow_process::dismiss_guardian()
    );
    collector.close().await;
    console::json(
        &json!({ "ok": exit == Exit::Done, "lost_snapshots": collector.daemon().lost_snapshots }),
    );
    // Nothing but log lines is left, and a reader who has stalled must not hold up a restart.
    console::give_up_at(Instant::now() + Duration::from_secs(2));
    Ok(exit)
}

/// The config, with every variable in it expanded.
fn prepare(args: &Args) -> Result<(Config, Sources, Monitor), Failure> {
    let config = Config::load(args)?;
    let sources = config.expand(|_| true)?;
    let monitor = Monitor::new(TOOL, &config.common.monitor)?;
    Ok((config, sources, monitor))
}

/// The settings that take a restart, each as text.
fn fixed(config: &Config) -> [(&'static str, String); 5] {
    let state = config.common.state.locate();
    [
        ("data", config.data.display().to_string()),
        ("listen", config.listen.0.to_string()),
        ("name", config.common.name.clone()),
        ("state", state.map(|it| it.to_string()).unwrap_or_default()),
        ("store_timeout", format!("{:?}", config.store_timeout)),
    ]
}

/// Takes the database, waiting out a `collectd now` but not another daemon.
async fn lock(config: &Config) -> Result<Lock, Failure> {
    /// A probe holds the lock for an instant, as may the last child of a daemon that was killed.
    const PATIENCE: Duration = Duration::from_millis(500);
    let mut free_by = Instant::now() + PATIENCE;
    let mut said = false;
    loop {
        match Holder::take(&config.data)? {
            Ok(lock) => return Ok(lock),
            Err(Holder::Command { pid }) => {
                if !std::mem::replace(&mut said, true) {
                    tracing::info!(pid, "waiting for `collectd now` to finish");
                }
                free_by = Instant::now() + PATIENCE;
            }
            Err(_) if Instant::now() < free_by => {}
            Err(holder) => {
                let pid = if let Holder::Daemon { pid, .. } = holder {
                    format!(" (pid {pid})")
                } else {
                    String::new()
                };
                return Err(Failure::failed(format_args!(
                    "another daemon{pid} is already running on {}; stop it, or give this one its own `data`",
                    config.data.display()
                )));
            }
        }
        tokio::time::sleep(Holder::RETRY).await;
    }
}

async fn reload(
    args: &Args,
    collector: &Arc<Collector>,
    at_start: &[(&str, String)],
    monitoring: &Monitoring,
) -> Result<Config, Failure> {
    let mut args = args.clone();
    // The working folder changes for a moment while a command starts.
    args.config = std::path::absolute(args.config_path(crate::TOOL)).ok();
    let read = tokio::task::spawn_blocking(move || prepare(&args));
    let (config, sources, monitor) = read.await.map_err(Failure::failed)??;
    // Half a reload would leave local commands looking at other data than the daemon's.
    if let Some((key, _)) = fixed(&config).iter().find(|it| !at_start.contains(it)) {
        return Err(Failure::usage(format_args!(
            "`{key}` has changed; restart the daemon to apply that"
        )));
    }
    collector.load(&config, sources).await?;
    monitoring.switch_to(monitor);
    Ok(config)
}

fn announce(what: &str, collector: &Collector, config: &Config, listen: std::net::SocketAddr) {
    let sources = config.sources.len();
    let next = collector.next_wake().map(|at| format!("{at:.3}"));
    tracing::info!(sources, %listen, next, "{what}");
    systemd::ready(&format!("collecting {}", text::counted(sources, "source")));
}

/// Lets running collections finish. Another signal cuts them short.
async fn drain(collector: &Collector, collecting: JoinHandle<()>, stopping: &Stopping) -> Exit {
    tracing::info!("shutting down, once running collections have finished");
    systemd::stopping();
    let lost_before = collector.daemon().lost_snapshots;
    collector.stop.drain();
    let finished = async { drop(collecting.await) };
    match collector.cut_short_by(stopping, 1, finished).await {
        Some(signal) => Exit::Signal(signal),
        None => Exit::from_success(collector.daemon().lost_snapshots == lost_before),
    }
}
