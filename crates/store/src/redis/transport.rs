//! Getting commands to Redis: over its own protocol, or over Upstash's REST API.

use std::time::Duration;

use super::reply::{Command, Reply, unexpected};
use super::resp::Resp;
use super::rest::Rest;
use crate::{Error, Location};

pub(super) enum Transport {
    Resp(Resp),
    Rest(Rest),
}

impl Transport {
    pub(super) fn new(location: &Location, timeout: Duration) -> Result<Self, Error> {
        Ok(match location {
            Location::Redis(url) => Self::Resp(Resp::server(url).map_err(Error::failed)?),
            Location::Cluster(nodes) => {
                Self::Resp(Resp::cluster(nodes, timeout).map_err(Error::failed)?)
            }
            Location::Upstash { url, token } => Self::Rest(Rest::new(url, token, timeout)?),
            _ => return Err(Error::failed("it is not Redis")),
        })
    }

    pub(super) fn is_metered(&self) -> bool {
        matches!(self, Self::Rest(_))
    }

    pub(super) async fn connect(&self) -> Result<(), Error> {
        match self {
            Self::Resp(resp) => resp.run(&[]).await.map(drop),
            // Each request is billed, and the first one connects.
            Self::Rest(_) => Ok(()),
        }
    }

    pub(super) fn disconnect(&self) {
        if let Self::Resp(resp) = self {
            resp.disconnect();
        }
    }

    pub(super) async fn run_one(&self, command: Command) -> Result<Reply, Error> {
        self.run(&[command]).await?.pop().ok_or_else(unexpected)
    }

    /// One round trip, and one reply for each command.
    pub(super) async fn run(&self, commands: &[Command]) -> Result<Vec<Reply>, Error> {
        let replies = match self {
            Self::Resp(resp) => resp.run(commands).await?,
            Self::Rest(rest) => rest.run(commands).await?,
        };
        if replies.len() == commands.len() {
            Ok(replies)
        } else {
            Err(unexpected())
        }
    }
}
