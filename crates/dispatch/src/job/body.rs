//! What the body of a 2xx answer says about the work.

use memchr::memmem;

/// Looks for text in a stream, in constant memory, however the stream is split.
pub(super) struct Search<'a> {
    wanted: &'a [u8],
    /// The end of what came before, where a match may have begun.
    tail: Vec<u8>,
    found: bool,
}

impl<'a> Search<'a> {
    pub(super) fn new(wanted: &'a str) -> Self {
        Self {
            wanted: wanted.as_bytes(),
            tail: Vec::new(),
            found: wanted.is_empty(),
        }
    }

    pub(super) fn feed(&mut self, piece: &[u8]) {
        if !self.found {
            self.tail.extend_from_slice(piece);
            self.found = memmem::find(&self.tail, self.wanted).is_some();
            self.tail
                .drain(..self.tail.len().saturating_sub(self.wanted.len()));
        }
    }

    pub(super) fn is_found(&self) -> bool {
        self.found
    }
}

/// Whether a body that begins with `start` is a web page. `Content-Type` cannot tell: Express, Flask
/// and PHP label a plain "ok" as HTML.
pub(super) fn is_html_document(start: &str) -> bool {
    const OPENINGS: [&str; 6] = ["<html", "<head", "<body", "<meta", "<title", "<script"];
    let start = start.to_ascii_lowercase();
    let mut rest = start.trim_start_matches('\u{feff}').trim_start();
    while let Some(after) = [("<!--", "-->"), ("<?xml", "?>")]
        .iter()
        .find_map(|(open, close)| Some(rest.strip_prefix(open)?.split_once(close)?.1))
    {
        rest = after.trim_start();
    }
    let mut words = rest
        .split(|c: char| c == '>' || c.is_whitespace())
        .filter(|word| !word.is_empty());
    match words.next() {
        Some("<!doctype") => words.next() == Some("html"),
        first => first.is_some_and(|tag| OPENINGS.contains(&tag)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_found_wherever_the_stream_is_split() {
        for (stream, found) in [("do don done.", true), ("do don d one", false)] {
            for size in 1..=stream.len() {
                let mut search = Search::new("done");
                stream
                    .as_bytes()
                    .chunks(size)
                    .for_each(|piece| search.feed(piece));
                assert_eq!(search.is_found(), found, "{stream} in pieces of {size}");
            }
        }
    }

    #[test]
    fn a_page_is_known_by_its_first_tag() {
        for page in [
            "<!DOCTYPE html><p>Sign in",
            "\u{feff}\n<!-- a --> <!-- b --><HTML lang=en>",
            "<?xml version='1.0'?>\n<!doctype\nhtml PUBLIC",
            "<script>location = '/login'</script>",
        ] {
            assert!(is_html_document(page), "{page}");
        }
        for other in [
            "",
            "ok",
            "<p>Sent 3</p>",
            r#"{"mail": "<html>"}"#,
            "<?xml version='1.0'?><!DOCTYPE rss><rss>",
            "<metadata>",
        ] {
            assert!(!is_html_document(other), "{other}");
        }
    }
}
