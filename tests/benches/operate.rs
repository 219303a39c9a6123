//! What an operator types, in each tool, at a usual size and at ten and a hundred times that.
//!
//! Filters: `jobs`, `slots`, `crontab`, or a tool's name.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use timewindow_tests::bench::{Row, median, middle, print_growth, selected, time_to_exit};
use timewindow_tests::{App, Project, Reply, Signal, free_port, wait_until};

const TOKEN: &str = "benchmark-token-0123456789";

struct Tool {
    name: &'static str,
    /// The table of its jobs.
    table: &'static str,
    /// What a job does. It fails until it is [mended](Rig::mend).
    work: &'static str,
    /// The subcommand that runs what is due, and the one that stays up.
    tick: &'static str,
    watch: &'static str,
}

const DISPATCH: Tool = Tool {
    name: "dispatch",
    table: "routes",
    work: "url = '${APP}/job?day={slot:%F}'\nauth = { sign = '${SIGNING_KEY}' }\njson = { since = '{previous_slot}' }",
    tick: "",
    watch: "watch",
};
const BUNDLE: Tool = Tool {
    name: "bundle",
    table: "sections",
    work: "command = ['ls', 'mended']",
    tick: "run",
    watch: "watch",
};
const COLLECTD: Tool = Tool {
    name: "collectd",
    table: "sources",
    work: "command = ['ls', 'mended']",
    tick: "now",
    watch: "run",
};

fn main() {
    for tool in [&DISPATCH, &BUNDLE, &COLLECTD] {
        let name = tool.name;
        if selected(&format!("operate {name} jobs")) {
            let title = format!("{name}, by failing jobs");
            print_growth(&title, [20, 200, 2000], |count| jobs(tool, count));
        }
        if tool.has_a_past() && selected(&format!("operate {name} slots")) {
            let title = format!("{name}, by one job's slots");
            print_growth(&title, [30, 300, 3000], |count| slots(tool, count));
        }
    }
    if selected("operate bundle crontab") {
        print_growth("bundle, by a crontab's jobs", [50, 500, 5000], crontab);
    }
}

/// A bad night: each daily job fails, and the operator looks, mends and pauses.
fn jobs(tool: &'static Tool, count: usize) -> Vec<Row> {
    let mut random = fastrand::Rng::with_seed(1);
    let schedules = (0..count).map(|_| {
        // None fires again while it is measured.
        let at = Timestamp::now() - SignedDuration::from_mins(random.i64(60..23 * 60));
        at.strftime("%-M %-H * * *").to_string()
    });
    let rig = Rig::new(tool, "tick = '1d'", schedules);
    let by_name = |command: &str, jobs: Range<usize>| {
        let names = String::from_iter(jobs.map(|n| format!(" j{n}")));
        rig.once(&format!("{command}{names}"), 0)
    };

    let mut rows = vec![("a tick that fails, with its alert", rig.once(tool.tick, 1))];
    rows.extend(rig.each(1, ["status", "status --html page.html"]));
    rows.extend(rig.each(0, ["history", "history --failed --limit 100000", "logs j7"]));
    rows.push(("history JOB…", by_name("history", 0..count)));
    rows.extend(rig.stay_up());
    rig.mend();
    if tool.has_a_past() {
        rows.push(("retry half", by_name("retry", 0..count / 2)));
        rows.push(("dismiss the rest", by_name("dismiss", count / 2..count)));
        rig.once("status", 0);
    }
    rows.extend(["pause", "resume"].map(|line| (line, rig.once(line, 0))));
    rows.push(("pause JOB…", by_name("pause --for 1h", 0..count)));
    rows.push(("resume JOB…", by_name("resume", 0..count)));
    if tool.name == DISPATCH.name {
        rows.extend(rig.each(0, ["check --probe"]));
    }
    rows
}

/// One job's firings are all lost and retried; then as many earlier ones are backfilled.
fn slots(tool: &'static Tool, count: usize) -> Vec<Row> {
    let minutes = 5 * count;
    let keys = format!("tick = '{minutes}m'\ncap = '30d'\ncatch_up = 'each'\nattempts = 1");
    let rig = Rig::new(tool, &keys, ["@every 5m".to_owned()].into_iter());
    let mut rows = vec![("a tick that loses each", rig.once(tool.tick, 1))];
    rig.mend();
    rows.push(("retry", rig.once("retry", 0)));
    let backfill = format!("backfill j0 --since {}m --until {minutes}m", 2 * minutes);
    for (work, flag) in [
        ("backfill --dry-run", "--dry-run"),
        ("backfill", ""),
        ("backfill, all done", "--json"),
    ] {
        rows.push((work, rig.once(&format!("{backfill} {flag}"), 0)));
    }
    rows.extend(rig.each(
        0,
        [
            "history --limit 100000",
            "logs j0 --run 7",
            "status --html page.html",
        ],
    ));
    rows
}

fn crontab(count: usize) -> Vec<Row> {
    let mut random = fastrand::Rng::with_seed(1);
    let lines = (0..count).map(|n| {
        let job = match random.u8(..4) {
            0 => format!("/usr/local/bin/backup --site {n} > /dev/null 2>&1"),
            1 => format!("cd /srv/{n} && php artisan queue:prune\n# Task {n}"),
            2 => format!("mail -s report ops%Site {n}%\nSITE=s{n}"),
            _ => format!("API_TOKEN=t0ken-{} ./sync.sh", random.u64(..)),
        };
        format!("{} {} * * * {job}\n", random.u8(..60), random.u8(..24))
    });
    let project = Project::new(&[("crontab", &String::from_iter(lines))]);
    let import = median(3, || {
        let _ = std::fs::remove_file(project.path("bundle.toml"));
        project.command("bundle init --from-crontab crontab")
    });
    let check = median(3, || project.command("bundle check"));
    vec![("init --from-crontab", import), ("check", check)]
}

impl Tool {
    /// Whether it can make up for a firing.
    fn has_a_past(&self) -> bool {
        self.name != COLLECTD.name
    }
}

/// A tool's project, and the app that its calls and alerts go to.
struct Rig {
    tool: &'static Tool,
    project: Project,
    port: u16,
    is_mended: Arc<AtomicBool>,
    _app: App,
}

impl Rig {
    /// The jobs are `j0`, `j1` and so on. `keys` are for a tool that has a past.
    fn new(tool: &'static Tool, keys: &str, schedules: impl Iterator<Item = String>) -> Self {
        let (is_mended, port) = (Arc::<AtomicBool>::default(), free_port());
        let seen = Arc::clone(&is_mended);
        let app = App::start(move |call| {
            let fails = call.path.starts_with("/job") && !seen.load(Ordering::Relaxed);
            Reply::status(if fails { 500 } else { 200 }).body("a short answer")
        });
        let Tool { table, work, .. } = tool;
        let keys = if tool.has_a_past() { keys } else { "" };
        let jobs = (schedules.enumerate())
            .map(|(n, schedule)| format!("[{table}.j{n}]\nschedule = '{schedule}'\n{work}\n"));
        let config = format!(
            "listen = '127.0.0.1:{port}'\nnotify.url = '${{APP}}/alert'\n{keys}\n{}",
            String::from_iter(jobs)
        );
        let project = Project::new(&[(&format!("{}.toml", tool.name), &config)])
            .env("APP", app.url())
            .env("SIGNING_KEY", "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw")
            .env(format!("{}_TOKEN", tool.name.to_uppercase()), TOKEN);
        Self {
            tool,
            project,
            port,
            is_mended,
            _app: app,
        }
    }

    fn mend(&self) {
        self.is_mended.store(true, Ordering::Relaxed);
        self.project.write("mended", "");
    }

    fn once(&self, line: &str, code: i32) -> Duration {
        let command = self.project.command(&format!("{} {line}", self.tool.name));
        time_to_exit(command, code)
    }

    /// For commands that change nothing.
    fn each<const N: usize>(&self, code: i32, lines: [&'static str; N]) -> [Row; N] {
        lines.map(|line| {
            (
                line,
                middle(Vec::from([(); 3].map(|()| self.once(line, code)))),
            )
        })
    }

    fn stay_up(&self) -> Vec<Row> {
        let (Tool { name, watch, .. }, began) = (self.tool, Instant::now());
        let mut daemon = self.project.command(&format!("{name} {watch}")).spawn();
        wait_until("it works", || {
            self.get("/health").is_ok_and(|it| it.contains("\"ok\""))
        });
        let mut rows = vec![("staying up: start", began.elapsed())];
        for (work, path) in [
            ("the served page", "/"),
            ("/status", "/status"),
            ("/metrics", "/metrics"),
        ] {
            let began = Instant::now();
            assert!(self.get(path).unwrap().starts_with("HTTP/1.0 200"));
            rows.push((work, began.elapsed()));
        }
        let began = Instant::now();
        daemon.signal(Signal::HUP);
        daemon.wait_for("reloaded");
        rows.push(("a reload", began.elapsed()));
        daemon.signal(Signal::TERM);
        daemon.wait();
        rows
    }

    /// The whole answer, with its head.
    fn get(&self, path: &str) -> std::io::Result<String> {
        let mut server = TcpStream::connect(("127.0.0.1", self.port))?;
        let request = format!("GET {path} HTTP/1.0\r\nAuthorization: Bearer {TOKEN}\r\n\r\n");
        server.write_all(request.as_bytes())?;
        let mut answer = String::new();
        server.read_to_string(&mut answer)?;
        Ok(answer)
    }
}
