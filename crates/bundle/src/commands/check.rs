//! `bundle check`: validating files, and drawing each section against its budget.

mod discover;
mod drawing;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde_json::{Value, json};
use timewindow::{Budget, Cadence};
use timewindow_cli::{Args, Failure};
use timewindow_config::{Loaded, Problems};
use timewindow_output::console::{self, Tone};
use timewindow_output::text;
use timewindow_report::Exit;

use crate::TOOL;
use crate::args::CheckFlags;
use crate::config::Config;
use crate::plan::Section;
use crate::report::words;

pub(crate) fn run(args: &Args, flags: &CheckFlags) -> Result<Exit, Failure> {
    let mut named = Vec::from_iter(args.config.iter().chain(&flags.paths).cloned());
    if named.is_empty() {
        named.push(args.config_path(TOOL));
    }
    let (files, errors) = discover::files(&named);
    let now = Timestamp::now();
    let (mut bundles, mut problems, mut refused) = (Vec::new(), Problems::default(), 0);
    for file in &files {
        let found = match Config::load_file(file, args, flags.platform_cap) {
            Ok(Loaded { config, notes }) => {
                console::say_all(drawing::lines(file, &config, now));
                bundles.push((file, config));
                notes
            }
            Err(found) => {
                refused += 1;
                found
            }
        };
        found.print();
        problems.append(found);
    }
    warn_of_shared_names(&bundles);
    errors.iter().for_each(|error| tracing::error!("{error}"));

    let ok = refused == 0 && errors.is_empty();
    let count = text::counted(files.len(), "bundle");
    if ok {
        console::say(
            Tone::Good
                .line("ok")
                .plain(format_args!(": {count} checked")),
        );
    } else if 1 < files.len() && refused != 0 {
        tracing::error!("{refused} of {count} cannot be used");
    }
    if console::wants_json() {
        let bundles = bundles
            .iter()
            .map(|(file, config)| document(file, config, now));
        let bundles = Vec::from_iter(bundles);
        console::json(
            &json!({ "ok": ok, "errors": errors, "problems": problems, "bundles": bundles }),
        );
    }
    Ok(if ok { Exit::Done } else { Exit::Usage })
}

/// Bundles with one name and one state share a lease, so each would leave its work to the other.
fn warn_of_shared_names(bundles: &[(&PathBuf, Config)]) {
    let mut first_with = HashMap::new();
    for (file, Config { common, .. }) in bundles {
        let own_state = (!common.state.is_set()).then_some(&common.folder);
        let first = *first_with.entry((&common.name, own_state)).or_insert(file);
        if first != file {
            tracing::warn!(
                "{} and {} are both called `{}`; if they share a state, give each its own `name`",
                first.display(),
                file.display(),
                common.name
            );
        }
    }
}

/// The next few firings of a section's schedule, if it has one.
fn next_firings(section: &Section, now: Timestamp) -> Vec<Timestamp> {
    match &section.cadence {
        Cadence::Schedule(schedule) => schedule.firings_after(now).take(3).collect(),
        Cadence::EveryTick | Cadence::Interval(_) => Vec::new(),
    }
}

fn document(file: &Path, config: &Config, now: Timestamp) -> Value {
    let budget = config.bundle.budget;
    let sections = config.bundle.sections.iter().map(|section| {
        json!({
            "name": section.spec.name,
            "enabled": section.spec.enabled,
            "timeout_ms": section.timeout().map(|timeout| timeout.as_millis()),
            "cadence": words::cadence(section),
            "next": next_firings(section, now),
        })
    });
    json!({
        "file": file.display().to_string(),
        "name": config.common.name,
        "budget_ms": budget.map(|budget| budget.limit().as_millis()),
        "headroom_ms": timewindow::headroom(config.store_timeout).as_millis(),
        "kill_grace_ms": config.kill_grace.as_millis(),
        "largest_timeout_ms": budget.and_then(Budget::largest_timeout).map(|most| most.as_millis()),
        "sections": Vec::from_iter(sections),
    })
}
