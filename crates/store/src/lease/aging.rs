//! How old history is, judged so that a wrong clock deletes nothing.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::backend::Aging;

const DEFAULT_KEEP: Duration = Duration::from_secs(30 * 24 * 3600);

/// A reading is believed once the clock has gone on from it for this share of the time to keep:
/// by default, a day.
const PROBATION_SHARE: u32 = 30;

/// Ages history by an earlier reading of the clock, which later ones have borne out.
pub(super) struct Ager {
    pub(super) keep: Duration,
    pub(super) now: Timestamp,
    readings: Readings,
}

#[derive(Serialize, Deserialize)]
struct Readings {
    believed: Timestamp,
    on_probation: Timestamp,
}

impl Ager {
    pub(super) fn new(now: Timestamp, memo: Option<&str>) -> Self {
        let stored = memo.and_then(|memo| serde_json::from_str(memo).ok());
        Self {
            keep: DEFAULT_KEEP,
            now,
            readings: stored.unwrap_or(Readings {
                believed: Timestamp::UNIX_EPOCH,
                on_probation: now,
            }),
        }
    }

    pub(super) fn aging(&mut self) -> Aging {
        let (now, readings) = (self.now, &mut self.readings);
        match Duration::try_from(now.duration_since(readings.on_probation)) {
            Ok(passed) if passed <= self.keep / PROBATION_SHARE => {}
            Ok(_) => readings.believed = std::mem::replace(&mut readings.on_probation, now),
            Err(_) => {
                (readings.believed, readings.on_probation) = (readings.believed.min(now), now)
            }
        }
        let cutoff = readings.believed.checked_sub(self.keep);
        Aging {
            cutoff: cutoff.unwrap_or(Timestamp::MIN),
            horizon: now.checked_add(self.keep).unwrap_or(Timestamp::MAX),
            memo: serde_json::to_string(readings).unwrap_or_default(),
        }
    }
}
