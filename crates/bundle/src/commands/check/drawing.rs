//! A bundle on the page: each section's headroom, timeout and grace as a bar within the budget.

use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use timewindow::duration::format;
use timewindow::{Budget, Cadence};
use timewindow_output::console::{Grid, Line, Tone};
use timewindow_output::text;

use super::next_firings;
use crate::config::Config;
use crate::plan::Section;
use crate::report::words;

const BAR_WIDTH: usize = 30;

pub(super) fn lines(file: &Path, config: &Config, now: Timestamp) -> Vec<Line> {
    let (sections, budget) = (&config.bundle.sections, config.bundle.budget);
    let limit = budget.map_or("no budget".to_owned(), |budget| {
        format!("budget {}", format(budget.limit()))
    });
    let cap = config
        .platform_cap
        .map(|cap| format!(", platform cap {}", format(cap)))
        .unwrap_or_default();
    let summary = format!(
        " ({}): {}, {limit}{cap}",
        file.display(),
        text::counted(sections.len(), "section")
    );
    let mut lines = vec![Tone::Strong.line(&config.common.name).plain(summary)];
    lines.extend(budget.map(legend));

    let mut grid = Grid::new(match budget {
        Some(_) => &[
            "section",
            "timeout",
            "share of the budget",
            "start by",
            "runs",
        ],
        None => &["section", "timeout", "runs"],
    });
    for section in sections {
        let fit = budget.map(|budget| {
            match budget
                .latest_start(section.spec.timeout)
                .filter(|_| section.spec.enabled)
            {
                Some(latest) => [bar(budget, section.spec.timeout), format(latest).into()],
                None => Default::default(),
            }
        });
        let cells = [
            section.spec.name.as_str().into(),
            words::timeout(section).into(),
        ];
        grid.push(
            cells
                .into_iter()
                .chain(fit.into_iter().flatten())
                .chain([runs(section, sections)]),
        );
    }
    lines.extend(grid.into_lines());
    lines.extend(sections.iter().filter_map(|section| firings(section, now)));
    lines.push(Line::default());
    lines
}

fn legend(budget: Budget) -> Line {
    let largest = budget.largest_timeout().map_or("none".to_owned(), format);
    Tone::Dim
        .line("░")
        .plain(format_args!(" headroom {}  ", format(budget.headroom())))
        .with(Tone::Active, "█")
        .plain(format_args!(" timeout, at most {largest}  "))
        .with(Tone::Warn, "▒")
        .plain(format_args!(" grace {}", format(budget.kill_grace())))
}

/// For a timeout that passed the gate.
fn bar(budget: Budget, timeout: Duration) -> Line {
    // Rounded up, so that no part vanishes; the widest part then gives back the excess.
    let cells =
        |part: Duration| (part.div_duration_f64(budget.limit()) * BAR_WIDTH as f64).ceil() as usize;
    let mut parts = [budget.headroom(), timeout, budget.kill_grace()].map(cells);
    let excess = parts.iter().sum::<usize>().saturating_sub(BAR_WIDTH);
    parts
        .iter_mut()
        .max()
        .into_iter()
        .for_each(|widest| *widest -= excess);
    let [headroom, timeout, grace] = parts;
    Tone::Dim
        .line("░".repeat(headroom))
        .with(Tone::Active, "█".repeat(timeout))
        .with(Tone::Warn, "▒".repeat(grace))
        .with(
            Tone::Dim,
            "·".repeat(BAR_WIDTH - headroom - timeout - grace),
        )
}

fn runs(section: &Section, sections: &[Section]) -> Line {
    if !section.spec.enabled {
        return Tone::Dim.line("never: disabled");
    }
    let mut line = Line::from(words::cadence(section));
    for (relation, others) in [("needs", &section.depends_on), ("after", &section.after)] {
        let names = Vec::from_iter(others.iter().map(|&other| &*sections[other].spec.name));
        if !names.is_empty() {
            line = line.with(Tone::Dim, format_args!("; {relation} {}", names.join(", ")));
        }
    }
    line
}

fn firings(section: &Section, now: Timestamp) -> Option<Line> {
    let Cadence::Schedule(schedule) = &section.cadence else {
        return None;
    };
    let local = |at| {
        schedule
            .zone()
            .local(at)
            .strftime("%a %F %H:%M:%S %Z")
            .to_string()
    };
    let next = Vec::from_iter(next_firings(section, now).into_iter().map(local));
    section.spec.enabled.then(|| {
        Line::from(&*section.spec.name).with(
            Tone::Dim,
            format_args!(" next falls due {}", next.join(", ")),
        )
    })
}
