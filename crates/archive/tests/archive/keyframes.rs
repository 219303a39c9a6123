//! Snapshots that are alike share a keyframe.

use crate::*;

const KEYFRAMES: &str = "SELECT count(*) FROM keyframes";
const PIECE: usize = 512 << 10;

#[tokio::test]
async fn snapshots_that_are_alike_take_a_tenth_of_the_space() {
    for (bytes, count) in [(100_000, 200), (1_200_000, 40)] {
        let rig = Rig::new();
        // A restart costs no keyframe.
        rig.store(ROOMY, alike(bytes, 1..10)).await;
        rig.store(ROOMY, alike(bytes, 10..=count)).await;
        let texts = Vec::from_iter((1..=count).map(|n| statistics(bytes, n)));
        assert!(rig.texts() == texts);
        let alone = zstd::encode_all(texts[0].as_bytes(), 0).unwrap().len() * texts.len();
        let size = fs::metadata(rig.path()).unwrap().len() as usize;
        assert!(size <= alone / 10, "{size} of {alone}");
    }
}

#[tokio::test]
async fn a_text_may_grow_or_shrink_across_the_edges_of_its_pieces() {
    let (rig, text) = (Rig::new(), statistics(4 * PIECE, 1));
    let edges = [
        2 * PIECE,
        2 * PIECE + 1,
        2 * PIECE - 1,
        3 * PIECE,
        PIECE,
        512,
        511,
        0,
    ];
    let mut texts = Vec::from(edges.map(|length| text[..length].to_owned()));
    texts.extend([text.clone(), text[100_001..].into(), format!("é{text}")]);
    // Small and large ones in one group.
    let [small, large] = [PIECE, PIECE + 1].map(|length| &text[1..=length]);
    let mixed = Rig::new();
    let turns = [small, large, small, large, large, small];
    mixed
        .store(ROOMY, turns.map(|it| change("a", Status::Ok, day(1), it)))
        .await;
    assert!(mixed.texts() == turns && mixed.number(KEYFRAMES) == 1);

    let changes = texts.iter().map(|it| change("a", Status::Ok, day(1), it));
    rig.store(ROOMY, changes).await;
    assert!(rig.texts() == texts);
    assert_eq!(
        rig.number("SELECT count(DISTINCT keyframe) FROM snapshots WHERE 8 < id"),
        1
    );
}

#[tokio::test]
async fn pruning_strands_no_snapshot_and_leaves_no_keyframe_behind() {
    let rig = Rig::new();
    let retention = Retention {
        age: DAY * 5,
        ..ROOMY
    };
    rig.store(retention, alike(9000, 1..=20)).await;
    assert_eq!(rig.ids()[0], 14);
    assert_eq!(rig.texts()[0], statistics(9000, 14));
    assert_eq!(rig.number(KEYFRAMES), 1);

    let other = noise(9000);
    let changes = (21..=30).map(|n| change("a", Status::Ok, day(n), &other));
    rig.store(retention, changes).await;
    assert_eq!(rig.texts()[0], other);
    assert_eq!(rig.number(KEYFRAMES), 1);
    assert_eq!(
        rig.number("SELECT count(*) FROM pieces WHERE id / 4096 NOT IN (SELECT id FROM keyframes)"),
        0
    );
}

#[tokio::test]
async fn the_limit_on_size_counts_keyframes() {
    let (rig, bytes) = (Rig::new(), 300_000);
    let texts = Vec::from_iter((0..10).map(|_| noise(100_000)));
    let changes = (0..100).map(|n| change("a", Status::Ok, day(n), &texts[n as usize / 10]));
    rig.store(Retention { bytes, ..ROOMY }, changes).await;
    assert!(fs::metadata(rig.path()).unwrap().len() <= bytes);
    assert!((20..=50).contains(&rig.texts().len()));
}

#[tokio::test]
async fn damage_costs_one_snapshot_or_one_group_and_collecting_goes_on() {
    let original = Rig::new();
    original.store(ROOMY, alike(9000, 1..=140)).await;
    assert_eq!(original.number(KEYFRAMES), 2);
    for (damage, lost) in [
        (
            "UPDATE snapshots SET data = zeroblob(30) WHERE id = 1",
            1..2,
        ),
        ("UPDATE snapshots SET keyframe = 7 WHERE id = 5", 5..6),
        ("UPDATE snapshots SET keyframe = NULL WHERE id = 5", 5..6),
        (
            "UPDATE snapshots SET data = unhex('03' || hex(substr(data, 2))) WHERE id = 5",
            5..6,
        ),
        (
            "UPDATE pieces SET frame = x'00' WHERE id = 4096 + 3968 + 20",
            21..33,
        ),
        ("DELETE FROM pieces WHERE id = 4096 + 3968 + 31", 32..33),
        ("DELETE FROM pieces WHERE id = 4096", 1..129),
        (
            "UPDATE pieces SET frame = substr(frame, 1, 99) WHERE 8192 <= id",
            129..141,
        ),
        ("DELETE FROM pieces WHERE 8192 <= id", 129..141),
    ] {
        let rig = Rig::new();
        fs::copy(original.path(), rig.path()).unwrap();
        rig.sql(damage);
        rig.store(ROOMY, alike(9000, [141])).await;
        let read = rig.export(&Filter::default()).map(|entry| entry.ok()?.data);
        let expected = (1..=141).map(|id| (!lost.contains(&id)).then(|| statistics(9000, id)));
        assert!(read.eq(expected), "{damage}");
    }
}

#[tokio::test]
async fn a_damaged_size_does_not_cut_a_large_snapshot_short() {
    let rig = Rig::new();
    rig.store(ROOMY, alike(600_000, [1])).await;
    for size in [512 << 10, 0] {
        rig.sql(&format!("UPDATE snapshots SET size = {size}"));
        assert!(rig.read().snapshot("a", Which::Latest).is_err(), "{size}");
    }
}

/// Whether any keyframe, alone, has `word` in it.
fn a_keyframe_has(rig: &Rig, word: &str) -> bool {
    let db = Connection::open(rig.path()).unwrap();
    let mut frames = db.prepare("SELECT frame FROM pieces").unwrap();
    let frames = frames.query_map([], |row| row.get::<_, Vec<u8>>(0));
    let mut texts = (frames.unwrap()).filter_map(|it| zstd::decode_all(&*it.unwrap()).ok());
    texts.any(|text| String::from_utf8_lossy(&text).contains(word))
}

#[tokio::test]
async fn what_is_pruned_soon_leaves_its_group_even_if_the_source_has_gone() {
    for bytes in [9000, PIECE + 9000] {
        let (rig, age) = (Rig::new(), DAY * 16);
        let retention = Retention {
            age,
            good: 2,
            ..ROOMY
        };
        let leak = format!("hunter2{}", statistics(bytes, 1));
        let changes = [change("a", Status::Ok, day(1), leak)];
        rig.store(retention, changes.into_iter().chain(alike(bytes, 2..=3)))
            .await;
        let other = |n| change("b", Status::Ok, day(n), "");
        // One day is the pause between snapshots, and one a sixteenth of the age.
        rig.store(retention, (4..=19).map(other)).await;
        assert!(rig.ids()[0] == 2 && a_keyframe_has(&rig, "hunter2"));
        let (before, mut overtaken) = (rig.texts(), rig.export(&Filter::default()));
        overtaken.next();

        rig.store(retention, [other(20)]).await;
        assert!(!a_keyframe_has(&rig, "hunter2"));
        assert!(rig.texts()[..before.len()] == before && rig.number(KEYFRAMES) == 1);
        assert_eq!(ids(overtaken), Vec::from_iter(3..=19));
    }
}

#[tokio::test]
async fn the_limit_on_size_holds_when_one_group_would_pass_it() {
    let (rig, bytes, same) = (Rig::new(), 300_000, noise(150_000));
    let text = |_| format!("{same}{}", noise(20_000));
    let texts = Vec::from_iter((0..40).map(text));
    for (n, text) in (0..).zip(&texts) {
        let changes = [change("a", Status::Ok, day(n), text)];
        rig.store(Retention { bytes, ..ROOMY }, changes).await;
        assert!(fs::metadata(rig.path()).unwrap().len() <= bytes, "{n}");
        let kept = rig.texts();
        assert!(texts[..=n as usize].ends_with(&kept) && n.min(5) as usize <= kept.len());
    }
}
