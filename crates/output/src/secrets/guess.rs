//! Telling a secret from a setting. Masking a setting would punch holes in stored data.

/// Whether a variable, header or parameter of this name holds a secret.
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
    const AT_A_WORDS_END: [&str; 5] = ["auth", "key", "keys", "pass", "sig"];
    let lower = name.to_ascii_lowercase();
    let ends_a_word = |end: usize| match name.as_bytes()[end - 1..] {
        [last, next, ..] => {
            !next.is_ascii_alphabetic() || last.is_ascii_lowercase() != next.is_ascii_lowercase()
        }
        _ => true,
    };
    ANYWHERE.iter().any(|word| lower.contains(word))
        || AT_A_WORDS_END
            .iter()
            .flat_map(|word| lower.match_indices(word))
            .any(|(at, word)| ends_a_word(at + word.len()))
}

/// Whether `value` is a factory password or a word of JSON. Everyone knows it, and data is full of it.
pub(super) fn is_common_knowledge(value: &str) -> bool {
    [
        "admin", "default", "false", "guest", "null", "postgres", "redis", "root", "true",
    ]
    .contains(&value)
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
}
