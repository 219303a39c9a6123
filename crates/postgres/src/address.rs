//! What a connection string means, once libpq's variables have filled its gaps.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, fmt};

use tokio_postgres::Config;
use tokio_postgres::config::{Host, TargetSessionAttrs};

use crate::error::AddressError;
use crate::parameters;
use crate::tls::{Roots, SslMode, Tls};

/// Where a server is, and how far to trust it. Neither `Display` nor `Debug` shows the password.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    pub(crate) config: Config,
    pub(crate) tls: Tls,
}

/// libpq's parameters that protect a connection, and the variable behind each. To ignore one would
/// be to connect more weakly than `psql` does, so each is either honoured or refused.
const VARIABLES: [(&str, &str); 16] = [
    ("sslmode", "PGSSLMODE"),
    ("requiressl", "PGREQUIRESSL"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcrl", "PGSSLCRL"),
    ("sslcrldir", "PGSSLCRLDIR"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
    ("sslcertmode", "PGSSLCERTMODE"),
    ("sslsni", "PGSSLSNI"),
    ("sslnegotiation", "PGSSLNEGOTIATION"),
    ("ssl_min_protocol_version", "PGSSLMINPROTOCOLVERSION"),
    ("ssl_max_protocol_version", "PGSSLMAXPROTOCOLVERSION"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("gssencmode", "PGGSSENCMODE"),
    ("require_auth", "PGREQUIREAUTH"),
    ("requirepeer", "PGREQUIREPEER"),
];

/// What only steers another client: libpq itself (results are always UTF-8), then Prisma, pgx,
/// node-postgres, Supabase, JDBC, Doctrine and Rails.
const IGNORED: &str = "client_encoding sslcompression krbsrvname gsslib gssdelegation \
    schema pgbouncer connection_limit pool_timeout socket_timeout statement_cache_size \
    max_connection_lifetime max_idle_connection_lifetime \
    pool_max_conns pool_min_conns pool_max_conn_lifetime pool_max_conn_idle_time \
    pool_health_check_period default_query_exec_mode statement_cache_capacity \
    uselibpqcompat supa prepareThreshold serverVersion charset \
    pool encoding reconnect prepared_statements";

impl Address {
    /// Reads a URL, or `key=value` pairs, and the `PGSSL*` variables. Relative paths in `text` start
    /// at `folder`. Certificate files are read later, for each connection.
    ///
    /// # Errors
    ///
    /// If `text` is malformed, or it or a variable asks for what cannot be honoured.
    pub fn parse(text: &str, folder: &Path) -> Result<Self, AddressError> {
        let mut address = Self::parse_with(text, folder, |name| env::var(name).ok())?;
        address.tls.defaults = env::home_dir().map(|home| home.join(".postgresql"));
        Ok(address)
    }

    /// Sets the name that the server shows, unless the string gave one.
    #[must_use]
    pub fn or_application_name(mut self, name: &str) -> Self {
        if self.config.get_application_name().is_none() {
            self.config.application_name(name);
        }
        self
    }

    /// Passes over the hosts that take no writes.
    #[must_use]
    pub fn writable(mut self) -> Self {
        self.config
            .target_session_attrs(TargetSessionAttrs::ReadWrite);
        self
    }

    /// The same server and role, and another database.
    #[must_use]
    pub fn with_database(mut self, name: &str) -> Self {
        self.config.dbname(name);
        self
    }

    /// The role's name, if it is given.
    pub fn user(&self) -> Option<&str> {
        self.config.get_user()
    }

    /// The password, for a caller that must keep it out of its output.
    pub fn password(&self) -> Option<&str> {
        str::from_utf8(self.config.get_password()?).ok()
    }

    /// Each host and port, spelled the same for every role and database, and for every way of
    /// saying "this machine".
    pub(crate) fn endpoints(&self) -> Vec<(String, u16)> {
        let (addresses, ports) = (self.config.get_hostaddrs(), self.config.get_ports());
        let endpoint = |(index, host): (usize, &Host)| {
            let name = match (addresses.get(index), host) {
                (Some(address), _) => address.to_string(),
                (None, Host::Tcp(name)) => name.to_ascii_lowercase(),
                (None, Host::Unix(_)) => "localhost".to_owned(),
            };
            let name = match &*name {
                "127.0.0.1" | "::1" => "localhost".to_owned(),
                _ => name,
            };
            (name, *ports.get(index).or(ports.first()).unwrap_or(&5432))
        };
        let mut endpoints =
            Vec::from_iter(self.config.get_hosts().iter().enumerate().map(endpoint));
        endpoints.sort();
        endpoints
    }

    fn parse_with(
        text: &str,
        folder: &Path,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<Self, AddressError> {
        let written = parameters::parse(text)?;
        let mut given = BTreeMap::new();
        let mut give = |key: &str, value: String, name: &str, folder: &Path| {
            let (key, value) = match key {
                "requiressl" if value.starts_with('1') => ("sslmode", "require".to_owned()),
                "requiressl" => return,
                _ => (key, value),
            };
            let (name, folder) = (name.to_owned(), folder.to_owned());
            given.insert(
                key.to_owned(),
                Given {
                    value,
                    name,
                    folder,
                },
            );
        };
        // In reverse, so that PGSSLMODE replaces PGREQUIRESSL.
        for (key, name) in VARIABLES.into_iter().rev() {
            if let Some(value) = variable(name).filter(|value| !value.is_empty()) {
                give(key, value, name, Path::new(""));
            }
        }
        for (key, value) in &written {
            if !value.is_empty() && !IGNORED.split_whitespace().any(|ignored| ignored == key) {
                give(key, value.clone(), key, folder);
            }
        }

        let mut given = Parameters(given);
        let mut tls = given.tls()?;
        let mut config = given.config().map_err(|error| match error {
            AddressError::Parameter(key) if may_be_password(&key, &written) => {
                AddressError::AfterPassword
            }
            other => other,
        })?;
        if config.get_hosts().is_empty() {
            // The driver makes no TLS connection without a name.
            for address in config.get_hostaddrs().to_vec() {
                config.host(address.to_string());
            }
        }
        let is_socket = |host: &Host| matches!(host, Host::Unix(_));
        if config.get_hosts().is_empty() {
            return Err(AddressError::NoHost);
        } else if config.get_hostaddrs().is_empty() && config.get_hosts().iter().all(is_socket) {
            // As in libpq, a local socket needs no TLS.
            tls.mode = SslMode::Disable;
        }
        Ok(Self { config, tls })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let hosts = self
            .endpoints()
            .into_iter()
            .map(|(host, port)| format!("{host}:{port}"));
        let database = self.config.get_dbname().unwrap_or_default();
        write!(
            f,
            "postgres://{}/{database}",
            Vec::from_iter(hosts).join(",")
        )
    }
}

/// An unquoted space, `&` or `?` makes a parameter of the rest of a password.
fn may_be_password(key: &str, written: &[(String, String)]) -> bool {
    written.array_windows().any(|[(before, _), (this, value)]| {
        this == key && (before == "password" || value.contains('@'))
    })
}

/// A parameter's value, and where it came from.
struct Given {
    value: String,
    /// Of the parameter or the variable, for errors.
    name: String,
    /// Where a relative path starts.
    folder: PathBuf,
}

/// The parameters that are not yet accounted for.
struct Parameters(BTreeMap<String, Given>);

impl Parameters {
    fn tls(&mut self) -> Result<Tls, AddressError> {
        const VERSIONS: [(&str, u8); 4] =
            [("TLSv1", 0), ("TLSv1.1", 1), ("TLSv1.2", 2), ("TLSv1.3", 3)];
        let roots = match self.0.remove("sslrootcert") {
            Some(given) if given.value == "system" => Roots::System,
            Some(given) => Roots::File(given.folder.join(given.value)),
            None => Roots::Default,
        };
        let mode = match (self.choice("sslmode", &SslMode::NAMES)?, &roots) {
            (None | Some(SslMode::VerifyFull), Roots::System) => SslMode::VerifyFull,
            (Some(_), Roots::System) => return Err(AddressError::WeakMode),
            (mode, _) => mode.unwrap_or(SslMode::Prefer),
        };
        // Their other values ask for a protection that we cannot give.
        self.choice("gssencmode", &[("disable", ()), ("prefer", ())])?;
        self.choice("sslaccept", &[("accept_invalid_certs", ())])?;
        let identifies = self.choice("sslcertmode", &[("disable", false), ("allow", true)])?;
        let sni = self.choice("sslsni", &[("0", false), ("1", true)])?;
        let oldest = self.choice("ssl_min_protocol_version", &VERSIONS)?;
        let newest = self.choice("ssl_max_protocol_version", &VERSIONS[2..])?;
        Ok(Tls {
            mode,
            roots,
            revoked: self.path("sslcrl"),
            certificate: self.path("sslcert"),
            key: self.path("sslkey"),
            defaults: None,
            identifies: identifies.unwrap_or(true),
            sni: sni.unwrap_or(true),
            minor_versions: oldest.unwrap_or(2)..=newest.unwrap_or(3),
        })
    }

    /// Leaves the rest to the driver.
    fn config(mut self) -> Result<Config, AddressError> {
        for (libpq, driver) in [
            ("fallback_application_name", "application_name"),
            ("keepalives_count", "keepalives_retries"),
        ] {
            if let Some(given) = self.0.remove(libpq) {
                self.0.entry(driver.to_owned()).or_insert(given);
            }
        }
        let mut pairs = String::new();
        for (key, Given { value, name, .. }) in self.0 {
            let value = value.replace('\\', r"\\").replace('\'', r"\'");
            let pair = format!("{key}='{value}' ");
            // One at a time, to know which it refuses.
            if let Err(error) = pair.parse::<Config>() {
                let cause = std::error::Error::source(&error).map(ToString::to_string);
                return Err(match cause {
                    Some(cause) if cause.starts_with("unknown") => AddressError::Parameter(name),
                    _ => AddressError::Value(name),
                });
            }
            pairs += &pair;
        }
        pairs.parse().map_err(|_| AddressError::Syntax)
    }

    fn path(&mut self, key: &str) -> Option<PathBuf> {
        self.0
            .remove(key)
            .map(|given| given.folder.join(given.value))
    }

    fn choice<T: Copy>(
        &mut self,
        key: &str,
        choices: &[(&str, T)],
    ) -> Result<Option<T>, AddressError> {
        let choose = |given: Given| {
            let chosen = choices
                .iter()
                .find(|(name, _)| name.eq_ignore_ascii_case(&given.value));
            chosen
                .map(|(_, choice)| *choice)
                .ok_or(AddressError::Value(given.name))
        };
        self.0.remove(key).map(choose).transpose()
    }
}

#[cfg(test)]
mod tests;
