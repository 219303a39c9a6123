//! Backfills: which slots they run, how they resume, and what they leave to later ticks.

use std::num::NonZero;
use std::sync::Arc;

use jiff::Timestamp;
use timewindow::Window;
use timewindow_runner::{CatchUp, End, Job, Request, Tick, Timetable, Verdict, scheduler};

use crate::faulty::Faulty;
use crate::rig::{PERIOD, Probe, Rig, at, read};

const NOW: &str = "08:40";

fn request(since: &str, until: &str, again: bool) -> Request {
    Request::Backfill {
        window: Window::new(at(since), at(until)),
        again,
        name: format!("{since} {until} {again}"),
    }
}

/// The hours that it ran.
async fn backfill(rig: &Rig, job: &Arc<Probe>, request: &Request) -> Vec<i64> {
    let session = rig.open(NOW).await;
    let plan = session.plan_only(job.spec(), &Tick::at(at(NOW), PERIOD));
    let asked = (at(NOW), request);
    scheduler::serve(&session, Arc::clone(job), plan.unwrap(), asked, || true).await;
    assert_eq!(session.close().await, []);
    hours(job)
}

fn hours(job: &Probe) -> Vec<i64> {
    let hour = |slot: Timestamp| slot.duration_since(at("00:00")).as_hours();
    job.slots().into_iter().map(hour).collect()
}

#[tokio::test(start_paused = true)]
async fn it_passes_over_what_was_done_stops_at_a_failure_and_resumes() {
    let rig = Rig::new();
    let job = Probe::with("a", "@hourly", |spec| spec.catch_up = CatchUp::None);
    let other = Probe::new("b", "@hourly");
    for time in ["03:01", "04:01", "08:30"] {
        rig.tick(time, &[&job, &other]).await;
    }
    assert_eq!(hours(&job), [3, 4]);
    job.will(&[End::Done, End::Done, End::Failed]);
    for ran in [&[2, 5, 6][..], &[6, 7], &[]] {
        assert_eq!(
            backfill(&rig, &job, &request("01:00", "07:00", false)).await,
            ran
        );
    }
    job.will(&[End::Done, End::Failed]);
    for ran in [&[2, 3][..], &[3, 4], &[2, 3, 4]] {
        assert_eq!(
            backfill(&rig, &job, &request("01:00", "04:00", true)).await,
            ran
        );
    }
    assert_eq!(rig.view(NOW, &job).await.cursor, Some(at(NOW)));
}

#[tokio::test(start_paused = true)]
async fn a_later_tick_makes_only_what_was_owed_around_it_and_each_firing_is_counted_once() {
    for (catch_up, left) in [(CatchUp::Each, &[2, 3, 7, 8][..]), (CatchUp::Once, &[3, 8])] {
        let rig = Rig::new();
        let job = Probe::with("a", "@hourly", |spec| spec.catch_up = catch_up);
        rig.tick("01:01", &[&job]).await;
        assert_eq!(hours(&job), [1]);
        for again in [false, true] {
            assert_eq!(
                backfill(&rig, &job, &request("03:30", "06:00", again)).await,
                [4, 5, 6]
            );
        }
        assert!(rig.tick(NOW, &[&job]).await);
        assert_eq!(hours(&job), left);
        let rows = rig.history("a").await;
        assert_eq!(rows.iter().map(|(_, firings)| firings).sum::<u64>(), 8);
    }
}

#[tokio::test(start_paused = true)]
async fn mirrored_slots_are_run_only_again() {
    let (rig, hourly) = (Rig::new(), || vec!["@hourly".parse().unwrap()]);
    let job = Probe::with("a", "@hourly", |spec| {
        spec.timetable = Arc::new(Timetable::new(hourly(), hourly()));
    });
    rig.tick("01:01", &[&job]).await;
    for (again, ran) in [(false, &[][..]), (true, &[2, 3])] {
        assert_eq!(
            backfill(&rig, &job, &request("01:00", "03:00", again)).await,
            ran
        );
    }
}

#[tokio::test(start_paused = true)]
async fn the_history_is_whole_from_the_first_sight_on_whatever_was_backfilled() {
    let (rig, job) = (Rig::new(), Probe::new("a", "@hourly"));
    for time in ["03:01", "04:01"] {
        rig.tick(time, &[&job]).await;
    }
    backfill(&rig, &job, &request("01:00", "02:00", false)).await;
    let (state, tick) = (read(&rig.memory).await, Tick::at(at(NOW), PERIOD));
    let mut plan = state.plan_only(job.spec(), &tick).unwrap();
    let request = request("01:00", "07:00", false);
    let horizon = request
        .apply(&Faulty::store(&rig.memory, &[]).0, &mut plan)
        .await;
    assert_eq!(horizon, Ok(Some(at("03:01") - PERIOD)));
}

#[tokio::test(start_paused = true)]
async fn it_passes_over_what_was_mirrored_at_the_time_but_not_an_own_slot_amid_those() {
    let job = |mirror: Option<&str>, catch_up| {
        Probe::with("a", "@hourly", |spec| {
            let mirror = Vec::from_iter(mirror.map(|mirror| mirror.parse().unwrap()));
            spec.timetable = Arc::new(Timetable::new(spec.timetable.schedules().into(), mirror));
            spec.catch_up = catch_up;
        })
    };
    let even = Some("0 */2 * * *");
    for (then, now, catch_up, ran) in [
        (Some("@hourly"), None, CatchUp::Once, &[5][..]),
        (even, even, CatchUp::None, &[3, 5]),
    ] {
        let rig = Rig::new();
        for time in ["01:30", "04:30"] {
            rig.tick(time, &[&job(then, catch_up)]).await;
        }
        let request = request("01:00", "05:00", false);
        assert_eq!(backfill(&rig, &job(now, catch_up), &request).await, ran);
    }
}

#[tokio::test(start_paused = true)]
async fn it_passes_over_what_was_done_under_a_former_name() {
    let rig = Rig::new();
    for time in ["03:01", "04:01"] {
        rig.tick(time, &[&Probe::new("old", "@hourly")]).await;
    }
    let job = Probe::with("new", "@hourly", |spec| spec.formerly = Some("old".into()));
    assert_eq!(
        backfill(&rig, &job, &request("01:00", "05:00", false)).await,
        [2, 5]
    );
}

#[tokio::test(start_paused = true)]
async fn its_verdict_is_on_record_and_it_falls_short_only_while_it_is_wanted() {
    for (ending, stops, is_wanted, verdict, is_green) in [
        (End::Done, false, true, Verdict::Done, true),
        (
            End::Failed,
            false,
            true,
            Verdict::Failed("scripted".into()),
            false,
        ),
        (End::Interrupted, false, true, Verdict::Dropped, false),
        (End::Done, true, true, Verdict::Dropped, false),
        (End::Done, false, false, Verdict::Dropped, true),
    ] {
        let (rig, job) = (Rig::new(), Probe::new("a", "@hourly"));
        job.will(&[ending]);
        let session = rig.open(NOW).await;
        if stops {
            session.stop().drain();
        }
        let plan = session.plan_only(job.spec(), &Tick::at(at(NOW), PERIOD));
        let asked = (at(NOW), &request("01:00", "02:00", false));
        let turn = scheduler::serve(&session, job, plan.unwrap(), asked, || is_wanted).await;
        let served = session.state().served("a", at(NOW)).cloned().unwrap();
        assert_eq!((served.verdict, turn.is_green()), (Some(verdict), is_green));
    }
}

#[test]
fn backfills_are_alike_by_name_and_retries_always() {
    let named = |name: &str, until| Request::Backfill {
        window: Window::new(at("01:00"), at(until)),
        again: false,
        name: name.into(),
    };
    let others = [named("a", "03:00"), named("b", "02:00"), Request::Retry];
    for (request, alike) in [
        (named("a", "02:00"), [true, false, false]),
        (Request::Retry, [false, false, true]),
    ] {
        assert_eq!(others.each_ref().map(|other| request.is_like(other)), alike);
    }
}

#[tokio::test(start_paused = true)]
async fn a_retry_that_stands_for_several_losses_leaves_their_slots_to_it() {
    let rig = Rig::new();
    let job = Probe::with("a", "@hourly", |spec| spec.attempts = NonZero::<u32>::MIN);
    job.will(&[End::Failed; 2]);
    for time in ["07:01", "08:01"] {
        rig.tick(time, &[&job]).await;
    }
    assert_eq!(backfill(&rig, &job, &Request::Retry).await, [7, 8, 8]);
    let request = request("06:00", "08:00", false);
    assert_eq!(backfill(&rig, &job, &request).await, [7]);
}

#[tokio::test(start_paused = true)]
async fn an_older_slot_mends_no_later_failure() {
    for attempts in [1, 3] {
        let rig = Rig::new();
        let attempts = NonZero::new(attempts).unwrap();
        let job = Probe::with("a", "@hourly", |spec| spec.attempts = attempts);
        job.will(&[End::Failed]);
        rig.tick("08:01", &[&job]).await;
        for (since, until, failures) in [("06:00", "07:00", 1), ("07:00", "08:00", 0)] {
            backfill(&rig, &job, &request(since, until, false)).await;
            assert_eq!(rig.view(NOW, &job).await.failures, failures);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_firings_that_a_late_tick_covered_are_done() {
    let (rig, job) = (Rig::new(), Probe::new("a", "@hourly"));
    for time in ["05:30", "08:01"] {
        rig.tick(time, &[&job]).await;
    }
    let request = request("04:30", "08:00", false);
    assert_eq!(backfill(&rig, &job, &request).await, [8, 5]);
}
