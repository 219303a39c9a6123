//! Regrouping chunks that are cut anywhere into runs of whole lines.

use memchr::memrchr;

/// A longer line is folded into several, so that memory stays bounded.
pub(super) const LONGEST_LINE: usize = 64 << 10;

/// The same for a line that a program is to read, and could not if it were folded.
pub(super) const LONGEST_RAW_LINE: usize = 8 << 20;

pub(super) struct Folding {
    /// The line so far: at most `longest` bytes between calls.
    pub(super) unfinished: Vec<u8>,
    longest: usize,
}

impl Default for Folding {
    fn default() -> Self {
        Self::at(LONGEST_LINE)
    }
}

impl Folding {
    pub(super) fn at(longest: usize) -> Self {
        Self {
            unfinished: Vec::new(),
            longest,
        }
    }

    pub(super) fn push(&mut self, chunk: &[u8], mut emit: impl FnMut(&[u8])) {
        let (text, longest) = (&mut self.unfinished, self.longest);
        text.extend_from_slice(chunk);
        // A long line is not searched anew for each of its chunks.
        if text.len() <= longest && memrchr(b'\n', chunk).is_none() {
            return;
        }
        let (mut emitted, mut line_start) = (0, 0);
        loop {
            // Any line that ends within this reach is short enough, so they are passed in one step.
            let reach = &text[line_start..text.len().min(line_start + longest + 1)];
            if let Some(at) = memrchr(b'\n', reach) {
                line_start += at + 1;
                continue;
            } else if reach.len() <= longest {
                break;
            }
            // A line that is being redrawn sheds its earlier states instead.
            let (kept, passed) = match memrchr(b'\r', &reach[..longest / 2]) {
                Some(at) => (0, at + 1),
                None => (fold_at(reach), fold_at(reach)),
            };
            emit(&text[emitted..line_start + kept]);
            line_start += passed;
            emitted = line_start;
        }
        emit(&text[emitted..line_start]);
        text.drain(..line_start);
    }
}

/// The last place to fold `line`, which is one byte too long, that is inside neither a colour code nor a character.
fn fold_at(line: &[u8]) -> usize {
    let longest = line.len() - 1;
    let near = longest - 64..=longest;
    let escape = near.clone().rfind(|&at| line[at] == b'\x1b');
    let character = near
        .clone()
        .rfind(|&at| line[at] & 0b1100_0000 != 0b1000_0000);
    escape.or(character).unwrap_or(longest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_at_the_limit_stays_whole_and_a_longer_one_folds_between_characters() {
        let full = "x".repeat(LONGEST_LINE);
        for size in [1000, LONGEST_LINE, 3 * LONGEST_LINE] {
            let lengths = |input: String| {
                let (mut folding, mut lengths) = (Folding::default(), Vec::new());
                for chunk in input.as_bytes().chunks(size) {
                    folding.push(chunk, |text| {
                        lengths.extend(str::from_utf8(text).unwrap().lines().map(str::len));
                    });
                }
                lengths
            };
            assert_eq!(lengths(format!("a\n{full}\nb\n")), [1, LONGEST_LINE, 1]);
            assert_eq!(lengths(format!("{full}y\n")), [LONGEST_LINE, 1]);
            assert_eq!(
                lengths(format!("{}😀\n", &full[3..])),
                [LONGEST_LINE - 3, 4]
            );
        }
    }
}
