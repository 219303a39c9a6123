//! Reading past runs, wherever a tool keeps them.

use timewindow_runner::store::{Query, Store};
use timewindow_runner::{Run, State};

use crate::Failure;

/// Where runs and their output are kept.
pub trait Archive {
    /// The newest rows that `query` asks for, with their jobs, newest first. A row without an
    /// [`attempt`](Run::attempt) stands for firings that never ran.
    fn runs(&self, query: &Query) -> impl Future<Output = Result<Vec<(String, Run)>, Failure>>;

    /// What a run printed or was answered, if that is kept.
    fn output(&self, job: &str, id: u64) -> impl Future<Output = Result<Option<String>, Failure>>;
}

impl Archive for (Store, State) {
    async fn runs(&self, query: &Query) -> Result<Vec<(String, Run)>, Failure> {
        Ok(self.1.history(&self.0, query).await?)
    }

    async fn output(&self, job: &str, id: u64) -> Result<Option<String>, Failure> {
        Ok(self.1.output(&self.0, job, id).await?)
    }
}
