//! What surrounds the engine in a tick or a watch: the lease and the monitors.

mod alerts;
mod lease;
mod reporter;
mod seat;
mod watch;

pub use self::lease::{Entry, Errors};
pub(crate) use self::lease::{LOOK_EVERY, RECORDED_WITHIN};
pub use self::reporter::Reporter;
pub use self::seat::{Neighbours, Seat};
pub use self::watch::{WatchFlags, Watched, watch};
