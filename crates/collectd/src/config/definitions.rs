//! Telling whether a daemon would collect what the file now says.

use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::sync::Arc;

use timewindow_config::Table;

/// A digest of how each source is written, with what it inherits, and without its cadence.
#[derive(Debug, Default)]
pub(crate) struct Definitions(HashMap<Arc<str>, u64>);

impl Definitions {
    /// Adds a source whose `table` has been read. `top` has the file's own [`Table::digests`].
    pub(super) fn add(&mut self, name: &Arc<str>, table: &Table, top: &BTreeMap<&str, u64>) {
        let mut keys = top.clone();
        keys.retain(|key, _| table.knows(key));
        keys.extend(table.digests());
        keys.retain(|key, _| !key.starts_with("schedule") && *key != "poll_interval");
        self.0.insert(Arc::clone(name), digest(keys));
    }

    /// An HTTP entity tag for `sources`, in any order.
    pub(crate) fn tag(&self, sources: &[Arc<str>]) -> String {
        let digests = sources
            .iter()
            .map(|name| digest((name, self.0.get(&**name))));
        format!("\"{:x}\"", digests.fold(0, u64::wrapping_add))
    }
}

pub(crate) fn digest(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}
