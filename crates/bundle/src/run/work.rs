//! Carrying out the planner's steps: starting children, storing records, telling the operator.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::stream::{FuturesUnordered, StreamExt};
use timewindow::duration::format;
use timewindow_output::console::{self, Line, Tone};
use timewindow_process::{Stopper, room};
use timewindow_store::Lease;

use super::child;
use super::clock::Clock;
use super::report::announce;
use crate::config::Config;
use crate::plan::{Halt, Step, Tick};

/// Runs `tick` to its end. Nothing starts once `lease` is lost; records go to `recorder`.
pub(super) async fn work(
    config: &Config,
    tick: &mut Tick<'_>,
    clock: &Clock,
    stopper: &Stopper,
    lease: Option<&Lease>,
    recorder: Option<&Lease>,
) {
    let sections = &config.plan.sections;
    // A tick on which all is fresh then writes no record at all.
    let mut stored =
        Vec::from_iter((0..sections.len()).map(|section| tick.record(section).clone()));
    let mut publish = |tick: &Tick, section: usize| {
        let (name, record) = (&sections[section].name, tick.record(section));
        if let Some(recorder) = recorder.filter(|_| *record != stored[section]) {
            recorder.put(name, record);
            stored[section].clone_from(record);
        }
        tick.outcome(section)
            .inspect(|outcome| announce(outcome.status().line(), name, &outcome.reason));
    };
    let mut children = FuturesUnordered::new();
    let mut running_since = BTreeMap::new();
    loop {
        stopper
            .signal()
            .inspect(|signal| tick.halt(Halt::Signal(signal.as_raw())));
        if lease.is_some_and(|lease| !lease.is_held()) {
            tick.halt(Halt::LeaseLost);
        }
        let at = clock.moment();
        // A section is admitted only once it can start, so that waiting costs it none of its timeout.
        let has_room = children.len() < room::capacity();
        match has_room.then(|| tick.next(at)).flatten() {
            Some(Step::Settled { section }) => publish(tick, section),
            Some(Step::Start {
                section,
                due,
                allowed,
            }) => {
                publish(tick, section);
                let detail = format_args!("{due}; timeout {}", format(sections[section].timeout));
                announce(Tone::Active.line("start"), &sections[section].name, detail);
                let admitted = clock.instant(at.elapsed);
                running_since.insert(section, at.elapsed);
                children.push(async move {
                    (
                        section,
                        child::run(config, section, admitted, allowed, clock, stopper).await,
                    )
                });
            }
            None => tokio::select! {
                biased;
                ended = children.next() => {
                    let Some((section, (how, took))) = ended else { break };
                    running_since.remove(&section);
                    tick.finish(section, how, took, clock.moment().now);
                    publish(tick, section);
                }
                () = show_progress(config, &running_since, clock), if console::shows_progress() => {}
            },
        }
    }
    console::progress("");
}

/// Keeps a line on the terminal that says who is running and how much time is left.
async fn show_progress(config: &Config, running_since: &BTreeMap<usize, Duration>, clock: &Clock) {
    const SHOWN: usize = 8;
    let seconds = |duration: Duration| format(Duration::from_secs(duration.as_secs()));
    loop {
        let elapsed = clock.moment().elapsed;
        let budget = config
            .plan
            .budget
            .map(|budget| format!("{} of the budget left", seconds(budget.remaining(elapsed))));
        let line =
            running_since
                .iter()
                .take(SHOWN)
                .fold(Line::default(), |line, (&section, &since)| {
                    let section = &config.plan.sections[section];
                    let times = format_args!(
                        " {} of {}  ",
                        seconds(elapsed.saturating_sub(since)),
                        format(section.timeout)
                    );
                    line.with(Tone::Active, format_args!("▶ {}", section.name))
                        .plain(times)
                });
        console::progress(line.with(Tone::Dim, budget.unwrap_or_default()));
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
}
