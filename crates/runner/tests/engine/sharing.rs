//! Sessions that take turns at the lease, each with its own jobs.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use timewindow_runner::store::Acquired;
use timewindow_runner::{Job, Opened, Options, Session, Tick};
use tokio::time::{Instant, sleep};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use crate::rig::{PERIOD, Probe, Rig, at, read, store};

async fn open(rig: &Rig, options: &Options) -> Opened {
    let store = store(&rig.memory);
    Session::open(&store, options, &|_, _| Ok(None))
        .await
        .unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_busy_job_gets_no_plan_and_keeps_its_record_even_if_it_is_absent_or_renamed() {
    let rig = Rig::new();
    let [busy, idle, absent, old] =
        ["busy", "idle", "absent", "old"].map(|name| Probe::new(name, "@hourly"));
    let new = Probe::with("new", "@hourly", |spec| spec.formerly = Some("old".into()));
    assert!(rig.tick("08:30", &[&busy, &idle, &absent, &old]).await);
    let before = read(&rig.memory).await;

    let (session, tick) = (rig.open("09:01").await, Tick::at(at("09:01"), PERIOD));
    let specs = [busy.spec(), idle.spec(), new.spec()];
    let plans = session.plan_around(&specs, &tick, |name| name != "idle");
    let plans = plans.await.unwrap();
    assert_eq!(
        Vec::from_iter(plans.iter().map(|plan| &plan.spec().name)),
        ["idle"]
    );
    assert_eq!(session.close().await, []);
    let after = read(&rig.memory).await;
    for name in ["busy", "absent", "old", "new"] {
        assert_eq!(after.record(name), before.record(name), "{name}");
    }
    assert_ne!(after.record("idle"), before.record("idle"));
}

#[tokio::test(start_paused = true)]
async fn a_visitor_is_waited_for_within_patience_and_is_not_asked_to_leave() {
    let rig = Rig::new();
    let visiting = Options {
        visits: true,
        ..rig.options()
    };
    let Opened::Ours(visitor) = open(&rig, &visiting).await else {
        panic!("the lease was free");
    };
    let Opened::Theirs(holder) = open(&rig, &rig.options()).await else {
        panic!("the lease was taken");
    };
    assert!(holder.is_visitor() && holder.is_borrower());

    let leave = async {
        sleep(Duration::from_secs(30)).await;
        visitor.close().await
    };
    let (options, began) = (rig.options(), Instant::now());
    let (Opened::Ours(_tick), _) = tokio::join!(open(&rig, &options), leave) else {
        panic!("the visitor left in time");
    };
    assert_eq!(began.elapsed().as_secs(), 30);
    assert_eq!(read(&rig.memory).await.wanted_at(), None);

    let visit = store(&rig.memory)
        .visit(at("00:00"), None, Duration::ZERO)
        .await;
    assert!(matches!(visit, Ok(Acquired::Held(holder)) if !holder.is_borrower()));
}

/// Counts the lines that are logged.
struct Lines(Arc<AtomicUsize>);

impl<S: tracing::Subscriber> Layer<S> for Lines {
    fn on_event(&self, _: &tracing::Event<'_>, _: Context<'_, S>) {
        self.0.fetch_add(1, Relaxed);
    }
}

#[tokio::test(start_paused = true)]
async fn only_a_borrower_is_asked_for_the_lease_and_the_wait_for_it_is_logged_once() {
    for (borrows, visits) in [(true, false), (false, true), (false, false)] {
        let (rig, lines) = (Rig::new(), Arc::default());
        let log = tracing_subscriber::registry().with(Lines(Arc::clone(&lines)));
        let _logging = tracing::subscriber::set_default(log);
        let _holder = open(
            &rig,
            &Options {
                borrows,
                visits,
                ..rig.options()
            },
        )
        .await;
        assert!(matches!(
            open(&rig, &rig.options()).await,
            Opened::Theirs(_)
        ));
        assert_eq!(
            read(&rig.memory).await.wanted_at(),
            borrows.then(|| at("00:00"))
        );
        assert_eq!(lines.load(Relaxed), usize::from(borrows));
    }
}
