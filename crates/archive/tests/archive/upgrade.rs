//! Files of format 1.

use crate::*;

const FORMAT: &str = "PRAGMA user_version";

fn released() -> (Rig, Vec<Entry>) {
    let rig = Rig::new();
    let file = include_bytes!("../../../../tests/tests/released/collectd/collectd.snapshots.db");
    fs::write(rig.path(), file).unwrap();
    let entries = all(&rig);
    assert!(!entries.is_empty() && rig.number(FORMAT) == 1);
    (rig, entries)
}

fn all(rig: &Rig) -> Vec<Entry> {
    let mut entries = Vec::from_iter(rig.export(&Filter::default()).map(Result::unwrap));
    entries.sort_by_key(|entry| entry.snapshot.id);
    entries
}

#[tokio::test]
async fn a_reader_carries_on_through_the_upgrade() {
    let (rig, before) = released();
    let (reader, export) = (rig.read(), rig.export(&Filter::default()));
    rig.store(ROOMY, alike(5000, 1..=2)).await;
    assert_eq!(export.map(Result::unwrap).count(), before.len());
    let latest = reader.snapshot("a", Which::Latest).unwrap().unwrap();
    assert_eq!(latest.data, Some(statistics(5000, 2)));
    assert_eq!(all(&rig)[..before.len()], before);
}

/// A kill leaves the file, and as much of the log as had been written.
#[tokio::test]
async fn an_upgrade_that_is_killed_at_any_point_loses_nothing_and_is_made_again() {
    let (rig, before) = released();
    let file = fs::read(rig.path()).unwrap();
    // While the file is open, the log is not copied into it.
    let reader = rig.read();
    drop(Lock::take(&rig.path()).unwrap());
    let log = fs::read(rig.0.path().join("data.db-wal")).unwrap();
    drop(reader);

    for length in (0..log.len()).step_by(3000).chain([log.len()]) {
        let killed = Rig::new();
        fs::write(killed.path(), &file).unwrap();
        fs::write(killed.0.path().join("data.db-wal"), &log[..length]).unwrap();
        assert_eq!(all(&killed), before);
        assert_eq!(killed.number(FORMAT), 1 + u64::from(length == log.len()));
        killed.store(ROOMY, alike(5000, 1..=2)).await;
        let after = all(&killed);
        assert_eq!(after[..after.len() - 2], before);
    }
}
