//! Passing a child's output on, live, with each line under its section's name or raw.

use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::time::Duration;

use timewindow::duration::format;
use timewindow_output::console::{self, Tone};
use timewindow_output::log::{self, LogFormat};
use timewindow_output::terminal::{Lines, Transcript};
use timewindow_output::text;
use timewindow_process::{Ending, Sink, Stopper, Stream};
use timewindow_runner::Spec;
use timewindow_runner::store::Entry;
use tracing::Level;

use super::clock::{Clock, reach};
use crate::config::Output;
use crate::report::words;

/// The [`Sink`] of one run.
pub(super) struct Relay<'a> {
    grace: Duration,
    streams: [Transcript; 2],
    printer: Printer<'a>,
}

/// Prints masked lines, and keeps their end.
struct Printer<'a> {
    spec: &'a Spec,
    form: Output,
    output: VecDeque<u8>,
    last_words: Vec<u8>,
}

/// In bytes.
const LONGEST_LAST_WORDS: usize = 300;

impl<'a> Relay<'a> {
    pub(super) fn new(spec: &'a Spec, form: Output, grace: Duration) -> Self {
        let transcript = || match form {
            Output::Prefixed => Transcript::default(),
            Output::Raw => Transcript::raw(),
        };
        Self {
            grace,
            streams: [transcript(), transcript()],
            printer: Printer {
                spec,
                form,
                output: VecDeque::new(),
                last_words: Vec::new(),
            },
        }
    }

    /// Prints unfinished lines, and returns the end of all the output and the last line of stderr.
    /// Output that is not `whole` may stop in the middle of a secret.
    pub(super) fn finish(mut self, whole: bool) -> (Option<String>, String) {
        for (stream, transcript) in [Stream::Stdout, Stream::Stderr]
            .into_iter()
            .zip(self.streams)
        {
            transcript.finish(whole, |lines| self.printer.take(stream, &lines));
        }
        let text = |bytes: &[u8]| String::from_utf8_lossy(&text::inert_lines(bytes)).into_owned();
        let output = text(self.printer.output.make_contiguous());
        let output = Some(output).filter(|output| !output.is_empty());
        (output, text(&self.printer.last_words))
    }
}

impl Printer<'_> {
    fn take(&mut self, stream: Stream, lines: &Lines) {
        print(&self.spec.name, self.form, stream, lines);
        self.output.extend(end_of(lines.text, Entry::OUTPUT_LIMIT));
        self.output
            .extend((!lines.text.ends_with(b"\n")).then_some(b'\n'));
        self.output
            .drain(..self.output.len().saturating_sub(Entry::OUTPUT_LIMIT));
        let said = end_of(lines.text.trim_ascii_end(), LONGEST_LAST_WORDS);
        if matches!(stream, Stream::Stderr) && !said.is_empty() {
            let line = said.rsplit(|&byte| byte == b'\n').next();
            self.last_words = line.unwrap_or(said).trim_ascii().to_vec();
        }
    }
}

fn end_of(bytes: &[u8], limit: usize) -> &[u8] {
    &bytes[bytes.len().saturating_sub(limit)..]
}

impl Sink for Relay<'_> {
    async fn ready(&mut self) {
        console::has_room().await;
    }

    fn write(&mut self, stream: Stream, bytes: &[u8]) -> ControlFlow<()> {
        self.streams[stream as usize].push(bytes, |lines| self.printer.take(stream, &lines));
        ControlFlow::Continue(())
    }

    fn ending(&mut self, why: Ending) {
        let (name, grace) = (&self.printer.spec.name, format(self.grace));
        match why {
            Ending::Stopped(signal) => {
                let signal = words::signal(signal.as_raw());
                tracing::warn!(
                    "passing {signal} on to `{name}`; SIGKILL follows within {grace}, or at a second signal"
                );
            }
            _ => {
                let timeout = format(self.printer.spec.timeout);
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

fn print(name: &str, form: Output, stream: Stream, lines: &Lines) {
    let (destination, stream_name) = match stream {
        Stream::Stdout => (console::Stream::Out, "stdout"),
        Stream::Stderr => (console::Stream::Err, "stderr"),
    };
    let colour = console::has_colour(destination);
    let printed = match (form, console::log_format()) {
        (Output::Raw, _) => lines.raw(colour),
        (Output::Prefixed, LogFormat::Plain) => {
            let prefix = Tone::Dim.line(format_args!("[{name}] ")).render(colour);
            lines.prefixed(&prefix, colour)
        }
        (Output::Prefixed, LogFormat::Json) => {
            let fields = || [("section", name.into()), ("stream", stream_name.into())];
            let text = String::from_utf8_lossy(lines.text);
            String::from_iter(
                text.lines()
                    .map(|line| log::json_line(Level::INFO, line, fields()) + "\n"),
            )
            .into_bytes()
        }
    };
    console::relay(destination, printed);
}
