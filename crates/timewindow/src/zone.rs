//! Time zones by name, each shared by every schedule that uses it.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use jiff::tz::{TimeZone, TimeZoneDatabase};
use jiff::{Timestamp, ZonedDateTime};

use crate::spans::{Span, SpanTable};

/// An IANA time zone. Cheap to clone; the default is UTC, never the host's zone.
///
/// The rules are compiled in, so every host gives the same answer, with or without zone files.
///
/// ```
/// use timewindow::Zone;
///
/// let zone = Zone::named("europe/berlin")?;
/// assert_eq!(zone.name(), "Europe/Berlin");
/// assert_eq!(zone.local("2026-07-01T10:00Z".parse()?).hour(), 12);
/// assert!(Zone::named("Mars/Olympus").is_err());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Default)]
pub struct Zone(Option<Arc<Rules>>);

/// A name that is not in the IANA database.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("unknown time zone `{name}`; {}", match suggestion {
    Some(zone) => format!("did you mean `{zone}`?"),
    None => "use an IANA name, such as `Europe/Berlin` or `UTC`".to_owned(),
})]
#[non_exhaustive]
pub struct ZoneError {
    /// The name as given.
    pub name: String,
    /// A zone named after the same city.
    pub suggestion: Option<String>,
}

struct Rules {
    time_zone: TimeZone,
    spans: OnceLock<SpanTable>,
}

/// Every zone asked for so far. The database bounds its size.
static LOADED: Mutex<BTreeMap<String, Zone>> = Mutex::new(BTreeMap::new());

impl Zone {
    /// Coordinated Universal Time.
    pub const fn utc() -> Self {
        Self(None)
    }

    /// The zone with this IANA name. Letter case and padding do not matter.
    ///
    /// # Errors
    ///
    /// If there is no such zone: an unknown name is never read as UTC.
    pub fn named(name: &str) -> Result<Self, ZoneError> {
        let name = name.trim();
        let key = name.to_ascii_lowercase();
        if key == "utc" || key == "etc/utc" {
            return Ok(Self::utc());
        }
        let mut loaded = LOADED.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(zone) = loaded.get(&key) {
            return Ok(zone.clone());
        }
        let time_zone = TimeZoneDatabase::bundled()
            .get(name)
            .ok()
            .filter(|time_zone| !time_zone.is_unknown())
            .ok_or_else(|| ZoneError {
                name: name.to_owned(),
                suggestion: same_city(name),
            })?;
        let zone = Self(Some(Arc::new(Rules {
            time_zone,
            spans: OnceLock::new(),
        })));
        loaded.insert(key, zone.clone());
        Ok(zone)
    }

    /// The name, as the database spells it.
    pub fn name(&self) -> &str {
        self.0
            .as_ref()
            .and_then(|rules| rules.time_zone.iana_name())
            .unwrap_or("UTC")
    }

    /// Whether this is [`Zone::utc`].
    pub const fn is_utc(&self) -> bool {
        self.0.is_none()
    }

    /// The same zone, for use with jiff.
    pub fn time_zone(&self) -> TimeZone {
        self.0
            .as_ref()
            .map_or(TimeZone::UTC, |rules| rules.time_zone.clone())
    }

    /// What a wall clock in this zone shows at `at`.
    pub fn local(&self, at: Timestamp) -> ZonedDateTime {
        at.to_zoned_datetime(self.time_zone())
    }

    /// The stretch between two clock changes that holds this Unix second.
    #[inline]
    pub(crate) fn span_at(&self, second: i64) -> Span {
        let Some(rules) = &self.0 else {
            return Span::UTC;
        };
        let table = rules.spans.get_or_init(|| SpanTable::new(&rules.time_zone));
        table
            .get(second)
            .unwrap_or_else(|| Span::around(&rules.time_zone, second))
    }
}

fn same_city(name: &str) -> Option<String> {
    let city = |name: &str| {
        name.rsplit('/')
            .next()
            .map(|city| city.replace(' ', "_").to_lowercase())
    };
    let wanted = city(name);
    let database = TimeZoneDatabase::bundled();
    database
        .available()
        .map(|zone| zone.to_string())
        .find(|zone| city(zone) == wanted)
}

impl FromStr for Zone {
    type Err = ZoneError;

    fn from_str(name: &str) -> Result<Self, ZoneError> {
        Self::named(name)
    }
}

impl PartialEq for Zone {
    fn eq(&self, other: &Self) -> bool {
        self.name() == other.name()
    }
}

impl Eq for Zone {}

impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl fmt::Debug for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Zone({self})")
    }
}
