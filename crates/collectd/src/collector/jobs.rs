//! The loaded sources, and what keeps their collections apart.

use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, MutexGuard, PoisonError, Weak};

use futures_util::future::Shared;
use indexmap::IndexMap;
use timewindow_archive::Snapshot;
use timewindow_output::secrets::Mask;
use timewindow_output::text;
use tokio::sync::{Mutex, Semaphore, oneshot};

use super::gauges::Gauges;
use super::wait::Waits;
use crate::config::{Config, Definitions};
use crate::plan::{Record, Retries, Timeouts};
use crate::source::{Limits, Source, Sources};

pub(super) struct Jobs {
    /// In the config's order.
    pub(super) by_name: IndexMap<Arc<str>, Arc<Job>>,
    pub(super) definitions: Arc<Definitions>,
    /// One for each collection that may run.
    pub(super) permits: Arc<Semaphore>,
    concurrency: usize,
    /// Outlive a source's removal for as long as its collection does.
    activities: HashMap<Arc<str>, Weak<Activity>>,
}

/// One source, as the config was when its collection began.
pub(super) struct Job {
    pub(super) name: Arc<str>,
    pub(super) source: Source,
    pub(super) mask: Arc<Mask>,
    pub(super) limits: Limits,
    pub(super) retries: Retries,
    pub(super) gauges: Gauges,
    pub(super) changed: Option<Vec<String>>,
    pub(super) cadence: String,
    pub(super) activity: Arc<Activity>,
    /// The collection on demand that is waiting for its turn. Further demands share it.
    queued: std::sync::Mutex<Option<Demand>>,
}

/// What a source is going through, whatever reloads come.
#[derive(Default)]
pub(super) struct Activity {
    /// Held while the source is collected.
    pub(super) turn: Mutex<()>,
    pub(super) waits: Waits,
    /// How many of its collections have succeeded in this process.
    pub(super) successes: AtomicU64,
    timeouts: std::sync::Mutex<Timeouts>,
}

/// A collection on demand. It goes on even if this is dropped.
pub(crate) type Demand = Shared<oneshot::Receiver<Snapshot>>;

/// Those of `known` that `names` lists, each once; all of them if it is empty.
pub(crate) fn select<'a>(
    known: impl Iterator<Item = &'a Arc<str>> + Clone,
    names: &[String],
) -> Result<Vec<Arc<str>>, String> {
    let mut wanted: BTreeSet<&str> = names.iter().map(String::as_str).collect();
    let chosen = known
        .clone()
        .filter(|name| names.is_empty() || wanted.remove(&***name))
        .cloned()
        .collect();
    match wanted.first() {
        None => Ok(chosen),
        Some(name) => Err(match text::closest(name, known.map(|name| &**name)) {
            Some(meant) => format!("there is no source `{name}`; did you mean `{meant}`?"),
            None => format!("there is no source `{name}`; `collectd status` lists them"),
        }),
    }
}

impl Job {
    pub(super) fn queued(&self) -> MutexGuard<'_, Option<Demand>> {
        self.queued.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Activity {
    fn after(record: Option<&Record>) -> Arc<Self> {
        Arc::new(Self {
            timeouts: record.map(|it| it.timeouts).unwrap_or_default().into(),
            ..Self::default()
        })
    }

    pub(super) fn timeouts(&self) -> MutexGuard<'_, Timeouts> {
        self.timeouts.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Jobs {
    pub(super) fn new() -> Self {
        Self {
            definitions: Arc::default(),
            permits: Arc::new(Semaphore::new(0)),
            concurrency: 0,
            by_name: IndexMap::new(),
            activities: HashMap::new(),
        }
    }

    pub(super) fn get(&self, name: &str) -> Option<Arc<Job>> {
        self.by_name.get(name).cloned()
    }

    pub(super) fn replace(
        &mut self,
        config: &Config,
        mut sources: Sources,
        records: &HashMap<String, Record>,
    ) {
        let concurrency = (config.concurrency.get() as usize).min(Semaphore::MAX_PERMITS);
        if std::mem::replace(&mut self.concurrency, concurrency) != concurrency {
            self.permits = Arc::new(Semaphore::new(concurrency));
        }
        let mut mask_of = config.masks();
        self.definitions = Arc::clone(&config.definitions);
        let jobs = config.sources.iter().filter_map(|config| {
            let (name, source) = sources.remove_entry(&config.name)?;
            let activity = self
                .activities
                .get(&name)
                .and_then(Weak::upgrade)
                .unwrap_or_else(|| Activity::after(records.get(&*name)));
            self.activities
                .insert(Arc::clone(&name), Arc::downgrade(&activity));
            let job = Job {
                name: Arc::clone(&name),
                source,
                mask: mask_of(config),
                limits: config.limits,
                retries: config.retries,
                gauges: Gauges::new(config.gauges.clone()),
                changed: config.changed.clone(),
                activity,
                queued: Default::default(),
                cadence: config.cadence.to_string(),
            };
            Some((name, Arc::new(job)))
        });
        self.by_name = jobs.collect();
        self.activities.retain(|_, it| it.strong_count() != 0);
    }
}
