//! Making text from outside harmless in terminals, workflow logs and Markdown.

use std::borrow::Cow;

use crate::secrets::{self, Redactor};

/// `text` as one line that neither a terminal nor a workflow runner will obey. Control characters
/// other than tab are spelled out. Applying it twice changes nothing more.
pub fn inert(text: &str) -> Cow<'_, str> {
    let line = defuse(text, false);
    // A runner obeys `::name::` at the start of a line, after any white space.
    match line.trim_start().strip_prefix("::") {
        Some(rest) => format!("{}\\::{rest}", &line[..line.len() - rest.len() - 2]).into(),
        None => line,
    }
}

/// Like [`inert`] for many lines at once: line feeds stay, and CRLF becomes LF. The caller must
/// start each line with a prefix of its own.
pub fn inert_lines(lines: &[u8]) -> Cow<'_, [u8]> {
    if is_plain(lines, true) {
        return Cow::Borrowed(lines);
    }
    Cow::Owned(
        defuse(&String::from_utf8_lossy(lines), true)
            .into_owned()
            .into_bytes(),
    )
}

/// Like [`inert_lines`] for lines that get no prefix, in the spelling of [`inert_json`]. A leading
/// `::` may be an address, so it stays unless the lines go to a `workflow`'s log.
pub(crate) fn inert_raw_lines(lines: &[u8], workflow: bool) -> Cow<'_, [u8]> {
    if is_plain(lines, true) && !workflow {
        return Cow::Borrowed(lines);
    }
    let text = String::from_utf8_lossy(lines);
    let mut safe = String::with_capacity(text.len());
    for line in inert_json(text.into_owned()).lines() {
        safe += &if workflow { inert(line) } else { line.into() };
        safe.push('\n');
    }
    Cow::Owned(safe.into_bytes())
}

/// `text` without secrets, as one [`inert`] line.
pub fn clean(text: &str) -> Cow<'_, str> {
    match secrets::redact(text) {
        Cow::Borrowed(text) => inert(text),
        Cow::Owned(text) => inert(&text).into_owned().into(),
    }
}

/// `body` as text with no secret in it. If it was `cut_short`, an end that may begin one is left out.
pub fn masked(body: &[u8], cut_short: bool) -> String {
    let mut redactor = Redactor::default();
    let mut redacted = redactor.push(body).into_owned();
    if !cut_short {
        redacted.extend(redactor.finish());
    }
    String::from_utf8_lossy(&redacted).into_owned()
}

/// The start of a body, as one [`clean`] line of at most `limit` characters. If the body was
/// `cut_short`, its end is left out, since that could be half a secret.
pub fn excerpt(body: &[u8], cut_short: bool, limit: usize) -> String {
    let text = masked(body, cut_short);
    let folded = text
        .split_whitespace()
        .take(limit.saturating_add(1))
        .collect::<Vec<_>>()
        .join(" ");
    let line = clean(&folded);
    if cut_short || line.chars().nth(limit).is_some() {
        line.chars()
            .take(limit.saturating_sub(1))
            .chain(['…'])
            .collect()
    } else {
        line.into_owned()
    }
}

/// `count` and `noun`, in the plural unless there is one: `3 routes`.
pub fn counted(count: impl TryInto<u64> + std::fmt::Display + Copy, noun: &str) -> String {
    let ending = if count.try_into().is_ok_and(|count| count == 1) {
        ""
    } else {
        "s"
    };
    format!("{count} {noun}{ending}")
}

/// The one of `known` that `typed` was most likely meant to be, if any is close.
pub fn closest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.trim().to_lowercase();
    let scored = known
        .into_iter()
        .map(|word| (strsim::jaro_winkler(&typed, &word.to_lowercase()), word));
    scored
        .filter(|(score, _)| 0.8 < *score)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, word)| word)
}

/// `text` as literal Markdown, fit for a table cell.
pub(crate) fn markdown(text: &str) -> String {
    let line = clean(text);
    let escaped = line.chars().flat_map(|c| {
        c.is_ascii_punctuation()
            .then_some('\\')
            .into_iter()
            .chain([c])
    });
    escaped.collect()
}

/// Serialized JSON with the same meaning, and nothing in it for a terminal or runner to obey.
pub fn inert_json(json: String) -> String {
    if is_plain(json.as_bytes(), true) {
        return json;
    }
    let mut safe = String::with_capacity(json.len());
    for c in json.chars() {
        if (c != '\n' && is_active(c)) || (c == '[' && safe.ends_with("##")) {
            safe.push_str(&format!("\\u{:04x}", u32::from(c)));
        } else {
            safe.push(c);
        }
    }
    safe
}

fn defuse(text: &str, keep_lines: bool) -> Cow<'_, str> {
    if is_plain(text.as_bytes(), keep_lines) {
        return Cow::Borrowed(text);
    }
    let mut safe = String::with_capacity(text.len() + text.len() / 4);
    let mut copied = 0;
    // Each of these bytes starts a character, and no other character can need a change.
    let suspects = text
        .bytes()
        .enumerate()
        .filter(|(_, byte)| matches!(byte, ..b' ' | b'[' | 0x7f | 0xc2 | 0xe2));
    for (at, _) in suspects {
        let (before, rest) = text.split_at(at);
        let Some(c) = rest.chars().next() else { break };
        // A runner obeys `##[name]` anywhere in a line.
        let command = c == '[' && before.ends_with("##");
        if command || (is_active(c) && !(keep_lines && c == '\n')) {
            safe.push_str(&before[copied..]);
            copied = at + c.len_utf8();
            match c {
                '[' => safe.push_str("\\["),
                '\r' if keep_lines && rest.starts_with("\r\n") => {}
                _ => safe.extend(c.escape_default()),
            }
        }
    }
    safe.push_str(&text[copied..]);
    Cow::Owned(safe)
}

/// A quick test that passes UTF-8 with nothing [active](is_active) in it, and no `##[`. Its loops
/// have no early exit, so that they compile to vector code.
fn is_plain(text: &[u8], keep_lines: bool) -> bool {
    let allowed = if keep_lines { b'\n' } else { b'\t' };
    let control = |byte: u8| ((byte < b' ') & (byte != b'\t') & (byte != allowed)) | (byte == 0x7f);
    !text
        .iter()
        .fold(false, |found, &byte| found | control(byte))
        && memchr::memmem::find(text, b"##[").is_none()
        && (text.is_ascii() || (simdutf8::basic::from_utf8(text).is_ok() && !has_wide_active(text)))
}

/// Looks for the UTF-8 forms of the [active](is_active) characters that take two or three bytes.
fn has_wide_active(text: &[u8]) -> bool {
    let from = |skipped: usize| text.get(skipped..).unwrap_or_default();
    let pairs = text.iter().zip(from(1));
    pairs
        .clone()
        .fold(false, |found, (&a, &b)| found | ((a == 0xc2) & (b < 0xa0)))
        | pairs.zip(from(2)).fold(false, |found, ((&a, &b), &c)| {
            let separates = (b == 0x80) & (0xa8..=0xae).contains(&c);
            let isolates = (b == 0x81) & (0xa6..=0xa9).contains(&c);
            found | ((a == 0xe2) & (separates | isolates))
        })
}

/// Control characters, line separators, and those that reorder what follows.
fn is_active(c: char) -> bool {
    (c.is_control() && c != '\t') || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commands_become_text_and_text_stays_as_it_is() {
        for (outside, shown) in [
            (
                "plain\ttext, naïve 日本 a::b #[x]",
                "plain\ttext, naïve 日本 a::b #[x]",
            ),
            ("\x1b[2J\u{9b}0m", r"\u{1b}[2J\u{9b}0m"),
            ("a\r::error::x\n", r"a\r::error::x\n"),
            ("  ::add-mask::x", r"  \::add-mask::x"),
            ("a ###[error]x", r"a ###\[error]x"),
            ("a\u{202e}b", r"a\u{202e}b"),
        ] {
            assert_eq!(inert(outside), shown);
            assert_eq!(inert(shown), shown);
        }
        assert_eq!(
            &*inert_lines(b"a\r\nb\rc\xff\n"),
            "a\nb\\rc\u{fffd}\n".as_bytes()
        );
    }

    #[test]
    fn the_quick_test_and_the_rewrite_agree_on_which_characters_are_active() {
        for c in ('\0'..='\u{3100}').chain(['\u{1f600}', char::MAX]) {
            let text = format!("é{c}");
            assert_eq!(is_plain(text.as_bytes(), false), !is_active(c), "{c:?}");
            assert_eq!(inert(&text) == text, !is_active(c), "{c:?}");
        }
    }

    #[test]
    fn an_excerpt_is_redacted_before_it_is_cut() {
        secrets::register("foxtrot-golf");
        assert_eq!(excerpt(b"a \n foxtrot-golf and more", false, 7), "a *** …");
        assert!(!excerpt(b"echo: foxtrot-go", true, 200).contains("fox"));
        assert_eq!(excerpt(b"12345", false, 5), "12345");
        assert_eq!(excerpt(b"123456", false, 5), "1234…");
    }

    #[test]
    fn inert_json_means_the_same() {
        let value = serde_json::json!(["##[error]", "\u{9b}\u{7f}é"]);
        let safe = inert_json(value.to_string());
        assert_eq!(safe, r###"["##\u005berror]","\u009b\u007fé"]"###);
        assert_eq!(
            serde_json::from_str::<serde_json::Value>(&safe).unwrap(),
            value
        );
    }

    #[test]
    fn markdown_cannot_leave_its_cell() {
        assert_eq!(markdown("a|<b>![x](y)\n"), r"a\|\<b\>\!\[x\]\(y\)\\n");
    }
}
