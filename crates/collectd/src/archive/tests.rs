//! The database, on real files.

use std::fs;
use std::time::Duration;

use futures_util::future::join_all;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::*;
use crate::plan::Event;
use crate::snapshot::Snapshot;

const DAY: Duration = Duration::from_hours(24);
const ROOMY: Retention = Retention {
    age: Duration::MAX,
    bytes: u64::MAX,
};

struct Rig(TempDir);

impl Rig {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn path(&self) -> PathBuf {
        self.0.path().join("data.db")
    }

    async fn open(&self, retention: Retention) -> Result<Archive, Error> {
        Archive::open(Lock::when_free(&self.path()).await, retention)
    }

    fn export(&self, filter: &Filter) -> Export {
        Reader::open(&self.path()).unwrap().export(filter).unwrap()
    }

    fn ids(&self, filter: &Filter) -> Vec<i64> {
        self.export(filter)
            .rest()
            .iter()
            .map(|line| line["id"].as_i64().unwrap())
            .collect()
    }
}

impl Lock {
    /// Another test's child can hold a closed lock for the moment between its fork and its exec.
    pub(crate) async fn when_free(data: &Path) -> Self {
        loop {
            match Self::take(data).unwrap() {
                Ok(lock) => return lock,
                Err(_) => tokio::time::sleep(Self::RETRY).await,
            }
        }
    }
}

impl Export {
    pub(crate) fn rest(&mut self) -> Vec<Value> {
        let text: String = std::iter::from_fn(|| self.next_page().unwrap()).collect();
        text.lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }
}

fn day(n: u32) -> Timestamp {
    Timestamp::UNIX_EPOCH + DAY * n
}

fn change(source: &str, status: Status, at: Timestamp, output: impl Into<Vec<u8>>) -> Change {
    let event = Event::Collected {
        snapshot: Snapshot::example(source, status, at),
        next: None,
    };
    Change {
        source: source.into(),
        event,
        output: Some(output.into()),
    }
}

/// Text that compresses to about half its length.
fn noise(bytes: usize) -> String {
    let mut random = vec![0; bytes / 2];
    getrandom::fill(&mut random).unwrap();
    random.iter().map(|byte| format!("{byte:02x}")).collect()
}

#[tokio::test]
async fn a_snapshot_comes_back_whole_and_is_stored_compressed() {
    let (rig, text) = (Rig::new(), "0123456789".repeat(100_000));
    let archive = rig.open(ROOMY).await.unwrap();
    let id = archive
        .write(vec![change("a", Status::Failed, day(1), &*text)], day(1))
        .await;
    assert_eq!(id, Ok(Some(1)));
    let expected = json!({
        "id": 1, "source": "a", "trigger": "schedule", "slot": "1970-01-02T00:00:00Z", "started_at": "1970-01-02T00:00:00Z",
        "duration_ms": 12, "status": "failed", "error": "it failed", "warning": null, "data": text,
    });
    assert_eq!(rig.export(&Filter::default()).rest(), [expected]);

    assert_eq!(archive.holds("a".into(), day(1)).await, Ok(true));
    assert_eq!(archive.holds("a".into(), day(0)).await, Ok(false));
    assert_eq!(archive.holds("b".into(), day(1)).await, Ok(false));
    archive.close().await;
    assert!(fs::metadata(rig.path()).unwrap().len() < 100_000);
    assert_eq!(rig.open(ROOMY).await.unwrap().seed(), archive.seed());
    assert_ne!(Rig::new().open(ROOMY).await.unwrap().seed(), archive.seed());
}

#[tokio::test]
async fn writers_that_share_a_commit_each_get_their_own_id() {
    let rig = Rig::new();
    let archive = rig.open(ROOMY).await.unwrap();
    let writes = (1..=300)
        .map(|n| archive.write(vec![change("a", Status::Ok, day(1), n.to_string())], day(1)));
    let ids = join_all(writes).await;
    let lines = rig.export(&Filter::default()).rest();
    assert_eq!(lines.len(), 300);
    for line in lines {
        assert_eq!(
            ids[line["data"].as_u64().unwrap() as usize - 1],
            Ok(line["id"].as_i64())
        );
    }
}

#[tokio::test]
async fn age_prunes_past_its_edge_but_keeps_each_last_good_snapshot() {
    let rig = Rig::new();
    let archive = rig
        .open(Retention {
            age: DAY * 10,
            ..ROOMY
        })
        .await
        .unwrap();
    let dead = [(1, Status::Ok), (2, Status::Ok), (3, Status::Failed)]
        .map(|(n, status)| change("dead", status, day(n), ""));
    let live = [
        day(20) - Duration::from_micros(1),
        day(20),
        day(25),
        day(30),
    ]
    .map(|at| change("live", Status::Ok, at, ""));
    archive
        .write(dead.into_iter().chain(live).collect(), day(30))
        .await
        .unwrap();
    archive.write(Vec::new(), day(30)).await.unwrap();
    assert_eq!(rig.ids(&Filter::default()), [2, 5, 6, 7]);

    archive.write(Vec::new(), day(3650)).await.unwrap();
    assert_eq!(
        rig.ids(&Filter::default()),
        [2, 6, 7],
        "a clock that jumps ahead empties nothing"
    );
}

#[tokio::test]
async fn size_prunes_the_oldest_and_gives_the_space_back() {
    let (rig, limit) = (Rig::new(), 400_000);
    let archive = rig.open(ROOMY).await.unwrap();
    let mut changes = vec![change("dead", Status::Ok, day(0), noise(20_000))];
    changes.extend((1..=200).map(|n| change("live", Status::Ok, day(n), noise(20_000))));
    archive.write(changes, day(200)).await.unwrap();

    archive.retain(Retention {
        bytes: limit,
        ..ROOMY
    });
    for n in 201..=210 {
        archive
            .write(
                vec![change("live", Status::Ok, day(n), noise(20_000))],
                day(n),
            )
            .await
            .unwrap();
    }
    archive.close().await;
    let (size, ids) = (
        fs::metadata(rig.path()).unwrap().len(),
        rig.ids(&Filter::default()),
    );
    assert!((limit * 3 / 4..=limit + 4096).contains(&size), "{size}");
    assert_eq!(ids, Vec::from_iter([1].into_iter().chain(ids[1]..=211)));
}

#[tokio::test]
async fn an_export_filters_and_ends_where_the_data_did_when_it_began() {
    let rig = Rig::new();
    let archive = rig.open(ROOMY).await.unwrap();
    let changes = [("a", 3), ("b", 1), ("c", 2), ("a", 2), ("a", 2)];
    let changes =
        changes.map(|(source, n)| change(source, Status::Ok, day(n), "x".repeat(200_000)));
    archive.write(changes.into(), day(3)).await.unwrap();

    let ids = |sources: &[&str], since| {
        rig.ids(&Filter {
            sources: sources.iter().map(|name| name.to_string()).collect(),
            since,
        })
    };
    assert_eq!(ids(&[], None), [2, 3, 4, 5, 1]);
    assert_eq!(ids(&["a"], Some(day(2))), [4, 5, 1]);
    assert_eq!(ids(&["a"], Some(day(2) + Duration::from_micros(1))), [1]);
    assert_eq!(ids(&["b", "c"], None), [2, 3]);
    assert_eq!(ids(&["x' OR 1 --"], None), [0; 0]);

    let mut export = rig.export(&Filter::default());
    assert_eq!(export.next_page().unwrap().unwrap().lines().count(), 1);
    archive
        .write(vec![change("a", Status::Ok, day(4), "")], day(4))
        .await
        .unwrap();
    assert_eq!(export.rest().len(), 4);
}

#[tokio::test]
async fn a_newer_or_foreign_database_is_refused_untouched() {
    let newer = format!(
        "PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = 2; CREATE TABLE t (c)"
    );
    for (setup, cause) in [
        (&*newer, "upgrade collectd"),
        ("CREATE TABLE t (c)", "some other database"),
    ] {
        let rig = Rig::new();
        Connection::open(rig.path())
            .unwrap()
            .execute_batch(setup)
            .unwrap();
        let before = fs::read(rig.path()).unwrap();
        for error in [rig.open(ROOMY).await.err(), Reader::open(&rig.path()).err()] {
            assert!(error.unwrap().to_string().contains(cause));
        }
        assert_eq!(fs::read(rig.path()).unwrap(), before);
    }
}

#[tokio::test]
async fn damaged_data_is_an_error_and_not_a_wrong_snapshot() {
    let rig = Rig::new();
    let archive = rig.open(ROOMY).await.unwrap();
    archive
        .write(vec![change("a", Status::Ok, day(1), "[1234]")], day(1))
        .await
        .unwrap();
    let flip = "UPDATE snapshots SET data = unhex(replace(hex(data), hex('1234'), hex('1235')))";
    Connection::open(rig.path())
        .unwrap()
        .execute_batch(flip)
        .unwrap();
    assert!(
        rig.export(&Filter::default())
            .next_page()
            .unwrap_err()
            .to_string()
            .contains("checksum")
    );
}

#[test]
fn two_names_for_one_database_share_one_lock() {
    let rig = Rig::new();
    assert_eq!(Lock::holder(&rig.path()), Ok(None));
    let lock = Lock::take(&rig.path()).unwrap().unwrap();
    let link = rig.0.path().join("link.db");
    std::os::unix::fs::symlink(rig.path(), &link).unwrap();
    assert_eq!(Lock::take(&link).unwrap().unwrap_err(), Holder::Starting);
    lock.announce(Holder::Command { pid: 7 }).unwrap();
    assert_eq!(Lock::holder(&link), Ok(Some(Holder::Command { pid: 7 })));
}
