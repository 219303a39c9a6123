//! Judging a session's jobs, and saving what that settles.

use std::sync::Arc;

use jiff::Timestamp;
use timewindow::duration;
use timewindow_store::Error;

use super::Session;
use crate::state::{JOB_PREFIX, TICK_KEY};
use crate::{Plan, Source, Spec, Tick};

impl Session {
    /// Judges the jobs at `tick`, and saves what that settles. From then on, what they owe outlives
    /// this process. A tick that is only just too early for a slot first waits for it.
    ///
    /// # Errors
    /// When a control is damaged.
    pub async fn plan(&self, specs: &[&Arc<Spec>], tick: &Tick) -> Result<Vec<Plan>, Error> {
        self.plan_around(specs, tick, |_| false).await
    }

    /// The same, but it makes no plan for a job that `is_busy`, and leaves its record as it is.
    ///
    /// # Errors
    /// When a control is damaged.
    pub async fn plan_around(
        &self,
        specs: &[&Arc<Spec>],
        tick: &Tick,
        is_busy: impl Fn(&str) -> bool,
    ) -> Result<Vec<Plan>, Error> {
        let mut tick = *tick;
        if let Some(slot) = Tick::awaited_slot(specs, tick.now) {
            let wait = self.clock().sleep_while(tick.clock..slot.max(tick.clock));
            if let Some(clock) = self.stop().draining().run_until_cancelled(wait).await {
                (tick.clock, tick.now) = (clock, slot.min(clock).max(tick.now));
            }
        }
        self.plan_idle(specs, &tick, is_busy)
    }

    /// Judges one job, and leaves the others, and the time of the last tick, as they are.
    ///
    /// # Errors
    /// When a control is damaged.
    pub fn plan_only(&self, spec: &Arc<Spec>, tick: &Tick) -> Result<Plan, Error> {
        self.follow_renames(&[spec], |_| true);
        let state = self.state();
        let mut plan = state.plan_only(spec, tick)?;
        let is_first = state.previous.is_none();
        drop(state);
        self.save(&mut plan);
        if is_first {
            self.put(TICK_KEY, "", &None::<Timestamp>);
        }
        Ok(plan)
    }

    pub(crate) fn plan_idle(
        &self,
        specs: &[&Arc<Spec>],
        tick: &Tick,
        is_busy: impl Fn(&str) -> bool,
    ) -> Result<Vec<Plan>, Error> {
        let is_idle = |spec: &&Arc<Spec>| {
            !spec
                .formerly
                .iter()
                .chain([&spec.name])
                .any(|name| is_busy(name))
        };
        let idle = Vec::from_iter(specs.iter().copied().filter(is_idle));
        self.follow_renames(&idle, &is_busy);
        let (mut plans, mut retired) = self.state().plan_idle(specs, tick, is_busy)?;
        for plan in plans.iter_mut().chain(&mut retired) {
            self.save(plan);
        }
        self.mark_tick(tick.now);
        self.warn_of_pauses_left_behind(&plans, &retired, tick.now);
        if let Some(ahead) = plans.iter().filter_map(|plan| plan.ahead).max() {
            tracing::warn!(
                "the state is {} ahead of the clock; slots that were run are not repeated, and the others run as they come",
                duration::approximate(ahead)
            );
        }
        Ok(plans)
    }

    /// A new job may be a paused one renamed. To pause it on a guess could stop work that is wanted.
    fn warn_of_pauses_left_behind(&self, plans: &[Plan], retired: &[Plan], now: Timestamp) {
        let is_new = |plan: &&Plan| {
            !matches!(plan.source, Source::Cursor | Source::Replay) && plan.pause.is_none()
        };
        let new = Vec::from_iter(plans.iter().filter(is_new).map(|plan| plan.spec()));
        let gone = retired.iter().map(|plan| &plan.spec().name);
        for old in gone.chain(new.iter().flat_map(|spec| &spec.formerly)) {
            let controls = self.state().controls(old);
            if !new.is_empty() && controls.is_ok_and(|it| it.pause(now).is_some()) {
                tracing::warn!(
                    "`{old}` was paused, and has left the config; if it was renamed, it now runs, so pause it again"
                );
            }
        }
    }

    /// Judges one job again, for a session that stays up.
    pub(crate) async fn replan(&self, spec: &Arc<Spec>, tick: &Tick) -> Result<Plan, Error> {
        // The store may have recovered.
        self.fault().take();
        let mut plan = self.state().plan_one(spec, tick)?;
        // The pause may have ended since the controls were read.
        if let Some(lease) = self.lease.as_ref().filter(|_| plan.tally().paused != 0) {
            let _ = lease.refresh().await;
            plan = self.state().plan_one(spec, tick)?;
        }
        Ok(plan)
    }

    pub(crate) fn follow_renames(&self, specs: &[&Arc<Spec>], stays: impl Fn(&str) -> bool) {
        let mut state = self.state();
        let changed = state.follow_renames(specs, stays);
        if let Some(lease) = self.lease.as_ref().filter(|_| !changed.is_empty()) {
            lease.together(|| {
                for job in changed {
                    let key = format!("{JOB_PREFIX}{job}");
                    match state.record(&job) {
                        Some(record) => lease.put(&key, record),
                        None => lease.delete(&key),
                    }
                }
            });
        }
    }
}
