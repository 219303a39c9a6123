//! Where a setting came from, and the way to report a problem there.

use std::fmt::{self, Display};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use timewindow_output::text;

use crate::problem::{Problem, Problems, Quote, Severity};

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
    problems: Mutex<Vec<Problem>>,
}

impl Place {
    /// Records an error here. `remedy` says what to write instead.
    pub fn report(&self, cause: impl Display, remedy: impl Display) -> Reported {
        self.record(Severity::Error, &cause.to_string(), &remedy.to_string());
        Reported(())
    }

    /// Records an error whose text reads "cause; remedy".
    pub fn report_error(&self, error: impl Display) -> Reported {
        let text = error.to_string();
        let (cause, remedy) = text.split_once("; ").unwrap_or((&text, ""));
        self.report(cause, remedy)
    }

    /// Records something that is allowed but may be a mistake.
    pub fn note(&self, note: impl Display) {
        self.record(Severity::Note, &note.to_string(), "");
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

    /// Reports the first error on each line. A broken line may hold a secret, so only its key is quoted.
    pub(crate) fn report_syntax(&self, errors: &[toml::de::Error]) {
        let mut last_line = None;
        for error in errors {
            let (line, span) = self.file.line_at(error.span().map_or(0, |span| span.start));
            if last_line.replace(line) != Some(line) {
                let written = &self.file.text[span.clone()];
                let key = written
                    .find('=')
                    .filter(|&end| !written[..end].contains(':'));
                let key = key.map_or(
                    if written.starts_with('[') {
                        written
                    } else {
                        ""
                    },
                    |end| &written[..end],
                );
                let unseen = written.chars().find(|c| !c.is_ascii() && c.is_whitespace());
                let remedy = unseen.map_or(
                    "write `key = \"value\"`, with text in straight quotes and each key once"
                        .to_owned(),
                    |space| {
                        format!(
                            "replace the U+{:04X} on this line with a plain space",
                            u32::from(space)
                        )
                    },
                );
                self.key(span.start..span.start + key.trim_end().len())
                    .report(
                        format_args!("this is not valid TOML: {}", error.message()),
                        remedy,
                    );
            }
        }
    }

    pub(crate) fn take_problems(&self) -> Problems {
        Problems::sorted(std::mem::take(&mut self.file.problems()))
    }

    fn at(&self, origin: Origin) -> Self {
        Self {
            file: Arc::clone(&self.file),
            origin,
        }
    }

    fn record(&self, severity: Severity, cause: &str, remedy: &str) {
        let mut problem = Problem {
            severity,
            file: self.file.path.display().to_string(),
            line: None,
            value: None,
            message: cause.to_owned(),
            remedy: Some(remedy.to_owned()).filter(|remedy| !remedy.is_empty()),
            quote: None,
        };
        match &self.origin {
            Origin::File => {}
            Origin::Key(key) => self.file.locate(&mut problem, key.start, key),
            Origin::Value { key, value } => self.file.locate(&mut problem, key.start, value),
            Origin::Outside { name, value } => {
                let shown = value
                    .as_ref()
                    .map(|value| format!("={value}"))
                    .unwrap_or_default();
                problem.message = format!("{name}{shown}: {cause}");
                problem.value.clone_from(value);
            }
        }
        self.file.problems().push(problem);
    }
}

impl fmt::Debug for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Place").field(&self.file.path).finish()
    }
}

impl File {
    /// Quotes `marked`, and its key if that comes just before. The rest of the line may hold a secret.
    fn locate(&self, problem: &mut Problem, key_start: usize, marked: &Range<usize>) {
        const LONGEST: usize = 200;
        let (number, line) = self.line_at(marked.start);
        let excerpt = |range| {
            self.text
                .get(range)
                .map(|part: &str| text::excerpt(part.as_bytes(), false, LONGEST))
        };
        let value = excerpt(marked.start..marked.end.min(line.end)).unwrap_or_default();
        let near = line.start <= key_start && marked.start.saturating_sub(key_start) < LONGEST;
        let lead = self
            .text
            .get(key_start..marked.start)
            .filter(|_| near)
            .unwrap_or_default();
        problem.line = Some(number);
        if !value.is_empty() {
            problem.quote = Some(Quote {
                lead: text::clean(lead).into_owned(),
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

    fn problems(&self) -> MutexGuard<'_, Vec<Problem>> {
        self.problems.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
