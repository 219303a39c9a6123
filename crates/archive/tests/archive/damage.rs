//! Files that are damaged, or not ours.

use crate::*;

#[test]
fn a_newer_or_foreign_database_is_refused_untouched() {
    let newer = "PRAGMA application_id = 0x74776364; PRAGMA user_version = 3; CREATE TABLE t (c)";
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
async fn a_file_is_read_where_no_log_can_be_made() {
    let rig = Rig::new();
    rig.store(ROOMY, daily([1, 2])).await;
    // Unlike a folder's mode, this stops root too.
    std::os::unix::fs::symlink("no/such/folder", rig.0.path().join("data.db-wal")).unwrap();
    assert_eq!(rig.ids(), [1, 2]);
}

#[tokio::test]
async fn damaged_data_is_an_error_and_not_a_wrong_snapshot() {
    for damage in [
        "duration_ms = 13",
        "status = 'failed'",
        "attempt = 2",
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
            length < file.len() / 2 + 3 * PAGE || 15 <= good,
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
        fatal <= 5,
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

#[tokio::test]
async fn the_search_past_damage_ends_and_misses_nothing_however_high_the_ids() {
    let rig = Rig::new();
    rig.store(ROOMY, daily([1])).await;
    rig.sql("UPDATE sqlite_sequence SET seq = 1 << 60");
    let changes = (2..=100).map(|n| change("a", Status::Ok, day(n), noise(500)));
    rig.store(ROOMY, changes).await;
    let [root, first, lost] = [
        "pageno FROM dbstat WHERE name = 'snapshots' AND path = '/'",
        "pageno FROM dbstat WHERE name = 'snapshots' AND path = '/000/'",
        "ncell FROM dbstat WHERE name = 'snapshots' AND path = '/000/'",
    ]
    .map(|what| rig.number(&format!("SELECT {what}")) as usize);
    for (page, left) in [(first, 100 - lost), (root, 0)] {
        let mut file = fs::read(rig.path()).unwrap();
        file[(page - 1) * 4096..][..4096].fill(0);
        fs::write(rig.path(), file).unwrap();
        let read = Vec::from_iter(rig.export(&Filter::default()));
        assert!(read[0].is_err() && read.iter().flatten().count() == left);
    }
}
