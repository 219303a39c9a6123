//! Which of a watch's jobs wait for which, and when each is woken.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use timewindow_runner::scheduler::{Again, Agenda, Recurring, Turn, Work, drive};
use timewindow_runner::{CatchUp, Ending, Job, Session, Spec, Started, Stop};

use crate::rig::{Probe, Rig, at};
use crate::watch::{set, settle, watching};

async fn finish_a_run(job: &Probe) {
    job.gate.add_permits(1);
    settle().await;
}

#[tokio::test(start_paused = true)]
async fn a_job_waits_for_all_that_are_due_with_it_and_for_those_that_they_wait_for() {
    let (rig, first) = (Rig::new(), Probe::new("z", "@hourly"));
    let second = Probe::new("y", "@hourly").after(&["z"]);
    let quick = Probe::new("x", "@hourly");
    let last = Probe::new("a", "@hourly").after(&["x", "y", "absent"]);
    let apart = Probe::new("b", "10 * * * *").after(&["y"]);
    first.hang();
    second.hang();
    let jobs = [&first, &second, &quick, &last, &apart];
    let runs = || jobs.map(|job| job.slots().len());
    watching(&rig, &jobs, async |_| {
        set(&rig, "09:00").await;
        set(&rig, "09:10").await;
        assert_eq!(runs(), [1, 0, 1, 0, 0]);
        finish_a_run(&first).await;
        assert_eq!(runs(), [0, 1, 0, 0, 0]);
        finish_a_run(&second).await;
        assert_eq!(runs(), [0, 0, 0, 1, 1]);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_job_does_not_wait_for_one_that_is_idle_or_switched_off() {
    let (rig, idle) = (Rig::new(), Probe::new("a", "1 * * * *"));
    let off = Probe::with("b", "@hourly", |spec| {
        (spec.enabled, spec.delay) = (false, Duration::from_mins(5));
    });
    let job = Probe::new("c", "@hourly").after(&["a", "b"]);
    watching(&rig, &[&idle, &off, &job], async |_| {
        set(&rig, "09:00").await;
        assert_eq!(job.slots(), [at("09:00")]);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_job_waits_for_a_firing_that_is_held_back() {
    let rig = Rig::new();
    let first = Probe::with("a", "@hourly", |spec| spec.delay = Duration::from_mins(5));
    let job = Probe::new("b", "@hourly").after(&["a"]);
    watching(&rig, &[&first, &job], async |_| {
        set(&rig, "09:00").await;
        // That gives each job a turn, but the firing is still to come.
        rig.pause(Some("another"), "09:00", None).await;
        set(&rig, "09:04").await;
        assert_eq!(job.slots(), []);
        set(&rig, "09:05").await;
        assert_eq!([first.slots(), job.slots()], [[at("09:00")]; 2]);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn one_that_is_always_busy_starves_nobody_and_is_never_overtaken() {
    let each = |name| Probe::with(name, "@hourly", |spec| spec.catch_up = CatchUp::Each);
    let (rig, slow, job) = (Rig::new(), each("a"), each("b").after(&["a"]));
    slow.hang();
    watching(&rig, &[&slow, &job], async |_| {
        set(&rig, "09:00").await;
        for (time, slot) in [("10:10", "09:00"), ("11:10", "10:00")] {
            set(&rig, time).await;
            assert_eq!(job.slots(), []);
            finish_a_run(&slow).await;
            assert_eq!(job.slots(), [at(slot)]);
        }
        slow.gate.add_permits(9);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_clock_that_is_set_back_leaves_no_job_waiting() {
    let (rig, slow) = (Rig::new(), Probe::new("a", "@hourly"));
    let job = Probe::new("b", "*/10 * * * *").after(&["a"]);
    watching(&rig, &[&slow, &job], async |_| {
        slow.hang();
        set(&rig, "15:00").await;
        set(&rig, "09:05").await;
        job.slots();
        finish_a_run(&slow).await;
        assert_eq!(job.slots(), [at("09:00")]);
        set(&rig, "09:10").await;
        assert_eq!(job.slots(), [at("09:10")]);
    })
    .await;
}

/// Runs nothing, counts its turns, and says when it wants the next.
struct Asking {
    probe: Arc<Probe>,
    again: Cell<Again>,
    turns: Cell<u32>,
}

impl Job for Asking {
    type Detail = ();

    fn spec(&self) -> &Arc<Spec> {
        self.probe.spec()
    }

    async fn run(&self, started: &Started) -> (Ending, ()) {
        self.probe.run(started).await
    }
}

impl Recurring for Asking {
    fn follows(&self) -> &[String] {
        &self.probe.follows
    }

    async fn take(turn: Turn<Self>, _: &Session) -> (Turn<Self>, Again) {
        turn.job.turns.update(|turns| turns + 1);
        let again = turn.job.again.take();
        (turn, again)
    }
}

#[tokio::test(start_paused = true)]
async fn a_job_gets_the_turn_that_it_asks_for_and_so_does_one_that_it_had_blocked() {
    let rig = Rig::new();
    let jobs = [
        ("a", &[][..], Some(at("08:45")), false),
        ("blocked", &["a"], None, true),
        ("free", &["a"], None, false),
    ];
    let jobs = jobs.map(|(name, follows, at, is_blocked)| {
        Arc::from(Box::new(Asking {
            probe: Probe::new(name, "@yearly").after(follows),
            again: Cell::new(Again { at, is_blocked }),
            turns: Cell::new(0),
        }))
    });
    watching::<Asking>(&rig, &jobs.each_ref(), async |_| {
        for (time, turns) in [
            ("08:44", [1, 1, 1]),
            ("08:45", [1, 1, 0]),
            ("12:00", [0; 3]),
        ] {
            set(&rig, time).await;
            assert_eq!(jobs.each_ref().map(|job| job.turns.take()), turns, "{time}");
        }
    })
    .await;
}

#[test]
fn an_agenda_gives_those_that_are_due_oldest_first() {
    let mut agenda = Agenda::default();
    for (key, time) in [(1, "08:00"), (2, "09:00"), (3, "11:00"), (1, "10:00")] {
        agenda.set(key, Some(at(time)));
    }
    assert!(!agenda.read_clock(at("08:30")) && !agenda.read_clock(at("08:30")));
    assert_eq!(agenda.quiet(), at("08:30")..at("09:00"));
    assert_eq!(agenda.pop(), None);
    assert!(!agenda.read_clock(at("10:00")));
    assert_eq!(
        [1, 2, 3, 4].map(|key| agenda.is_due(&key)),
        [true, true, false, false]
    );
    assert_eq!([(); 3].map(|()| agenda.pop()), [Some(2), Some(1), None]);

    agenda.wake(2);
    agenda.wake(3);
    assert_eq!([agenda.pop(), agenda.pop()], [Some(3), None]);
    assert!(agenda.read_clock(at("09:59")));
    assert_eq!(agenda.quiet(), at("09:59")..Timestamp::MAX);
}

/// Tasks that are over at once.
#[derive(Default)]
struct Idle {
    started: u32,
    ended: u32,
}

impl Work for Idle {
    type Done = ();

    fn limit(&self) -> usize {
        usize::MAX
    }

    fn next(&mut self, _: Timestamp) -> Option<impl Future<Output = ()> + use<>> {
        assert_eq!(self.started, self.ended);
        (self.started < 100).then(|| {
            self.started += 1;
            async {}
        })
    }

    fn finish(&mut self, (): (), _: Timestamp) {
        self.ended += 1;
    }
}

#[tokio::test]
async fn tasks_with_nothing_to_wait_for_do_not_pile_up() {
    let mut idle = Idle::default();
    drive(&mut idle, &Rig::new().clock.clock(), &Stop::default()).await;
    assert_eq!(idle.ended, 100);
}
