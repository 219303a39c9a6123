//! A job's line: its schedule, its user, and its command with the input after `%`.

use timewindow::{Schedule, ScheduleError, Zone};

use crate::{BLANKS, Format};

const REBOOT: &str = "@reboot";

pub(crate) struct Job<'a> {
    /// Five fields, or what starts with `@`.
    fields: Vec<&'a str>,
    pub(crate) user: Option<&'a str>,
    pub(crate) command: String,
    /// What the command reads, if the line has a `%`.
    pub(crate) input: Option<String>,
}

impl<'a> Job<'a> {
    /// The error gives the cause, then the remedy.
    pub(crate) fn read(line: &'a str, format: Format) -> Result<Self, String> {
        if !line.starts_with(|c: char| c.is_ascii_digit() || "*@".contains(c)) {
            // Nothing is quoted, since it may be a secret's line with a slip in it.
            return Err("cron reads it as neither a job nor a variable; write five fields and a command, or \
                NAME=value with no `export` and nothing after a closing quote, on one line"
                .to_owned());
        }
        let count = match first_word(line).0 {
            word if word.eq_ignore_ascii_case("@every") => 2,
            word if word.starts_with('@') => 1,
            _ => 5,
        };
        let (mut fields, mut rest) = (Vec::new(), line);
        while fields.len() < count
            || (count == 5 && fields.len() < 7 && is_field(first_word(rest).0))
        {
            let (field, after) = first_word(rest);
            fields.push(field);
            rest = after;
        }
        if count < fields.len() {
            return Err(too_many(&fields));
        }
        let user = match (format, first_word(rest)) {
            (Format::System, (user, after)) => {
                if user.contains(|c: char| !c.is_alphanumeric() && !"_-.@$".contains(c)) {
                    return Err(
                        "no user's name follows its schedule; add one, or import without --system"
                            .to_owned(),
                    );
                }
                rest = after;
                Some(user)
            }
            (Format::User, (user @ ("root" | "www-data" | "nobody"), after))
                if !after.starts_with('-') =>
            {
                return Err(format!(
                    "its command starts with `{user}`, which is a user; import with --system"
                ));
            }
            (Format::User, _) => None,
        };
        let (command, input) = split_at_percent(rest);
        if command.trim().is_empty() {
            return Err("it has no command; write one after the five fields, and with --system after the user".to_owned());
        }
        if command.starts_with('-') {
            return Err(
                "its command starts with an option that only some crons have; remove that"
                    .to_owned(),
            );
        }
        Ok(Self {
            fields,
            user,
            command,
            input,
        })
    }

    pub(crate) fn is_at_reboot(&self) -> bool {
        matches!(self.fields[..], [word] if word.eq_ignore_ascii_case(REBOOT))
    }

    /// Its schedule, as a config spells it.
    pub(crate) fn schedule(&self, zone: &Zone) -> Result<String, ScheduleError> {
        if self.is_at_reboot() {
            return Ok(REBOOT.to_owned());
        }
        let written = self.fields.join(" ");
        match Schedule::parse(&written, zone) {
            // If either day field starts with `*`, cron needs both to match.
            Err(ScheduleError::AmbiguousDays { both, .. }) => {
                Schedule::parse(&both, zone).map(|_| both)
            }
            other => other.map(|_| written),
        }
    }

    /// Where the config does as the line asks, though cron did not, or as cron did, though the line may not mean it.
    pub(crate) fn remarks(&self) -> impl Iterator<Item = &'static str> {
        let weekday = self.fields.get(4).copied().unwrap_or_default();
        let nth = weekday.contains('#').then_some(
            "its `#` picks one week of the month, though Debian's cron ran it every week; to keep that, remove the `#` and its number",
        );
        let ends_on_sunday = |range: &str| range.ends_with("-sun") && range != "sun-sun";
        let weekend = weekday.to_ascii_lowercase().split([',', '/']).any(ends_on_sunday).then_some(
            "its range of days up to `sun` now fires, though Debian's cron found no day in it; to keep that, remove the range",
        );
        let input = self.input.is_some().then_some(
            "its command ends at the first `%` and reads the rest as input, as under cron; if it needs the `%` itself, \
             as `date +%F` does, write the whole line as its `command`",
        );
        [nth, weekend, input].into_iter().flatten()
    }
}

/// The first word, and what follows the blanks after it.
fn first_word(text: &str) -> (&str, &str) {
    let (word, rest) = text.split_once(BLANKS).unwrap_or((text, ""));
    (word, rest.trim_start_matches(BLANKS))
}

/// Whether `word`, after five fields, is one more, and so cannot be a command or a user.
fn is_field(word: &str) -> bool {
    let is_numeric = word.starts_with(|c: char| c.is_ascii_digit() || "*?".contains(c))
        && word
            .chars()
            .all(|c| c.is_ascii_digit() || "*?,-/#L".contains(c));
    let is_weekday = |part: &str| {
        let mut days = "sun mon tue wed thu fri sat".split(' ');
        days.any(|day| {
            part.get(..3)
                .is_some_and(|start| day.eq_ignore_ascii_case(start))
        }) && matches!(part.get(3..), Some(rest) if rest.is_empty() || rest.starts_with('#'))
    };
    is_numeric || word.split([',', '-']).all(is_weekday)
}

fn too_many(fields: &[&str]) -> String {
    let year = fields.last().filter(|last| {
        last.get(..4)
            .is_some_and(|year| year.parse::<u16>().is_ok())
    });
    match (year, Schedule::parse(&fields.join(" "), &Zone::utc())) {
        (None, Err(error)) => error.to_string(),
        _ => "a schedule has five fields and no year; write those, and test `date +%Y` in the command".to_owned(),
    }
}

/// The command, which ends at the first `%` that has no backslash, and the input after it.
fn split_at_percent(text: &str) -> (String, Option<String>) {
    let (mut command, mut rest) = (String::new(), text.chars());
    while let Some(c) = rest.next() {
        match c {
            '%' => return (command, Some(input(rest.as_str()))),
            '\\' => match rest.next() {
                Some(escaped @ ('%' | '\\')) => command.push(escaped),
                other => command.extend(['\\'].into_iter().chain(other)),
            },
            _ => command.push(c),
        }
    }
    (command, None)
}

/// Here each `%` ends a line, and a backslash escapes only a `%`, never another backslash.
fn input(text: &str) -> String {
    let pieces = Vec::from_iter(text.split("\\%").map(|piece| piece.replace('%', "\n")));
    let mut input = pieces.join("%");
    if input.trim_end_matches('\\').ends_with(|c| c != '\n') {
        input.push('\n');
    }
    input
}
