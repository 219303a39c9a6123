//! The stores of schedules that need no server.

use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use jiff::Timestamp;

use crate::schedules::{
    Definition, Document, Exchange, Fence, MemoryStore, Past, Put, ScheduleStore, SqliteStore,
    Then, Verdict, Want, Write, conformance,
};

const NOON: Timestamp = Timestamp::constant(1_800_000_000, 0);
const LEASE: Duration = Duration::from_secs(10);
const NANOSECOND: Duration = Duration::from_nanos(1);
const MICROSECOND: Duration = Duration::from_micros(1);

async fn on_both(test: impl AsyncFn(&dyn ScheduleStore)) {
    test(&MemoryStore::new()).await;
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("new/schedules.db");
    test(&SqliteStore::open(&file).await.unwrap()).await;
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

fn put(key: &str, wake: Timestamp) -> Put {
    Put {
        definition: Definition {
            key: key.into(),
            handler: "handler".into(),
            schedule: "@daily".into(),
            payload: "null".into(),
            since: NOON,
        },
        wake: Some(wake),
        record: Document::new(0),
    }
}

/// It asks for one schedule.
fn exchange(replica: i64, sequence: i64, now: Timestamp) -> Exchange {
    let handler = "handler".into();
    Exchange {
        fence: Fence { replica, sequence },
        now,
        simulated: true,
        lease: LEASE,
        unanswered: None,
        writes: Vec::new(),
        forget_before: Timestamp::MIN,
        wants: vec![Want { handler, room: 1 }],
    }
}

/// Gives back the schedule `a`, which replica 1 claimed in its first exchange, with `rows` of history.
fn release(sequence: i64, rows: u64) -> Exchange {
    let past = |id| Past {
        id,
        at: NOON,
        failed: false,
        run: Document::new(id),
    };
    let write = Write {
        key: "a".into(),
        claim: 1,
        version: 0,
        completed: None,
        record: None,
        history: (0..rows).map(past).collect(),
        then: Then::Release(None),
    };
    Exchange {
        writes: vec![write],
        ..exchange(1, sequence, NOON)
    }
}

#[tokio::test]
async fn they_conform_and_give_no_tickets() {
    on_both(async |store| {
        conformance::check(store).await.unwrap();
        assert_eq!(store.ticket("a", exchange(1, 1, NOON).fence), None);
    })
    .await;
}

#[tokio::test]
async fn a_waking_time_is_never_early_and_under_a_microsecond_late() {
    on_both(async |store| {
        store
            .put(vec![
                put("a", NOON + NANOSECOND),
                put("b", NOON + MICROSECOND * 2),
            ])
            .await
            .unwrap();
        for (step, claimed) in (0..).zip([0, 1, 1]) {
            let asking = exchange(1, i64::from(step) + 1, NOON + MICROSECOND * step);
            assert_eq!(
                store.exchange(&asking).await.unwrap().claimed.len(),
                claimed
            );
        }
    })
    .await;
}

#[tokio::test]
async fn a_clock_that_is_set_back_by_over_a_minute_makes_every_schedule_due() {
    on_both(async |store| {
        store.put(vec![put("a", NOON + LEASE)]).await.unwrap();
        let times = [
            NOON,
            NOON - Exchange::SKEW,
            NOON - Exchange::SKEW * 2 - MICROSECOND,
        ];
        for ((sequence, now), claimed) in (1..).zip(times).zip([0, 0, 1]) {
            let reply = store.exchange(&exchange(1, sequence, now)).await.unwrap();
            assert_eq!(reply.claimed.len(), claimed);
        }
    })
    .await;
}

#[tokio::test]
async fn in_memory_a_replica_asks_again_when_the_lease_of_another_holder_ends() {
    let store = MemoryStore::new();
    store.put(vec![put("a", NOON)]).await.unwrap();
    let idle = |sequence, now| Exchange {
        wants: Vec::new(),
        ..exchange(2, sequence, now)
    };
    for (asking, next) in [
        (exchange(1, 1, NOON), None),
        (exchange(1, 2, NOON), None),
        (idle(1, NOON), Some(NOON + LEASE)),
        (idle(2, NOON + LEASE), None),
        (release(3, 0), None),
        (idle(3, NOON), None),
    ] {
        assert_eq!(
            store.exchange(&asking).await.unwrap().next,
            next,
            "{asking:?}"
        );
    }
}

#[tokio::test]
async fn in_memory_a_claim_or_a_write_is_signalled_if_there_is_another_replica() {
    for has_company in [false, true] {
        let store = MemoryStore::new();
        store.put(vec![put("a", NOON)]).await.unwrap();
        let (mut ours, _theirs) = (
            store.changes().unwrap(),
            store.changes().filter(|_| has_company),
        );
        for (asking, is_news) in [
            (exchange(1, 1, NOON), true),
            (exchange(1, 2, NOON), false),
            (release(3, 0), true),
        ] {
            store.exchange(&asking).await.unwrap();
            assert_eq!(
                ours.borrow_and_update().has_changed(),
                is_news && has_company
            );
        }
    }
}

#[tokio::test]
async fn in_memory_the_schedules_share_the_room_for_history() {
    let store = MemoryStore::new();
    store
        .put(vec![put("a", NOON), put("b", NOON + LEASE)])
        .await
        .unwrap();
    store.exchange(&exchange(1, 1, NOON)).await.unwrap();
    store.exchange(&release(2, 10_001)).await.unwrap();
    assert_eq!(store.history("a", usize::MAX).await.unwrap().len(), 10_000);
}

#[test]
fn a_write_to_an_edited_schedule_is_still_made() {
    use Verdict::{Busy, Contradicted, Fenced, Outdated, Written};
    let made = [Written, Outdated, Fenced, Contradicted, Busy].map(Verdict::is_written);
    assert_eq!(made, [true, true, false, false, false]);
}

#[tokio::test]
async fn a_full_memory_store_keeps_failures_twice_as_far_back_as_successes() {
    let store = MemoryStore::new();
    let others = (1..2000).map(|key| put(&key.to_string(), Timestamp::MAX));
    let schedules = others.chain([put("a", NOON)]).collect();
    store.put(schedules).await.unwrap();
    store.exchange(&exchange(1, 1, NOON)).await.unwrap();
    let mut release = release(2, 41);
    for past in &mut release.writes[0].history {
        past.failed = past.id % 4 == 0;
    }
    store.exchange(&release).await.unwrap();
    let kept = store.history("a", 99).await.unwrap();
    let expected = [24, 28].into_iter().chain(31..=40).rev();
    assert_eq!(
        Vec::from_iter(kept.iter().map(|run| run.json().to_string())),
        Vec::from_iter(expected.map(|id| id.to_string()))
    );
}
