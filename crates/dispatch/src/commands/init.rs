//! `dispatch init`: a first config, from `vercel.json` if there is one, and a workflow to run it.

mod survey;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::Value;
use timewindow::duration;
use timewindow_cli::{Failure, scaffold};
use timewindow_report::Exit;
use timewindow_vercel::Job;

use self::survey::{Durations, Vercel};
use crate::args::InitArgs;
use crate::config::{DEFAULT_TIMEOUT, RoutePath, parse_origin};

const CONFIG: &str = include_str!("../../templates/dispatch.toml");
const WORKFLOW: &str = include_str!("../../templates/workflow.yml");

/// This project's address, from the workspace's `Cargo.toml`.
const HOME: &str = env!("CARGO_PKG_REPOSITORY");

const SAMPLE_ROUTES: &str = r#""/api/cron/sweep" = "*/5 * * * *"
# "/api/cron/digest" = { schedule = "30 12 * * *", timezone = "Europe/Berlin", method = "POST" }"#;

/// What a call takes beyond the function's own time: connecting, and a cold start.
const TIMEOUT_MARGIN: Duration = Duration::from_secs(10);

pub(crate) fn run(file: &Path, args: &InitArgs) -> Result<Exit, Failure> {
    let absolute = std::path::absolute(file).map_err(Failure::failed)?;
    let folder = absolute.parent().unwrap_or(&absolute);
    let top = folder
        .ancestors()
        .find(|folder| folder.join(".git").exists())
        .unwrap_or(folder);

    let vercel = Vercel::find(folder, top, args.mirror.as_deref()).map_err(Failure::usage)?;
    let Durations { longest, unseen } = vercel.durations(folder);
    let timeout = longest
        .map(|longest| longest.saturating_add(TIMEOUT_MARGIN))
        .filter(|&timeout| DEFAULT_TIMEOUT < timeout);
    let config = config(args.base_url.as_deref(), &vercel, timeout).map_err(Failure::usage)?;
    let workflow = (!args.no_workflow)
        .then(|| workflow(&absolute, top, timeout, args))
        .transpose()?;

    let mut files = vec![(file, config.as_str())];
    files.extend(
        workflow
            .as_ref()
            .map(|(path, text)| (path.as_path(), text.as_str())),
    );
    let exit = scaffold::init(&files)?;

    scaffold::next_steps(next_steps(file, &vercel, &unseen, args));
    Ok(exit)
}

/// Finish the config, start the ticks, and give them work or a watcher.
fn next_steps(
    file: &Path,
    vercel: &Vercel,
    unseen: &BTreeSet<&str>,
    args: &InitArgs,
) -> [String; 3] {
    let dispatch = match file.to_string_lossy() {
        usual if usual == "dispatch.toml" => crate::TOOL.to_owned(),
        other => format!(
            "dispatch -c {}",
            shlex::try_quote(&other).unwrap_or_default()
        ),
    };
    let timeout = unseen.first().map(|route| {
        let others = if unseen.len() == 1 { "" } else { " and others" };
        format!("set `timeout` above any maxDuration of {route}{others} (none could be read), ")
    });
    let edits = [
        vercel.jobs().is_empty().then_some("list your routes, "),
        args.base_url.is_none().then_some("set `base_url`, "),
        matches!(vercel, Vercel::Elsewhere)
            .then_some("set `mirror` to the app's vercel.json or to false, "),
        timeout.as_deref(),
    ];
    let edits = String::from_iter(edits.into_iter().flatten());
    let check = format!("run `{dispatch} check --probe`, which calls no route");
    let configure = match edits.as_str() {
        "" => check,
        edits => format!("in {}, {edits}then {check}", file.display()),
    };
    let push = "add the repository secret with `gh secret set CRON_SECRET`, then commit and push";
    let start = match action_repository(args) {
        _ if args.no_workflow => {
            format!(
                "set CRON_SECRET, then keep `{dispatch} watch` up, or have cron run `{dispatch}`"
            )
        }
        nowhere if nowhere.starts_with("OWNER/") => {
            format!("in the workflow, replace {nowhere} with where you take dispatch from, {push}")
        }
        _ => push.to_owned(),
    };
    let last = match vercel.jobs() {
        [] => "set `ping_url`, so that someone notices if the ticks stop",
        _ => {
            "take each job over from Vercel, which fires it until then: tick over an hour after it \
             fired, remove it from vercel.json, deploy, and tick again before it is next due"
        }
    };
    [configure, start, last.to_owned()]
}

/// Where the workflow takes the action from, as `OWNER/NAME`.
fn action_repository(args: &InitArgs) -> &str {
    let own = HOME.trim_start_matches("https://github.com/");
    args.action_repository.as_deref().map_or(own, str::trim)
}

fn config(
    base_url: Option<&str>,
    vercel: &Vercel,
    timeout: Option<Duration>,
) -> Result<String, String> {
    let base_url = match base_url {
        Some(url) => format!("base_url = {}", quoted(parse_origin(url)?)),
        None => "# base_url = \"https://app.example.com\"".to_owned(),
    };
    let mirror = match vercel {
        Vercel::Found { file, .. } => format!(
            "mirror = {} # Vercel fires what this lists, so dispatch never does",
            quoted(file.to_string_lossy())
        ),
        // With no word on it, a daily route is refused.
        Vercel::Elsewhere => {
            "# mirror = \"vercel.json\" # or false, if Vercel fires none of these routes".to_owned()
        }
        Vercel::Absent => {
            "mirror = false # or \"vercel.json\", if Vercel fires some of these routes itself"
                .to_owned()
        }
    };
    let timeout = match timeout.map(duration::format) {
        Some(timeout) => format!(
            "timeout = \"{timeout}\" # for each call: just over the app's longest maxDuration"
        ),
        None => "# timeout = \"120s\"  # for each call".to_owned(),
    };
    let routes = match vercel.jobs() {
        [] => SAMPLE_ROUTES.to_owned(),
        jobs => routes(jobs)?,
    };
    Ok(CONFIG
        .replace("{timeout}", &timeout)
        .replace("{base_url}", &base_url)
        .replace("{mirror}", &mirror)
        .replace("{routes}", &routes))
}

fn routes(jobs: &[Job]) -> Result<String, String> {
    let mut by_path = BTreeMap::<&str, Vec<&Job>>::new();
    jobs.iter()
        .for_each(|job| by_path.entry(&job.path).or_default().push(job));
    let lines = by_path.iter().map(|(path, jobs)| route(path, jobs));
    Ok(lines.collect::<Result<Vec<_>, _>>()?.join("\n"))
}

fn route(path: &str, jobs: &[&Job]) -> Result<String, String> {
    RoutePath::parse(path).map_err(|error| format!("Vercel's `{path}`: {error}"))?;
    let mut schedules = Vec::new();
    for job in jobs {
        let schedule = quoted(job.schedule()?.to_string());
        if !schedules.contains(&schedule) {
            schedules.push(schedule);
        }
    }
    let methods = BTreeSet::from_iter(jobs.iter().map(|job| job.method.as_str()));
    let method = match Vec::from_iter(methods)[..] {
        ["GET"] => String::new(),
        [method] => format!(", method = {}", quoted(method)),
        _ => {
            return Err(format!(
                "Vercel calls `{path}` with several methods, and a route has one; give them the same `requestMethod`"
            ));
        }
    };
    let settings = match &schedules[..] {
        [only] if method.is_empty() => only.clone(),
        [only] => format!("{{ schedule = {only}{method} }}"),
        // Vercel calls each entry, even when two coincide.
        several => format!(
            "{{ schedule = [{}], separate = true{method} }}",
            several.join(", ")
        ),
    };
    Ok(format!("{} = {settings}", quoted(path)))
}

/// The workflow's path and text. GitHub reads workflows only at the top of a repository.
fn workflow(
    config: &Path,
    top: &Path,
    timeout: Option<Duration>,
    args: &InitArgs,
) -> Result<(PathBuf, String), Failure> {
    let repository = action_repository(args);
    let is_name = |part: &str| {
        !part.is_empty()
            && part
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    if !repository
        .split_once('/')
        .is_some_and(|(owner, name)| is_name(owner) && is_name(name))
    {
        return Err(Failure::usage(format_args!(
            "`{repository}` is not a repository; write OWNER/NAME"
        )));
    }

    let here = std::env::current_dir().map_err(Failure::failed)?;
    let from_top = config.strip_prefix(top).unwrap_or(config).to_string_lossy();
    if from_top.contains("${{") {
        return Err(Failure::usage(
            "a workflow would evaluate the `${{` in the config's path; choose another path",
        ));
    }

    // Named after the config, so that a second config gets a workflow and a queue of its own.
    let stem = config
        .file_stem()
        .unwrap_or_default()
        .to_string_lossy()
        .replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    let name = if stem == crate::TOOL {
        stem
    } else {
        format!("{}-{stem}", crate::TOOL)
    };
    // The job must outlast its longest call.
    let minutes = (timeout.unwrap_or_default().as_secs() / 60 + 5).max(15);
    let text = WORKFLOW
        .replace("minutes: 15", &format!("minutes: {minutes}"))
        .replace(": dispatch\n", &format!(": {name}\n"))
        .replace("{repository}", repository)
        .replace("{version}", env!("CARGO_PKG_VERSION"))
        .replace("\"dispatch.toml\"", &quoted(from_top));
    let path = top
        .strip_prefix(&here)
        .unwrap_or(top)
        .join(format!(".github/workflows/{name}.yml"));
    Ok((path, text))
}

/// A JSON string is also a TOML one and a YAML one.
fn quoted(text: impl Into<Value>) -> String {
    text.into().to_string()
}
