//! What `--only`, `--skip`, `--force` and the environment make of each section.

use std::collections::HashSet;

use timewindow_cli::Failure;
use timewindow_output::env;

use crate::args::RunFlags;
use crate::config::{Config, suggest};
use crate::plan::{LeftOut, Part};

/// Each section's part in this tick.
pub(super) fn parts(config: &Config, flags: &RunFlags) -> Result<Vec<Part>, Failure> {
    let sections = &config.bundle.sections;
    let names: HashSet<_> = sections.iter().map(|section| &*section.spec.name).collect();
    let known = |source: &str, typed: &str| {
        names.get(typed.trim()).copied().ok_or_else(|| {
            let remedy = suggest(typed, sections.iter().map(|section| &*section.spec.name));
            Failure::usage(format_args!(
                "{source} names `{}`, which is not a section; {remedy}",
                typed.trim()
            ))
        })
    };
    let from_env = env::var("BUNDLE_SKIP").unwrap_or_default();
    let from_env = from_env
        .split(',')
        .filter(|name| !name.trim().is_empty())
        .map(|name| known("BUNDLE_SKIP", name));
    let skip = flags
        .skip
        .iter()
        .map(|name| known("--skip", name))
        .chain(from_env)
        .collect::<Result<HashSet<_>, _>>()?;
    let only = flags
        .only
        .iter()
        .map(|name| known("--only", name))
        .collect::<Result<HashSet<_>, _>>()?;

    let parts = sections.iter().zip(&config.commands).map(|(section, job)| {
        let name = &*section.spec.name;
        if !section.spec.enabled {
            Part::LeftOut(LeftOut::Config)
        } else if skip.contains(name) {
            Part::LeftOut(LeftOut::Skip)
        } else if !only.is_empty() && !only.contains(name) {
            Part::LeftOut(LeftOut::Only)
        } else if section.at_start && !(flags.force && only.contains(name)) {
            Part::LeftOut(LeftOut::Reboot)
        } else if let Some(why) = job.unmet_env() {
            Part::Unfit(why)
        } else if flags.force {
            Part::Forced
        } else {
            Part::WhenDue
        }
    });
    Ok(parts.collect())
}
