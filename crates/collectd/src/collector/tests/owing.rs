//! What stays owed through kills, reloads and pauses.

use super::*;

impl Rig {
    /// Nothing that is under way gets stored.
    async fn kill(self) -> TempDir {
        self.running.unwrap().abort();
        self.collector.close().await;
        self.collector.stopper.stop(Signal::KILL);
        self.folder
    }
}

#[tokio::test]
async fn a_crash_loop_leaves_an_interval_overdue() {
    let mut rig = Rig::start(&["poll_interval = '1h'", HELD], "01:00").await;
    for (time, health) in [("01:01", Health::Pending), ("01:02", Health::Overdue)] {
        rig = Rig::boot(rig.kill().await, at(time)).await;
        assert_eq!(rig.report().await.health, health);
    }
    rig.release().await;
    assert_eq!(rig.report().await.health, Health::Ok);
}

#[tokio::test]
async fn a_command_that_collects_other_sources_postpones_no_interval() {
    let rig = Rig::start(&["poll_interval = '5m'", QUICK], "01:00").await;
    rig.until_idle().await;
    let folder = rig.kill().await;
    for (time, health) in [("01:04", Health::Ok), ("01:08", Health::Overdue)] {
        let collector = open(&folder, Mode::Command, &ManualClock::new(at(time)));
        load(&collector, &folder).await;
        let report = collector.report(|it| it).await.unwrap();
        assert_eq!(report.sources[0].health, health);
        assert_eq!(report.sources[0].counts.missed, 0);
        collector.close().await;
    }
}

#[tokio::test]
async fn a_slot_that_is_killed_is_missed_whatever_was_stored_meanwhile() {
    for is_reload in [true, false] {
        let rig = Rig::start(&["schedule = '@hourly'", HELD], "00:30").await;
        rig.set(at("01:00")).await;
        if is_reload {
            rig.reload().await;
        } else {
            rig.set(at("02:00")).await;
            rig.until_stored(1).await;
        }
        let now = rig.collector.clock.now() + Duration::from_mins(10);
        let rig = Rig::boot(rig.kill().await, now).await.restart(now).await;
        let report = rig.report().await;
        assert_eq!((report.health, report.counts.missed), (Health::Overdue, 1));
    }
}

#[tokio::test]
async fn a_source_owes_nothing_for_the_time_that_it_was_switched_off() {
    for restarts in [false, true] {
        let lines = [
            "schedule = '@hourly'",
            QUICK,
            "sources.a.enabled = true",
            "sources.b.command = 'echo'",
        ];
        let mut rig = Rig::start(&lines, "00:30").await;
        for (from, to, time) in [("true", "false", "00:40"), ("false", "true", "02:30")] {
            rig.pass(&[time]).await;
            rig.edit(from, to);
            if restarts {
                rig = rig.restart(at(time)).await;
            }
            rig.reload().await;
        }
        let report = rig.report().await;
        assert_eq!((report.health, report.counts.missed), (Health::Pending, 0));
    }
}

#[tokio::test]
async fn a_pause_excuses_only_what_fell_due_in_it() {
    for cadence in ["schedule = '@hourly'", "poll_interval = '1h'"] {
        for (since, is_overdue) in [("00:30", false), ("01:30", true)] {
            let rig = Rig::start(&[cadence, QUICK], "00:00").await;
            rig.until_idle().await;
            rig.pause(since, Some("04:10")).await;
            let rig = rig.restart(at("03:00")).await;
            rig.pass(&["04:00", "04:30"]).await;
            let health = rig.report().await.health;
            assert_eq!(health == Health::Overdue, is_overdue, "{cadence} {since}");
        }
    }
}

#[tokio::test]
async fn slots_are_still_missed_after_the_clock_was_once_ahead() {
    let rig = Rig::start(&["schedule = '@hourly'", QUICK], "20:30").await;
    rig.pass(&["21:00", "00:30", "01:00"]).await;
    let rig = rig.restart(at("03:30")).await;
    assert_eq!(rig.report().await.counts.missed, 2);
}
