//! The rules of [`ScheduleStore`], as a test for any store.

use std::time::Duration;

use jiff::Timestamp;

use super::contract::{
    Definition, Exchange, Fence, Past, Put, Reply, ScheduleStore, Stored, Then, Verdict, Want,
    Write,
};
use super::document::Document;
use crate::Error;

const LEASE: i64 = 10;

/// Puts an empty `store` through every rule, on a simulated clock.
///
/// # Errors
/// When a step fails.
///
/// # Panics
/// When the store breaks a rule.
pub async fn check(store: &dyn ScheduleStore) -> Result<(), Error> {
    definitions(store).await?;
    claims(store).await?;
    takeovers(store).await?;
    lost_answers(store).await?;
    edits_under_a_claim(store).await?;
    history(store).await?;
    a_clock_that_is_set_back(store).await
}

async fn definitions(store: &dyn ScheduleStore) -> Result<(), Error> {
    let keys = ["B", "a", "a'\"\\ {%}\n", "é"];
    let reversed = keys.iter().rev().map(|key| put(key, "idle", 0));
    store.put(reversed.collect()).await?;
    assert_eq!(names(&store.list("", usize::MAX).await?), keys);
    assert_eq!(names(&store.list("a", 2).await?), keys[1..3]);

    let mut edit = put("a", "idle", 0);
    let first = edit.definition.clone();
    (edit.definition.since, edit.record) = (at(5), Document::new(1));
    let mut stored = Vec::new();
    for (schedule, payload) in [("@daily", "null"), ("@daily", "1"), ("@hourly", "1")] {
        (edit.definition.schedule, edit.definition.payload) = (schedule.into(), payload.into());
        store.put(vec![edit.clone()]).await?;
        stored.extend(store.list("a", 1).await?);
    }
    assert_eq!(*stored[0].definition, first, "a repeat changes nothing");
    assert_eq!(stored[1].definition.since, first.since);
    assert_eq!(*stored[2].definition, edit.definition);
    assert_eq!(json(&stored[2].record), ["0"], "an edit leaves the record");
    assert!(stored.is_sorted_by(|old, new| old.version < new.version));

    for (seen, id, is_set) in [(1, 1, false), (2, 2, true), (2, 3, false)] {
        let control = store.control("a", stored[seen].version, Document::new(id));
        assert_eq!(control.await?, is_set);
    }
    assert_eq!(json(&store.list("a", 1).await?[0].controls), ["2"]);
    for key in keys {
        assert!(store.remove(key).await? && !store.remove(key).await?);
    }
    assert!(store.list("", 1).await?.is_empty());
    Ok(())
}

async fn claims(store: &dyn ScheduleStore) -> Result<(), Error> {
    let [mut a, mut b] = [1, 2].map(|number| Replica::new(store, number, "claims"));
    let due = [("c1", 12), ("c2", 11), ("c3", 13), ("c4", 14)];
    let due = due.map(|(key, wake)| put(key, "claims", wake));
    store.put(due.into()).await?;
    store.put(vec![put("other", "unknown", 0)]).await?;

    let early = a.ask(10, 9, Vec::new()).await?;
    assert_eq!((early.claimed.len(), early.next), (0, Some(at(11))));
    let first = a.ask(13, 1, Vec::new()).await?.claimed;
    assert_eq!(names(&first), ["c2"], "the longest due comes first");
    let release = a.write(&first[0], 7, Then::Release(Some(at(15))));
    let rest = b.ask(13, 9, Vec::new()).await?;
    assert_eq!((rest.claimed.len(), rest.next), (2, Some(at(14))));

    let theirs = b.ask(13, 0, vec![release.clone()]).await?;
    assert_eq!(theirs.verdicts, [Verdict::Fenced]);
    let ours = a.ask(14, 9, vec![release.clone()]).await?;
    assert_eq!(ours.verdicts, [Verdict::Written]);
    assert_eq!(names(&ours.claimed), ["c4"]);
    let again = a.ask(15, 9, vec![release]).await?;
    assert_eq!(again.verdicts, [Verdict::Fenced], "it was released");
    assert_eq!(json(&again.claimed[0].record), ["7"]);
    Ok(())
}

async fn takeovers(store: &dyn ScheduleStore) -> Result<(), Error> {
    let [mut a, mut b] = [3, 4].map(|number| Replica::new(store, number, "dies"));
    store.put(vec![put("t", "dies", 100)]).await?;
    let claimed = a.ask(100, 1, Vec::new()).await?.claimed;
    let start = a.write(&claimed[0], 1, Then::Hold);
    let late = a.write(&claimed[0], 2, Then::Release(None));
    let beat = a.ask(105, 1, vec![start.clone()]).await?;
    assert_eq!(beat.verdicts, [Verdict::Written]);
    assert!(beat.claimed.is_empty());

    assert!(b.ask(104 + LEASE, 1, Vec::new()).await?.claimed.is_empty());
    b.ask(105 + LEASE, 0, Vec::new()).await?;
    let again = a.ask(105, 0, vec![start]).await?.verdicts;
    assert_eq!(again, [Verdict::Written], "nobody has wanted it");
    let taken = b.ask(105 + LEASE, 1, Vec::new()).await?.claimed;
    assert_eq!(json(&taken[0].record), ["1"]);
    let mut end = b.write(&taken[0], 3, Then::Release(None));
    assert_eq!(a.ask(116, 0, vec![late]).await?.verdicts, [Verdict::Fenced]);

    end.completed = Some(true);
    let untrue = b.ask(116, 0, vec![end.clone()]).await?;
    assert_eq!(untrue.verdicts, [Verdict::Contradicted]);
    (end.completed, end.record, end.history) = (Some(false), None, Vec::new());
    assert_eq!(b.ask(116, 0, vec![end]).await?.verdicts, [Verdict::Written]);
    assert_eq!(json(&store.list("t", 1).await?[0].record), ["1"]);
    assert_eq!(json(&store.history("t", 9).await?), ["1"]);
    let never = b.ask(199, 1, Vec::new()).await?;
    assert_eq!((never.claimed.len(), never.next), (0, None));
    Ok(())
}

async fn lost_answers(store: &dyn ScheduleStore) -> Result<(), Error> {
    let mut a = Replica::new(store, 5, "lost");
    store
        .put(vec![put("l1", "lost", 199), put("l2", "lost", 200)])
        .await?;
    a.ask(200, 1, Vec::new()).await?;
    let lost = a.exchange(200, 1, Vec::new());
    store.exchange(&lost).await?;
    let mut retry = a.exchange(200, 9, Vec::new());
    retry.unanswered = Some(lost.fence.sequence);
    assert_eq!(names(&store.exchange(&retry).await?.claimed), ["l2"]);
    assert!(store.exchange(&lost).await.is_err(), "it was overtaken");
    Ok(())
}

async fn edits_under_a_claim(store: &dyn ScheduleStore) -> Result<(), Error> {
    let mut a = Replica::new(store, 6, "edited");
    store.put(vec![put("e", "edited", 999)]).await?;
    let control = async || {
        let version = store.list("e", 1).await?[0].version;
        store.control("e", version, Document::new(())).await
    };
    control().await?;
    let claimed = a.ask(300, 1, Vec::new()).await?.claimed;
    let release = a.write(&claimed[0], 1, Then::Release(None));
    control().await?;
    let held = a.ask(300, 1, Vec::new()).await?;
    assert!(held.claimed.is_empty());
    let reply = a.ask(300, 1, vec![release]).await?;
    assert_eq!(reply.verdicts, [Verdict::Outdated]);
    assert_eq!(names(&reply.claimed), ["e"]);

    let late = a.write(&reply.claimed[0], 2, Then::Hold);
    store.remove("e").await?;
    store.put(vec![put("e", "edited", 999)]).await?;
    assert_eq!(a.ask(300, 0, vec![late]).await?.verdicts, [Verdict::Fenced]);
    assert!(store.history("e", 9).await?.is_empty());

    store.put(vec![put("e", "moved", 999)]).await?;
    assert!(a.ask(300, 1, Vec::new()).await?.claimed.is_empty());
    let mut b = Replica::new(store, 7, "moved");
    assert_eq!(names(&b.ask(300, 1, Vec::new()).await?.claimed), ["e"]);
    Ok(())
}

async fn history(store: &dyn ScheduleStore) -> Result<(), Error> {
    let mut a = Replica::new(store, 8, "history");
    store.put(vec![put("h", "history", 0)]).await?;
    let claimed = a.ask(400, 1, Vec::new()).await?.claimed;
    let writes = [1, 2, 2, 3, 4].map(|id| a.write(&claimed[0], id, Then::Hold));
    for write in &writes[..4] {
        a.ask(400, 0, vec![write.clone()]).await?;
    }
    let all = store.history("h", usize::MAX).await?;
    assert_eq!(json(&all), ["3", "2", "1"]);
    assert_eq!(json(&store.history("h", 1).await?), ["3"]);

    let mut forgetful = a.exchange(400, 0, writes[4..].to_vec());
    forgetful.forget_before = at(2);
    store.exchange(&forgetful).await?;
    assert_eq!(json(&store.history("h", 9).await?), ["4", "3", "2"]);
    Ok(())
}

async fn a_clock_that_is_set_back(store: &dyn ScheduleStore) -> Result<(), Error> {
    let mut a = Replica::new(store, 9, "ahead");
    store.put(vec![put("s", "ahead", 9000)]).await?;
    for (now, claimed) in [(8000, 0), (7940, 0), (500, 1)] {
        assert_eq!(a.ask(now, 1, Vec::new()).await?.claimed.len(), claimed);
    }
    Ok(())
}

struct Replica<'a> {
    store: &'a dyn ScheduleStore,
    fence: Fence,
    handler: &'a str,
}

impl<'a> Replica<'a> {
    fn new(store: &'a dyn ScheduleStore, number: i64, handler: &'a str) -> Self {
        let (replica, sequence) = (i64::MAX - number, 0);
        let fence = Fence { replica, sequence };
        Self {
            store,
            fence,
            handler,
        }
    }

    fn exchange(&mut self, now: i64, room: usize, writes: Vec<Write>) -> Exchange {
        self.fence.sequence += 1;
        let handler = self.handler.into();
        Exchange {
            fence: self.fence,
            now: at(now),
            simulated: true,
            lease: Duration::from_secs(LEASE.unsigned_abs()),
            unanswered: None,
            writes,
            forget_before: at(0),
            wants: Vec::from_iter((room != 0).then_some(Want { handler, room })),
        }
    }

    async fn ask(&mut self, now: i64, room: usize, writes: Vec<Write>) -> Result<Reply, Error> {
        let exchange = self.exchange(now, room, writes);
        self.store.exchange(&exchange).await
    }

    /// Writes `id` as the record and as a row of history, under the claim of the last exchange.
    fn write(&self, claimed: &Stored, id: u8, then: Then) -> Write {
        Write {
            key: claimed.definition.key.clone(),
            claim: self.fence.sequence,
            version: claimed.version,
            completed: None,
            record: Some(Document::new(id)),
            history: vec![Past {
                id: id.into(),
                at: at(id.into()),
                failed: false,
                run: Document::new(id),
            }],
            then,
        }
    }
}

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(1_800_000_000 + second).unwrap_or_default()
}

fn put(key: &str, handler: &str, wake: i64) -> Put {
    Put {
        definition: Definition {
            key: key.into(),
            handler: handler.into(),
            schedule: "@daily".into(),
            payload: "null".into(),
            since: at(0),
        },
        wake: Some(at(wake)),
        record: Document::new(0),
    }
}

fn names(stored: &[Stored]) -> Vec<&str> {
    stored.iter().map(|one| &*one.definition.key).collect()
}

fn json<'a>(documents: impl IntoIterator<Item = &'a Document>) -> Vec<String> {
    documents.into_iter().map(Document::json).collect()
}
