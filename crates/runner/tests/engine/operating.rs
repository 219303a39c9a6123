//! What operators see of the jobs, and what they ask of them.

use std::sync::{Arc, Mutex};

use timewindow_runner::store::{Acquired, Entry, Query};
use timewindow_runner::{End, Event, Health, Outcome, Request, Run, Timetable};

use crate::rig::{Probe, Rig, TIMEOUT, at, read, store};

const DAILY: &str = "0 9 * * *";

async fn rows(rig: &Rig, limit: usize) -> Vec<(String, Run)> {
    let (state, store) = (read(&rig.memory).await, store(&rig.memory));
    let query = Query {
        limit,
        ..Query::default()
    };
    state.history(&store, &query).await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn health_goes_from_new_to_ok_due_overdue_failing_and_stalled() {
    let (rig, job) = (Rig::new(), Probe::new("a", "0 9 5 * *"));
    assert!(!read(&rig.memory).await.remembers());
    assert_eq!(rig.view("08:00", &job).await.health, Health::New);
    rig.tick("08:00", &[&job]).await;
    let view = rig.view("08:59", &job).await;
    assert_eq!((&*view.name, view.next), ("a", Some(at("09:00"))));
    assert_eq!(view.health.to_string(), "ok");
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
async fn a_pause_hides_a_failure_only_if_nothing_was_lost() {
    for (ending, health) in [
        (End::Refused, Health::Paused),
        (End::Failed, Health::Failing),
    ] {
        let (rig, job) = (Rig::new(), Probe::new("a", DAILY));
        job.will(&[ending]);
        rig.tick("09:01", &[&job]).await;
        rig.pause(None, "09:02", None).await;
        assert_eq!(rig.view("09:03", &job).await.health, health);
    }
}

#[tokio::test(start_paused = true)]
async fn a_job_is_mirrored_only_if_all_its_firings_are() {
    for (mirror, health) in [(DAILY, Health::Mirrored), ("0 9 * * MON", Health::New)] {
        let job = Probe::with("a", DAILY, |spec| {
            let [own, mirror] = [DAILY, mirror].map(|text| vec![text.parse().unwrap()]);
            spec.timetable = Arc::new(Timetable::new(own, mirror));
        });
        assert_eq!(Rig::new().view("08:00", &job).await.health, health);
    }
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

#[tokio::test(start_paused = true)]
async fn with_no_limit_a_history_of_over_a_page_is_read_whole() {
    let rig = Rig::new();
    rig.tick("09:01", &[&Probe::new("a", DAILY)]).await;
    let (job, run) = rows(&rig, 1).await.remove(0);
    let entry = Entry {
        job,
        id: 0,
        at: run.started_at,
        failed: false,
        json: serde_json::to_string(&run).unwrap(),
        output: None,
    };
    let Ok(Acquired::Won(lease)) = store(&rig.memory).acquire(entry.at, None, TIMEOUT).await else {
        panic!("the lease was free");
    };
    (2..=10_001).for_each(|id| {
        lease.append(Entry {
            id,
            ..entry.clone()
        })
    });
    lease.release().await.unwrap();
    assert_eq!(rows(&rig, 0).await.len(), 10_001);
}

#[tokio::test(start_paused = true)]
async fn a_dismissal_shows_at_once_as_the_row_that_the_next_tick_writes() {
    let (rig, job) = (Rig::new(), Probe::new("a", DAILY));
    job.will(&[End::Failed]);
    rig.tick("09:01", &[&job]).await;
    rig.dismiss("a").await;
    let foreseen = rows(&rig, 9).await;
    assert_eq!(foreseen[0].1.outcome, Outcome::Dismissed);
    rig.tick("09:01", &[&job]).await;
    assert_eq!(rows(&rig, 9).await, foreseen);
}

#[tokio::test(start_paused = true)]
async fn a_dismissal_does_not_cover_the_run_under_way() {
    let (rig, job) = (Rig::new(), Probe::new("a", DAILY));
    job.will(&[End::Failed; 2]);
    rig.tick("09:01", &[&job]).await;
    job.hang();
    let dismiss = async {
        tokio::time::sleep(TIMEOUT).await;
        rig.dismiss("a").await;
        job.gate.add_permits(1);
    };
    let jobs = [&job];
    tokio::join!(rig.tick("06T09:01", &jobs), dismiss);
    assert!(rig.view("06T09:02", &job).await.health.is_red());
}

#[tokio::test(start_paused = true)]
async fn the_latest_of_many_pauses_is_in_force_and_32_are_kept() {
    let rig = Rig::new();
    for minute in 10..50 {
        rig.pause(None, &format!("09:{minute}"), None).await;
    }
    let controls = read(&rig.memory).await.controls("a").unwrap();
    assert_eq!(controls.pause(at("12:00")).unwrap().since, at("09:49"));
    assert_eq!(controls.paused().count(), 32);
}

#[tokio::test(start_paused = true)]
async fn a_short_pause_holds_after_a_resumption_from_a_clock_that_was_ahead() {
    let rig = Rig::new();
    rig.pause(None, "15:00", Some("15:00")).await;
    rig.pause(None, "11:30", Some("13:30")).await;
    let controls = read(&rig.memory).await.controls("a").unwrap();
    let is_paused = ["13:29:59", "13:30"].map(|time| controls.pause(at(time)).is_some());
    assert_eq!(is_paused, [true, false]);
}

#[tokio::test(start_paused = true)]
async fn a_request_stands_for_just_under_a_day() {
    let (rig, asked) = (Rig::new(), at("09:00"));
    Request::Retry
        .send(&store(&rig.memory), "a", asked)
        .await
        .unwrap();
    let controls = read(&rig.memory).await.controls("a").unwrap();
    assert_eq!(
        controls.request(at("06T08:59:59")),
        Some((asked, &Request::Retry))
    );
    assert_eq!(controls.request(at("06T09:00")), None);
}
