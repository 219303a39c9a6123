//! What is wrong with a config, and how that is shown.

use std::fmt;

use annotate_snippets::{AnnotationKind, Group, Origin, Renderer, Snippet};
use serde::Serialize;
use timewindow_output::console::{self, LogFormat, Stream};
use timewindow_output::{env, github, text};
use tracing::Level;

/// Problems, in the order of their lines. Past the first hundred, one more gives the count of the rest.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Problems(Vec<Problem>);

/// One thing that is wrong, or worth a look.
#[derive(Clone, Debug, Serialize)]
pub struct Problem {
    /// Whether it stops the command.
    pub severity: Severity,
    /// The config file.
    pub file: String,
    /// Its line, from 1, unless it lies in the whole file, a variable or a flag.
    pub line: Option<usize>,
    /// What was written there; only the key, if the value may be secret.
    pub value: Option<String>,
    /// The cause.
    pub message: String,
    /// What to do about it.
    pub remedy: Option<String>,
    #[serde(skip)]
    pub(crate) quote: Option<Quote>,
}

/// Whether a problem stops the command.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    /// It does.
    Error,
    /// It does not.
    Note,
}

#[derive(Clone, Debug)]
pub(crate) struct Quote {
    pub(crate) lead: String,
    pub(crate) marked: String,
}

/// A file's first problems of one severity, and how many more there are.
#[derive(Default)]
pub(crate) struct Listed {
    first: Vec<Problem>,
    more: usize,
    described: usize,
}

impl Listed {
    const MOST: usize = 100;

    /// Only a problem that is listed is described, since a file can have millions.
    pub(crate) fn add(&mut self, line: Option<usize>, describe: impl FnOnce() -> Problem) {
        let at = self.first.partition_point(|known| known.line <= line);
        // Repeats never fill the list.
        if at == Self::MOST || self.described == 10 * Self::MOST {
            self.more += 1;
            return;
        }
        self.described += 1;
        let new = describe();
        let is_same =
            |it: &Problem| (it.line, &it.message, &it.value) == (line, &new.message, &new.value);
        if !self.first.iter().any(is_same) {
            self.first.insert(at, new);
            self.more += self.first.len().saturating_sub(Self::MOST);
            self.first.truncate(Self::MOST);
        }
    }

    fn count_of_the_rest(&self) -> Option<Problem> {
        let last = self.first.last().filter(|_| self.more != 0)?;
        Some(Problem {
            severity: last.severity,
            file: last.file.clone(),
            line: None,
            value: None,
            message: format!("and {} more", self.more),
            remedy: None,
            quote: None,
        })
    }
}

impl Problems {
    /// Each problem.
    pub fn as_slice(&self) -> &[Problem] {
        &self.0
    }

    /// Adds another file's problems.
    pub fn append(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    /// Prints each problem on stderr.
    pub fn print(&self) {
        let annotate = env::on_github_actions();
        let printed: String = self
            .0
            .iter()
            .map(|problem| problem.render(annotate))
            .collect();
        console::emit(Stream::Err, printed.into_bytes());
    }

    pub(crate) fn new(lists: [Listed; 2]) -> Self {
        let counts = Vec::from_iter(lists.iter().filter_map(Listed::count_of_the_rest));
        let mut problems = Vec::from_iter(lists.into_iter().flat_map(|list| list.first));
        problems.sort_by_key(|problem| problem.line);
        problems.extend(counts);
        Self(problems)
    }

    pub(crate) fn has_errors(&self) -> bool {
        self.0
            .iter()
            .any(|problem| problem.severity == Severity::Error)
    }
}

impl Problem {
    fn render(&self, annotate: bool) -> String {
        let level = if self.severity == Severity::Error {
            Level::ERROR
        } else {
            Level::WARN
        };
        match console::log_format() {
            LogFormat::Json => console::json_line(level, &self.to_string(), []) + "\n",
            LogFormat::Plain if annotate => {
                let at = self.line.map(|line| (self.file.as_str(), line));
                format!(
                    "{}\n{}",
                    github::annotation(level, at, &self.to_string()),
                    self.diagnostic()
                )
            }
            LogFormat::Plain => self.diagnostic(),
        }
    }

    fn diagnostic(&self) -> String {
        let level = match self.severity {
            Severity::Error => annotate_snippets::Level::ERROR,
            Severity::Note => annotate_snippets::Level::NOTE,
        };
        let file = text::clean(&self.file);
        let mut group = Group::with_title(level.primary_title(text::clean(&self.message)));
        group = match (&self.quote, self.line) {
            (Some(Quote { lead, marked }), Some(line)) => {
                let mark = AnnotationKind::Primary.span(lead.len()..lead.len() + marked.len());
                let source = Snippet::source(format!("{lead}{marked}"));
                group.element(source.path(file).line_start(line).annotation(mark))
            }
            (_, Some(line)) => group.element(Origin::path(file).line(line)),
            (_, None) => group.element(Origin::path(file)),
        };
        if let Some(remedy) = &self.remedy {
            group = group.element(annotate_snippets::Level::HELP.message(text::clean(remedy)));
        }
        let renderer = if console::has_colour(Stream::Err) {
            Renderer::styled()
        } else {
            Renderer::plain()
        };
        renderer.render(&[group]) + "\n\n"
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.file)?;
        self.line.map_or(Ok(()), |line| write!(f, ":{line}"))?;
        write!(f, ": {}", self.message)?;
        self.remedy
            .as_ref()
            .map_or(Ok(()), |remedy| write!(f, "; {remedy}"))
    }
}

impl fmt::Display for Problems {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines: Vec<_> = self.0.iter().map(Problem::to_string).collect();
        f.write_str(&lines.join("\n"))
    }
}

impl std::error::Error for Problems {}
