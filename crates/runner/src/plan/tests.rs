//! The rules of a job's life, one at a time, on both sides of each edge.

mod attempts;
mod changes;
mod requests;
mod windows;

use std::num::NonZero;

use super::*;
use crate::{Controls, Request, Timetable};

const PERIOD: Duration = Duration::from_mins(5);
const DAILY: &str = "0 9 * * *";
const HOURLY: &str = "0 * * * *";

/// `10:05` is on Friday 5 June 2026; `07T10:05` is on another day of that month.
fn at(time: &str) -> Timestamp {
    let day = if time.contains('T') { "" } else { "05T" };
    format!("2026-06-{day}{time}Z").parse().unwrap()
}

fn timetable(schedules: &[&str], mirror: &[&str]) -> Arc<Timetable> {
    let parse = |all: &[&str]| all.iter().map(|one| one.parse().unwrap()).collect();
    Arc::new(Timetable::new(parse(schedules), parse(mirror)))
}

/// One job through a series of ticks, with its record stored as JSON between them.
struct Life {
    spec: Spec,
    controls: Controls,
    record: Option<Record>,
    previous: Option<Timestamp>,
    rows: Vec<Row>,
}

impl Life {
    /// A job that no tick has seen.
    fn unseen(schedule: &str, catch_up: CatchUp) -> Self {
        let timetable = Arc::unwrap_or_clone(timetable(&[schedule], &[]));
        Self {
            spec: Spec {
                catch_up,
                ..Spec::new("job", timetable, PERIOD)
            },
            controls: Controls::default(),
            record: None,
            previous: None,
            rows: Vec::new(),
        }
    }

    /// A job that owed nothing at a tick at `time`.
    fn since(time: &str, schedule: &str, catch_up: CatchUp) -> Self {
        let mut life = Self::unseen(schedule, catch_up);
        life.record = Some(Record::new(at(time)));
        life.tick(time, &[]);
        life
    }

    fn attempts(mut self, attempts: u32) -> Self {
        self.spec.attempts = NonZero::new(attempts).unwrap();
        self
    }

    fn moment(&self, time: &str) -> Tick {
        Tick {
            previous: self.previous,
            ..Tick::at(at(time), PERIOD)
        }
    }

    fn plan_at(&self, tick: &Tick) -> Plan {
        Plan::new(
            &Arc::new(self.spec.clone()),
            self.record.clone(),
            &self.controls,
            tick,
        )
    }

    fn plan(&self, time: &str) -> Plan {
        self.plan_at(&self.moment(time))
    }

    /// Makes the plan's attempts, which end as `endings` say and then succeed. Returns their slots.
    fn carry_out(&mut self, mut plan: Plan, endings: &[End]) -> (Vec<Timestamp>, Tally) {
        let (mut slots, mut endings, now) = (Vec::new(), endings.iter(), plan.now());
        while let Some(attempt) = plan
            .next_attempt()
            .filter(|&next| plan.hold(next, now).is_none())
        {
            slots.push(attempt.slot());
            plan.begin(attempt, now);
            let ending = endings
                .next()
                .map_or_else(Ending::done, |&kind| Ending::new(kind, "why"));
            plan.end(ending, Duration::ZERO, now);
        }
        (slots, self.store(plan))
    }

    fn tick(&mut self, time: &str, endings: &[End]) -> (Vec<Timestamp>, Tally) {
        self.carry_out(self.plan(time), endings)
    }

    fn slots(&mut self, time: &str) -> Vec<Timestamp> {
        self.tick(time, &[]).0
    }

    fn serve(&mut self, time: &str, request: Request, endings: &[End]) -> Vec<Timestamp> {
        let mut plan = self.plan(time);
        plan.serve(&request, Vec::new());
        self.carry_out(plan, endings).0
    }

    /// A tick that dies in its first run.
    fn kill(&mut self, time: &str) {
        let mut plan = self.plan(time);
        plan.begin(plan.next_attempt().unwrap(), at(time));
        self.store(plan);
    }

    fn store(&mut self, mut plan: Plan) -> Tally {
        self.rows.extend(plan.take_rows());
        self.previous = Some(plan.now());
        self.record = serde_json::from_str(&serde_json::to_string(plan.record()).unwrap()).unwrap();
        plan.tally()
    }

    fn record(&self) -> &Record {
        self.record.as_ref().unwrap()
    }

    fn history(&self) -> Vec<(Outcome, u64)> {
        let rows = self
            .rows
            .iter()
            .map(|row| &row.run)
            .chain(self.record().open.as_deref());
        rows.map(|run| (run.outcome, run.firings)).collect()
    }
}

/// A change that fails this test needs a new [`FORMAT`](crate::FORMAT).
#[test]
fn the_stored_format_is_stable() {
    let mut life = Life::since("08:30", HOURLY, CatchUp::Once);
    life.tick("09:30", &[End::Failed]);
    let record = serde_json::json!({
        "cursor": "2026-06-05T08:30:00Z",
        "attempts": { "slot": "2026-06-05T09:00:00Z", "used": 1 },
        "last_start": "2026-06-05T09:30:00Z",
        "last_error": { "at": "2026-06-05T09:30:00Z", "message": "why" },
        "failures": 1,
        "recent": "f",
        "rows": 1,
        "timetable": { "schedules": ["0 * * * *"] },
        "due_since": "2026-06-05T09:00:00Z",
        "wait": {
            "window": { "since": "2026-06-05T09:30:00Z", "until": "2026-06-05T09:30:30Z" },
            "slot": "2026-06-05T09:00:00Z",
        },
    });
    let run = serde_json::json!({
        "id": 1,
        "window": { "since": "2026-06-05T08:30:00Z", "until": "2026-06-05T09:00:00Z" },
        "firings": 0,
        "attempt": 1,
        "trigger": "schedule",
        "started_at": "2026-06-05T09:30:00Z",
        "duration_ms": 0,
        "outcome": "failed",
        "reason": "why",
    });
    assert_eq!(serde_json::to_value(life.record()).unwrap(), record);
    assert_eq!(serde_json::to_value(&life.rows[0].run).unwrap(), run);
    assert_eq!(life.rows[0].run.trigger.to_string(), run["trigger"]);
}
