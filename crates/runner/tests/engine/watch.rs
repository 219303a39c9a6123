//! A watch, on a clock that the test moves.

use std::sync::Arc;
use std::time::Duration;

use timewindow_runner::scheduler::{Recurring, Turn, Watch, Watcher};
use timewindow_runner::{CatchUp, End, Health, Job, Outcome, Request, Session, Tick, Verdict};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::{Instant, timeout};

use crate::faulty::{Fault, Faulty};
use crate::rig::{PERIOD, Probe, Rig, at, read, store};

struct Owner<J> {
    reloads: UnboundedReceiver<Watch<J>>,
    until: Option<Instant>,
    turns: usize,
}

impl Recurring for Probe {
    fn follows(&self) -> &[String] {
        &self.follows
    }
}

impl<J: Job> Watcher<J> for Owner<J> {
    fn ended(&mut self, _: Turn<J>) {
        self.turns += 1;
    }

    async fn reloaded(&mut self) -> Watch<J> {
        self.reloads.recv().await.unwrap()
    }

    fn until(&self) -> Option<Instant> {
        self.until
    }
}

pub(crate) fn watch<J>(jobs: &[&Arc<J>]) -> Watch<J> {
    Watch {
        jobs: jobs.iter().copied().cloned().collect(),
        period: PERIOD,
        concurrency: 2,
    }
}

/// Watches `jobs` from 08:30 for as long as `test` takes.
pub(crate) async fn watching<J: Recurring>(
    rig: &Rig,
    jobs: &[&Arc<J>],
    test: impl AsyncFnOnce(&UnboundedSender<Watch<J>>),
) {
    let (session, (reload, reloads)) = (rig.open("08:30").await, unbounded_channel());
    let (first, until) = (Tick::at(at("08:30"), PERIOD), None);
    let mut owner = Owner {
        reloads,
        until,
        turns: 0,
    };
    let test = async {
        settle().await;
        test(&reload).await;
        session.stop().drain();
    };
    tokio::join!(watch(jobs).run(&session, &first, &mut owner), test)
        .0
        .unwrap();
    assert_eq!(session.close().await, []);
}

/// Watches `jobs` from 08:30 until the watch ends by itself, with its time up after `span`.
/// Returns how many turns they had.
async fn watching_for(
    session: &Session,
    jobs: &[&Arc<Probe>],
    span: Duration,
    test: impl Future<Output = ()>,
) -> usize {
    let (_reload, reloads) = unbounded_channel();
    let (first, until) = (Tick::at(at("08:30"), PERIOD), Some(Instant::now() + span));
    let mut owner = Owner {
        reloads,
        until,
        turns: 0,
    };
    let both = async { tokio::join!(watch(jobs).run(session, &first, &mut owner), test) };
    timeout(Duration::from_hours(1), both)
        .await
        .unwrap()
        .0
        .unwrap();
    owner.turns
}

/// Tokio's time is paused, so this returns once all else is idle, and a lease has been renewed.
pub(crate) async fn settle() {
    tokio::time::sleep(Duration::from_secs(20)).await;
}

pub(crate) async fn set(rig: &Rig, time: &str) {
    rig.clock.set(at(time));
    settle().await;
}

#[tokio::test(start_paused = true)]
async fn each_slot_runs_on_time_and_once_whatever_the_clock_or_another_job_does() {
    let (rig, job, hung) = (
        Rig::new(),
        Probe::new("a", "@hourly"),
        Probe::new("b", "@hourly"),
    );
    hung.hang();
    watching(&rig, &[&job, &hung], async |_| {
        for (time, slot) in [
            ("08:59:59.999", None),
            ("09:00", Some("09:00")),
            ("08:40", None),
            ("09:00", None),
            ("15:30", Some("15:00")),
            ("09:10", None),
            ("10:00", Some("10:00")),
        ] {
            set(&rig, time).await;
            assert_eq!(job.slots(), slot.map(at).as_slice(), "{time}");
        }
        assert_eq!(hung.slots(), [at("09:00")]);
        hung.gate.add_permits(9);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_failure_is_tried_again_after_its_backoff_and_a_refusal_after_a_period() {
    let (rig, job) = (Rig::new(), Probe::new("a", "@hourly"));
    job.will(&[End::Failed, End::Refused]);
    watching(&rig, &[&job], async |_| {
        for (time, runs) in [
            ("09:00", 1),
            ("09:00:29", 0),
            ("09:00:30", 1),
            ("09:05:29", 0),
            ("09:05:30", 1),
            ("09:59", 0),
        ] {
            set(&rig, time).await;
            assert_eq!(job.slots().len(), runs, "{time}");
        }
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_reload_takes_effect_at_once_and_no_job_overlaps_itself() {
    let (rig, slow, gone) = (
        Rig::new(),
        Probe::new("a", "@hourly"),
        Probe::new("b", "@hourly"),
    );
    let (edited, added) = (
        Probe::new("a", "*/10 * * * *"),
        Probe::new("c", "8,10 9 * * *"),
    );
    slow.hang();
    watching(&rig, &[&slow, &gone], async |reload| {
        set(&rig, "09:00").await;
        set(&rig, "09:09").await;
        reload.send(watch(&[&edited, &added])).unwrap();
        settle().await;
        set(&rig, "09:10").await;
        assert_eq!((edited.slots(), added.slots()), (vec![], vec![at("09:10")]));
        slow.gate.add_permits(1);
        settle().await;
        assert_eq!(edited.slots(), [at("09:10")]);
        set(&rig, "10:00").await;
        assert_eq!(
            (slow.slots(), gone.slots()),
            (vec![at("09:00")], vec![at("09:00")])
        );
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_watch_obeys_a_pause_and_serves_a_retry() {
    let (rig, job) = (Rig::new(), Probe::new("a", "0 9 * * *"));
    let store = store(&rig.memory);
    job.will(&[End::Failed, End::Failed]);
    watching(&rig, &[&job], async |_| {
        set(&rig, "09:00").await;
        for (asked, done, health) in [
            ("09:10", false, Health::Failing),
            ("09:20", true, Health::Ok),
        ] {
            rig.clock.set(at(asked));
            Request::Retry.send(&store, "a", at(asked)).await.unwrap();
            assert_eq!(read(&rig.memory).await.served("a", at(asked)), None);
            settle().await;
            assert_eq!(
                read(&rig.memory)
                    .await
                    .served("a", at(asked))
                    .map(|served| served.verdict == Some(Verdict::Done)),
                Some(done)
            );
            assert_eq!(rig.view(asked, &job).await.health, health);
        }
        assert_eq!(job.slots(), [at("09:00"); 3]);

        // Neither of these is known to the watch when the slot comes.
        rig.pause(Some("a"), "06T08:59", None).await;
        set(&rig, "06T09:00").await;
        set(&rig, "07T09:00").await;
        rig.pause(Some("a"), "08T08:59", Some("08T08:59")).await;
        set(&rig, "08T09:00").await;
        assert_eq!(job.slots(), [at("08T09:00")]);
    })
    .await;
    assert_eq!(
        rig.history("a").await[3..],
        [(Outcome::Paused, 2), (Outcome::Ok, 1)]
    );
}

fn small_hours() -> Request {
    Request::Backfill {
        window: timewindow::Window::new(at("01:00"), at("05:00")),
        again: false,
        name: String::new(),
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_from_before_a_watch_must_be_made_again() {
    let (rig, job) = (Rig::new(), Probe::new("a", "@hourly"));
    let store = store(&rig.memory);
    small_hours().send(&store, "a", at("08:00")).await.unwrap();
    watching(&rig, &[&job], async |_| {
        assert_eq!(job.slots(), []);
        let state = read(&rig.memory).await;
        let served = state.served("a", at("08:00")).unwrap();
        assert_eq!(served.verdict, Some(Verdict::Dropped));
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_backfill_gives_way_to_a_firing_that_cannot_wait() {
    for (catch_up, time, second) in [
        (CatchUp::None, "09:00", "09:00"),
        (CatchUp::None, "08:59:59", "03:00"),
        (CatchUp::Once, "09:00", "03:00"),
    ] {
        let rig = Rig::new();
        let job = Probe::with("a", "@hourly", |spec| spec.catch_up = catch_up);
        let store = store(&rig.memory);
        job.hang();
        watching(&rig, &[&job], async |_| {
            small_hours().send(&store, "a", at("08:30")).await.unwrap();
            settle().await;
            set(&rig, time).await;
            job.gate.add_permits(9);
            settle().await;
            assert_eq!(job.slots()[..2], ["02:00", second].map(at));
        })
        .await;
    }
}

#[tokio::test(start_paused = true)]
async fn what_a_failing_store_held_back_is_tried_again_within_seconds() {
    for (period, before, retried) in [
        (PERIOD, "08:31:04", "08:31:05"),
        (Duration::from_secs(4), "08:31:01", "08:31:02"),
    ] {
        let (rig, job) = (Rig::new(), Probe::new("a", "31 8 * * *"));
        let (store, _) = Faulty::store(&rig.memory, &[Fault::Refuse]);
        rig.tick("08:30", &[&job]).await;
        let session = rig.open_on(&store, "08:31").await;
        let first = Tick::at(at("08:31"), PERIOD);
        let (_reload, reloads) = unbounded_channel();
        let mut owner = Owner {
            reloads,
            until: None,
            turns: 0,
        };
        let test = async {
            settle().await;
            for (time, runs) in [(before, 0), (retried, 1)] {
                set(&rig, time).await;
                assert_eq!(job.slots().len(), runs);
            }
            session.stop().drain();
        };
        let watch = Watch {
            period,
            ..watch(&[&job])
        };
        _ = tokio::join!(watch.run(&session, &first, &mut owner), test);
    }
}

#[tokio::test(start_paused = true)]
async fn a_watch_starts_no_more_of_a_request_that_is_withdrawn() {
    let (rig, job, request) = (Rig::new(), Probe::new("a", "@hourly"), small_hours());
    let (store, asked) = (store(&rig.memory), at("08:40"));
    job.hang();
    watching(&rig, &[&job], async |_| {
        set(&rig, "08:40").await;
        request.send(&store, "a", asked).await.unwrap();
        settle().await;
        Request::withdraw(&store, "a").await.unwrap();
        job.gate.add_permits(9);
        settle().await;
        assert_eq!(job.slots(), [at("02:00")]);
        let served = read(&rig.memory).await.served("a", asked).cloned().unwrap();
        assert_eq!((served.runs, served.verdict), (1, Some(Verdict::Dropped)));
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_job_that_is_renamed_in_a_run_waits_for_that_run_and_keeps_its_record() {
    let (rig, old) = (Rig::new(), Probe::new("old", "@hourly"));
    let new = Probe::with("new", "@hourly", |spec| spec.formerly = Some("old".into()));
    let (other, later) = (
        Probe::new("other", "@hourly"),
        Probe::new("later", "@hourly").after(&["new"]),
    );
    old.hang();
    watching(&rig, &[&old], async |reload| {
        for time in ["09:00", "09:10"] {
            set(&rig, time).await;
            reload.send(watch(&[&other, &new, &later])).unwrap();
            settle().await;
        }
        set(&rig, "10:00").await;
        set(&rig, "10:30").await;
        let runs = [&other, &new, &later].map(|job| job.slots().len());
        assert_eq!(runs, [1, 0, 0]);
        old.gate.add_permits(1);
        settle().await;
        assert_eq!(new.slots(), [at("10:00")]);
        assert_eq!(later.slots(), [at("10:00")]);
    })
    .await;
    let state = read(&rig.memory).await;
    assert_eq!(Vec::from_iter(state.jobs()), ["later", "new", "other"]);
}

#[tokio::test(start_paused = true)]
async fn a_job_that_is_removed_in_a_run_owes_nothing_for_its_absence() {
    let (rig, job) = (Rig::new(), Probe::new("a", "@hourly"));
    job.hang();
    watching(&rig, &[&job], async |reload| {
        set(&rig, "09:00").await;
        reload.send(watch(&[])).unwrap();
        settle().await;
        job.gate.add_permits(9);
        settle().await;
        set(&rig, "12:30").await;
        reload.send(watch(&[&job])).unwrap();
        settle().await;
        set(&rig, "13:00").await;
        assert_eq!(job.slots(), [at("09:00"), at("13:00")]);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn what_is_due_when_the_time_is_up_gets_its_turn_and_nothing_later_does() {
    let rig = Rig::new();
    let [a, b, queued] = ["a", "b", "c"].map(|name| Probe::new(name, "@hourly"));
    let late = Probe::new("d", "30 9 * * *");
    a.hang();
    b.hang();
    let (session, jobs) = (rig.open("08:30").await, [&a, &b, &queued, &late]);
    watching_for(&session, &jobs, Duration::from_secs(50), async {
        settle().await;
        set(&rig, "09:00").await;
        settle().await;
        assert_eq!(queued.slots(), []);
        set(&rig, "10:00").await;
        a.gate.add_permits(9);
        b.gate.add_permits(9);
    })
    .await;
    assert_eq!(jobs.map(|job| job.slots().len()), [1, 1, 1, 0]);
}

#[tokio::test(start_paused = true)]
async fn a_watch_with_no_time_still_catches_up() {
    let (rig, job) = (Rig::new(), Probe::new("a", "28 8 * * *"));
    let session = rig.open("08:30").await;
    watching_for(&session, &[&job], Duration::ZERO, async {}).await;
    assert_eq!(job.slots(), [at("08:28")]);
}

#[tokio::test(start_paused = true)]
async fn a_watch_that_is_stopping_gives_no_turn() {
    let (rig, job) = (Rig::new(), Probe::new("a", "28 8 * * *"));
    let session = rig.open("08:30").await;
    session.stop().drain();
    assert_eq!(watching_for(&session, &[&job], PERIOD, async {}).await, 0);
}

#[tokio::test(start_paused = true)]
async fn a_watch_ends_with_its_lease() {
    let (rig, job) = (Rig::new(), Probe::new("a", "@hourly"));
    let session = rig.open("08:30").await;
    watching_for(&session, &[&job], Duration::from_hours(2), async {
        settle().await;
        session.close().await;
        set(&rig, "09:00").await;
    })
    .await;
    assert_eq!(job.slots(), []);
}
