//! The bundle's side of the store: where it is, what to ask of it, and what the answers mean.

use jiff::Timestamp;
use timewindow_cli::Failure;
use timewindow_store::{Error, Location, Lookup, Scope, Store};

use crate::TOOL;
use crate::config::Config;
use crate::plan::{Keys, Known, Published, Record, Stamp};

/// Where the state is. Refuses one that cannot hold the keys that sections name.
pub(crate) fn locate(config: &Config) -> Result<Location, Failure> {
    let location = config.common.state.locate()?;
    match config.section_with_keys() {
        Some(section) if !location.is_redis() => Err(Failure::usage(format_args!(
            "`{}` is judged by Redis keys, and the state is not in Redis; point `state` at the Redis that it \
             publishes to, or remove its freshness_key, canonical_key and completion_key",
            section.name
        ))),
        _ => Ok(location),
    }
}

pub(crate) fn scope(config: &Config) -> Scope {
    Scope::new(TOOL, &config.common.name, Record::FORMAT)
}

/// All that the store knows of a bundle.
pub(crate) struct State {
    /// An entry for each section.
    pub(crate) known: Vec<Known>,
    pub(crate) heartbeat: Option<Timestamp>,
}

impl State {
    /// What a bundle that never ran has.
    pub(crate) fn blank(config: &Config) -> Self {
        Self {
            known: vec![Known::default(); config.plan.sections.len()],
            heartbeat: None,
        }
    }

    /// Reads it without creating or changing anything.
    pub(crate) async fn peek(config: &Config, location: &Location) -> Result<Self, Error> {
        Self::read(
            config,
            &Store::open_read_only(location, scope(config), config.store_timeout).await?,
        )
        .await
    }

    /// Reads it in one round trip.
    pub(crate) async fn read(config: &Config, store: &Store) -> Result<Self, Error> {
        let wanted = Vec::from_iter(
            config
                .plan
                .sections
                .iter()
                .map(|section| lookups(&section.keys)),
        );
        // Sections may share a key, and its value may be large.
        let mut distinct = Vec::from_iter(wanted.iter().flatten().flatten().cloned());
        distinct.sort_unstable();
        distinct.dedup();
        let snapshot = store.read(&distinct).await?;
        let stamps = Vec::from_iter(snapshot.published.iter().map(stamp));

        let known = config
            .plan
            .sections
            .iter()
            .zip(wanted)
            .map(|(section, wanted)| {
                let answer = |lookup: Option<Lookup>| {
                    stamps.get(distinct.binary_search(&lookup?).ok()?).copied()
                };
                let [clock, canonical, completion] = wanted.map(answer);
                Ok(Known {
                    record: snapshot.records.get(&section.name)?.unwrap_or_default(),
                    published: Published {
                        clock,
                        canonical,
                        completion,
                    },
                    ..Known::default()
                })
            });
        Ok(Self {
            known: known.collect::<Result<_, Error>>()?,
            heartbeat: snapshot.heartbeat,
        })
    }
}

/// The clock, the canonical key where it need only exist, and the completion key.
fn lookups(keys: &Keys) -> [Option<Lookup>; 3] {
    [
        keys.clock().map(|key| Lookup::Value(key.to_owned())),
        keys.freshness
            .as_ref()
            .and(keys.canonical.clone())
            .map(Lookup::Exists),
        keys.completion.clone().map(Lookup::Value),
    ]
}

fn stamp(answer: &timewindow_store::Published) -> Stamp {
    match answer {
        timewindow_store::Published::Missing => Stamp::Missing,
        timewindow_store::Published::Present => Stamp::Untimed,
        timewindow_store::Published::Value(value) => Stamp::parse(value),
        timewindow_store::Published::Ends(start, end) => Stamp::parse_ends(start, end),
    }
}
