//! A service that is woken at uneven times, and still handles each firing once.
//!
//! Run it with `cargo run -p timewindow --example catch_up`.

use std::error::Error;
use std::time::Duration;

use timewindow::{Boundary, CatchUp, Schedule, Timestamp, Zone, timestamp};

const TICK: Duration = Duration::from_mins(5);

fn main() -> Result<(), Box<dyn Error>> {
    let schedule = Schedule::parse("0 */6 * * *", &Zone::named("Europe/Berlin")?)?;
    let catch_up = CatchUp::new(TICK, CatchUp::default_cap([&schedule]));
    println!("{}", schedule.describe());

    // A real service keeps the cursor in its database, and reads the time from its clock.
    let mut cursor: Option<Timestamp> = None;
    let mut now = timestamp::parse("2026-06-01T04:02:00Z")?;

    for minutes_asleep in [0, 1, 209, 900, 3 * 24 * 60] {
        now = timestamp::add(now, Duration::from_mins(minutes_asleep));
        let boundary = cursor.and_then(|cursor| {
            Boundary::cursor(cursor, now, TICK)
                .inspect_err(|future| println!("  cursor discarded: {future}"))
                .ok()
        });
        let owed = catch_up.window(boundary, now);
        println!(
            "{now}: {} due ({:?})",
            schedule.count(owed.window),
            owed.start
        );
        if !owed.dropped.is_empty() {
            println!("  {} older than the cap", schedule.count(owed.dropped));
        }
        for slot in schedule.firings(owed.window) {
            println!("  handling {slot}");
        }
        // Only now: had the work failed, the next tick would find it still owed.
        cursor = boundary.map(Boundary::at).max(Some(now));
    }
    Ok(())
}
