//! A `NAME = value` line, and the variables that mean something to cron itself.

use timewindow::Zone;
use timewindow_output::secrets::Secrets;

use crate::BLANKS;

const QUOTES: [char; 2] = ['"', '\''];

#[derive(Clone, Copy)]
pub(crate) struct Variable<'a> {
    pub(crate) name: &'a str,
    pub(crate) value: &'a str,
    /// The value as it stands in the line.
    written: &'a str,
}

impl<'a> Variable<'a> {
    /// `None` if `line` sets no variable that a config could hold.
    pub(crate) fn read(line: &'a str) -> Option<Self> {
        let (name, written) = line.split_once('=')?;
        let name = name.trim_end_matches(BLANKS);
        let name = unquoted(name).unwrap_or(name);
        if name.is_empty() || name.contains(|c: char| c.is_whitespace() || "$,".contains(c)) {
            return None;
        }
        let written = written.trim_matches(BLANKS);
        let value = match written.chars().next().filter(|c| QUOTES.contains(c)) {
            Some(quote) => unquoted(written).filter(|inner| !inner.contains(quote))?,
            None => written,
        };
        // Whatever its manual says, cron trims the end and takes off quotes once more.
        let value = value.trim_end_matches(BLANKS);
        Some(Self {
            name,
            value: unquoted(value).unwrap_or(value),
            written,
        })
    }

    /// Whether jobs get it. Cron sets `LOGNAME` itself.
    pub(crate) fn reaches_jobs(self) -> bool {
        self.name != "LOGNAME"
    }

    /// Whether its name sounds secret, or its value holds credentials.
    pub(crate) fn looks_secret(self) -> bool {
        let none = Secrets::default();
        (none.is_secret_variable(self.name) && !self.value.is_empty())
            || *Secrets::default().add_url(self.value) != none
    }

    /// What does not carry over, or may not be what its author meant. Schedules are read in `zone`.
    pub(crate) fn remark(self, zone: &Zone, host_zone: &Zone) -> Option<String> {
        let Self { name, value, .. } = self;
        let is_quoted = self.written.starts_with(QUOTES);
        Some(match name {
            "MAILTO" | "MAILFROM" | "CONTENT_TYPE" | "CONTENT_TRANSFER_ENCODING" if !value.is_empty() => format!(
                "`{name}` is now only a variable, since bundle sends no mail; output goes to its log and to \
                 `bundle logs`, and a `[notify]` table with a `url` or a `command` is told of failures"
            ),
            "RANDOM_DELAY" => format!(
                "`RANDOM_DELAY` is now only a variable, as under Debian's cron; to spread the starts, set `jitter = \"{}m\"`",
                value.parse::<u32>().unwrap_or(10)
            ),
            "LOGNAME" => "cron ignores `LOGNAME`, so jobs do not get this value; to run them as another user, set `user`".to_owned(),
            "TZ" if Zone::named(value).ok().as_ref() != Some(zone) => format!(
                "`TZ` is only a variable for the jobs, as under cron, and schedules are read in {zone}; to change that, set `timezone`"
            ),
            "CRON_TZ" if Zone::named(value).is_ok_and(|named| named != *host_zone) => format!(
                "`CRON_TZ` moves the schedules below it, though Debian's cron ignored it and used {host_zone}; to keep that, change their `timezone`"
            ),
            "HOME" if !value.starts_with('/') => {
                "`HOME` is not an absolute path, so jobs start in their user's home; to change that, set `cwd`".to_owned()
            }
            _ if value.contains("${") || value.contains("$(") || value.split(':').any(|part| part.starts_with(['$', '~'])) => format!(
                "`{name}` is passed as written, since cron expands nothing in it; to expand it, set it in `command`"
            ),
            _ if !is_quoted && value.contains(" #") => format!(
                "the `#` and what follows are part of `{name}`, as under cron; if that is a comment, remove it"
            ),
            _ if is_quoted && self.written.trim_end_matches(QUOTES).ends_with(BLANKS) => format!(
                "`{name}` has lost the blanks at its end, as under Debian's cron; if they matter, add them in `env`"
            ),
            _ => return None,
        })
    }
}

fn unquoted(text: &str) -> Option<&str> {
    QUOTES
        .iter()
        .find_map(|&quote| text.strip_prefix(quote)?.strip_suffix(quote))
}
