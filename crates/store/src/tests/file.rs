//! What only a file has to get right.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tempfile::TempDir;
use tokio::time::timeout;

use super::conformance::{self, DAY, HOUR, entry, ids, life, noon, scope, win};
use crate::{Entry, Error, Life, Location, Query, Store};

const PATIENCE: Duration = Duration::from_secs(60);

struct Folder {
    _parent: TempDir,
    file: PathBuf,
}

impl Folder {
    fn new() -> Self {
        let parent = tempfile::tempdir().unwrap();
        Self {
            file: parent.path().join("state/state.db"),
            _parent: parent,
        }
    }

    fn store(&self) -> Store {
        Store::lazy(&Location::File(self.file.clone()), scope("x"), PATIENCE).unwrap()
    }

    async fn reader(&self) -> Store {
        let location = Location::File(self.file.clone());
        Store::open_read_only(&location, scope("x"), PATIENCE)
            .await
            .unwrap()
    }

    async fn tick(&self, entries: impl IntoIterator<Item = Entry>) {
        let lease = win(&self.store(), noon()).await;
        for n in 0..8 {
            lease.put(&format!("job {n}"), &n.to_string().repeat(150));
        }
        entries.into_iter().for_each(|entry| lease.append(entry));
        lease.release().await.unwrap();
    }
}

#[tokio::test]
async fn sqlite_conforms() {
    let folder = Folder::new();
    let location = Location::File(folder.file.clone());
    conformance::run(&|scope| Store::lazy(&location, scope, PATIENCE).unwrap()).await;
}

#[tokio::test]
async fn no_state_remembers_nothing_and_takes_no_control() {
    let store = Store::lazy(&Location::None, scope("x"), PATIENCE).unwrap();
    let (first, _second) = (win(&store, noon()).await, win(&store, noon()).await);
    first.put("a", &1);
    first.flush().await.unwrap();
    assert!(first.is_held() && store.read(&[]).await.unwrap().records.is_empty());
    assert!(store.control("pause", Some(&1)).await.is_err());
}

#[tokio::test]
async fn a_lock_is_proof_of_life_and_its_idle_holder_is_woken_by_a_control() {
    let folder = Folder::new();
    let lease = win(&folder.store(), noon()).await;
    assert_eq!(
        life(folder.store().acquire(noon(), None, HOUR).await.unwrap()),
        Life::Alive
    );
    // The first change comes before the holder listens.
    for value in 0..3 {
        folder.store().control("pause", Some(&value)).await.unwrap();
        timeout(PATIENCE, lease.controls_changed()).await.unwrap();
        assert_eq!(lease.controls().get("pause"), Ok(Some(value)));
    }
}

#[tokio::test]
async fn a_holder_whose_files_go_away_stops_whether_busy_or_idle() {
    let upsets: [fn(&Path); 5] = [
        |file| fs::remove_dir_all(file.with_file_name("")).unwrap(),
        |file| fs::rename(file.with_file_name(""), file.with_file_name("../moved")).unwrap(),
        |file| fs::remove_file(file).unwrap(),
        |file| fs::rename(file.with_extension("backup"), file).unwrap(),
        |file| {
            let files = fs::read_dir(file.with_file_name(""))
                .unwrap()
                .map(|file| file.unwrap().path());
            files
                .filter(|file| file.extension() == Some("lock".as_ref()))
                .for_each(|lock| fs::remove_file(lock).unwrap());
        },
    ];
    for (upset, is_idle) in upsets
        .into_iter()
        .flat_map(|upset| [(upset, false), (upset, true)])
    {
        let folder = Folder::new();
        folder.tick([]).await;
        fs::copy(&folder.file, folder.file.with_extension("backup")).unwrap();
        let lease = win(&folder.store(), noon()).await;
        if is_idle {
            folder.store().control("listen", Some(&1)).await.unwrap();
            lease.controls_changed().await;
        }
        upset(&folder.file);
        if is_idle {
            timeout(PATIENCE, lease.lost()).await.unwrap();
        }
        assert_eq!(
            lease.refresh().await,
            Err(Error::Removed(folder.file.clone()))
        );
        assert!(!lease.is_held() && lease.release().await.is_err());
        folder.tick([]).await;
        folder.store().read(&[]).await.unwrap();
    }
}

#[tokio::test]
async fn any_damage_gives_the_right_state_or_an_error() {
    let folder = Folder::new();
    folder.tick((0..3).map(|id| entry("a", id, noon()))).await;
    folder.store().control("pause", Some(&true)).await.unwrap();
    let all = async |store: Store| {
        let found = store.read(&[]).await?;
        Ok::<_, Error>((found.records, found.controls, found.heartbeat))
    };
    let (whole, right) = (
        fs::read(&folder.file).unwrap(),
        all(folder.store()).await.unwrap(),
    );

    for length in (0..whole.len())
        .step_by(1024)
        .chain([1, whole.len() - 200, whole.len() - 1])
    {
        for store in [folder.reader().await, folder.store()] {
            fs::write(&folder.file, &whole[..length]).unwrap();
            let found = all(store).await;
            assert!(
                matches!(found, Err(Error::DamagedFile { .. })),
                "{length} bytes: {found:?}"
            );
        }
    }
    // The start of each page, where its structure is, and a share of all else that is in use.
    let offsets = (0..whole.len())
        .filter(|at| *at < 120 || at % 4096 < 28 || (whole[*at] != 0 && at % 5 == 0));
    for at in offsets {
        let mut flipped = whole.clone();
        flipped[at] ^= 1 << (at % 8);
        fs::write(&folder.file, flipped).unwrap();
        let found = all(if at % 4 == 0 {
            folder.store()
        } else {
            folder.reader().await
        })
        .await;
        assert!(
            found.is_err() || found.as_ref() == Ok(&right),
            "byte {at}: {found:?}"
        );
        for log in ["db-wal", "db-shm"] {
            let _ = fs::remove_file(folder.file.with_extension(log));
        }
    }
}

#[tokio::test]
async fn a_changed_entry_is_damage() {
    let folder = Folder::new();
    folder.tick([entry("a", 1, noon())]).await;
    rusqlite::Connection::open(&folder.file)
        .unwrap()
        .execute_batch("UPDATE history SET failed = 1")
        .unwrap();
    assert!(matches!(
        folder.store().history(&Query::default()).await,
        Err(Error::DamagedFile { .. })
    ));
}

#[tokio::test]
async fn a_file_that_was_never_finished_or_was_moved_away_starts_afresh() {
    let folder = Folder::new();
    folder.tick([]).await;
    fs::remove_file(&folder.file).unwrap();
    assert!(folder.store().read(&[]).await.unwrap().records.is_empty());

    for begun in ["", "PRAGMA journal_mode = WAL"] {
        let folder = Folder::new();
        crate::create_private_file(&folder.file).unwrap();
        rusqlite::Connection::open(&folder.file)
            .unwrap()
            .execute_batch(begun)
            .unwrap();
        assert!(
            folder
                .reader()
                .await
                .read(&[])
                .await
                .unwrap()
                .records
                .is_empty()
        );
        folder.tick([]).await;
    }
}

#[tokio::test]
async fn an_upgrade_that_fails_halfway_leaves_the_old_format_whole() {
    let folder = Folder::new();
    folder.tick([]).await;
    let edit = |sql| {
        rusqlite::Connection::open(&folder.file)
            .unwrap()
            .execute_batch(sql)
            .unwrap()
    };
    // The table that stays is the last that an upgrade creates.
    edit("DROP TABLE extras; DROP TABLE checksums; DROP TABLE history; PRAGMA user_version = 1");
    assert!(folder.store().read(&[]).await.is_err());
    assert!(
        ids(&folder.reader().await, Query::default())
            .await
            .is_empty()
    );
    edit("DROP TABLE latest");
    assert_eq!(
        folder
            .store()
            .read(&[])
            .await
            .unwrap()
            .records
            .keys()
            .count(),
        8
    );
}

#[tokio::test]
async fn history_is_bounded_by_size_and_failures_outlast_successes() {
    let folder = Folder::new();
    let large = |id, failed| Entry {
        failed,
        output: Some("x".repeat(Entry::OUTPUT_LIMIT)),
        ..entry("a", id, noon())
    };
    folder.tick([entry("removed", 999, noon())]).await;
    for id in 0..100 {
        folder.tick([large(id, id < 2)]).await;
    }
    let kept = async || ids(&folder.store(), Query::default()).await;
    assert_eq!(
        kept().await,
        Vec::from_iter((39..100).rev().chain([1, 0, 999]))
    );
    folder.tick((100..200).map(|id| large(id, true))).await;
    assert_eq!(kept().await, Vec::from_iter((137..200).rev().chain([999])));
}

#[tokio::test]
async fn a_backlog_of_old_entries_clears_by_degrees_past_one_dated_in_the_future() {
    let folder = Folder::new();
    folder
        .tick((0..400).map(|id| entry("a", id, if id == 0 { noon() + DAY * 365 } else { noon() })))
        .await;
    let lease = win(&folder.store(), noon()).await;
    for (id, days, left) in [(400, 31, 401), (401, 33, 145), (402, 33, 4)] {
        lease.beat(noon() + DAY * days, HOUR);
        lease.append(entry("a", id, noon() + DAY * days));
        lease.flush().await.unwrap();
        assert_eq!(ids(&folder.store(), Query::default()).await.len(), left);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn no_usual_step_reads_more_than_a_little_of_a_long_history() {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime
        .enable_all()
        .max_blocking_threads(1)
        .build()
        .unwrap()
        .block_on(async {
            let bytes_read = async || {
                let counts =
                    tokio::task::spawn_blocking(|| fs::read_to_string("/proc/thread-self/io"));
                let counts = counts.await.unwrap().ok()?;
                counts.split_whitespace().nth(1)?.parse::<u64>().ok()
            };
            let folder = Folder::new();
            let rare = Entry {
                failed: true,
                ..entry("rare", 0, noon())
            };
            let runs =
                |ids: std::ops::Range<u64>| ids.map(|id| entry(&(id % 27).to_string(), id, noon()));
            folder
                .tick([rare.clone()].into_iter().chain(runs(1..30_000)))
                .await;

            let before = bytes_read().await;
            folder
                .tick(runs(30_000..30_027).chain([entry("rare", 1, noon())]))
                .await;
            let reader = folder.reader().await;
            reader.read(&[]).await.unwrap();
            for (job, failed, found) in [
                (None, false, 5),
                (None, true, 1),
                (Some("3"), false, 5),
                (Some("rare"), false, 2),
                (Some("3"), true, 0),
            ] {
                let jobs = Vec::from_iter(job.map(str::to_owned));
                assert_eq!(
                    ids(
                        &reader,
                        Query {
                            jobs,
                            failed,
                            limit: 5,
                            ..Query::default()
                        }
                    )
                    .await
                    .len(),
                    found
                );
            }
            let read = bytes_read()
                .await
                .zip(before)
                .map_or(0, |(after, before)| after - before);
            let size = folder.file.metadata().unwrap().len();
            assert!(read < size / 3, "read {read} bytes of {size}");
        });
}
