//! Annotations: the lines that GitHub Actions shows on a run's page.

use tracing::Level;

use crate::text;

/// The workflow command that shows `message` on the run's page, and beside a line of a file.
pub fn annotation(level: Level, at: Option<(&str, usize)>, message: &str) -> String {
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
}
