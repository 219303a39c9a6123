//! Writing, and reading back.

use crate::*;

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
            until: None,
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

#[tokio::test]
async fn a_snapshot_is_found_by_time_or_by_its_neighbour() {
    let rig = Rig::new();
    let statuses = [Status::Ok, Status::Ok, Status::Failed, Status::Skipped];
    let changes = (1..)
        .zip(statuses)
        .map(|(n, it)| change("a", it, day(n), ""));
    let other = change("b", Status::Ok, day(3), "");
    rig.store(ROOMY, changes.chain([other])).await;
    let before = |n| day(n) - Duration::from_micros(1);
    for (which, id) in [
        (Which::At(before(1)), None),
        (Which::At(before(3)), Some(2)),
        (Which::At(day(3)), Some(3)),
        (Which::At(day(9)), Some(3)),
        (Which::GoodAt(before(2)), Some(1)),
        (Which::GoodAt(day(9)), Some(2)),
        (Which::GoodBefore(1), None),
        (Which::GoodBefore(2), Some(1)),
        (Which::GoodBefore(9), Some(2)),
        (Which::Id(5), None),
    ] {
        let found = rig.read().snapshot("a", which).unwrap();
        assert_eq!(found.and_then(|it| it.snapshot.id), id, "{which:?}");
    }
    for (until, expected) in [(before(2), &[1][..]), (day(2), &[1, 2])] {
        let filter = Filter {
            until: Some(until),
            ..Filter::default()
        };
        assert_eq!(ids(rig.export(&filter)), expected);
    }
    assert_eq!(rig.read().sources().unwrap(), ["a", "b"]);
}
