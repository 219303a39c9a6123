//! A report, for people: what somebody did first, and what merely went on last.

use bytesize::ByteSize;
use timewindow_output::console::{Grid, Line, Tone};

use super::counters::{Gain, Growth, Rates, Statement};
use super::events::{Event, What};
use super::{Report, Subject};
use crate::json::Fields;
use crate::omission;
use crate::paths::Change;
use crate::text::signed;

/// Of one query. A migration of thousands of tables should not bury the rest.
const MOST_EVENTS: usize = 40;
const MOST_RANKED: usize = 10;
/// Of one query.
const MOST_RATES: usize = 3;

impl Report<'_> {
    /// What somebody did, or should know of: all but sizes and counters. No lines mean no news.
    pub fn news(&self) -> Vec<Line> {
        let restart = self
            .restarted
            .then(|| Tone::Warn.line("it was restarted, or is another server"));
        sections([
            (
                "Server",
                restart.into_iter().chain(events(&self.server)).collect(),
            ),
            ("Settings", events(&self.settings)),
            ("Objects", events(&self.objects)),
            ("Findings", events(&self.findings)),
            (
                "Own queries",
                self.changes.iter().map(Change::show).collect(),
            ),
        ])
    }

    /// The [`news`](Self::news), and then the top of each ranking.
    pub fn lines(&self) -> Vec<Line> {
        let resets = (!self.resets.is_empty()).then(|| {
            let queries = self.resets.join(", ");
            signed(
                "!",
                &format!(" reset, so the real rates may be higher: {queries}"),
            )
        });
        let by_query = self
            .rates
            .chunk_by(|a, b| a.subject.query == b.subject.query);
        let busiest = by_query.flat_map(|rows| rows.iter().take(MOST_RATES));
        let busiest = busiest.filter(|row| row.subject.query != "statements");
        let rest = sections([
            ("Fastest growth", growth(&self.growth)),
            (
                "Statements that gained most time",
                statements(&self.statements),
            ),
            (
                "Rates",
                resets.into_iter().chain(busiest.flat_map(rates)).collect(),
            ),
            ("Not compared", omission::show(&self.not_compared).collect()),
        ]);
        let mut lines = self.news();
        lines.extend((!lines.is_empty() && !rest.is_empty()).then(Line::default));
        lines.extend(rest);
        lines
    }
}

fn sections<const N: usize>(sections: [(&str, Vec<Line>); N]) -> Vec<Line> {
    let mut all = Vec::new();
    for (title, lines) in sections.into_iter().filter(|(_, lines)| !lines.is_empty()) {
        all.extend((!all.is_empty()).then(Line::default));
        all.push(Tone::Strong.line(title));
        all.extend(lines.into_iter().map(|line| Line::from("  ").join(line)));
    }
    all
}

fn events(events: &[Event<'_>]) -> Vec<Line> {
    let mut lines = Vec::new();
    for events in events.chunk_by(|a, b| a.subject.query == b.subject.query) {
        lines.extend(events.iter().take(MOST_EVENTS).map(event));
        let more = events.len().saturating_sub(MOST_EVENTS);
        lines.extend(
            (more != 0).then(|| Tone::Dim.line(format_args!("  and {more} more, in the JSON"))),
        );
    }
    lines
}

fn event(Event { subject, what }: &Event<'_>) -> Line {
    let name = label(subject);
    let value = |row: &Fields| {
        row.get("setting")
            .map(|it| format!(": {it}"))
            .unwrap_or_default()
    };
    match what {
        What::Added { row } => signed("+", &format!(" {name}{}", value(row))),
        What::Removed { row } => signed("-", &format!(" {name}{}", value(row))),
        What::Changed {
            column,
            from,
            to,
            unit,
        } => {
            let column = if *column == "setting" {
                String::new()
            } else {
                format!(" {column}")
            };
            let unit = unit
                .map(|it| format!(" (in {})", it.cell()))
                .unwrap_or_default();
            signed("~", &format!(" {name}:{column} {from} → {to}{unit}"))
        }
    }
}

fn growth(growth: &[Growth<'_>]) -> Vec<Line> {
    let grown = growth.iter().filter(|it| !it.delta.is_negative());
    let rows = grown.map(|it| {
        [
            format!("+{}", bytes(it.delta.approximate())),
            (it.per_second.map(|rate| bytes(rate * 3600.0))).unwrap_or_default(),
            (it.to.number().map(|size| bytes(size.approximate()))).unwrap_or_default(),
            format!("{}: {}", label(&it.subject), it.column),
        ]
    });
    ranking(["grew", "an hour", "now", "what"], rows)
}

fn statements(statements: &[Statement<'_>]) -> Vec<Line> {
    const LONGEST_TEXT: usize = 100;
    let rows = statements.iter().map(|it| {
        let cell = |column| {
            it.key
                .get(column)
                .map(|it| it.cell().into_owned())
                .unwrap_or_default()
        };
        let text = it.text.map(|text| text.cell()).unwrap_or_default();
        let text = Vec::from_iter(text.split_whitespace()).join(" ");
        [
            format!(
                "{}{}",
                if it.at_least { "≥" } else { "+" },
                milliseconds(it.time_ms)
            ),
            it.calls.map(|calls| calls.to_string()).unwrap_or_default(),
            it.mean_ms.map(milliseconds).unwrap_or_default(),
            it.mean_before_ms.map(milliseconds).unwrap_or_default(),
            cell("database"),
            cell("role"),
            cell("queryid"),
            text.chars().take(LONGEST_TEXT).collect(),
        ]
    });
    ranking(
        [
            "time", "calls", "mean", "before", "database", "role", "queryid", "",
        ],
        rows,
    )
}

fn ranking<const N: usize>(
    headings: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> Vec<Line> {
    let (mut grid, mut rows) = (Grid::new(&headings), rows.take(MOST_RANKED).peekable());
    if rows.peek().is_none() {
        return Vec::new();
    }
    rows.for_each(|row| grid.push(row.iter().map(|cell| Line::stored(cell))));
    grid.into_lines().collect()
}

fn rates(row: &Rates<'_>) -> Vec<Line> {
    const ON_A_LINE: usize = 4;
    let rates = Vec::from_iter(row.counters.iter().map(|(column, it)| gain(column, it)));
    let lines = rates
        .chunks(ON_A_LINE)
        .map(|rates| format!("  {}", rates.join(", ")));
    let lines = [label(&row.subject)].into_iter().chain(lines);
    lines.map(|line| Line::stored(&line)).collect()
}

/// A rate under one a second says less than the count does.
fn gain(column: &str, Gain { delta, per_second }: &Gain) -> String {
    let rate = per_second.filter(|rate| 1.0 <= *rate);
    let (count, rate) = match column.rsplit('_').next() {
        Some("time") => (milliseconds(delta.approximate()), None),
        Some("bytes") => (
            bytes(delta.approximate()),
            rate.filter(|rate| 1024.0 <= *rate).map(bytes),
        ),
        _ => (delta.to_string(), rate.map(rounded)),
    };
    let rate = rate.map(|it| format!(" ({it}/s)")).unwrap_or_default();
    format!("{column} +{count}{rate}")
}

/// Such as `indexes public.orders.orders_pkey`.
fn label(Subject { query, key }: &Subject<'_>) -> String {
    let cells = key.values().map(|it| it.cell()).filter(|it| !it.is_empty());
    let name = Vec::from_iter(cells).join(".");
    match query.as_str() {
        "settings" => name,
        _ => format!("{query} {name}").trim_end().to_owned(),
    }
}

fn bytes(count: f64) -> String {
    ByteSize(count as u64).to_string()
}

fn milliseconds(count: f64) -> String {
    if count < 1000.0 {
        format!("{}ms", rounded(count))
    } else {
        format!("{}s", rounded(count / 1000.0))
    }
}

/// To three digits, or to a whole number if that has more.
fn rounded(number: f64) -> String {
    let places = (2.0 - number.log10().floor()).clamp(0.0, 6.0) as usize;
    format!("{number:.places$}")
}
