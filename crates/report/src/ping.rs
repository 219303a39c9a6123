//! `ping_url`: telling a dead man's switch of each start, success and failure.

mod jobs;
mod service;

use std::time::Duration;

use serde_json::json;
use timewindow_config::{Checked, Map, Node, Table, Template, Value};
use timewindow_http::{Client, Method, Request, Url};
use timewindow_output::text;
use uuid::Uuid;

pub use self::jobs::JobPings;
use self::service::Service;
pub(crate) use self::service::Signal;
use crate::{Exit, UrlError, url};

const KEY: &str = "ping_url";
const SIGNALS: [&str; 3] = ["start", "success", "failure"];

/// A `ping_url`, with its variables not yet expanded.
#[derive(Clone, Debug)]
pub struct PingUrl(Urls<Template>);

/// A `ping_url` that is ready to be told.
#[derive(Clone)]
pub(crate) struct Check {
    client: Client,
    urls: Urls<Url>,
}

#[derive(Clone, Debug)]
enum Urls<U> {
    /// Its [`Service`] says what it becomes for each signal.
    One(U),
    /// One for each of [`SIGNALS`], used as written.
    Each(Box<[Option<U>; 3]>),
}

impl PingUrl {
    /// Reads that of a file, or of a job.
    pub fn read(table: &mut Table) -> Checked<Option<Self>> {
        let help = "A monitor's URL that is told of each start, success and failure; or { start, success, failure }.";
        let checked = |written: Self| {
            let urls = written.0.resolve(|url| url::literal(url, KEY));
            urls.map(|_| written)
        };
        table.get(KEY, help).try_map(checked).optional()
    }
}

impl Value for PingUrl {
    const SECRET: bool = true;

    fn read(node: &Node) -> Checked<Self> {
        if node.as_word().is_some() {
            return Template::read(node).map(|url| Self(Urls::One(url)));
        }
        let Map(mut given) = Map::<Template>::read(node)?;
        let urls = SIGNALS.map(|signal| {
            let place = given.iter().position(|(key, _)| key == signal)?;
            Some(given.remove(place).1)
        });
        if !given.is_empty() || matches!(urls, [_, None, None]) {
            let remedy = "give it `success`, `failure` or both, perhaps `start`, and no other key";
            return Err(node.place().report("this table cannot be used", remedy));
        }
        Ok(Self(Urls::Each(Box::new(urls))))
    }

    fn schema() -> serde_json::Value {
        let keys = serde_json::Map::from_iter(SIGNALS.map(|key| (key.into(), Template::schema())));
        let each = json!({ "type": "object", "properties": keys, "additionalProperties": false });
        json!({ "anyOf": [Template::schema(), each] })
    }
}

impl Urls<Template> {
    /// With the URLs that `resolve` knows.
    fn resolve(
        &self,
        resolve: impl Fn(&Template) -> Result<Option<Url>, UrlError>,
    ) -> Result<Urls<Url>, UrlError> {
        let [start, success, failure] = match self {
            Self::One(url) => {
                return Ok(resolve(url)?.map_or(Urls::Each(Box::default()), Urls::One));
            }
            Self::Each(urls) => {
                (urls.each_ref()).map(|url| url.as_ref().map_or(Ok(None), &resolve))
            }
        };
        let (success, failure) = (success?, failure?);
        let is_success = |url: &Url| Some(url) == success.as_ref() || Service::means_success(url);
        if failure.as_ref().is_some_and(is_success) {
            return Err(UrlError::FailureIsSuccess);
        }
        Ok(Urls::Each(Box::new([start?, success, failure])))
    }
}

impl Check {
    /// The check of the config or job that is called `owner`.
    pub(crate) fn new(written: &PingUrl, owner: &str, client: &Client) -> Result<Self, UrlError> {
        Ok(Self {
            client: client.clone(),
            urls: (written.0).resolve(|url| url::expand(url, KEY, owner).map(Some))?,
        })
    }

    /// `run` pairs a start with its end.
    pub(crate) async fn send(
        &self,
        signal: Signal,
        run: Option<Uuid>,
        words: &str,
        within: Duration,
    ) -> Result<(), String> {
        let url = match (&self.urls, signal) {
            (Urls::One(url), _) => Service::of(url).address(url, signal, run, words),
            (Urls::Each(urls), Signal::Start) => urls[0].clone(),
            (Urls::Each(urls), Signal::End(Exit::Done)) => urls[1].clone(),
            (Urls::Each(urls), Signal::End(_)) => urls[2].clone(),
        };
        let Some(url) = url else { return Ok(()) };
        let request = match Service::of(&url) {
            Service::Healthchecks => {
                let body = text::excerpt(words.as_bytes(), false, 2000);
                Request::new(Method::POST, url, within).body(body)
            }
            // Older versions of Uptime Kuma take nothing else, and Sentry reads a body as JSON.
            _ => Request::new(Method::GET, url, within),
        };
        url::deliver(&self.client, request).await?;
        tracing::debug!(?signal, "pinged");
        Ok(())
    }
}
