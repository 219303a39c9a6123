//! Whose state it is.

/// Whose records these are. Each scope has its own records, heartbeat, lease, controls and history.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Scope {
    family: String,
    variant: Option<String>,
    format: u32,
    pub(crate) heartbeat_key: Option<String>,
}

impl Scope {
    /// The scope of `tool`'s config called `name`. `format` is the version of the tool's records:
    /// state that carries a higher one is refused, untouched.
    pub fn new(tool: &str, name: &str, format: u32) -> Self {
        Self {
            family: format!("{tool}:{name}"),
            variant: None,
            format,
            heartbeat_key: None,
        }
    }

    /// The scope of the same config at work on `origin`. Variants of one config are siblings: they
    /// share nothing but the [notes](crate::Lease::tell_siblings) that they leave for each other.
    #[must_use]
    pub fn variant(mut self, origin: &str) -> Self {
        self.variant = Some(origin.to_owned());
        self
    }

    /// On Redis, each heartbeat but a borrower's is also written to `key`, for outside monitors: as
    /// `{"fetchedAt": MILLISECONDS}`, for a week, and in the same round trip.
    #[must_use]
    pub fn heartbeat_key(mut self, key: Option<&str>) -> Self {
        self.heartbeat_key = key.map(str::to_owned);
        self
    }

    /// `tool:name`, or `tool:name@origin`.
    pub fn id(&self) -> String {
        match &self.variant {
            Some(variant) => format!("{}@{variant}", self.family),
            None => self.family.clone(),
        }
    }

    /// The version of the records.
    pub fn format(&self) -> u32 {
        self.format
    }

    /// For a variant: the id that it shares with its siblings, and its own name among them.
    pub fn family(&self) -> Option<(&str, &str)> {
        Some((&self.family, self.variant.as_deref()?))
    }
}
