//! Sleeping on the system's wall clock.

use std::ops::Range;
use std::time::Duration;

use jiff::Timestamp;

/// Without a wall-clock timer, this is how late a step or a resume can be noticed.
const SLICE: Duration = Duration::from_secs(1);

/// Each kernel timer takes a descriptor, so sleepers beyond these go by slices.
#[cfg(target_os = "linux")]
static TIMERS: tokio::sync::Semaphore = tokio::sync::Semaphore::const_new(16);

pub(crate) async fn sleep_while(span: Range<Timestamp>) -> Timestamp {
    // A process that is out of descriptors must still wake, so a failure falls through.
    #[cfg(target_os = "linux")]
    if let Ok(_timer) = TIMERS.try_acquire()
        && let Ok(now) = on_timerfd(&span).await
    {
        return now;
    }
    in_slices(&span, Timestamp::now).await
}

/// One absolute kernel timer, which also fires when anyone sets the clock.
#[cfg(target_os = "linux")]
async fn on_timerfd(span: &Range<Timestamp>) -> std::io::Result<Timestamp> {
    use rustix::time::{
        Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create,
        timerfd_settime,
    };
    use tokio::net::unix::pipe::Receiver;

    let once = Itimerspec {
        it_interval: Timespec::default(),
        it_value: Timespec {
            tv_sec: span.end.as_second(),
            tv_nsec: span.end.subsec_nanosecond().into(),
        },
    };
    let absolute = TimerfdTimerFlags::ABSTIME | TimerfdTimerFlags::CANCEL_ON_SET;
    loop {
        let timer = timerfd_create(TimerfdClockId::Realtime, TimerfdFlags::CLOEXEC)?;
        timerfd_settime(&timer, absolute, &once)?;
        // Read after arming: a step is then either in this reading or reported by the timer.
        if span.contains(&Timestamp::now()) {
            // Not a pipe, but this is tokio's safe way to wait on an owned descriptor.
            Receiver::from_owned_fd_unchecked(timer)?.readable().await?;
        }
        let now = Timestamp::now();
        if !span.contains(&now) {
            return Ok(now);
        }
    }
}

/// Short monotonic sleeps, reading the wall clock between them.
async fn in_slices(span: &Range<Timestamp>, read: impl Fn() -> Timestamp) -> Timestamp {
    loop {
        let now = read();
        if !span.contains(&now) {
            return now;
        }
        let left = now.duration_until(span.end).unsigned_abs();
        tokio::time::sleep(left.min(SLICE)).await;
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);
    const MOMENT: Duration = Duration::from_millis(5);

    #[cfg(target_os = "linux")]
    #[tokio::test]
    async fn the_timer_never_wakes_early() {
        let at = Timestamp::now() + MOMENT;
        assert!(at <= on_timerfd(&(Timestamp::MIN..at)).await.unwrap());
    }

    #[cfg(target_os = "linux")]
    #[tokio::test]
    async fn thousands_of_sleepers_hold_a_few_descriptors_and_all_wake() {
        let mut sleepers = tokio::task::JoinSet::new();
        for _ in 0..2000 {
            sleepers.spawn(sleep_while(Timestamp::MIN..Timestamp::MAX));
        }
        let at = Timestamp::now() + MOMENT;
        let last = tokio::spawn(sleep_while(Timestamp::MIN..at));
        assert!(at <= last.await.unwrap());
        assert!(std::fs::read_dir("/proc/self/fd").unwrap().count() < 200);
    }

    #[tokio::test]
    async fn a_span_that_is_past_or_ahead_does_not_wait() {
        let now = Timestamp::now();
        let before_1970 = Timestamp::UNIX_EPOCH - HOUR;
        for end in [before_1970, Timestamp::UNIX_EPOCH, now] {
            assert!(now <= sleep_while(Timestamp::MIN..end).await);
        }
        assert!(sleep_while(now + HOUR..Timestamp::MAX).await < now + HOUR);
    }

    #[tokio::test]
    async fn a_sleep_to_the_end_of_time_waits() {
        let forever = sleep_while(Timestamp::MIN..Timestamp::MAX);
        tokio::time::timeout(MOMENT, forever).await.unwrap_err();
    }

    #[tokio::test]
    async fn slices_notice_a_step_either_way_long_before_the_deadline() {
        let start = Timestamp::UNIX_EPOCH;
        let stepped_to = async |to| {
            let reading = Cell::new(start);
            in_slices(&(start..start + HOUR), || reading.replace(to)).await
        };
        let (ahead, behind) = (start + HOUR, start - HOUR);
        let woke = tokio::join!(stepped_to(ahead), stepped_to(behind));
        assert_eq!(woke, (ahead, behind));
    }
}
