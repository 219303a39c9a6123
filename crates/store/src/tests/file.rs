//! What only a file has to get right.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, UNIX_EPOCH};

use tempfile::TempDir;
use tokio::time::timeout;

use super::conformance::{self, HOUR, entry, ids, life, noon, scope, win};
use crate::sqlite::keep_a_log;
use crate::{Entry, Error, FileLock, Life, Location, Query, Store};

pub(super) const PATIENCE: Duration = Duration::from_secs(60);

pub(super) struct Folder {
    _parent: TempDir,
    pub(super) file: PathBuf,
}

impl Folder {
    pub(super) fn new() -> Self {
        let parent = tempfile::tempdir().unwrap();
        Self {
            file: parent.path().join("state/state.db"),
            _parent: parent,
        }
    }

    pub(super) fn store(&self) -> Store {
        Store::lazy(&Location::File(self.file.clone()), scope("x"), PATIENCE).unwrap()
    }

    pub(super) async fn reader(&self) -> Store {
        let location = Location::File(self.file.clone());
        Store::open_read_only(&location, scope("x"), PATIENCE)
            .await
            .unwrap()
    }

    pub(super) async fn tick(&self, entries: impl IntoIterator<Item = Entry>) {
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
async fn a_holder_takes_anothers_control_and_finds_an_edit_by_hand() {
    let folder = Folder::new();
    let lease = win(&folder.store(), noon()).await;
    folder.store().control("pause", Some(&1)).await.unwrap();
    lease.refresh().await.unwrap();
    assert_eq!(lease.controls().get("pause"), Ok(Some(1)));
    rusqlite::Connection::open(&folder.file)
        .unwrap()
        .execute_batch("DELETE FROM extras WHERE key = 'pause'")
        .unwrap();
    let found = lease.refresh().await;
    assert!(matches!(found, Err(Error::DamagedFile { .. })), "{found:?}");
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
async fn an_upgrade_waits_for_a_holder_of_the_old_format() {
    let folder = Folder::new();
    folder.tick([]).await;
    let downgrade = "DROP TABLE extras; DROP TABLE checksums; DROP TABLE history; \
                     DROP TABLE latest; PRAGMA user_version = 1";
    let old = rusqlite::Connection::open(&folder.file).unwrap();
    old.execute_batch(downgrade).unwrap();
    let files = fs::read_dir(folder.file.with_file_name("")).unwrap();
    let mut paths = files.map(|file| file.unwrap().path());
    let lock = paths.find(|path| path.extension() == Some("lock".as_ref()));
    let lock = FileLock::try_take(&lock.unwrap()).unwrap();

    let store = folder.store();
    assert!(store.control("pause", Some(&true)).await.is_err());
    drop(lock);
    store.control("pause", Some(&true)).await.unwrap();
}

#[tokio::test]
async fn it_keeps_a_log_only_while_it_is_written_and_a_reader_creates_nothing() {
    let folder = Folder::new();
    let location = Location::File(folder.file.clone());
    let store = Store::open(&location, scope("x"), PATIENCE).await.unwrap();
    let log = folder.file.with_extension("db-wal");
    assert!(log.exists());
    win(&store, noon()).await.release().await.unwrap();
    assert!(!log.exists());

    let parent = fs::File::open(folder.file.with_file_name("")).unwrap();
    parent.set_modified(UNIX_EPOCH).unwrap();
    folder.reader().await.read(&[]).await.unwrap();
    assert_eq!(parent.metadata().unwrap().modified().unwrap(), UNIX_EPOCH);
}

#[tokio::test]
async fn a_last_page_may_be_unfinished_only_beside_a_log() {
    for (log, is_whole) in [("", false), ("in use", true)] {
        let folder = Folder::new();
        folder.tick([]).await;
        fs::write(
            &folder.file,
            [fs::read(&folder.file).unwrap(), vec![0]].concat(),
        )
        .unwrap();
        fs::write(folder.file.with_extension("db-wal"), log).unwrap();
        assert_eq!(folder.reader().await.read(&[]).await.is_ok(), is_whole);
    }
}

#[tokio::test]
async fn a_backup_that_is_restored_gets_nothing_of_the_old_files_log() {
    for goes_on in [false, true] {
        let folder = Folder::new();
        folder.tick([]).await;
        let (store, backup) = (folder.store(), folder.file.with_extension("backup"));
        fs::copy(&folder.file, &backup).unwrap();
        store.control("before", Some(&1)).await.unwrap();
        fs::rename(backup, &folder.file).unwrap();
        if goes_on {
            store.control("after", Some(&1)).await.unwrap();
        }
        drop(store);
        let controls = folder.store().read(&[]).await.unwrap().controls;
        assert!(
            controls.keys().eq(goes_on.then_some("after")),
            "{controls:?}"
        );
    }
}

#[tokio::test]
async fn a_holder_does_not_go_on_with_a_new_file() {
    let folder = Folder::new();
    let store = folder.store();
    let lease = win(&store, noon()).await;
    fs::remove_file(&folder.file).unwrap();
    let _ = store.control("pause", Some(&1)).await;
    assert_eq!(
        lease.refresh().await,
        Err(Error::Removed(folder.file.clone()))
    );
}

#[cfg(target_os = "linux")]
#[tokio::test(start_paused = true)]
async fn an_idle_holder_does_not_poll() {
    let folder = Folder::new();
    folder.tick([]).await;
    let backend: &dyn crate::Backend =
        &crate::sqlite::Sqlite::new(&folder.file, scope("x"), PATIENCE);
    backend.changed().await;
    timeout(HOUR, backend.changed()).await.unwrap_err();
}

#[test]
fn a_switch_to_the_log_that_is_refused_is_tried_until_the_timeout() {
    let folder = Folder::new();
    crate::create_private_file(&folder.file).unwrap();
    let [ours, theirs] = [(); 2].map(|()| rusqlite::Connection::open(&folder.file).unwrap());
    ours.busy_timeout(Duration::ZERO).unwrap();
    theirs.execute_batch("BEGIN EXCLUSIVE").unwrap();
    let (began, timeout) = (Instant::now(), Duration::from_millis(50));
    assert!(keep_a_log(&ours, timeout).is_err() && timeout <= began.elapsed());
    drop(theirs);
    keep_a_log(&ours, timeout).unwrap();
}

#[test]
fn a_private_file_may_exist_already_but_must_be_possible() {
    let Folder { file, _parent } = Folder::new();
    let created =
        [&file, &file, &file.join("below")].map(|path| crate::create_private_file(path).is_ok());
    assert_eq!(created, [true, true, false]);
}

#[tokio::test]
async fn another_programs_database_or_an_unsound_one_of_format_1_is_refused() {
    let foreign = "PRAGMA application_id = 7";
    let unsound = "DROP TABLE extras; DROP TABLE checksums; DROP TABLE history; DROP TABLE latest; \
                   PRAGMA user_version = 1; PRAGMA ignore_check_constraints = true; \
                   CREATE TABLE broken (n CHECK (n)); INSERT INTO broken VALUES (0)";
    for (edit, is_damage) in [(foreign, false), (unsound, true)] {
        let folder = Folder::new();
        folder.tick([]).await;
        rusqlite::Connection::open(&folder.file)
            .unwrap()
            .execute_batch(edit)
            .unwrap();
        let error = folder.store().read(&[]).await.unwrap_err();
        assert_eq!(matches!(error, Error::DamagedFile { .. }), is_damage);
    }
}
