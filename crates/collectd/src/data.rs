//! A source's output as a snapshot's `data`: JSON stays JSON, and secrets stay out.
//!
//! JSON is handled token by token. Parsing it into a tree would round large numbers.

use std::borrow::Cow;

use serde::de::IgnoredAny;
use serde_json::Value;
use timewindow_cli::secrets;

/// One line of JSON: `output` itself if that is JSON, else its text as a string.
pub(crate) fn from_output(output: &[u8]) -> String {
    let text = String::from_utf8_lossy(output);
    let unmarked = text.trim_start_matches('\u{feff}');
    if serde_json::from_str::<IgnoredAny>(unmarked).is_ok() {
        let json: String = tokens(unmarked).map(redact_token).collect();
        // A secret that spans tokens cannot be masked within one.
        if let Cow::Borrowed(_) = secrets::redact(&json) {
            return json;
        }
    }
    quote(&secrets::redact(&text))
}

/// Valid JSON as indented lines.
pub(crate) fn indented(json: &str) -> impl Iterator<Item = String> {
    // Deeper levels share a line, so that the output stays in proportion to the input.
    const DEEPEST: usize = 20;
    let (mut tokens, mut depth) = (tokens(json).peekable(), 0_usize);
    std::iter::from_fn(move || {
        let mut line = "  ".repeat(depth);
        loop {
            let token = tokens.next()?;
            line.push_str(if token == ":" { ": " } else { token });
            let Some(&next) = tokens.peek() else {
                return Some(line);
            };
            let (opens, closes) = (matches!(token, "{" | "["), matches!(next, "}" | "]"));
            let inside = depth + usize::from(opens);
            depth = inside.saturating_sub(usize::from(closes));
            if (token == "," || opens != closes) && inside <= DEEPEST {
                return Some(line);
            }
        }
    })
}

/// The strings, other scalars and punctuation of valid JSON, without white space.
fn tokens(mut json: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        json = json.trim_ascii_start();
        let mut bytes = json.bytes();
        let mut escaped = false;
        let length = match bytes.next()? {
            b'{' | b'}' | b'[' | b']' | b',' | b':' => 1,
            b'"' => {
                2 + bytes.position(|byte| {
                    let ends = byte == b'"' && !escaped;
                    escaped = byte == b'\\' && !escaped;
                    ends
                })?
            }
            _ => json
                .find([',', '}', ']', ' ', '\t', '\r', '\n'])
                .unwrap_or(json.len()),
        };
        let (token, rest) = json.split_at(length);
        json = rest;
        Some(token)
    })
}

fn redact_token(token: &str) -> Cow<'_, str> {
    if token.len() < secrets::SHORTEST {
        return token.into();
    }
    // Escapes can spell a secret in many ways, so a string is judged by what it means.
    let decoded = token
        .contains('\\')
        .then(|| serde_json::from_str::<String>(token).ok())
        .flatten();
    match secrets::redact(decoded.as_deref().unwrap_or(token.trim_matches('"'))) {
        Cow::Owned(masked) => quote(&masked).into(),
        Cow::Borrowed(_) => token.into(),
    }
}

fn quote(text: &str) -> String {
    Value::from(text).to_string()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn json_stays_json_to_the_last_digit_and_all_else_is_text() {
        let cases: [(&[u8], &str); 8] = [
            (
                b"{\r\n  \"a b\": [1, true],\n\t\"c\": \"\\\\\" }\n",
                r#"{"a b":[1,true],"c":"\\"}"#,
            ),
            (
                b"[123456789012345678901234567890, 1.10]",
                "[123456789012345678901234567890,1.10]",
            ),
            (b"\xef\xbb\xbf{}", "{}"),
            (b"42\n", "42"),
            (b"007\n", r#""007\n""#),
            (b"{}\n{}\n", r#""{}\n{}\n""#),
            (b"", r#""""#),
            (b"caf\xe9", "\"caf\u{fffd}\""),
        ];
        for (output, data) in cases {
            assert_eq!(from_output(output), data);
        }
    }

    #[test]
    fn a_secret_is_masked_however_json_spells_it() {
        for secret in ["fish&chips-secret", "8675309111", r#"{"spans":"tokens"}"#] {
            secrets::register(secret);
        }
        for (output, data) in [
            ("key fish&chips-secret.", r#""key ***.""#),
            (
                r#"{"fish&chips-secret": "a fish\u0026chips-secret"}"#,
                r#"{"***":"a ***"}"#,
            ),
            ("[18675309111, 7]", r#"["1***",7]"#),
            (r#"[{"spans":"tokens"}]"#, r#""[***]""#),
        ] {
            assert_eq!(from_output(output.as_bytes()), data);
        }
    }

    fn values() -> impl Strategy<Value = Value> {
        let text = || {
            proptest::collection::vec(
                proptest::sample::select(&['"', '\\', ' ', '\n', ',', ']', 'é'][..]),
                0..5,
            )
            .prop_map(String::from_iter)
        };
        let scalar = prop_oneof![
            Just(Value::Null),
            any::<i32>().prop_map(Value::from),
            text().prop_map(Value::from)
        ];
        scalar.prop_recursive(4, 32, 4, move |inner| {
            prop_oneof![
                proptest::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
                proptest::collection::vec((text(), inner), 0..4).prop_map(Value::from_iter),
            ]
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn both_layouts_agree_with_serde_json(value in values()) {
            let (compact, pretty) = (value.to_string(), format!("{value:#}"));
            prop_assert_eq!(from_output(pretty.as_bytes()), compact.clone());
            prop_assert_eq!(Vec::from_iter(indented(&compact)).join("\n"), pretty);
        }
    }
}
