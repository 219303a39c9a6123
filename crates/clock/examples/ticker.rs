//! A service's scheduled job: `cargo run -p timewindow-clock --example ticker -- "@every 2s"`.

use timewindow::Schedule;
use timewindow_clock::Ticker;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let schedule: Schedule = std::env::args()
        .nth(1)
        .as_deref()
        .unwrap_or("@every 1s")
        .parse()?;
    println!("{}; Ctrl-C stops", schedule.describe());

    let mut ticker = Ticker::new(schedule);
    loop {
        tokio::select! {
            Some(tick) = ticker.tick() => {
                let late = tick.slot.duration_until(jiff::Timestamp::now());
                println!("{}: {late:#} late, {} missed", tick.slot, tick.missed);
            }
            stopped = tokio::signal::ctrl_c() => return Ok(stopped?),
        }
    }
}
