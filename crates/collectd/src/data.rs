//! A source's output as a snapshot's `data`: JSON stays JSON, and secrets stay out.
//!
//! JSON is handled token by token. Parsing it into a tree would round large numbers.

use std::borrow::Cow;

use serde::de::IgnoredAny;
use serde_json::Value;
use timewindow_output::secrets::Mask;

/// One line of JSON: `output` itself if that is JSON, else its text as a string.
pub(crate) fn from_output(output: &[u8]) -> String {
    let text = String::from_utf8_lossy(output);
    as_json(&text).map_or_else(|| quote(&text), |json| tokens(json).collect())
}

/// Takes a source's secrets out of its `output`, and returns the warning that says so. JSON keeps
/// its shape: only strings change, and never a key.
pub(crate) fn mask(output: &mut Vec<u8>, mask: &Mask) -> Option<&'static str> {
    // An escape can spell a secret in a way that only reading the string shows.
    if mask.is_empty() || !(mask.is_in(output) || output.contains(&b'\\')) {
        return None;
    }
    let text = String::from_utf8_lossy(output);
    let masked = as_json(&text).map_or_else(|| mask.apply(&text), |json| mask_json(json, mask));
    let mut warning = None;
    if let Cow::Owned(masked) = masked {
        *output = masked.into_bytes();
        warning = Some("a secret in the data was replaced by ***");
    }
    let remains =
        "the data holds a secret in a key or a number, where masking would change its shape";
    mask.is_in(output).then_some(remains).or(warning)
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

fn as_json(text: &str) -> Option<&str> {
    Some(text.trim_start_matches('\u{feff}'))
        .filter(|json| serde_json::from_str::<IgnoredAny>(json).is_ok())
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

/// Borrowed if no string had a secret.
fn mask_json<'a>(json: &'a str, mask: &Mask) -> Cow<'a, str> {
    let (mut masked, mut changed) = (String::new(), false);
    let mut tokens = tokens(json).peekable();
    while let Some(token) = tokens.next() {
        let is_text = token.starts_with('"') && tokens.peek() != Some(&":");
        let replacement = is_text.then(|| mask_string(token, mask)).flatten();
        masked.push_str(replacement.as_deref().unwrap_or(token));
        changed |= replacement.is_some();
    }
    if changed { masked.into() } else { json.into() }
}

fn mask_string(token: &str, mask: &Mask) -> Option<String> {
    // Half a surrogate pair has no meaning, so such a string is judged as it is written.
    let decoded = serde_json::from_str::<String>(token);
    match mask.apply(decoded.as_deref().unwrap_or(token.trim_matches('"'))) {
        Cow::Owned(masked) => Some(quote(&masked)),
        Cow::Borrowed(_) => None,
    }
}

fn quote(text: &str) -> String {
    Value::from(text).to_string()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use timewindow_output::secrets::Secrets;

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
    fn a_secret_is_masked_however_json_spells_it_and_the_shape_stays() {
        let mut secrets = Secrets::default();
        secrets
            .add("fish&chips")
            .add("8675309111")
            .add(r#"{"a":"b"}"#);
        for (output, data, warns) in [
            ("key fish&chips.", r#""key ***.""#, true),
            (r#"{"a": "a fish\u0026chips"}"#, r#"{"a":"a ***"}"#, true),
            (
                r#"{"fish&chips": "fish&chips"}"#,
                r#"{"fish&chips":"***"}"#,
                true,
            ),
            ("[18675309111, 7]", "[18675309111,7]", true),
            (r#"[{"a":"b"}]"#, r#"[{"a":"b"}]"#, true),
            (r#"["fish\u0026peas"]"#, r#"["fish\u0026peas"]"#, false),
        ] {
            let mut output = output.as_bytes().to_vec();
            let warning = mask(&mut output, &Mask::new(&secrets, 8));
            assert_eq!((&*from_output(&output), warning.is_some()), (data, warns));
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
