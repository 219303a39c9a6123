//! Text, compared by line.

use std::time::{Duration, Instant};

use serde::Serialize;
use similar::Algorithm;
use timewindow_output::console::{Line, Tone};

/// Changed lines that lie close together, and a few around them.
#[derive(Debug, Serialize)]
pub struct Hunk {
    /// The number of its first line in the old text, from 1.
    pub from_line: usize,
    /// And in the new.
    pub to_line: usize,
    /// Each starts with `-`, `+` or a space, and keeps its line ending.
    pub lines: Vec<String>,
}

const CONTEXT: usize = 3;

/// How long the smallest difference is sought. After that it is still right, but may be larger.
pub(crate) const PATIENCE: Duration = Duration::from_secs(1);

pub(crate) fn compare(old: &str, new: &str) -> Vec<Hunk> {
    let deadline = Instant::now() + PATIENCE;
    let [old, new] = [old, new].map(|text| Vec::from_iter(text.split_inclusive('\n')));
    let steps = similar::capture_diff_slices_deadline(Algorithm::Myers, &old, &new, Some(deadline));
    let hunk = |steps: Vec<similar::DiffOp>| {
        let changes = steps.iter().flat_map(|step| step.iter_changes(&old, &new));
        let lines = changes.map(|line| format!("{}{}", line.tag(), line.value()));
        Some(Hunk {
            from_line: steps.first()?.old_range().start + 1,
            to_line: steps.first()?.new_range().start + 1,
            lines: lines.collect(),
        })
    };
    let groups = similar::group_diff_ops(steps, CONTEXT);
    groups.into_iter().filter_map(hunk).collect()
}

impl Hunk {
    pub(crate) fn show(&self) -> impl Iterator<Item = Line> {
        let heading = format!("@@ -{} +{} @@", self.from_line, self.to_line);
        let lines = self.lines.iter().filter_map(|line| {
            let (sign, text) = line.split_at_checked(1)?;
            let shown = signed(sign, text.trim_end_matches('\n'));
            Some(if sign == " " || text.ends_with('\n') {
                shown
            } else {
                shown.with(Tone::Dim, " (no line feed)")
            })
        });
        [Tone::Dim.line(heading)].into_iter().chain(lines)
    }
}

/// The user's `text`, after a coloured `+`, `-`, `~` or space.
pub(crate) fn signed(sign: &str, text: &str) -> Line {
    let tone = match sign {
        "+" => Tone::Good,
        "-" => Tone::Bad,
        _ => Tone::Warn,
    };
    tone.line(sign).join(Line::stored(text))
}
