//! The config keys that tools share.

mod common;
mod listen;
mod policy;

pub use self::common::{Common, State};
pub use self::listen::Listen;
pub use self::policy::Policy;
