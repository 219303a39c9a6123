//! Where a command's state lives, as its users write that.

use std::path::Path;

use timewindow_http::keeps_secrets;
use url::Url;

use crate::Location;
use crate::postgres::{Address, AddressError};
use crate::private::STATE_FOLDER;

/// Why text names no [`Location`]. The text itself is left out: it may hold a password.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum LocationError {
    /// Empty, or of an unknown kind.
    #[error(
        "this is not a place for state; use a file path, `redis://…`, `rediss://…`, \
         `redis+cluster://…`, `postgres://…`, `upstash` or `none`"
    )]
    Unknown,
    /// A Redis URL that does not parse.
    #[error(
        "this is not a usable Redis URL; write `redis://[user:password@]host[:port][/database]`, \
         with `@`, `/`, `?` and `#` in the password percent-encoded"
    )]
    RedisUrl,
    /// A PostgreSQL URL that is not usable.
    #[error(transparent)]
    Postgres(#[from] AddressError),
    /// `upstash` without one of its variables.
    #[error("`upstash` needs the variable {0}; set it")]
    Unset(&'static str),
    /// An Upstash address that would not keep the token safe.
    #[error("{0} is not an https:// address; copy it from the database's REST settings")]
    UpstashUrl(&'static str),
}

impl Location {
    /// The default for a config file in `folder`.
    pub fn default_in(folder: &Path) -> Self {
        Self::File(folder.join(STATE_FOLDER).join("state.db"))
    }

    /// Reads a location as users write it. Relative paths start at `folder`; `variable` looks up
    /// the environment, for `upstash`.
    ///
    /// # Errors
    /// See [`LocationError`].
    pub fn parse(
        text: &str,
        folder: &Path,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<Self, LocationError> {
        let text = text.trim();
        let Some((scheme, rest)) = text.split_once("://") else {
            return match text.to_ascii_lowercase().as_str() {
                "none" => Ok(Self::None),
                "upstash" => upstash(variable),
                // As a file name, a mistyped server would silently give each host its own state.
                word if is_mistyped(word) => Err(LocationError::Unknown),
                _ => Ok(Self::File(folder.join(text))),
            };
        };
        match scheme.to_ascii_lowercase().as_str() {
            "redis" | "rediss" => redis_url(text).map(Self::Redis),
            "postgres" | "postgresql" => Ok(Self::Postgres(Address::parse(text, folder)?.into())),
            "redis+cluster" => cluster("redis", rest),
            "rediss+cluster" => cluster("rediss", rest),
            _ => Err(LocationError::Unknown),
        }
    }

    /// Whether the next tick may well not find what this one stores: there is no state, or it is a
    /// file that goes when its container does.
    pub fn is_throwaway(&self) -> bool {
        match self {
            Self::None => true,
            Self::File(path) => dies_with_its_container(path),
            _ => false,
        }
    }
}

fn is_mistyped(word: &str) -> bool {
    let host_and_port = word
        .rsplit_once(':')
        .is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    host_and_port
        || ["host=", "dbname=", "password="]
            .iter()
            .any(|key| word.contains(key))
        || [
            "",
            "redis",
            "valkey",
            "postgres",
            "postgresql",
            "false",
            "off",
            ":memory:",
        ]
        .contains(&word)
        || [
            "redis:",
            "rediss:",
            "redis+cluster:",
            "redis//",
            "postgres:",
            "postgresql:",
            "postgres//",
            "postgresql//",
            "$",
            "~",
        ]
        .iter()
        .any(|start| word.starts_with(start))
}

fn redis_url(text: &str) -> Result<Url, LocationError> {
    Url::parse(text)
        .ok()
        // A query or fragment here is the tail of an unescaped password.
        .filter(|url| !url[url::Position::AfterPath..].contains('@') && url.fragment().is_none())
        .filter(is_usable)
        .ok_or(LocationError::RedisUrl)
}

fn is_usable(url: &Url) -> bool {
    url.has_host() && redis::IntoConnectionInfo::into_connection_info(url.clone()).is_ok()
}

/// `[credentials@]host:port[,host:port…]`: the credentials apply to every node.
fn cluster(scheme: &str, rest: &str) -> Result<Location, LocationError> {
    let (credentials, hosts) = rest.split_at(rest.rfind('@').map_or(0, |at| at + 1));
    hosts
        .split(',')
        .map(|host| redis_url(&format!("{scheme}://{credentials}{}", host.trim())))
        .collect::<Result<_, _>>()
        .map(Location::Cluster)
}

fn upstash(variable: impl Fn(&str) -> Option<String>) -> Result<Location, LocationError> {
    const OWN: [&str; 2] = ["UPSTASH_REDIS_REST_URL", "UPSTASH_REDIS_REST_TOKEN"];
    const ON_VERCEL: [&str; 2] = ["KV_REST_API_URL", "KV_REST_API_TOKEN"];
    // Taken as a pair, so that one database's token never goes to another.
    let [url_name, token_name] = [OWN, ON_VERCEL]
        .into_iter()
        .find(|[url, _]| variable(url).is_some())
        .unwrap_or(OWN);
    let require = |name| variable(name).ok_or(LocationError::Unset(name));
    let url = Url::parse(&require(url_name)?)
        .ok()
        .filter(keeps_secrets)
        .ok_or(LocationError::UpstashUrl(url_name))?;
    Ok(Location::Upstash {
        url,
        token: require(token_name)?,
    })
}

/// Whether `path` lies on a container's own layer, or in its memory.
fn dies_with_its_container(path: &Path) -> bool {
    // As `statfs(2)` numbers the kinds of file system.
    const OVERLAY: i128 = 0x794c_7630;
    const TMPFS: i128 = 0x0102_1994;
    let kind = |path: &Path| Some(i128::from(rustix::fs::statfs(path).ok()?.f_type));
    let marks = ["/.dockerenv", "/run/.containerenv"].map(Path::new);
    let in_container = kind(Path::new("/")) == Some(OVERLAY) || marks.into_iter().any(Path::exists);
    let nearest = path.ancestors().chain([Path::new(".")]).find_map(kind);
    in_container && matches!(nearest, Some(OVERLAY | TMPFS))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str, variables: &[(&str, &str)]) -> Result<Location, LocationError> {
        Location::parse(text, Path::new("/etc/app"), |name| {
            let found = variables.iter().find(|(key, _)| *key == name);
            found.map(|(_, value)| (*value).to_owned())
        })
    }

    #[test]
    fn each_spelling_is_shown_without_its_password() {
        for (text, shown, secret) in [
            (" None ", "none", None),
            ("state.db", "/etc/app/state.db", None),
            ("./redis", "/etc/app/./redis", None),
            ("/var/lib/s.db", "/var/lib/s.db", None),
            (
                "redis://:hunter2@db:6380/3",
                "redis://db:6380/3",
                Some("hunter2"),
            ),
            (
                "PostgreSQL://me:p%40ss@db/shop",
                "postgres://db:5432/shop",
                Some("p@ss"),
            ),
            ("REDISS://me:p%40ss@db", "rediss://db", Some("p%40ss")),
            (
                "redis+cluster://:hunter2@a:1, b:2",
                "the cluster at a:1,b:2",
                Some("hunter2"),
            ),
        ] {
            let location = parse(text, &[]).unwrap();
            assert_eq!(
                (location.to_string().as_str(), location.secret()),
                (shown, secret)
            );
        }
    }

    #[test]
    fn only_state_that_goes_with_its_host_is_throwaway() {
        let is_throwaway = |text| parse(text, &[]).unwrap().is_throwaway();
        assert!(is_throwaway("none"));
        assert!(!is_throwaway("redis://db"));
        assert!(!is_throwaway("/proc/another/mount/state.db"));
    }

    #[test]
    fn a_mistyped_server_is_not_taken_for_a_file() {
        for text in [
            "",
            "redis",
            "redis:/db",
            "db:6379",
            "$REDIS_URL",
            "mysql://db/x",
            "postgres:/db",
            "host=db password=x",
        ] {
            assert_eq!(parse(text, &[]), Err(LocationError::Unknown), "{text}");
        }
        for text in [
            "redis://",
            "redis://db/x",
            "redis://:12#3@db",
            "redis://me:12?3@db",
        ] {
            assert_eq!(parse(text, &[]), Err(LocationError::RedisUrl), "{text}");
        }
    }

    #[test]
    fn upstash_takes_one_pair_of_variables_and_no_cleartext_address() {
        let own = |url| {
            [
                ("UPSTASH_REDIS_REST_URL", url),
                ("UPSTASH_REDIS_REST_TOKEN", "own"),
            ]
        };
        let vercel = [
            ("KV_REST_API_URL", "https://b.example"),
            ("KV_REST_API_TOKEN", "kv"),
        ];
        assert_eq!(
            parse("upstash", &own("https://a.example"))
                .unwrap()
                .secret(),
            Some("own")
        );
        assert_eq!(parse("upstash", &vercel).unwrap().secret(), Some("kv"));
        assert_eq!(
            parse("upstash", &[own("https://a.example")[0], vercel[1]]),
            Err(LocationError::Unset("UPSTASH_REDIS_REST_TOKEN"))
        );
        assert!(parse("upstash", &own("http://127.0.0.1:9")).is_ok());
        assert_eq!(
            parse("upstash", &own("http://a.example")),
            Err(LocationError::UpstashUrl("UPSTASH_REDIS_REST_URL"))
        );
    }
}
