//! Ticks on a store: what is durable when, what each knows of the last, and what operators see.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::FutureExt;
use timewindow::Budget;
use timewindow_runner::scheduler::{self, Limits};
use timewindow_runner::store::{Acquired, Error, Query, Records, Store};
use timewindow_runner::{
    CatchUp, End, Event, Health, Job, Migrated, Obstacle, Opened, Options, Outcome, Record,
    Request, Session, Tick,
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
        let turn = rig.tick_in(&session, &[&job]).await.remove(0);
        assert_eq!(job.slots().len(), usize::from(runs_unrecorded));
        assert_eq!(
            matches!(turn.obstacle, Some(Obstacle::Store(_))),
            !runs_unrecorded
        );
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
async fn a_renamed_job_is_in_doubt_back_to_what_the_old_one_owed() {
    let (rig, old, new) = (
        Rig::new(),
        Probe::new("old", DAILY),
        Probe::new("new", DAILY),
    );
    old.will(&[End::Refused]);
    assert!(!rig.tick("09:01", &[&old]).await);
    assert!(!rig.tick("12:00", &[&new]).await);
    assert_eq!(
        rig.history("old").await,
        [(Outcome::Failed, 0), (Outcome::Skipped, 1)]
    );
    assert_eq!(rig.history("new").await, [(Outcome::Uncertain, 1)]);
    assert!(new.slots().is_empty() && rig.tick("12:05", &[&new]).await);

    let view = rig.view("12:05", &new).await;
    assert_eq!(
        (view.health, view.lost, view.lost_slot),
        (Health::Lost, 1, Some(at("09:00")))
    );
    read(&rig.memory)
        .await
        .dismiss(&store(&rig.memory), "new", rig.clock.now())
        .await
        .unwrap();
    assert_eq!(rig.view("12:05", &new).await.health, Health::Ok);
    rig.tick("12:10", &[&new]).await;
    assert_eq!(
        rig.history("new").await,
        [(Outcome::Uncertain, 1), (Outcome::Dismissed, 0)]
    );
}

#[tokio::test(start_paused = true)]
async fn another_target_is_in_doubt_back_to_what_the_first_owed() {
    for (first, last, doubted) in [
        ("08:50", None, 1),
        ("09:01", Some(End::Refused), 1),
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
async fn health_goes_from_new_to_ok_due_overdue_failing_and_stalled() {
    let (rig, job) = (Rig::new(), Probe::new("a", "0 9 5 * *"));
    assert!(!read(&rig.memory).await.remembers());
    assert_eq!(rig.view("08:00", &job).await.health, Health::New);
    rig.tick("08:00", &[&job]).await;
    for (time, health) in [
        ("08:59", Health::Ok),
        ("09:05", Health::Due),
        ("09:05:01", Health::Overdue),
        ("07T09:00", Health::Overdue),
    ] {
        assert_eq!(rig.view(time, &job).await.health, health, "{time}");
    }
    job.will(&[End::Postponed, End::Refused]);
    rig.tick("09:01", &[&job]).await;
    for (time, health) in [
        ("06T08:59:59", Health::Overdue),
        ("06T09:00", Health::Stalled),
    ] {
        assert_eq!(rig.view(time, &job).await.health, health, "{time}");
    }
    rig.tick("09:02", &[&job]).await;
    let view = rig.view("09:03", &job).await;
    assert_eq!(
        (view.health, view.failures, view.last_error.unwrap().at),
        (Health::Failing, 1, at("09:02"))
    );
    assert!(Health::Overdue.is_red() && !Health::Paused.is_red());
    let off = Probe::with("a", DAILY, |spec| spec.enabled = false);
    assert_eq!(rig.view("09:03", &off).await.health, Health::Disabled);
}

#[tokio::test(start_paused = true)]
async fn history_is_filtered_newest_first_and_observers_hear_of_each_run() {
    let (rig, a, b) = (
        Rig::new(),
        Probe::new("a", "@hourly"),
        Probe::new("b", "@hourly"),
    );
    a.will(&[End::Failed]);
    rig.tick("08:01", &[&a, &b]).await;
    let (mut session, heard) = (rig.open("09:01").await, Arc::new(Mutex::new(Vec::new())));
    let log = Arc::clone(&heard);
    session.observe(move |event| {
        if let Event::Started { job: "a", run } | Event::Recorded { job: "a", run } = event {
            log.lock().unwrap().push(run.outcome);
        }
    });
    rig.tick_in(&session, &[&a, &b]).await;
    session.close().await;
    assert_eq!(*heard.lock().unwrap(), [Outcome::Running, Outcome::Ok]);
    rig.pause(Some("b"), "09:30", None).await;
    rig.tick("10:01", &[&a, &b]).await;

    let all = Query {
        limit: 100,
        ..Query::default()
    };
    let only = |job: &str| Query {
        jobs: vec![job.to_owned()],
        ..all.clone()
    };
    for (query, ids) in [
        (only("b"), &[3, 2, 1][..]),
        (
            Query {
                limit: 2,
                ..only("b")
            },
            &[3, 2],
        ),
        (
            Query {
                failed: true,
                ..all.clone()
            },
            &[1],
        ),
        (
            Query {
                since: Some(at("10:01")),
                ..all.clone()
            },
            &[3, 3],
        ),
        (
            Query {
                since: Some(at("10:02")),
                ..all.clone()
            },
            &[],
        ),
        (
            Query {
                until: Some(at("09:01")),
                ..only("b")
            },
            &[2, 1],
        ),
    ] {
        let rows = read(&rig.memory)
            .await
            .history(&store(&rig.memory), &query)
            .await
            .unwrap();
        assert!(
            rows.iter().map(|(_, run)| &run.id).eq(ids),
            "{query:?}: {rows:?}"
        );
    }
    Request::withdraw(&store(&rig.memory), "a").await.unwrap();
}
