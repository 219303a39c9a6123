//! Turning a stream of bytes into prefixed lines, quickly and in bounded memory.

/// A longer line is folded into several, so that memory stays bounded.
const LONGEST_LINE: usize = 64 << 10;

/// Regroups chunks that are cut anywhere into runs of whole lines.
#[derive(Default)]
pub(super) struct Lines {
    /// The line so far: at most [`LONGEST_LINE`] bytes between calls.
    unfinished: Vec<u8>,
}

impl Lines {
    pub(super) fn push(&mut self, chunk: &[u8], mut emit: impl FnMut(&[u8])) {
        let text = &mut self.unfinished;
        text.extend_from_slice(chunk);
        let (mut emitted, mut line_start) = (0, 0);
        loop {
            // Any line that ends within this reach is short enough, so they are passed in one step.
            let reach = &text[line_start..text.len().min(line_start + LONGEST_LINE + 1)];
            match memchr::memrchr(b'\n', reach) {
                Some(at) => line_start += at + 1,
                None if reach.len() <= LONGEST_LINE => break,
                None => {
                    let starts_a_character = |&at: &usize| reach[at] & 0b1100_0000 != 0b1000_0000;
                    line_start += (LONGEST_LINE - 3..=LONGEST_LINE)
                        .rfind(starts_a_character)
                        .unwrap_or(LONGEST_LINE);
                    emit(&text[emitted..line_start]);
                    emitted = line_start;
                }
            }
        }
        if emitted < line_start {
            emit(&text[emitted..line_start]);
        }
        text.drain(..line_start);
    }

    pub(super) fn finish(self, mut emit: impl FnMut(&[u8])) {
        if !self.unfinished.is_empty() {
            emit(&self.unfinished);
        }
    }
}

/// `lines`, each after `prefix` and with its line feed.
pub(super) fn prefixed(prefix: &[u8], lines: &[u8]) -> Vec<u8> {
    let lines = lines.strip_suffix(b"\n").unwrap_or(lines);
    let count = memchr::memchr_iter(b'\n', lines).count() + 1;
    let mut printed = Vec::with_capacity(count * prefix.len() + lines.len() + 1);
    let mut start = 0;
    let mut print_up_to = |end: usize| {
        printed.extend_from_slice(prefix);
        printed.extend_from_slice(&lines[start..end]);
        start = end;
    };
    // By blocks: a search for each line's end would take nearly twice as long on short lines.
    let (blocks, rest) = lines.as_chunks();
    let mut last = [0; 64];
    last[..rest.len()].copy_from_slice(rest);
    for (index, block) in blocks.iter().chain([&last]).enumerate() {
        let mut feeds = line_feeds(block);
        while feeds != 0 {
            print_up_to(index * 64 + feeds.trailing_zeros() as usize + 1);
            feeds &= feeds - 1;
        }
    }
    print_up_to(lines.len());
    printed.push(b'\n');
    printed
}

/// A bit for each byte of `block`, set if it is a line feed.
fn line_feeds(block: &[u8; 64]) -> u64 {
    /// Multiplying by this gathers the low bits of eight bytes into the top byte.
    const GATHER: u64 = 0x0102_0408_1020_4080;
    let mut flags = [0; 64];
    for (flag, &byte) in flags.iter_mut().zip(block) {
        *flag = u8::from(byte == b'\n');
    }
    let mut feeds = 0;
    for (index, word) in flags.as_chunks().0.iter().enumerate() {
        feeds |= (u64::from_le_bytes(*word).wrapping_mul(GATHER) >> 56) << (8 * index);
    }
    feeds
}

#[cfg(test)]
mod tests {
    use super::*;

    fn relayed(input: &[u8], chunk_size: usize) -> String {
        let (mut lines, mut printed) = (Lines::default(), Vec::new());
        for chunk in input.chunks(chunk_size) {
            lines.push(chunk, |lines| printed.extend(prefixed(b"> ", lines)));
            assert!(lines.unfinished.len() <= LONGEST_LINE);
        }
        lines.finish(|lines| printed.extend(prefixed(b"> ", lines)));
        String::from_utf8(printed).unwrap()
    }

    #[test]
    fn lines_come_out_alike_wherever_the_chunks_are_cut() {
        let input = "one\n\n\ntwo é\nlast";
        for size in 1..=input.len() {
            assert_eq!(
                relayed(input.as_bytes(), size),
                "> one\n> \n> \n> two é\n> last\n"
            );
        }
        assert_eq!(relayed(b"", 1), "");
    }

    #[test]
    fn lines_of_every_length_are_prefixed_wherever_they_fall_in_a_block() {
        let mut random = fastrand::Rng::with_seed(1);
        let lines = Vec::from_iter((0..3000).map(|n| "x".repeat(random.usize(..=n % 200)) + "\n"));
        assert!(relayed(lines.concat().as_bytes(), 10_000) == format!("> {}", lines.join("> ")));
    }

    #[test]
    fn a_line_at_the_limit_stays_whole_and_a_longer_one_folds_between_characters() {
        let full = "x".repeat(LONGEST_LINE);
        for size in [1000, LONGEST_LINE, 3 * LONGEST_LINE] {
            let relayed = |input: String| relayed(input.as_bytes(), size);
            assert!(relayed(format!("a\n{full}\nb\n")) == format!("> a\n> {full}\n> b\n"));
            assert!(relayed(format!("{full}y\n")) == format!("> {full}\n> y\n"));
            assert!(relayed(format!("{}😀\n", &full[3..])) == format!("> {}\n> 😀\n", &full[3..]));
        }
    }
}
