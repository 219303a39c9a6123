//! Telling whether a daemon would collect what the file now says.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::path::Path;
use std::sync::Arc;

use serde_json::{Map, Value};
use timewindow_config as config;

/// A digest of how each source is written, with what it inherits, and without its cadence.
#[derive(Clone, Debug, Default)]
pub(crate) struct Definitions(HashMap<String, u64>);

impl Definitions {
    /// Those in `file`, whose keys `schema` describes. `None` if it is not TOML with sources.
    pub(super) fn read(file: &Path, schema: &Value) -> Option<Self> {
        let top: Map<_, _> = toml::from_str(&config::read_text(file).ok()?).ok()?;
        let known = &schema["properties"]["sources"]["additionalProperties"]["properties"];
        let keys = (known.as_object()?.keys())
            .filter(|key| !key.starts_with("schedule") && *key != "poll_interval");
        let sources = top.get("sources")?.as_object()?.iter();
        let digests = sources.map(|(name, own)| {
            let value = |key| Some((key, own.get(key).or(top.get(key))?));
            (
                name.clone(),
                digest(Vec::from_iter(keys.clone().filter_map(value))),
            )
        });
        Some(Self(digests.collect()))
    }

    /// An HTTP entity tag for `sources`, in any order.
    pub(crate) fn tag(&self, sources: &[Arc<str>]) -> String {
        let digests = sources
            .iter()
            .map(|name| digest((name, self.0.get(&**name))));
        format!("\"{:x}\"", digests.fold(0, u64::wrapping_add))
    }
}

fn digest(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}
