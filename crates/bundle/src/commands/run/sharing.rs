//! A tick beside others that `--only` or `--skip` has given different sections.

use timewindow_cli::{Errors, Jobs, Neighbours};
use timewindow_runner::store::{Error, Life};
use timewindow_runner::{Plan, Record, Session, Tick};

use crate::plan::{LeftOut, Part};

/// Whether the flags leave sections to other ticks.
pub(super) fn is_partial(parts: &[Part]) -> bool {
    let is_left = |part| matches!(part, &Part::LeftOut(LeftOut::Only | LeftOut::Skip));
    parts.iter().any(is_left)
}

/// The names of the sections that take part.
pub(super) fn own(jobs: &Jobs, parts: &[Part]) -> Vec<String> {
    let sections = jobs.specs.iter().zip(parts);
    let own = sections.filter(|(_, part)| !part.is_left_out());
    own.map(|(spec, _)| spec.name.clone()).collect()
}

/// Leaves to the `neighbours` the sections that they have.
pub(super) fn give_way(
    jobs: &Jobs<'_>,
    session: &Session,
    neighbours: &Neighbours,
    parts: &mut [Part],
    errors: &mut Errors,
) {
    let (taken, watch) = (neighbours.by_job(), neighbours.waiting_watch());
    for (spec, part) in jobs.specs.iter().zip(parts) {
        let Some(holder) = taken.get(&*spec.name).copied().or(watch) else {
            continue;
        };
        let trouble = match (&*part, holder.life) {
            (Part::LeftOut(_), _) => None,
            (_, Life::Overdue) => Some("which is past its worst case; end that process"),
            (_, Life::Silent) => Some("which shows no sign of life; the next tick will take over"),
            (Part::Forced, _) => Some("so it was not forced; try again when that ends"),
            _ => None,
        };
        if let Some(trouble) = trouble {
            let (name, who) = (&spec.name, &holder.description);
            errors.add(format_args!("`{name}` is with {who}, {trouble}"));
        }
        if session
            .state()
            .record(&spec.name)
            .and_then(Record::running)
            .is_some()
        {
            *part = Part::LeftOut(LeftOut::Running);
        } else if !part.is_left_out() {
            *part = Part::LeftOut(LeftOut::Taken);
        }
    }
}

/// A plan for every section. Those of the `neighbours` are only to read, and are not stored.
pub(super) async fn plan(
    jobs: &Jobs<'_>,
    session: &Session,
    neighbours: &Neighbours,
    tick: &Tick,
) -> Result<Vec<Plan>, Error> {
    let taken = neighbours.by_job();
    let is_taken = |name: &str| taken.contains_key(name);
    let mut own = session
        .plan_around(&jobs.specs, tick, is_taken)
        .await?
        .into_iter();
    let state = session.state();
    let plans = jobs
        .specs
        .iter()
        .filter_map(|spec| match state.record(&spec.name) {
            _ if !is_taken(&spec.name) => own.next().map(Ok),
            // Its own record would read as a run whose runner has died.
            Some(record) if record.running().is_some() => {
                let blank = Some(Record::new(tick.now));
                Some(
                    (state.controls(&spec.name))
                        .map(|controls| Plan::new(spec, blank, &controls, tick)),
                )
            }
            _ => Some(state.plan_only(spec, tick)),
        });
    plans.collect()
}
