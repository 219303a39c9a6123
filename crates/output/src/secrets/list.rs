//! Listing what is secret in a URL, a header or a variable.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use url::Url;

use super::guess::{self, sounds_secret};
use super::{SHORTEST, SHORTEST_CREDENTIAL};

/// A list of secrets, to [register](super::register_all) or to make a [`Mask`](super::Mask) of. It has
/// no `Debug`.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Secrets {
    /// Line by line, so that a stream need never hold back a finished line.
    lines: BTreeSet<String>,
    declared: Arc<[String]>,
}

impl Secrets {
    /// A text this long is nowhere by chance.
    pub const UNMISTAKABLE: usize = 16;

    /// An empty list, to which the `declared` variables are secret whatever their names sound like.
    pub fn declaring(declared: &Arc<[String]>) -> Self {
        Self {
            lines: BTreeSet::new(),
            declared: Arc::clone(declared),
        }
    }

    /// Whether the variable `name` is declared or sounds secret.
    pub fn is_secret_variable(&self, name: &str) -> bool {
        self.declares(name) || guess::is_secret_variable(name)
    }

    /// Adds `secret`. One that everyone knows counts only inside a URL.
    pub fn add(&mut self, secret: &str) -> &mut Self {
        if guess::is_common_knowledge(secret) {
            return self.add_inside_urls(secret);
        }
        let lines = secret
            .lines()
            .map(str::trim)
            .filter(|line| !line.is_empty());
        self.lines.extend(lines.map(str::to_owned));
        // A key is often squeezed into one line of a `.env` file, and unfolded by its user.
        if secret.contains("-----\\n") {
            self.add(&secret.replace("\\n", "\n"));
        }
        self
    }

    /// Adds a part of a URL, such as its password: as written, and decoded.
    pub fn add_url_part(&mut self, part: &str) -> &mut Self {
        self.add(part)
            .add(&percent_decode_str(part).decode_utf8_lossy())
    }

    /// Adds `user`'s password. One that repeats the name counts only inside a URL: elsewhere that
    /// word is the user or its database, and the holes would give the password away.
    pub fn add_password(&mut self, user: &str, password: &str) -> &mut Self {
        if user == password {
            self.add_inside_urls(password)
        } else {
            self.add_url_part(password)
        }
    }

    /// Adds the credentials of each URL in `text`, even a malformed one, and the values of the
    /// parameters whose names sound secret, in a query or in a connection string.
    pub fn add_url(&mut self, text: &str) -> &mut Self {
        for address in text.split("://").skip(1) {
            self.add_credentials(address);
        }
        let query = text.split_once('?').map_or("", |(_, query)| query);
        let pairs = query
            .split(['&', '#'])
            .filter_map(|pair| pair.split_once('='));
        for (name, value) in pairs.chain(settings(text)) {
            if !name.contains(['/', '?']) && sounds_secret(name) {
                self.add_url_part(value.trim_matches(QUOTES));
            }
        }
        self
    }

    /// Adds the secrets of each [URL](Self::add_url) in a command's `words`, which may be a shell's.
    pub fn add_command(&mut self, words: &[String]) -> &mut Self {
        let words = words
            .iter()
            .flat_map(|word| word.split([' ', '\t', '\n', '"', '\'']));
        let urls = words.filter(|word| word.contains("://"));
        urls.map(|url| url.trim_end_matches([';', '&', '|', ')', '`']))
            .fold(self, Self::add_url)
    }

    /// Adds the value of a header whose name sounds secret, in the pieces that a server may echo.
    pub fn add_header(&mut self, name: &str, value: &str) -> &mut Self {
        if name.eq_ignore_ascii_case("cookie") {
            value.split(';').fold(self, Self::add)
        } else if sounds_secret(name) {
            self.add(value.split_once(' ').map_or(value, |(_scheme, rest)| rest))
        } else {
            self
        }
    }

    /// Adds what is secret in a variable: the credentials of its URLs; all of it, if its name says so;
    /// and for a secret `*_FILE`, what that file holds. A relative path starts at `folder`.
    pub fn add_variable(&mut self, name: &str, value: &str, folder: &Path) -> &mut Self {
        let (value, declared) = (value.trim(), self.declares(name));
        self.add_url(value);
        match name.to_ascii_uppercase().strip_suffix("FILE") {
            Some(about) if declared || self.is_secret_variable(about.trim_end_matches('_')) => {
                self.add(&small_file(&folder.join(value)).unwrap_or_default())
            }
            _ if declared || is_credential(name, value) => self.add(value),
            _ => self,
        }
    }

    /// Adds what is secret in each [variable](Self::add_variable) of this process.
    pub fn add_environment(&mut self, folder: &Path) -> &mut Self {
        std::env::vars_os().fold(self, |secrets, (name, value)| {
            secrets.add_variable(&name.to_string_lossy(), &value.to_string_lossy(), folder)
        })
    }

    /// Adds what looks secret in `text` that was typed in the wrong place: the secrets of a URL, the
    /// credentials of a header, and words that look like tokens.
    pub fn add_strays(&mut self, text: &str) -> &mut Self {
        for part in text.split(['"', '\'']) {
            self.add_url(part);
            if let Some((name, value)) = part.split_once(": ") {
                self.add_header(name, value);
            }
            self.add(part.strip_prefix("Bearer ").unwrap_or_default());
        }
        let words = text.split(|c: char| !c.is_ascii_alphanumeric() && !"+-/_".contains(c));
        // A slash is part of base64, but the rest of a path is worth showing.
        let words = words.flat_map(|word| word.split(move |c| c == '/' && word.starts_with('/')));
        words
            .filter(|word| guess::looks_random(word))
            .fold(self, Self::add)
    }

    pub(super) fn lines(&self) -> impl Iterator<Item = &str> {
        self.lines.iter().map(String::as_str)
    }

    fn declares(&self, name: &str) -> bool {
        self.declared.iter().any(|declared| declared == name)
    }

    fn add_inside_urls(&mut self, password: &str) -> &mut Self {
        self.add(&format!(":{password}@"))
    }

    /// `address` is what follows a URL's `://`.
    fn add_credentials(&mut self, address: &str) {
        let parse = |address| Url::parse(&format!("any://{address}"));
        // A password that was not escaped ends at the last `@`, wherever a parser would end it.
        let unescaped = |address| str::rsplit_once(address, '@')?.0.split_once(':');
        let Ok(url) = parse(address) else {
            return self.add_login(unescaped(address));
        };
        self.add_login(Some((url.username(), url.password().unwrap_or_default())));
        let word = address
            .split(char::is_whitespace)
            .next()
            .unwrap_or_default();
        if parse(word).is_ok_and(|url| has_stray_at(&url)) {
            self.add_login(unescaped(word).filter(|(user, _)| !user.contains(['/', '?', '#'])));
        }
    }

    fn add_login(&mut self, credentials: Option<(&str, &str)>) {
        match credentials {
            // A token that stands where the user does.
            Some((user, "")) if guess::looks_random(user) => self.add_url_part(user),
            None | Some((_, "")) => self,
            Some((user, password)) => {
                // As it is sent over HTTP, and so as a server echoes it.
                let basic = Vec::from_iter(percent_decode_str(&format!("{user}:{password}")));
                self.add_password(user, password)
                    .add(&BASE64_STANDARD.encode(basic))
            }
        };
    }
}

const QUOTES: [char; 2] = ['\'', '"'];

/// Whether `url` has an `@` after its host that is neither a parameter's nor a likely path's.
fn has_stray_at(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default();
    let is_host = host.contains('.') || host == "localhost";
    let [path, query] =
        [url.path(), url.query().unwrap_or_default()].map(|part| part.split_once('@'));
    path.is_some_and(|(before, _)| !is_host && !before.ends_with('/'))
        || query.is_some_and(|(before, _)| !before.contains('='))
        || url
            .fragment()
            .is_some_and(|fragment| fragment.contains('@'))
}

/// Each `name=value` or `name = value` of a connection string. A value that opens a quote comes both
/// up to its first gap and up to the closing quote.
fn settings(mut text: &str) -> impl Iterator<Item = (&str, &str)> {
    const GAPS: [char; 2] = [' ', ';'];
    let next = move || {
        let (before, mut after) = text.split_once('=')?;
        let name = before.trim_end().rsplit(GAPS).next()?;
        if before.ends_with(' ') {
            after = after.trim_start();
        }
        let quoted = |quote| Some(after.strip_prefix(quote)?.split_once(quote)?.0);
        let word;
        (word, text) = after.split_once(GAPS).unwrap_or((after, ""));
        let values = QUOTES
            .into_iter()
            .find_map(quoted)
            .into_iter()
            .chain([word]);
        Some(values.map(move |value| (name, value)))
    };
    std::iter::from_fn(next).flatten()
}

/// Whether all of a variable's `value` is secret, and neither a mere setting nor the path to a secret.
fn is_credential(name: &str, value: &str) -> bool {
    let shortest = if guess::names_a_password(name) {
        SHORTEST
    } else {
        SHORTEST_CREDENTIAL
    };
    (guess::is_secret_variable(name) || guess::is_master_key(name, value))
        && shortest <= value.len()
        && !(value.starts_with('/') && Path::new(value).exists())
}

/// Never a pipe or a device: reading one could hang, or take what was meant for the job.
fn small_file(path: &Path) -> Option<String> {
    const LARGEST: u64 = 64 << 10;
    let fits = |file: &fs::Metadata| file.is_file() && (1..=LARGEST).contains(&file.len());
    path.metadata().ok().filter(fits)?;
    Some(
        String::from_utf8_lossy(&fs::read(path).ok()?)
            .trim()
            .to_owned(),
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::secrets::Mask;

    #[test]
    fn a_variable_gives_up_only_what_is_secret_in_it() {
        for (name, value, shown) in [
            ("DB_PASSWORD", "tr0u", "***"),
            ("DB_PASSWORD", "tr0", "tr0"),
            ("LICENCE_KEY", "12345678", "***"),
            ("LICENCE_KEY", "1234567", "1234567"),
            ("MINE", "blue", "***"),
            ("PRIMARY_KEY", "customer_id", "customer_id"),
            (
                "COSMOS_PRIMARY_KEY",
                "C2y6yDjf5R0ob0N8A7Cgv30VRDJIWEHLM4QDU5DE2nQ9",
                "***",
            ),
            ("GOOGLE_APPLICATION_CREDENTIALS", "/dev/null", "/dev/null"),
            ("TOKEN_FILE", "/dev/zero", "/dev/zero"),
            ("NEXTAUTH_URL", "https://app.example", "https://app.example"),
            (
                "A",
                "amqp://u:first@a,amqp://u:second@b",
                "amqp://u:***@a,amqp://u:***@b",
            ),
            ("A", "postgres://u:pa/ss@db/app", "postgres://u:***@db/app"),
            ("A", "pg://u:84#Kq9z@db/x", "pg://u:***@db/x"),
            ("A", "pg://u:#Kq9z@db/x", "pg://u:***@db/x"),
            ("A", "pg://u:?Kq9z@db/x", "pg://u:***@db/x"),
            ("A", "pg://u:2024/Winter@db/x", "pg://u:***@db/x"),
            ("A", "pg://u:p@ss#w0rd@db/x", "pg://u:***@db/x"),
            ("A", "pg://u:abcd@db?user=a@b", "pg://u:***@db?user=a@b"),
            ("A", "http://npm:4873/@scope", "http://npm:4873/@scope"),
            ("A", "http://a.io:80/pkg@1", "http://a.io:80/pkg@1"),
            ("A", "http://web:80/ by a@b", "http://web:80/ by a@b"),
            ("A", "password='two words' a=b", "password='***' a=b"),
            ("A", "Id=a; Password = abcd;", "Id=a; Password = ***;"),
            ("A", "https://ghp1a2b3c4d@host/x", "https://***@host/x"),
            ("A", "ssh://deployer@host/x", "ssh://deployer@host/x"),
            (
                "A",
                "https://h/auth?page=1234&token=abcd",
                "https://h/auth?page=1234&token=***",
            ),
            (
                "A",
                "host=data password='abcd' user=shop",
                "host=data password='***' user=shop",
            ),
            ("A", "Server=data;Pwd=abcd;", "Server=data;Pwd=***;"),
        ] {
            let mut secrets = Secrets::declaring(&["MINE".to_owned()].into());
            let mask = Mask::new(secrets.add_variable(name, value, Path::new("")), SHORTEST);
            assert_eq!(mask.apply(value), shown, "{name}={value}");
        }
    }
}
