//! Completing a run and setting a schedule in one's own transaction, here with tokio-postgres.

use std::time::Duration;

use timewindow_runner::Outcome::{Failed, Interrupted, Ok as Done, Running};
use timewindow_runner::{
    BoxError, Context, Handler, Health, Outcome, PostgresStore, Scheduler, TestClock,
};
use timewindow_tests::{Ca, Postgres};
use tokio::sync::mpsc;
use tokio_postgres::{Client, NoTls};

const MINUTE: Duration = Duration::from_mins(1);

/// A daily job with one attempt. The test plays its transaction, with the tickets that it hands out.
struct Rig {
    server: Postgres,
    clock: TestClock,
    tickets: (
        mpsc::UnboundedSender<String>,
        mpsc::UnboundedReceiver<String>,
    ),
}

impl Rig {
    fn new() -> Option<Self> {
        Some(Self {
            server: Postgres::start(&Ca::for_loopback())?,
            clock: TestClock::new("2020-01-01T23:59Z".parse().unwrap()),
            tickets: mpsc::unbounded_channel(),
        })
    }

    /// A replica whose runs take half a minute, and then return `result`.
    async fn replica(&self, result: Result<(), &'static str>) -> Scheduler {
        let tickets = self.tickets.0.clone();
        let handler = Handler::new("job", move |run: Context| {
            tickets.send(run.ticket()).unwrap();
            async move {
                run.sleep(MINUTE / 2).await?;
                result.map_err(BoxError::from)
            }
        });
        let handler = handler
            .exactly_once()
            .attempts(1)
            .schedule("@daily".parse().unwrap());
        let store = PostgresStore::connect(&self.server.url("postgres"), "shop").await;
        let builder = Scheduler::builder(store.unwrap()).term(MINUTE * 2);
        builder
            .clock(&self.clock)
            .handler(handler)
            .start()
            .await
            .unwrap()
    }

    async fn ticket_after(&mut self, length: Duration) -> Option<String> {
        self.clock.advance(length).await;
        self.tickets.1.try_recv().ok()
    }

    async fn client(&self) -> Client {
        let url = self.server.url("postgres");
        let (client, connection) = tokio_postgres::connect(&url, NoTls).await.unwrap();
        tokio::spawn(connection);
        client
    }
}

async fn complete(client: &Client, ticket: &str) -> bool {
    let completed = client
        .execute("SELECT timewindow.complete_run($1)", &[&ticket])
        .await;
    let refused = completed.inspect_err(|error| assert_eq!(error.code().unwrap().code(), "TW002"));
    refused.is_ok()
}

async fn outcomes(scheduler: &Scheduler) -> Vec<Outcome> {
    let history = scheduler.history("job", 9).await.unwrap();
    history.iter().rev().map(|run| run.outcome).collect()
}

#[tokio::test]
async fn the_transaction_decides_whatever_the_handler_returns() {
    let Some(mut rig) = Rig::new() else { return };
    let client = rig.client().await;
    for (result, end, outcome) in [
        (Ok(()), "COMMIT", Done),
        (Err("the answer to the commit was lost"), "COMMIT", Done),
        (Ok(()), "ROLLBACK", Failed),
        (Err("no"), "ROLLBACK", Failed),
    ] {
        let scheduler = rig.replica(result).await;
        let ticket = rig.ticket_after(MINUTE).await.unwrap();
        client.batch_execute("BEGIN").await.unwrap();
        assert!(complete(&client, &ticket).await);
        client.batch_execute(end).await.unwrap();
        assert!(
            end == "ROLLBACK" || !complete(&client, &ticket).await,
            "only once"
        );
        assert_eq!(rig.ticket_after(MINUTE * 1439).await, None);
        assert!(!complete(&client, &ticket).await, "its run is over");
        assert_eq!(outcomes(&scheduler).await.last(), Some(&outcome));
        scheduler.shutdown(MINUTE).await.unwrap();
    }
}

#[tokio::test]
async fn a_dead_replicas_slot_is_run_again_unless_it_committed() {
    let Some(mut rig) = Rig::new() else { return };
    let (first, client) = (rig.replica(Ok(())).await, rig.client().await);
    let stale = rig.ticket_after(MINUTE).await.unwrap();
    drop(first);
    let second = rig.replica(Ok(())).await;
    let ticket = rig.ticket_after(MINUTE * 2).await.unwrap();
    assert!(!complete(&client, &stale).await);

    // Nobody takes over while the outcome is open.
    client.batch_execute("BEGIN").await.unwrap();
    assert!(complete(&client, &ticket).await);
    drop(second);
    let third = rig.replica(Ok(())).await;
    assert_eq!(rig.ticket_after(MINUTE * 5).await, None);
    assert_eq!(outcomes(&third).await, [Interrupted, Running]);
    client.batch_execute("COMMIT").await.unwrap();
    assert_eq!(rig.ticket_after(MINUTE * 5).await, None);
    assert_eq!(outcomes(&third).await, [Interrupted, Done]);
    assert_eq!(third.status("job").await.unwrap().job.health, Health::Ok);
}

#[tokio::test]
async fn a_schedule_is_set_and_removed_with_its_transaction() {
    let Some(mut rig) = Rig::new() else { return };
    let scheduler = rig.replica(Ok(())).await;
    let set = "SELECT timewindow.set_schedule('shop', 'new', 'job', 'not a schedule')";
    let remove = "SELECT timewindow.remove_schedule('shop', 'new')";
    for (call, end, health) in [
        (set, "ROLLBACK", None),
        (set, "COMMIT", Some(Health::Failing)),
        (remove, "ROLLBACK", Some(Health::Failing)),
        (remove, "COMMIT", None),
    ] {
        rig.server.run(&format!("BEGIN; {call}; {end}"));
        assert_eq!(rig.ticket_after(Duration::ZERO).await, None);
        let status = scheduler.status("new").await.ok();
        assert_eq!(status.map(|status| status.job.health), health);
    }
}
