//! A config, the app that it calls, and ticks at chosen times.

use jiff::Timestamp;
use serde_json::Value;
use timewindow_tests::{App, Call, Output, Project, Reply, Run};

pub const SECRET: &str = "s3cr3t-Zq81-token-Xw47";

pub struct Rig {
    pub project: Project,
    pub app: App,
}

impl Rig {
    /// With an app that always succeeds.
    pub fn new(config: &str) -> Self {
        Self::answering(config, |_| Reply::ok("ok"))
    }

    pub fn answering(
        config: &str,
        handler: impl Fn(&Call) -> Reply + Send + Sync + 'static,
    ) -> Self {
        Self::of(
            Project::new(&[("dispatch.toml", config)]),
            App::start(handler),
        )
    }

    pub fn of(project: Project, app: App) -> Self {
        let project = project
            .env("CRON_BASE_URL", app.url())
            .env("CRON_SECRET", SECRET);
        Self { project, app }
    }

    /// A tick at `time`, not yet started.
    pub fn command(&self, time: &str) -> Run {
        self.project
            .command(&format!("dispatch --json --at {}", at(time)))
    }

    #[track_caller]
    pub fn tick(&self, time: &str) -> Output {
        self.command(time).output()
    }

    /// The paths called since this was last asked, sorted.
    pub fn called(&self) -> Vec<String> {
        let mut paths = Vec::from_iter(self.app.take_calls().into_iter().map(|call| call.path));
        paths.sort();
        paths
    }

    /// The slots called since this was last asked, in order of arrival.
    pub fn slots(&self) -> Vec<Timestamp> {
        self.app.take_calls().iter().map(slot).collect()
    }
}

/// `10:05` is on Friday 6 June 2025; `08T10:05` is on another day of that month.
pub fn at(time: &str) -> Timestamp {
    let day = if time.contains('T') { "" } else { "06T" };
    format!("2025-06-{day}{time}Z").parse().unwrap()
}

pub fn slot(call: &Call) -> Timestamp {
    call.header("x-cron-slot").parse().unwrap()
}

/// Asserts some fields of a route's entry in a JSON report.
#[track_caller]
pub fn assert_route(output: &Output, route: &str, expected: Value) {
    let routes = routes(output);
    let entry = routes.iter().find(|entry| entry["route"] == route).unwrap();
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(&entry[field], value, "`{field}` of {route} in {output}");
    }
}

#[track_caller]
pub fn routes(output: &Output) -> Vec<Value> {
    output.json()["routes"].as_array().unwrap().clone()
}

/// The routes at `status`, in the config's order.
#[track_caller]
pub fn with_status(output: &Output, status: &str) -> Vec<String> {
    let matching = routes(output)
        .into_iter()
        .filter(|entry| entry["status"] == status);
    matching
        .map(|entry| entry["route"].as_str().unwrap().to_owned())
        .collect()
}
