//! Where state lives.

#[cfg(feature = "cli")]
pub(crate) mod spelling;

use std::fmt;
use std::path::PathBuf;

use url::Url;

/// Where state lives. Neither `Display` nor `Debug` shows a password.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Location {
    /// Nowhere: nothing is remembered, and every lease is won.
    None,
    /// A SQLite file.
    File(PathBuf),
    /// One Redis or Valkey server, as a `redis://` or `rediss://` URL.
    Redis(Url),
    /// A Redis Cluster, by the URLs of the nodes to ask first.
    Cluster(Vec<Url>),
    /// Upstash's REST API.
    Upstash {
        /// The database's address.
        url: Url,
        /// Its bearer token.
        token: String,
    },
    /// A PostgreSQL database.
    #[cfg(feature = "postgres")]
    Postgres(Box<crate::postgres::Address>),
}

impl Location {
    /// Whether this is Redis in some form, where other programs can publish keys.
    pub fn is_redis(&self) -> bool {
        matches!(
            self,
            Self::Redis(_) | Self::Cluster(_) | Self::Upstash { .. }
        )
    }

    /// Whether this is a server, which other hosts can reach.
    pub fn is_shared(&self) -> bool {
        !matches!(self, Self::None | Self::File(_))
    }

    /// The password or token, for the caller to keep out of its output.
    pub fn secret(&self) -> Option<&str> {
        match self {
            Self::None | Self::File(_) => None,
            Self::Redis(url) => url.password(),
            Self::Cluster(nodes) => nodes.first()?.password(),
            Self::Upstash { token, .. } => Some(token),
            #[cfg(feature = "postgres")]
            Self::Postgres(address) => address.password(),
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let address =
            |url: &Url| url[url::Position::BeforeHost..url::Position::AfterPort].to_owned();
        match self {
            Self::None => f.write_str("none"),
            Self::File(path) => path.display().fmt(f),
            Self::Redis(url) => write!(f, "{}://{}{}", url.scheme(), address(url), url.path()),
            Self::Cluster(nodes) => {
                let nodes: Vec<_> = nodes.iter().map(address).collect();
                write!(f, "the cluster at {}", nodes.join(","))
            }
            Self::Upstash { url, .. } => write!(f, "upstash at {}", address(url)),
            #[cfg(feature = "postgres")]
            Self::Postgres(address) => address.fmt(f),
        }
    }
}

impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Location({self})")
    }
}
