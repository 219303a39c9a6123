//! Replicas that share slots through one store.

use std::time::Duration;

use jiff::Timestamp;
use timewindow_runner::store::{Memory, Scope, Store};
use timewindow_runner::{Claims, FORMAT, Outcome, Share, Stop};
use tokio::time::{Instant, sleep};

const TIMEOUT: Duration = Duration::from_secs(4);
const SLOT: Timestamp = Timestamp::UNIX_EPOCH;

fn stores() -> [Store; 2] {
    let memory = Memory::default();
    [(); 2].map(|()| Store::with(memory.backend(Scope::new("t", "claims", FORMAT)), TIMEOUT))
}

fn replicas() -> [Claims; 2] {
    stores().map(|store| Claims::new(store, TIMEOUT))
}

#[tokio::test(start_paused = true)]
async fn a_standby_outwaits_a_slow_claimant_and_learns_its_outcome() {
    for outcome in [Outcome::Ok, Outcome::TimedOut, Outcome::Skipped] {
        let (replicas, stop, began) = (replicas(), Stop::default(), Instant::now());
        let [first, second] = replicas.each_ref().map(|it| it.slot("a", SLOT));
        assert_eq!(first.whose(&stop).await, Share::Mine);
        assert_eq!(second.outcome().await, None);
        let work = async {
            first.hold_during(sleep(TIMEOUT * 10)).await;
            first.finish(outcome, None).await.unwrap();
        };
        let (share, ()) = tokio::join!(second.whose(&stop), work);
        assert_eq!(share, Share::Finished(outcome));
        assert!(began.elapsed() <= TIMEOUT * 10 + TIMEOUT / 4);
        assert_eq!(second.outcome().await, Some(outcome));
    }
}

#[tokio::test(start_paused = true)]
async fn a_dead_claimants_slot_is_taken_over_in_time_unless_the_standby_stops() {
    let (replicas, stop, began) = (replicas(), Stop::default(), Instant::now());
    let [first, second] = replicas.each_ref().map(|it| it.slot("a", SLOT));
    assert_eq!(first.whose(&stop).await, Share::Mine);
    // It lives to renew once, after half a timeout.
    first.hold_during(sleep(TIMEOUT * 3 / 4)).await;
    assert_eq!(second.whose(&stop).await, Share::TakenOver);
    let since_renewal = began.elapsed() - TIMEOUT / 2;
    assert!((TIMEOUT * 3..=replicas[1].longest_takeover()).contains(&since_renewal));
    stop.drain();
    assert_eq!(first.whose(&stop).await, Share::Left);
}

#[tokio::test(start_paused = true)]
async fn an_unknown_outcome_is_a_failure() {
    let [store, _] = stores();
    let key = format!("a@{SLOT}");
    store.settle(&key, "exploded", TIMEOUT).await.unwrap();
    let claims = Claims::new(store, TIMEOUT);
    let outcome = claims.slot("a", SLOT).outcome().await;
    assert_eq!(outcome, Some(Outcome::Failed));
}
