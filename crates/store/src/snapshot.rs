//! What one batched read asks for and returns.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::de::DeserializeOwned;

use crate::Error;

/// A Redis key that another program publishes, and how much of it to fetch.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Lookup {
    /// Only whether it exists: the value stays on the server.
    Exists(String),
    /// Its value, or the two ends of a very large one.
    Value(String),
}

/// The answer to a [`Lookup`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Published {
    /// There is no such key, or its value was asked for and is empty.
    Missing,
    /// The key exists. Its value was not asked for, or is not a string.
    Present,
    /// The key's value.
    Value(Vec<u8>),
    /// The start and the end of a value that is too large to fetch.
    Ends(Vec<u8>, Vec<u8>),
}

/// Everything that one read returns.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    /// The scope's records.
    pub records: Records,
    /// When a tick last asked for the lease.
    pub heartbeat: Option<Timestamp>,
    /// One answer for each lookup, in order.
    pub published: Vec<Published>,
    /// What was set with [`Store::control`](crate::Store::control).
    pub controls: Records,
    /// The notes of the scope's siblings, by variant.
    pub siblings: Records,
}

/// JSON values by key.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Records(pub(crate) BTreeMap<String, String>);

impl Records {
    /// The record at `key`, if there is one.
    ///
    /// # Errors
    /// [`Error::Damaged`] if it is not a `T`: that is never taken for "no record".
    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>, Error> {
        let decoded = self.0.get(key).map(|json| serde_json::from_str(json));
        decoded.transpose().map_err(|cause| Error::Damaged {
            key: key.to_owned(),
            cause: cause.to_string(),
        })
    }

    /// Every key, sorted.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl FromIterator<(String, String)> for Records {
    fn from_iter<I: IntoIterator<Item = (String, String)>>(keys_and_json: I) -> Self {
        Self(keys_and_json.into_iter().collect())
    }
}
