//! What a call sends: its method, credential, headers and body.

use serde_json::Value as Json;
use timewindow_cli::Failure;
use timewindow_config::{Checked, Headers, Map, Node, Table, Value, Verbatim, header_value};
use timewindow_http::{HeaderMap, HeaderName, HeaderValue, Method, header};
use timewindow_output::secrets::{self, Secrets};

use super::auth::Auth;
use super::pattern::{self, Pattern, Times};
use super::syntax::Syntax;

pub(crate) const SLOT: HeaderName = HeaderName::from_static("x-cron-slot");
pub(crate) const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");

/// The headers that a config may not set.
const OWN_HEADERS: [HeaderName; 4] = [
    header::CONTENT_LENGTH,
    header::TRANSFER_ENCODING,
    SLOT,
    IDEMPOTENCY_KEY,
];

const METHODS: [(&str, Method); 6] = [
    ("GET", Method::GET),
    ("POST", Method::POST),
    ("PUT", Method::PUT),
    ("PATCH", Method::PATCH),
    ("DELETE", Method::DELETE),
    ("HEAD", Method::HEAD),
];

/// The keys of a route, or of the file.
#[derive(Clone, Debug)]
pub(crate) struct Message {
    method: Option<Method>,
    pub(super) auth: Option<Auth>,
    headers: Vec<(HeaderName, Pattern)>,
    body: Option<Body>,
}

#[derive(Clone, Debug)]
enum Body {
    Text(Pattern),
    Json(Pattern),
}

impl Message {
    pub(super) fn read(table: &mut Table) -> Checked<Self> {
        let method = table.choice(
            "method",
            "The HTTP method. Default: GET, or POST with a body.",
            &METHODS,
        );
        let auth = table.get(
            "auth",
            "How a call signs in. Default: CRON_SECRET as a bearer token for a path, and none for a `url`.",
        );
        let headers = table
            .get(
                "headers",
                "More headers to send. Values may hold ${VAR}, {slot} and {previous_slot}.",
            )
            .try_map(read_headers);
        let text = table
            .get(
                "body",
                "Text to send. It may hold ${VAR}, {slot} and {previous_slot}.",
            )
            .try_map(|Text(text)| Pattern::parse(&text).map(Body::Text));
        let json = table
            .get(
                "json",
                "A table to send as JSON. Its strings may hold ${VAR}, {slot} and {previous_slot}.",
            )
            .try_map(|Map::<Json>(fields)| {
                let mut pattern = Pattern::default();
                push_json(&mut pattern, &Json::from_iter(fields)).map(|()| Body::Json(pattern))
            });
        let (place, method) = (table.place(), method.optional()?);
        let body = match (text.optional()?, json.optional()?) {
            (Some(_), Some(_)) => {
                return Err(place.report("`body` and `json` are both given", "remove one"));
            }
            (text, json) => text.or(json),
        };
        if let Some(method) = method
            .as_ref()
            .filter(|method| body.is_some() && method.is_safe())
        {
            return Err(place.report(
                format_args!("a {method} request has no body"),
                "remove `method`, or the body",
            ));
        }
        Ok(Self {
            method,
            auth: auth.optional()?,
            headers: headers.or(Vec::new())?,
            body,
        })
    }

    /// Whether it has anything that may be secret.
    pub(super) fn is_private(&self) -> bool {
        !matches!(self.auth, None | Some(Auth::None))
            || !self.headers.is_empty()
            || self.body.is_some()
    }

    /// Whether it counts on the `file`'s body, having no word of its own on what to send.
    pub(super) fn needs_body_of(&self, file: &Self) -> bool {
        file.body.is_some() && self.body.is_none() && self.method.is_none()
    }

    /// Fills in from the `file`'s keys. What may be secret goes only to the origin that it was written for.
    pub(super) fn inherit(&mut self, file: &Self, is_same_origin: bool) {
        if is_same_origin {
            self.auth = self.auth.take().or_else(|| file.auth.clone());
            let is_open =
                |(name, _): &&(HeaderName, _)| self.headers.iter().all(|(own, _)| own != name);
            self.headers
                .extend(Vec::from_iter(file.headers.iter().filter(is_open).cloned()));
            if self.body.is_none() && !self.method.as_ref().is_some_and(Method::is_safe) {
                self.body.clone_from(&file.body);
            }
        }
        let suits = |method: &Method| self.body.is_none() || !method.is_safe();
        self.method = self.method.take().or(file.method.clone().filter(suits));
    }

    pub(crate) fn method(&self) -> Method {
        let usual = if self.body.is_some() {
            Method::POST
        } else {
            Method::GET
        };
        self.method.clone().unwrap_or(usual)
    }

    pub(crate) fn headers(&self, times: &Times) -> Result<HeaderMap, Failure> {
        let mut headers = HeaderMap::new();
        for (name, pattern) in &self.headers {
            headers.insert(
                name,
                header_value(name, pattern.render(Syntax::Plain, times)?)?,
            );
        }
        Ok(headers)
    }

    /// The headers and the body.
    pub(crate) fn render(&self, times: &Times) -> Result<(HeaderMap, String), Failure> {
        let mut headers = self.headers(times)?;
        let Some(body) = &self.body else {
            return Ok((headers, String::new()));
        };
        let (pattern, usual) = match body {
            Body::Text(pattern) => (pattern, "text/plain; charset=utf-8"),
            Body::Json(pattern) => (pattern, "application/json"),
        };
        let content_type =
            (headers.entry(header::CONTENT_TYPE)).or_insert(HeaderValue::from_static(usual));
        let syntax = match body {
            Body::Text(_) => Syntax::of_content(content_type.to_str().unwrap_or_default()),
            Body::Json(_) => Syntax::Json,
        };
        Ok((headers, pattern.render(syntax, times)?))
    }

    /// Adds what an app might echo of its headers and body, and must not be shown.
    pub(crate) fn list_secrets(&self, found: &mut Secrets) {
        for (name, pattern) in &self.headers {
            for value in pattern.values() {
                // A server may echo the credentials of `Bearer …` without their scheme.
                found.add(&value).add_header("authorization", &value);
            }
            let text = pattern.render(Syntax::Plain, &Times::SAMPLE);
            found.add_header(name.as_str(), &text.unwrap_or_default());
        }
        if let Some(Body::Text(pattern) | Body::Json(pattern)) = &self.body {
            pattern::list_secrets(pattern.values(), found);
            let text = pattern.sample(Syntax::Plain);
            found.add_url(&format!("?{text}")).add_strays(&text);
        }
    }
}

fn read_headers(headers: Headers) -> Result<Vec<(HeaderName, Pattern)>, String> {
    let read = headers.iter().map(|(name, template)| {
        if name == header::AUTHORIZATION {
            return Err(
                "dispatch sets the header `authorization` itself; write auth = { header = \"…\" }"
                    .to_owned(),
            );
        } else if OWN_HEADERS.contains(name) {
            return Err(format!(
                "dispatch sets the header `{name}` itself; remove it"
            ));
        }
        let pattern = Pattern::of(template)?;
        header_value(name, pattern.sample(Syntax::Plain)).map_err(|error| error.to_string())?;
        Ok((name.clone(), pattern))
    });
    read.collect()
}

/// Also registers the text under each key that sounds secret.
fn push_json(pattern: &mut Pattern, json: &Json) -> Result<(), &'static str> {
    let comma = |place| if place == 0 { "" } else { "," };
    match json {
        Json::String(text) => pattern.push_quoted(Pattern::parse(text)?),
        Json::Array(items) => {
            pattern.push("[");
            for (place, item) in items.iter().enumerate() {
                pattern.push(comma(place));
                push_json(pattern, item)?;
            }
            pattern.push("]");
        }
        Json::Object(fields) => {
            pattern.push("{");
            for (place, (key, value)) in fields.iter().enumerate() {
                if let Some(text) = value
                    .as_str()
                    .filter(|text| super::path::is_secret(key, text))
                {
                    secrets::register(text);
                }
                pattern.push(&format!("{}{}:", comma(place), Json::from(&**key)));
                push_json(pattern, value)?;
            }
            pattern.push("}");
        }
        plain => pattern.push(&plain.to_string()),
    }
    Ok(())
}

/// Text exactly as written, which problems never quote.
struct Text(String);

impl Value for Text {
    const SECRET: bool = true;

    fn read(node: &Node) -> Checked<Self> {
        Ok(Self(Verbatim::read(node)?.0))
    }

    fn schema() -> Json {
        Verbatim::schema()
    }
}
