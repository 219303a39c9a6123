//! Filling a connection string's gaps from a service, and then from libpq's variables.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use crate::error::AddressError;
use crate::parameters::is_key;

/// Which of libpq's variables count.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Variables {
    /// Those that cannot lead to another server, database or role.
    Protective,
    All,
}

/// A parameter's value, and where it came from.
pub(crate) struct Given {
    pub value: String,
    /// Of the parameter or the variable, for errors.
    pub name: String,
    /// Where a relative path starts.
    pub folder: PathBuf,
}

/// libpq's parameters that protect a connection, and the variable behind each. To ignore one would
/// be to connect more weakly than `psql` does, so each is either honoured or refused.
const PROTECTIVE: [(&str, &str); 16] = [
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

/// Those that say where to connect, and as whom.
const DIRECTING: [(&str, &str); 11] = [
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("port", "PGPORT"),
    ("dbname", "PGDATABASE"),
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("options", "PGOPTIONS"),
    ("application_name", "PGAPPNAME"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
    ("load_balance_hosts", "PGLOADBALANCEHOSTS"),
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

/// The parameters from one place.
type Layer = BTreeMap<String, Given>;

/// The `written` parameters, whose relative paths start at `folder`, with their defaults.
pub(crate) fn complete(
    written: &[(String, String)],
    folder: &Path,
    counted: Variables,
    variable: impl Fn(&str) -> Option<String>,
) -> Result<Layer, AddressError> {
    let variable = |name: &str| variable(name).filter(|value| !value.is_empty());
    let from_variables = |names: &[(&str, &str)]| {
        let given = |&(key, name)| Some((key, variable(name)?, name));
        layer(names.iter().filter_map(given), Path::new(""))
    };
    let pairs = written.iter().rev();
    let mut given = layer(pairs.map(|(key, it)| (&**key, it.clone(), &**key)), folder);

    let mut ambient = Vec::new();
    if let Some(name) = given.remove("service") {
        fill(&mut given, service(&name.value, variable)?);
    } else if let (Variables::All, Some(name)) = (counted, variable("PGSERVICE")) {
        ambient.push(service(&name, variable)?);
    }
    if counted == Variables::All {
        ambient.push(from_variables(&DIRECTING));
    }
    for mut layer in ambient {
        // These describe another server. libpq would take its port, and send its password.
        let is_foreign = host(&layer).zip(host(&given)).is_some_and(|(a, b)| a != b);
        // An empty value in the string switches a variable off, unless that protects.
        let is_directing = |key: &str| DIRECTING.iter().any(|(it, _)| *it == key);
        let is_wanted = |key: &str| !is_foreign && written.iter().all(|(it, _)| it != key);
        layer.retain(|key, _| !is_directing(key) || is_wanted(key));
        fill(&mut given, layer);
    }
    fill(&mut given, from_variables(&PROTECTIVE));
    fill(&mut given, from_variables(&[("passfile", "PGPASSFILE")]));
    Ok(given)
}

/// A host's name, spelled the same for every way of saying "this machine".
pub(crate) fn canonical(host: &str) -> String {
    match host {
        "127.0.0.1" | "::1" => "localhost".to_owned(),
        _ if host.starts_with('/') => "localhost".to_owned(),
        _ => host.to_ascii_lowercase(),
    }
}

fn host(layer: &Layer) -> Option<String> {
    let given = layer.get("host").or(layer.get("hostaddr"))?;
    Some(Vec::from_iter(given.value.split(',').map(canonical)).join(","))
}

/// From keys, values and the names that errors call them by. The first of a key counts.
fn layer<'a>(
    given: impl Iterator<Item = (&'a str, String, impl Into<String>)>,
    folder: &Path,
) -> Layer {
    let mut layer = Layer::new();
    for (key, value, name) in given {
        let (key, value) = match key {
            "requiressl" if value.starts_with('1') => ("sslmode", "require".to_owned()),
            "requiressl" => continue,
            _ if value.is_empty() || IGNORED.split_whitespace().any(|it| it == key) => continue,
            _ => (key, value),
        };
        layer.entry(key.to_owned()).or_insert(Given {
            value,
            name: name.into(),
            folder: folder.to_owned(),
        });
    }
    layer
}

fn fill(given: &mut Layer, mut defaults: Layer) {
    defaults.append(given);
    *given = defaults;
}

/// The section of this name in the user's service file, or else in the system's.
fn service(name: &str, variable: impl Fn(&str) -> Option<String>) -> Result<Layer, AddressError> {
    let named = variable("PGSERVICEFILE").map(PathBuf::from);
    let usual = variable("HOME").map(|home| Path::new(&home).join(".pg_service.conf"));
    let folders = match variable("PGSYSCONFDIR") {
        Some(folder) => vec![folder],
        // Where Debian's and Red Hat's libpq look.
        None => (["/etc/postgresql-common", "/etc/sysconfig/pgsql"].map(String::from)).into(),
    };
    let system = folders
        .iter()
        .map(|it| Path::new(it).join("pg_service.conf"));
    let own = named.or(usual.filter(|path| path.exists()));
    for path in own.into_iter().chain(system.filter(|path| path.exists())) {
        let unusable = |cause: String| AddressError::ServiceFile(path.clone(), cause);
        let bytes = fs::read(&path).map_err(|error| unusable(error.to_string()))?;
        let (text, heading) = (String::from_utf8_lossy(&bytes), format!("[{name}]"));
        let mut lines = text
            .trim_start_matches('\u{feff}')
            .lines()
            .map(str::trim)
            .zip(1..);
        if !lines.any(|(line, _)| line.starts_with(&heading)) {
            continue;
        }
        let pairs = lines
            .take_while(|(line, _)| !line.starts_with('['))
            .filter(|(line, _)| !line.is_empty() && !line.starts_with('#'))
            .map(|(line, number)| match line.split_once('=') {
                Some((key, value)) if is_key(key) => {
                    let name = format!("{}:{number}: {key}", path.display());
                    Ok((key, value.to_owned(), name))
                }
                _ => Err(unusable(format!("line {number} is not key=value"))),
            });
        let pairs = pairs.collect::<Result<Vec<_>, _>>()?;
        return Ok(layer(pairs.into_iter(), Path::new("")));
    }
    Err(AddressError::NoService(name.to_owned()))
}
