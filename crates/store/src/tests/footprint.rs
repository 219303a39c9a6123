//! How much history a file keeps, and how much of it is read.

use std::fs;
use std::time::Duration;

use super::conformance::{DAY, HOUR, entry, ids, noon, win};
use super::file::Folder;
use crate::{Entry, Query};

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
async fn a_history_that_just_fits_is_kept_however_often_it_is_written() {
    for (excess, kept) in [(0, &[2, 1][..]), (1, &[2])] {
        let folder = Folder::new();
        // A row takes 100 bytes, and its job's name twice.
        let half = |id| Entry {
            json: " ".repeat((2 << 20) - 106 + excess),
            ..entry("job", id, noon())
        };
        folder.tick([1, 2, 2].map(half)).await;
        assert_eq!(ids(&folder.store(), Query::default()).await, kept);
    }
}

#[tokio::test]
async fn a_failure_goes_only_before_successes_of_under_half_its_age() {
    for (large, kept) in [(2, &[3, 1][..]), (3, &[4])] {
        let folder = Folder::new();
        let entries = (1..=large + 1).map(|id| Entry {
            failed: id == 1,
            json: " ".repeat(if id < large { 1 } else { 3 << 20 }),
            ..entry("a", id, noon())
        });
        folder.tick(entries).await;
        assert_eq!(ids(&folder.store(), Query::default()).await, kept);
    }
}

#[tokio::test]
async fn a_backlog_of_old_entries_clears_by_degrees_past_one_dated_over_30_days_ahead() {
    for (beyond, left) in [(1, [401, 145, 4]), (0, [401, 402, 403])] {
        let (folder, ahead) = (Folder::new(), DAY * 63 + Duration::from_nanos(beyond));
        let backlog = (1..400).map(|id| entry("a", id, noon()));
        folder
            .tick([entry("a", 0, noon() + ahead)].into_iter().chain(backlog))
            .await;
        let lease = win(&folder.store(), noon()).await;
        for ((id, days), left) in (400..).zip([31, 33, 33]).zip(left) {
            lease.beat(noon() + DAY * days, HOUR);
            lease.append(entry("a", id, noon() + DAY * days));
            lease.flush().await.unwrap();
            assert_eq!(ids(&folder.store(), Query::default()).await.len(), left);
        }
        let is_counted = "SELECT CAST(value AS INTEGER) = (SELECT sum(bytes) FROM history) \
                          FROM extras WHERE kind = 'history' AND key = 'bytes'";
        let file = rusqlite::Connection::open(&folder.file).unwrap();
        assert_eq!(file.query_one(is_counted, [], |row| row.get(0)), Ok(true));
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
