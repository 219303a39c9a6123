//! The kinds of line in a crontab.

use crate::Format;
use crate::job::Job;
use crate::variable::Variable;

pub(crate) struct Line<'a> {
    /// From 1.
    pub(crate) number: usize,
    pub(crate) text: &'a str,
    pub(crate) kind: Kind<'a>,
}

pub(crate) enum Kind<'a> {
    Blank,
    /// Without its `#`.
    Comment(&'a str),
    Variable(Variable<'a>),
    Job(Job<'a>),
    /// The cause, then the remedy.
    Unusable(String),
}

pub(crate) fn read_all(text: &str, format: Format) -> Vec<Line<'_>> {
    let read = |(number, text)| {
        // Files that were joined have a byte-order mark at the start of each.
        let text = str::trim_start_matches(text, [' ', '\t', '\u{feff}']).trim_end_matches('\r');
        let kind = Kind::read(text, format);
        Line { number, text, kind }
    };
    (1..).zip(text.lines()).map(read).collect()
}

impl<'a> Line<'a> {
    pub(crate) fn job(&self) -> Option<&Job<'a>> {
        match &self.kind {
            Kind::Job(job) => Some(job),
            _ => None,
        }
    }
}

impl<'a> Kind<'a> {
    fn read(text: &'a str, format: Format) -> Self {
        if text.trim().is_empty() {
            Self::Blank
        } else if let Some(comment) = text.strip_prefix('#').filter(|text| !text.contains('\r')) {
            Self::Comment(comment)
        } else if text.contains(['\0', '\r', char::REPLACEMENT_CHARACTER]) {
            Self::Unusable(
                "it is not one line of UTF-8 text; save the file in the UTF-8 encoding, with LF or CRLF line ends"
                    .to_owned(),
            )
        } else if let Some(variable) = Variable::read(text) {
            Self::Variable(variable)
        } else {
            Job::read(text, format).map_or_else(Self::Unusable, Self::Job)
        }
    }
}
