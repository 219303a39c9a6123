//! Connection strings, as libpq spells them.
//!
//! The driver reads both spellings, but refuses libpq's TLS parameters. They are taken out here, and
//! the rest is left to it.

use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::Host;

/// Where a server is, and how far to trust it.
#[derive(Clone, Debug)]
pub struct Address {
    pub(crate) config: Config,
    pub(crate) mode: SslMode,
    /// The authorities to trust, in place of the usual ones.
    pub(crate) root: Option<PathBuf>,
    /// Our own certificate and key.
    pub(crate) identity: Option<(PathBuf, PathBuf)>,
}

/// libpq's `sslmode`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SslMode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

/// Why a connection string is not usable. None quotes it: any piece could be part of a password.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// It is neither spelling.
    #[error(
        "`postgres` is not a connection string; write postgres://user:password@host/database \
         with `@`, `/` and `?` in the password percent-encoded, or host=… user=… dbname=…"
    )]
    Syntax,
    /// A value is not usable.
    #[error("`postgres` has an {0}; correct or remove it")]
    Value(String),
    /// A parameter is unknown.
    #[error("`postgres` has a parameter that is not supported; the manual lists those that are")]
    Parameter,
    /// It names no host.
    #[error("`postgres` names no host; add one, or a socket's folder as host=/var/run/postgresql")]
    NoHost,
    /// `sslmode` is unknown.
    #[error("`sslmode` is unknown; use disable, allow, prefer, require, verify-ca or verify-full")]
    Mode,
    /// There is no authority to verify with.
    #[error("sslmode=verify-ca needs your own authority; add sslrootcert=FILE, or use verify-full")]
    NoRoot,
    /// Public authorities prove nothing without the name.
    #[error("sslrootcert=system needs sslmode=verify-full; anyone can get a public certificate")]
    WeakMode,
    /// A certificate lacks its key, or the reverse.
    #[error("`sslcert` and `sslkey` go together; give both")]
    HalfIdentity,
}

const TLS_KEYS: [&str; 4] = ["sslmode", "sslrootcert", "sslcert", "sslkey"];

/// The values of [`TLS_KEYS`], in that order.
type TlsValues = [Option<String>; 4];

impl Address {
    /// Reads a URL, or `key=value` pairs. Relative paths start at `folder`.
    pub fn parse(text: &str, folder: &Path) -> Result<Self, Error> {
        let mut tls = TlsValues::default();
        let rest = match text.split_once("://") {
            Some((scheme, url))
                if ["postgres", "postgresql"].contains(&&*scheme.to_ascii_lowercase()) =>
            {
                without_tls_in_url(url, &mut tls)?
            }
            Some((scheme, _)) if !scheme.contains('=') => return Err(Error::Syntax),
            _ => without_tls_in_pairs(text, &mut tls)?,
        };
        let mut config: Config = rest.parse().map_err(|error| Error::from_driver(&error))?;
        if config.get_hosts().is_empty() {
            // The driver makes no TLS connection without a name.
            for address in config.get_hostaddrs().to_vec() {
                config.host(address.to_string());
            }
        }
        if config.get_application_name().is_none() {
            config.application_name("collectd");
        }

        let [mode, root, certificate, key] =
            tls.map(|value| value.filter(|value| !value.is_empty()));
        let mode = SslMode::resolve(mode.as_deref(), root.as_deref())?;
        let identity = match (certificate, key) {
            (Some(certificate), Some(key)) => Some((folder.join(certificate), folder.join(key))),
            (None, None) => None,
            _ => return Err(Error::HalfIdentity),
        };
        let mode = match config.get_hosts() {
            [] => return Err(Error::NoHost),
            // As in libpq, a local socket needs no TLS.
            hosts
                if config.get_hostaddrs().is_empty()
                    && hosts.iter().all(|host| matches!(host, Host::Unix(_))) =>
            {
                SslMode::Disable
            }
            _ => mode,
        };
        let root = root
            .filter(|root| root != "system")
            .map(|root| folder.join(root));
        Ok(Self {
            config,
            mode,
            root,
            identity,
        })
    }

    /// The role's name, if it is given.
    pub fn user(&self) -> Option<&str> {
        self.config.get_user()
    }

    /// The password, for a caller that must keep it out of its output.
    pub fn password(&self) -> Option<&str> {
        str::from_utf8(self.config.get_password()?).ok()
    }
}

impl SslMode {
    fn resolve(mode: Option<&str>, root: Option<&str>) -> Result<Self, Error> {
        let mode = match mode.map(str::to_ascii_lowercase).as_deref() {
            None if root == Some("system") => Self::VerifyFull,
            Some("disable") => Self::Disable,
            Some("allow") => Self::Allow,
            None | Some("prefer") => Self::Prefer,
            Some("require") => Self::Require,
            Some("verify-ca") => Self::VerifyCa,
            Some("verify-full") => Self::VerifyFull,
            Some(_) => return Err(Error::Mode),
        };
        match (mode, root) {
            (Self::VerifyFull, _) => Ok(mode),
            (_, Some("system")) => Err(Error::WeakMode),
            (Self::VerifyCa, None) => Err(Error::NoRoot),
            _ => Ok(mode),
        }
    }
}

impl Error {
    fn from_driver(error: &tokio_postgres::Error) -> Self {
        let cause = std::error::Error::source(error)
            .map(ToString::to_string)
            .unwrap_or_default();
        if cause.starts_with("invalid value for option") {
            // This text names only a key that the driver knows.
            Self::Value(cause)
        } else if cause.starts_with("unknown option") {
            Self::Parameter
        } else {
            Self::Syntax
        }
    }
}

/// `url` is what follows the scheme.
fn without_tls_in_url(url: &str, tls: &mut TlsValues) -> Result<String, Error> {
    let (front, query) = url.split_once('?').unwrap_or((url, ""));
    let (authority, path) = front.split_once('/').unwrap_or((front, ""));
    // A password with a bare `@` or `/` would be misread, and its tail shown or looked up as a host.
    if 1 < authority.matches('@').count() || path.contains('@') {
        return Err(Error::Syntax);
    }
    let mut kept = Vec::new();
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        let (key, value) = pair.split_once('=').ok_or(Error::Syntax)?;
        let decode = |text| percent_decode_str(text).decode_utf8_lossy();
        if !take_tls(&decode(key), &decode(value), tls) {
            // The driver takes the first `@` anywhere for the end of the credentials.
            kept.push(pair.replace('@', "%40"));
        }
    }
    Ok(format!("postgres://{front}?{}", kept.join("&")))
}

fn without_tls_in_pairs(text: &str, tls: &mut TlsValues) -> Result<String, Error> {
    let (mut rest, mut kept) = (text.trim_start(), String::new());
    while !rest.is_empty() {
        let (key, after) = rest.split_once('=').ok_or(Error::Syntax)?;
        let key = key.trim_end();
        if key.is_empty()
            || !key
                .bytes()
                .all(|byte| byte.is_ascii_alphabetic() || byte == b'_')
        {
            return Err(Error::Syntax);
        }
        let (value, after) = pair_value(after.trim_start()).ok_or(Error::Syntax)?;
        if !take_tls(key, &value, tls) && !value.is_empty() {
            kept += &format!(
                "{key}='{}' ",
                value.replace('\\', "\\\\").replace('\'', "\\'")
            );
        }
        rest = after.trim_start();
    }
    Ok(kept)
}

/// The value at the start of `text`, bare or in single quotes, and what follows it.
fn pair_value(text: &str) -> Option<(String, &str)> {
    let quoted = text.strip_prefix('\'');
    let (mut chars, mut value) = (quoted.unwrap_or(text).chars(), String::new());
    loop {
        match (chars.next(), quoted.is_some()) {
            (None, true) => return None,
            (None, false) | (Some('\''), true) => break,
            (Some(c), false) if c.is_whitespace() => break,
            (Some('\\'), _) => value.extend(chars.next()),
            (Some(c), _) => value.push(c),
        }
    }
    Some((value, chars.as_str()))
}

fn take_tls(key: &str, value: &str, tls: &mut TlsValues) -> bool {
    let index = TLS_KEYS.iter().position(|known| *known == key);
    index
        .map(|index| tls[index] = Some(value.to_owned()))
        .is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Address, Error> {
        Address::parse(text, Path::new("/etc/app"))
    }

    #[test]
    fn both_spellings_give_the_same_address() {
        for text in [
            "postgres://me:p%40ss%20%27w%5C@db:6432/app?sslmode=verify-ca&sslrootcert=my%20ca.pem&connect_timeout=3",
            "POSTGRESQL://db:6432/app?sslrootcert=my ca.pem&user=me&password=p@ss 'w\\&connect_timeout=3&sslmode=VERIFY-CA&",
            r"host=db port = 6432 dbname=app user=me password='p@ss \'w\\' sslmode=verify-ca
              sslrootcert=my\ ca.pem connect_timeout=3 options=''",
        ] {
            let address = parse(text).unwrap();
            let mut expected = Config::new();
            expected
                .host("db")
                .port(6432)
                .dbname("app")
                .user("me")
                .password(r"p@ss 'w\")
                .application_name("collectd");
            expected.connect_timeout(std::time::Duration::from_secs(3));
            assert_eq!(address.config, expected, "{text}");
            assert_eq!(
                (address.mode, address.root),
                (SslMode::VerifyCa, Some("/etc/app/my ca.pem".into()))
            );
        }
    }

    #[test]
    fn modes_follow_libpq() {
        for (text, mode) in [
            ("host=db", SslMode::Prefer),
            ("hostaddr=127.0.0.1 sslmode=require", SslMode::Require),
            ("host=db sslmode=disable sslmode=allow", SslMode::Allow),
            ("host=db sslrootcert=system", SslMode::VerifyFull),
            (
                "host=db password='x sslmode=disable' sslmode=verify-full",
                SslMode::VerifyFull,
            ),
            ("host=db password='x sslmode=disable'", SslMode::Prefer),
            (
                "postgres:///app?host=/run/postgresql&sslmode=require",
                SslMode::Disable,
            ),
            (
                "host=/run/postgresql hostaddr=127.0.0.1 sslmode=require",
                SslMode::Require,
            ),
        ] {
            assert_eq!(parse(text).unwrap().mode, mode, "{text}");
        }
    }

    #[test]
    fn a_refusal_names_its_cause_and_no_piece_of_the_password() {
        let port = Error::Value("invalid value for option `port`".into());
        for (text, error) in [
            ("db.example.com", Error::Syntax),
            ("mysql://me:hunter2@db/app", Error::Syntax),
            ("postgres://me:x@hunter2@db/app", Error::Syntax),
            ("postgres://me:12/hunter2@db/app", Error::Syntax),
            ("postgres://me:12?hunter2@db/app", Error::Syntax),
            ("host=db password='hunter2", Error::Syntax),
            ("host=db password=x hunter2", Error::Syntax),
            ("host=db password=x hunter=2", Error::Parameter),
            ("postgres://me:hunter2/app", port),
            ("postgres:///app", Error::NoHost),
            ("host=db sslmode=hunter2", Error::Mode),
            ("host=db sslmode=verify-ca", Error::NoRoot),
            (
                "host=db sslmode=require sslrootcert=system",
                Error::WeakMode,
            ),
            ("host=db sslcert=me.pem", Error::HalfIdentity),
        ] {
            assert_eq!(parse(text).unwrap_err(), error, "{text}");
            assert!(!error.to_string().contains("hunter"));
        }
    }
}
