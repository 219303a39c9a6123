//! `collectd check`: is the config usable, and what will it do?

use jiff::Timestamp;
use serde::Serialize;
use timewindow_cli::{Args, Failure};
use timewindow_config::{Loaded, Problems};
use timewindow_output::console::{self, Grid, Line, Tone};
use timewindow_output::text;
use timewindow_report::Exit;

use super::next::{Firing, wall_clock};
use crate::TOOL;
use crate::config::Config;

const FIRINGS: usize = 3;

#[derive(Serialize)]
struct Document<'a> {
    ok: bool,
    sources: Vec<Row<'a>>,
    problems: &'a Problems,
}

#[derive(Serialize)]
struct Row<'a> {
    source: &'a str,
    kind: &'static str,
    cadence: String,
    description: String,
    firings: Vec<Firing>,
}

pub(crate) fn run(args: &Args) -> Result<Exit, Failure> {
    let Loaded { config, notes } = Config::load_in_zone(args, None)?;
    notes.print();
    let now = Timestamp::now();
    let mut grid = Grid::new(&["source", "kind", "when", "next"]);
    let mut sources = Vec::new();
    for source in &config.sources {
        let firings = Vec::from_iter(source.cadence.schedule().into_iter().flat_map(|schedule| {
            let next = schedule.firings_after(now).take(FIRINGS);
            next.map(|at| Firing::new(at, schedule.zone()))
        }));
        let (name, kind, description) = (&*source.name, source.kind(), source.cadence.describe());
        if console::wants_json() {
            sources.push(Row {
                source: name,
                kind,
                cadence: source.cadence.to_string(),
                description,
                firings,
            });
        } else {
            grid.push([
                Tone::Strong.line(name),
                kind.into(),
                description.into(),
                brief(&firings),
            ]);
        }
    }

    if console::wants_json() {
        console::json(&Document {
            ok: true,
            sources,
            problems: &notes,
        });
    } else {
        let sources = text::counted(config.sources.len(), "source");
        let verdict = Tone::Good.line("ok").plain(format_args!(
            ": {} has {sources}",
            args.config_path(TOOL).display()
        ));
        console::say_all(grid.into_lines().chain([Line::default(), verdict]));
    }
    Ok(Exit::Done)
}

/// Local times, with each date only once.
fn brief(firings: &[Firing]) -> Line {
    let mut day = None;
    let times = firings.iter().map(|firing| {
        let date = firing.local.strftime("%a %-d %b ").to_string();
        let repeated = day.replace(firing.local.date()) == Some(firing.local.date());
        format!(
            "{}{}",
            if repeated { "" } else { &date },
            wall_clock(firing)
        )
    });
    times.collect::<Vec<_>>().join(", ").into()
}
