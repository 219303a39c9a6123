//! What retention takes, and what it leaves.

use crate::*;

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
