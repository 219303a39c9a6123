//! `bundle init`: a commented config, or one that takes a crontab's place.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use jiff::tz::TimeZone;
use serde_json::json;
use timewindow::Zone;
use timewindow_cli::Failure;
use timewindow_cli::scaffold::{self, Readers};
use timewindow_crontab::{self as crontab, Format, Import, Remark};
use timewindow_output::secrets::{self, Secrets};
use timewindow_output::{console, text};
use timewindow_report::Exit;

use crate::args::InitFlags;

pub(crate) fn run(file: &Path, flags: &InitFlags) -> Result<Exit, Failure> {
    let Some(source) = &flags.from_crontab else {
        return scaffold::init(&[(file, include_str!("../init.toml"))]);
    };
    let shown = if source == "-" {
        "stdin".into()
    } else {
        source.to_string_lossy()
    };
    let refuse =
        |why: &dyn std::fmt::Display| Failure::usage(format_args!("cannot import {shown}: {why}"));
    let (bytes, is_public) = read(source).map_err(|error| refuse(&error))?;
    let format = if flags.system {
        Format::System
    } else {
        Format::User
    };
    let host_zone = TimeZone::try_system()
        .ok()
        .and_then(|zone| Zone::named(zone.iana_name()?).ok());
    let import = crontab::import(&bytes, format, host_zone.as_ref().unwrap_or(&Zone::utc()))
        .map_err(|error| refuse(&error))?;

    secrets::register_all(&import.secrets);
    for remark @ Remark { line, message, .. } in &import.remarks {
        if remark.left_out {
            tracing::error!("{shown}: line {line} is left out: {message}");
        } else {
            tracing::warn!("{shown}: line {line}: {message}");
        }
    }
    if import.sections.is_empty() {
        return Err(refuse(
            &"it has no job that can be used, so nothing was written",
        ));
    }
    let readers = if is_public && import.secrets == Secrets::default() {
        Readers::Anyone
    } else {
        Readers::Owner
    };
    scaffold::write(&[(file, &import.config)], readers)?;
    Ok(report(file, &import, readers, host_zone))
}

/// Up to one byte over the limit, and whether anyone may read it: its commands may hold passwords.
fn read(source: &Path) -> io::Result<(Vec<u8>, bool)> {
    let file = if source == "-" {
        File::from(io::stdin().as_fd().try_clone_to_owned()?)
    } else {
        File::open(source)?
    };
    let is_public = file.metadata()?.permissions().mode() & 0o004 != 0;
    let mut bytes = Vec::new();
    file.take(crontab::MAX_BYTES as u64 + 1)
        .read_to_end(&mut bytes)?;
    Ok((bytes, is_public))
}

fn report(file: &Path, import: &Import, readers: Readers, host_zone: Option<Zone>) -> Exit {
    let left_out = import.remarks.iter().filter(|it| it.left_out).count();
    let jobs = text::counted(import.sections.len(), "job");
    let lines = text::counted(left_out, "line");
    console::say(format!("imported {jobs}, and left out {lines}"));
    let sections = import.sections.iter();
    console::say_all(sections.map(|job| format!("  line {}: {}", job.line, job.name).into()));
    console::say_all(crontab::POLICY.map(Into::into));
    let zone = match &host_zone {
        Some(zone) => format!("{zone}, this machine's zone"),
        None => "UTC, since TZ or /etc/localtime names no zone".to_owned(),
    };
    console::say(format!(
        "Schedules with no CRON_TZ are read in {zone}; if cron ran in another, set `timezone`."
    ));
    if readers == Readers::Owner {
        console::say(
            "Only you may read the config, since the crontab is private or holds a secret.",
        );
    }
    let flag = if file == "bundle.toml" {
        String::new()
    } else {
        format!(" --config {}", file.display())
    };
    let steps = [
        (0 < left_out).then(|| "add what the config marks as LEFT OUT".to_owned()),
        Some(
            "in a container, set `state` to a volume or a server, or a restart forgets what ran"
                .to_owned(),
        ),
        Some(format!("run `bundle check{flag}`")),
        Some(format!(
            "stop cron from running these jobs, and at once start `bundle watch{flag}`"
        )),
    ];
    scaffold::next_steps(steps.into_iter().flatten());
    console::json(&json!({
        "ok": left_out == 0,
        "written": [file.to_string_lossy()],
        "timezone": host_zone.unwrap_or_else(Zone::utc).name(),
        "sections": import.sections,
        "remarks": import.remarks,
    }));
    Exit::from_success(left_out == 0)
}
