//! What an edit of a schedule's timing does to its windows and its losses.

use timewindow_runner::{CatchUp, Window};

use super::*;

type Windows = Arc<Mutex<Vec<Window>>>;

/// Under `Each`, it fails before `mended`, and from then on keeps its windows.
async fn start(world: &World, mended: &str) -> (Scheduler, Windows) {
    let (windows, clock, mended) = (Windows::default(), world.clock.clone(), at(mended));
    let kept = Arc::clone(&windows);
    let handler = Handler::new("job", move |run: Context| {
        let works = mended <= clock.now();
        kept.lock().unwrap().extend(works.then(|| run.window()));
        std::future::ready(works.then_some(()).ok_or("no"))
    });
    let handler = handler.catch_up(CatchUp::Each).attempts(1);
    (world.start(handler).await, windows)
}

/// Sets each timing, and keeps it until the time beside it.
async fn edit(world: &World, scheduler: &Scheduler, timings: &[(&str, &str)]) {
    for (timing, until) in timings {
        scheduler
            .set("job", "job", &cron(timing), &())
            .await
            .unwrap();
        world.until(at(until)).await;
    }
}

fn between(bounds: &[&str]) -> Vec<Window> {
    let pairs = bounds.windows(2);
    Vec::from_iter(pairs.map(|pair| Window::new(at(pair[0]), at(pair[1]))))
}

const EDITS: [(&str, &str); 7] = [
    // This and the fourth never fire.
    ("0 0 1 1 *", "08:40"),
    ("0 * * * *", "10:30"),
    ("0 0 * * *", "06T15:00"),
    ("0 14 * * *", "06T15:30"),
    ("0 * * * *", "06T17:00"),
    ("0 17 * * *", "07T17:10"),
    ("30 * * * *", "07T18:40"),
];

const BOUNDS: [&str; 9] = [
    "08:00", "09:00", "10:00", "06T00:00", "06T16:00", "06T17:00", "07T17:00", "07T17:30",
    "07T18:30",
];

#[tokio::test]
async fn windows_adjoin_across_edits() {
    let world = World::new();
    let (scheduler, windows) = start(&world, "08:00").await;
    edit(&world, &scheduler, &EDITS).await;
    assert_eq!(*windows.lock().unwrap(), between(&BOUNDS));
    assert_eq!(timings_kept(&world).await, 1);
}

#[tokio::test]
async fn a_retry_makes_each_slot_that_was_lost_under_any_timing() {
    let world = World::new();
    let (scheduler, windows) = start(&world, "07T18:35").await;
    edit(&world, &scheduler, &EDITS).await;
    scheduler.retry("job").await.unwrap();
    world.settle().await;
    assert_eq!(*windows.lock().unwrap(), between(&BOUNDS));
    assert_eq!(health(&scheduler).await, Health::Ok);
}

#[tokio::test]
async fn a_loss_that_stands_keeps_only_so_many_timings() {
    let world = World::new();
    let (scheduler, _) = start(&world, "30T00:00").await;
    for timing in ["0 * * * *", "30 * * * *"].repeat(105) {
        scheduler
            .set("job", "job", &cron(timing), &())
            .await
            .unwrap();
        world.clock.advance(HOUR).await;
    }
    assert_eq!(timings_kept(&world).await, 201);
}

async fn timings_kept(world: &World) -> usize {
    use timewindow_runner::store::schedules::ScheduleStore;
    let stored = world.store.list("", 1).await.unwrap().remove(0);
    stored.record.unwrap().json().matches("seam").count()
}
