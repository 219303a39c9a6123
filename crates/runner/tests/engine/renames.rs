//! What a job keeps under a new name, and what is in doubt if it does not say what it was.

use std::num::NonZero;
use std::sync::Arc;

use timewindow_runner::{CatchUp, End, Health, Job, Outcome, Tick};

use crate::rig::{PERIOD, Probe, Rig, at, read, store};

const DAILY: &str = "0 9 * * *";

fn renamed() -> Arc<Probe> {
    Probe::with("new", DAILY, |spec| spec.formerly = Some("old".into()))
}

/// `old` has made the firing of the 3rd, and `new` that of the 4th.
async fn after_a_rename() -> Rig {
    let rig = Rig::new();
    assert!(rig.tick("03T09:01", &[&Probe::new("old", DAILY)]).await);
    assert!(rig.tick("04T12:00", &[&renamed()]).await);
    rig
}

async fn output(rig: &Rig, job: &str, id: u64) -> Option<String> {
    let state = read(&rig.memory).await;
    state.output(&store(&rig.memory), job, id).await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_job_that_says_its_former_name_keeps_its_record_history_output_and_controls() {
    let rig = after_a_rename().await;
    assert_eq!(Vec::from_iter(read(&rig.memory).await.jobs()), ["new"]);
    assert_eq!(rig.history("new").await, [(Outcome::Ok, 1); 2]);
    for (id, kept) in [(1, Some("run 1")), (2, Some("run 2")), (3, None)] {
        assert_eq!(output(&rig, "new", id).await.as_deref(), kept);
    }
    rig.pause(Some("old"), "04T13:00", None).await;
    let view = rig.view("04T13:00", &renamed()).await;
    assert_eq!(view.health, Health::Paused);
    assert_eq!(view.formerly.as_deref(), Some("old"));
}

#[tokio::test(start_paused = true)]
async fn a_pause_outlasts_a_second_rename() {
    let rig = Rig::new();
    rig.tick("08:00", &[&Probe::new("old", DAILY)]).await;
    rig.pause(Some("old"), "08:01", None).await;
    rig.tick("08:02", &[&renamed()]).await;
    let newer = Probe::with("newer", DAILY, |spec| spec.formerly = Some("new".into()));
    rig.tick("09:01", &[&newer]).await;
    assert_eq!(rig.history("newer").await, [(Outcome::Paused, 1)]);
}

#[tokio::test(start_paused = true)]
async fn a_rename_that_is_undone_gives_the_record_back() {
    let (rig, old) = (after_a_rename().await, Probe::new("old", DAILY));
    assert!(rig.tick("12:00", &[&old]).await);
    assert_eq!(old.slots(), [at("09:00")]);
    assert_eq!(Vec::from_iter(read(&rig.memory).await.jobs()), ["old"]);
    assert_eq!(rig.history("old").await, [(Outcome::Ok, 1); 3]);
}

#[tokio::test(start_paused = true)]
async fn another_job_that_takes_the_former_name_starts_afresh_and_overwrites_no_row() {
    let (rig, new) = (after_a_rename().await, renamed());
    assert!(!rig.tick("12:00", &[&new, &Probe::new("old", DAILY)]).await);
    assert_eq!(new.slots(), [at("09:00")]);
    assert_eq!(
        rig.history("old").await,
        [(Outcome::Ok, 1), (Outcome::Uncertain, 1)]
    );
    assert_eq!(output(&rig, "new", 1).await, None);
}

#[tokio::test(start_paused = true)]
async fn a_job_that_is_judged_alone_takes_no_record_from_the_one_that_once_had_its_name() {
    let rig = after_a_rename().await;
    let (session, tick) = (rig.open("12:00").await, Tick::at(at("12:00"), PERIOD));
    session
        .plan_only(Probe::new("old", DAILY).spec(), &tick)
        .unwrap();
    assert_eq!(Vec::from_iter(session.state().jobs()), ["new", "old"]);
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
    rig.dismiss("new").await;
    assert_eq!(rig.view("12:05", &new).await.health, Health::Ok);
    rig.tick("12:10", &[&new]).await;
    assert_eq!(
        rig.history("new").await,
        [(Outcome::Uncertain, 1), (Outcome::Dismissed, 0)]
    );
}

#[tokio::test(start_paused = true)]
async fn what_the_old_one_lost_is_in_doubt_too_unless_it_was_dismissed_or_a_run_succeeded_since() {
    for (success, dismissed, in_doubt) in [
        ("08:59", false, true),
        ("08:59", true, false),
        ("09:00", false, false),
    ] {
        let rig = Rig::new();
        let old = Probe::with("old", "0,30 * * * *", |spec| {
            (spec.catch_up, spec.attempts) = (CatchUp::Each, NonZero::<u32>::MIN);
        });
        old.will(&[End::Done, End::Failed]);
        for time in ["08:20", success, "09:10"] {
            rig.tick(time, &[&old]).await;
        }
        if dismissed {
            rig.dismiss("old").await;
        }
        let is_green = rig.tick("09:20", &[&Probe::new("new", DAILY)]).await;
        assert_eq!(is_green, !in_doubt, "{success} {dismissed}");
    }
}
