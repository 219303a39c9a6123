//! Reading a child's output, which is often written for a terminal, as lines of text.
//!
//! Colour is set aside and a redrawn line reads as its last state. Secrets are masked after that, so
//! that no colour code can hide one.

mod folding;

use std::borrow::Cow;

use memchr::{memchr, memchr_iter, memrchr};

use self::folding::{Folding, LONGEST_RAW_LINE};
use crate::secrets::Redactor;
use crate::{env, text};

/// Turns one stream, cut anywhere, into [`Lines`], in bounded memory.
#[derive(Default)]
pub struct Transcript {
    folding: Folding,
    redactor: Redactor,
}

/// Some whole lines. The last may lack its line feed.
pub struct Lines<'a> {
    /// Without secrets, colour or redrawing, but not yet [inert](text::inert).
    pub text: &'a [u8],
    written: &'a [u8],
}

/// What was kept of a stream. Where it was cut, there may be half a secret.
pub struct Tail<'a> {
    /// Its last bytes.
    pub bytes: &'a [u8],
    /// Earlier bytes were dropped.
    pub lacks_start: bool,
    /// Its writer was cut off.
    pub lacks_end: bool,
}

const ESCAPE: u8 = 0x1b;

impl Transcript {
    /// One that keeps far longer lines whole, for [`Lines::raw`].
    pub fn raw() -> Self {
        Self {
            folding: Folding::at(LONGEST_RAW_LINE),
            ..Self::default()
        }
    }

    /// Takes the next chunk, and hands on the lines that it finishes.
    pub fn push(&mut self, chunk: &[u8], mut emit: impl FnMut(Lines)) {
        self.folding.push(chunk, |written| {
            let plain = as_shown(written, false);
            let text = &self.redactor.push(&plain);
            if !text.is_empty() {
                emit(Lines { text, written });
            }
        });
    }

    /// Hands on an unfinished line. A stream that is not `whole` may stop in the middle of a secret.
    pub fn finish(mut self, whole: bool, emit: impl FnOnce(Lines)) {
        let written = &self.folding.unfinished;
        let text = &masked_to_end(&mut self.redactor, &as_shown(written, false), whole);
        if !text.is_empty() {
            emit(Lines { text, written });
        }
    }
}

impl Lines<'_> {
    /// Each line after `prefix`: inert, with its line feed, and in its own colours if `colour`.
    pub fn prefixed(&self, prefix: &str, colour: bool) -> Vec<u8> {
        self.printed(&text::inert_lines(self.text), prefix, colour)
    }

    /// Like [`prefixed`](Self::prefixed) with no prefix, but a line of JSON keeps its meaning.
    pub fn raw(&self, colour: bool) -> Vec<u8> {
        let inert = text::inert_raw_lines(self.text, env::on_github_actions());
        self.printed(&inert, "", colour)
    }

    fn printed(&self, inert: &[u8], prefix: &str, colour: bool) -> Vec<u8> {
        let size = inert.len() + (memchr_iter(b'\n', inert).count() + 1) * prefix.len() + 1;
        let mut printed = Vec::with_capacity(size);
        let mut coloured =
            (colour && memchr(ESCAPE, self.written).is_some()).then(|| lines(self.written));
        for line in lines(inert) {
            printed.extend_from_slice(prefix.as_bytes());
            match coloured.as_mut().and_then(Iterator::next) {
                // A line in which anything was masked or spelled out loses its colours.
                Some(written) if written.contains(&ESCAPE) && as_shown(written, false) == line => {
                    printed.extend_from_slice(&as_shown(written, true));
                    printed.extend_from_slice(b"\x1b[0m");
                }
                _ => printed.extend_from_slice(line),
            }
            printed.push(b'\n');
        }
        printed
    }
}

impl Tail<'_> {
    /// Its end, as one [`clean`](text::clean) line of at most `limit` characters.
    pub fn excerpt(&self, limit: usize) -> String {
        let plain = without_escapes(self.bytes, false);
        let mut kept = &*masked_to_end(&mut Redactor::default(), &plain, !self.lacks_end);
        if self.lacks_start {
            // No secret spans lines, or is anywhere near that long.
            let half = kept.len() / 2;
            kept = &kept[memchr(b'\n', &kept[..half]).unwrap_or(half)..];
        }
        let shown = as_shown(kept, false);
        let folded = Vec::from_iter(String::from_utf8_lossy(&shown).split_whitespace()).join(" ");
        let line = text::clean(&folded);
        let length = line.chars().count();
        if self.lacks_start || limit < length {
            let end = line.chars().skip((length + 1).saturating_sub(limit));
            ['…'].into_iter().chain(end).collect()
        } else {
            line.into_owned()
        }
    }
}

fn masked_to_end(redactor: &mut Redactor, last: &[u8], whole: bool) -> Vec<u8> {
    let mut masked = redactor.push(last).into_owned();
    masked.extend(if whole {
        redactor.finish()
    } else {
        redactor.finish_cut_short()
    });
    masked
}

/// The lines of `text`, without their line feeds.
fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let text = text.strip_suffix(b"\n").unwrap_or(text);
    let mut start = 0;
    let ends = memchr_iter(b'\n', text).chain([text.len()]);
    ends.map(move |end| &text[std::mem::replace(&mut start, end + 1)..end])
}

/// Each line of `written` in its last state, with its colour codes if `colour`.
fn as_shown(written: &[u8], colour: bool) -> Cow<'_, [u8]> {
    let text = without_escapes(written, colour);
    if memchr(b'\r', &text).is_none() {
        return text;
    }
    let mut shown = Vec::with_capacity(text.len());
    for mut line in lines(&text) {
        // A carriage return erases nothing until some text follows it.
        while let Some(at) = memrchr(b'\r', line) {
            let (before, after) = (&line[..at], &line[at + 1..]);
            line = if without_escapes(after, false).is_empty() {
                before
            } else {
                after
            };
        }
        shown.extend_from_slice(line);
        shown.push(b'\n');
    }
    shown.truncate(shown.len() - usize::from(!text.ends_with(b"\n")));
    shown.into()
}

/// `written` without the escape sequences that colour or redraw a line. Others stay, to be spelled out.
fn without_escapes(written: &[u8], keep_colour: bool) -> Cow<'_, [u8]> {
    if memchr(ESCAPE, written).is_none() {
        return written.into();
    }
    let (mut text, mut copied) = (Vec::with_capacity(written.len()), 0);
    for at in memchr_iter(ESCAPE, written) {
        let (length, replacement): (_, &[u8]) = match &written[at + 1..] {
            // `tput sgr0` starts with this.
            [b'(', b'B', ..] => (3, b""),
            [b'[', rest @ ..] => {
                let count = rest
                    .iter()
                    .take_while(|byte| matches!(byte, b'0'..=b';'))
                    .count();
                match (&rest[..count], rest.get(count)) {
                    (_, Some(b'm')) if keep_colour => continue,
                    // A colour, or erasing the line.
                    (_, Some(b'm' | b'K')) => (count + 3, b""),
                    // To the first column.
                    (b"" | b"0" | b"1", Some(b'G')) => (count + 3, b"\r"),
                    _ => continue,
                }
            }
            _ => continue,
        };
        text.extend_from_slice(&written[copied..at]);
        text.extend(replacement.first());
        copied = at + length;
    }
    text.extend_from_slice(&written[copied..]);
    text.into()
}

#[cfg(test)]
mod tests {
    use super::folding::LONGEST_LINE;
    use super::*;
    use crate::secrets;

    fn relayed(input: &str, chunk_size: usize, colour: bool) -> String {
        let (mut transcript, mut printed) = (Transcript::default(), Vec::new());
        let mut print = |lines: Lines| printed.extend(lines.prefixed("> ", colour));
        for chunk in input.as_bytes().chunks(chunk_size) {
            transcript.push(chunk, &mut print);
            assert!(transcript.folding.unfinished.len() <= LONGEST_LINE);
        }
        transcript.finish(true, print);
        String::from_utf8(printed).unwrap()
    }

    #[test]
    fn lines_read_as_a_terminal_shows_them_wherever_the_chunks_are_cut() {
        secrets::register("juliet-kilo");
        for (input, plain, coloured) in [
            ("", "", None),
            ("one\n\ntwo é\r\nlast", "> one\n> \n> two é\n> last\n", None),
            (
                "10%\r50%\r\x1b[K\r\n\r\na\rb",
                "> 50%\n> \n> b\n",
                Some("> 50%\x1b[0m\n> \n> b\n"),
            ),
            (
                "a\x1b[2K\x1b[1G\x1b[1;32mok\n",
                "> ok\n",
                Some("> \x1b[1;32mok\x1b[0m\n"),
            ),
            (
                "juliet\x1b[1m-kilo\n\x1b[1mb\x1b(B",
                "> ***\n> b\n",
                Some("> ***\n> \x1b[1mb\x1b[0m\n"),
            ),
            (
                "\x1b[1m\x1b[2J#\x1b[m#[x]\x1b[",
                "> \\u{1b}[2J##\\[x]\\u{1b}[\n",
                None,
            ),
            ("\x1b\x1b[m[31mx", "> \\u{1b}[31mx\n", None),
        ] {
            for size in 1..=input.len() + 1 {
                assert_eq!(relayed(input, size, false), plain);
                assert_eq!(relayed(input, size, true), coloured.unwrap_or(plain));
            }
        }
    }

    #[test]
    fn a_long_line_hides_no_secret_in_its_fold_and_a_long_redrawing_is_one_line() {
        secrets::register("lima-mike");
        for short in 0..12 {
            let input = ".".repeat(LONGEST_LINE - short) + "lima\x1b[1m-mike\n";
            assert_eq!(
                relayed(&input, 1000, true).replace(['.', '>', ' ', '\n'], ""),
                "***"
            );
        }
        let redrawn = "working\r".repeat(LONGEST_LINE) + "done\r\n";
        assert_eq!(
            relayed(&format!("a\n{redrawn}"), 100_000, false),
            "> a\n> done\n"
        );
    }

    #[test]
    fn a_tail_keeps_its_end_and_no_part_of_a_secret() {
        secrets::register("oscar-papa");
        for (bytes, lacks_start, lacks_end, limit, shown) in [
            ("123456", false, false, 6, "123456"),
            ("123456", false, false, 5, "…3456"),
            ("1%\r2%\n oscar\x1b[1m-papa\n", false, false, 99, "2% ***"),
            (
                "ar-papa\nand then it got oscar-p",
                true,
                true,
                99,
                "…and then it got ***",
            ),
        ] {
            let bytes = bytes.as_bytes();
            assert_eq!(
                Tail {
                    bytes,
                    lacks_start,
                    lacks_end
                }
                .excerpt(limit),
                shown
            );
        }
    }
}
