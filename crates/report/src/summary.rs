//! The step summary that GitHub Actions shows of a run.

use timewindow_output::console::{Grid, Line};

use crate::Exit;

/// GitHub discards a summary of over 1 MiB, and other commands in the step may add to it.
const SUMMARY_BYTES: usize = 512 << 10;

/// A tick's report in Markdown.
pub(crate) fn summary(title: &str, exit: Exit, headline: &str, grid: &Grid) -> String {
    let mark = if exit == Exit::Done { "✅" } else { "❌" };
    let mut page = format!(
        "### {mark} {}\n\n{}\n\n",
        Line::from(title).markdown(),
        Line::from(headline).markdown()
    );
    for row in grid.markdown() {
        if SUMMARY_BYTES < page.len() + row.len() {
            page.push_str("\nThe other rows are in the log.\n");
            break;
        }
        page.push_str(&row);
    }
    page + "\n"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_summary_ends_below_the_limit_and_says_so() {
        let mut grid = Grid::new(&["route"]);
        grid.push(["a".into()]);
        assert_eq!(
            summary("t", Exit::Done, "h", &grid),
            "### ✅ t\n\nh\n\n| route |\n|---|\n| a |\n\n"
        );
        (0..2000).for_each(|_| grid.push(["x".repeat(1000).into()]));
        let page = summary("t", Exit::Failed, "h", &grid);
        assert!(page.len() < 1 << 20 && page.ends_with("The other rows are in the log.\n\n"));
    }
}
