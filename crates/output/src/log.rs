//! `tracing` events as lines on stderr: plain, JSON, or annotations on GitHub Actions.

use std::fmt::Debug;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use jiff::Timestamp;
use serde_json::Value;
use tracing::field::{Field, Visit};
use tracing::level_filters::LevelFilter;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;

use crate::console::{self, Line, Stream, Tone};
pub use crate::console::{LogFormat, json_line};
use crate::{env, github, secrets};

/// Says that the command stays up, so that each plain log line starts with the time.
pub fn show_times() {
    SHOW_TIMES.store(true, Relaxed);
}

/// Whether the command has said that it [stays up](show_times).
pub fn shows_times() -> bool {
    SHOW_TIMES.load(Relaxed)
}

/// Sends events to the console from now on: those that `RUST_LOG` and the count of `-v` flags select.
pub fn install(verbosity: u8) {
    let logger = Logger {
        annotate: env::on_github_actions(),
    };
    let filter = filter(verbosity, env::var("RUST_LOG").as_deref());
    // Fails only if a subscriber is installed already, and then that one serves.
    let _ = tracing_subscriber::registry()
        .with(logger)
        .with(filter)
        .try_init();
}

/// The start of the name of each of our crates.
const OURS: &str = "timewindow";

static SHOW_TIMES: AtomicBool = AtomicBool::new(false);

/// Jobs inherit `RUST_LOG`, and it may be meant for them. So one that cannot be read, or that is about
/// other crates, leaves our lines as they are; and none hides why a command failed.
fn filter(verbosity: u8, rust_log: Option<&str>) -> Targets {
    let mut targets: Targets = rust_log
        .and_then(|text| text.parse().ok())
        .unwrap_or_default();
    let named = targets
        .iter()
        .find(|(target, _)| *target == OURS)
        .map(|(_, level)| level);
    let asked = named
        .or(targets.default_level())
        .unwrap_or(LevelFilter::INFO);
    let least = if verbosity == 0 {
        LevelFilter::ERROR
    } else {
        LevelFilter::DEBUG
    };
    if 1 < verbosity {
        targets = targets.with_default(LevelFilter::DEBUG);
    }
    targets.with_target(OURS, asked.max(least))
}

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
            Level::INFO => Line::default(),
            _ => Tone::Dim.line("debug: "),
        };
        let time = shows_times().then(|| Tone::Dim.line(format_args!("{:.3} ", Timestamp::now())));
        time.unwrap_or_default()
            .join(label)
            .join(body)
            .render(console::has_colour(Stream::Err))
    }
}

impl<S: Subscriber> Layer<S> for Logger {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut fields = Fields::default();
        event.record(&mut fields);
        // The `log` crate's events say where in a library's source they arose.
        fields.rest.retain(|(name, _)| !name.starts_with("log."));
        let level = *event.metadata().level();
        let line = match console::log_format() {
            LogFormat::Plain => self.plain(level, fields),
            LogFormat::Json => json_line(level, &fields.message, fields.rest),
        };
        console::emit(Stream::Err, (line + "\n").into_bytes());
    }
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
        // Before it is quoted once more, which would respell a secret in it.
        let value = secrets::redact(value);
        match field.name() {
            "message" => self.message = value.into(),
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rust_log_and_flags_choose_the_levels_but_never_hide_our_errors() {
        let (error, info, debug) = (Some(Level::ERROR), Some(Level::INFO), Some(Level::DEBUG));
        for (verbosity, rust_log, ours, theirs) in [
            (0, None, info, None),
            (1, None, debug, None),
            (2, None, debug, debug),
            (0, Some("debug"), debug, debug),
            (0, Some("h2=debug"), info, debug),
            (0, Some("job=trace"), info, None),
            (0, Some("job=loud"), info, None),
            (0, Some("off"), error, None),
            (0, Some("info,timewindow=off"), error, info),
            (1, Some("error"), debug, error),
        ] {
            let filter = filter(verbosity, rust_log);
            let most = |target| {
                let levels = [Level::DEBUG, Level::INFO, Level::WARN, Level::ERROR];
                levels
                    .into_iter()
                    .find(|level| filter.would_enable(target, level))
            };
            assert_eq!(
                (most("timewindow_bundle"), most("h2")),
                (ours, theirs),
                "{rust_log:?}"
            );
        }
    }
}
