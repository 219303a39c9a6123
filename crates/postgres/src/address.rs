//! What a connection string means, once libpq's variables have filled its gaps.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::{env, fmt};

use tokio_postgres::Config;
use tokio_postgres::config::{LoadBalanceHosts, TargetSessionAttrs};

use crate::defaults::{self, Given, Variables};
use crate::error::AddressError;
use crate::parameters;
use crate::passfile::Passfile;
use crate::tls::{Roots, SslMode, Tls};

/// Where a server is, and how far to trust it. Neither `Display` nor `Debug` shows the password.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    /// All but the hosts.
    config: Config,
    hosts: Vec<Host>,
    passfile: Option<PathBuf>,
    pub(crate) tls: Tls,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Host {
    /// Or a socket's folder.
    name: String,
    address: Option<IpAddr>,
    port: u16,
}

/// Where libpq looks if it is given no host.
const SOCKETS: &str = if cfg!(target_os = "linux") {
    "/var/run/postgresql"
} else {
    "/tmp"
};

impl Address {
    /// Reads a URL, or `key=value` pairs, which alone say where to connect and as whom: of libpq's
    /// variables, only those for TLS and for finding files count. Relative paths in `text` start at
    /// `folder`. Certificates and the password file are read later, for each connection.
    ///
    /// # Errors
    ///
    /// If `text` is malformed, or it, its service or a variable asks for what cannot be honoured.
    pub fn parse(text: &str, folder: &Path) -> Result<Self, AddressError> {
        Self::parse_with(text, folder, Variables::Protective, variable)
    }

    /// Like [`parse`](Self::parse), but `PGHOST`, `PGPASSWORD`, `PGSERVICE` and the rest fill its gaps.
    /// Unlike in libpq, those that are set beside one host are not used for another.
    ///
    /// # Errors
    ///
    /// As for [`parse`](Self::parse).
    pub fn parse_with_environment(text: &str, folder: &Path) -> Result<Self, AddressError> {
        Self::parse_with(text, folder, Variables::All, variable)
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

    /// Replaces the password, and the password file.
    #[must_use]
    pub fn with_password(mut self, password: &[u8]) -> Self {
        self.config.password(password);
        self
    }

    /// Each password that it would now send, to any of its hosts and for any database.
    pub fn passwords(&self) -> Vec<String> {
        let file = self.read_passfile();
        let listed = (self.hosts.iter()).flat_map(|host| self.listed_passwords(&file, host, true));
        let all = self.config.get_password().into_iter().chain(listed);
        all.map(|it| String::from_utf8_lossy(it).into()).collect()
    }

    /// Each host and port, spelled the same for every role and database, and for every way of
    /// saying "this machine".
    pub(crate) fn endpoints(&self) -> Vec<(String, u16)> {
        let mut endpoints = Vec::from_iter(self.hosts.iter().map(|host| {
            let name = host.address.map_or(host.name.clone(), |it| it.to_string());
            (defaults::canonical(&name), host.port)
        }));
        endpoints.sort();
        endpoints
    }

    /// One for each host, with that host's own password, in the order to try them.
    pub(crate) fn configs(&self) -> Vec<Config> {
        let (file, mut hosts) = (self.read_passfile(), Vec::from_iter(&self.hosts));
        if self.config.get_load_balance_hosts() == LoadBalanceHosts::Random {
            hosts.sort_by_cached_key(|_| RandomState::new().hash_one(0));
        }
        let config = |host: &Host| {
            let mut config = self.config.clone();
            config.host(&host.name).port(host.port);
            if let Some(address) = host.address {
                config.hostaddr(address);
            }
            if let Some(password) = self.listed_passwords(&file, host, false).first() {
                config.password(password);
            }
            config
        };
        hosts.into_iter().map(config).collect()
    }

    fn read_passfile(&self) -> Option<Passfile> {
        let path = self.passfile.as_deref();
        (path.filter(|_| self.config.get_password().is_none())).and_then(Passfile::read)
    }

    fn listed_passwords<'a>(
        &self,
        file: &'a Option<Passfile>,
        host: &Host,
        for_any_database: bool,
    ) -> Vec<&'a [u8]> {
        let Some(file) = file else { return Vec::new() };
        let user = self.user().map(str::to_owned);
        let user = user.unwrap_or_else(|| whoami::username().unwrap_or_default());
        let database = (!for_any_database).then(|| self.config.get_dbname().unwrap_or(&user));
        let name = if host.name == SOCKETS {
            "localhost"
        } else {
            &host.name
        };
        let port = host.port.to_string();
        file.matching([Some(name), Some(&port), database, Some(&user)])
            .collect()
    }

    fn parse_with(
        text: &str,
        folder: &Path,
        counted: Variables,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<Self, AddressError> {
        let written = parameters::parse(text)?;
        let in_home = |name| variable("HOME").map(|home| Path::new(&home).join(name));
        let mut given = Parameters(defaults::complete(&written, folder, counted, &variable)?);
        let mut tls = given.tls(in_home(".postgresql"))?;
        let passfile = given.path("passfile").or(in_home(".pgpass"));
        // An empty string is more likely a mistake than a wish for every default.
        let has_default = counted == Variables::All && !text.trim().is_empty();
        let hosts = given.hosts(has_default.then_some(SOCKETS));
        let config = given.config().map_err(|error| match error {
            AddressError::Parameter(key) if may_be_password(&key, &written) => {
                AddressError::AfterPassword
            }
            other => other,
        })?;
        let hosts = hosts?;
        if (hosts.iter()).all(|host| host.address.is_none() && host.name.starts_with('/')) {
            // As in libpq, a local socket needs no TLS.
            tls.mode = SslMode::Disable;
        }
        Ok(Self {
            config,
            hosts,
            passfile,
            tls,
        })
    }
}

fn variable(name: &str) -> Option<String> {
    match name {
        "HOME" => env::home_dir()?.into_os_string().into_string().ok(),
        _ => env::var(name).ok(),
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

/// The parameters that are not yet accounted for.
struct Parameters(BTreeMap<String, Given>);

impl Parameters {
    fn tls(&mut self, defaults: Option<PathBuf>) -> Result<Tls, AddressError> {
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
            defaults,
            identifies: identifies.unwrap_or(true),
            sni: sni.unwrap_or(true),
            minor_versions: oldest.unwrap_or(2)..=newest.unwrap_or(3),
        })
    }

    fn hosts(&mut self, default: Option<&str>) -> Result<Vec<Host>, AddressError> {
        let (names, addresses, ports) = (
            self.list::<String>("host"),
            self.list::<IpAddr>("hostaddr"),
            self.list::<u16>("port"),
        );
        let (names, addresses, ports) = (names?, addresses?, ports?);
        let count = names.len().max(addresses.len()).max(1);
        if [names.len(), addresses.len()]
            .iter()
            .any(|it| ![0, count].contains(it))
        {
            return Err(AddressError::Value("hostaddr".to_owned()));
        } else if ![0, 1, count].contains(&ports.len()) {
            return Err(AddressError::Value("port".to_owned()));
        }
        let host = |index: usize| {
            let address = addresses.get(index).copied().flatten();
            // The driver makes no TLS connection without a name.
            let name = (names.get(index).cloned().flatten())
                .or(address.map(|address| address.to_string()))
                .or(default.map(str::to_owned));
            let port = ports.get(index).or(ports.first()).copied().flatten();
            Ok(Host {
                name: name.ok_or(AddressError::NoHost)?,
                address,
                port: port.unwrap_or(5432),
            })
        };
        (0..count).map(host).collect()
    }

    /// The items between commas, of which an empty one is `None`.
    fn list<T: FromStr>(&mut self, key: &str) -> Result<Vec<Option<T>>, AddressError> {
        let Some(Given { value, name, .. }) = self.0.remove(key) else {
            return Ok(Vec::new());
        };
        let items = value.split(',');
        let items = items.map(|item| (!item.is_empty()).then(|| item.parse()).transpose());
        (items.collect::<Result<_, _>>()).map_err(|_| AddressError::Value(name))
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
