//! Driving a tick in imagined time.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use timewindow::timestamp;

use super::{Exited, Moment, Step, Tick};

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
            if let Step::Start {
                section, allowed, ..
            } = step
            {
                let (how, took) = child(section, at, allowed);
                running.insert((at.elapsed.saturating_add(took), section), (how, took));
            }
        }
        let Some(((end, section), (how, took))) = running.pop_first() else {
            return at.elapsed;
        };
        at = moment(end);
        tick.finish(section, how, took, at.now);
    }
}
