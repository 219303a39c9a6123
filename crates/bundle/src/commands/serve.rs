//! Carrying out the work that an operator has asked for.

use std::sync::Arc;

use timewindow_runner::scheduler::{self, Limits, Turn};
use timewindow_runner::{Plan, Session};

use crate::job::{Child, Runner};
use crate::plan::Note;

/// Carries out `plans`, and hands over each section's turn as it ends. They were asked for by name,
/// so neither freshness nor dependencies hold them back.
#[expect(dead_code, reason = "it is the way in for `retry` and `backfill`")]
pub(crate) async fn serve<'a>(
    runner: &'a Runner<'a>,
    session: &Session,
    plans: Vec<Plan>,
    mut ended: impl FnMut(Turn<Child<'a>>),
) {
    let sections = &runner.config.bundle.sections;
    let with_job = |plan: Plan| {
        let section = sections
            .iter()
            .position(|section| section.spec.name == plan.spec().name)?;
        Some((Arc::new(runner.job(section)), plan))
    };
    let (jobs, plans): (Vec<_>, _) = plans.into_iter().filter_map(with_job).unzip();
    let limits = Limits {
        concurrency: runner.concurrency(),
        budget: runner
            .config
            .bundle
            .budget
            .map(|budget| (budget, timewindow_cli::started().into())),
    };
    scheduler::tick(session, &jobs, plans, limits, |_, turn| {
        let name = &turn.plan.spec().name;
        let stored = session.state().note::<Note>(name);
        if let (Ok(note), Some((_, run))) = (stored, turn.runs.last()) {
            let mut note = note.unwrap_or_default();
            note.ran(run, turn.plan.record().last_start);
            note.promised = None;
            session.save_note(name, &note);
        }
        ended(turn);
    })
    .await;
}
