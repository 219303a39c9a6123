//! One route, with every default filled in.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use timewindow::{Schedule, Window};
use timewindow_cli::Failure;
use timewindow_http::Url;
use timewindow_output::secrets::Secrets;
use timewindow_report::PingUrl;
use timewindow_runner::Spec;
use uuid::Uuid;

use super::auth::{Auth, Credential};
use super::expect::Expected;
use super::message::Message;
use super::origin::{self, Origin};
use super::path::RoutePath;
use super::pattern::Times;
use super::url::RouteUrl;

const YEAR: Duration = Duration::from_hours(366 * 24);

#[derive(Debug)]
pub(crate) struct Route {
    pub(crate) spec: Arc<Spec>,
    /// As in the config, where it may hold a secret.
    pub(crate) key: String,
    /// The name that it would have without its `id`, if it has one.
    pub(super) without_id: Option<String>,
    /// Under `separate`, what tells it from the entry's other schedules.
    pub(super) suffix: String,
    pub(crate) address: Address,
    pub(crate) message: Message,
    /// `None` for any 2xx.
    pub(crate) expect_status: Option<Vec<Expected>>,
    pub(crate) expect_body: Option<String>,
    pub(super) ping_url: Option<PingUrl>,
}

/// Where a route is.
#[derive(Clone, Debug)]
pub(crate) enum Address {
    Path(RoutePath),
    Url(RouteUrl),
}

impl Route {
    /// What identifies it in reports and in the state: its `id`, or else its key without secrets,
    /// and under `separate` its schedule.
    pub(crate) fn name(&self) -> &str {
        &self.spec.name
    }

    /// The name that it would have without an `id`.
    pub(crate) fn plain_name(&self) -> &str {
        self.without_id.as_deref().unwrap_or(self.name())
    }

    /// Its plain name, with any secret left in.
    pub(super) fn identity(&self) -> String {
        format!("{}{}", self.key, self.suffix)
    }

    /// Its `url`, if it has one.
    pub(crate) fn own_url(&self) -> Option<&RouteUrl> {
        match &self.address {
            Address::Path(_) => None,
            Address::Url(url) => Some(url),
        }
    }

    /// Apps store these, so the recipe must not change, nor the key when the route gets an `id`.
    pub(crate) fn idempotency_key(&self, slot: Timestamp, formerly: Option<&str>) -> Uuid {
        let first = formerly.unwrap_or(self.name());
        match &self.without_id {
            Some(plain) if plain != first => digest(&format!("{first} {slot}")),
            _ => digest(&format!("{} {slot}", self.identity())),
        }
    }

    pub(crate) fn url(&self, base: Option<&Origin>, times: &Times) -> Result<Url, Failure> {
        match &self.address {
            Address::Path(path) => path.on(base.ok_or_else(origin::missing)?, times),
            Address::Url(url) => url.render(times),
        }
    }

    pub(crate) fn credential(&self) -> Result<Credential, Failure> {
        self.auth().credential()
    }

    /// How it signs in, in the config's word.
    pub(crate) fn auth_name(&self) -> &'static str {
        self.auth().name()
    }

    pub(crate) fn sends_cron_secret(&self) -> bool {
        matches!(self.auth(), Auth::CronSecret)
    }

    /// Adds what is secret in its address and message.
    pub(crate) fn list_secrets(&self, found: &mut Secrets) {
        match &self.address {
            Address::Path(path) => path.list_secrets(found),
            Address::Url(url) => url.list_secrets(found),
        }
        self.message.list_secrets(found);
    }

    fn auth(&self) -> &Auth {
        self.message.auth.as_ref().unwrap_or(match self.address {
            Address::Path(_) => &Auth::CronSecret,
            Address::Url(_) => &Auth::None,
        })
    }

    /// The schedule that fires at `slot`, or else did so last. Of several it is the rarest, since
    /// the others have more chances to be seen.
    pub(crate) fn schedule_at(&self, slot: Timestamp) -> Option<&Schedule> {
        match self.spec.timetable.schedules() {
            [only] => Some(only),
            several => {
                let last = |schedule: &Schedule| schedule.last_at_or_before(slot);
                let latest = several.iter().map(last).max()?;
                let fired = several.iter().filter(|schedule| last(schedule) == latest);
                fired.min_by_key(|schedule| schedule.count(Window::ending_at(slot, YEAR)))
            }
        }
    }
}

pub(super) fn digest(text: &str) -> Uuid {
    Uuid::new_v5(&Uuid::NAMESPACE_URL, text.as_bytes())
}
