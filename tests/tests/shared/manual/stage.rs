//! Where a page's commands run: a folder, a clock, and real servers on loopback.
//!
//! One app stands for every `https://` host, for Slack and for a ping's receiver. Its routes answer
//! 502 while the file `app-is-down` exists. A page that names `DATABASE_URL` or `REDIS_URL` gets
//! that server. A command that stays up is stopped as its block ends, or after `&` as the page does.

use std::collections::BTreeSet;
use std::{env, fs};

use jiff::Timestamp;
use rustix::process::{Pid, kill_process};
use timewindow_tests::{
    App, Ca, Postgres, Project, Redis, Reply, Run, Running, Signal, binary, free_port, require,
    wait_until,
};

use super::page::{Page, Part};
use super::{TOOLS, elsewhere, transcript};

/// Just after a five-minute slot, so that a slow machine does not reach the next. It must be past:
/// the kernel's timers keep the real time.
const START: &str = "2026-06-01T09:01Z";

/// The origin that the pages show.
const ORIGIN: &str = "https://app.example.com";

/// Each command that stays up, and what it prints once it is ready.
const STAY_UP: [(&str, &str); 3] = [
    ("dispatch watch", " watching "),
    ("bundle watch", " watching "),
    ("collectd run", " ready "),
];

pub struct Stage {
    daemons: Vec<Daemon>,
    project: Project,
    app: App,
    postgres: Option<Postgres>,
    _redis: Option<Redis>,
    /// What the pages' `127.0.0.1:808x` become.
    addresses: [(String, String); 3],
    /// From the real clock to the page's.
    offset_seconds: i64,
}

struct Daemon {
    /// `faketime`, which passes no signal on.
    wrapper: Option<Running>,
    pid: Pid,
    outlasts_block: bool,
}

impl Stage {
    /// `None` if this machine lacks a program that the page needs.
    pub fn set(page: &Page) -> Option<Self> {
        require("faketime", "apt-get install faketime")?;
        let labels = BTreeSet::from_iter(page.parts().map(|part| match part {
            Part::Block { label, .. } => label,
            Part::Hidden(_) | Part::Clock(_) => "sh",
        }));
        let has_commands = labels.contains("sh") || labels.contains("console");
        let uses = |variable| has_commands && page.text.contains(variable);

        let mut project = Project::new(&[]);
        let down = project.path("app-is-down");
        let app = App::start(move |call| match call.path.starts_with("/api/") {
            true if down.exists() => Reply::status(502).body("upstream closed"),
            _ => Reply::ok("ok"),
        });
        let (mut postgres, mut redis) = (None, None);
        if uses("DATABASE_URL") || labels.contains("sql") {
            let server = postgres.insert(Postgres::start(&Ca::for_loopback())?);
            server.run("CREATE ROLE app");
            project = project.env("DATABASE_URL", server.url("monitor"));
        }
        if uses("REDIS_URL") {
            project = project.env("REDIS_URL", redis.insert(Redis::start()?).url());
        }
        let (home, tools) = (project.folder().to_owned(), binary("bundle"));
        fs::create_dir_all(home.join(".local/bin")).unwrap();
        let (tools, path) = (tools.parent().unwrap(), env::var("PATH").unwrap());
        let project = project
            .env("PATH", format!("{}:{path}", tools.display()))
            .env("HOME", home)
            .env("TZ", "UTC")
            .env("FAKETIME_DONT_FAKE_MONOTONIC", "1")
            .env("CRON_SECRET", "the-cron-secret")
            .env("SLACK_WEBHOOK_URL", format!("{}/slack", app.url()))
            .env("PING_URL", format!("{}/ping", app.url()));
        let address = |port| format!("127.0.0.1:{port}");
        let mut stage = Self {
            daemons: Vec::new(),
            project,
            app,
            postgres,
            _redis: redis,
            addresses: [8081, 8082, 8083].map(|port| (address(port), address(free_port()))),
            offset_seconds: 0,
        };
        stage.set_clock(START);
        Some(stage)
    }

    /// The clock runs on from there.
    pub fn set_clock(&mut self, time: &str) {
        let time: Timestamp = time.parse().unwrap();
        self.offset_seconds = time.duration_since(Timestamp::now()).as_secs();
    }

    pub fn write(&self, file: &str, body: &str) {
        self.project.write(file, body);
    }

    /// Runs a line of shell. If any of its output is `shown`, that must be what it prints.
    pub fn run(&mut self, line: &str, shown: &[&str]) {
        let mut words = shlex::split(line).expect(line);
        let settings = words.iter().take_while(|word| word.contains('=')).count();
        words.drain(..settings);
        match words.first() {
            None => return,
            Some(program) if elsewhere::PROGRAMS.contains(&program.as_str()) => {
                return elsewhere::check_command(&words);
            }
            Some(_) => self.localize_configs(),
        }
        let stays_up = STAY_UP.iter().find(|it| line.starts_with(it.0));
        if let Some((_, ready)) = stays_up.filter(|_| !line.contains("--for")) {
            return self.start(line, ready, shown);
        }
        let code = line.rsplit_once("# exits ");
        let code = code.map_or(0, |(_, code)| code.parse().expect(line));
        let output = self.shell(line).output();
        assert_eq!(output.status.code(), Some(code), "$ {line}\n{output}");
        let [stdout, stderr] = [output.stdout, output.stderr].map(|it| self.as_shown(&it));
        assert!(
            shown.is_empty() || transcript::is_all(shown, &stdout, &stderr),
            "$ {line}\n{stderr}{stdout}--- but the page shows\n{}",
            shown.join("\n")
        );
    }

    pub fn run_sql(&self, sql: &str) {
        self.postgres.as_ref().unwrap().run(sql);
    }

    pub fn slack_got(&self, shown: &str) {
        let latest = self.app.calls().into_iter().rfind(|it| it.path == "/slack");
        let message: serde_json::Value =
            serde_json::from_str(&latest.expect("Slack got nothing").body).unwrap();
        let text = self.as_shown(message["text"].as_str().unwrap());
        let shown = Vec::from_iter(shown.lines());
        assert!(transcript::is_all(&shown, &text, ""), "Slack got:\n{text}");
    }

    pub fn end_block(&mut self) {
        let ending = self.daemons.extract_if(.., |it| !it.outlasts_block);
        ending.for_each(Daemon::stop);
    }

    pub fn end_page(mut self) {
        self.daemons.drain(..).for_each(Daemon::stop);
    }

    fn start(&mut self, line: &str, ready: &str, shown: &[&str]) {
        let command = line.split(" #").next().unwrap().trim_end();
        let script = format!("echo $$ > .pid; exec {}", command.trim_end_matches('&'));
        let mut wrapper = self.shell(&script).spawn();
        wrapper.wait_for(ready);
        let pid = self.project.read(".pid").trim().parse().unwrap();
        let daemon = Daemon {
            wrapper: Some(wrapper),
            pid: Pid::from_raw(pid).unwrap(),
            outlasts_block: command.ends_with('&'),
        };
        let printed = || self.as_shown(&daemon.wrapper.as_ref().unwrap().printed());
        let what = format!("`{line}` prints {shown:#?}, after\n{}", printed());
        wait_until(&what, || transcript::is_part(shown, &printed()));
        self.daemons.push(daemon);
    }

    fn shell(&self, line: &str) -> Run {
        let offset = format!("{:+}", self.offset_seconds);
        let script = ["-f", &offset, "sh", "-c", &self.localized(line)];
        self.project.faketime().args(script)
    }

    /// Before each command, since an earlier one may have written them.
    fn localize_configs(&self) {
        for tool in TOOLS {
            let file = format!("{tool}.toml");
            let mut config = self.project.read(&file);
            if config.is_empty() {
                continue;
            }
            if tool == "collectd" && !config.lines().any(|line| line.starts_with("listen")) {
                config.insert_str(0, "listen = '127.0.0.1:8081'\n");
            }
            self.project.write(&file, self.localized(&config));
        }
    }

    /// With this stage's own servers and ports, so that nothing else is ever called.
    fn localized(&self, text: &str) -> String {
        let mut pieces = text.split("https://");
        let mut text = pieces.next().unwrap().to_owned();
        for piece in pieces {
            text += self.app.url();
            text += piece.trim_start_matches(|c: char| c.is_alphanumeric() || ".-:".contains(c));
        }
        let addresses = self.addresses.iter();
        addresses.fold(text, |text, (shown, real)| text.replace(shown, real))
    }

    fn as_shown(&self, text: &str) -> String {
        let text = text.replace(self.app.url(), ORIGIN);
        let addresses = self.addresses.iter();
        addresses.fold(text, |text, (shown, real)| text.replace(real, shown))
    }
}

impl Daemon {
    fn stop(mut self) {
        kill_process(self.pid, Signal::TERM).unwrap();
        self.wrapper.take().unwrap().wait().exits(0);
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        if let Some(mut wrapper) = self.wrapper.take()
            && !wrapper.has_ended()
        {
            let _ = kill_process(self.pid, Signal::KILL);
            wrapper.wait();
        }
    }
}
