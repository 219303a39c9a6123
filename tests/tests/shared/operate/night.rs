//! One daily job whose firing is due, and whose runs fail or hang by their number.

use std::io::Write;
use std::{fs, iter};

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use timewindow_tests::{App, Output, Project, Redis, Reply, Run, Running, wait_until};

use crate::ticks::{TOOLS, Tool};

pub const SECRET: &str = "s3cr3t-Zq81-token-Xw47";

const SCRIPT: &str = r#"echo >> runs; n=$(($(wc -l < runs)))
while [ -e hang-$n ]; do sleep 0.02; done
[ ! -e fail-$n ] || { printf 'disk full \033[2J %s\n' "$CRON_SECRET"; exit 1; }"#;

pub struct Night {
    pub project: Project,
    pub job: &'static str,
    tool: Tool,
    schedule: String,
    redis: Option<Redis>,
    _app: App,
}

/// Runs `test` for each tool on each store.
pub fn each(test: impl Fn(&Night)) {
    TOOLS
        .into_iter()
        .for_each(|tool| on_each_store(tool, &test));
}

pub fn on_each_store(tool: Tool, test: impl Fn(&Night)) {
    for redis in iter::once(None).chain(Redis::start().map(Some)) {
        println!("{tool:?}, on Redis: {}", redis.is_some());
        test(&Night::new(tool, redis));
    }
}

impl Night {
    pub fn of_each_tool() -> impl Iterator<Item = Self> {
        TOOLS.into_iter().map(|tool| Self::new(tool, None))
    }

    pub fn new(tool: Tool, redis: Option<Redis>) -> Self {
        let project = Project::new(&[("job.sh", SCRIPT), ("runs", "")]);
        let folder = project.folder().to_owned();
        let app = App::start(move |call| {
            let runs = fs::File::options().append(true).open(folder.join("runs"));
            let has = |what| folder.join(format!("{what}-{}", call.earlier + 1)).exists();
            let reply = match (has("hang"), has("fail")) {
                (true, _) => Reply::hang(),
                (_, true) => Reply::status(500).body(format!("disk full \x1b[2J {SECRET}")),
                _ => Reply::ok("done"),
            };
            writeln!(runs.unwrap()).unwrap();
            reply
        });
        let state = redis.as_ref().map_or("state.db".to_owned(), Redis::url);
        let slot = Timestamp::now() - SignedDuration::from_mins(30);
        let night = Self {
            project: project
                .env("CRON_BASE_URL", app.url())
                .env("TIMEWINDOW_STATE", state),
            job: if tool == Tool::Dispatch {
                "/report"
            } else {
                "report"
            },
            tool,
            schedule: slot.strftime("%M %H * * *").to_string(),
            redis,
            _app: app,
        };
        night.rename("report");
        night
    }

    /// Writes the config, with `name` as its one job.
    pub fn rename(&self, name: &str) {
        let (top, schedule) = ("name = 'night'\ntick = '1h'", &self.schedule);
        let routes = format!("{top}\nmirror = false\n[routes]\n'/{name}' = '{schedule}'");
        self.project.write("dispatch.toml", routes);
        let section = format!("command = 'sh job.sh'\nschedule = '{schedule}'");
        (self.project).write(
            "bundle.toml",
            format!("{top}\n[sections.{name}]\n{section}"),
        );
    }

    /// Adds `text` to the end of the config.
    pub fn configure(&self, text: &str) {
        let file = format!("{}.toml", self.name());
        self.project.write(&file, self.project.read(&file) + text);
    }

    /// A command that is given no secret.
    pub fn command(&self, line: &str) -> Run {
        self.project.command(&format!("{} {line}", self.name()))
    }

    #[track_caller]
    pub fn run(&self, line: &str) -> Output {
        self.command(line).output()
    }

    /// A command that can run the job.
    pub fn work(&self, line: &str) -> Run {
        self.command(line).env("CRON_SECRET", SECRET)
    }

    pub fn tick(&self) -> Run {
        self.work(if self.tool == Tool::Dispatch {
            ""
        } else {
            "run"
        })
    }

    pub fn runs(&self) -> usize {
        self.project.read("runs").len()
    }

    pub fn fail(&self, run: usize) {
        self.project.write(&format!("fail-{run}"), "");
    }

    /// Starts `command`, and waits until the job hangs in that run.
    pub fn hanging(&self, run: usize, command: Run) -> Running {
        self.project.write(&format!("hang-{run}"), "");
        let running = command.spawn();
        wait_until("the run has started", || self.runs() == run);
        running
    }

    /// Lets a command that hangs end. A call hangs for ever.
    pub fn release(&self, run: usize) {
        fs::remove_file(self.project.path(&format!("hang-{run}"))).unwrap();
    }

    /// Spares the wait for a killed holder's lease to run out.
    pub fn end_lease(&self) {
        if let Some(redis) = &self.redis {
            for key in redis.run::<Vec<String>>(&["KEYS", "*:lease"]) {
                redis.run::<()>(&["DEL", &key]);
            }
        }
    }

    #[track_caller]
    pub fn history(&self, flags: &str) -> Vec<Value> {
        let history = self.run(&format!("history --json {flags}")).exits(0);
        history.json()["runs"].as_array().unwrap().clone()
    }

    /// Newest first.
    pub fn outcomes(&self) -> Vec<Value> {
        self.history("")
            .iter()
            .map(|row| row["outcome"].clone())
            .collect()
    }

    fn name(&self) -> String {
        format!("{:?}", self.tool).to_lowercase()
    }
}
