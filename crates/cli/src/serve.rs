//! Answering over HTTP: the token, the answers that every server gives, and a watch's routes.

mod answer;
mod site;
mod token;

pub use self::answer::{Problem, health, json, page};
pub use self::site::Served;
pub(crate) use self::site::Site;
pub use self::token::Token;
