//! One handler's share of a replica.

use std::collections::hash_map::{Entry, HashMap};
use std::sync::Arc;
use std::time::Duration;

use timewindow_store::Error;
use timewindow_store::schedules::{Definition, Want};

use super::handler::Handler;
use super::turn;
use crate::Spec;

/// Schedules are parsed once, unless a handler has more kinds of them than this.
const SPECS_KEPT: usize = 10_000;

/// The most that one exchange claims for a handler, which bounds how long it takes.
const BATCH: usize = 1000;

/// A handler, and how many of its runs are begun and not over.
pub(super) struct Lane {
    pub(super) handler: Handler,
    pub(super) busy: usize,
    specs: HashMap<Arc<str>, Arc<Spec>>,
}

impl Lane {
    pub(super) fn new(handler: Handler) -> Self {
        Self {
            handler,
            busy: 0,
            specs: HashMap::new(),
        }
    }

    /// What to claim, if it has room.
    pub(super) fn want(&self) -> Option<Want> {
        let room = (self.handler.concurrency - self.busy).min(BATCH);
        let handler = Arc::clone(&self.handler.name);
        (room != 0).then_some(Want { handler, room })
    }

    pub(super) fn spec(&mut self, definition: &Definition) -> Result<Arc<Spec>, Error> {
        if SPECS_KEPT < self.specs.len() {
            self.specs.clear();
        }
        let spec = Arc::clone(match self.specs.entry(Arc::clone(&definition.schedule)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                new.insert(self.handler.spec("", turn::schedule(definition)?).into())
            }
        });
        Ok(match spec.jitter.max() {
            Duration::ZERO => spec,
            _ => Arc::new(Spec {
                name: definition.key.to_string(),
                ..Spec::clone(&spec)
            }),
        })
    }
}
