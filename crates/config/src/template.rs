//! Text with `${VAR}` in it, which is expanded only when a run needs it.

use std::fmt;

use serde_json::Value as Json;
use timewindow_output::secrets::sounds_secret;
use timewindow_output::{env, secrets};

use crate::{Checked, Node, Value};

/// A URL, header value or state location, in which `${VAR}` stands for a variable and `$${` for
/// `${`. Problems and `Debug` never quote it.
#[derive(Clone, PartialEq, Eq)]
pub struct Template(Vec<Part>);

#[derive(Clone, PartialEq, Eq)]
enum Part {
    Text(String),
    Variable(String),
}

/// A variable that a run needs is unset or empty.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the config uses ${{{0}}}, which is unset or empty; set {0} in the environment")]
pub struct Unset(pub String);

impl Template {
    /// The text, if it has no variables: what `check` can validate.
    pub fn literal(&self) -> Option<String> {
        self.variables()
            .next()
            .is_none()
            .then(|| self.expand().ok())?
    }

    /// The names of its variables.
    pub fn variables(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|part| match part {
            Part::Variable(name) => Some(name.as_str()),
            Part::Text(_) => None,
        })
    }

    /// Expands a header value, or other text whose variables are all [`secrets`].
    ///
    /// # Errors
    /// When a variable is unset.
    pub fn expand_secret(&self) -> Result<String, Unset> {
        for value in self.variables().filter_map(env::var) {
            secrets::register(&value);
            // A server may echo the credentials of `Bearer …` without their scheme.
            value
                .split_once(' ')
                .inspect(|(_scheme, credentials)| secrets::register(credentials));
        }
        self.expand()
    }

    /// Expands a URL. Its password becomes a secret, as do its variables and query parameters whose
    /// names say that they are; the rest, such as a host, may well appear in data.
    ///
    /// # Errors
    /// When a variable is unset.
    pub fn expand_url(&self) -> Result<String, Unset> {
        let named = self.variables().filter(|name| sounds_secret(name));
        named
            .filter_map(env::var)
            .for_each(|value| secrets::register_url_part(&value));
        let url = self.expand()?;
        secrets::register_password_in(&url);
        let query = url.split_once('?').map_or("", |(_, query)| query);
        let parameters = query
            .split(['&', '#'])
            .filter_map(|pair| pair.split_once('='));
        parameters
            .filter(|(name, _)| sounds_secret(name))
            .for_each(|(_, value)| secrets::register_url_part(value));
        Ok(url)
    }

    fn expand(&self) -> Result<String, Unset> {
        let expand = |part: &Part| match part {
            Part::Text(text) => Ok(text.clone()),
            Part::Variable(name) => env::var(name).ok_or_else(|| Unset(name.clone())),
        };
        self.0.iter().map(expand).collect()
    }

    /// Reads text that is not a value, such as a key. `None` if a `${` names no variable.
    pub fn parse(mut text: &str) -> Option<Self> {
        let mut parts = Vec::new();
        while let Some((before, after)) = text.split_once("${") {
            if let Some(before) = before.strip_suffix('$') {
                parts.push(Part::Text(format!("{before}${{")));
                text = after;
            } else {
                let (name, rest) = after
                    .split_once('}')
                    .filter(|(name, _)| is_name(name.trim()))?;
                parts.extend([
                    Part::Text(before.to_owned()),
                    Part::Variable(name.trim().to_owned()),
                ]);
                text = rest;
            }
        }
        parts.push(Part::Text(text.to_owned()));
        Some(Self(parts))
    }
}

impl Value for Template {
    const SECRET: bool = true;

    fn read(node: &Node) -> Checked<Self> {
        Self::parse(&String::read(node)?).ok_or_else(|| {
            let remedy = "write `${NAME}` with only letters, digits and `_`, or `$${` for the characters themselves";
            node.place().report("a `${` here does not name a variable", remedy)
        })
    }

    fn schema() -> Json {
        String::schema()
    }
}

impl fmt::Debug for Template {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Template").finish_non_exhaustive()
    }
}

fn is_name(name: &str) -> bool {
    !name.is_empty()
        && name
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}
