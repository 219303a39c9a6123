//! Ticks on a store: what is durable when, and what each knows of the last.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use timewindow::Budget;
use timewindow_runner::scheduler::{self, Limits};
use timewindow_runner::store::{Acquired, Error, Lookup, Published, Records, Store};
use timewindow_runner::{
    CatchUp, End, Health, Job, Migrated, Obstacle, Opened, Options, Outcome, Record, Session,
    Source, State, Stop, Tick,
};

use crate::faulty::{Fault, Faulty};
use crate::rig::{PERIOD, Probe, Rig, TIMEOUT, at, read, scope, store};

const DAILY: &str = "0 9 * * *";

#[tokio::test(start_paused = true)]
async fn a_tick_waits_up_to_five_seconds_for_an_hourly_or_slower_slot() {
    for (schedule, time, waits) in [
        (DAILY, "08:59:55", true),
        (DAILY, "08:59:54.999", false),
        ("0 * * * *", "08:59:58", true),
        ("0,59 9 * * *", "08:59:58", false),
    ] {
        let (rig, job) = (Rig::new(), Probe::new("a", schedule));
        let (session, jobs) = (rig.open(time).await, [&job]);
        let mut tick = Box::pin(rig.tick_in(&session, &jobs));
        assert_eq!(
            (&mut tick).now_or_never().is_none(),
            waits,
            "{schedule} at {time}"
        );
        assert!(job.slots().is_empty());
        if waits {
            rig.clock.set(at("09:00"));
            tick.await;
            assert_eq!(job.slots(), [at("09:00")]);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_run_that_kills_its_runner_is_interrupted_and_goes_last() {
    let (rig, killer, other) = (
        Rig::new(),
        Probe::new("a", "@hourly"),
        Probe::new("b", "@hourly"),
    );
    let jobs = [&killer, &other];
    rig.tick("08:30", &jobs).await;
    killer.hang();
    let session = rig.open("09:01").await;
    tokio::time::timeout(TIMEOUT, rig.tick_in(&session, &jobs))
        .await
        .unwrap_err();
    drop(session);
    assert_eq!(rig.history("a").await, [(Outcome::Running, 0)]);
    let view = rig.view("09:02", &killer).await;
    assert_eq!(
        (view.running_since, view.health, view.owed),
        (Some(at("09:01")), Health::Due, 1)
    );
    assert_eq!(view.recent, [Outcome::Running]);

    killer.gate.add_permits(1);
    let session = rig.open("09:10").await;
    let turns = rig.tick_in(&session, &jobs).await;
    session.close().await;
    assert!(
        turns
            .iter()
            .map(|turn| &turn.plan.spec().name)
            .eq(["b", "a"])
    );
    assert_eq!(
        rig.history("a").await,
        [(Outcome::Interrupted, 0), (Outcome::Ok, 1)]
    );
    assert_eq!(
        store(&rig.memory).output("a", 2).await.unwrap().as_deref(),
        Some("run 2")
    );
}

#[tokio::test(start_paused = true)]
async fn nothing_starts_unrecorded_unless_that_was_chosen() {
    for runs_unrecorded in [false, true] {
        let (rig, job) = (Rig::new(), Probe::new("a", DAILY));
        rig.clock.set(at("09:01"));
        let options = Options {
            runs_unrecorded,
            ..rig.options()
        };
        let (store, _) = Faulty::store(&rig.memory, &[Fault::Outage]);
        let Ok(Opened::Ours(session)) = Session::open(&store, &options, &|_, _| Ok(None)).await
        else {
            panic!()
        };
        assert!(!session.is_failing());
        let turn = rig.tick_in(&session, &[&job]).await.remove(0);
        assert!(session.is_failing());
        assert_eq!(job.slots().len(), usize::from(runs_unrecorded));
        assert_eq!(
            matches!(turn.obstacle, Some(Obstacle::Store(_))),
            !runs_unrecorded
        );
        assert!(session.flush().await.is_err());
        assert_eq!(session.close().await.len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_stop_or_the_budget_leaves_the_attempt_unused() {
    let (rig, job) = (Rig::new(), Probe::new("a", DAILY));
    let session = rig.open("09:01").await;
    session.stop().drain();
    assert_eq!(
        rig.tick_in(&session, &[&job]).await[0].obstacle,
        Some(Obstacle::Stopping)
    );
    session.close().await;

    for (limit, runs) in [(59, 0), (60, 1)] {
        let session = rig.open("09:02").await;
        let plans = session
            .plan(&[job.spec()], &Tick::at(at("09:02"), PERIOD))
            .await
            .unwrap();
        let budget = Some((
            Budget::new(Duration::from_secs(limit)),
            tokio::time::Instant::now(),
        ));
        let limits = Limits {
            concurrency: 1,
            budget,
        };
        scheduler::tick(&session, &[Arc::clone(&job)], plans, limits, |_, turn| {
            assert_eq!(turn.is_green(), runs == 1)
        })
        .await;
        session.close().await;
        assert_eq!(job.slots().len(), runs);
    }
}

#[tokio::test(start_paused = true)]
async fn a_pause_that_comes_during_a_tick_stops_the_next_run_and_it_stays_owed() {
    let (rig, job) = (Rig::new(), Probe::new("a", DAILY));
    let session = rig.open("09:01").await;
    rig.pause(None, "09:01", None).await;
    let turn = rig.tick_in(&session, &[&job]).await.remove(0);
    assert!(turn.is_green() && turn.obstacle == Some(Obstacle::Paused));
    session.close().await;
    assert_eq!(rig.view("12:00", &job).await.health, Health::Paused);

    // From a clock that is behind the first operator's.
    rig.pause(Some("a"), "09:00", Some("09:00")).await;
    assert!(rig.tick("12:00", &[&job]).await);
    assert_eq!(
        (job.slots(), rig.history("a").await),
        (vec![at("09:00")], vec![(Outcome::Ok, 1)])
    );
}

#[tokio::test(start_paused = true)]
async fn another_target_is_in_doubt_back_to_what_the_first_owed_or_lost() {
    for (first, last, doubted) in [
        ("08:50", None, 1),
        ("09:01", Some(End::Refused), 1),
        ("09:01", Some(End::Failed), 1),
        ("09:01", None, 0),
    ] {
        let (rig, job) = (Rig::new(), Probe::new("a", DAILY));
        job.will(last.as_slice());
        let mut uncertain = 0;
        for (target, time) in [("old", first), ("new", "09:03")] {
            let store = Store::with(rig.memory.backend(scope().variant(target)), TIMEOUT);
            let session = rig.open_on(&store, time).await;
            job.slots();
            uncertain = rig.tick_in(&session, &[&job]).await[0]
                .plan
                .tally()
                .uncertain;
            session.close().await;
        }
        assert_eq!((uncertain, job.slots()), (doubted, vec![]), "{first}");
    }
}

#[tokio::test(start_paused = true)]
async fn records_of_format_1_are_replaced_all_at_once_wherever_the_runner_dies() {
    let migrate = |key: &str, records: &Records| -> Result<_, Error> {
        Ok(records.get(key)?.map(|cursor| Migrated {
            name: key.to_owned(),
            record: Record::new(cursor),
            note: serde_json::value::to_raw_value(&7).ok(),
        }))
    };
    for fault in [Fault::DieBefore, Fault::DieAfter] {
        let (rig, job) = (
            Rig::new(),
            Probe::with("a", "@hourly", |spec| spec.catch_up = CatchUp::Each),
        );
        let Ok(Acquired::Won(lease)) = store(&rig.memory)
            .acquire(at("07:30"), None, Duration::ZERO)
            .await
        else {
            panic!()
        };
        lease.put("a", &at("07:30"));
        lease.release().await.unwrap();
        assert_eq!(read(&rig.memory).await.last_tick(), Some(at("07:30")));

        rig.clock.set(at("09:30"));
        let (dying, death) = Faulty::store(&rig.memory, &[fault]);
        let opened = Session::open(&dying, &rig.options(), &migrate).await;
        death.cancelled().await;
        drop(opened);
        let Ok(Opened::Ours(session)) =
            Session::open(&store(&rig.memory), &rig.options(), &migrate).await
        else {
            panic!()
        };
        rig.tick_in(&session, &[&job]).await;
        session.save_note("b", &8);
        session.close().await;
        assert_eq!(job.slots(), ["08:00", "09:00"].map(at));
        let state = read(&rig.memory).await;
        assert_eq!(
            ["a", "b", "c"].map(|job| state.note::<u8>(job).unwrap()),
            [Some(7), Some(8), None]
        );
        assert!(state.remembers() && state.note::<String>("a").is_err());
        assert_eq!(
            store(&rig.memory)
                .read(&[])
                .await
                .unwrap()
                .records
                .get::<String>("a"),
            Ok(None)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn another_target_counts_only_on_a_first_tick_and_if_its_clock_was_not_ahead() {
    let (rig, job) = (Rig::new(), Probe::new("a", DAILY));
    let on = |target| Store::with(rig.memory.backend(scope().variant(target)), TIMEOUT);
    for (target, time) in [("known", "08:00"), ("other", "10:00")] {
        let session = rig.open_on(&on(target), time).await;
        rig.tick_in(&session, &[]).await;
        session.close().await;
    }
    for (target, time, source) in [
        ("new", "10:00", Source::OtherTarget),
        ("new", "09:59", Source::Floor),
        ("known", "10:00", Source::PreviousTick),
    ] {
        let state = State::read(&on(target), &[], &|_, _| Ok(None)).await;
        let plans = state
            .unwrap()
            .plan(&[job.spec()], &Tick::at(at(time), PERIOD));
        assert_eq!(plans.unwrap()[0].source, source);
    }
}

#[tokio::test(start_paused = true)]
async fn the_last_tick_is_the_latest_that_judged_the_jobs_unless_its_clock_was_ahead() {
    let rig = Rig::new();
    rig.open("08:00").await.close().await;
    let state = read(&rig.memory).await;
    assert!(state.remembers() && state.last_tick().is_none());

    for (clock, as_if, last) in [
        ("09:00", "09:00", "09:00"),
        ("09:00", "08:30", "09:00"),
        ("08:59", "08:30", "08:30"),
    ] {
        let session = rig.open(clock).await;
        let tick = Tick {
            now: at(as_if),
            ..Tick::at(at(clock), PERIOD)
        };
        session.plan(&[], &tick).await.unwrap();
        session.close().await;
        assert_eq!(read(&rig.memory).await.last_tick(), Some(at(last)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_sign_of_life_is_durable_after_a_flush_if_there_is_a_store() {
    let rig = Rig::new();
    let sessions = [Session::unrecorded(&rig.options()), rig.open("09:00").await];
    rig.clock.set(at("09:30"));
    for (session, is_recorded) in sessions.iter().zip([false, true]) {
        session.beat(PERIOD);
        assert_eq!(session.is_recorded(), is_recorded);
        assert_eq!(session.flush().await, Ok(is_recorded));
    }
    let lookups = [Lookup::Exists("key".into())];
    let state = State::read(&store(&rig.memory), &lookups, &|_, _| Ok(None))
        .await
        .unwrap();
    assert_eq!([state.heartbeat, state.last_tick()], [Some(at("09:30")); 2]);
    assert_eq!(state.published, [Published::Missing]);
}

#[tokio::test(start_paused = true)]
async fn a_tick_runs_as_many_jobs_at_once_as_it_may() {
    let rig = Rig::new();
    let jobs = ["a", "b", "c"].map(|name| Probe::new(name, DAILY));
    jobs.iter().for_each(|job| job.hang());
    let (session, specs) = (
        rig.open("09:01").await,
        jobs.each_ref().map(|job| job.spec()),
    );
    let plans = session.plan(&specs, &Tick::at(at("09:01"), PERIOD)).await;
    let limits = Limits {
        concurrency: 2,
        budget: None,
    };
    let tick = scheduler::tick(&session, &jobs, plans.unwrap(), limits, |_, _| {});
    tokio::time::timeout(TIMEOUT, tick).await.unwrap_err();
    assert_eq!(jobs.map(|job| job.slots().len()), [1, 1, 0]);
}

#[tokio::test(start_paused = true)]
async fn a_run_is_told_the_slot_before_the_first_that_it_answers_for() {
    let (rig, job) = (Rig::new(), Probe::new("a", "@hourly"));
    rig.tick("06:30", &[&job]).await;
    let session = rig.open("09:01").await;
    let mut plan = session
        .plan_only(job.spec(), &Tick::at(at("09:01"), PERIOD))
        .unwrap();
    let attempt = plan.next_attempt().unwrap();
    let started = session.begin(&mut plan, attempt, || Ok(())).await.unwrap();
    assert_eq!(started.previous_slot(&job.spec().timetable), at("06:00"));
}

#[tokio::test(start_paused = true)]
async fn the_state_lacks_the_jobs_that_the_last_tick_did_not_have() {
    let (rig, [a, b]) = (Rig::new(), ["a", "b"].map(|name| Probe::new(name, DAILY)));
    assert!(!read(&rig.memory).await.lacks("a"));
    rig.tick("08:00", &[&a, &b]).await;
    rig.tick("08:05", &[&a]).await;
    let state = read(&rig.memory).await;
    assert!(state.has_timetable_of(a.spec()));
    assert!(!state.has_timetable_of(Probe::new("a", "@hourly").spec()));
    assert_eq!(
        ["a", "b", "c"].map(|job| state.lacks(job)),
        [false, true, true]
    );
}

#[test]
fn a_stop_reaches_its_children_and_not_its_parent() {
    let state = |stop: &Stop| [stop.draining(), stop.aborting()].map(|step| step.is_cancelled());
    let parent = Stop::default();
    let (first, second) = (parent.child(), parent.child());
    first.abort();
    assert_eq!([&first, &parent].map(state), [[true; 2], [false; 2]]);
    parent.drain();
    assert_eq!(state(&second), [true, false]);
    parent.abort();
    assert_eq!(state(&second), [true; 2]);
}
