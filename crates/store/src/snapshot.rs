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
    /// Its value.
    Value(String),
}

/// The answer to a [`Lookup`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Published {
    /// There is no such key.
    Missing,
    /// The key exists. Its value was not asked for, or is not a string.
    Present,
    /// The key's value.
    Value(Vec<u8>),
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
}

/// A scope's records: JSON values by key.
#[derive(Clone, Debug, Default)]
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
}
