//! Regrouping chunks that are cut anywhere into runs of whole lines.

use memchr::memrchr;

/// A longer line is folded into several, so that memory stays bounded.
pub(super) const LONGEST_LINE: usize = 64 << 10;

#[derive(Default)]
pub(super) struct Folding {
    /// The line so far: at most [`LONGEST_LINE`] bytes between calls.
    pub(super) unfinished: Vec<u8>,
}

impl Folding {
    pub(super) fn push(&mut self, chunk: &[u8], mut emit: impl FnMut(&[u8])) {
        let text = &mut self.unfinished;
        text.extend_from_slice(chunk);
        let (mut emitted, mut line_start) = (0, 0);
        loop {
            // Any line that ends within this reach is short enough, so they are passed in one step.
            let reach = &text[line_start..text.len().min(line_start + LONGEST_LINE + 1)];
            if let Some(at) = memrchr(b'\n', reach) {
                line_start += at + 1;
                continue;
            } else if reach.len() <= LONGEST_LINE {
                break;
            }
            // A line that is being redrawn sheds its earlier states instead.
            let (kept, passed) = match memrchr(b'\r', &reach[..LONGEST_LINE / 2]) {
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

/// The last place to fold `line` that is inside neither a colour code nor a character.
fn fold_at(line: &[u8]) -> usize {
    let near = LONGEST_LINE - 64..=LONGEST_LINE;
    let escape = near.clone().rfind(|&at| line[at] == b'\x1b');
    let character = near
        .clone()
        .rfind(|&at| line[at] & 0b1100_0000 != 0b1000_0000);
    escape.or(character).unwrap_or(LONGEST_LINE)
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
