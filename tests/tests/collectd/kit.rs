//! What these tests share.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;
use timewindow_tests::{Output, Project, Running, Signal, wait_until};

/// Its last slot was the start of 1970, and its next is in 2069.
pub const NEVER: &str = "schedule = '@every 36500d'";
pub const ONE: &str = "sources.a.command = 'echo 1'";
/// Says that it has started, and then runs until the file `go` exists.
pub const HELD: &str =
    "sources.a.command = 'touch started; until [ -e go ]; do sleep 0.01; done; echo 1'";
/// About 100 kB, however it is compressed.
pub const NOISE: &str = "sources.a.command = 'head -c 100000 /dev/urandom | base64'";
pub const TOKEN: &str = "a-token-for-tests";
pub const DATA: &str = ".timewindow/collectd.snapshots.db";

/// A project whose config has these lines.
pub fn project(lines: &[&str]) -> Project {
    let project = Project::new(&[]);
    configure(&project, lines);
    project
}

/// Replaces the config. The daemon never needs a particular port.
pub fn configure(project: &Project, lines: &[&str]) {
    project.write(
        "collectd.toml",
        format!("listen = '127.0.0.1:0'\n{}\n", lines.join("\n")),
    );
}

pub fn export(project: &Project) -> Vec<Value> {
    lines(&project.run("collectd export").exits(0).stdout)
}

pub fn lines(ndjson: &str) -> Vec<Value> {
    ndjson
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

pub fn show(project: &Project, source: &str) -> Value {
    project
        .command("collectd show --json")
        .arg(source)
        .output()
        .exits(0)
        .json()
}

/// The first source's entry in `status`.
pub fn status(project: &Project) -> Value {
    project.run("collectd status --json").json()["sources"][0].take()
}

pub fn time(value: &Value) -> Timestamp {
    value.as_str().unwrap().parse().unwrap()
}

pub fn until_exists(project: &Project, file: &str) {
    wait_until(file, || project.path(file).exists());
}

pub fn database(project: &Project) -> rusqlite::Connection {
    rusqlite::Connection::open(project.path(DATA)).unwrap()
}

/// Makes it so that a daemon on [`NEVER`] was down for the slot of 1970.
pub fn backdate(project: &Project) {
    let sql = "UPDATE sources SET record = json_set(record, '$.owed_at', ?1, '$.next.slot', ?1, '$.next.at', ?1)";
    database(project)
        .execute(sql, ["1970-01-01T00:00:00Z"])
        .unwrap();
}

/// A `collectd run` that is ready.
pub struct Daemon {
    pub process: Running,
    pub address: String,
}

impl Daemon {
    pub fn start(project: &Project) -> Self {
        let mut process = project.command("collectd run").spawn();
        process.wait_for(" ready ");
        let printed = process.printed();
        let address = printed
            .split_whitespace()
            .find_map(|word| word.strip_prefix("listen="))
            .unwrap()
            .to_owned();
        Self { process, address }
    }

    pub fn stop(self) -> Output {
        self.process.signal(Signal::TERM);
        self.process.wait().exits(0)
    }

    /// Waits until it has printed `text` that many times.
    pub fn until_said(&self, text: &str, times: usize) {
        wait_until(text, || {
            times <= self.process.printed().matches(text).count()
        });
    }

    /// The status and body of a request such as `GET /status`, with [`TOKEN`].
    pub fn ask(&self, request: &str) -> (u16, String) {
        self.ask_with(request, &format!("Authorization: Bearer {TOKEN}"))
    }

    /// Sends a request with [`TOKEN`], and reads nothing.
    pub fn send(&self, request: &str) -> TcpStream {
        let mut socket = TcpStream::connect(&self.address).unwrap();
        let head = format!("{request} HTTP/1.1\r\nAuthorization: Bearer {TOKEN}\r\n\r\n");
        socket.write_all(head.as_bytes()).unwrap();
        socket
    }

    pub fn ask_with(&self, request: &str, header: &str) -> (u16, String) {
        let mut socket = TcpStream::connect(&self.address).unwrap();
        socket
            .set_read_timeout(Some(Duration::from_secs(90)))
            .unwrap();
        socket
            .write_all(format!("{request} HTTP/1.0\r\n{header}\r\n\r\n").as_bytes())
            .unwrap();
        let mut answer = String::new();
        socket.read_to_string(&mut answer).unwrap();
        let (head, body) = answer.split_once("\r\n\r\n").unwrap();
        (head[9..12].parse().unwrap(), body.to_owned())
    }
}
