//! `dispatch.toml`: the whole file, and the rules that span its routes.

mod auth;
mod draft;
mod expect;
mod message;
mod mirror;
mod origin;
mod path;
mod pattern;
mod route;
mod settle;
mod syntax;
mod url;

use std::num::NonZero;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use timewindow::Budget;
use timewindow_cli::Common;
use timewindow_cli::{Args, Failure, Listen};
use timewindow_config::{self as config, Checked, Loaded, Table};
use timewindow_output::text;
use timewindow_runner::Spec;

pub(crate) use self::auth::Credential;
pub(crate) use self::draft::DEFAULT_TIMEOUT;
use self::draft::{Defaults, Draft, Settings};
pub(crate) use self::message::{IDEMPOTENCY_KEY, SLOT};
use self::mirror::Mirror;
use self::origin::BaseUrl;
pub(crate) use self::origin::{Origin, parse_origin};
pub(crate) use self::path::{RoutePath, mask};
pub(crate) use self::pattern::Times;
pub(crate) use self::route::Route;
use crate::TOOL;

const DEFAULT_TICK: Duration = Duration::from_mins(5);
const DEFAULT_STORE_TIMEOUT: Duration = Duration::from_secs(5);
const DEFAULT_CONCURRENCY: usize = 64;

/// A config that passed every check.
pub(crate) struct Config {
    pub(crate) common: Common,
    base_url: Option<BaseUrl>,
    pub(crate) listen: Option<Listen>,
    pub(crate) tick: Duration,
    pub(crate) concurrency: usize,
    pub(crate) budget: Option<Budget>,
    pub(crate) store_timeout: Duration,
    /// The file's own keys. Each route has already taken what is meant for it.
    pub(crate) message: message::Message,
    pub(crate) routes: Vec<Arc<Route>>,
}

impl Config {
    pub(crate) fn load(args: &Args) -> Result<Loaded<Self>, Failure> {
        Ok(config::load(&args.config_path(TOOL), |table| {
            Self::read(table, args)
        })?)
    }

    pub(crate) fn schema() -> serde_json::Value {
        config::schema("dispatch.toml", |table| Self::read(table, &Args::default()))
    }

    pub(crate) fn specs(&self) -> Vec<&Arc<Spec>> {
        self.routes.iter().map(|route| &route.spec).collect()
    }

    /// The base URL. A config in which each route has a `url` needs none.
    pub(crate) fn origin(&self) -> Result<Option<Origin>, Failure> {
        match &self.base_url {
            None if !self.has_origin() => Err(origin::missing()),
            written => written.as_ref().map(BaseUrl::origin).transpose(),
        }
    }

    /// Whether the base URL has all its variables set, or is not needed.
    pub(crate) fn has_origin(&self) -> bool {
        match &self.base_url {
            Some(written) => written.is_complete(),
            None => self.routes.iter().all(|route| route.own_url().is_some()),
        }
    }

    /// The route that `--route` means by `typed`: its name, or its path if no other has that.
    pub(crate) fn route(&self, typed: &str) -> Result<&Arc<Route>, Failure> {
        let (typed, masked) = (typed.trim(), mask(typed.trim()));
        let meant = self.routes.iter().filter(|route| {
            let names = [route.name(), route.plain_name()];
            let unsplit = names.map(|name| name.strip_suffix(&*route.suffix).unwrap_or(name));
            let written = [&*route.identity(), &route.key, &mask(&route.key)].contains(&typed);
            written || names.contains(&typed) || unsplit.contains(&typed)
        });
        if let Some(route) = self.routes.iter().find(|route| route.name() == typed) {
            return Ok(route);
        }
        let problem = match Vec::from_iter(meant)[..] {
            [route] => return Ok(route),
            [] => match text::closest(&masked, self.routes.iter().map(|route| route.name())) {
                Some(name) => format!("is not one of the config's routes; did you mean `{name}`?"),
                None => "is not one of the config's routes; `dispatch check` lists them".to_owned(),
            },
            [first, ..] => format!("is several routes; name one, such as `{}`", first.name()),
        };
        Err(Failure::usage(format_args!("`{masked}` {problem}")))
    }

    fn read(table: &mut Table, args: &Args) -> Checked<Self> {
        let base_url = BaseUrl::read(table);
        let mirror = Mirror::read(table);
        let tick = table
            .get("tick", "How often a tick is meant to run, and the window when nothing else is known. Default: 5m.")
            .positive()
            .or(DEFAULT_TICK);
        let concurrency = table
            .get::<NonZero<u32>>(
                "concurrency",
                "The most routes that are called at once. Default: 64.",
            )
            .optional();
        let budget = table
            .get(
                "budget",
                "A call starts only if its timeout ends within this time of the tick's start.",
            )
            .positive()
            .optional();
        let store_timeout = table
            .get(
                "store_timeout",
                "How long one step against the state may take. Default: 5s.",
            )
            .positive()
            .or(DEFAULT_STORE_TIMEOUT);
        let listen = table.get(
            "listen",
            "Where a watch serves its status page, health and metrics. Default: nowhere.",
        );
        let settings = Settings::read(table);
        // Its records are scoped by their target too.
        let common = Common::read(table, args, None);

        let defaults = Defaults {
            settings: &settings,
            mirror: mirror.as_ref().ok().and_then(Option::as_ref),
            base: (base_url.iter().flatten().next())
                .and_then(|base| Some(base.origin().ok()?.to_string())),
            names_base: !matches!(base_url, Ok(None)),
            now: Timestamp::now(),
        };
        let drafts = table.each_entry(
            "routes",
            "Each route's path or name, and its schedule or its own settings.",
            Some("schedule"),
            |path, entry| Draft::read(path, entry, &defaults),
        )?;
        if drafts.is_empty() {
            let remedy = "add a [routes] heading, and under it lines such as \"/api/cron/sweep\" = \"*/5 * * * *\"";
            return Err(table.place().report("there are no routes", remedy));
        }

        // Each of these reports what it finds, and any report fails the load.
        let all_read = drafts
            .iter()
            .try_for_each(|entry| entry.as_ref().map(drop).map_err(|reported| *reported));
        let mut drafts = Vec::from_iter(drafts.into_iter().flatten().flatten());
        settle::names(&mut drafts);
        let usable = Vec::from_iter(drafts.iter().filter(|draft| draft.route.spec.enabled));
        if let Ok(None) = mirror {
            refuse_to_guess(&usable);
        }
        if let Ok(policy) = &settings.policy {
            policy.check_cap(usable.iter().map(|draft| &*draft.route.spec));
        }
        let store_timeout = store_timeout?;
        let budget = budget?.map(|limit| Budget::new(limit).with_store_timeout(store_timeout));
        budget.inspect(|&budget| check_budget(budget, &usable));

        all_read?;
        let message = settings.message?;
        settle::messages(
            &mut drafts,
            &message,
            settings.url?.as_ref(),
            &table.place(),
        );
        let mut routes = Vec::from_iter(drafts.into_iter().map(|draft| draft.route));
        let mut common = common?;
        let ping = |route: &mut Route| Some((route.name().to_owned(), route.ping_url.take()?));
        let enabled = routes.iter_mut().filter(|route| route.spec.enabled);
        common.monitor.job_pings = enabled.filter_map(ping).collect();
        Ok(Self {
            common,
            base_url: base_url?,
            listen: listen.optional()?,
            tick: tick?,
            concurrency: concurrency?.map_or(DEFAULT_CONCURRENCY, |most| most.get() as usize),
            budget,
            store_timeout,
            message,
            routes: routes.into_iter().map(Arc::new).collect(),
        })
    }
}

/// With no word on who else fires a daily route, catching it up could double it and leaving it
/// could lose it.
fn refuse_to_guess(drafts: &[&Draft]) {
    let mut daily = drafts
        .iter()
        .filter(|draft| draft.may_double && !draft.route.spec.timetable.is_sub_daily());
    if let Some(first) = daily.next() {
        let others = match daily.count() {
            0 => String::new(),
            count => format!(" (as with {})", text::counted(count, "other route")),
        };
        first.place.report(
            format_args!("this route fires daily or less{others}, and nothing says whether Vercel fires it too"),
            "name Vercel's file with `mirror = \"vercel.json\"`, write `mirror = false` if only \
             dispatch fires it, or choose a `catch_up`",
        );
    }
}

fn check_budget(budget: Budget, drafts: &[&Draft]) {
    let mut noted = false;
    for draft in drafts {
        let timeout = draft.route.spec.timeout;
        let Err(tight) = budget.gate(timeout) else {
            continue;
        };
        // No call starts at the very instant that the process does.
        if !budget.admits(Duration::from_nanos(1), timeout) {
            let [timeout, limit] = [timeout, budget.limit()].map(timewindow::duration::format);
            draft.place.report(
                format_args!("a timeout of {timeout} can never fit the budget of {limit}"),
                "lower `timeout`, or raise `budget`",
            );
        } else if !std::mem::replace(&mut noted, true) {
            draft
                .place
                .note(format_args!("a slow store would defer this route: {tight}"));
        }
    }
}
