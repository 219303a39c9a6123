//! Data that a store keeps and does not read.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Error;

/// A value that turns into JSON only if it must leave the process. Cheap to clone.
#[derive(Clone)]
pub struct Document(Arc<dyn Data>);

trait Data: Any + Send + Sync {
    fn json(&self) -> String;
}

struct Text(String);

impl Data for Text {
    fn json(&self) -> String {
        self.0.clone()
    }
}

impl<T: Serialize + Any + Send + Sync> Data for T {
    fn json(&self) -> String {
        serde_json::to_string(self).expect("a document is plain data")
    }
}

impl Document {
    /// Wraps `value`, which must have a JSON form.
    pub fn new(value: impl Serialize + Any + Send + Sync) -> Self {
        Self(Arc::new(value))
    }

    /// What [`json`](Self::json) gave.
    pub fn from_json(json: String) -> Self {
        Self(Arc::new(Text(json)))
    }

    /// The text to store.
    pub fn json(&self) -> String {
        self.0.json()
    }

    /// The value.
    ///
    /// # Errors
    /// [`Error::Damaged`], which names `key`, if it is not a `T`.
    pub fn read<T: Clone + DeserializeOwned + Any>(&self, key: &str) -> Result<T, Error> {
        match (&*self.0 as &dyn Any).downcast_ref::<T>() {
            Some(value) => Ok(value.clone()),
            None => serde_json::from_str(&self.json()).map_err(|cause| Error::Damaged {
                key: key.to_owned(),
                cause: cause.to_string(),
            }),
        }
    }
}

impl fmt::Debug for Document {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.json())
    }
}
