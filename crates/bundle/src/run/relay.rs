//! Passing a child's output on, live, with each line under its section's name.

use std::ops::ControlFlow;
use std::time::Duration;

use timewindow::duration::format;
use timewindow_cli::console::{self, Tone};
use timewindow_cli::log::{self, LogFormat};
use timewindow_cli::secrets::Redactor;
use timewindow_cli::text;
use timewindow_process::{Ending, Sink, Stopper, Stream};
use tracing::Level;

use super::clock::{Clock, reach};
use crate::plan::Section;
use crate::words;

/// A longer line is folded into several, so that memory stays bounded.
const LONGEST_LINE: usize = 64 << 10;

/// The [`Sink`] of one run.
pub(super) struct Relay<'a> {
    section: &'a Section,
    grace: Duration,
    streams: [Pending; 2],
}

/// What has been read from a stream and cannot be printed yet.
#[derive(Default)]
struct Pending {
    redactor: Redactor,
    lines: Lines,
}

impl<'a> Relay<'a> {
    pub(super) fn new(section: &'a Section, grace: Duration) -> Self {
        Self {
            section,
            grace,
            streams: Default::default(),
        }
    }

    /// Prints unfinished lines. Output that is not `whole` may stop in the middle of a secret.
    pub(super) fn finish(self, whole: bool) {
        for (
            stream,
            Pending {
                mut redactor,
                mut lines,
            },
        ) in [Stream::Stdout, Stream::Stderr]
            .into_iter()
            .zip(self.streams)
        {
            let print = |lines: &[u8]| print(&self.section.name, stream, lines);
            lines.push(
                &if whole {
                    redactor.finish()
                } else {
                    redactor.finish_cut_short()
                },
                print,
            );
            lines.finish(print);
        }
    }
}

impl Sink for Relay<'_> {
    async fn ready(&mut self) {
        console::has_room().await;
    }

    fn write(&mut self, stream: Stream, bytes: &[u8]) -> ControlFlow<()> {
        let Pending { redactor, lines } = &mut self.streams[stream as usize];
        lines.push(&redactor.push(bytes), |lines| {
            print(&self.section.name, stream, lines)
        });
        ControlFlow::Continue(())
    }

    fn ending(&mut self, why: Ending) {
        let (name, grace) = (&self.section.name, format(self.grace));
        match why {
            Ending::Stopped(signal) => {
                let signal = words::signal(signal.as_raw());
                tracing::warn!(
                    "passing {signal} on to `{name}`; SIGKILL follows within {grace}, or at a second signal"
                );
            }
            _ => {
                let timeout = format(self.section.timeout);
                tracing::warn!(
                    "`{name}` reached its timeout of {timeout}; sending SIGTERM, and SIGKILL within {grace}"
                );
            }
        }
    }
}

/// Waits for a reader who is far behind. A child that fits its output in a pipe is never held back,
/// so many such children would otherwise queue without bound.
pub(super) async fn catch_up(clock: &Clock, stopper: &Stopper) {
    const FAR_BEHIND: usize = 4 << 20;
    if FAR_BEHIND < console::unwritten_bytes() {
        tokio::select! {
            () = console::has_room() => {}
            () = reach(clock.output_end()) => {}
            _ = stopper.stopped() => {}
        }
    }
}

/// Gives the reader until the budget's end, then drops what is unwritten and counts its bytes.
pub(super) async fn drain(clock: &Clock, stopper: &Stopper) -> usize {
    const AFTER_A_SIGNAL: Duration = Duration::from_millis(500);
    let stopped = async {
        stopper.stopped().await;
        tokio::time::sleep(AFTER_A_SIGNAL).await;
    };
    tokio::select! {
        biased;
        () = console::drained() => {}
        () = reach(clock.output_end()) => {}
        () = stopped => {}
    }
    console::discard()
}

/// Prints whole `lines`, which have no secrets left in them. The last may lack its line feed.
fn print(name: &str, stream: Stream, lines: &[u8]) {
    let (destination, stream_name) = match stream {
        Stream::Stdout => (console::Stream::Out, "stdout"),
        Stream::Stderr => (console::Stream::Err, "stderr"),
    };
    let printed = match console::log_format() {
        LogFormat::Plain => {
            let prefix = Tone::Dim
                .line(format_args!("[{name}] "))
                .render(console::has_colour(destination));
            prefixed(prefix.as_bytes(), &text::inert_lines(lines))
        }
        LogFormat::Json => {
            let fields = || [("section", name.into()), ("stream", stream_name.into())];
            let text = String::from_utf8_lossy(lines);
            String::from_iter(
                text.lines()
                    .map(|line| log::json_line(Level::INFO, line, fields()) + "\n"),
            )
            .into_bytes()
        }
    };
    console::relay(destination, printed);
}

fn prefixed(prefix: &[u8], lines: &[u8]) -> Vec<u8> {
    let lines = lines.strip_suffix(b"\n").unwrap_or(lines);
    let count = memchr::memchr_iter(b'\n', lines).count() + 1;
    let mut printed = Vec::with_capacity(count * prefix.len() + lines.len() + 1);
    let mut start = 0;
    for end in memchr::memchr_iter(b'\n', lines)
        .map(|at| at + 1)
        .chain([lines.len()])
    {
        printed.extend_from_slice(prefix);
        printed.extend_from_slice(&lines[start..end]);
        start = end;
    }
    printed.push(b'\n');
    printed
}

/// Regroups chunks that are cut anywhere into runs of whole lines.
#[derive(Default)]
struct Lines {
    /// The line so far: at most [`LONGEST_LINE`] bytes between calls.
    unfinished: Vec<u8>,
}

impl Lines {
    fn push(&mut self, chunk: &[u8], mut emit: impl FnMut(&[u8])) {
        // In pieces, so that a line which is too long always spans two of them.
        for mut piece in chunk.chunks(LONGEST_LINE) {
            if !self.unfinished.is_empty() {
                let line_end = memchr::memchr(b'\n', piece);
                let (rest_of_line, after) = piece.split_at(line_end.unwrap_or(piece.len()));
                self.unfinished.extend_from_slice(rest_of_line);
                self.fold(&mut emit);
                piece = after;
            }
            let whole = memchr::memrchr(b'\n', piece).map_or(0, |at| at + 1);
            if whole != 0 {
                self.unfinished.extend_from_slice(&piece[..whole]);
                emit(&self.unfinished);
                self.unfinished.clear();
            }
            self.unfinished.extend_from_slice(&piece[whole..]);
        }
    }

    fn finish(self, mut emit: impl FnMut(&[u8])) {
        if !self.unfinished.is_empty() {
            emit(&self.unfinished);
        }
    }

    fn fold(&mut self, emit: &mut impl FnMut(&[u8])) {
        while LONGEST_LINE < self.unfinished.len() {
            let starts_a_character = |&at: &usize| self.unfinished[at] & 0b1100_0000 != 0b1000_0000;
            let cut = (LONGEST_LINE - 3..=LONGEST_LINE)
                .rfind(starts_a_character)
                .unwrap_or(LONGEST_LINE);
            emit(&self.unfinished[..cut]);
            self.unfinished.drain(..cut);
        }
    }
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
