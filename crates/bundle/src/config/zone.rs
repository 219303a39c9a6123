//! The file's `timezone`, and a `TZ` that may be taken for one.

use std::cell::Cell;

use timewindow::{Schedule, Zone};
use timewindow_config::{Checked, Table};
use timewindow_output::env;

pub(super) struct FileZone {
    pub(super) zone: Checked<Zone>,
    is_given: bool,
    is_used: Cell<bool>,
}

impl FileZone {
    pub(super) fn read(table: &mut Table) -> Self {
        let zone = table.get("timezone", "The zone of the schedules. Default: UTC.");
        Self {
            is_given: zone.is_given(),
            zone: zone.or(Zone::utc()),
            is_used: Cell::new(false),
        }
    }

    /// Takes note of a schedule whose section has no `timezone`, and which was `written` so.
    pub(super) fn lend_to(&self, schedule: &Schedule, written: &str) {
        let has_prefix = written.contains('=');
        if !has_prefix && !schedule.expression().to_lowercase().starts_with("@every") {
            self.is_used.set(true);
        }
    }

    /// What to say if a schedule is in UTC only by default, where cron would have followed `TZ`.
    pub(super) fn unheeded_tz(&self) -> Option<String> {
        let tz = env::var("TZ").filter(|_| self.is_used.get() && !self.is_given)?;
        let remedy = match Zone::named(tz.trim_start_matches(':')) {
            Ok(zone) if zone.is_utc() => return None,
            Ok(zone) => format!("set `timezone` to \"{zone}\", or to \"UTC\""),
            Err(_) => "set `timezone`".to_owned(),
        };
        Some(format!(
            "schedules are read in UTC, though TZ is `{tz}`; {remedy}"
        ))
    }
}
