//! A source's output as a snapshot's `data`: JSON stays JSON, and secrets stay out.
//!
//! JSON is handled token by token. Parsing it into a tree would round large numbers. An output
//! is rewritten where it lies, since it may be most of the process's memory.

use std::borrow::Cow;

use serde::de::IgnoredAny;
use serde_json::Value;
use timewindow_diff::Json;
use timewindow_output::secrets::Mask;

/// One line of JSON: `output` itself if that is JSON, else its text as a string.
///
/// A source's secrets are taken out, with a warning that says so. JSON keeps its shape: only strings
/// change, and never a key.
pub(crate) fn from_output(output: String, mask: &Mask) -> (String, Option<&'static str>) {
    let json = output.trim_start_matches('\u{feff}');
    let is_json = serde_json::from_str::<IgnoredAny>(json).is_ok();
    let (marks, mut data) = (output.len() - json.len(), output.into_bytes());
    let (has_secret, mut was_masked) = (mask.is_in(&data), false);
    let mut masked = |text: &str| match mask.apply(text) {
        Cow::Owned(masked) => Some(masked).inspect(|_| was_masked = true),
        Cow::Borrowed(_) => None,
    };
    if is_json {
        data.drain(..marks);
        rewrite(&mut data, |rest| {
            let Some(length) = token_length(rest) else {
                return (
                    rest.len() - rest.trim_ascii_start().len(),
                    Some(String::new()),
                );
            };
            let (token, rest) = rest.split_at(length);
            // An escape can spell a secret in a way that only reading the string shows.
            let is_suspect = token.starts_with(b"\"")
                && (has_secret || (!mask.is_empty() && token.contains(&b'\\')))
                && !rest.trim_ascii_start().starts_with(b":");
            let replacement = is_suspect.then(|| masked(&unquote(token)?)).flatten();
            (length, replacement.as_deref().map(quote))
        });
    } else if has_secret {
        // No secret spans lines.
        rewrite(&mut data, |rest| {
            let line = rest
                .split_inclusive(|byte| *byte == b'\n')
                .next()
                .unwrap_or(rest);
            (line.len(), masked(&String::from_utf8_lossy(line)))
        });
    }
    let warning = if (has_secret || was_masked) && mask.is_in(&data) {
        Some("the data holds a secret in a key or a number, where masking would change its shape")
    } else {
        was_masked.then_some("a secret in the data was replaced by ***")
    };
    if !is_json {
        quote_in_place(&mut data);
    }
    let data = String::from_utf8(data).expect("whole characters were replaced");
    (data, warning)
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
        let (token, rest) = json.split_at(token_length(json.as_bytes())?);
        json = rest;
        Some(token)
    })
}

/// Of the token that valid JSON goes on with. `None` at white space, or at the end.
fn token_length(json: &[u8]) -> Option<usize> {
    let (mut bytes, mut escaped) = (json.iter(), false);
    match bytes.next().filter(|first| !first.is_ascii_whitespace())? {
        b'{' | b'}' | b'[' | b']' | b',' | b':' => Some(1),
        b'"' => {
            let inside = bytes.position(|&byte| {
                let ends = byte == b'"' && !escaped;
                escaped = byte == b'\\' && !escaped;
                ends
            });
            Some(2 + inside.unwrap_or(json.len() - 2))
        }
        _ => Some(
            1 + bytes
                .take_while(|byte| !b",}] \t\r\n".contains(byte))
                .count(),
        ),
    }
}

/// Goes through `bytes`. From what is left, `step` gives a length, and what replaces that stretch.
fn rewrite(bytes: &mut Vec<u8>, mut step: impl FnMut(&[u8]) -> (usize, Option<String>)) {
    let (mut written, mut read) = (0, 0);
    while read < bytes.len() {
        let (length, replacement) = step(&bytes[read..]);
        read += length;
        let Some(replacement) = replacement else {
            if written + length != read {
                bytes.copy_within(read - length..read, written);
            }
            written += length;
            continue;
        };
        if read < written + replacement.len() {
            // Generously, so that the rest is moved only a few times.
            let (end, room) = (bytes.len(), replacement.len() + bytes.len() / 16);
            bytes.resize(end + room, 0);
            bytes.copy_within(read..end, read + room);
            read += room;
        }
        bytes[written..][..replacement.len()].copy_from_slice(replacement.as_bytes());
        written += replacement.len();
    }
    bytes.truncate(written);
}

fn quote_in_place(text: &mut Vec<u8>) {
    const STRETCH: usize = 16 << 10;
    rewrite(text, |rest| {
        let whole_characters = rest[..rest.len().min(STRETCH)].utf8_chunks().next();
        let stretch = whole_characters.map_or("", |it| it.valid());
        let quoted = quote(stretch);
        (stretch.len(), Some(quoted[1..quoted.len() - 1].to_owned()))
    });
    text.insert(0, b'"');
    text.push(b'"');
}

fn unquote(token: &[u8]) -> Option<Cow<'_, str>> {
    serde_json::from_slice::<Json>(token).ok()?.string()
}

fn quote(text: &str) -> String {
    Value::from(text).to_string()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use timewindow_output::secrets::Secrets;

    use super::*;

    fn unmasked(output: &str) -> String {
        from_output(output.to_owned(), &Mask::default()).0
    }

    #[test]
    fn long_text_is_quoted_whole_however_much_it_grows() {
        for unit in ["é", "a€\n", "\0", "\"plain\" text, and more of it. "] {
            let text = unit.repeat(100_000 / unit.len());
            assert_eq!(unmasked(&text), quote(&text));
        }
    }

    #[test]
    fn json_stays_json_to_the_last_digit_and_all_else_is_text() {
        let cases: [(&str, &str); 7] = [
            (
                "{\r\n  \"a b\": [1, true],\n\t\"c\": \"\\\\\" }\n",
                r#"{"a b":[1,true],"c":"\\"}"#,
            ),
            (
                "[123456789012345678901234567890, 1.10]",
                "[123456789012345678901234567890,1.10]",
            ),
            ("\u{feff}{}", "{}"),
            ("42\n", "42"),
            ("007\n", r#""007\n""#),
            ("{}\n{}\n", r#""{}\n{}\n""#),
            ("", r#""""#),
        ];
        for (output, data) in cases {
            assert_eq!(unmasked(output), data);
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
            let (masked, warning) = from_output(output.into(), &Mask::new(&secrets, 8));
            assert_eq!((&*masked, warning.is_some()), (data, warns));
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
        #[test]
        fn both_layouts_agree_with_serde_json(value in values()) {
            let (compact, pretty) = (value.to_string(), format!("{value:#}"));
            prop_assert_eq!(unmasked(&pretty), compact.clone());
            prop_assert_eq!(Vec::from_iter(indented(&compact)).join("\n"), pretty);
        }
    }
}
