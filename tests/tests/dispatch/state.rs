//! Cursors and the lease: whose they are, and what a tick does without them.

use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use timewindow_tests::{App, Redis, Reply, Signal, wait_until};

use crate::rig::{Rig, assert_route, at};

const HOURLY: &str = "[routes]\n'/a' = '@hourly'";

fn state(rig: &Rig) -> rusqlite::Connection {
    rusqlite::Connection::open(rig.project.path(".timewindow/state.db")).unwrap()
}

/// Leaves the file in format 1, which has no checksums that would show the edit.
fn edit(rig: &Rig, update: &str) {
    let downgrade =
        "DROP TABLE extras; DROP TABLE checksums; DROP TABLE history; DROP TABLE latest";
    let batch = format!("BEGIN; {update}; {downgrade}; PRAGMA user_version = 1; COMMIT");
    state(rig).execute_batch(&batch).unwrap();
}

fn edit_records(rig: &Rig, from: &str, to: &str) {
    edit(
        rig,
        &format!("UPDATE records SET value = replace(value, '{from}', '{to}')"),
    );
}

#[test]
fn a_second_tick_leaves_the_work_to_the_first_but_another_base_url_does_its_own() {
    let redis = Redis::start();
    for state in ["state.db".to_owned()]
        .into_iter()
        .chain(redis.as_ref().map(Redis::url))
    {
        let rig = Rig::answering(&format!("state = '{state}'\n{HOURLY}"), |_| Reply::hang());
        let _first = rig.command("10:01").spawn();
        wait_until("the first tick is calling", || !rig.app.calls().is_empty());

        let respelled = rig.app.url().to_uppercase() + "/";
        let second = rig
            .command("10:02")
            .env("CRON_BASE_URL", respelled)
            .output();
        assert_route(
            &second.exits(0).says("holds the lease"),
            "/a",
            json!({ "status": "locked" }),
        );
        rig.command("10:02")
            .arg(format!("--since={}", at("08:00")))
            .output()
            .exits(1)
            .says("replay");

        let staging = App::ok();
        rig.command("10:02")
            .env("CRON_BASE_URL", staging.url())
            .output()
            .exits(0);
        assert_eq!((rig.app.calls().len(), staging.calls().len()), (1, 1));
    }
}

#[test]
fn a_holder_past_its_worst_case_fails_the_next_tick() {
    let rig = Rig::answering(HOURLY, |_| Reply::hang());
    let began = Timestamp::now();
    let _first = rig.command("10:01").spawn();
    wait_until("the first tick is calling", || !rig.app.calls().is_empty());

    let declared = state(&rig).query_one("SELECT overdue_at FROM scopes", [], |row| {
        row.get::<_, String>(0)
    });
    let declared: Timestamp = declared.unwrap().parse().unwrap();
    // One call of 120 s, and three store steps of 5 s.
    let worst_case = SignedDuration::from_secs(135);
    assert!((began + worst_case..=Timestamp::now() + worst_case).contains(&declared));

    edit(&rig, &format!("UPDATE scopes SET overdue_at = '{began}'"));
    rig.tick("10:02").exits(1).says("past its worst case");
}

#[test]
fn a_watch_that_has_gone_quiet_does_not_keep_ticks_green() {
    let rig = Rig::new("mirror = false\n[routes]\n'/a' = '@yearly'");
    let mut watch = rig.project.command("dispatch watch").spawn();
    watch.wait_for("watching");
    rig.tick("10:02").exits(0);
    watch.signal(Signal::STOP);
    edit(
        &rig,
        "UPDATE scopes SET overdue_at = '2020-01-01T00:00:00Z'",
    );
    rig.tick("10:02").exits(1).says("past its worst case");
}

#[test]
fn a_cursor_far_ahead_of_the_clock_is_discarded_with_a_warning() {
    let rig = Rig::new(HOURLY);
    rig.tick("09:30").exits(0);
    edit_records(&rig, "2025", "2999");
    assert_route(
        &rig.tick("10:01").exits(0).says("ahead of the clock"),
        "/a",
        json!({ "status": "ok" }),
    );
    rig.tick("10:02").exits(0).never_says("ahead of the clock");
}

#[test]
fn a_damaged_record_is_not_read_as_no_record() {
    let rig = Rig::new(HOURLY);
    rig.tick("09:30").exits(0);
    edit_records(&rig, "cursor", "curser");
    assert_route(
        &rig.tick("10:01").exits(1).says("damaged"),
        "/a",
        json!({ "status": "deferred" }),
    );
    rig.command("10:01").arg("--dry-run").output().exits(1);
    assert!(rig.called().is_empty());
}

#[test]
fn a_dry_run_reads_the_cursors_and_changes_nothing() {
    let rig = Rig::new(HOURLY);
    rig.tick("06:30").exits(0);
    let changed = || {
        [".timewindow", ".timewindow/state.db"].map(|name| {
            rig.project
                .path(name)
                .metadata()
                .unwrap()
                .modified()
                .unwrap()
        })
    };
    let before = changed();
    let dry = rig
        .command("10:30")
        .arg("--dry-run")
        .env("CRON_SECRET", "")
        .output()
        .exits(0);
    assert_route(
        &dry,
        "/a",
        json!({ "status": "due", "firings": 4, "boundary_source": "cursor" }),
    );
    rig.command("10:30")
        .arg("--dry-run")
        .env("CRON_BASE_URL", "")
        .output()
        .exits(0)
        .says("no base URL");
    assert!(rig.called().is_empty() && before == changed());
}

#[test]
fn a_store_that_dies_during_a_tick_stops_further_calls() {
    let Some(redis) = Redis::start() else { return };
    let config = format!(
        "state = '{}'\nconcurrency = 1\n{HOURLY}\n'/b' = '@hourly'",
        redis.url()
    );
    let redis = std::sync::Mutex::new(redis);
    let rig = Rig::answering(&config, move |_| {
        redis.lock().unwrap().stop();
        Reply::ok("ok")
    });
    assert_route(
        &rig.tick("10:01").exits(1),
        "/b",
        json!({ "status": "deferred", "calls": 0 }),
    );
    assert_eq!(rig.called(), ["/a"]);
}
