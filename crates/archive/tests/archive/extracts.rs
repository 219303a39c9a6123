//! One file to hand on.

use std::hash::Hasher;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::*;

/// An archive of five snapshots, and an extract of the last three.
async fn extracted() -> (Rig, PathBuf, Vec<Entry>) {
    let rig = Rig::new();
    rig.store(ROOMY, alike(5000, 1..=5)).await;
    let entries = Vec::from_iter(rig.export(&Filter::default()).flatten().skip(2));
    let path = rig.0.path().join("for you?100%#.db");
    let mut extract = Extract::create(&path).unwrap();
    (entries.iter()).for_each(|entry| extract.add(entry.clone()).unwrap());
    assert!(!path.exists());
    assert_eq!(extract.finish(), Ok(3));
    (rig, path, entries)
}

fn read(path: &Path) -> Result<Vec<Entry>, Error> {
    let export = Reader::open_extract(path)?.export(&Filter::default());
    export?.collect()
}

#[tokio::test]
async fn an_extract_stands_alone_and_reading_leaves_no_trace() {
    let (rig, path, entries) = extracted().await;
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert!(Extract::create(&path).is_err());
    for (original, count) in [(path, 3), (rig.path(), 5)] {
        let copy = Rig::new();
        fs::copy(original, copy.path()).unwrap();
        let reader = Reader::open_extract(&copy.path()).unwrap();
        let last = reader.snapshot("a", Which::LastGood).unwrap();
        assert_eq!(last.as_ref(), entries.last());
        assert_eq!(read(&copy.path()).unwrap()[count - 3..], entries);
        assert_eq!(fs::read_dir(&copy.0).unwrap().count(), 1);
    }
}

#[tokio::test]
async fn an_extract_that_has_changed_or_is_something_else_is_refused() {
    let (rig, path, _) = extracted().await;
    let file = fs::read(&path).unwrap();
    let end = file.len();
    for at in (0..100).chain((100..end).step_by(997)).chain(end - 17..end) {
        let mut changed = file.clone();
        changed[at] ^= 3;
        for bytes in [&changed, &file[..at]] {
            fs::write(&path, bytes).unwrap();
            assert!(Reader::open_extract(&path).is_err(), "{at}");
        }
    }
    let foreign = Rig::new();
    foreign.sql("CREATE TABLE t (c)");
    for path in [&foreign.path(), rig.0.path(), &rig.0.path().join("none")] {
        assert!(Reader::open_extract(path).is_err());
    }
}

#[tokio::test]
async fn a_right_checksum_does_not_admit_a_bomb() {
    let endless = "ALTER TABLE snapshots RENAME TO real; CREATE VIEW snapshots AS
        WITH RECURSIVE n AS (SELECT 1 UNION ALL SELECT 1 FROM n) SELECT real.* FROM n, real";
    for (change, said) in [
        (
            &*format!("UPDATE snapshots SET size = {LARGEST_EXTRACTED} + 1"),
            "256 MiB",
        ),
        (endless, "not a file of snapshots"),
        (
            "ALTER TABLE snapshots ADD COLUMN bomb AS (zeroblob(1e9))",
            "not a file of snapshots",
        ),
        ("PRAGMA user_version = 3", "upgrade"),
    ] {
        let (_rig, path, _) = extracted().await;
        let file = fs::read(&path).unwrap();
        fs::write(&path, &file[..file.len() - 16]).unwrap();
        Connection::open(&path)
            .unwrap()
            .execute_batch(change)
            .unwrap();
        let (pages, mut hasher) = (fs::read(&path).unwrap(), siphasher::sip::SipHasher13::new());
        hasher.write(&pages);
        let checksum = hasher.finish().to_le_bytes();
        fs::write(&path, [&pages[..], b"collectd", &checksum].concat()).unwrap();
        let error = read(&path).unwrap_err().to_string();
        assert!(error.contains(said), "{error}");
    }
}
