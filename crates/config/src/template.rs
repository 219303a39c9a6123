//! Text with `${VAR}` in it, which is expanded only when a run needs it.

use std::fmt;

use serde_json::Value as Json;
use timewindow_output::secrets::Secrets;
use timewindow_output::{env, secrets};

use crate::{Checked, Node, Value};

/// A URL, header value or state location, in which `${VAR}` stands for a variable and `$${` for
/// `${`. Problems and `Debug` never quote it.
#[derive(Clone, PartialEq, Eq)]
pub struct Template(Vec<Part>);

/// A piece of a [`Template`].
#[derive(Clone, PartialEq, Eq)]
pub enum Part {
    /// What stands for itself.
    Text(String),
    /// A variable's name.
    Variable(String),
}

/// A variable that a run needs is unset or empty.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the config uses ${{{0}}}, which is unset or empty; set {0} in the environment")]
pub struct Unset(pub String);

/// The name of a variable. Problems never quote it, in case the value was written instead.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VariableName(pub String);

impl Template {
    /// The text, if it has no variables: what `check` can validate.
    pub fn literal(&self) -> Option<String> {
        self.variables()
            .next()
            .is_none()
            .then(|| self.expand().ok())?
    }

    /// Its pieces, for a caller that escapes the variables.
    pub fn parts(&self) -> &[Part] {
        &self.0
    }

    /// The names of its variables.
    pub fn variables(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|part| match part {
            Part::Variable(name) => Some(name.as_str()),
            Part::Text(_) => None,
        })
    }

    /// Expands a header value, or other text whose variables are all kept out of the logs.
    ///
    /// # Errors
    /// When a variable is unset.
    pub fn expand_secret(&self) -> Result<String, Unset> {
        let mut found = Secrets::default();
        for value in self.variables().filter_map(env::var) {
            // A server may echo the credentials of `Bearer …` without their scheme.
            found.add(&value).add_header("authorization", &value);
        }
        secrets::register_all(&found);
        self.expand()
    }

    /// Expands a URL, and registers [its secrets](Self::list_secrets).
    ///
    /// # Errors
    /// When a variable is unset.
    pub fn expand_url(&self) -> Result<String, Unset> {
        let mut found = Secrets::default();
        self.list_secrets(&mut found);
        secrets::register_all(&found);
        self.expand()
    }

    /// Adds its secret variables to `found`, and what is secret in it as a URL. The rest, such as a
    /// host, may well appear in data.
    pub fn list_secrets(&self, found: &mut Secrets) {
        for name in self.variables() {
            if let Some(value) = env::var(name).filter(|_| found.is_secret_variable(name)) {
                found.add_url_part(&value);
            }
        }
        found.add_url(&self.expand().unwrap_or_default());
    }

    pub(crate) fn expand(&self) -> Result<String, Unset> {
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

impl Value for VariableName {
    const SECRET: bool = true;

    fn read(node: &Node) -> Checked<Self> {
        let name = Some(String::read(node)?).filter(|name| is_name(name));
        name.map(Self).ok_or_else(|| {
            let remedy = "write the name alone, with only letters, digits and `_`";
            node.place().report("this is not a variable's name", remedy)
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
