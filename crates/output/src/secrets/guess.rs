//! Telling a secret from a setting. Masking a setting would punch holes in logs and data.

/// Whether a header or parameter of this name holds a secret.
pub fn sounds_secret(name: &str) -> bool {
    const ANYWHERE: [&str; 14] = [
        "authcode",
        "authent",
        "authoris",
        "authoriz",
        "cookie",
        "credential",
        "passcode",
        "passphrase",
        "passw",
        "pwd",
        "secret",
        "signature",
        "signing",
        "token",
    ];
    /// These also begin `author`, `keyword`, `passenger` and `signal`.
    const AT_A_WORDS_END: [&str; 3] = ["auth", "pass", "sig"];
    /// The kinds of key that open nothing.
    const PLAIN_KEYS: &str = "business cache cluster column composite cursor dedup dedupe dist field \
        filter foreign group grouping hash hot id idempotency index issue item join lock lookup map merge \
        message meta mon natural object order ordering partition primary project pub public publishable \
        range record row shard sharding sort sorting surrogate tag translation unique";
    let words = words(name);
    let is_secret =
        |(at, word): (usize, &String)| match word.trim_end_matches('s').strip_suffix("key") {
            Some("") if 0 < at && lists(PLAIN_KEYS, &words[at - 1]) => false,
            Some(kind) => !lists(PLAIN_KEYS, kind),
            None => {
                ANYWHERE.iter().any(|part| word.contains(part))
                    || AT_A_WORDS_END.iter().any(|end| word.ends_with(end))
            }
        };
    let is_address =
        ends_in(&words, "endpoint uri url") && !words.iter().any(|word| word == "secret");
    words.iter().enumerate().any(is_secret) && !is_address && !ends_in(&words, SETTINGS)
}

/// Like [`sounds_secret`], for a variable. An address that is all it takes to get in is a secret too.
pub(super) fn is_secret_variable(name: &str) -> bool {
    let words = words(name);
    let is_address = ends_in(&words, "dsn") || words.concat().contains("webhook");
    (is_address && !ends_in(&words, SETTINGS))
        || (sounds_secret(name) && !lists("PWD OLDPWD", name))
}

/// Whether `name` leaves no doubt, so that even a short value is no mere setting.
pub(super) fn names_a_password(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let mut ends = "_pass passphrase passwd password pwd secret token".split(' ');
    ends.any(|end| name.ends_with(end))
}

/// Whether a `PRIMARY_KEY` or `HASH_KEY` is an account's, and not the name of a column.
pub(super) fn is_master_key(name: &str, value: &str) -> bool {
    (name.ends_with("PRIMARY_KEY") || name.ends_with("HASH_KEY")) && looks_random(value)
}

/// Whether `word` mixes digits and letters, or small and capital ones, as no name does.
pub(super) fn looks_random(word: &str) -> bool {
    let is_uuid = 32 <= word.len() && word.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
    is_uuid
        || word.split(|c: char| !c.is_ascii_alphanumeric()).any(|run| {
            let changes = |is: fn(&u8) -> bool| {
                run.as_bytes()
                    .array_windows()
                    .filter(|[a, b]| is(a) != is(b))
                    .count()
            };
            let letters = run.bytes().filter(u8::is_ascii_alphabetic).count();
            let digit_changes = changes(u8::is_ascii_digit);
            (8 <= run.len() && 3 <= digit_changes)
                || (12 <= run.len() && 3 <= letters && 1 <= digit_changes)
                || (12 <= run.len() && run.len() <= 2 * changes(u8::is_ascii_uppercase))
        })
}

/// Whether `value` is a factory password or a word of JSON. Everyone knows it, and data is full of it.
pub(super) fn is_common_knowledge(value: &str) -> bool {
    [
        "admin", "default", "false", "guest", "null", "postgres", "redis", "root", "true",
    ]
    .contains(&value)
}

/// A name that ends in one of these says something about a secret, and does not hold one.
const SETTINGS: &str = "algorithm audience backend column count dir directory disabled domain email \
    enabled expiration expiry field file format host issuer length lifetime limit method mode model name \
    path port prefix provider region required scheme scope scopes seconds size sock timeout ttl type \
    user username version";

/// The words of `snake_case`, `kebab-case` or `camelCase`, in lower case.
fn words(name: &str) -> Vec<String> {
    let joined = |a: &u8, b: &u8| {
        a.is_ascii_alphabetic()
            && b.is_ascii_alphabetic()
            && !(a.is_ascii_lowercase() && b.is_ascii_uppercase())
    };
    let words = name
        .as_bytes()
        .chunk_by(joined)
        .filter(|word| word[0].is_ascii_alphabetic());
    words
        .map(|word| String::from_utf8_lossy(word).to_ascii_lowercase())
        .collect()
}

fn ends_in(words: &[String], list: &str) -> bool {
    words.last().is_some_and(|last| lists(list, last))
}

fn lists(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_judged_by_its_words_however_they_are_joined() {
        let secret =
            "Authorization OAUTH apikey API_KEYS keyId X-Amz-Signature PGPASSWORD db_pass2";
        for name in secret.split(' ') {
            assert!(sounds_secret(name), "{name}");
        }
        for name in ["", "GIT_AUTHOR", "keyword", "Passenger", "design"] {
            assert!(!sounds_secret(name), "{name}");
        }
    }

    #[test]
    fn a_variable_that_only_mentions_a_secret_or_a_key_is_a_setting() {
        let secret = "KEY STRIPE_KEY PAGERDUTY_ROUTING_KEY SECRET_KEY_BASE SENTRY_DSN SLACK_WEBHOOK_URL \
            MYSQL_PWD VAULT_SECRET_ID SECRET_URL CACHE_KEY_SECRET AUTH_HEADER S3_KEY";
        for name in secret.split(' ') {
            assert!(is_secret_variable(name), "{name}");
        }
        let plain = "SORT_KEY sortKey SORTKEY PARTITION_KEYS CACHE_KEY STRIPE_PUBLISHABLE_KEY PWD OLDPWD \
            SSH_AUTH_SOCK TOKEN_URL SECRET_NAME KEY_PREFIX WEBHOOK_ENABLED PASSWORD_FILE AUTH_USER";
        for name in plain.split(' ') {
            assert!(!is_secret_variable(name), "{name}");
        }
    }

    #[test]
    fn a_token_looks_random_and_a_name_does_not() {
        for word in [
            "sk_live_abcd1234efgh",
            "s3cr3tpw",
            "550e8400-e29b-41d4-a716-446655440000",
            "xKqPzRvTmWnB",
        ] {
            assert!(looks_random(word), "{word}");
        }
        for word in [
            "backup2027",
            "/api/v2/sendDailyDigest",
            "99999999999999d",
            "1h30m",
        ] {
            assert!(!looks_random(word), "{word}");
        }
    }
}
