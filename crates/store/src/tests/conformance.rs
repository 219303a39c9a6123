//! What every kind of store promises, as one suite.

use std::time::Duration;

use crate::{Acquired, Entry, Error, Lease, Life, Query, Scope, Store};
use jiff::Timestamp;

const STEP: &str = "the store failed a step";

/// The worst case that [`win`] declares.
pub const HOUR: Duration = Duration::from_secs(3600);
pub(crate) const DAY: Duration = Duration::from_secs(24 * 3600);

/// Gives another host's way to a scope of one store.
pub type Open<'a> = &'a dyn Fn(Scope) -> Store;

/// Tests a store that is empty. Each call of `open` must give a new [`Backend`](crate::Backend) on
/// the same data, through [`Store::with`].
///
/// # Panics
/// At the first promise that the store breaks.
pub async fn run(open: Open<'_>) {
    records_outlive_their_writer_and_stay_in_their_scope(open).await;
    one_of_many_wins_the_lease(open).await;
    a_holder_past_its_worst_case_is_overdue_until_it_beats(open).await;
    a_newer_format_is_refused_untouched(open).await;
    controls_need_no_lease_and_come_with_each_write(open).await;
    siblings_read_each_others_notes(open).await;
    long_and_odd_text_is_kept_whole(open).await;
    history_is_filtered_and_paged(open).await;
    an_entry_is_stored_once_with_the_end_of_its_output(open).await;
    history_ages_but_each_jobs_latest_stays(open).await;
    a_clock_that_is_a_year_ahead_deletes_nothing(open).await;
}

async fn records_outlive_their_writer_and_stay_in_their_scope(open: Open<'_>) {
    let odd = "'\"}{ \n\0 é";
    let first = win(&open(scope(odd)), noon()).await;
    assert_eq!(first.previous_heartbeat(), None);
    first.put(odd, &odd);
    first.put("format", &u64::MAX);
    first.put("gone", &1);
    first.flush().await.expect(STEP);
    assert_eq!(
        open(scope(odd))
            .read(&[])
            .await
            .expect(STEP)
            .records
            .get("gone"),
        Ok(Some(1))
    );
    first.delete("gone");
    first.release().await.expect(STEP);

    let snapshot = open(scope(odd)).read(&[]).await.expect(STEP);
    assert_eq!(Vec::from_iter(snapshot.records.keys()), [odd, "format"]);
    assert_eq!(snapshot.records.get(odd), Ok(Some(odd.to_owned())));
    assert_eq!(snapshot.records.get("format"), Ok(Some(u64::MAX)));
    assert!(matches!(
        snapshot.records.get::<u64>(odd),
        Err(Error::Damaged { .. })
    ));
    assert!(!snapshot.records.is_empty());
    assert_eq!(snapshot.heartbeat, Some(noon()));
    assert_eq!(
        win(&open(scope(odd)), noon() + HOUR)
            .await
            .previous_heartbeat(),
        Some(noon())
    );
    assert!(
        open(scope("another"))
            .read(&[])
            .await
            .expect(STEP)
            .records
            .is_empty()
    );
}

async fn one_of_many_wins_the_lease(open: Open<'_>) {
    let mut bids = tokio::task::JoinSet::new();
    for store in [(); 6].map(|()| open(scope("many"))) {
        bids.spawn(async move {
            store
                .acquire(noon(), Some(HOUR), Duration::ZERO)
                .await
                .expect(STEP)
        });
    }
    let bids = bids.join_all().await.into_iter();
    let (won, held): (Vec<_>, Vec<_>) = bids.partition(|bid| matches!(bid, Acquired::Won(_)));
    let [Acquired::Won(lease)] = &won[..] else {
        panic!("{won:?}")
    };
    let us = format!("process {} ", std::process::id());
    assert!(
        held.iter().all(
            |bid| matches!(bid, Acquired::Held(holder) if holder.description.starts_with(&us))
        )
    );
    assert!(lease.is_held());
    lease.release().await.expect(STEP);
    assert!(!lease.is_held());
    let successor = win(&open(scope("many")), noon()).await;
    lease.put("late", &1);
    lease.append(entry("late", 1, noon()));
    assert_eq!(lease.flush().await, Err(Error::LeaseLost));
    assert!(ids(&open(scope("many")), Query::default()).await.is_empty());
    successor.refresh().await.expect(STEP);
}

async fn a_holder_past_its_worst_case_is_overdue_until_it_beats(open: Open<'_>) {
    let is_overdue = async |name| {
        // Redis judges by its own clock, in milliseconds.
        tokio::time::sleep(Duration::from_millis(3)).await;
        let bid = open(scope(name))
            .acquire(noon() + HOUR, None, Duration::ZERO)
            .await;
        life(bid.expect(STEP)) == Life::Overdue
    };
    let heartbeat = async || open(scope("late")).read(&[]).await.expect(STEP).heartbeat;
    let _staying = open(scope("staying"))
        .acquire(noon(), None, Duration::ZERO)
        .await;
    assert!(!is_overdue("staying").await);

    let late = open(scope("late"))
        .acquire(noon(), Some(Duration::ZERO), Duration::ZERO)
        .await;
    let Ok(Acquired::Won(late)) = late else {
        panic!("{late:?}")
    };
    assert!(is_overdue("late").await);
    assert_eq!(heartbeat().await, Some(noon() + HOUR));
    late.beat(noon() + HOUR / 2, HOUR / 2);
    late.flush().await.expect(STEP);
    assert_eq!(heartbeat().await, Some(noon() + HOUR / 2));
    assert!(!is_overdue("late").await);
    // The beat is not sent again.
    late.refresh().await.expect(STEP);
    assert_eq!(heartbeat().await, Some(noon() + HOUR));
}

async fn a_newer_format_is_refused_untouched(open: Open<'_>) {
    let (older, newer) = (open(scope("format")), open(Scope::new("t", "format", 2)));
    win(&older, noon()).await.release().await.expect(STEP);
    win(&newer, noon()).await.release().await.expect(STEP);

    let refusal = Some(Error::NewerFormat {
        found: 2,
        supported: 1,
    });
    assert_eq!(
        older
            .acquire(noon() + HOUR, None, Duration::ZERO)
            .await
            .err(),
        refusal
    );
    assert_eq!(older.read(&[]).await.err(), refusal);
    assert_eq!(older.history(&Query::default()).await.err(), refusal);
    assert_eq!(older.control("pause", Some(&1)).await.err(), refusal);
    assert_eq!(newer.read(&[]).await.expect(STEP).heartbeat, Some(noon()));
}

async fn controls_need_no_lease_and_come_with_each_write(open: Open<'_>) {
    let (operator, odd) = (open(scope("controls")), "/\"\\\n\0 é");
    operator.control(odd, Some(&odd)).await.expect(STEP);
    let before = operator.read(&[]).await.expect(STEP);
    assert_eq!(before.controls.get(odd), Ok(Some(odd.to_owned())));
    assert!(before.records.is_empty() && before.heartbeat.is_none());

    let lease = win(&open(scope("controls")), noon()).await;
    assert_eq!(*lease.controls(), before.controls);
    operator.control("b", Some(&u64::MAX)).await.expect(STEP);
    lease.put("a", &1);
    lease.flush().await.expect(STEP);
    assert_eq!(lease.controls().get("b"), Ok(Some(u64::MAX)));
    lease.controls_changed().await;
    for key in [odd, "b", "never set"] {
        operator.control::<u8>(key, None).await.expect(STEP);
    }
    lease.refresh().await.expect(STEP);
    assert!(lease.controls().is_empty() && lease.is_held());
    lease.controls_changed().await;
    lease.refresh().await.expect(STEP);
    assert!(
        tokio::time::timeout(Duration::ZERO, lease.controls_changed())
            .await
            .is_err()
    );
}

async fn siblings_read_each_others_notes(open: Open<'_>) {
    let family = [
        scope("family").variant("a"),
        scope("family").variant("b"),
        scope("family"),
        scope("strangers").variant("c"),
    ];
    for member in &family {
        let lease = win(&open(member.clone()), noon()).await;
        lease.tell_siblings(&"replaced");
        lease.refresh().await.expect(STEP);
        lease.tell_siblings(&member.id());
        lease.release().await.expect(STEP);
    }
    let notes = open(family[0].clone())
        .read(&[])
        .await
        .expect(STEP)
        .siblings;
    assert_eq!(Vec::from_iter(notes.keys()), ["b"]);
    assert_eq!(notes.get("b"), Ok(Some("t:family@b".to_owned())));
    assert!(
        open(scope("family"))
            .read(&[])
            .await
            .expect(STEP)
            .siblings
            .is_empty()
    );
}

async fn long_and_odd_text_is_kept_whole(open: Open<'_>) {
    // Random, since a store may compress it.
    let odd = String::from_iter((0..200).map(|_| format!("\0'\\$1 😀{}", uuid::Uuid::new_v4())));
    let store = open(scope("odd").variant(&odd));
    let lease = win(&store, noon()).await;
    let bare = entry(&odd, 1, noon());
    lease.put(&odd, &odd);
    for output in ["replaced in the same batch", &odd] {
        let output = Some(output.to_owned());
        lease.append(Entry {
            output,
            ..bare.clone()
        });
    }
    lease.release().await.expect(STEP);
    let records = store.read(&[]).await.expect(STEP).records;
    assert_eq!(records.get(&odd), Ok(Some(odd.clone())));
    let query = Query {
        jobs: vec![odd.clone()],
        ..Query::default()
    };
    assert_eq!(store.history(&query).await.expect(STEP).entries, [bare]);
    assert_eq!(store.output(&odd, 1).await, Ok(Some(odd)));
}

async fn history_is_filtered_and_paged(open: Open<'_>) {
    let store = open(scope("history"));
    assert!(ids(&store, Query::default()).await.is_empty());
    let lease = win(&store, noon()).await;
    let jobs = ["a", "1:b c", "c"].map(str::to_owned);
    let mut all = Vec::from_iter((0..1200_u32).map(|id| Entry {
        failed: id % 7 == 0,
        // Stored last is not the same as latest.
        ..entry(&jobs[id as usize % 3], id.into(), noon() - HOUR * id / 100)
    }));
    all.iter().cloned().for_each(|entry| lease.append(entry));
    lease.release().await.expect(STEP);
    all.reverse();

    let (since, until) = (all[500].at, all[600].at);
    let every = Query::default;
    let two_jobs = vec![
        jobs[1].clone(),
        jobs[0].clone(),
        jobs[1].clone(),
        "none".to_owned(),
    ];
    type Matches<'a> = &'a dyn Fn(&Entry) -> bool;
    let cases: [(Query, Matches<'_>); 5] = [
        (every(), &|_| true),
        (
            Query {
                failed: true,
                ..every()
            },
            &|entry| entry.failed,
        ),
        (
            Query {
                jobs: two_jobs,
                ..every()
            },
            &|entry| entry.job != "c",
        ),
        (
            Query {
                jobs: vec!["c".to_owned()],
                failed: true,
                ..every()
            },
            &|entry| entry.failed && entry.job == "c",
        ),
        (
            Query {
                since: Some(since),
                until: Some(until),
                ..every()
            },
            &|entry| (since..=until).contains(&entry.at),
        ),
    ];
    for (mut query, matches) in cases {
        let expected = Vec::from_iter(all.iter().filter(|entry| matches(entry)).cloned());
        assert_eq!(store.history(&query).await.expect(STEP).entries, expected);
        query.limit = 100;
        let mut chunks = expected.chunks(100).peekable();
        while let Some(chunk) = chunks.next() {
            let page = store.history(&query).await.expect(STEP);
            assert_eq!(
                (&page.entries[..], page.more.is_some()),
                (chunk, chunks.peek().is_some())
            );
            query.before = page.more;
        }
    }
}

async fn an_entry_is_stored_once_with_the_end_of_its_output(open: Open<'_>) {
    let store = open(scope("once"));
    let lease = win(&store, noon()).await;
    let printing = |id, output: &str| Entry {
        output: Some(output.to_owned()),
        ..entry("a", id, noon())
    };
    let kept = "x".repeat(Entry::OUTPUT_LIMIT - 1);
    for _ in 0..2 {
        lease.append(entry("a", 1, noon()));
        lease.append(printing(2, ""));
        lease.append(printing(u64::MAX, &format!("é{kept}")));
        lease.flush().await.expect(STEP);
    }
    lease.append(Entry {
        failed: true,
        ..printing(2, "again")
    });
    lease.release().await.expect(STEP);

    let page = store.history(&Query::default()).await.expect(STEP);
    assert_eq!(ids(&store, Query::default()).await, [u64::MAX, 2, 1]);
    assert!(page.entries[1].failed && page.entries.iter().all(|entry| entry.output.is_none()));
    assert_eq!(store.output("a", u64::MAX).await, Ok(Some(kept)));
    assert_eq!(store.output("a", 2).await, Ok(Some("again".to_owned())));
    for (job, id) in [("a", 1), ("a", 3), ("b", 2)] {
        assert_eq!(store.output(job, id).await, Ok(None));
    }
}

async fn history_ages_but_each_jobs_latest_stays(open: Open<'_>) {
    let store = open(scope("aging"));
    for day in 0..16 {
        let now = noon() + DAY * day;
        let lease = win(&store, now).await;
        lease.keep_history(DAY * 5);
        if day == 0 {
            lease.append(entry("removed", 100, now));
        }
        lease.append(Entry {
            failed: day % 2 == 0,
            output: Some(String::new()),
            ..entry("a", day.into(), now)
        });
        lease.release().await.expect(STEP);
    }
    let kept = ids(&store, Query::default()).await;
    // A store may prune late, but never early.
    assert_eq!(kept[..7], [15, 14, 13, 12, 11, 10, 9]);
    assert!(kept.len() <= 10 && kept.last() == Some(&100), "{kept:?}");
    assert_eq!(store.output("a", 1).await, Ok(None));
}

async fn a_clock_that_is_a_year_ahead_deletes_nothing(open: Open<'_>) {
    let store = open(scope("clock"));
    let ahead = (0..20).map(|hours| noon() + DAY * 365 + HOUR * hours);
    let times = [noon(), noon() + DAY * 2]
        .into_iter()
        .chain(ahead)
        .chain([noon() + DAY * 3, noon() + DAY * 5]);
    for (id, now) in (0..).zip(times) {
        let lease = win(&store, now).await;
        lease.append(entry("a", id, now));
        lease.release().await.expect(STEP);
    }
    assert_eq!(ids(&store, Query::default()).await.len(), 24);
}

/// The time at which the tests start.
pub fn noon() -> Timestamp {
    "2027-01-01T12:00:00.123456789Z"
        .parse()
        .expect("it is a time")
}

/// The tests' scope called `name`.
pub fn scope(name: &str) -> Scope {
    Scope::new("t", name, 1)
}

/// A success that printed nothing.
pub fn entry(job: &str, id: u64, at: Timestamp) -> Entry {
    Entry {
        job: job.to_owned(),
        id,
        at,
        failed: false,
        json: format!(r#"{{"n": {id}}}"#),
        output: None,
    }
}

/// Takes a lease, and panics unless it is free.
pub async fn win(store: &Store, now: Timestamp) -> Lease {
    match store
        .acquire(now, Some(HOUR), Duration::ZERO)
        .await
        .expect(STEP)
    {
        Acquired::Won(lease) => lease,
        Acquired::Held(holder) => panic!("held by {holder:?}"),
    }
}

/// What a bid learned of the holder. Panics if it won.
pub fn life(bid: Acquired) -> Life {
    match bid {
        Acquired::Won(_) => panic!("the lease was free"),
        Acquired::Held(holder) => holder.life,
    }
}

/// The ids of the entries that match.
pub async fn ids(store: &Store, query: Query) -> Vec<u64> {
    let page = store.history(&query).await.expect(STEP);
    page.entries.iter().map(|entry| entry.id).collect()
}
