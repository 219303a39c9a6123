//! Where a setting came from, and the way to report a problem there.

use std::fmt::{self, Display};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use timewindow_output::secrets::{self, Mask, Secrets};
use timewindow_output::text;

use crate::problem::{Listed, Problem, Problems, Quote, Severity};

/// A value, or proof that the problem with it has been reported.
pub type Checked<T> = Result<T, Reported>;

/// Proof that a problem has been reported. Only [`Place::report`] makes one, so an unusable value
/// can never pass in silence.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reported(());

/// A place in a config file, or the variable or flag that overrides one.
#[derive(Clone)]
pub struct Place {
    file: Arc<File>,
    origin: Origin,
}

#[derive(Clone)]
enum Origin {
    File,
    /// Only the key is quoted.
    Key(Range<usize>),
    Value {
        key: Range<usize>,
        value: Range<usize>,
    },
    Outside {
        name: String,
        value: Option<String>,
    },
}

struct File {
    path: PathBuf,
    folder: PathBuf,
    text: String,
    line_starts: OnceLock<Vec<usize>>,
    /// Errors and notes apart, so that notes cannot crowd out an error.
    problems: Mutex<[Listed; 2]>,
}

const LONGEST_QUOTE: usize = 200;
const LONGEST_MESSAGE: usize = 2000;

impl Place {
    /// Records an error here. `remedy` says what to write instead.
    pub fn report(&self, cause: impl Display, remedy: impl Display) -> Reported {
        self.record(Severity::Error, &cause, &remedy);
        Reported(())
    }

    /// Records an error whose text reads "cause; remedy". The cause may quote anything.
    pub fn report_error(&self, error: impl Display) -> Reported {
        let text = error.to_string();
        let (cause, remedy) = cause_and_remedy(&text);
        self.report(cause, remedy)
    }

    /// Records something that is allowed but may be a mistake.
    pub fn note(&self, note: impl Display) {
        self.record(Severity::Note, &note, &"");
    }

    /// The config file, as the user named it.
    pub fn path(&self) -> &Path {
        &self.file.path
    }

    /// The absolute folder of the config file, where relative paths start.
    pub fn folder(&self) -> &Path {
        &self.file.folder
    }

    pub(crate) fn file(path: &Path, text: &str) -> Self {
        let absolute = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
        let file = File {
            path: path.to_owned(),
            folder: absolute.parent().unwrap_or(&absolute).to_owned(),
            text: text.to_owned(),
            line_starts: OnceLock::new(),
            problems: Mutex::default(),
        };
        Self {
            file: Arc::new(file),
            origin: Origin::File,
        }
    }

    pub(crate) fn key(&self, key: Range<usize>) -> Self {
        self.at(Origin::Key(key))
    }

    /// The value under this key, or an item of this value.
    pub(crate) fn value(&self, value: Range<usize>) -> Self {
        match &self.origin {
            Origin::Key(key) | Origin::Value { key, .. } => self.at(Origin::Value {
                key: key.clone(),
                value,
            }),
            Origin::File | Origin::Outside { .. } => self.clone(),
        }
    }

    pub(crate) fn outside(&self, name: &str, value: &str) -> Self {
        self.at(Origin::Outside {
            name: name.to_owned(),
            value: Some(value.to_owned()),
        })
    }

    /// This place, without quoting its value.
    pub(crate) fn hidden(&self) -> Self {
        match &self.origin {
            Origin::Value { key, .. } => self.key(key.clone()),
            Origin::Outside { name, .. } => self.at(Origin::Outside {
                name: name.clone(),
                value: None,
            }),
            Origin::File | Origin::Key(_) => self.clone(),
        }
    }

    /// The number and extent of the line that holds `offset`.
    pub(crate) fn line_at(&self, offset: usize) -> (usize, Range<usize>) {
        self.file.line_at(offset)
    }

    /// The line of this place, with nothing quoted.
    pub(crate) fn unquoted(&self) -> Self {
        match &self.origin {
            Origin::Key(key) | Origin::Value { key, .. } => self.key(key.start..key.start),
            Origin::File | Origin::Outside { .. } => self.hidden(),
        }
    }

    pub(crate) fn take_problems(&self) -> Problems {
        Problems::new(std::mem::take(&mut self.file.problems()))
    }

    fn at(&self, origin: Origin) -> Self {
        Self {
            file: Arc::clone(&self.file),
            origin,
        }
    }

    fn record(&self, severity: Severity, cause: &dyn Display, remedy: &dyn Display) {
        let line = match &self.origin {
            Origin::Key(span) | Origin::Value { value: span, .. } => {
                Some(self.line_at(span.start).0)
            }
            Origin::File | Origin::Outside { .. } => None,
        };
        let describe = || self.describe(severity, line, cause, remedy);
        self.file.problems()[severity as usize].add(line, describe);
    }

    fn describe(
        &self,
        severity: Severity,
        line: Option<usize>,
        cause: &dyn Display,
        remedy: &dyn Display,
    ) -> Problem {
        let mask = self.mask();
        let cause = shown(&cause.to_string(), &mask, LONGEST_MESSAGE);
        let remedy = shown(&remedy.to_string(), &mask, LONGEST_MESSAGE);
        let mut problem = Problem {
            severity,
            file: self.file.path.display().to_string(),
            line,
            value: None,
            message: cause.clone(),
            remedy: Some(remedy).filter(|remedy| !remedy.is_empty()),
            quote: None,
        };
        match &self.origin {
            Origin::File => {}
            Origin::Key(key) => self.file.locate(&mut problem, key.start, key, &mask),
            Origin::Value { key, value } => self.file.locate(&mut problem, key.start, value, &mask),
            Origin::Outside { name, value } => {
                let value = value
                    .as_ref()
                    .map(|value| shown(value, &mask, LONGEST_QUOTE));
                let given = value
                    .as_ref()
                    .map(|value| format!("={value}"))
                    .unwrap_or_default();
                problem.message = format!("{name}{given}: {cause}");
                problem.value = value;
            }
        }
        problem
    }

    /// What was written here may be a secret that strayed, which nobody has registered.
    fn mask(&self) -> Mask {
        let at = |span: &Range<usize>| self.file.text.get(span.clone()).unwrap_or_default();
        let written = match &self.origin {
            Origin::File => ["", ""],
            Origin::Key(key) => [at(key), ""],
            Origin::Value { key, value } => [at(key), at(value)],
            Origin::Outside { value, .. } => [value.as_deref().unwrap_or_default(), ""],
        };
        let mut found = Secrets::default();
        for text in written {
            found.add_strays(&text[..text.floor_char_boundary(4 * LONGEST_MESSAGE)]);
        }
        Mask::new(&found, secrets::SHORTEST)
    }
}

impl fmt::Debug for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Place").field(&self.file.path).finish()
    }
}

impl File {
    /// Quotes `marked`, and its key if that comes just before. The rest of the line may hold a secret.
    fn locate(&self, problem: &mut Problem, key_start: usize, marked: &Range<usize>, mask: &Mask) {
        let (_, line) = self.line_at(marked.start);
        let excerpt = |range| {
            self.text
                .get(range)
                .map(|part: &str| text::excerpt(mask.apply(part).as_bytes(), false, LONGEST_QUOTE))
        };
        let value = excerpt(marked.start..marked.end.min(line.end)).unwrap_or_default();
        let near =
            line.start <= key_start && marked.start.saturating_sub(key_start) < LONGEST_QUOTE;
        let lead = self
            .text
            .get(key_start..marked.start)
            .filter(|_| near)
            .unwrap_or_default();
        if !value.is_empty() {
            problem.quote = Some(Quote {
                lead: text::clean(&mask.apply(lead)).into_owned(),
                marked: value.clone(),
            });
            problem.value = Some(value);
        }
    }

    /// The number and extent of the line that holds `offset`.
    fn line_at(&self, offset: usize) -> (usize, Range<usize>) {
        let starts = self.line_starts.get_or_init(|| {
            let later = memchr::memchr_iter(b'\n', self.text.as_bytes()).map(|at| at + 1);
            [0].into_iter().chain(later).collect()
        });
        let number = starts.partition_point(|&start| start <= offset);
        (
            number,
            starts[number - 1]..starts.get(number).map_or(self.text.len(), |next| next - 1),
        )
    }

    fn problems(&self) -> MutexGuard<'_, [Listed; 2]> {
        self.problems.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Looks from the end, since only the cause holds what the user wrote. An error that has no remedy
/// stays whole, for what it quotes is in backticks.
fn cause_and_remedy(error: &str) -> (&str, &str) {
    let mut is_quoted = false;
    for (at, byte) in error.bytes().enumerate().rev() {
        is_quoted ^= byte == b'`';
        if byte == b';'
            && !is_quoted
            && let Some(remedy) = error[at..].strip_prefix("; ")
        {
            return (&error[..at], remedy);
        }
    }
    (error, "")
}

/// `text` without secrets, and without its middle if it has over `longest` bytes.
fn shown(text: &str, mask: &Mask, longest: usize) -> String {
    let text = secrets::redact(&mask.apply(text)).into_owned();
    if text.len() <= longest {
        return text;
    }
    let start = &text[..text.floor_char_boundary(longest / 2)];
    let end = &text[text.ceil_char_boundary(text.len() - longest / 2)..];
    format!("{start}…{end}")
}
