//! All that a command prints.
//!
//! Printing blocks, as usual, until the command calls [`detach`]. From then on output is queued, so
//! that a reader who stalls cannot hold up work or extend a deadline.

mod grid;
mod line;
mod outlet;

use std::borrow::Cow;
use std::io::IsTerminal;
use std::os::fd::BorrowedFd;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Instant;

use anstream::{AutoStream, ColorChoice};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;
use tracing::Level;

pub use self::grid::Grid;
pub use self::line::{Line, Tone};
use self::outlet::{Origin, Outlet};
use crate::{env, secrets, text};

/// One of the process's two outputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    /// Standard output; under `--json`, where that is kept for the document, standard error.
    Out,
    /// Standard error.
    Err,
}

/// How lines are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum LogFormat {
    /// Lines for people
    Plain,
    /// One JSON object a line
    Json,
}

/// Prints a line of the command's results.
pub fn say(line: impl Into<Line>) {
    say_all([line.into()]);
}

/// Prints lines of the command's results, in few writes.
pub fn say_all(lines: impl IntoIterator<Item = Line>) {
    const BATCH_BYTES: usize = 64 << 10;
    let (stream, colour) = (Stream::Out.routed(), has_colour(Stream::Out));
    let mut batch = String::new();
    for line in lines {
        batch += &match log_format() {
            LogFormat::Plain => line.render(colour),
            LogFormat::Json => {
                text::inert_json(log_entry(Level::INFO, &line.to_string(), []).to_string())
            }
        };
        batch.push('\n');
        if BATCH_BYTES <= batch.len() {
            emit(stream, std::mem::take(&mut batch).into_bytes());
        }
    }
    emit(stream, batch.into_bytes());
}

/// Prints the command's JSON document on stdout, without secrets, if `--json` asked for one.
pub fn json(document: &impl Serialize) {
    if wants_json() {
        emit(Stream::Out, (to_json(document) + "\n").into_bytes());
    }
}

/// `document` as one line of JSON, without secrets and with nothing for a terminal to obey.
///
/// # Panics
/// If it has no JSON form, as with a map whose keys are not strings.
pub fn to_json(document: &impl Serialize) -> String {
    let mut json = serde_json::to_string(document).expect("reports are plain data");
    if let Cow::Owned(_) = secrets::redact(&json) {
        let mut value = serde_json::to_value(document).expect("reports are plain data");
        secrets::redact_json(&mut value);
        json = value.to_string();
    }
    text::inert_json(json)
}

/// A line of the JSON log, without its line feed.
pub fn json_line<'a>(
    level: Level,
    message: &str,
    fields: impl IntoIterator<Item = (&'a str, Value)>,
) -> String {
    to_json(&log_entry(level, message, fields))
}

fn log_entry<'a>(
    level: Level,
    message: &str,
    fields: impl IntoIterator<Item = (&'a str, Value)>,
) -> Value {
    let standard = [
        ("time", format!("{:.3}", Timestamp::now()).into()),
        ("level", level.as_str().to_ascii_lowercase().into()),
        ("message", message.into()),
    ];
    let entries = standard
        .into_iter()
        .chain(fields)
        .map(|(key, value)| (key.to_owned(), value));
    entries.collect()
}

/// Passes on whole lines that the caller has already redacted and made inert. It never waits: wait
/// for [`has_room`] before reading more.
pub fn relay(stream: Stream, lines: Vec<u8>) {
    emit_from(Origin::Relayed, stream.routed(), lines);
}

/// Waits while a reader is behind. Safe to cancel.
pub async fn has_room() {
    for outlet in &OUTLETS {
        outlet.holds_at_most(outlet::RELAY_BYTES).await;
    }
}

/// Shows `line` under all other output until it is replaced; an empty one removes it. Does nothing
/// unless [`shows_progress`].
pub fn progress(line: impl Into<Line>) {
    if shows_progress() {
        let line = line.into();
        // Wrapping is off while it is drawn, so that erasing one row erases all of it.
        let drawn = format!("\x1b[?7l{}\x1b[?7h", line.render(has_colour(Stream::Err)));
        let drawn = if line.width() == 0 {
            String::new()
        } else {
            drawn
        };
        let before = std::mem::replace(&mut *lock(&PROGRESS), drawn.clone());
        if before != drawn {
            send(Stream::Err, [ERASE, drawn.as_bytes()].concat(), Origin::Own);
        }
    }
}

/// Whether someone is watching a terminal.
pub fn shows_progress() -> bool {
    settings().live
}

/// Whether `--json` was given.
pub fn wants_json() -> bool {
    settings().json
}

/// How lines are written.
pub fn log_format() -> LogFormat {
    settings().format
}

/// Whether `stream` shows colour.
pub fn has_colour(stream: Stream) -> bool {
    settings().colour[stream.routed() as usize]
}

/// Queues all output from now on. Call it before starting work that has a deadline.
pub fn detach() {
    DETACHED.store(true, Relaxed);
}

/// Sets when the process stops waiting for a stalled reader and exits. By default it waits until
/// all is written, or [`finish`] is told to stop.
pub fn give_up_at(deadline: Instant) {
    *lock(&GIVE_UP_AT) = Some(deadline);
}

/// Waits until all queued output is written.
pub async fn drained() {
    for outlet in &OUTLETS {
        outlet.holds_at_most(0).await;
    }
}

/// How much output has not been written, at most.
pub fn unwritten_bytes() -> usize {
    OUTLETS.iter().map(Outlet::unwritten_bytes).sum()
}

/// Drops the output that is still queued, and returns how much has not been written, at most.
pub fn discard() -> usize {
    OUTLETS.iter().map(Outlet::discard).sum()
}

/// Sets `--json` and the log format. Call it before anything is printed.
pub fn configure(json: bool, format: LogFormat) {
    SETTINGS.get_or_init(|| Settings::detect(json, format));
}

/// Writes `bytes` as they are, above the progress line. The caller has made them safe.
pub fn emit(stream: Stream, bytes: Vec<u8>) {
    emit_from(Origin::Own, stream, bytes);
}

fn emit_from(origin: Origin, stream: Stream, bytes: Vec<u8>) {
    if bytes.is_empty() {
        return;
    }
    let progress = lock(&PROGRESS);
    if !progress.is_empty() && (stream == Stream::Err || settings().one_destination) {
        send(
            stream,
            [ERASE, &bytes, progress.as_bytes()].concat(),
            origin,
        );
    } else {
        send(stream, bytes, origin);
    }
}

/// Lets the reader catch up, until `stop` ends or the time comes to [`give_up_at`]. Returns `false`
/// if output was the command's only work, as it never [detached](detach), and some of it was lost.
pub async fn finish(stop: impl Future<Output = ()>) -> bool {
    progress("");
    let (detached, deadline) = (DETACHED.load(Relaxed), *lock(&GIVE_UP_AT));
    let mut whole = true;
    let write_the_rest = async {
        drained().await;
        if let Some(error) = outlet::stdout_error() {
            tracing::error!("stdout could not be written, so the output is incomplete: {error}");
            whole = false;
            drained().await;
        }
    };
    tokio::select! {
        biased;
        () = write_the_rest => {}
        Some(()) = async { tokio::time::sleep_until(deadline?.into()).await; Some(()) } => {}
        () = stop => {}
    }
    whole || detached
}

const ERASE: &[u8] = b"\r\x1b[2K";

static SETTINGS: OnceLock<Settings> = OnceLock::new();
static DETACHED: AtomicBool = AtomicBool::new(false);
static GIVE_UP_AT: Mutex<Option<Instant>> = Mutex::new(None);
static PROGRESS: Mutex<String> = Mutex::new(String::new());
static OUTLETS: [Outlet; 2] = [Outlet::new(), Outlet::new()];

struct Settings {
    json: bool,
    format: LogFormat,
    colour: [bool; 2],
    live: bool,
    /// Both streams lead to one terminal, pipe or file, so their order matters.
    one_destination: bool,
}

impl Settings {
    fn detect(json: bool, format: LogFormat) -> Self {
        let plain = format == LogFormat::Plain;
        let choices = [
            AutoStream::choice(&std::io::stdout()),
            AutoStream::choice(&std::io::stderr()),
        ];
        let [out, err] = [Stream::Out, Stream::Err].map(|stream| {
            rustix::fs::fstat(stream.fd())
                .ok()
                .map(|file| (file.st_dev, file.st_ino))
        });
        Self {
            json,
            format,
            colour: choices.map(|choice| plain && choice != ColorChoice::Never),
            live: plain
                && std::io::stderr().is_terminal()
                && env::var("TERM").is_some_and(|term| term != "dumb"),
            one_destination: out == err,
        }
    }
}

impl Stream {
    fn routed(self) -> Self {
        if wants_json() { Self::Err } else { self }
    }

    fn fd(self) -> BorrowedFd<'static> {
        match self {
            Self::Out => rustix::stdio::stdout(),
            Self::Err => rustix::stdio::stderr(),
        }
    }
}

fn settings() -> &'static Settings {
    SETTINGS.get_or_init(|| Settings::detect(false, LogFormat::Plain))
}

fn outlet(stream: Stream) -> &'static Outlet {
    &OUTLETS[if settings().one_destination {
        0
    } else {
        stream as usize
    }]
}

fn send(stream: Stream, bytes: Vec<u8>, origin: Origin) {
    if DETACHED.load(Relaxed) {
        outlet(stream).push(stream, bytes, origin);
    } else {
        outlet::write(stream, &bytes);
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
