//! Leases that expire, on a paused clock.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use super::conformance::{self, HOUR, entry, ids, life, noon, scope, win};
use crate::backend::{Aging, Beat, Bid, Pace, Then, Write};
use crate::{Acquired, Backend, Claim, Entry, LEASE_TERM, Life, Memory, Query, Store};

const SECOND: Duration = Duration::from_secs(1);

fn two_hosts() -> [Store; 2] {
    let memory = Memory::default();
    [(); 2].map(|()| Store::with(memory.backend(scope("x")), SECOND))
}

#[tokio::test(start_paused = true)]
async fn memory_conforms() {
    let memory = Memory::default();
    conformance::run(&|scope| Store::with(memory.backend(scope), SECOND)).await;
}

#[tokio::test(start_paused = true)]
async fn a_bidder_waits_for_one_renewal_of_a_live_holder() {
    let [first, second] = two_hosts();
    let holder = win(&first, noon()).await;
    sleep(HOUR + SECOND).await;
    assert!(holder.is_held());
    let began = Instant::now();
    assert_eq!(
        life(second.acquire(noon(), None, Duration::ZERO).await.unwrap()),
        Life::Silent
    );
    assert_eq!(began.elapsed(), Duration::ZERO);
    assert_eq!(
        life(second.acquire(noon(), None, HOUR).await.unwrap()),
        Life::Alive
    );
    assert!((SECOND * 4..SECOND * 5).contains(&began.elapsed()));
    assert_eq!(
        life(second.acquire(noon() + HOUR * 2, None, HOUR).await.unwrap()),
        Life::Overdue
    );
}

#[tokio::test(start_paused = true)]
async fn a_dead_holder_is_silent_until_its_term_ends() {
    let [first, second] = two_hosts();
    drop(win(&first, noon()).await);
    let began = Instant::now();
    let bid = second.acquire(noon() + SECOND, None, SECOND * 24).await;
    assert_eq!(
        (life(bid.unwrap()), began.elapsed()),
        (Life::Silent, SECOND * 24)
    );
    // Overdue as well, which must not keep a bidder from outwaiting it.
    let Ok(Acquired::Won(lease)) = second.acquire(noon() + HOUR * 2, None, HOUR).await else {
        panic!("the lease never ran out")
    };
    assert_eq!(began.elapsed(), LEASE_TERM);
    assert_eq!(lease.previous_heartbeat(), Some(noon() + SECOND));
}

#[tokio::test(start_paused = true)]
async fn a_holder_that_was_paused_past_its_term_records_its_work_and_stops() {
    let [store, _] = two_hosts();
    let lease = win(&store, noon()).await;
    tokio::time::advance(LEASE_TERM).await;
    lease.lost().await;
    lease.together(|| lease.put("a", &1));
    lease.flush().await.unwrap();
    assert!(!lease.is_held());
    assert_eq!(store.read(&[]).await.unwrap().records.get("a"), Ok(Some(1)));
}

#[tokio::test(start_paused = true)]
async fn an_idle_holder_writes_what_is_queued_and_learns_of_controls() {
    let [store, operator] = two_hosts();
    let lease = win(&store, noon()).await;
    lease.put("a", &1);
    sleep(SECOND).await;
    assert!(!operator.read(&[]).await.unwrap().records.is_empty());
    operator.control("pause", Some(&true)).await.unwrap();
    tokio::time::timeout(SECOND * 5, lease.controls_changed())
        .await
        .unwrap();
    assert_eq!(lease.controls().get("pause"), Ok(Some(true)));
}

#[tokio::test(start_paused = true)]
async fn a_claim_is_one_replicas_until_it_runs_out_or_is_settled() {
    let [first, second] = two_hosts();
    assert_eq!(first.claim("slot", HOUR).await, Ok(Claim::Won));
    assert_eq!(first.claim("slot", SECOND).await, Ok(Claim::Won));
    assert_eq!(
        second.claim("slot", HOUR).await,
        Ok(Claim::Held { remaining: SECOND })
    );
    sleep(SECOND).await;
    assert_eq!(second.claim("slot", HOUR).await, Ok(Claim::Won));
    second.settle("slot", "late", HOUR).await.unwrap();
    assert_eq!(
        first.claim("slot", HOUR).await,
        Ok(Claim::Done("late".into()))
    );
}

#[tokio::test(start_paused = true)]
async fn history_is_bounded_by_size_and_failures_outlast_successes() {
    let [store, _] = two_hosts();
    let lease = win(&store, noon()).await;
    let mebibyte = |id| Entry {
        failed: id == 1,
        json: " ".repeat((1 << 20) - size_of::<Entry>()),
        ..entry("a", id, noon())
    };
    (0..40).for_each(|id| lease.append(mebibyte(id)));
    lease.flush().await.unwrap();
    assert_eq!(
        ids(&store, Query::default()).await,
        Vec::from_iter((24..40).rev().chain([1]))
    );
    // It is pruned again once it has grown by over a quarter.
    for (id, kept) in (40..).zip([18, 19, 20, 21, 17]) {
        lease.append(mebibyte(id));
        lease.flush().await.unwrap();
        assert_eq!(ids(&store, Query::default()).await.len(), kept);
    }
}

#[tokio::test(start_paused = true)]
async fn a_bidder_learns_whether_the_holder_only_borrows_or_visits() {
    for (purpose, found) in [
        ("work", [false; 2]),
        ("borrow", [true, false]),
        ("visit", [true; 2]),
    ] {
        let [first, second] = two_hosts();
        let _lease = match purpose {
            "work" => first.acquire(noon(), None, Duration::ZERO).await,
            "borrow" => first.borrow(noon(), None).await,
            _ => first.visit(noon(), None, Duration::ZERO).await,
        };
        let Ok(Acquired::Held(holder)) = second.borrow(noon(), None).await else {
            panic!("the lease was free")
        };
        assert_eq!([holder.is_borrower(), holder.is_visitor()], found);
        assert_eq!(second.bid_pause(), Pace::EXPIRING.bid_pause);
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_lands_only_if_it_is_later_than_the_last() {
    let backend = Memory::default().backend(scope("x"));
    let (token, now) = ("token".to_owned(), noon());
    let beat = Beat {
        now,
        worst_case: None,
    };
    backend
        .acquire(Bid {
            token: token.clone(),
            beat,
        })
        .await
        .unwrap();
    for (sequence, value, stored) in [(2, 1, 1), (1, 2, 1), (2, 3, 1), (3, 4, 4)] {
        let write = Write {
            token: token.clone(),
            sequence,
            changes: [("a".to_owned(), Some(value.to_string()))].into(),
            entries: Vec::new(),
            aging: Aging {
                cutoff: now,
                horizon: now,
                memo: String::new(),
            },
            beat: None,
            note: None,
            then: Then::Renew,
        };
        backend.write(write).await.unwrap();
        assert_eq!(
            backend.read(&[]).await.unwrap().records.get("a"),
            Ok(Some(stored))
        );
    }
    // Its news comes with the renewals.
    timeout(HOUR, backend.changed()).await.unwrap_err();
}
