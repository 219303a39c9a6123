//! Admission, the gate and the platform cap. Each limit is built by adding up its parts.

use std::time::Duration;

use proptest::prelude::*;
use timewindow::Budget;

use crate::support::*;

fn budget(limit: Duration, grace: Duration, step: Duration) -> Budget {
    Budget::new(limit)
        .with_kill_grace(grace)
        .with_store_timeout(step)
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(128))]

    #[test]
    fn an_exact_fit_is_admitted_and_a_nanosecond_more_is_not([elapsed, timeout, grace, step] in [(); 4].map(|()| durations())) {
        let budget = budget(elapsed + timeout + grace, grace, step);
        prop_assert!(budget.admits(elapsed, timeout));
        prop_assert!(!budget.admits(elapsed + NANO, timeout));
        prop_assert!(!budget.admits(elapsed, timeout + NANO));
        prop_assert_eq!(budget.latest_start(timeout), Some(elapsed));
        prop_assert_eq!(budget.latest_start(elapsed + timeout + NANO), None);
        prop_assert_eq!(budget.remaining(elapsed), timeout + grace);
        prop_assert_eq!((budget.limit(), budget.kill_grace(), budget.store_timeout()), (elapsed + timeout + grace, grace, step));
    }

    #[test]
    fn the_gate_leaves_three_store_timeouts_of_headroom([timeout, grace, step] in [(); 3].map(|()| durations())) {
        let limit = step + step + step + timeout + grace;
        let budget = budget(limit, grace, step);
        prop_assert_eq!(budget.gate(timeout), Ok(()));
        prop_assert_eq!(budget.gate(timeout + NANO).unwrap_err().needed(), limit + NANO);
        prop_assert_eq!(budget.largest_timeout(), Some(timeout));
    }

    #[test]
    fn the_gate_and_the_runtime_agree(limit in 0..60_u32, [timeout, grace, step] in [0..20_u32, 0..10, 0..10]) {
        let (budget, timeout) = (budget(NANO * limit, NANO * grace, NANO * step), NANO * timeout);
        if budget.gate(timeout).is_ok() {
            prop_assert!((0..=3 * step).all(|elapsed| budget.admits(NANO * elapsed, timeout)));
        } else {
            prop_assert!(!budget.admits(NANO * 3 * step, timeout));
        }
    }

    #[test]
    fn the_first_admission_is_charged_at_most_the_headroom([timeout, grace, step, late] in [(); 4].map(|()| durations())) {
        let budget = budget(step * 3 + timeout + grace, grace, step);
        prop_assert!(budget.admits_first(step * 3 + late, timeout));
        prop_assert!(!budget.admits_first(step * 3 + late, timeout + NANO));
        prop_assert!(budget.admits_first(step * 3 - NANO, timeout + NANO));
    }

    #[test]
    fn the_closing_write_must_end_below_the_platform_cap([limit, grace, step] in [(); 3].map(|()| durations())) {
        let budget = budget(limit, grace, step);
        prop_assert_eq!(budget.check_platform_cap(limit + step + NANO), Ok(()));
        prop_assert!(budget.check_platform_cap(limit + step).is_err());
    }
}

#[test]
fn a_refusal_shows_the_sum_and_the_remedy() {
    let usual = |limit| budget(secs(limit), secs(10), secs(5));
    assert_eq!(
        usual(570)
            .gate(Duration::from_millis(545_001))
            .unwrap_err()
            .to_string(),
        "timeout 545.001s + grace 10s + headroom 15s = 570.001s, over the budget of 570s; the largest timeout that fits is 545s"
    );
    assert!(
        usual(25)
            .gate(secs(1))
            .unwrap_err()
            .to_string()
            .ends_with("no timeout fits, so raise the budget")
    );
    assert_eq!(
        usual(595)
            .check_platform_cap(mins(10))
            .unwrap_err()
            .to_string(),
        "budget 595s + store timeout 5s = 10m, not below the platform cap of 10m; use a budget under 595s"
    );
}

#[test]
fn a_sum_that_overflows_is_refused() {
    let endless = budget(Duration::MAX, NANO, Duration::ZERO);
    assert!(endless.admits(Duration::ZERO, Duration::MAX - NANO));
    assert!(!endless.admits(Duration::ZERO, Duration::MAX));
    assert!(!endless.admits(Duration::MAX, NANO));
}
