//! Runs that commit their work with their slot: the store has the last word.

use timewindow_runner::Outcome::{Failed, Interrupted, Ok as Done};

use super::server::Server;
use super::*;

/// It `commits` or not, then takes `length` and returns `result`.
fn handler(
    server: &Server,
    exactly_once: bool,
    commits: bool,
    length: Duration,
    result: Result<(), &'static str>,
) -> Handler {
    let server = server.clone();
    let handler = Handler::new("job", move |run: Context| {
        server.state().committed = commits && run.ticket() == "for job";
        async move {
            run.sleep(length).await?;
            result.map_err(BoxError::from)
        }
    });
    if exactly_once {
        handler.exactly_once()
    } else {
        handler
    }
}

#[tokio::test(start_paused = true)]
async fn a_commit_is_a_success_whatever_follows_and_one_that_was_promised_must_be_made() {
    for (exactly_once, commits, result, outcome) in [
        (true, true, Ok(()), Done),
        (true, true, Err("no"), Done),
        (true, false, Ok(()), Failed),
        (true, false, Err("no"), Failed),
        (false, true, Err("no"), Done),
        (false, false, Ok(()), Done),
    ] {
        let world = World::new();
        let server = Server::new(&world);
        let scheduler = server
            .daily(handler(&server, exactly_once, commits, SECOND, result))
            .await;
        world.until(at("09:00:01")).await;
        let case = (exactly_once, commits, result);
        assert_eq!(outcomes(&scheduler, "job").await, [outcome], "{case:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_dead_replicas_run_is_made_again_only_if_it_is_known_to_have_done_nothing() {
    for (exactly_once, commits, rows) in [
        (true, false, &[Interrupted, Done][..]),
        (true, true, &[Done]),
        (false, true, &[Done]),
        (false, false, &[Interrupted]),
    ] {
        let world = World::new();
        let server = Server::new(&world);
        let first = server
            .daily(handler(&server, exactly_once, commits, HOUR, Ok(())))
            .await;
        first.run_now("job").await.unwrap();
        world.settle().await;
        drop(first);
        let second = server.daily(world.quick()).await;
        world.until(at("08:40")).await;
        assert_eq!(
            outcomes(&second, "job").await,
            rows,
            "{exactly_once} {commits}"
        );
    }
}
