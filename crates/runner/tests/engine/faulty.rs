//! A store whose writes go wrong as told, and whose process may die at any.

use std::collections::VecDeque;
use std::future::pending;
use std::sync::Mutex;

use timewindow_runner::store::backend::{Answer, Backend, Bid, Write, Written, async_trait};
use timewindow_runner::store::{Error, Lookup, Memory, Page, Query, Snapshot, Store};
use tokio_util::sync::CancellationToken;

use crate::rig::{TIMEOUT, scope};

/// What becomes of one write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    None,
    DieBefore,
    DieAfter,
    Refuse,
    /// It is made, and the answer is lost.
    Unanswered,
    /// It is refused, as are all later ones.
    Outage,
}

pub(crate) struct Faulty {
    sound: Box<dyn Backend>,
    faults: Mutex<VecDeque<Fault>>,
    death: CancellationToken,
}

impl Faulty {
    /// The store, and what is cancelled when its process dies.
    pub(crate) fn store(memory: &Memory, faults: &[Fault]) -> (Store, CancellationToken) {
        let death = CancellationToken::new();
        let faulty = Self {
            sound: Box::new(memory.backend(scope())),
            faults: Mutex::new(faults.iter().copied().collect()),
            death: death.clone(),
        };
        (Store::with(faulty, TIMEOUT), death)
    }
}

#[async_trait]
impl Backend for Faulty {
    async fn acquire(&self, bid: Bid) -> Result<Answer, Error> {
        self.sound.acquire(bid).await
    }

    async fn read(&self, lookups: &[Lookup]) -> Result<Snapshot, Error> {
        self.sound.read(lookups).await
    }

    async fn write(&self, write: Write) -> Result<Written, Error> {
        let fault = {
            let mut faults = self.faults.lock().unwrap();
            match faults.front() {
                Some(&lasting @ (Fault::Outage | Fault::DieBefore)) => lasting,
                _ if self.death.is_cancelled() => Fault::DieBefore,
                _ => faults.pop_front().unwrap_or(Fault::None),
            }
        };
        match fault {
            Fault::None => return self.sound.write(write).await,
            Fault::DieAfter | Fault::Unanswered => drop(self.sound.write(write).await),
            Fault::DieBefore | Fault::Refuse | Fault::Outage => {}
        }
        if let Fault::DieBefore | Fault::DieAfter = fault {
            self.death.cancel();
            pending::<()>().await;
        }
        Err(Error::Failed("injected".to_owned()))
    }

    async fn history(&self, query: &Query) -> Result<Page, Error> {
        assert_ne!(
            query.limit, 0,
            "a page with no limit may outlast the timeout"
        );
        self.sound.history(query).await
    }

    async fn output(&self, job: &str, id: u64) -> Result<Option<String>, Error> {
        self.sound.output(job, id).await
    }

    async fn control(&self, key: &str, json: Option<String>) -> Result<(), Error> {
        self.sound.control(key, json).await
    }
}
