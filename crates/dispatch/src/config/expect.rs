//! The `expect_status` key.

use std::fmt;

use serde_json::json;
use timewindow_config::{Checked, Node, Value};
use timewindow_http::StatusCode;

/// A status, or all that share a first digit.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Expected {
    Exactly(u16),
    Class(u16),
}

impl Expected {
    pub(crate) fn matches(self, status: StatusCode) -> bool {
        match self {
            Self::Exactly(code) => code == status.as_u16(),
            Self::Class(digit) => digit == status.as_u16() / 100,
        }
    }
}

impl fmt::Display for Expected {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exactly(code) => write!(f, "{code}"),
            Self::Class(digit) => write!(f, "{digit}xx"),
        }
    }
}

impl Value for Expected {
    fn read(node: &Node) -> Checked<Self> {
        let word = node.as_word().unwrap_or_default().to_ascii_lowercase();
        match (word.parse(), word.strip_suffix("xx").map(str::parse)) {
            (Ok(code @ 200..=599), _) => Ok(Self::Exactly(code)),
            (_, Some(Ok(digit @ 2..=5))) => Ok(Self::Class(digit)),
            _ => Err(node.expected("a status from 200 to 599, or a class such as \"2xx\"")),
        }
    }

    fn schema() -> serde_json::Value {
        json!({ "anyOf": [
            { "type": "integer", "minimum": 200, "maximum": 599 },
            { "enum": ["2xx", "3xx", "4xx", "5xx"] },
        ] })
    }
}
