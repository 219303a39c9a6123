//! A fortnight of late ticks on handlers that stream, read a raw header, check a signature and read a body.
//!
//! `TIMEWINDOW_NEXT=1` also installs, builds and drives the Next.js app in `next/`, which takes some minutes.

use std::collections::{BTreeMap, HashSet};
use std::io::Write;
use std::net::TcpStream;
use std::sync::Mutex;

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use standardwebhooks::Webhook;
use timewindow_http::Url;
use timewindow_tests::{App, Call, Project, Reply, free_port, repository, wait_until};

use crate::rig::{SECRET, at};

const RAW_TOKEN: &str = "Token a&b=c+d%41";
const SIGNING_KEY: &str = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw";

fn project() -> Project {
    let project = Project::new(&[("dispatch.toml", include_str!("next/dispatch.toml"))]);
    let work = project.path("work");
    (project.env("WORK_FILE", work).env("CRON_SECRET", SECRET))
        .env("RAW_TOKEN", RAW_TOKEN)
        .env("SIGNING_KEY", SIGNING_KEY)
}

/// Each handler writes a line to `work` with the stretch that it has done.
fn drive(project: &Project, origin: &str) {
    let run = |line: String| project.command(&line).env("CRON_BASE_URL", origin).output();
    let tick = |now| run(format!("dispatch --at {now}")).status.code().unwrap();
    let (mut rng, mut now, mut exits) = (fastrand::Rng::with_seed(4), at("01T00:07"), Vec::new());
    let (config, end) = (project.read("dispatch.toml"), at("15T03:07"));
    while now < end {
        exits.push(tick(now));
        now += SignedDuration::from_secs(rng.i64(104 * 60..=396 * 60));
        if at("10T00:00") < now {
            project.write(
                "dispatch.toml",
                config.replace("/v1", "/v2") + "id = 'body'",
            );
        } else if at("05T00:00") < now {
            project.write("dispatch.toml", config.clone() + "id = 'body'");
        }
    }
    assert_eq!(HashSet::from_iter(exits), HashSet::from([0, 1]));
    assert!((0..20).any(|minute| tick(end + SignedDuration::from_mins(minute)) == 0));
    run(format!("dispatch status --at {end}")).exits(0);

    let (work, mut done) = (project.read("work"), BTreeMap::<_, Vec<_>>::new());
    for line in work.lines() {
        let [job, from, to] = Vec::from_iter(line.split(' ')).try_into().unwrap();
        let stretch = [from, to].map(|time| time.parse::<Timestamp>().unwrap());
        done.entry(job).or_default().push(stretch);
    }
    for (job, first, last, calls) in [
        ("stream", at("01T00:00"), at("15T03:05"), None),
        ("raw", at("01T00:00"), at("15T03:00"), Some(14 * 24 + 3)),
        (
            "signed",
            "2025-05-31T06:00Z".parse().unwrap(),
            at("14T06:00"),
            Some(14),
        ),
        (
            "body",
            "2025-05-31T22:00Z".parse().unwrap(),
            at("14T22:00"),
            Some(28),
        ),
    ] {
        let reached = done[job].iter().fold(first, |reached, &[from, to]| {
            assert!(
                from == reached && from < to,
                "{job}: {from} to {to} after {reached}"
            );
            to
        });
        assert!(
            last == reached || calls.is_none() && last < reached,
            "{job}: {reached}"
        );
        assert!(calls.is_none_or(|calls| calls == done[job].len()), "{job}");
    }
}

/// What the app's handler records for `call`, and answers. `None` if it would turn it away.
fn stand_in(call: &Call) -> Option<(String, Reply)> {
    let field = |query: &str, name| {
        let url = Url::parse(&format!("x:?{query}")).unwrap();
        Some(
            url.query_pairs()
                .find(|(key, _)| key == name)?
                .1
                .into_owned(),
        )
    };
    let stretch = |query| Some(format!("{} {}", field(query, "from")?, field(query, "to")?));
    let (path, query) = call.path.split_once('?').unwrap_or((&call.path, ""));
    Some(match (&*call.method, path, call.header("authorization")) {
        ("GET", "/api/stream", token) if token == format!("Bearer {SECRET}") => {
            (format!("stream {}", stretch(query)?), Reply::ok("all done"))
        }
        ("GET", "/api/raw", RAW_TOKEN) => {
            let [from, to] = ["x-from", "x-cron-slot"].map(|name| call.header(name));
            (format!("raw {from} {to}"), Reply::status(204))
        }
        ("POST", "/api/signed", "") => {
            let webhook = Webhook::new(SIGNING_KEY).unwrap();
            webhook.verify(call.body.as_bytes(), &call.headers).ok()?;
            let event: Value = serde_json::from_str(&call.body).ok()?;
            let (from, to) = (event["from"].as_str()?, event["to"].as_str()?);
            (format!("signed {from} {to}"), Reply::status(202))
        }
        ("POST", "/api/body/v1" | "/api/body/v2", "")
            if field(&call.body, "token")? == RAW_TOKEN =>
        {
            (format!("body {}", stretch(&call.body)?), Reply::ok("{}"))
        }
        _ => return None,
    })
}

#[test]
fn no_kind_of_handler_loses_or_doubles_work_in_a_fortnight() {
    let project = project();
    let work = std::fs::File::create(project.path("work")).unwrap();
    let state = Mutex::new((work, HashSet::new()));
    let app = App::start(move |call| {
        let ((work, seen), key) = (&mut *state.lock().unwrap(), call.header("idempotency-key"));
        match stand_in(call) {
            None => Reply::status(401),
            Some(_) if key.starts_with(['0', '1']) && seen.insert(key.to_owned()) => {
                Reply::status(500)
            }
            Some((line, reply)) => {
                writeln!(work, "{line}").unwrap();
                reply
            }
        }
    });
    drive(&project, app.url());
}

#[test]
fn nor_does_a_real_next_app() {
    if std::env::var_os("TIMEWINDOW_NEXT").is_none() {
        return;
    }
    let project = project().env("NEXT_TELEMETRY_DISABLED", "1");
    let next = "node_modules/next/dist/bin/next";
    let set_up =
        format!(r#"cp -R "$0/." . && npm install --no-audit --no-fund && node {next} build"#);
    let shell = project.program("sh").envs(std::env::vars_os());
    let shell = shell
        .args(["-c", &set_up])
        .arg(repository().join("tests/tests/dispatch/next"));
    assert!(shell.into_command().status().unwrap().success());

    let port = free_port();
    let start = [
        next,
        "start",
        "--hostname",
        "127.0.0.1",
        "--port",
        &port.to_string(),
    ];
    let _server = project.program("node").args(start).spawn();
    wait_until("Next.js listens", || {
        TcpStream::connect(("127.0.0.1", port)).is_ok()
    });
    drive(&project, &format!("http://127.0.0.1:{port}"));
}
