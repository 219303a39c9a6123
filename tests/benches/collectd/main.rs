//! `collectd` beside its floors and targets. Name a part to run only that: `start`, `latency`,
//! `idle`, `crowd`, `export`, `postgres`, `storage`, `sources`, `snapshots`, `rows` or `archives`.

mod daemon;
mod postgres;
mod sizes;
mod storage;

use timewindow_tests::Project;
use timewindow_tests::bench::{self, verdict};

fn main() {
    let parts: [(&str, fn()); 11] = [
        ("start", start),
        ("latency", daemon::latency),
        ("idle", daemon::idle),
        ("crowd", daemon::crowd),
        ("export", sizes::export),
        ("postgres", postgres::all),
        ("storage", storage::all),
        ("sources", sizes::sources),
        ("snapshots", sizes::snapshots),
        ("rows", sizes::rows),
        ("archives", sizes::archives),
    ];
    for (name, measure) in parts {
        if bench::selected(&format!("collectd {name}")) {
            measure();
        }
    }
}

fn start() {
    let project = Project::example("collectd");
    for line in [
        "collectd check",
        "collectd next",
        "collectd next @daily --timezone Europe/Berlin",
    ] {
        let times = bench::race(
            300,
            || project.command(line),
            || project.program("/bin/true"),
        );
        bench::print_ratio(line, "/bin/true", times, 6.0);
    }
}

/// A project with these top-level lines, and `count` sources that `source` describes.
fn project(top: &str, count: usize, source: impl Fn(usize) -> String) -> Project {
    let sources: String = (0..count)
        .map(|index| format!("[sources.s{index}]\n{}\n", source(index)))
        .collect();
    Project::new(&[(
        "collectd.toml",
        &format!("listen = '127.0.0.1:0'\n{top}\n{sources}"),
    )])
}
