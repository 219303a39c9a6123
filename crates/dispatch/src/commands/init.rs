//! `dispatch init`: a first config, from `vercel.json` if there is one, and a workflow to run it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::Value;
use timewindow_cli::{Exit, Failure, console, scaffold};

use crate::args::InitArgs;
use crate::config::vercel::{self, Job};
use crate::config::{Origin, RoutePath};

const CONFIG: &str = include_str!("../../templates/dispatch.toml");
const WORKFLOW: &str = include_str!("../../templates/workflow.yml");

/// Where the workflow's template takes the action from.
const PLACEHOLDER: &str = "OWNER/timewindow";

const SAMPLE_ROUTES: &str = r#""/api/cron/sweep" = "*/5 * * * *"
# "/api/cron/digest" = { schedule = "30 12 * * *", timezone = "Europe/Berlin", method = "POST" }"#;

pub(crate) fn run(file: &Path, args: &InitArgs) -> Result<Exit, Failure> {
    let mirror = file.with_file_name(vercel::FILE_NAME);
    let jobs = mirror
        .exists()
        .then(|| vercel::read(&mirror))
        .transpose()
        .map_err(Failure::usage)?;
    let config = config(args.base_url.as_deref(), jobs.as_deref()).map_err(Failure::usage)?;
    let workflow = (!args.no_workflow)
        .then(|| workflow(file, args))
        .transpose()?;

    let mut files = vec![(file, config.as_str())];
    files.extend(
        workflow
            .as_ref()
            .map(|(path, text)| (path.as_path(), text.as_str())),
    );
    let exit = scaffold::init(&files)?;

    let steps = [
        match jobs.as_deref() {
            Some([_, ..]) => Some("remove from vercel.json each job that dispatch should take over; until then Vercel fires it"),
            _ => Some("list your routes under [routes]"),
        },
        args.base_url.is_none().then_some("set `base_url`, or the variable CRON_BASE_URL"),
        workflow.is_some().then_some("add the repository secret CRON_SECRET"),
        (workflow.is_some() && args.action_repository.is_none())
            .then_some("in the workflow, replace OWNER/timewindow with the repository that you take dispatch from"),
        Some("run `dispatch check`, and `dispatch simulate` to see what late ticks will do"),
    ];
    let steps = (1..)
        .zip(steps.into_iter().flatten())
        .map(|(number, step)| format!("  {number}. {step}").into());
    console::say_all(["next:".into()].into_iter().chain(steps));
    Ok(exit)
}

fn config(base_url: Option<&str>, jobs: Option<&[Job]>) -> Result<String, String> {
    let base_url = match base_url {
        Some(url) => format!("base_url = {}", quoted(Origin::parse(url)?.to_string())),
        None => "# base_url = \"https://app.example.com\"".to_owned(),
    };
    let mirror = match jobs {
        Some(_) => {
            "mirror = \"vercel.json\" # Vercel fires what this lists, so dispatch never does"
        }
        None => "mirror = false # or \"vercel.json\", if Vercel fires some of these routes itself",
    };
    let routes = match jobs {
        Some(jobs @ [_, ..]) => routes(jobs)?,
        _ => SAMPLE_ROUTES.to_owned(),
    };
    Ok(CONFIG
        .replace("{mirror}", mirror)
        .replace("{base_url}", &base_url)
        .replace("{routes}", &routes))
}

fn routes(jobs: &[Job]) -> Result<String, String> {
    let mut by_path = BTreeMap::<&str, Vec<&Job>>::new();
    jobs.iter()
        .for_each(|job| by_path.entry(&job.path).or_default().push(job));
    let line = |(path, jobs): (&str, Vec<&Job>)| {
        RoutePath::parse(path).map_err(|error| format!("Vercel's `{path}`: {error}"))?;
        let schedules = jobs
            .iter()
            .map(|job| Ok(quoted(job.schedule()?.to_string())));
        let schedule = match &schedules.collect::<Result<Vec<_>, String>>()?[..] {
            [one] => one.clone(),
            several => format!("[{}]", several.join(", ")),
        };
        let settings = match jobs
            .first()
            .map(|job| &job.method)
            .filter(|method| *method != "GET")
        {
            Some(method) => format!(
                "{{ schedule = {schedule}, method = {} }}",
                quoted(method.as_str())
            ),
            None => schedule,
        };
        Ok(format!("{} = {settings}", quoted(path)))
    };
    Ok(by_path
        .into_iter()
        .map(line)
        .collect::<Result<Vec<_>, String>>()?
        .join("\n"))
}

/// The workflow's path and text. GitHub reads workflows only at the top of a repository.
fn workflow(config: &Path, args: &InitArgs) -> Result<(PathBuf, String), Failure> {
    let repository = args
        .action_repository
        .as_deref()
        .map_or(PLACEHOLDER, str::trim);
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
    let config = here.join(config);
    let folder = config.parent().unwrap_or(&here);
    let top = folder
        .ancestors()
        .find(|folder| folder.join(".git").exists())
        .unwrap_or(folder);
    let from_top = config
        .strip_prefix(top)
        .unwrap_or(&config)
        .to_string_lossy();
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
    let text = WORKFLOW
        .replace(": dispatch\n", &format!(": {name}\n"))
        .replace(PLACEHOLDER, repository)
        .replace("@v0.1.0", concat!("@v", env!("CARGO_PKG_VERSION")))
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
