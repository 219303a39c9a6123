//! The one inequality that decides whether work fits a time limit, before a run and during it.

use std::time::Duration;

use crate::duration::format;

/// The bounded store steps before the first admission: connect; lease and heartbeat; one batched read.
pub const PREFLIGHT_STEPS: u32 = 3;

/// The time set aside for everything before the first admission: [`PREFLIGHT_STEPS`] × `store_timeout`.
pub const fn headroom(store_timeout: Duration) -> Duration {
    store_timeout.saturating_mul(PREFLIGHT_STEPS)
}

/// A time limit. Work is admitted iff `elapsed + timeout + kill_grace <= limit`.
///
/// The [gate](Budget::gate) is that same test at `elapsed = headroom`, so what passes the gate is
/// admitted when it goes first.
///
/// ```
/// use std::time::Duration;
/// use timewindow::Budget;
///
/// let secs = Duration::from_secs;
/// let budget = Budget::new(secs(570)).with_kill_grace(secs(10)).with_store_timeout(secs(5));
///
/// assert_eq!(budget.largest_timeout(), Some(secs(545)));
/// assert!(budget.gate(secs(545)).is_ok());
/// assert!(budget.gate(Duration::from_millis(545_001)).is_err());
///
/// assert!(budget.admits(secs(320), secs(240)));
/// assert!(!budget.admits(secs(321), secs(240)));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Budget {
    limit: Duration,
    kill_grace: Duration,
    store_timeout: Duration,
}

/// A timeout that the budget cannot admit even when it goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "timeout {} + grace {} + headroom {} = {}, over the budget of {}; {}",
    format(*timeout), format(budget.kill_grace), format(budget.headroom()), format(self.needed()), format(budget.limit),
    match budget.largest_timeout() {
        Some(largest) => format!("the largest timeout that fits is {}", format(largest)),
        None => "no timeout fits, so raise the budget".to_owned(),
    },
)]
#[non_exhaustive]
pub struct NeverFits {
    /// The timeout asked for.
    pub timeout: Duration,
    /// The budget that refused it.
    pub budget: Budget,
}

/// A budget that lets the process live until the host kills it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "budget {} + store timeout {} = {}, not below the platform cap of {}; {}",
    format(budget.limit), format(budget.store_timeout), format(budget.worst_case()), format(*platform_cap),
    match left_of(*platform_cap, budget.store_timeout) {
        Some(bound) => format!("use a budget under {}", format(bound)),
        None => "no budget fits, so lower the store timeout".to_owned(),
    },
)]
#[non_exhaustive]
pub struct OverPlatformCap {
    /// The host's own limit.
    pub platform_cap: Duration,
    /// The budget that does not fit under it.
    pub budget: Budget,
}

impl Budget {
    /// A limit with no grace and no headroom.
    pub const fn new(limit: Duration) -> Self {
        Self {
            limit,
            kill_grace: Duration::ZERO,
            store_timeout: Duration::ZERO,
        }
    }

    /// Allows work this long to stop after its timeout.
    #[must_use]
    pub const fn with_kill_grace(self, kill_grace: Duration) -> Self {
        Self { kill_grace, ..self }
    }

    /// Sets the bound on one store step, from which headroom and the closing write follow.
    #[must_use]
    pub const fn with_store_timeout(self, store_timeout: Duration) -> Self {
        Self {
            store_timeout,
            ..self
        }
    }

    /// The time by which all work has ended.
    pub const fn limit(self) -> Duration {
        self.limit
    }

    /// See [`Budget::with_kill_grace`].
    pub const fn kill_grace(self) -> Duration {
        self.kill_grace
    }

    /// See [`Budget::with_store_timeout`].
    pub const fn store_timeout(self) -> Duration {
        self.store_timeout
    }

    /// See [`headroom`].
    pub const fn headroom(self) -> Duration {
        headroom(self.store_timeout)
    }

    /// Whether `elapsed + timeout + kill_grace <= limit`.
    pub fn admits(self, elapsed: Duration, timeout: Duration) -> bool {
        let end = elapsed
            .checked_add(timeout)
            .and_then(|end| end.checked_add(self.kill_grace));
        end.is_some_and(|end| end <= self.limit)
    }

    /// [`Budget::admits`] for a run's first admission, which is charged no more than the headroom.
    pub fn admits_first(self, elapsed: Duration, timeout: Duration) -> bool {
        self.admits(elapsed.min(self.headroom()), timeout)
    }

    /// Checks before any run that `timeout` is admitted at the headroom.
    ///
    /// # Errors
    ///
    /// If it is not. The error shows the sum and the largest timeout that fits.
    pub fn gate(self, timeout: Duration) -> Result<(), NeverFits> {
        if self.admits(self.headroom(), timeout) {
            Ok(())
        } else {
            Err(NeverFits {
                timeout,
                budget: self,
            })
        }
    }

    /// The largest timeout that passes the gate; `None` if no positive one does.
    pub fn largest_timeout(self) -> Option<Duration> {
        left_of(self.limit, self.headroom().saturating_add(self.kill_grace))
    }

    /// The greatest `elapsed` at which `timeout` is admitted; `None` if it never is.
    ///
    /// ```
    /// use std::time::Duration;
    /// use timewindow::Budget;
    ///
    /// let secs = Duration::from_secs;
    /// let budget = Budget::new(secs(570)).with_kill_grace(secs(10));
    /// assert_eq!(budget.latest_start(secs(240)), Some(secs(320)));
    /// assert_eq!(budget.latest_start(secs(561)), None);
    /// ```
    pub fn latest_start(self, timeout: Duration) -> Option<Duration> {
        self.limit
            .checked_sub(timeout)?
            .checked_sub(self.kill_grace)
    }

    /// The time from `elapsed` to the limit; zero once it has passed.
    pub const fn remaining(self, elapsed: Duration) -> Duration {
        self.limit.saturating_sub(elapsed)
    }

    /// The longest that the process lives: the limit, then one closing store write.
    pub const fn worst_case(self) -> Duration {
        self.limit.saturating_add(self.store_timeout)
    }

    /// Checks that `limit + store_timeout < platform_cap`.
    ///
    /// # Errors
    ///
    /// If the host could kill the process before its closing write.
    pub fn check_platform_cap(self, platform_cap: Duration) -> Result<(), OverPlatformCap> {
        if self.worst_case() < platform_cap {
            Ok(())
        } else {
            Err(OverPlatformCap {
                platform_cap,
                budget: self,
            })
        }
    }
}

impl NeverFits {
    /// The smallest limit that would admit the timeout: timeout + grace + headroom.
    pub const fn needed(&self) -> Duration {
        self.timeout
            .saturating_add(self.budget.kill_grace)
            .saturating_add(self.budget.headroom())
    }
}

fn left_of(total: Duration, spent: Duration) -> Option<Duration> {
    total.checked_sub(spent).filter(|left| !left.is_zero())
}
