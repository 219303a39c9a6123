//! The archive, on real files.

#![cfg(test)]

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use futures_util::future::join_all;
use jiff::Timestamp;
use rusqlite::Connection;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;
use timewindow_archive::*;

const DAY: Duration = Duration::from_hours(24);
const ROOMY: Retention = Retention {
    age: Duration::MAX,
    good: 1,
    bytes: u64::MAX,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Tally {
    stored: u32,
    lost: u32,
}

impl Record for Tally {
    type Event = ();

    fn apply(&mut self, (): &()) {
        self.stored += 1;
    }

    fn apply_lost(&mut self, (): &()) {
        self.lost += 1;
    }
}

struct Rig(TempDir);

impl Rig {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn path(&self) -> PathBuf {
        self.0.path().join("data.db")
    }

    fn open(&self, retention: Retention) -> Result<Archive<Tally>, Error> {
        Archive::open(Lock::take(&self.path())?.unwrap(), retention)
    }

    /// Opens it, stores each change at its own time, and closes it.
    async fn store(&self, retention: Retention, changes: impl IntoIterator<Item = Change<()>>) {
        let archive = self.open(retention).unwrap();
        for change in changes {
            let now = change.entry.as_ref().unwrap().snapshot.started_at;
            archive.write(vec![change], now).await.unwrap();
        }
        archive.close().await;
    }

    fn read(&self) -> Reader {
        Reader::open(&self.path()).unwrap()
    }

    fn export(&self, filter: &Filter) -> Export {
        self.read().export(filter).unwrap()
    }

    fn ids(&self) -> Vec<i64> {
        ids(self.export(&Filter::default()))
    }

    fn sql(&self, statements: &str) {
        Connection::open(self.path())
            .unwrap()
            .execute_batch(statements)
            .unwrap();
    }
}

fn ids(export: Export) -> Vec<i64> {
    export
        .map(|entry| entry.unwrap().snapshot.id.unwrap())
        .collect()
}

fn day(n: u32) -> Timestamp {
    Timestamp::UNIX_EPOCH + DAY * n
}

fn change(source: &str, status: Status, at: Timestamp, data: impl Into<String>) -> Change<()> {
    let snapshot = Snapshot {
        id: None,
        source: source.to_owned(),
        trigger: Trigger::Schedule,
        slot: Some(at),
        started_at: at,
        duration_ms: 12,
        status,
        error: (status != Status::Ok).then(|| "it failed".into()),
        warning: None,
    };
    let data = Some(data.into());
    Change {
        source: source.into(),
        event: (),
        entry: Some(Entry { snapshot, data }),
    }
}

fn daily(days: impl IntoIterator<Item = u32>) -> impl Iterator<Item = Change<()>> {
    days.into_iter()
        .map(|n| change("a", Status::Ok, day(n), ""))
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
    let archive = rig.open(ROOMY).unwrap();
    let id = archive
        .write(vec![change("a", Status::Failed, day(1), &*text)], day(1))
        .await;
    assert_eq!(id, Ok(Some(1)));
    let mut expected = change("a", Status::Failed, day(1), text).entry.unwrap();
    expected.snapshot.id = Some(1);
    assert_eq!(
        Vec::from_iter(rig.export(&Filter::default())),
        [Ok(expected)]
    );

    assert_eq!(archive.holds("a".into(), day(1)).await, Ok(true));
    assert_eq!(archive.holds("a".into(), day(0)).await, Ok(false));
    assert_eq!(archive.holds("b".into(), day(1)).await, Ok(false));
    archive.close().await;
    assert!(fs::metadata(rig.path()).unwrap().len() < 100_000);
    assert_eq!(rig.open(ROOMY).unwrap().seed(), archive.seed());
    assert_ne!(Rig::new().open(ROOMY).unwrap().seed(), archive.seed());
}

#[tokio::test]
async fn writers_that_share_a_commit_each_get_their_own_id() {
    let rig = Rig::new();
    let archive = rig.open(ROOMY).unwrap();
    let writes = (1..=300)
        .map(|n| archive.write(vec![change("a", Status::Ok, day(1), n.to_string())], day(1)));
    let ids = join_all(writes).await;
    let entries = Vec::from_iter(rig.export(&Filter::default()).flatten());
    assert_eq!(entries.len(), 300);
    for Entry { snapshot, data } in entries {
        assert_eq!(
            ids[data.unwrap().parse::<usize>().unwrap() - 1],
            Ok(snapshot.id)
        );
    }
}

#[tokio::test]
async fn age_prunes_past_its_edge_but_keeps_each_sources_last_good_snapshots() {
    for (good, kept) in [
        (1, &[3, 6, 7][..]),
        (2, &[1, 3, 6, 7]),
        (3, &[1, 3, 5, 6, 7]),
    ] {
        let rig = Rig::new();
        let retention = Retention {
            age: DAY * 10,
            good,
            ..ROOMY
        };
        let archive = rig.open(retention).unwrap();
        let dead = [
            (1, Status::Ok),
            (2, Status::Failed),
            (3, Status::Ok),
            (4, Status::Failed),
        ]
        .map(|(n, status)| change("dead", status, day(n), ""));
        let live = [day(20) - Duration::from_micros(1), day(20), day(30)]
            .map(|at| change("live", Status::Ok, at, ""));
        archive
            .write(dead.into_iter().chain(live).collect(), day(30))
            .await
            .unwrap();
        archive.retain(retention);
        archive.write(Vec::new(), day(30)).await.unwrap();
        assert_eq!(rig.ids(), kept);
    }
}

#[tokio::test]
async fn a_clock_that_is_ahead_prunes_no_faster_than_time_passes() {
    let retention = Retention {
        age: DAY * 10,
        ..ROOMY
    };
    for jump in [3, 365] {
        let rig = Rig::new();
        rig.store(retention, daily(1..=10)).await;
        // Each reading is a new process's, and not always a later one.
        for n in [11, 13, 12] {
            rig.store(retention, daily([n + jump])).await;
        }
        assert_eq!(rig.ids()[0], 2, "{jump}");

        rig.store(retention, daily([14])).await;
        for which in [Which::Latest, Which::LastGood] {
            let entry = rig.read().snapshot("a", which).unwrap().unwrap();
            assert_eq!(entry.snapshot.started_at, day(14));
        }
        rig.store(retention, daily(15..=40)).await;
        assert_eq!(rig.ids()[0], 29, "pruning goes on, a day's pause behind");
    }
}

#[tokio::test]
async fn the_largest_user_gives_way_first() {
    // The second is over the limit by itself.
    for large in [100_000, 1_000_000] {
        let rig = Rig::new();
        let small = (1..=20).map(|n| change("small", Status::Ok, day(n), noise(2000)));
        let large = (21..=35).map(|n| change("large", Status::Ok, day(n), noise(large)));
        rig.store(
            Retention {
                bytes: 400_000,
                ..ROOMY
            },
            small.chain(large),
        )
        .await;
        let ids = rig.ids();
        assert_eq!(ids, Vec::from_iter((1..=20).chain(ids[20]..=35)));
        assert!(25 < ids[20]);
    }
}

#[tokio::test]
async fn a_record_remembers_a_write_that_failed() {
    let rig = Rig::new();
    let archive = rig.open(ROOMY).unwrap();
    let write = || archive.write(daily([1]).collect(), day(1));
    let refuse = |table| {
        rig.sql(&format!("CREATE TRIGGER {table}_fail BEFORE INSERT ON {table} BEGIN SELECT raise(FAIL, 'no'); END"));
    };
    let tally = || rig.read().records::<Tally>().unwrap().remove("a").unwrap();
    refuse("snapshots");
    write().await.unwrap_err();
    assert_eq!(tally(), Tally { stored: 0, lost: 1 });

    refuse("sources");
    write().await.unwrap_err();
    rig.sql("DROP TRIGGER snapshots_fail; DROP TRIGGER sources_fail");
    write().await.unwrap();
    assert_eq!(tally(), Tally { stored: 1, lost: 2 });
}

#[tokio::test]
async fn size_prunes_the_oldest_and_gives_the_space_back() {
    let (rig, limit) = (Rig::new(), 400_000);
    let archive = rig.open(ROOMY).unwrap();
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
    let (size, ids) = (fs::metadata(rig.path()).unwrap().len(), rig.ids());
    assert!((limit * 3 / 4..=limit + 4096).contains(&size), "{size}");
    assert_eq!(ids, Vec::from_iter([1].into_iter().chain(ids[1]..=211)));
}

#[tokio::test]
async fn an_export_filters_and_ends_where_the_data_did_when_it_began() {
    let rig = Rig::new();
    let archive = rig.open(ROOMY).unwrap();
    let changes = [("a", 3), ("b", 1), ("c", 2), ("a", 2), ("a", 2)];
    let changes =
        changes.map(|(source, n)| change(source, Status::Ok, day(n), "x".repeat(200_000)));
    archive.write(changes.into(), day(3)).await.unwrap();

    let ids = |sources: &[&str], since| {
        ids(rig.export(&Filter {
            sources: sources.iter().map(|name| name.to_string()).collect(),
            since,
        }))
    };
    assert_eq!(ids(&[], None), [2, 3, 4, 5, 1]);
    assert_eq!(ids(&["a"], Some(day(2))), [4, 5, 1]);
    assert_eq!(ids(&["a"], Some(day(2) + Duration::from_micros(1))), [1]);
    assert_eq!(ids(&["b", "c"], None), [2, 3]);
    assert_eq!(ids(&["x' OR 1 --"], None), [0; 0]);

    let mut export = rig.export(&Filter::default());
    export.next().unwrap().unwrap();
    archive
        .write(vec![change("a", Status::Ok, day(4), "")], day(4))
        .await
        .unwrap();
    assert_eq!(export.map(Result::unwrap).count(), 4);

    let mut export = rig.export(&Filter::default());
    export.next().unwrap().unwrap();
    rig.sql("DELETE FROM snapshots WHERE id = 4");
    let read = Vec::from_iter(export.map(|entry| entry.is_ok()));
    assert_eq!(read, [true, true, true, true, false], "one was pruned");
}

#[test]
fn a_newer_or_foreign_database_is_refused_untouched() {
    let newer = "PRAGMA application_id = 0x74776364; PRAGMA user_version = 2; CREATE TABLE t (c)";
    for (setup, cause) in [
        (newer, "upgrade"),
        ("CREATE TABLE t (c)", "some other database"),
    ] {
        let rig = Rig::new();
        rig.sql(setup);
        let before = fs::read(rig.path()).unwrap();
        for error in [rig.open(ROOMY).err(), Reader::open(&rig.path()).err()] {
            assert!(error.unwrap().to_string().contains(cause));
        }
        assert_eq!(fs::read(rig.path()).unwrap(), before);
    }
}

#[tokio::test]
async fn damaged_data_is_an_error_and_not_a_wrong_snapshot() {
    for damage in [
        "duration_ms = 13",
        "status = 'failed'",
        "started_at = started_at + 1",
        "data = unhex(replace(hex(data), hex('1234'), hex('1235')))",
        "data = NULL",
        "size = size + 1",
        "status = 'oj'",
        "source = 9",
    ] {
        let rig = Rig::new();
        rig.store(
            ROOMY,
            (1..=3).map(|n| change("a", Status::Ok, day(n), "[1234]")),
        )
        .await;
        rig.sql(&format!("UPDATE snapshots SET {damage} WHERE id = 2"));
        let read = Vec::from_iter(rig.export(&Filter::default()));
        assert!(
            matches!(read[..], [Ok(_), Err(_), Ok(_)]),
            "{damage}: {read:?}"
        );
    }
}

#[tokio::test]
async fn whatever_part_of_the_file_is_lost_the_rest_is_exported_with_an_error() {
    const PAGE: usize = 4096;
    let rig = Rig::new();
    let changes = (1..=30).map(|n| change("a", Status::Ok, day(n), noise(400 * n as usize)));
    rig.store(ROOMY, changes).await;
    let (file, all) = (
        fs::read(rig.path()).unwrap(),
        Vec::from_iter(rig.export(&Filter::default())),
    );
    let readable =
        |bytes: &[u8]| {
            let copy = Rig::new();
            fs::write(copy.path(), bytes).unwrap();
            let export =
                Reader::open(&copy.path()).and_then(|reader| reader.export(&Filter::default()));
            let read = export.map_or_else(|error| vec![Err(error)], Vec::from_iter);
            let (good, errors): (Vec<_>, Vec<_>) = read.into_iter().partition(Result::is_ok);
            assert!(good.iter().all(|entry| all.contains(entry)));
            assert!(good.is_sorted_by(
                |a, b| a.as_ref().unwrap().snapshot.id < b.as_ref().unwrap().snapshot.id
            ));
            assert!(good == all || !errors.is_empty());
            good.len()
        };

    for length in (0..file.len())
        .step_by(PAGE / 2)
        .chain([1, 50, file.len() - 200])
    {
        let good = readable(&file[..length]);
        assert!(
            length < file.len() / 2 + PAGE || 15 <= good,
            "{good} in {length}"
        );
    }
    let mut fatal = 0;
    for page in 0..file.len() / PAGE {
        let mut bytes = file.clone();
        bytes[page * PAGE..][..PAGE].fill(0);
        fatal += usize::from(readable(&bytes) < 24);
    }
    assert!(
        fatal <= 4,
        "only the schema, and the tops of the tables: {fatal}"
    );
}

#[tokio::test]
async fn a_file_that_was_cut_or_emptied_is_not_written_to() {
    let rig = Rig::new();
    rig.store(ROOMY, daily(1..=3)).await;
    let file = fs::read(rig.path()).unwrap();
    for length in [file.len() - 200, file.len() - 4096, 0] {
        fs::write(rig.path(), &file[..length]).unwrap();
        assert!(rig.open(ROOMY).is_err());
        assert_eq!(fs::read(rig.path()).unwrap(), file[..length]);
    }
    fs::remove_file(rig.path()).unwrap();
    rig.store(ROOMY, daily([4])).await;
}

#[tokio::test]
async fn a_file_that_is_emptied_under_its_writer_takes_no_snapshot_in_silence() {
    let rig = Rig::new();
    let archive = rig.open(ROOMY).unwrap();
    let write = || archive.write(daily([1]).collect(), day(1));
    write().await.unwrap();
    fs::write(rig.path(), "").unwrap();
    write().await.unwrap_err();
}

#[test]
fn two_names_for_one_database_share_one_lock() {
    let rig = Rig::new();
    assert_eq!(Lock::holder(&rig.path()), Ok(None));
    let lock = Lock::take(&rig.path()).unwrap().unwrap();
    let link = rig.0.path().join("link.db");
    std::os::unix::fs::symlink(rig.path(), &link).unwrap();
    assert_eq!(Lock::take(&link).unwrap().unwrap_err(), " ");
    lock.announce("me").unwrap();
    assert_eq!(Lock::holder(&link), Ok(Some("me".into())));
}
