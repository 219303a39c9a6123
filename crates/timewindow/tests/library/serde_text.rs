//! The `serde` feature.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;
use timewindow::{Schedule, Window, Zone};

use crate::support::*;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Job {
    schedule: Schedule,
    zone: Zone,
    window: Window,
    #[serde(with = "timewindow::duration")]
    timeout: Duration,
}

#[test]
fn values_travel_as_the_text_that_people_write() {
    let job = Job {
        schedule: schedule("TZ=Asia/Tokyo 0 9 * * MON"),
        zone: Zone::named("Europe/Berlin").unwrap(),
        window: Window::new(at("2026-06-01T00:00Z"), at("2026-06-02T00:00Z")),
        timeout: mins(90),
    };
    let text = json!({
        "schedule": "CRON_TZ=Asia/Tokyo 0 9 * * MON",
        "zone": "Europe/Berlin",
        "window": { "since": "2026-06-01T00:00:00Z", "until": "2026-06-02T00:00:00Z" },
        "timeout": "1h30m",
    });
    assert_eq!(serde_json::to_value(&job).unwrap(), text);
    assert_eq!(serde_json::from_value::<Job>(text).unwrap(), job);
}

#[test]
fn a_refusal_keeps_its_message() {
    let error = serde_json::from_value::<Schedule>(json!("0 0 30 2 *")).unwrap_err();
    assert!(error.to_string().contains("never fires"));
}
