//! State that the last release wrote opens whole. `../released/README.md` says what is in it.

use std::collections::BTreeMap;
use std::fs;

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use timewindow_tests::{App, Project, Redis, Reply};

const WRITTEN_IN: &str = "2027-01-02T12:12:";
const WRITTEN_FOR: &str = "http://127.0.0.1:40481";

fn project(config: (&str, &str), origin: &str, state: &str) -> Project {
    Project::new(&[config])
        .env("CRON_BASE_URL", origin)
        .env("CRON_SECRET", "cron-s3cret")
        .env("TIMEWINDOW_STATE", state)
}

/// Copies the state file into `project`, as if it was written in `minute` and for `origin`.
fn copy_file(project: &Project, minute: &str, origin: &str) {
    project.write("state.db", include_bytes!("../released/state.db"));
    let moved = |column| {
        format!(
            "{column} = replace(replace({column}, '{WRITTEN_IN}', '{minute}'), '{WRITTEN_FOR}', '{origin}')"
        )
    };
    let [scope, heartbeat, value] = ["scope", "heartbeat", "value"].map(moved);
    let edit =
        format!("UPDATE scopes SET {scope}, {heartbeat}; UPDATE records SET {scope}, {value}");
    rusqlite::Connection::open(project.path("state.db"))
        .unwrap()
        .execute_batch(&edit)
        .unwrap();
}

/// Runs `check` on a copy of each state, as if it was written in `minute` and for `origin`.
fn in_each_store(config: (&str, &str), minute: &str, origin: &str, check: impl Fn(&Project)) {
    let on_file = project(config, origin, "state.db");
    copy_file(&on_file, minute, origin);
    check(&on_file);

    let Some(redis) = Redis::start() else { return };
    let dump = include_str!("../released/redis.json")
        .replace(WRITTEN_IN, minute)
        .replace(WRITTEN_FOR, origin);
    let hashes: BTreeMap<String, BTreeMap<String, String>> = serde_json::from_str(&dump).unwrap();
    for (key, fields) in &hashes {
        for (field, value) in fields {
            redis.run::<()>(&["HSET", key, field, value]);
        }
    }
    check(&project(config, origin, &redis.url()));
}

/// The rows of a `status`, which must leave a file as it was.
fn status(project: &Project, tool: &str, rows: &str) -> Vec<Value> {
    let before = fs::read(project.path("state.db")).ok();
    let status = project.run(&format!("{tool} status --json")).json();
    assert!(
        fs::read(project.path("state.db")).ok() == before,
        "status changed the file"
    );
    status[rows]
        .as_array()
        .unwrap_or_else(|| panic!("{status}"))
        .clone()
}

#[track_caller]
fn assert_facts(row: &Value, minute: &str, succeeded: bool, error: Option<&str>) {
    let success = row["last_success"]
        .as_str()
        .map(|at| at.starts_with(minute));
    assert_eq!(success, succeeded.then_some(true), "{row}");
    assert!(
        error.is_none_or(|error| row["last_error"].to_string().contains(error)),
        "{row}"
    );
    assert!(!succeeded || row["last_error"].is_null(), "{row}");
}

#[test]
fn dispatch_sends_what_was_owed_and_repeats_nothing() {
    let minute = "2026-06-01T12:01:";
    let app = App::start(|call| {
        Reply::status(if call.path == "/owed-after-an-attempt" {
            500
        } else {
            200
        })
    });
    let config = ("dispatch.toml", include_str!("../released/dispatch.toml"));
    in_each_store(config, minute, app.url(), |project| {
        let routes = status(project, "dispatch", "routes");
        let errors = [
            None,
            None,
            Some("404"),
            Some("404"),
            Some("500"),
            Some("500"),
            None,
        ];
        assert_eq!(routes.len(), errors.len());
        for (n, (route, error)) in routes.iter().zip(errors).enumerate() {
            assert_facts(route, minute, n < 2, error);
        }
        let then = project.run("dispatch status --json --at 2026-06-01T12:10:00Z");
        assert_eq!(then.json()["routes"][6]["status"], "overdue", "/killed");

        let tick = |time: &str| {
            project.run(&format!("dispatch --at 2026-06-01T{time}:00Z"));
            let calls = app.take_calls();
            assert!(
                calls
                    .iter()
                    .all(|call| call.header("x-cron-slot") == "2026-06-01T12:00:00Z"),
                "{calls:?}"
            );
            let mut paths = Vec::from_iter(calls.into_iter().map(|call| call.path));
            paths.sort();
            paths
        };
        assert_eq!(
            tick("12:10"),
            [
                "/owed",
                "/owed-after-an-attempt",
                "/owed?secret=abcd1234efgh"
            ]
        );
        // The release used the first of its three attempts.
        assert_eq!(tick("12:20"), ["/owed-after-an-attempt"]);
        assert_eq!(tick("12:30"), [""; 0]);
    });
}

#[test]
fn a_file_is_not_upgraded_under_a_tick_of_the_release() {
    let app = App::start(|_| Reply::status(200));
    let config = ("dispatch.toml", include_str!("../released/dispatch.toml"));
    let project = project(config, app.url(), "state.db");
    project.write("bundle.toml", "sections.a.command = 'true'");
    let tick = || project.run("dispatch --json --at 2026-06-01T12:10:00Z");
    // Only to make the lock's file, whose name both versions agree on.
    tick().exits(0);
    let mut files = fs::read_dir(project.path("")).unwrap().flatten();
    let lock = files.find(|file| file.path().extension() == Some("lock".as_ref()));
    let lock = fs::File::open(lock.unwrap().path()).unwrap();
    copy_file(&project, "2026-06-01T12:01:", app.url());

    // The release holds its lock, and writes with no look at the format.
    lock.lock().unwrap();
    let release = rusqlite::Connection::open(project.path("state.db")).unwrap();
    let write = |sql| release.execute_batch(sql).unwrap();
    write("UPDATE scopes SET overdue_at = NULL");
    assert_eq!(tick().exits(0).json()["routes"][0]["status"], "locked");
    project.run("dispatch pause").exits(1).never_says("damaged");
    project.run("bundle run").exits(1).never_says("damaged");
    write(
        "UPDATE records SET value = json_object('cursor', '2026-06-01T12:01:00Z') WHERE key != '/owed' AND key LIKE '/%'",
    );
    lock.unlock().unwrap();

    tick().exits(0);
    let calls = app.take_calls();
    assert_eq!(
        Vec::from_iter(calls.iter().map(|call| &call.path)),
        ["/owed"]
    );
    project.run("bundle run").exits(0);
}

#[test]
fn bundle_runs_what_was_owed_with_the_queued_first_and_repeats_nothing() {
    let then = Timestamp::now() - SignedDuration::from_mins(10);
    let minute = &then.strftime("%FT%H:%M:").to_string();
    let fates = [
        ("ran", None),
        ("failed", Some("exit 3")),
        ("exit-75", Some("exit 75")),
        ("killed", None),
        ("queued", Some("18.5s")),
    ];
    let timings = [
        ("interval", "1d".to_owned()),
        ("schedule", then.strftime("%-M * * * *").to_string()),
    ];
    let (mut config, mut sections) = ("name = 'bundle'\n[sections]\n".to_owned(), Vec::new());
    for (fate, error) in fates {
        for (key, value) in &timings {
            config += &format!(
                "{key}-{fate} = {{ command = 'echo {key}-{fate} >> done', {key} = '{value}' }}\n"
            );
            sections.push((format!("{key}-{fate}"), error));
        }
    }
    in_each_store(("bundle.toml", &config), minute, WRITTEN_FOR, |project| {
        let rows = status(project, "bundle", "sections");
        for (name, error) in &sections {
            let row = rows.iter().find(|row| row["name"] == **name).unwrap();
            assert_facts(row, minute, name.ends_with("ran"), *error);
        }

        project.run("bundle run");
        project.run("bundle run").exits(0);
        let done = project.read("done");
        let mut done = Vec::from_iter(done.lines());
        assert_eq!(done[..2], ["interval-queued", "schedule-queued"]);
        let mut owed = Vec::from_iter(sections[2..].iter().map(|(name, _)| name));
        done.sort_unstable();
        owed.sort_unstable();
        assert_eq!(done, owed);
    });
}
