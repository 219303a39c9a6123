//! A line of output, with colour that only the command can add.

use std::fmt::{self, Display, Write};

use anstyle::{AnsiColor, Style};
use unicode_width::UnicodeWidthStr;

use crate::text;

/// What a piece of text means to the reader. A terminal shows it as colour.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tone {
    /// Ordinary text.
    Plain,
    /// A name or heading.
    Strong,
    /// Background detail.
    Dim,
    /// Something is under way, or planned.
    Active,
    /// All is well.
    Good,
    /// Worth a look.
    Warn,
    /// Something failed.
    Bad,
}

/// One line of text in several tones. Whatever is added is first made [`text::clean`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Line(Vec<(Tone, String)>);

impl Tone {
    /// A line of `text` in this tone.
    pub fn line(self, text: impl Display) -> Line {
        Line::default().with(self, text)
    }

    fn style(self) -> Style {
        match self {
            Self::Plain => Style::new(),
            Self::Strong => Style::new().bold(),
            Self::Dim => Style::new().dimmed(),
            Self::Active => AnsiColor::Cyan.on_default(),
            Self::Good => AnsiColor::Green.on_default(),
            Self::Warn => AnsiColor::Yellow.on_default(),
            Self::Bad => AnsiColor::Red.on_default().bold(),
        }
    }
}

impl Line {
    /// A line of the user's own record, as it was stored: made [`text::inert`], but not masked.
    pub fn stored(text: &str) -> Self {
        Self(vec![(Tone::Plain, text::inert(text).into_owned())])
    }

    /// Adds `text` in `tone`.
    #[must_use]
    pub fn with(mut self, tone: Tone, text: impl Display) -> Self {
        let text = text.to_string();
        let cleaned = match text::clean(&text) {
            std::borrow::Cow::Owned(cleaned) => cleaned,
            std::borrow::Cow::Borrowed(_) => text,
        };
        self.0.push((tone, cleaned));
        self
    }

    /// Adds plain `text`.
    #[must_use]
    pub fn plain(self, text: impl Display) -> Self {
        self.with(Tone::Plain, text)
    }

    /// Adds another line's pieces.
    #[must_use]
    pub fn join(mut self, other: Self) -> Self {
        self.0.extend(other.0);
        self
    }

    /// How many terminal columns it takes.
    pub fn width(&self) -> usize {
        self.0.iter().map(|(_, text)| text.width()).sum()
    }

    /// The line as literal Markdown, fit for a table cell.
    pub fn markdown(&self) -> String {
        text::markdown(&self.to_string())
    }

    /// The line for output, without its line feed.
    pub fn render(&self, colour: bool) -> String {
        if !colour {
            // Pieces that are harmless apart may spell a command together.
            return text::inert(&self.to_string()).into_owned();
        }
        self.0.iter().fold(String::new(), |mut line, (tone, text)| {
            let style = tone.style();
            let _ = write!(line, "{style}{text}{style:#}");
            line
        })
    }
}

impl Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(_, text)| f.write_str(text))
    }
}

impl From<&str> for Line {
    fn from(text: &str) -> Self {
        Tone::Plain.line(text)
    }
}

impl From<String> for Line {
    fn from(text: String) -> Self {
        Tone::Plain.line(text)
    }
}
