//! Compares what a page shows with what a command printed.
//!
//! Spacing, times and durations may differ, and so may the order of lines, since jobs run side by
//! side. Within a line `…` stands for any text, and alone for any other lines.

/// Whether `shown` is what a command printed. It may leave out lines of `stderr`, where only a slow
/// machine reports progress.
pub fn is_all(shown: &[&str], stdout: &str, stderr: &str) -> bool {
    let is_cut = shown.iter().any(|line| line.trim() == "…");
    let is_aside = |line: &String| stderr.lines().any(|it| timeless(it) == *line);
    rest(shown, &format!("{stdout}\n{stderr}"))
        .is_some_and(|rest| is_cut || rest.iter().all(is_aside))
}

/// Whether `shown` is some of `printed`.
pub fn is_part(shown: &[&str], printed: &str) -> bool {
    rest(shown, printed).is_some()
}

/// The printed lines that are not shown; `None` if a line is shown that was not printed.
fn rest(shown: &[&str], printed: &str) -> Option<Vec<String>> {
    let mut rest = Vec::from_iter(printed.lines().map(timeless));
    rest.retain(|line| !line.is_empty());
    let shown = shown.iter().copied().map(timeless);
    for pattern in shown.filter(|line| !["", "…"].contains(&line.as_str())) {
        rest.remove(rest.iter().position(|line| fits(&pattern, line))?);
    }
    Some(rest)
}

fn fits(pattern: &str, line: &str) -> bool {
    let Some((start, later)) = pattern.split_once('…') else {
        return pattern == line;
    };
    line.strip_prefix(start).is_some_and(|line| {
        (0..=line.len()).any(|cut| line.get(cut..).is_some_and(|end| fits(later, end)))
    })
}

/// The line with single spaces, and one word for every time and duration.
fn timeless(line: &str) -> String {
    let words = line.split_whitespace().map(|word| {
        let bare = word.trim_matches(|c: char| c.is_ascii_punctuation());
        let is_time = bare.parse::<jiff::Timestamp>().is_ok()
            || bare.ends_with(char::is_alphabetic) && bare.parse::<jiff::Span>().is_ok();
        if is_time {
            word.replace(bare, "TIME")
        } else {
            word.to_owned()
        }
    });
    Vec::from_iter(words).join(" ")
}

#[test]
fn only_spacing_times_and_what_is_cut_may_differ() {
    let printed = "ok  /a  2 firings up to 2026-06-01T08:00:00Z, 200 in 1.2s\n\nok:1\n";
    let line = "ok /a 2 firings up to 2027-01-01T00:00:00Z, 200 in 84ms";
    assert!(is_all(&[line, "ok:1"], printed, "0 of 1 run"));
    assert!(is_all(&["ok /a … 200 in 1h5m", "…"], printed, ""));
    for wrong in [
        &[line][..],
        &[line, "ok:2"],
        &[line, "ok:1", "ok:1"],
        &["ok /a 3 firings …", "…"],
        &["ok /a … 502 in 1s", "…"],
    ] {
        assert!(!is_all(wrong, printed, ""), "{wrong:?}");
    }
}
