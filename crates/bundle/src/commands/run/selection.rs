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
    let mut skip = named(config, "--skip", flags.skip.iter().map(String::as_str))?;
    skip.extend(skipped_by_env(config)?);
    let only = named(config, "--only", flags.only.iter().map(String::as_str))?;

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

/// The sections that `BUNDLE_SKIP` names.
pub(crate) fn skipped_by_env(config: &Config) -> Result<HashSet<&str>, Failure> {
    let list = env::var("BUNDLE_SKIP").unwrap_or_default();
    let typed = list.split(',').filter(|name| !name.trim().is_empty());
    named(config, "BUNDLE_SKIP", typed)
}

/// The sections whose names were `typed` in `source`.
fn named<'a, 't>(
    config: &'a Config,
    source: &str,
    typed: impl Iterator<Item = &'t str>,
) -> Result<HashSet<&'a str>, Failure> {
    let all = (config.bundle.sections.iter()).map(|section| &*section.spec.name);
    let names: HashSet<_> = all.clone().collect();
    let known = |typed: &str| {
        names.get(typed).copied().ok_or_else(|| {
            let remedy = suggest(typed, all.clone());
            Failure::usage(format_args!(
                "{source} names `{typed}`, which is not a section; {remedy}"
            ))
        })
    };
    typed.map(str::trim).map(known).collect()
}
