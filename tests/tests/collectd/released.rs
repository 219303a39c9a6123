//! What the release 851c1fa stored opens whole.

use std::fs;

use serde_json::{Value, json};
use timewindow_tests::{Project, repository};

use crate::kit::*;

pub fn released(name: &str) -> Vec<u8> {
    fs::read(
        repository()
            .join("tests/tests/released/collectd")
            .join(name),
    )
    .unwrap()
}

fn upgraded() -> (Project, String) {
    let project = Project::new(&[]);
    project.write("collectd.toml", released("collectd.toml"));
    project.write(DATA, released("collectd.snapshots.db"));
    (
        project,
        String::from_utf8(released("export.ndjson")).unwrap(),
    )
}

/// Each source's status, without what depends on today's date.
fn past(mut status: Value) -> Vec<Value> {
    let mut sources = status["sources"].as_array_mut().unwrap().split_off(0);
    for source in &mut sources {
        for key in ["health", "next_at", "owed_since"] {
            source[key].take();
        }
    }
    sources
}

fn released_status() -> Vec<Value> {
    past(serde_json::from_slice(&released("status.json")).unwrap())
}

#[test]
fn the_reading_commands_say_what_the_release_said() {
    let (project, exported) = upgraded();
    assert_eq!(project.run("collectd export").exits(0).stdout, exported);
    let now = past(project.run("collectd status --json").exits(1).json());
    for (index, then) in released_status().iter().enumerate() {
        for (key, value) in then.as_object().unwrap() {
            assert_eq!(now[index][key], *value, "{key}");
        }
        let of_source = |snapshot: &Value| snapshot["source"] == then["source"];
        assert_eq!(
            Some(show(&project, then["source"].as_str().unwrap())),
            lines(&exported).into_iter().rfind(of_source)
        );
    }
    assert_eq!(
        fs::read(project.path(DATA)).unwrap(),
        released("collectd.snapshots.db")
    );
}

#[test]
fn its_snapshots_can_be_compared_tabulated_and_handed_over() {
    let (project, exported) = upgraded();
    let diff = project.run("collectd diff json --json").exits(0).json();
    assert_eq!(
        (&diff["from"]["id"], &diff["changed"]),
        (&json!(14), &json!(false))
    );
    let csv = project.run("collectd export --format csv").exits(0);
    csv.says(",18,json,ok,,,123456789012345678901234567890,");
    project.run("collectd export --archive one.db").exits(0);
    let copy = project.run("collectd export --from-archive one.db");
    assert_eq!(copy.exits(0).stdout, exported);

    project.write(DATA, released("postgres.snapshots.db"));
    let diff = project.run("collectd diff db --json").exits(0).json();
    assert_eq!(diff["settings"][0]["key"]["name"], "work_mem");
    assert_eq!(diff["objects"][0]["key"]["indexrelname"], "by_branch");
    project
        .run("collectd export --query indexes --archive part.db")
        .exits(0);
    let part = project.run("collectd diff db --json --from-archive part.db");
    assert_eq!(part.exits(0).json()["objects"], diff["objects"]);
}

#[test]
fn a_daemon_adds_to_it_and_loses_nothing() {
    let (project, exported) = upgraded();
    let config = project
        .read("collectd.toml")
        .replace("schedule = \"@every 1s\"", NEVER);
    project.write("collectd.toml", format!("retention = '36500d'\n{config}"));
    let daemon = Daemon::start(&project);
    project.run("collectd now json").exits(0);
    daemon.stop();

    let added = show(&project, "json");
    assert_eq!(added["id"], exported.lines().count() + 1);
    let mut all = export(&project);
    all.retain(|snapshot| *snapshot != added);
    assert_eq!(all, lines(&exported));
    let mut counts = released_status()[0]["counts"].take();
    counts["ok"] = (counts["ok"].as_u64().unwrap() + 1).into();
    assert_eq!(status(&project)["counts"], counts);
}
