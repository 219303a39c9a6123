//! Fitting tables and prose into a terminal of 80 columns.

use textwrap::{Options, WordSplitter};
use timewindow_output::console::{Grid, Line, Tone};
use timewindow_output::text;

const COLUMNS: usize = 80;

/// Rows that start with a job's name. A name that does not fit stands above its row, whole.
pub(crate) struct Table<'a> {
    headings: &'a [&'a str],
    rows: Vec<(&'a str, Vec<Line>, Vec<Line>)>,
}

impl<'a> Table<'a> {
    pub(crate) fn new(headings: &'a [&'a str]) -> Self {
        Self {
            headings,
            rows: Vec::new(),
        }
    }

    /// Adds a row, and the lines to put under it.
    pub(crate) fn push(&mut self, name: &'a str, cells: impl Into<Vec<Line>>, under: Vec<Line>) {
        self.rows.push((name, cells.into(), under));
    }

    pub(crate) fn into_lines(self) -> Vec<Line> {
        let widths = self
            .headings
            .iter()
            .skip(1)
            .enumerate()
            .map(|(place, head)| {
                let cells = self
                    .rows
                    .iter()
                    .filter_map(|(_, cells, _)| cells.get(place));
                cells.map(Line::width).fold(head.len(), usize::max) + "  ".len()
            });
        let room = widths.fold(COLUMNS, usize::saturating_sub);
        let (mut grid, mut around) = (Grid::new(self.headings), vec![(Vec::new(), Vec::new())]);
        for (name, cells, under) in self.rows {
            let (above, beside) = match Line::from(name) {
                fitting if fitting.width() <= room => (Vec::new(), fitting),
                _ => (wrap(Tone::Plain, "", name), Line::default()),
            };
            grid.push([beside].into_iter().chain(cells));
            around.push((above, under));
        }
        let rows = grid.into_lines().zip(around);
        rows.flat_map(|(row, (above, under))| above.into_iter().chain([row]).chain(under))
            .collect()
    }
}

/// `prose` in lines that fit, each after `indent`.
pub(crate) fn wrap(tone: Tone, indent: &str, prose: &str) -> Vec<Line> {
    let options = Options::new(COLUMNS - indent.len()).word_splitter(WordSplitter::NoHyphenation);
    // First, since the halves of a secret would not be recognised.
    let prose = text::clean(prose);
    let lines = textwrap::wrap(&prose, options).into_iter();
    lines
        .filter(|line| !line.is_empty())
        .map(|line| tone.line(format_args!("{indent}{line}")))
        .collect()
}
