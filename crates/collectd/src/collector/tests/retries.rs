//! Attempts within a slot, and backing off.

use timewindow_runner::Outcome;

use super::*;

/// Times out, unless the file `well` exists.
const SICK: &str = "sources.a = { command = '[ -e well ] || sleep 60', timeout = '50ms' }";
/// Fails twice, and then works.
const THIRD_TIME: &str = "sources.a.command = 'echo >> tries; [ 3 -le $(wc -l < tries) ]'";

impl Rig {
    fn tries(&self) -> usize {
        fs::read(self.folder.path().join("tries")).map_or(0, |tries| tries.len())
    }

    async fn now(&self) -> Status {
        let demands = self.collector.demand(&[], None).unwrap();
        try_join_all(demands).await.unwrap()[0].status
    }

    async fn mend(&self) {
        fs::write(self.folder.path().join("well"), "").unwrap();
        self.edit("50ms", "1m");
        self.reload().await;
    }

    /// Each row's outcome, firings and attempt, newest first.
    async fn history(&self) -> Vec<(Outcome, u64, Option<u32>)> {
        let history = crate::history::History(Reader::open(&self.collector.data).unwrap());
        let query = timewindow_runner::store::Query {
            limit: 99,
            ..Default::default()
        };
        let runs = timewindow_cli::Archive::runs(&history, &query)
            .await
            .unwrap();
        Vec::from_iter(
            runs.iter()
                .map(|(_, it)| (it.outcome, it.firings, it.attempt)),
        )
    }
}

#[tokio::test]
async fn a_slot_gets_its_attempts_and_one_snapshot() {
    for (attempts, tries, outcome) in [
        ("", 1, Outcome::Failed),
        ("attempts = 2", 2, Outcome::Failed),
        ("attempts = 9", 3, Outcome::Ok),
    ] {
        let lines = [
            "schedule = '@hourly'",
            "backoff = '1ms'",
            attempts,
            THIRD_TIME,
        ];
        let rig = Rig::start(&lines, "00:30").await;
        rig.pass(&["01:00"]).await;
        assert_eq!(rig.history().await, [(outcome, 1, Some(tries))]);
        assert_eq!(rig.tries(), tries as usize);
        assert_eq!(rig.report().await.warning.is_some(), 1 < tries);
    }
}

#[tokio::test]
async fn a_wait_for_an_attempt_is_not_overdue_and_holds_up_neither_now_nor_a_stop() {
    let lines = [
        "schedule = '@hourly'",
        "attempts = 2\nbackoff = '30m'",
        THIRD_TIME,
    ];
    let rig = Rig::start(&lines, "00:30").await;
    let mut progress = rig.collector.progress();
    rig.set(at("01:00")).await;
    progress.changed().await.unwrap();
    for (time, health) in [("01:31", Health::Pending), ("01:32", Health::Overdue)] {
        rig.set(at(time)).await;
        assert_eq!(rig.report().await.health, health);
    }
    assert_eq!((rig.now().await, rig.tries()), (Status::Failed, 2));
    let rig = rig.restart(at("01:40")).await;
    assert_eq!(
        rig.stored(),
        ["a demand - failed", "a schedule 01:00 failed"]
    );
    assert_eq!(rig.report().await.counts.missed, 0);
}

#[tokio::test]
async fn an_attempt_that_failed_before_a_success_is_not_the_last_word() {
    let lines = [
        "schedule = '@hourly'\nattempts = 2\nbackoff = '30m'",
        "sources.a.command = 'test -e well'",
    ];
    let rig = Rig::start(&lines, "00:30").await;
    let mut progress = rig.collector.progress();
    rig.set(at("01:00")).await;
    progress.changed().await.unwrap();
    rig.mend().await;
    assert_eq!(rig.now().await, Status::Ok);
    let rig = rig.restart(at("01:10")).await;
    assert_eq!(rig.stored(), ["a demand - ok", "a schedule 01:00 skipped"]);
    let report = rig.report().await;
    assert_eq!((report.health, report.counts.missed), (Health::Ok, 0));
}

#[tokio::test]
async fn a_further_attempt_goes_by_the_config_that_is_loaded_then() {
    let lines = [
        "schedule = '@hourly'\nattempts = 2\nbackoff = '1ms'",
        "sources.a.command = 'until [ -e go ]; do sleep 0.01; done; false'",
    ];
    let rig = Rig::start(&lines, "00:30").await;
    rig.set(at("01:00")).await;
    rig.edit("false", "true");
    rig.reload().await;
    rig.release().await;
    assert_eq!(rig.history().await, [(Outcome::Ok, 1, Some(2))]);
}

#[tokio::test]
async fn repeated_timeouts_back_off_across_a_restart_with_every_slot_accounted_for() {
    let rig = Rig::start(
        &["schedule = '* * * * *'", "backoff = '40s'", SICK],
        "00:00:30",
    )
    .await;
    rig.pass(&["00:01", "00:02"]).await;
    assert_eq!(rig.report().await.backoff.until, None);
    rig.pass(&["00:03", "00:04"]).await;
    let rig = rig.restart(at("00:04:30")).await;
    rig.pass(&["00:05"]).await;
    let report = rig.report().await;
    assert_eq!((report.health, report.backoff.slots), (Health::Failing, 2));
    assert_eq!(
        [report.backoff.until, report.next_at],
        [Some(at("00:06")); 2]
    );

    rig.pass(&["00:06", "00:07"]).await;
    assert_eq!(rig.report().await.backoff.until, Some(at("00:12")));
    let [timed_out, one, two] = [
        (Outcome::TimedOut, 1, Some(1)),
        (Outcome::Skipped, 1, None),
        (Outcome::Skipped, 2, None),
    ];
    assert_eq!(
        rig.history().await,
        [one, timed_out, two, timed_out, timed_out, timed_out]
    );
}

#[tokio::test]
async fn now_always_tries_and_its_success_ends_the_back_off() {
    let rig = Rig::start(&["poll_interval = '1m'", SICK], "00:00").await;
    rig.pass(&["00:01", "00:02"]).await;
    // A daemon that keeps restarting does not lean on the server either.
    let rig = rig.restart(at("00:02:10")).await;
    rig.until_idle().await;
    assert_eq!(
        (rig.stored().len(), rig.report().await.backoff.slots),
        (3, 1)
    );
    assert_eq!(rig.now().await, Status::TimedOut);

    rig.mend().await;
    assert_eq!(rig.report().await.backoff.until, Some(at("00:06:10")));
    assert_eq!(rig.now().await, Status::Ok);
    let report = rig.report().await;
    assert_eq!((report.health, report.backoff.until), (Health::Ok, None));
    rig.pass(&["00:03:10"]).await;
    assert_eq!(rig.report().await.counts.ok, 2);
}
