//! The syntax of connection strings: a URL, or `key=value` pairs.
//!
//! The driver has a parser too, but it refuses libpq's TLS parameters, and adds `?host=` and `?port=`
//! to those of the URL, where libpq replaces them.

use percent_encoding::percent_decode_str;

use crate::error::AddressError;

/// The parameters in the order written. A later one replaces an earlier one of its name.
pub(crate) fn parse(text: &str) -> Result<Vec<(String, String)>, AddressError> {
    let text = text.trim_start();
    match text.split_once("://") {
        Some((scheme, url))
            if ["postgres", "postgresql"].contains(&&*scheme.to_ascii_lowercase()) =>
        {
            from_url(url)
        }
        _ => from_pairs(text),
    }
    .filter(|parameters| parameters.iter().all(|(key, _)| is_key(key)))
    .ok_or(AddressError::Syntax)
}

pub(crate) fn is_key(key: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "_-.".contains(c);
    (1..64).contains(&key.len()) && key.chars().all(is_allowed)
}

/// `url` is what follows the scheme.
fn from_url(url: &str) -> Option<Vec<(String, String)>> {
    let is_past_the_host = |text: &str| {
        let query = text.split_once('?').map_or("", |(_, query)| query);
        text.contains('/') || query.contains('=')
    };
    let (credentials, rest) = url
        .split_once('@')
        .filter(|(before, _)| !is_past_the_host(before))
        .unwrap_or(("", url));
    let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
    let (front, query) = rest.split_once('?').unwrap_or((rest, ""));
    // A password with a bare `@` or `/` would be misread, and its tail shown or looked up as a host.
    if front.contains('@') {
        return None;
    }
    let (servers, database) = front.split_once('/').unwrap_or((front, ""));
    let (hosts, ports): (Vec<_>, Vec<_>) = servers
        .split(',')
        .map(host_and_port)
        .collect::<Option<_>>()?;
    let (hosts, ports) = (hosts.join(","), ports.join(","));

    let parts = [
        ("user", user),
        ("password", password),
        ("host", &hosts),
        ("port", &ports),
        ("dbname", database),
    ];
    let parts = parts.into_iter().filter(|(_, value)| !value.is_empty());
    let pairs = query.split('&').filter(|pair| !pair.is_empty());
    let decode = |text| Some(percent_decode_str(text).decode_utf8().ok()?.into_owned());
    parts
        .map(Some)
        .chain(pairs.map(|pair| pair.split_once('=')))
        .map(|pair| match pair? {
            // JDBC's spelling, which libpq takes too.
            ("ssl", "true") => Some(("sslmode".to_owned(), "require".to_owned())),
            (key, value) => decode(key).zip(decode(value)),
        })
        .collect()
}

fn host_and_port(server: &str) -> Option<(&str, &str)> {
    match server.strip_prefix('[') {
        Some(ipv6) => ipv6
            .split_once("]:")
            .or(ipv6.strip_suffix(']').zip(Some(""))),
        None => server.split_once(':').or(Some((server, ""))),
    }
}

fn from_pairs(mut text: &str) -> Option<Vec<(String, String)>> {
    let mut parameters = Vec::new();
    while !text.is_empty() {
        let (key, after) = text.split_once('=')?;
        let (value, after) = pair_value(after.trim_start())?;
        parameters.push((key.trim_end().to_owned(), value));
        text = after.trim_start();
    }
    Some(parameters)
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
