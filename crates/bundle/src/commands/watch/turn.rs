//! One section's turn under `watch`: reading its keys, running what is due, keeping its outcome.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use jiff::Timestamp;
use timewindow::{Window, duration, headroom, timestamp};
use timewindow_output::console::Tone;
use timewindow_process::Stopper;
use timewindow_runner::scheduler::{Again, Recurring, Turn};
use timewindow_runner::store::{Error, Store};
use timewindow_runner::{
    self as runner, Ending, Job, Obstacle, Plan, Record, Session, Spec, Started,
};

use crate::commands::run::{NO_MEMORY, run_section};
use crate::config::{Command, Config};
use crate::job::Runner;
use crate::plan::{
    self, Exited, Known, LeftOut, Moment, Note, Outcome, Part, Published, Reason, Rest, Run,
    Section, Status, Step, Tick,
};
use crate::report::announce;
use crate::report::words::STARVED;
use crate::state;

/// What outlasts a reload.
pub(super) struct Shared {
    pub(super) stopper: Stopper,
    board: Mutex<Board>,
}

/// All by the section's name.
#[derive(Default)]
struct Board {
    latest: HashMap<String, Arc<(Outcome, Known)>>,
    /// From the start of each run under way until it should be over.
    runs: HashMap<String, Window>,
    /// Since when each has waited for a turn, of those that have for too long.
    starved: HashMap<String, Timestamp>,
    /// The `@reboot` sections that have yet to run. `None` until the watch starts working.
    unstarted: Option<HashSet<String>>,
    /// Whether this is one of a series of watches that cannot remember each other.
    needs_tick: bool,
}

/// A section as a job of the watch.
pub(super) struct Member {
    pub(super) config: Arc<Config>,
    index: usize,
    follows: Vec<String>,
    is_skipped: bool,
    /// Where its keys are, if it has any.
    keys: Option<Store>,
    shared: Arc<Shared>,
}

impl Shared {
    pub(super) fn new(stopper: Stopper) -> Self {
        let board = Mutex::default();
        Self { stopper, board }
    }

    /// Makes the `@reboot` sections due, the first time.
    pub(super) fn start(&self, sections: &[Section], needs_tick: bool) {
        let due = (sections.iter()).filter(|section| section.at_start && section.spec.enabled);
        let names = || due.map(|section| section.spec.name.clone()).collect();
        let mut board = self.board();
        board.unstarted.get_or_insert_with(names);
        board.needs_tick = needs_tick;
    }

    fn board(&self) -> MutexGuard<'_, Board> {
        self.board.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Member {
    pub(super) fn new(
        config: &Arc<Config>,
        index: usize,
        shared: &Arc<Shared>,
        keys: Option<&Store>,
        skipped: &HashSet<&str>,
    ) -> Self {
        let sections = &config.bundle.sections;
        let follows = sections[index].predecessors();
        Self {
            config: Arc::clone(config),
            index,
            follows: follows
                .map(|other| sections[other].spec.name.clone())
                .collect(),
            is_skipped: skipped.contains(&*sections[index].spec.name),
            keys: sections[index].keys.main().and(keys).cloned(),
            shared: Arc::clone(shared),
        }
    }

    /// What its last turn came to.
    pub(super) fn latest(&self) -> Option<(&Section, Arc<(Outcome, Known)>)> {
        let latest = Arc::clone(self.shared.board().latest.get(self.name())?);
        Some((self.section(), latest))
    }

    /// Since when and why it has no turn that could turn it red. A run may last for a day, or past
    /// its timeout when nobody reads its output; and so may those that it waits for.
    pub(super) fn stall(&self) -> Option<(Timestamp, &'static str)> {
        let board = self.shared.board();
        match board.runs.get(self.name()) {
            Some(run) => {
                (run.until() < Timestamp::now()).then_some((run.since(), "its run has not ended"))
            }
            None => Some((*board.starved.get(self.name())?, STARVED)),
        }
    }

    /// Notes whether it is due and waiting for a turn, in the store too, so that `status` can tell.
    pub(super) fn survey(&self, session: &Session) -> Result<(), Error> {
        let (now, bundle, state) = (session.clock().now(), &self.config.bundle, session.state());
        let had_turn = |(_, latest): (_, Arc<(_, Known)>)| {
            timestamp::age(latest.1.plan.now(), now) < bundle.period
        };
        if self.latest().is_some_and(had_turn)
            || state
                .record(self.name())
                .and_then(Record::running)
                .is_some()
        {
            return Ok(());
        }
        let plan = state.plan_only(self.spec(), &runner::Tick::at(now, bundle.period))?;
        let note = state.note(self.name())?.unwrap_or_default();
        drop(state);
        let known = Known::new(plan, note, Published::default());
        let is_due = self.is_unstarted()
            || known.plan.waiting_since.is_some()
            || bundle.pace(self.index).judge(&known, now).due.is_some();
        let waits = is_due && self.spec().enabled && !self.is_skipped && known.plan.pause.is_none();
        let mut note = known.note;
        if waits != note.unserved_since.is_some() {
            note.unserved_since = waits.then_some(now);
            session.save_note(self.name(), &note);
        }
        let starved = &mut self.shared.board().starved;
        match note.starved_since(now) {
            Some(since) => starved.insert(self.name().to_owned(), since),
            None => starved.remove(self.name()),
        };
        Ok(())
    }

    /// Whether it is `@reboot`, and has yet to run.
    fn is_unstarted(&self) -> bool {
        let board = self.shared.board();
        self.section().at_start && (board.unstarted.iter()).any(|names| names.contains(self.name()))
    }

    fn longest_run(&self) -> Duration {
        let around = headroom(self.config.store_timeout).saturating_add(self.config.kill_grace);
        match self.section().timeout() {
            Some(timeout) => timeout.saturating_add(around),
            None if self.section().at_start => duration::MAX,
            None => duration::DAY,
        }
    }

    pub(super) fn section(&self) -> &Section {
        &self.config.bundle.sections[self.index]
    }

    fn name(&self) -> &str {
        &self.spec().name
    }

    fn runner(&self) -> Runner<'_> {
        Runner::for_one_run(&self.config, self.shared.stopper.clone())
    }

    /// The dependency that stands in its way, by what each last came to.
    fn blocker(&self) -> Option<Reason> {
        let (board, mut unmet) = (self.shared.board(), Vec::new());
        for &dependency in &self.section().depends_on {
            let name = &self.config.bundle.sections[dependency].spec.name;
            let Some((outcome, _)) = board.latest.get(name).map(Arc::as_ref) else {
                return Some(Reason::Blocked {
                    dependency: name.clone(),
                    status: Status::Due,
                    by_pause: false,
                });
            };
            unmet.push((&**name, outcome, false));
        }
        plan::blocker(unmet)
    }

    async fn known(&self, session: &Session, plan: Plan) -> Known {
        let read = async {
            let published = match &self.keys {
                Some(store) => state::published(store, &self.section().keys).await?,
                None => Published::default(),
            };
            let note = session.state().note(self.name())?;
            Ok::<(Note, _), Error>((note.unwrap_or_default(), published))
        };
        let (read, unfit) = match read.await {
            Ok(read) => {
                let command = &self.config.commands[self.index];
                (
                    read,
                    command.unmet_env().or_else(|| command.unmet_env_at_turn()),
                )
            }
            Err(error) => {
                let note = session.state().note(self.name()).unwrap_or_default();
                let read = (note.unwrap_or_default(), Published::default());
                (read, Some(error.to_string()))
            }
        };
        let mut known = Known::new(plan, read.0, read.1);
        let needs_tick = self.shared.board().needs_tick;
        let is_blind = needs_tick && !self.config.has_tick && self.section().is_scheduled();
        match unfit.or_else(|| is_blind.then(|| NO_MEMORY.to_owned())) {
            _ if known.part != Part::WhenDue => {}
            _ if self.is_skipped => known.part = Part::LeftOut(LeftOut::Skip),
            Some(why) => known.part = Part::Unfit(why),
            None if self.is_unstarted() => known.part = Part::Forced,
            None => {}
        }
        known
    }

    /// Runs `tick`, which has this section alone, to its end. Returns when it was last judged.
    async fn carry_out(
        &self,
        tick: &mut Tick<'_>,
        session: &Session,
        runs: &mut Vec<(Ending, Run)>,
        mut now: Timestamp,
    ) -> Timestamp {
        let (name, elapsed) = (self.name(), Duration::ZERO);
        while let Some(Step::Start(mut start)) = tick.next(Moment { now, elapsed }) {
            let deadline = timestamp::add(now, self.longest_run());
            (self.shared.board().runs).insert(name.to_owned(), Window::new(now, deadline));
            let runner = self.runner();
            // Boxed, since a run is large and most turns make none.
            let result =
                Box::pin(run_section(&runner, session, None, self.index, &mut start)).await;
            let mut board = self.shared.board();
            board.runs.remove(name);
            if let Ok(run) = &result {
                announce(run.how.status().line(), name, run);
                runs.push((run.ending(), run.clone()));
                if !run.how.end().is_free() {
                    board.unstarted.as_mut().map(|names| names.remove(name));
                }
            }
            now = session.clock().now();
            tick.finish(*start, result, now);
            session.save_note(name, &tick.known[0].note);
        }
        now
    }

    /// Keeps what a turn came to, and tells of it if that is news.
    fn keep(&self, outcome: Outcome, known: Known, earlier: Option<Outcome>) {
        let (status, before) = (outcome.status(), earlier.as_ref().map(Outcome::status));
        if outcome.run().is_none() && status != Status::Skipped && Some(status) != before {
            announce(status.line(), self.name(), &outcome.reason);
        }
        let outcome = match earlier {
            Some(earlier) if earlier.stands_for(&outcome) => earlier,
            // No later run could mend its failure.
            Some(earlier)
                if self.section().at_start
                    && status == Status::Skipped
                    && earlier.run().is_some() =>
            {
                earlier
            }
            _ => outcome,
        };
        (self.shared.board().latest).insert(self.name().to_owned(), Arc::new((outcome, known)));
    }
}

impl Recurring for Member {
    fn follows(&self) -> &[String] {
        &self.follows
    }

    fn replaces(&self, old: &Self) -> bool {
        let [new, old] = [self, old].map(|member| {
            let Command { program, setup, .. } = &member.config.commands[member.index];
            (program, &setup.cwd, &setup.variables, &setup.user)
        });
        new == old
    }

    async fn take(mut turn: Turn<Self>, session: &Session) -> (Turn<Self>, Again) {
        let member = Arc::clone(&turn.job);
        let pace = member.config.bundle.pace(member.index);
        member.shared.board().starved.remove(member.name());
        let known = member.known(session, turn.plan.clone()).await;
        let (stored, now) = (known.note.clone(), session.clock().now());
        let earlier = member.latest().map(|(_, latest)| latest.0.clone());
        let rest = pace.rest(&known, now);
        // What failed before this watch began is tried at once, as a tick would.
        let held = match (rest, &earlier) {
            (Some(Rest::AfterFailure(end)), Some(earlier)) => {
                let has_failed = earlier.run().is_some() && earlier.status() != Status::Ran;
                if has_failed && known.plan.pause.is_none() && known.part == Part::WhenDue {
                    let (at, is_blocked) = (Some(end), false);
                    return (turn, Again { at, is_blocked });
                }
                Some(Reason::Held(Obstacle::Backoff(timestamp::age(now, end))))
            }
            _ => None,
        };
        let alone = pace.alone(rest);
        let mut tick = Tick::new(&alone, vec![known]);
        tick.held = held.or_else(|| member.blocker());
        let now = member
            .carry_out(&mut tick, session, &mut turn.runs, now)
            .await;
        let (Some(mut known), Some(outcome)) = (tick.known.pop(), tick.outcomes.pop().flatten())
        else {
            return (turn, Again::default());
        };
        session.save(&mut known.plan);
        if known.note != stored {
            session.save_note(member.name(), &known.note);
        }
        let again = Again {
            at: pace.waking(&known, &outcome, now),
            is_blocked: outcome.status() == Status::Blocked,
        };
        turn.plan.clone_from(&known.plan);
        member.keep(outcome, known, earlier);
        (turn, again)
    }
}

impl Job for Member {
    type Detail = Run;

    fn spec(&self) -> &Arc<Spec> {
        &self.section().spec
    }

    /// A run of a `retry` or `backfill`.
    async fn run(&self, started: &Started) -> (Ending, Run) {
        let unmet = self.config.commands[self.index].unmet_env();
        if let Some(why) = unmet.or_else(|| Some(self.blocker()?.to_string())) {
            let run = Run::silent(Exited::NeverStarted(why), Duration::ZERO);
            return (run.ending(), run);
        }
        let detail = format_args!("it was asked for {}", started.attempt.slot());
        announce(Tone::Active.line("start"), self.name(), detail);
        let (ending, run) = self.runner().job(self.index).run(started).await;
        announce(run.how.status().line(), self.name(), &run);
        (ending, run)
    }
}
