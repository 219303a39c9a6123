//! The loop, on an injected clock, with real commands and a real database.

mod owing;
mod retries;

use std::fs;

use futures_util::future::try_join_all;
use jiff::Timestamp;
use tempfile::TempDir;
use timewindow_archive::{Fate, Filter, Past, Search, Status};
use timewindow_cli::Args;
use timewindow_clock::ManualClock;

use super::*;
use crate::plan::Health;
use crate::report::SourceReport;

const QUICK: &str = "sources.a.command = 'echo 1'";
/// Runs until the test lets it go.
const HELD: &str = "sources.a.command = 'until [ -e go ]; do sleep 0.01; done'";

struct Rig {
    folder: TempDir,
    clock: ManualClock,
    collector: Arc<Collector>,
    running: Option<tokio::task::JoinHandle<()>>,
}

/// A time on 1 June 2026, or a whole timestamp.
fn at(time: &str) -> Timestamp {
    time.parse()
        .or_else(|_| format!("2026-06-01T{time}Z").parse())
        .unwrap()
}

impl Rig {
    async fn start(lines: &[&str], time: &str) -> Self {
        let folder = TempDir::new().unwrap();
        fs::write(folder.path().join("collectd.toml"), lines.join("\n")).unwrap();
        Self::boot(folder, at(time)).await
    }

    async fn boot(folder: TempDir, now: Timestamp) -> Self {
        let clock = ManualClock::new(now);
        let collector = open(&folder, Mode::Daemon, &clock);
        let mut rig = Self {
            running: None,
            folder,
            clock,
            collector,
        };
        rig.reload().await;
        rig.running = Some(tokio::spawn(Arc::clone(&rig.collector).keep_time()));
        rig.clock.next_wake().await;
        rig
    }

    async fn restart(self, now: Timestamp) -> Self {
        self.collector.stop.drain();
        self.running.unwrap().await.unwrap();
        self.collector.close().await;
        Self::boot(self.folder, now).await
    }

    fn edit(&self, from: &str, to: &str) {
        let file = self.folder.path().join("collectd.toml");
        fs::write(&file, fs::read_to_string(&file).unwrap().replace(from, to)).unwrap();
    }

    async fn reload(&self) {
        load(&self.collector, &self.folder).await;
        tokio::task::yield_now().await;
    }

    /// Sets the clock, and lets the loop start what is due.
    async fn set(&self, now: Timestamp) {
        self.clock.set(now);
        self.clock.next_wake().await;
        tokio::task::yield_now().await;
    }

    /// Sets the clock to each time in turn, and lets collections finish.
    async fn pass(&self, times: &[&str]) {
        for time in times {
            self.until_idle().await;
            self.set(at(time)).await;
        }
        self.until_idle().await;
    }

    /// Each task holds the collector, as do this rig and, twice, the scheduler.
    async fn until_idle(&self) {
        while 3 < Arc::strong_count(&self.collector) || !self.collector.inner().tasks.is_empty() {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    }

    async fn pause(&self, since: &str, until: Option<&str>) {
        let common = &self.collector.common;
        let jobs = timewindow_cli::Jobs {
            location: common.state.locate().unwrap(),
            store_timeout: Duration::from_mins(1),
            ..crate::state::jobs(common)
        };
        let (store, (_, state)) = (jobs.connect().await.unwrap(), jobs.peek().await.unwrap());
        let pause = timewindow_runner::Pause {
            since: at(since),
            until: until.map(at),
            reason: None,
        };
        state.pause(&store, [None], pause).await.unwrap();
    }

    async fn release(&self) {
        fs::write(self.folder.path().join("go"), "").unwrap();
        self.until_idle().await;
    }

    /// Each snapshot as `source trigger slot status`, in the order of storing.
    fn stored(&self) -> Vec<String> {
        let mut lines = Reader::open(&self.collector.data)
            .unwrap()
            .export(&Filter::default())
            .unwrap()
            .map(|entry| serde_json::json!(entry.unwrap().snapshot))
            .collect::<Vec<_>>();
        lines.sort_by_key(|line| line["id"].as_i64());
        let words = |line: &serde_json::Value| {
            ["source", "trigger", "slot", "status"]
                .map(|key| line[key].as_str().unwrap_or("-"))
                .join(" ")
        };
        lines
            .iter()
            .map(|line| words(line).replace("2026-06-01T", "").replace(":00Z", ""))
            .collect()
    }

    async fn until_stored(&self, count: usize) {
        let mut progress = self.collector.progress();
        while self.stored().len() < count {
            progress.changed().await.unwrap();
        }
    }

    async fn report(&self) -> SourceReport {
        self.collector
            .report(|mut report| report.sources.remove(0))
            .await
            .unwrap()
    }
}

fn open(folder: &TempDir, mode: Mode, clock: &ManualClock) -> Arc<Collector> {
    let config = config(folder);
    let lock = Lock::take(&config.data).unwrap().unwrap();
    let state = State::new(&config.common, config.store_timeout).unwrap();
    Collector::open(&config, lock, mode, state, clock.clock()).unwrap()
}

async fn load(collector: &Collector, folder: &TempDir) {
    let config = config(folder);
    let sources = config.expand(|_| true).unwrap();
    collector.load(&config, sources).await.unwrap();
}

fn config(folder: &TempDir) -> Config {
    Config::load(&Args {
        config: Some(folder.path().join("collectd.toml")),
        ..Args::default()
    })
    .unwrap()
}

#[tokio::test]
async fn a_schedule_collects_nothing_at_start_and_waits_for_its_slot() {
    let rig = Rig::start(
        &["schedule = '0 2 * * *'", "poll_interval = '1m'", QUICK],
        "01:00",
    )
    .await;
    rig.pass(&["01:01", "01:59:59.999999999"]).await;
    assert_eq!(
        (rig.stored(), rig.report().await.health),
        (vec![], Health::Pending)
    );
    rig.pass(&["02:00", "02:01"]).await;
    assert_eq!(rig.stored(), ["a schedule 02:00 ok"]);
}

#[tokio::test]
async fn an_interval_collects_at_start_and_does_not_drift() {
    let rig = Rig::start(&["poll_interval = '7m'", QUICK], "01:00").await;
    rig.pass(&["01:09", "01:14"]).await;
    assert_eq!(
        rig.stored(),
        [
            "a start 01:00 ok",
            "a interval 01:07 ok",
            "a interval 01:14 ok"
        ]
    );
}

#[tokio::test]
async fn downtime_is_reported_and_not_filled_in() {
    let rig = Rig::start(&["schedule = '@hourly'", QUICK], "00:30").await;
    rig.pass(&["01:00"]).await;
    let rig = rig.restart(at("04:30")).await.restart(at("04:40")).await;
    let report = rig.report().await;
    assert_eq!(
        (report.health, report.counts.missed, report.owed_since),
        (Health::Overdue, 3, Some(at("02:00")))
    );

    rig.pass(&["05:00"]).await;
    assert_eq!(rig.stored(), ["a schedule 01:00 ok", "a schedule 05:00 ok"]);
    assert_eq!(rig.report().await.health, Health::Ok);
}

#[tokio::test]
async fn downtime_is_split_at_each_pause() {
    let rig = Rig::start(&["schedule = '@hourly'", QUICK], "00:30").await;
    rig.pause("02:30", Some("04:30")).await;
    rig.pause("05:30", Some("08:30")).await;
    let rig = rig.restart(at("07:10")).await;
    rig.pass(&["08:00", "08:59"]).await;
    let search = Search {
        limit: 9,
        ..Search::default()
    };
    let rows = Reader::open(&rig.collector.data)
        .unwrap()
        .history(&search)
        .unwrap();
    let gaps = rows.iter().map(|row| match row {
        Past::Gap { gap, .. } => (gap.slots, gap.last, gap.fate == Fate::Paused),
        Past::Snapshot(snapshot) => panic!("{snapshot:?}"),
    });
    let expected = [
        (3, "08:00", true),
        (1, "05:00", false),
        (2, "04:00", true),
        (2, "02:00", false),
    ];
    assert_eq!(
        Vec::from_iter(gaps),
        expected.map(|(slots, last, paused)| (slots, at(last), paused))
    );
    let report = rig.report().await;
    assert_eq!((report.health, report.counts.missed), (Health::Overdue, 3));
    rig.pass(&["09:00"]).await;
    assert_eq!(rig.stored(), ["a schedule 09:00 ok"]);
}

#[tokio::test]
async fn a_queue_for_one_postgres_server_holds_up_no_other_source() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!(
        "postgres = 'postgres://me@{}/db'",
        silent.local_addr().unwrap()
    );
    let [x, y] = ["x", "y"].map(|name| format!("sources.{name}.{address}"));
    let limits = "schedule = '@hourly'\nconcurrency = 2\npostgres_connections = 1\ntimeout = '1h'";
    let rig = Rig::start(&[limits, &x, &y, "sources.z.command = 'true'"], "01:00").await;
    rig.set(at("02:00")).await;
    rig.until_stored(1).await;
    assert_eq!(rig.stored(), ["z schedule 02:00 ok"]);
    let waited = |name| {
        rig.collector
            .inner()
            .jobs
            .get(name)
            .unwrap()
            .activity
            .waits
            .total()
    };
    assert!(waited("x") < waited("y"));
}

#[tokio::test]
async fn demand_is_immediate_in_both_modes_and_leaves_the_cadence_alone() {
    for cadence in ["schedule = '@hourly'", "poll_interval = '1h'"] {
        let rig = Rig::start(&[cadence, QUICK], "01:00").await;
        rig.pass(&["01:20"]).await;
        let snapshots = try_join_all(rig.collector.demand(&[], None).unwrap())
            .await
            .unwrap();
        assert_eq!(
            (snapshots[0].status, snapshots[0].started_at),
            (Status::Ok, at("01:20"))
        );
        assert_eq!(rig.stored().last().unwrap(), "a demand - ok");
        assert_eq!(rig.clock.next_wake().await, at("02:00"));

        rig.collector.stop.drain();
        assert_eq!(
            rig.collector.demand(&[], None).unwrap_err(),
            Refusal::Draining
        );
    }
}

#[tokio::test]
async fn two_oclock_stays_two_oclock_through_both_clock_changes() {
    for (start, slots) in [
        (
            "2026-03-27T12:00Z",
            ["2026-03-28T01:00", "2026-03-29T01:00", "2026-03-30T00:00"],
        ),
        (
            "2026-10-23T12:00Z",
            ["2026-10-24T00:00", "2026-10-25T00:00", "2026-10-26T01:00"],
        ),
    ] {
        let rig = Rig::start(
            &[
                "schedule = '0 2 * * *'",
                "schedule_timezone = 'Europe/Berlin'",
                QUICK,
            ],
            start,
        )
        .await;
        for _ in slots {
            rig.pass(&[&rig.clock.next_wake().await.to_string()]).await;
        }
        assert_eq!(
            rig.stored(),
            slots.map(|slot| format!("a schedule {slot} ok"))
        );
    }
}

#[tokio::test]
async fn a_jump_of_an_hour_is_one_collection() {
    let rig = Rig::start(&["schedule = '@every 5s'", QUICK], "15:00").await;
    rig.pass(&["16:00:01"]).await;
    assert_eq!(rig.stored(), ["a schedule 16:00 ok"]);
    assert_eq!(rig.report().await.counts.missed, 719);
}

#[tokio::test]
async fn after_a_step_back_it_collects_only_the_slots_that_it_lacks() {
    let rig = Rig::start(&["schedule = '* * * * *'", QUICK], "14:59:30").await;
    rig.pass(&["15:00", "17:00", "15:01", "15:02"]).await;
    let held = [
        "a schedule 15:00 ok",
        "a schedule 17:00 ok",
        "a schedule 15:02 ok",
    ];
    assert_eq!(rig.stored(), held);

    rig.pass(&["14:59:30", "15:00", "15:02", "17:00"]).await;
    assert_eq!(rig.stored(), held);
    assert_eq!(rig.report().await.next_at, Some(at("17:01")));
}

#[tokio::test]
async fn a_restart_or_reload_inside_the_jitter_collects_once_at_the_same_instant() {
    let rig = Rig::start(
        &["schedule = '0 2 * * *'", "schedule_jitter = '1h'", QUICK],
        "01:00",
    )
    .await;
    let instant = rig.clock.next_wake().await;
    assert!((at("02:00")..at("03:00")).contains(&instant));

    let rig = rig.restart(instant - Duration::from_nanos(1)).await;
    assert_eq!(rig.clock.next_wake().await, instant);
    rig.reload().await;
    assert_eq!(rig.clock.next_wake().await, instant);
    assert_eq!(rig.stored(), [""; 0]);

    rig.pass(&[&instant.to_string()]).await;
    let rig = rig.restart(instant).await;
    rig.pass(&["03:00"]).await;
    assert_eq!(rig.stored(), ["a schedule 02:00 ok"]);
    assert_eq!(rig.report().await.counts.missed, 0);
}

#[tokio::test]
async fn a_hung_source_skips_its_own_slots_and_delays_no_other() {
    let rig = Rig::start(
        &["schedule = '* * * * *'", HELD, "sources.b.command = 'true'"],
        "01:00",
    )
    .await;
    rig.set(at("01:01")).await;
    rig.until_stored(1).await;
    let demanded = [(); 3].map(|()| rig.collector.demand(&["a".into()], None).unwrap().remove(0));
    rig.reload().await;
    rig.set(at("01:02")).await;
    rig.until_stored(3).await;
    assert!(rig.report().await.collecting && demanded[0].clone().now_or_never().is_none());

    rig.release().await;
    let expected = [
        "b schedule 01:01 ok",
        "a schedule 01:02 skipped",
        "b schedule 01:02 ok",
        "a schedule 01:01 ok",
        "a demand - ok",
    ];
    assert_eq!(rig.stored(), expected);
    for snapshot in try_join_all(demanded).await.unwrap() {
        assert_eq!(
            snapshot.id,
            Some(5),
            "demands that wait together share a collection"
        );
    }
}

#[tokio::test]
async fn concurrency_makes_a_source_wait_and_loses_nothing() {
    let rig = Rig::start(
        &[
            "schedule = '@hourly'",
            "concurrency = 1",
            HELD,
            "sources.b.command = 'test -e go'",
        ],
        "01:00",
    )
    .await;
    rig.set(at("02:00")).await;
    rig.set(at("03:00")).await;
    rig.until_stored(2).await;
    rig.release().await;
    assert_eq!(
        rig.stored()[2..],
        ["a schedule 02:00 ok", "b schedule 02:00 ok"]
    );
}
