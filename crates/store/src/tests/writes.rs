//! What a holder sends to its store, and when, on a paused clock.

use std::collections::VecDeque;
use std::future::{pending, poll_fn};
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use super::conformance::{HOUR, entry, noon, win};
use crate::backend::{Answer, Bid, Pace, Write, Written, async_trait};
use crate::{Backend, Error, LEASE_TERM, Lease, Lookup, Page, Query, Records, Snapshot, Store};

const SECOND: Duration = Duration::from_secs(1);

/// Grants the lease, and notes each later step with the second in which it was sent.
struct Spy {
    pace: Pace,
    began: Instant,
    steps: Mutex<Vec<String>>,
    /// Whether the lease is held, for the next steps. After those it is.
    answers: Mutex<VecDeque<Result<bool, Error>>>,
}

impl Spy {
    async fn lease(pace: Pace, answers: &[Result<bool, Error>]) -> (Arc<Self>, Lease) {
        let spy = Arc::new(Self {
            pace,
            began: Instant::now(),
            steps: Mutex::default(),
            answers: Mutex::new(answers.iter().cloned().collect()),
        });
        let lease = win(&Store::with(Arc::clone(&spy), SECOND), noon()).await;
        (spy, lease)
    }

    async fn step(&self, what: &str) -> Result<bool, Error> {
        let second = self.began.elapsed().as_secs();
        self.steps.lock().unwrap().push(format!("{second}s {what}"));
        sleep(SECOND / 10).await;
        self.answers.lock().unwrap().pop_front().unwrap_or(Ok(true))
    }

    /// Those since this was last asked, up to the end of `second`.
    async fn steps_until(&self, second: u32) -> Vec<String> {
        tokio::time::sleep_until(self.began + SECOND * second + SECOND / 2).await;
        std::mem::take(&mut self.steps.lock().unwrap())
    }
}

#[async_trait]
impl Backend for Arc<Spy> {
    async fn acquire(&self, _: Bid) -> Result<Answer, Error> {
        Ok(Answer::Won {
            previous_heartbeat: None,
            controls: Records::default(),
            memo: None,
        })
    }

    async fn write(&self, write: Write) -> Result<Written, Error> {
        let mut what = vec!["write".to_owned()];
        what.extend(write.changes.into_keys());
        what.extend(write.entries.iter().map(|entry| format!("#{}", entry.id)));
        what.extend(write.note);
        let held = self.step(&what.join(" ")).await?;
        let controls = Records::default();
        Ok(Written { held, controls })
    }

    async fn renew(&self, _: &str) -> Result<bool, Error> {
        self.step("renew").await
    }

    async fn changed(&self) {
        self.step("listen").await.unwrap();
        pending().await
    }

    fn pace(&self) -> Pace {
        self.pace
    }

    async fn read(&self, _: &[Lookup]) -> Result<Snapshot, Error> {
        unreachable!()
    }

    async fn history(&self, _: &Query) -> Result<Page, Error> {
        unreachable!()
    }

    async fn output(&self, _: &str, _: u64) -> Result<Option<String>, Error> {
        unreachable!()
    }

    async fn control(&self, _: &str, _: Option<String>) -> Result<(), Error> {
        unreachable!()
    }
}

fn outage() -> Result<bool, Error> {
    Err(Error::failed("down"))
}

#[tokio::test(start_paused = true)]
async fn a_lease_is_failing_until_a_write_succeeds() {
    let (_, lease) = Spy::lease(Pace::LOCAL, &[outage()]).await;
    for fails in [true, false] {
        assert_eq!(lease.refresh().await.is_err(), fails);
        assert_eq!(lease.is_failing(), fails);
    }
}

#[tokio::test(start_paused = true)]
async fn each_thing_is_sent_once_and_what_comes_during_a_write_goes_with_the_next() {
    let (spy, lease) = Spy::lease(Pace::LOCAL, &[]).await;
    let queue = |id, key| {
        lease.append(entry("job", id, noon()));
        lease.put(key, &id);
        lease.tell_siblings(&(id * 10));
    };
    queue(1, "a");
    sleep(SECOND / 20).await;
    queue(2, "b");
    lease.flush().await.unwrap();
    lease.flush().await.unwrap();
    lease.append(entry("job", 3, noon()));
    assert_eq!(
        spy.steps_until(60).await,
        ["0s write a #1 10", "0s write b #2 20", "0s write #3"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_renewal_is_a_write_only_if_it_has_something_to_carry() {
    let (spy, lease) = Spy::lease(Pace::EXPIRING, &[]).await;
    assert_eq!(spy.steps_until(10).await, ["5s renew", "10s renew"]);
    lease.tell_siblings(&1);
    assert_eq!(spy.steps_until(20).await, ["15s write 1", "20s renew"]);
}

#[tokio::test(start_paused = true)]
async fn a_write_that_failed_is_sent_again_unless_the_lease_is_anothers() {
    for (answer, again, is_held) in [
        (outage(), &["5s write a"][..], true),
        (Err(Error::LeaseLost), &[], false),
        (Ok(false), &[], false),
    ] {
        let (spy, lease) = Spy::lease(Pace::LOCAL, &[answer]).await;
        lease.put("a", &1);
        assert_eq!(spy.steps_until(0).await, ["0s write a"]);
        assert_eq!(spy.steps_until(60).await, again);
        assert_eq!(lease.is_held(), is_held);
    }
}

#[tokio::test(start_paused = true)]
async fn in_an_outage_the_lease_is_lost_as_its_term_ends() {
    let (spy, lease) = Spy::lease(Pace::EXPIRING, &vec![outage(); 9]).await;
    timeout(HOUR, lease.lost()).await.unwrap();
    assert_eq!((spy.began.elapsed(), lease.is_held()), (LEASE_TERM, false));
}

#[tokio::test(start_paused = true)]
async fn waiting_for_the_end_of_a_lock_listens_after_a_second_and_then_sleeps() {
    let (spy, lease) = Spy::lease(Pace::LOCAL, &[]).await;
    let (mut lost, mut wakings) = (pin!(lease.lost()), 0);
    let counted = poll_fn(|context| {
        wakings += 1;
        lost.as_mut().poll(context)
    });
    timeout(HOUR, counted).await.unwrap_err();
    assert_eq!(spy.steps_until(0).await[0], "1s listen");
    assert!(wakings < 5, "{wakings}");
}
