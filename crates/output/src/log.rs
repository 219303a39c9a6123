//! `tracing` events as lines on stderr: plain, JSON, or annotations on GitHub Actions.

use std::fmt::Debug;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use jiff::Timestamp;
use serde_json::Value;
use tracing::field::{Field, Visit};
use tracing::level_filters::LevelFilter;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Level, Metadata, Subscriber};

use crate::console::{self, Line, Stream, Tone};
pub use crate::console::{LogFormat, json_line};
use crate::{env, github};

/// Starts each plain log line with the time, as suits a command that stays up.
pub fn show_times() {
    SHOW_TIMES.store(true, Relaxed);
}

/// Sends `tracing` events to the console from now on.
pub fn install() {
    // Fails only if a subscriber is installed already, and then that one serves.
    let _ = tracing::subscriber::set_global_default(Logger {
        annotate: env::on_github_actions(),
    });
}

static SHOW_TIMES: AtomicBool = AtomicBool::new(false);

struct Logger {
    annotate: bool,
}

impl Logger {
    fn plain(&self, level: Level, Fields { message, rest }: Fields) -> String {
        let body = rest
            .iter()
            .fold(Line::from(message), |line, (name, value)| {
                let line = line.with(Tone::Dim, format_args!(" {name}="));
                match value.as_str() {
                    Some(word) if !word.is_empty() && !word.contains(' ') => line.plain(word),
                    _ => line.plain(value),
                }
            });
        let label = match level {
            Level::ERROR | Level::WARN if self.annotate => {
                return github::annotation(level, None, &body.to_string());
            }
            Level::ERROR => Tone::Bad.line("error: "),
            Level::WARN => Tone::Warn.line("warning: "),
            _ => Line::default(),
        };
        let time = SHOW_TIMES
            .load(Relaxed)
            .then(|| Tone::Dim.line(format_args!("{:.3} ", Timestamp::now())));
        time.unwrap_or_default()
            .join(label)
            .join(body)
            .render(console::has_colour(Stream::Err))
    }
}

/// Spans are never enabled, so there is nothing to keep track of.
impl Subscriber for Logger {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        // Libraries log addresses and headers that we would not.
        metadata.is_event()
            && *metadata.level() <= Level::INFO
            && metadata.target().starts_with("timewindow")
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(LevelFilter::INFO)
    }

    fn event(&self, event: &Event<'_>) {
        let mut fields = Fields::default();
        event.record(&mut fields);
        let level = *event.metadata().level();
        let line = match console::log_format() {
            LogFormat::Plain => self.plain(level, fields),
            LogFormat::Json => json_line(level, &fields.message, fields.rest),
        };
        console::emit(Stream::Err, (line + "\n").into_bytes());
    }

    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }
    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

#[derive(Default)]
struct Fields {
    message: String,
    rest: Vec<(&'static str, Value)>,
}

impl Visit for Fields {
    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.record_str(field, &format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        match field.name() {
            "message" => value.clone_into(&mut self.message),
            name => self.rest.push((name, value.into())),
        }
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.rest.push((field.name(), value.into()));
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.rest.push((field.name(), value.into()));
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.rest.push((field.name(), value.into()));
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.rest.push((field.name(), value.into()));
    }
}
