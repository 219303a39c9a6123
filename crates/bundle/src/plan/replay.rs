//! Driving ticks in imagined time.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use timewindow::timestamp;
use timewindow_runner::{self as runner, Controls, Plan};

use super::{Bundle, Exited, Known, Moment, Note, Published, Run, Step, Tick};

/// Plays `tick` to its end, and returns the time then elapsed.
///
/// Its process started at `began`, and was ready to admit after `preflight`. `child` is given a
/// section, its start and the time that it is allowed, and says how it ends and after how long.
pub(crate) fn replay(
    tick: &mut Tick,
    began: Timestamp,
    preflight: Duration,
    mut child: impl FnMut(usize, Moment, Duration) -> (Exited, Duration),
) -> Duration {
    let moment = |elapsed| Moment {
        now: timestamp::add(began, elapsed),
        elapsed,
    };
    let mut at = moment(preflight);
    let mut running = BTreeMap::new();
    loop {
        while let Some(step) = tick.next(at) {
            if let Step::Start(mut start) = step {
                let allowed = tick.bundle.allowed(start.section, at.elapsed);
                let (how, took) = child(start.section, at, allowed);
                start.plan.begin(start.attempt, at.now);
                let end = (at.elapsed.saturating_add(took), start.section);
                running.insert(end, (start, Run::silent(how, took)));
            }
        }
        let Some(((end, _), (mut start, run))) = running.pop_first() else {
            return at.elapsed;
        };
        at = moment(end);
        start.plan.end(run.ending(), run.took, at.now);
        tick.finish(*start, Ok(run), at.now);
    }
}

impl Bundle {
    /// What a first tick at `now` knows.
    pub(crate) fn first_sight(&self, now: Timestamp) -> Vec<Known> {
        let tick = runner::Tick::at(now, self.period);
        let plans = (self.sections.iter())
            .map(|section| Plan::new(&section.spec, None, &Controls::default(), &tick));
        (plans.map(|plan| Known::new(plan, Note::default(), Published::default()))).collect()
    }

    /// Moves what one tick knew at its end on to the next, at `now`.
    pub(crate) fn carry_over(&self, known: &mut [Known], now: Timestamp) {
        for (section, known) in self.sections.iter().zip(known) {
            let tick = runner::Tick {
                previous: Some(known.plan.now()),
                ..runner::Tick::at(now, self.period)
            };
            let record = Some(known.plan.record().clone());
            known.plan = Plan::new(&section.spec, record, &Controls::default(), &tick);
            known.has_run = false;
        }
    }
}
