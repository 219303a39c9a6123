//! The paths that `vercel.json` schedules, in each of its formats, and how long its functions may run.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use timewindow::{Schedule, Zone};
use timewindow_config::{MAX_ENTRIES, read_text};

/// The file's usual name.
pub const FILE_NAME: &str = "vercel.json";

/// What `"maxDuration": "max"` stands for on a paid plan.
const LONGEST_DURATION: Duration = Duration::from_secs(800);

/// What the file says that matters here.
#[derive(Debug)]
pub struct Project {
    /// Those that have a URL.
    pub jobs: Vec<Job>,
    /// The longest `maxDuration` of any function.
    pub max_duration: Option<Duration>,
}

/// One path that Vercel calls on one schedule.
#[derive(Debug)]
pub struct Job {
    /// With any query.
    pub path: String,
    /// In capitals.
    pub method: String,
    expression: String,
    timezone: Option<String>,
}

impl Job {
    /// Parsed on demand: a job that is of no interest need not be in our dialect.
    ///
    /// # Errors
    /// When its expression or zone is not usable.
    pub fn schedule(&self) -> Result<Schedule, String> {
        let unusable = |error: &dyn std::error::Error| {
            format!(
                "Vercel's schedule for `{}` is not usable: {error}",
                self.path
            )
        };
        let zone = self
            .timezone
            .as_deref()
            .map_or(Ok(Zone::utc()), Zone::named);
        let zone = zone.map_err(|error| unusable(&error))?;
        Schedule::parse(&self.expression, &zone).map_err(|error| unusable(&error))
    }
}

/// Reads the file.
///
/// # Errors
/// When it cannot be read, or its jobs cannot be known for sure. The text reads "cause; remedy".
pub fn read(file: &Path) -> Result<Project, String> {
    let shown = file.display();
    let text = read_text(file).map_err(|error| format!("cannot read `{shown}`: {error}"))?;
    parse(&text).map_err(|error| format!("{shown}: {error}"))
}

#[derive(Deserialize)]
#[serde(expecting = "an object")]
struct File {
    crons: Option<Vec<Entry>>,
    schedules: Option<Schedules>,
    #[serde(default)]
    functions: Value,
    #[serde(flatten)]
    rest: BTreeMap<String, IgnoredAny>,
}

/// Vercel's manual has the one shape, and its command-line tool the other.
#[derive(Deserialize)]
#[serde(untagged, expecting = "`schedules` is not a list or an object of jobs")]
enum Schedules {
    Named(BTreeMap<String, Entry>),
    Listed(Vec<Entry>),
}

#[derive(Deserialize)]
#[serde(
    rename_all = "camelCase",
    expecting = "an object with a `path` and a `schedule`"
)]
struct Entry {
    schedule: String,
    path: Option<String>,
    timezone: Option<String>,
    request_method: Option<String>,
    function: Option<IgnoredAny>,
    topic: Option<IgnoredAny>,
    entrypoint: Option<IgnoredAny>,
    #[serde(flatten)]
    rest: BTreeMap<String, IgnoredAny>,
}

fn parse(text: &str) -> Result<Project, String> {
    let file: File = serde_json::from_str(text).map_err(|error| {
        let remedy = if error.is_data() {
            "write each job as { \"path\": \"/api/…\", \"schedule\": \"0 8 * * *\" }"
        } else {
            "write plain JSON, with no comments or trailing commas"
        };
        format!("{error}; {remedy}")
    })?;
    refuse_miscased(&file.rest, &["crons", "schedules"])?;
    let crons = file.crons.unwrap_or_default();
    let schedules = match file.schedules {
        Some(Schedules::Named(entries)) => entries.into_values().collect(),
        Some(Schedules::Listed(entries)) => entries,
        None => Vec::new(),
    };
    let count = crons.len() + schedules.len();
    if MAX_ENTRIES < count {
        return Err(format!(
            "it has {count} jobs, over the limit of {MAX_ENTRIES}; remove some"
        ));
    }
    let crons = crons.into_iter().map(|entry| entry.job("GET"));
    let schedules = schedules.into_iter().map(|entry| entry.job("POST"));
    let jobs = crons.chain(schedules).filter_map(Result::transpose);
    let functions = file.functions.as_object().into_iter().flatten();
    let durations = functions.filter_map(|(_, function)| match &function["maxDuration"] {
        most if most == "max" => Some(LONGEST_DURATION),
        seconds => seconds.as_u64().map(Duration::from_secs),
    });
    Ok(Project {
        jobs: jobs.collect::<Result<_, _>>()?,
        max_duration: durations.max(),
    })
}

impl Entry {
    /// `None` for a private function, a queue or an entrypoint, which have no URL.
    fn job(self, default_method: &str) -> Result<Option<Job>, String> {
        refuse_miscased(&self.rest, &["path", "timezone", "requestMethod"])?;
        match self.path {
            Some(path) => Ok(Some(Job {
                path: path.trim().to_owned(),
                method: self
                    .request_method
                    .as_deref()
                    .unwrap_or(default_method)
                    .trim()
                    .to_uppercase(),
                expression: self.schedule,
                timezone: self.timezone,
            })),
            None if self.function.or(self.topic).or(self.entrypoint).is_some() => Ok(None),
            None => Err(format!(
                "the job at `{}` has no `path`; add one",
                self.schedule
            )),
        }
    }
}

/// Read past in silence, a `Crons` key would make a caller fire what Vercel is meant to.
fn refuse_miscased(unread: &BTreeMap<String, IgnoredAny>, keys: &[&str]) -> Result<(), String> {
    for written in unread.keys() {
        if let Some(key) = keys
            .iter()
            .find(|key| key.eq_ignore_ascii_case(written.trim()))
        {
            return Err(format!(
                "Vercel does not read the key `{written}`; spell it `{key}`"
            ));
        }
    }
    Ok(())
}
