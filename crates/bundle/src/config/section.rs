//! One `[sections.NAME]` table.

use std::sync::Arc;
use std::time::Duration;

use timewindow::{Backoff, Budget, Cadence, Zone, duration};
use timewindow_cli::Policy;
use timewindow_config::{
    self as config, Checked, CommandKeys, Node, OneOrMany, Place, Table, Value,
};
use timewindow_runner::{Spec, Timetable};

use super::Command;
use super::setup::{Setup, Variable};
use super::zone::FileZone;
use crate::plan::{Keys, Section};

/// What a section takes from the top of the file.
pub(super) struct Inherited {
    pub(super) zone: FileZone,
    pub(super) policy: Checked<Policy>,
    pub(super) commands: CommandKeys,
    pub(super) setup: Checked<Setup>,
    /// `None` also if it is unusable, so that the sections are still checked.
    pub(super) budget: Option<Budget>,
}

/// A section whose dependencies are still names.
pub(super) struct Entry {
    pub(super) name: String,
    pub(super) depends_on: Vec<(String, Place)>,
    pub(super) after: Vec<(String, Place)>,
    pub(super) body: Checked<(Section, Command)>,
}

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);
/// A name starts every line of its section's output.
const LONGEST_NAME: usize = 100;

impl Entry {
    pub(super) fn read(name: &str, table: &mut Table, inherited: &Inherited) -> Self {
        let place = table.place();
        let named = check_name(name, &place);
        let program = inherited
            .commands
            .program(
                table,
                "What to run: a string for the `shell`, or a list that is run directly.",
            )
            .required("add `command = \"…\"`");
        let cadence = read_cadence(table, &inherited.zone);
        let at_start = matches!(cadence, Ok(None));
        let cadence = cadence.map(|cadence| cadence.unwrap_or(Cadence::EveryTick));
        let timeout = table
            .get(
                "timeout",
                "When its processes get SIGTERM, or \"none\". Default: 300s.",
            )
            .and_then(|Timeout(own), _| {
                let budgeted = || inherited.budget?.largest_timeout();
                Ok(own.or_else(budgeted).unwrap_or(duration::MAX))
            })
            .positive();
        let depends_on = read_names(
            table,
            "depends_on",
            "Sections that must be fresh, or have just run, before this one starts.",
        );
        let after = read_names(
            table,
            "after",
            "Sections that go first if they are due too, however they then fare.",
        );
        let required_env = table
            .get::<OneOrMany<OneOrMany<Variable>>>(
                "required_env",
                "Variables that must be set. An inner list means any of them.",
            )
            .refuse_if(
                |all| all.0.iter().any(|any| any.0.is_empty()),
                "an empty list can never be met; name a variable in it",
            );
        let names = |any: OneOrMany<Variable>| any.0.into_iter().map(|name| name.0).collect();
        let setup = Setup::read(table);
        let enabled = table
            .get("enabled", "false switches the section off.")
            .or(true);
        let keys = read_keys(table);
        let policy = Policy::read(table).and_then(|own| {
            if matches!(cadence, Ok(Cadence::EveryTick | Cadence::Interval(_))) {
                let calendar = Policy {
                    backoff: None,
                    ..own.clone()
                };
                refuse_policy(&calendar, &place, "this section has no `schedule`")?;
            }
            Ok(own)
        });

        let (timeout_place, defaulted) = (timeout.place(), !timeout.is_given());
        let timeout = timeout.or(DEFAULT_TIMEOUT).and_then(|timeout| {
            let gate = inherited
                .budget
                .filter(|_| enabled != Ok(false))
                .map(|budget| budget.gate(timeout));
            gate.transpose().map(|_| timeout).map_err(|refusal| {
                let default = if defaulted {
                    " with the default timeout"
                } else {
                    ""
                };
                timeout_place.report_error(format_args!(
                    "`{name}` could never be admitted{default}: {refusal}"
                ))
            })
        });
        let follows = (depends_on.as_ref().map_err(|reported| *reported))
            .and_then(|names| Ok(!after.clone()?.is_empty() || !names.is_empty()));
        let body = named.and(follows).and_then(|follows| {
            let (cadence, policy, file) = (cadence?, policy?, inherited.policy.clone()?);
            let spec = match &cadence {
                Cadence::Schedule(schedule) => {
                    let timetable = Timetable::new(vec![schedule.clone()], Vec::new());
                    policy.apply(&file, Spec::new(name, timetable, timeout?))
                }
                Cadence::EveryTick | Cadence::Interval(_) => Spec {
                    backoff: policy.backoff.map_or(Backoff::NONE, Backoff::new),
                    ..Spec::new(name, Timetable::default(), timeout?)
                },
            };
            let section = Section {
                spec: Arc::new(Spec {
                    enabled: enabled?,
                    ..spec
                }),
                cadence,
                at_start,
                depends_on: Vec::new(),
                after: Vec::new(),
                keys: keys?,
            };
            Ok((
                section,
                Command {
                    program: program?,
                    setup: setup?.over(inherited.setup.as_ref().map_err(|reported| *reported)?),
                    required_env: required_env
                        .or(OneOrMany(Vec::new()))?
                        .0
                        .into_iter()
                        .map(names)
                        .collect(),
                    follows,
                },
            ))
        });
        Self {
            name: name.to_owned(),
            depends_on: depends_on.unwrap_or_default(),
            after: after.unwrap_or_default(),
            body,
        }
    }

    /// The names in `depends_on`, then those in `after`.
    pub(super) fn predecessors(&self) -> impl Iterator<Item = &(String, Place)> {
        self.depends_on.iter().chain(&self.after)
    }

    pub(super) fn is_enabled(&self) -> bool {
        !self
            .body
            .as_ref()
            .is_ok_and(|(section, _)| !section.spec.enabled)
    }
}

/// Refuses whichever keys `policy` has, since they are about firings and there are none.
pub(super) fn refuse_policy(policy: &Policy, place: &Place, why: &str) -> Checked<()> {
    let keys = [
        policy.attempts.map(|_| "attempts"),
        policy.backoff.map(|_| "backoff"),
        policy.catch_up.map(|_| "catch_up"),
        policy.cap.as_ref().map(|_| "cap"),
        policy.jitter.map(|_| "jitter"),
    ];
    let refuse = |key| {
        place.report(
            format_args!("`{key}` cannot apply, since {why}"),
            "remove it",
        )
    };
    let refused = Vec::from_iter(keys.into_iter().flatten().map(refuse));
    refused.first().copied().map_or(Ok(()), Err)
}

fn check_name(name: &str, place: &Place) -> Checked<()> {
    let fault = if name.is_empty() || name.trim() != name {
        "is empty, or has a space at one end".to_owned()
    } else if name.contains(|c: char| c == ',' || c.is_control()) {
        "has a comma or control character, so --skip could not name it".to_owned()
    } else if LONGEST_NAME < name.chars().count() {
        format!("is over {LONGEST_NAME} characters long")
    } else {
        return Ok(());
    };
    Err(place.report(format_args!("this section's name {fault}"), "rename it"))
}

/// `None` for `@reboot`.
fn read_cadence(table: &mut Table, inherited: &FileZone) -> Checked<Option<Cadence>> {
    let interval = table
        .get("interval", "It is fresh while its age is under 0.8 × this.")
        .positive();
    let schedule = table.get::<String>(
        "schedule",
        "A cron expression, or @reboot for once as `bundle watch` starts.",
    );
    let zone = table
        .get("timezone", "The zone of its schedule. Default: the file's.")
        .optional();
    let inherits = matches!(zone, Ok(None));
    let zone = zone.and_then(|own| own.map_or_else(|| inherited.zone.clone(), Ok));

    let both = (interval.is_given() && schedule.is_given()).then(|| {
        schedule.place().report(
            "a section cannot have both `interval` and `schedule`",
            "remove one of them",
        )
    });
    let schedule = schedule.and_then(|expression, place| {
        if expression.eq_ignore_ascii_case("@reboot") {
            return Ok(None);
        }
        let schedule = config::schedule(&expression, zone.as_ref().unwrap_or(&Zone::utc()), place)?;
        if inherits {
            inherited.lend_to(&schedule, &expression);
        }
        Ok(Some(schedule))
    });
    both.map_or(zone.map(drop), Err)?;
    Ok(match (interval.optional()?, schedule.optional()?) {
        (Some(interval), _) => Some(Cadence::Interval(interval)),
        (None, Some(schedule)) => schedule.map(Cadence::Schedule),
        (None, None) => Some(Cadence::EveryTick),
    })
}

fn read_names(table: &mut Table, key: &'static str, help: &str) -> Checked<Vec<(String, Place)>> {
    Ok(table.get(key, help).or(OneOrMany(Vec::new()))?.0)
}

fn read_keys(table: &mut Table) -> Checked<Keys> {
    let freshness = table
        .get(
            "freshness_key",
            "A Redis key in which the job publishes when its data was made. Of a list, the first that holds a time.",
        )
        .refuse_if(|OneOrMany(keys)| keys.is_empty(), "this list is empty; name a key in it, or remove it");
    let canonical = table.get(
        "canonical_key",
        "A Redis key that must exist; the clock, if there is no freshness_key.",
    );
    let completion = table.get(
        "completion_key",
        "A Redis key whose time must not be older than the clock. The job gets it as BUNDLE_COMPLETION_KEY.",
    );
    let has_keys = freshness.is_given() || canonical.is_given() || completion.is_given();
    let must_publish = table
        .get(
            "must_publish",
            "false lets a run exit 0 and publish nothing.",
        )
        .refuse_if(
            |_| !has_keys,
            "`must_publish` cannot apply, since this section has no keys; remove it",
        );
    Ok(Keys {
        freshness: freshness.or(OneOrMany(Vec::new()))?.0,
        canonical: canonical.optional()?,
        completion: completion.optional()?,
        may_be_quiet: !must_publish.or(true)?,
    })
}

/// A duration, or `"none"`.
struct Timeout(Option<Duration>);

impl Value for Timeout {
    fn read(node: &Node) -> Checked<Self> {
        match node.as_word() {
            Some(word) if word.eq_ignore_ascii_case("none") => Ok(Self(None)),
            _ => Duration::read(node).map(Some).map(Self),
        }
    }

    fn schema() -> serde_json::Value {
        Duration::schema()
    }
}
