//! The tick as the scheduler's work: starting runs, storing notes, telling the operator.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use timewindow::duration::format;
use timewindow_cli::Seat;
use timewindow_output::console::{self, Line, Tone};
use timewindow_runner::scheduler::{Work, drive};
use timewindow_runner::{Job, Obstacle, Session};

use crate::job::Runner;
use crate::plan::{Known, Moment, Note, Part, Run, Start, Step, Tick};
use crate::report::{announce, words};

/// Runs `tick` to its end. In a `seat` it stores only its runs, and leaves the rest to the caller.
pub(super) async fn carry_out<'a>(
    runner: &Runner<'_>,
    session: &Session,
    seat: Option<&Seat<'_>>,
    tick: Tick<'a>,
) -> Tick<'a> {
    let mut work = Sections {
        runner,
        session,
        seat,
        stored: tick.known.iter().map(|known| known.note.clone()).collect(),
        tick,
        running_since: BTreeMap::new(),
    };
    drive(&mut work, session.clock(), session.stop()).await;
    console::progress("");
    work.tick
}

struct Sections<'r, 'a> {
    runner: &'r Runner<'r>,
    session: &'r Session,
    seat: Option<&'r Seat<'r>>,
    tick: Tick<'a>,
    /// Each section's note as the store has it, so that a fresh one costs no write.
    stored: Vec<Note>,
    running_since: BTreeMap<usize, Duration>,
}

impl<'r, 'a> Work for Sections<'r, 'a> {
    type Done = (Box<Start>, Result<Run, Obstacle>);

    fn limit(&self) -> usize {
        self.runner.concurrency()
    }

    fn next(&mut self, now: Timestamp) -> Option<impl Future<Output = Self::Done> + use<'r, 'a>> {
        let (runner, session, seat) = (self.runner, self.session, self.seat);
        let mut start = loop {
            let section = self.tick.upcoming()?;
            if let part @ Part::WhenDue = &mut self.tick.known[section].part
                && let Some(why) = runner.config.commands[section].unmet_env_at_turn()
            {
                *part = Part::Unfit(why);
            }
            let elapsed = runner.clock.elapsed();
            match self.tick.next(Moment { now, elapsed })? {
                Step::Start(start) => break start,
                Step::Settled(section) => {
                    self.save(section);
                    self.announce_outcome(section);
                }
            }
        };
        self.running_since
            .insert(start.section, runner.clock.elapsed());
        self.stored[start.section].clone_from(&start.note);
        Some(async move {
            let result = run_section(runner, session, seat, start.section, &mut start).await;
            (start, result)
        })
    }

    fn finish(&mut self, (start, result): Self::Done, now: Timestamp) {
        let (section, name) = (start.section, start.plan.spec().name.clone());
        self.running_since.remove(&section);
        if let Ok(run) = &result {
            announce(run.how.status().line(), &name, run);
        }
        let was_held = result.is_err();
        self.tick.finish(*start, result, now);
        self.save(section);
        if was_held {
            self.announce_outcome(section);
        }
    }

    /// Never completes. It keeps a line on the terminal that says who is running.
    async fn changed(&mut self) {
        while console::shows_progress() {
            console::progress(self.progress());
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
        std::future::pending().await
    }
}

/// Makes the start durable, and only then runs the command.
pub(crate) async fn run_section(
    runner: &Runner<'_>,
    session: &Session,
    seat: Option<&Seat<'_>>,
    section: usize,
    start: &mut Start,
) -> Result<Run, Obstacle> {
    let (job, bundle) = (runner.job(section), &runner.config.bundle);
    let fits = || bundle.admit(section, runner.clock.elapsed(), start.is_vouched_for);
    let admits = || seat.map_or(Ok(()), Seat::admits).and_then(|()| fits());
    let begin = async |session: &Session| {
        session.save_note(&job.spec().name, &start.note);
        session.begin(&mut start.plan, start.attempt, admits).await
    };
    let started = write(session, seat, begin).await?;
    let timeout = words::timeout(&bundle.sections[section]);
    let detail = format_args!("{}; timeout {timeout}", start.due);
    announce(Tone::Active.line("start"), &job.spec().name, detail);
    let (ending, run) = job.run(&started).await;
    let end = async |session: &Session| session.end(&mut start.plan, started, ending);
    write(session, seat, end).await;
    Ok(run)
}

async fn write<T>(
    session: &Session,
    seat: Option<&Seat<'_>>,
    work: impl AsyncFnOnce(&Session) -> T,
) -> T {
    match seat {
        Some(seat) => Box::pin(seat.visit(work)).await,
        None => work(session).await,
    }
}

impl Sections<'_, '_> {
    fn save(&mut self, section: usize) {
        if self.seat.is_some() {
            return;
        }
        let Known { plan, note, .. } = &mut self.tick.known[section];
        self.session.save(plan);
        if *note != self.stored[section] {
            self.session.save_note(&plan.spec().name, note);
            self.stored[section].clone_from(note);
        }
    }

    fn announce_outcome(&self, section: usize) {
        if let Some(outcome) = &self.tick.outcomes[section] {
            let name = &self.tick.known[section].plan.spec().name;
            announce(outcome.status().line(), name, &outcome.reason);
        }
    }

    fn progress(&self) -> Line {
        const SHOWN: usize = 8;
        let seconds = |duration: Duration| format(Duration::from_secs(duration.as_secs()));
        let (bundle, elapsed) = (&self.runner.config.bundle, self.runner.clock.elapsed());
        let mut line = Line::default();
        for (&section, &since) in self.running_since.iter().take(SHOWN) {
            let (section, ran) = (&bundle.sections[section], elapsed.saturating_sub(since));
            let limit = (section.timeout()).map(|timeout| format!(" of {}", format(timeout)));
            line = line
                .with(Tone::Active, format_args!("▶ {}", section.spec.name))
                .plain(format_args!(
                    " {}{}  ",
                    seconds(ran),
                    limit.unwrap_or_default()
                ));
        }
        let left = bundle
            .budget
            .map(|budget| seconds(budget.remaining(elapsed)) + " of the budget left");
        line.with(Tone::Dim, left.unwrap_or_default())
    }
}
