//! `check --probe`: would a call get through? No route is run to find out.
//!
//! Each origin is only connected to, since any path there may run its job. The base URL is also
//! asked for `/`, with the file's headers and no `Authorization`, and if that has moved, for a path
//! that no app has.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use serde::Serialize;
use timewindow_cli::Failure;
use timewindow_http::{
    Client, HeaderMap, Method, Reached, Request, Response, Unreachable, Url, header, reach,
};
use timewindow_output::console::{Line, Tone};
use timewindow_output::secrets::{self, Secrets};
use timewindow_output::text;

use crate::config::{Config, Route, Times};
use crate::job::is_protected;

/// For each step. It allows for a cold start.
const TIMEOUT: Duration = Duration::from_secs(15);

/// Tells a site that has moved from a home page that has.
const NO_SUCH_PATH: &str = "/dispatch-probe";

/// What was found at one origin.
#[derive(Serialize)]
pub(super) struct Probe {
    origin: String,
    result: Finding,
    /// Of the answer for `/`, if that was asked for.
    status: Option<u16>,
    reason: String,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Finding {
    Ok,
    Dns,
    Connection,
    Tls,
    Redirected,
    Protected,
    Unavailable,
}

/// Tries each origin that a route calls.
pub(super) async fn all(config: &Config) -> Result<Vec<Probe>, Failure> {
    let base = config.origin()?;
    // For each origin's `/`: whether it is the base URL, and whether it is itself a route.
    let mut roots = BTreeMap::new();
    let mut found = Secrets::default();
    for route in config.routes.iter().filter(|route| route.spec.enabled) {
        route.list_secrets(&mut found);
        let url = route.url(base.as_ref(), &Times::SAMPLE)?;
        let root = Url::parse(&url.origin().ascii_serialization()).map_err(Failure::usage)?;
        let (has_paths, is_route) = roots.entry(root).or_insert((false, false));
        *has_paths |= route.own_url().is_none();
        *is_route |= url.path() == "/";
    }
    config.message.list_secrets(&mut found);
    secrets::register_all(&found);
    let headers = config.message.headers(&Times::SAMPLE)?;
    // It is a route even while it is switched off.
    let is_root = |route: &Arc<Route>| route.key.split('?').next() == Some("/");
    let has_root = config.routes.iter().any(is_root);
    let probes = stream::iter(roots).map(|(root, (has_paths, is_route))| {
        Probe::of(
            root,
            (has_paths && !is_route && !has_root).then_some(&headers),
        )
    });
    Ok(probes.buffered(config.concurrency).collect().await)
}

impl Probe {
    /// With `headers`, it also asks for `root`.
    async fn of(root: Url, headers: Option<&HeaderMap>) -> Self {
        let mut status = None;
        let (result, reason) = match (reach(&root, TIMEOUT).await, headers) {
            (Err(error), _) => unreachable(&error),
            (Ok(Reached::Server), None) => {
                (Finding::Ok, "connected, and sent no request".to_owned())
            }
            (Ok(Reached::Proxy), None) => {
                let reason =
                    "not tried: only its proxy was reached, which would need a request to go on";
                (Finding::Ok, reason.to_owned())
            }
            (Ok(_), Some(headers)) => {
                let client = Client::new();
                let get = |path| {
                    let mut url = root.clone();
                    url.set_path(path);
                    client.send(Request::new(Method::GET, url, TIMEOUT).headers(headers.clone()))
                };
                match get("/").await {
                    Ok(response) => {
                        status = Some(response.status.as_u16());
                        let mut moved = leads_away(&root, &response).filter(|to| to.path() == "/");
                        if moved.is_some()
                            && let Ok(other) = get(NO_SUCH_PATH).await
                        {
                            moved = leads_away(&root, &other).and(moved);
                        }
                        judge(&response, moved)
                    }
                    Err(error) => (Finding::Unavailable, format!("no answer for /: {error}")),
                }
            }
        };
        Self {
            origin: root.origin().ascii_serialization(),
            result,
            status,
            reason: text::clean(&reason).into_owned(),
        }
    }

    pub(super) fn is_ok(&self) -> bool {
        self.result == Finding::Ok
    }

    pub(super) fn line(&self) -> Line {
        let tone = if self.is_ok() { Tone::Good } else { Tone::Bad };
        tone.line(&self.origin)
            .plain(format_args!("  {}", self.reason))
    }
}

fn unreachable(error: &Unreachable) -> (Finding, String) {
    let (finding, remedy) = match error {
        Unreachable::Dns(_) => (Finding::Dns, "check its spelling"),
        Unreachable::Connection(_) => (Finding::Connection, "check the port, and any firewall"),
        Unreachable::Tls(_) => (
            Finding::Tls,
            "check the certificate, or name a private authority in SSL_CERT_FILE",
        ),
    };
    (finding, format!("{error}; {remedy}"))
}

/// Where `response` redirects to, if that is another origin.
fn leads_away(root: &Url, response: &Response) -> Option<Url> {
    // Redacted before it is parsed, which could re-encode a secret out of recognition.
    (response.header(header::LOCATION))
        .filter(|_| response.status.is_redirection())
        .and_then(|location| root.join(&secrets::redact(location)).ok())
        .filter(|target| target.origin() != root.origin())
}

/// The app's own login, or its 404, says nothing of its routes. Only what would stop them all fails.
fn judge(response: &Response, moved: Option<Url>) -> (Finding, String) {
    let status = response.status;
    let host_error = response.header("x-vercel-error");
    let (finding, advice) = if is_protected(response) {
        let advice = "the deployment is protected, so use its public domain, or put its bypass \
                      secret in the file's `headers` (on Vercel, x-vercel-protection-bypass)";
        (Finding::Protected, advice.to_owned())
    } else if let Some(target) = moved {
        let origin = target.origin().ascii_serialization();
        let advice =
            format!("redirects are not followed, so if {origin} is your app, make it the base URL");
        (Finding::Redirected, advice)
    } else if let Some(code) = host_error.filter(|code| code.starts_with("DEPLOYMENT_")) {
        let advice = format!("Vercel says {code}, so check the base URL and the project");
        (Finding::Unavailable, advice)
    } else if status.is_server_error() {
        (Finding::Unavailable, "check that the app is up".to_owned())
    } else if status.as_u16() == 400 {
        let advice = "check the scheme, host and port, and that no client certificate is required";
        (Finding::Unavailable, advice.to_owned())
    } else if status.is_redirection() || matches!(status.as_u16(), 401 | 403) {
        let advice = "that is no obstacle unless the routes are behind it too";
        (Finding::Ok, advice.to_owned())
    } else {
        return (Finding::Ok, format!("/ answers {status}"));
    };
    (finding, format!("/ answers {status}; {advice}"))
}
