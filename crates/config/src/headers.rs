//! HTTP headers as a config gives them: checked at once, and expanded only for a run.

use serde_json::Value as Json;
use timewindow_http::{HeaderMap, HeaderName, HeaderValue};
use timewindow_output::secrets;
use timewindow_output::secrets::Secrets;

use crate::{Checked, Map, Node, Place, Template, Unset, Value, every};

/// A table of header names and values, which may hold `${VAR}`.
#[derive(Clone, Debug, Default)]
pub struct Headers(Vec<(HeaderName, Template)>);

/// Why headers cannot be sent.
#[derive(Clone, Debug, thiserror::Error)]
pub enum HeaderError {
    /// A variable is unset.
    #[error(transparent)]
    Unset(#[from] Unset),
    /// This header's value holds what no header can.
    #[error("the value of the header `{0}` holds a line break or control character; remove it")]
    Invalid(HeaderName),
}

impl Headers {
    /// Each name, in lower case, and its value.
    pub fn iter(&self) -> impl Iterator<Item = &(HeaderName, Template)> {
        self.0.iter()
    }

    /// Adds their secret variables to `found`, and the value of any whose name sounds secret.
    pub fn list_secrets(&self, found: &mut Secrets) {
        for (name, template) in &self.0 {
            template.list_secrets(found);
            found.add_header(name.as_str(), &template.expand().unwrap_or_default());
        }
    }

    /// The headers to send. Their variables are kept out of the logs, as is the value of any whose
    /// name sounds secret.
    ///
    /// # Errors
    /// When a variable is unset or holds what no header can.
    pub fn expand(&self) -> Result<HeaderMap, HeaderError> {
        let expand = |(name, template): &(HeaderName, Template)| {
            let text = template.expand_secret()?;
            secrets::register_all(Secrets::default().add_header(name.as_str(), &text));
            Ok((name.clone(), header_value(name, text)?))
        };
        self.0.iter().map(expand).collect()
    }
}

impl Value for Headers {
    const SECRET: bool = true;

    fn read(node: &Node) -> Checked<Self> {
        let mut seen = std::collections::HashSet::new();
        let check = |(name, (template, place)): (String, (Template, Place))| {
            let name = HeaderName::try_from(name.trim()).map_err(|_| {
                // The whole header may have been written as the name.
                place.unquoted().report(
                    "this is not a header's name",
                    "use only letters, digits and `-`",
                )
            })?;
            if !seen.insert(name.clone()) {
                return Err(place.report(
                    format_args!("the header `{name}` is given twice"),
                    "remove one",
                ));
            }
            let literal = template.literal().unwrap_or_default();
            header_value(&name, literal).map_err(|error| place.report_error(error))?;
            Ok((name, template))
        };
        every(Map::read(node)?.0.into_iter().map(check)).map(Self)
    }

    fn schema() -> Json {
        Map::<Template>::schema()
    }
}

/// `text` as the value of the header `name`, marked sensitive.
///
/// # Errors
/// When it holds what no header can.
pub fn header_value(name: &HeaderName, text: String) -> Result<HeaderValue, HeaderError> {
    let mut value = HeaderValue::try_from(text).map_err(|_| HeaderError::Invalid(name.clone()))?;
    value.set_sensitive(true);
    Ok(value)
}
