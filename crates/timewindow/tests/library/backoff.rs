//! The wait between attempts.

use std::time::Duration;

use timewindow::Backoff;

#[test]
fn it_doubles_up_to_an_hour_unless_it_starts_above_that() {
    for (first, expected) in [
        (0, [0, 0, 0, 0]),
        (30, [30, 60, 120, 3600]),
        (1799, [1799, 3598, 3600, 3600]),
        (3601, [3601; 4]),
    ] {
        let backoff = Backoff::new(Duration::from_secs(first));
        let waits = [1, 2, 3, u32::MAX].map(|attempts| backoff.after(attempts).as_secs());
        assert_eq!(waits, expected);
    }
}
