//! Parsing TOML in bounded memory, and reporting a broken line without quoting a secret in it.

use toml::de::{DeTable, Error};
use toml_parser::Source;
use toml_parser::lexer::TokenKind;

use crate::{Checked, Place, Reported};

/// The parser keeps about 50 bytes for each token, and ten times that for each table or list. This
/// leaves a hundred tokens for each of the most entries that a file may have.
const MOST_TOKENS: usize = 10_000_000;

/// In a larger file only the first syntax error is sought: the parser would keep them all.
const MOST_BYTES_TO_RECOVER: usize = 1 << 20;

/// The keys in `text`. What a parser recovers from broken syntax is a guess, and is not returned.
pub(crate) fn parse<'a>(text: &'a str, file: &Place) -> Checked<DeTable<'a>> {
    let weights = Source::new(text).lex().map(|token| match token.kind() {
        TokenKind::Dot | TokenKind::LeftCurlyBracket | TokenKind::LeftSquareBracket => 10,
        _ => 1,
    });
    if MOST_TOKENS < weights.sum() {
        return Err(file.report("this file has too many keys, values and lines", "split it"));
    }
    let first = match DeTable::parse(text) {
        Ok(keys) => return Ok(keys.into_inner()),
        Err(error) => error,
    };
    let reported = report(&first, text, file);
    if text.len() <= MOST_BYTES_TO_RECOVER {
        let line = |error: &Error| file.line_at(offset(error)).0;
        let (_, mut errors) = DeTable::parse_recoverable(text);
        errors.dedup_by_key(|error| line(error));
        for error in errors.iter().filter(|error| line(error) != line(&first)) {
            report(error, text, file);
        }
    }
    Err(reported)
}

/// Whether `text` is made of words, as keys are. Anything else in a key's place may be a secret.
pub(crate) fn is_like_a_key(text: &str) -> bool {
    const LONGEST: usize = 40;
    text.len() <= LONGEST
        && text
            .chars()
            .all(|c| c.is_alphabetic() || " _-.[]".contains(c))
}

/// Quotes at most the line's key or heading.
fn report(error: &Error, text: &str, file: &Place) -> Reported {
    let (_, line) = file.line_at(offset(error));
    let written = &text[line.clone()];
    let key = match written.split_once('=') {
        // A line of base64 ends in `=`.
        Some((key, value)) if !value.trim().trim_matches('=').is_empty() => key,
        None if written.starts_with('[') => written,
        _ => "",
    };
    let key = Some(key.trim_end())
        .filter(|key| is_like_a_key(key))
        .unwrap_or_default();
    let remedy = match written.chars().find(|c| !c.is_ascii() && c.is_whitespace()) {
        Some(space) => format!(
            "replace the U+{:04X} on this line with a plain space",
            u32::from(space)
        ),
        None => {
            "write `key = \"value\"`, with text in straight quotes and each key once".to_owned()
        }
    };
    let cause = format_args!("this is not valid TOML: {}", error.message());
    file.key(line.start..line.start + key.len())
        .report(cause, remedy)
}

fn offset(error: &Error) -> usize {
    error.span().map_or(0, |span| span.start)
}
