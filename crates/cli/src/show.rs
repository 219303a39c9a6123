//! How jobs stand, as a table and as a page.

pub(crate) mod layout;
mod overview;
pub mod page;
pub mod status;

pub use self::overview::Overview;
