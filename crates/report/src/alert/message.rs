//! The JSON that `[notify]` is sent. Its `text` is in Slack's markup.

use serde_json::json;
use timewindow_output::text;

use super::{Alert, Change, Look, Memory, Sighting};

/// Slack splits a message at 4,000 characters, and the last line needs room.
const TEXT_BYTES: usize = 3000;

/// All that `memory` has not sent, as one message.
pub(crate) fn message(memory: &Memory, tool: &str, name: &str, look: &Look) -> String {
    let title = [tool, name].into_iter().chain(look.target);
    let mut text = code(&text::excerpt(
        Vec::from_iter(title).join(" ").as_bytes(),
        false,
        100,
    ));
    let mut unlisted = memory.dropped;
    for (place, alert) in memory.unsent.iter().enumerate() {
        // The line of a loss says all that is known of the failure behind it.
        let is_its_loss = |next: &Alert| next.event == Change::Lost && next.job == alert.job;
        if alert.event == Change::Failing && memory.unsent.get(place + 1).is_some_and(is_its_loss) {
            continue;
        }
        let line = line(alert, look);
        if unlisted == memory.dropped && text.len() + line.len() < TEXT_BYTES {
            text = text + "\n" + &line;
        } else {
            unlisted += 1;
        }
    }
    if unlisted != 0 {
        let status = escaped(&(look.command)("status", None));
        text += &format!("\n…and {unlisted} more. See {status}.");
    }
    let events = memory.unsent.iter().map(|alert| {
        let job = alert.job.as_deref().map(text::clean);
        json!({ "event": alert.event, "job": job, "slot": alert.slot, "reason": alert.reason })
    });
    let (name, events) = (text::clean(name), Vec::from_iter(events));
    json!({ "text": text, "tool": tool, "name": name, "events": events }).to_string()
}

fn line(alert: &Alert, look: &Look) -> String {
    let job = alert.job.as_deref();
    let command = |verb: &str| escaped(&(look.command)(verb, job));
    let who = job.map_or("The scheduler".into(), code);
    let slot = (alert.slot).map_or("a firing".into(), |slot| format!("its firing of {slot:.0}"));
    let why = (alert.reason.as_deref())
        .map_or(String::new(), |why| format!(": {}", code(&unlinked(why))));
    match alert.event {
        Change::Failing if job.is_none() => {
            format!("🔴 {who} is failing{why}. See {}.", command("status"))
        }
        Change::Failing => format!("🔴 {who} is failing{why}. See {}.", command("logs")),
        Change::Lost => format!(
            "🔴 {who} lost {slot}{why}. See {}, then make it up with {}, or accept the loss with {}.",
            command("logs"),
            command("retry"),
            command("dismiss"),
        ),
        Change::Stalled => format!("🟠 {who} is stalled{why}. See {}.", command("history")),
        Change::Changed => {
            let to = alert.sighting.and_then(Sighting::at);
            let to = to.map_or(String::new(), |at| format!(" --to {at}"));
            format!(
                "🔵 {who} has changed{why}. See {}.",
                command(&format!("diff{to}"))
            )
        }
        Change::Recovered if why.is_empty() => format!("🟢 {who} has recovered."),
        Change::Recovered => format!("⚪ {who} needs no more attention{why}."),
    }
}

/// As inline code that it cannot end.
fn code(text: &str) -> String {
    format!("`{}`", escaped(text).replace('`', "'"))
}

/// Every mention and named link in Slack starts with `<`.
fn escaped(text: &str) -> String {
    text::clean(text)
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
}

/// With a zero-width space in each bare URL, domain and `@name`, which a chat would make live.
fn unlinked(text: &str) -> String {
    let (mut broken, mut last) = (String::new(), ' ');
    for c in text.chars() {
        if matches!((last, c), ('@', _) | (':', '/')) || (last == '.' && c.is_alphabetic()) {
            broken.push('\u{200b}');
        }
        broken.push(c);
        last = c;
    }
    broken
}
