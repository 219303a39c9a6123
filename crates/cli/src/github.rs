//! What GitHub Actions shows of a run: annotations and the step summary.

use tracing::Level;

use crate::console::Grid;
use crate::{Exit, text};

/// GitHub discards a summary of over 1 MiB, and other commands in the step may add to it.
const SUMMARY_BYTES: usize = 512 << 10;

/// The workflow command that shows `message` on the run's page, and beside a line of a file.
pub(crate) fn annotation(level: Level, at: Option<(&str, usize)>, message: &str) -> String {
    let encode = |text: &str| text::clean(text).replace('%', "%25");
    let kind = if level == Level::ERROR {
        "error"
    } else {
        "warning"
    };
    let properties = at.map(|(file, line)| {
        format!(
            " file={},line={line}",
            encode(file).replace(':', "%3A").replace(',', "%2C")
        )
    });
    format!(
        "::{kind}{}::{}",
        properties.unwrap_or_default(),
        encode(message)
    )
}

/// A tick's report in Markdown.
pub(crate) fn summary(title: &str, exit: Exit, headline: &str, grid: &Grid) -> String {
    let mark = if exit == Exit::Done { "✅" } else { "❌" };
    let mut page = format!(
        "### {mark} {}\n\n{}\n\n",
        text::markdown(title),
        text::markdown(headline)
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
    fn an_annotation_is_one_command_whatever_it_quotes() {
        assert_eq!(
            annotation(
                Level::ERROR,
                Some(("a,b:c", 3)),
                "50%0A\n::warning::x ##[y]"
            ),
            r"::error file=a%2Cb%3Ac,line=3::50%250A\n::warning::x ##\[y]"
        );
    }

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
