//! The config file: its top-level keys, the gate, and the checks that span sections.

mod command;
mod env_file;
mod section;
mod setup;
mod zone;

use std::collections::HashMap;
use std::num::NonZero;
use std::path::Path;
use std::time::Duration;

use timewindow::{Budget, duration};
use timewindow_cli::{Args, Common, Listen, Policy};
use timewindow_config::{self as config, Checked, CommandKeys, Loaded, Place, Problems, Table};
use timewindow_output::text;
use timewindow_report::PingUrl;

pub(crate) use self::command::{Command, Surroundings};
use self::section::{Entry, Inherited, refuse_policy};
pub(crate) use self::setup::Output;
use self::setup::Setup;
use self::zone::FileZone;
use crate::TOOL;
use crate::plan::{Bundle, Cycle, Section, dependency_order};

/// A config that passed every check.
#[derive(Debug)]
pub(crate) struct Config {
    pub(crate) common: Common,
    pub(crate) bundle: Bundle,
    /// What each of the bundle's sections runs.
    pub(crate) commands: Vec<Command>,
    /// Whether the file says how often ticks come.
    pub(crate) has_tick: bool,
    /// What to say, before any work, of a `TZ` that the schedules do not follow.
    pub(crate) unheeded_tz: Option<String>,
    /// As the file gives it. A tick and a watch have different defaults.
    pub(crate) parallel: Option<NonZero<u32>>,
    pub(crate) listen: Option<Listen>,
    pub(crate) kill_grace: Duration,
    pub(crate) store_timeout: Duration,
    pub(crate) platform_cap: Option<Duration>,
}

const DEFAULT_TICK: Duration = Duration::from_mins(5);
const DEFAULT_KILL_GRACE: Duration = Duration::from_secs(10);
const DEFAULT_STORE_TIMEOUT: Duration = Duration::from_secs(5);

impl Config {
    /// Reads the file that `args` names.
    pub(crate) fn load(args: &Args) -> Result<Self, Problems> {
        Ok(Self::load_file(&args.config_path(TOOL), args, None)?.config)
    }

    /// The same for work that is no tick, and so has no budget to fit.
    pub(crate) fn load_without_budget(args: &Args) -> Result<Self, Problems> {
        let read = |table: &mut Table| Self::read(table, args, None, false);
        Ok(config::load(&args.config_path(TOOL), read)?.config)
    }

    /// Reads `path`. Its budget must fit under `host_cap`, as well as under its own `platform_cap`.
    pub(crate) fn load_file(
        path: &Path,
        args: &Args,
        host_cap: Option<Duration>,
    ) -> Result<Loaded<Self>, Problems> {
        config::load(path, |table| Self::read(table, args, host_cap, true))
    }

    pub(crate) fn schema() -> serde_json::Value {
        config::schema("bundle.toml", |table| {
            Self::read(table, &Args::default(), None, true)
        })
    }

    fn read(
        table: &mut Table,
        args: &Args,
        host_cap: Option<Duration>,
        is_tick: bool,
    ) -> Checked<Self> {
        let common = Common::read(table, args, Some(TOOL));
        let limit = table
            .get(
                "budget",
                "Every child is dead this long after the tick starts. Default: no limit.",
            )
            .positive();
        let own_cap = table
            .get(
                "platform_cap",
                "The host's own time limit. The tick must end before it.",
            )
            .positive();
        let kill_grace = table
            .get(
                "kill_grace",
                "The time between SIGTERM and SIGKILL. Default: 10s.",
            )
            .or(DEFAULT_KILL_GRACE);
        let store_timeout = table
            .get(
                "store_timeout",
                "The limit on one step of the store. Three of them are the headroom. Default: 5s.",
            )
            .positive()
            .or(DEFAULT_STORE_TIMEOUT);
        let parallel = table
            .get(
                "parallel",
                "How many sections may run at once. Default: 1 on a tick, and all under `watch`.",
            )
            .optional();
        let listen = table
            .get(
                "listen",
                "Where `watch` serves its status page and metrics. Default: nowhere.",
            )
            .optional();
        let period = table
            .get(
                "tick",
                "How often ticks come. The first owes the firings of this long. Default: 5m.",
            )
            .positive();
        let (has_tick, period) = (period.is_given(), period.or(DEFAULT_TICK));
        let zone = FileZone::read(table);

        let (budget_place, cap_place) = (limit.place(), own_cap.place());
        let budget = limit.optional().and_then(|limit| {
            let (grace, store_timeout) = (kill_grace?, store_timeout?);
            Ok(limit.map(|limit| {
                Budget::new(limit)
                    .with_kill_grace(grace)
                    .with_store_timeout(store_timeout)
            }))
        });
        let own_cap = own_cap.optional();
        let capped = [
            (own_cap.unwrap_or_default(), cap_place),
            (host_cap, budget_place),
        ]
        .map(|(cap, place)| cap.map_or(Ok(()), |cap| check_cap(budget?, cap, &place)));
        let budget = budget.map(|budget| budget.filter(|_| is_tick));

        let inherited = Inherited {
            zone,
            policy: Policy::read(table),
            commands: CommandKeys::read(table),
            setup: Setup::read(table),
            budget: budget.unwrap_or_default(),
        };
        let heartbeat = table.get::<String>(
            "heartbeat_key",
            "A Redis key that each tick sets to its time, as `fetchedAt`, for a week.",
        );
        let mut job_pings = Vec::new();
        let entries = table.entries(
            "sections",
            "The jobs, by name, in the order in which they run.",
            None,
            |name, table| {
                // An unusable one is reported, and that fails the load.
                let ping_url = PingUrl::read(table).unwrap_or_default();
                job_pings.extend(ping_url.map(|url| (name.to_owned(), url)));
                Ok(Entry::read(name, table, &inherited))
            },
        )?;
        if entries.is_empty() {
            let remedy = "add one under a heading such as [sections.backup], with a `command`";
            return Err(table.place().report(
                "there are no sections, so every tick would do nothing",
                remedy,
            ));
        }
        let (sections, commands, order) = link(entries)?;
        capped.into_iter().collect::<Checked<()>>()?;

        let policy = inherited.policy?;
        let scheduled = sections.iter().filter(|section| section.is_scheduled());
        if scheduled.clone().next().is_none() {
            refuse_policy(&policy, &table.place(), "no section has a `schedule`")?;
        }
        policy.check_cap(scheduled.map(|section| &*section.spec));

        let heartbeat = heartbeat.try_map(|key| {
            match sections.iter().find(|section| section.keys.has(&key)) {
                Some(section) => Err(format!(
                    "`{}` is judged by this key, and each tick would overwrite it; choose another",
                    section.spec.name
                )),
                None => Ok(key),
            }
        });

        let bundle = Bundle {
            sections,
            budget: budget?,
            parallel: parallel?.unwrap_or(NonZero::<u32>::MIN),
            period: period?,
            order,
        };
        note_daemons(&bundle.sections, parallel?, &table.place());
        let mut common = common?;
        common.monitor.job_pings = job_pings;
        common.heartbeat_key = heartbeat.optional()?;
        let config = Self {
            common,
            bundle,
            commands,
            has_tick,
            unheeded_tz: inherited.zone.unheeded_tz(),
            parallel: parallel?,
            listen: listen?,
            kill_grace: kill_grace?,
            store_timeout: store_timeout?,
            platform_cap: own_cap?.into_iter().chain(host_cap).min(),
        };
        config
            .unheeded_tz
            .iter()
            .for_each(|note| table.place().note(note));
        if let Some(why) = config
            .need_for_redis()
            .filter(|_| !config.common.state.is_set())
        {
            table.place().note(format_args!(
                "{why}, so a run needs Redis in `state`, TIMEWINDOW_STATE or --state"
            ));
        }
        Ok(config)
    }

    /// Why the state must be in Redis, if it must.
    pub(crate) fn need_for_redis(&self) -> Option<String> {
        let mut sections = self.bundle.sections.iter();
        match sections.find(|section| section.spec.enabled && section.keys.main().is_some()) {
            Some(section) => Some(format!("`{}` is judged by Redis keys", section.spec.name)),
            None => (self.common.heartbeat_key.as_ref())
                .map(|_| "`heartbeat_key` is a Redis key".to_owned()),
        }
    }
}

/// What to say of `typed`, which is none of the sections' `names`.
pub(crate) fn suggest<'a>(typed: &str, names: impl IntoIterator<Item = &'a str>) -> String {
    match text::closest(typed, names) {
        Some(name) => format!("did you mean `{name}`?"),
        None => "use a name from a [sections.NAME] heading".to_owned(),
    }
}

/// Notes the sections that would never start under a watch, if those that may run for ever did.
fn note_daemons(sections: &[Section], parallel: Option<NonZero<u32>>, place: &Place) {
    let is_daemon = |section: &&Section| section.spec.enabled && section.is_daemon();
    let enabled = || sections.iter().filter(|section| section.spec.enabled);
    for section in enabled() {
        let mut ahead = section.predecessors().map(|other| &sections[other]);
        if let Some(daemon) = ahead.find(is_daemon) {
            place.note(format_args!(
                "`{}` cannot start until `{}` exits, which has no timeout; if that stays up, remove it from `depends_on` and `after`",
                section.spec.name, daemon.spec.name
            ));
        }
    }
    let daemons = sections.iter().filter(is_daemon).count();
    let room = parallel.map_or(usize::MAX, |limit| limit.get() as usize);
    if room <= daemons && room < enabled().count() {
        place.note("`@reboot` sections with no timeout can fill `parallel`; if they stay up, raise it, or no other section will start");
    }
}

fn check_cap(budget: Option<Budget>, cap: Duration, place: &Place) -> Checked<()> {
    let Some(budget) = budget else {
        let cause = format!(
            "the platform cap is {} and there is no `budget`",
            duration::format(cap)
        );
        return Err(place.report(
            cause,
            "set a `budget` below the cap, or the host may kill a tick midway",
        ));
    };
    budget
        .check_platform_cap(cap)
        .map_err(|error| place.report_error(error))
}

/// Turns the names in `depends_on` and `after` into indexes, reporting those that are unknown or circular even
/// if their sections have other problems. Also gives the order that follows from them.
fn link(entries: Vec<Entry>) -> Checked<(Vec<Section>, Vec<Command>, Vec<usize>)> {
    /// Each suggestion compares the name with every section's.
    const MOST_SUGGESTIONS: usize = 20;
    let index_of: HashMap<_, _> = entries
        .iter()
        .enumerate()
        .map(|(index, entry)| (&*entry.name, index))
        .collect();
    let mut failures = Vec::new();
    let mut needs = vec![Vec::new(); entries.len()];
    for (entry, needs) in entries.iter().zip(&mut needs) {
        for (name, place) in entry.predecessors() {
            let Some(&index) = index_of.get(&**name) else {
                let known = entries
                    .iter()
                    .map(|entry| &*entry.name)
                    .take_while(|_| failures.len() < MOST_SUGGESTIONS);
                failures.push(place.report(
                    format_args!("there is no section `{name}`"),
                    suggest(name, known),
                ));
                continue;
            };
            let is_dependency = needs.len() < entry.depends_on.len();
            if is_dependency && entry.is_enabled() && !entries[index].is_enabled() {
                place.note(format_args!(
                    "`{name}` is disabled, so `{}` is blocked unless it is fresh",
                    entry.name
                ));
            }
            needs.push(index);
        }
    }
    let order = dependency_order(&Vec::from_iter(needs.iter().map(Vec::as_slice)));
    for Cycle(members) in order.as_ref().err().into_iter().flatten() {
        let names: Vec<_> = members
            .iter()
            .chain(members.first())
            .map(|&index| &*entries[index].name)
            .collect();
        let closing = members
            .last()
            .into_iter()
            .flat_map(|&last| entries[last].predecessors());
        for (_, place) in closing.filter(|(name, _)| name == names[0]) {
            let cause = format!("the dependencies form a cycle: {}", names.join(" → "));
            failures.push(place.report(cause, "remove one of them"));
        }
    }
    if let Some(&reported) = failures.first() {
        return Err(reported);
    }
    let link = |(entry, mut depends_on): (Entry, Vec<_>)| {
        let after = depends_on.split_off(entry.depends_on.len());
        entry.body.map(|(section, job)| {
            (
                Section {
                    depends_on,
                    after,
                    ..section
                },
                job,
            )
        })
    };
    let linked: Checked<_> = entries.into_iter().zip(needs).map(link).collect();
    linked.map(|(sections, commands)| (sections, commands, order.unwrap_or_default()))
}
