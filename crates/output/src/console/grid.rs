//! A table, for a terminal or for Markdown.

use super::{Line, Tone};

/// One very long cell should not push every other row across the screen.
const WIDEST_COLUMN: usize = 60;

/// Rows of cells under headings.
#[derive(Clone, Debug, Default)]
pub struct Grid {
    headings: Vec<Line>,
    rows: Vec<Vec<Line>>,
}

impl Grid {
    /// An empty table.
    pub fn new(headings: &[&str]) -> Self {
        Self {
            headings: headings.iter().map(|text| Tone::Dim.line(text)).collect(),
            rows: Vec::new(),
        }
    }

    /// Adds a row.
    pub fn push(&mut self, cells: impl IntoIterator<Item = Line>) {
        self.rows.push(cells.into_iter().collect());
    }

    /// The headings and rows, in aligned columns. Pass them to [`say_all`](super::say_all).
    pub fn into_lines(self) -> impl Iterator<Item = Line> {
        let mut widths = vec![0; self.headings.len()];
        for row in [&self.headings].into_iter().chain(&self.rows) {
            for (width, cell) in widths.iter_mut().zip(row) {
                *width = cell.width().min(WIDEST_COLUMN).max(*width);
            }
        }
        [self.headings]
            .into_iter()
            .chain(self.rows)
            .map(move |row| {
                let (mut line, mut gap) = (Line::default(), 0);
                for (cell, width) in row.into_iter().zip(&widths) {
                    let filled = cell.width();
                    if filled != 0 {
                        line = line.plain(" ".repeat(std::mem::take(&mut gap))).join(cell);
                    }
                    gap += width.saturating_sub(filled) + 2;
                }
                line
            })
    }

    /// The table's lines in Markdown; none if it has no rows.
    pub fn markdown(&self) -> impl Iterator<Item = String> {
        let row = |cells: &Vec<Line>| {
            let cells: Vec<_> = cells.iter().map(Line::markdown).collect();
            format!("| {} |\n", cells.join(" | "))
        };
        let head = [
            row(&self.headings),
            format!("|{}\n", "---|".repeat(self.headings.len())),
        ];
        head.into_iter()
            .filter(|_| !self.rows.is_empty())
            .chain(self.rows.iter().map(row))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_align_by_display_width_with_no_trailing_space() {
        let mut grid = Grid::new(&["name", "state", "why"]);
        grid.push(["日本語".into(), "".into(), "x".into()]);
        grid.push(["a".into(), Tone::Good.line("ok"), "".into()]);
        let lines: Vec<_> = grid.into_lines().map(|line| line.render(false)).collect();
        assert_eq!(
            lines,
            ["name    state  why", "日本語         x", "a       ok"]
        );
    }
}
