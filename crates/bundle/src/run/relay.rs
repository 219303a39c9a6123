//! Passing a child's output on, live, with each line under its section's name.

use std::ops::ControlFlow;
use std::time::Duration;

use timewindow::duration::format;
use timewindow_output::console::{self, Tone};
use timewindow_output::log::{self, LogFormat};
use timewindow_output::terminal::{Lines, Transcript};
use timewindow_process::{Ending, Sink, Stopper, Stream};
use tracing::Level;

use super::clock::{Clock, reach};
use crate::plan::Section;
use crate::words;

/// The [`Sink`] of one run.
pub(super) struct Relay<'a> {
    section: &'a Section,
    grace: Duration,
    streams: [Transcript; 2],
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
        for (stream, transcript) in [Stream::Stdout, Stream::Stderr]
            .into_iter()
            .zip(self.streams)
        {
            transcript.finish(whole, |lines| print(&self.section.name, stream, &lines));
        }
    }
}

impl Sink for Relay<'_> {
    async fn ready(&mut self) {
        console::has_room().await;
    }

    fn write(&mut self, stream: Stream, bytes: &[u8]) -> ControlFlow<()> {
        self.streams[stream as usize]
            .push(bytes, |lines| print(&self.section.name, stream, &lines));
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

fn print(name: &str, stream: Stream, lines: &Lines) {
    let (destination, stream_name) = match stream {
        Stream::Stdout => (console::Stream::Out, "stdout"),
        Stream::Stderr => (console::Stream::Err, "stderr"),
    };
    let printed = match console::log_format() {
        LogFormat::Plain => {
            let colour = console::has_colour(destination);
            let prefix = Tone::Dim.line(format_args!("[{name}] ")).render(colour);
            lines.prefixed(&prefix, colour)
        }
        LogFormat::Json => {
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
