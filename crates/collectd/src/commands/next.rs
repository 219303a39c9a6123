//! `collectd next`: a schedule in English, and its next firings.

use std::collections::{BTreeMap, HashMap};

use jiff::{Timestamp, ZonedDateTime};
use serde::{Serialize, Serializer};
use timewindow::{Schedule, Zone, duration, timestamp};
use timewindow_cli::{Args, Failure};
use timewindow_output::console::{self, Grid, Line, Tone};
use timewindow_report::Exit;

use crate::args::NextFlags;
use crate::config::Config;
use crate::plan::Cadence;

/// A slot, before any jitter.
#[derive(Serialize)]
pub(super) struct Firing {
    at: Timestamp,
    #[serde(serialize_with = "with_offset")]
    pub(super) local: ZonedDateTime,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    sources: Vec<String>,
}

/// A cadence, and the sources that have it.
#[derive(Serialize)]
struct Group {
    #[serde(skip)]
    cadence: Cadence,
    description: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    sources: Vec<String>,
}

#[derive(Serialize)]
struct Document {
    schedules: Vec<Group>,
    firings: Vec<Firing>,
}

pub(crate) fn run(args: &Args, flags: &NextFlags) -> Result<Exit, Failure> {
    let groups = match &flags.expression {
        Some(expression) => vec![of_expression(expression, flags.timezone.as_deref())?],
        None => of_config(&Config::load_in_zone(args, flags.timezone.as_deref())?.config),
    };
    let zone = groups
        .iter()
        .find_map(|group| group.cadence.schedule())
        .map_or(Zone::utc(), |schedule| schedule.zone().clone());
    let after = flags
        .after
        .as_deref()
        .map(|text| timestamp::parse_in(text, &zone))
        .transpose();
    let after = after
        .map_err(|error| Failure::usage(format_args!("--after: {error}")))?
        .unwrap_or_else(Timestamp::now);

    let document = Document {
        firings: merged(&groups, after, flags.count as usize),
        schedules: groups,
    };
    if console::wants_json() {
        console::json(&document);
    } else {
        console::say_all(document.lines(after));
    }
    Ok(Exit::Done)
}

/// The time of day, with seconds only if it has any.
pub(super) fn wall_clock(firing: &Firing) -> String {
    let whole_minute = (firing.local.second(), firing.local.subsec_nanosecond()) == (0, 0);
    firing
        .local
        .strftime(if whole_minute { "%H:%M" } else { "%H:%M:%S%.f" })
        .to_string()
}

impl Firing {
    pub(super) fn new(at: Timestamp, zone: &Zone) -> Self {
        Self {
            at,
            local: zone.local(at),
            sources: Vec::new(),
        }
    }
}

impl Group {
    fn new(cadence: Cadence) -> Self {
        Self {
            description: cadence.describe(),
            cadence,
            sources: Vec::new(),
        }
    }
}

impl Document {
    fn lines(&self, after: Timestamp) -> Vec<Line> {
        let describe = |group: &Group| match group.sources.join(", ") {
            names if names.is_empty() => Tone::Strong.line(&group.description),
            names => Tone::Strong
                .line(names)
                .plain(format_args!(": {}", group.description)),
        };
        let mut lines = Vec::from_iter(self.schedules.iter().map(describe));
        let Some(first) = self.firings.first() else {
            return lines;
        };
        let headings = ["local", "UTC", "in", "sources"];
        let mut grid = Grid::new(&headings[..if first.sources.is_empty() { 3 } else { 4 }]);
        for firing in &self.firings {
            let local = format!(
                "{} {} {}",
                firing.local.strftime("%a %Y-%m-%d"),
                wall_clock(firing),
                firing.local.strftime("%Z")
            );
            let wait = duration::approximate(timestamp::age(after, firing.at));
            let sources = (!firing.sources.is_empty()).then(|| firing.sources.join(", ").into());
            grid.push(
                [local.into(), Tone::Dim.line(firing.at), wait.into()]
                    .into_iter()
                    .chain(sources),
            );
        }
        lines.extend([Line::default()].into_iter().chain(grid.into_lines()));
        lines
    }
}

fn of_expression(expression: &str, timezone: Option<&str>) -> Result<Group, Failure> {
    let zone = timezone
        .map_or(Ok(Zone::utc()), Zone::named)
        .map_err(|error| Failure::usage(format_args!("--timezone: {error}")))?;
    let schedule = Schedule::parse(expression, &zone).map_err(Failure::usage)?;
    schedule
        .uneven_steps()
        .iter()
        .for_each(|uneven| tracing::warn!("{uneven}"));
    Ok(Group::new(Cadence::Schedule(
        schedule,
        timewindow::Jitter::NONE,
    )))
}

fn of_config(config: &Config) -> Vec<Group> {
    let (mut groups, mut places) = (Vec::<Group>::new(), HashMap::new());
    for source in &config.sources {
        let group = Group::new(source.cadence.clone());
        let place = *places
            .entry(group.description.clone())
            .or_insert(groups.len());
        if place == groups.len() {
            groups.push(group);
        }
        groups[place].sources.push(source.name.to_string());
    }
    groups
}

/// The first `count` instants at which any group fires, each in the zone of the first that does.
fn merged(groups: &[Group], after: Timestamp, count: usize) -> Vec<Firing> {
    let mut firings = BTreeMap::<Timestamp, Firing>::new();
    for (group, schedule) in groups
        .iter()
        .filter_map(|group| Some((group, group.cadence.schedule()?)))
    {
        for at in schedule.firings_after(after) {
            if count <= firings.len()
                && firings.last_key_value().is_some_and(|(last, _)| *last < at)
            {
                break;
            }
            let firing = firings
                .entry(at)
                .or_insert_with(|| Firing::new(at, schedule.zone()));
            firing.sources.extend(group.sources.iter().cloned());
            if count < firings.len() {
                firings.pop_last();
            }
        }
    }
    firings.into_values().collect()
}

/// RFC 3339, without the zone's name after it.
fn with_offset<S: Serializer>(local: &ZonedDateTime, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&local.strftime("%Y-%m-%dT%H:%M:%S%.f%:z"))
}
