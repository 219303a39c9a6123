//! The commands that do one thing and exit.

use std::process::Stdio;

use serde_json::json;
use timewindow_tests::{Project, Signal};

use crate::kit::*;

#[test]
fn the_example_works_as_it_is_and_as_people_really_save_it() {
    let project = Project::example("collectd");
    let described = |project: &Project| {
        let document = project.run("collectd check --json").exits(0).json();
        Vec::from_iter(
            document["sources"]
                .as_array()
                .unwrap()
                .iter()
                .map(|source| source["description"].clone()),
        )
    };
    let clean = described(&project);
    assert!(!project.path(".timewindow").exists());

    let untidy = project
        .read("collectd.toml")
        .replace(" = ", "\t=\t")
        .replace("Europe/Berlin", " europe/berlin ")
        .replace("\"5m\"", "\"5 Minutes\"");
    project.write(
        "collectd.toml",
        format!("\u{feff}{}", untidy.replace('\n', " \r\n")),
    );
    assert_eq!(described(&project), clean);

    let daemon = Daemon::start(&project);
    let collected = project.run("collectd now --json").exits(0).json();
    assert_eq!(collected["snapshots"].as_array().unwrap().len(), 3);
    let report = project.run("collectd status --json").exits(0).json();
    assert_eq!(report["daemon"]["state"], "running");
    assert!(show(&project, "clock")["data"]["epoch"].is_u64());
    daemon.stop();
}

#[test]
fn init_writes_a_config_that_works_and_never_overwrites() {
    let project = Project::new(&[]);
    project.run("collectd check").exits(2).says("init");
    project.run("collectd init").exits(0);
    let report = project.run("collectd check --json").exits(0).json();
    assert_eq!(report["sources"][0]["cadence"], "*/5 * * * *");
    project.run("collectd now").exits(0);
    project
        .run("collectd show disk")
        .exits(0)
        .says("Filesystem");

    let uncommented = project
        .read("collectd.toml")
        .lines()
        .map(|line| {
            line.strip_prefix("# ")
                .filter(|line| line.contains(" = ") || line.starts_with('['))
                .unwrap_or(line)
        })
        .collect::<Vec<_>>()
        .join("\n");
    project.write("collectd.toml", &uncommented);
    let report = project.run("collectd check --json").exits(0).json();
    assert_eq!(report["sources"].as_array().unwrap().len(), 3);
    project.run("collectd init").exits(2);
    assert_eq!(project.read("collectd.toml"), uncommented);
}

#[test]
fn help_schema_and_completions_come_from_the_code() {
    let project = Project::new(&[]);
    for command in [
        "", "run", "now", "status", "show", "export", "check", "next",
    ] {
        project
            .run(&format!("collectd {command} --help"))
            .exits(0)
            .says("Examples:");
    }
    project
        .run("collectd completions bash")
        .exits(0)
        .says("--last-good");
    project
        .run("collectd export --sorce a")
        .exits(2)
        .says("--source");
    let schema = project.run("collectd schema").exits(0).json();
    let source = &schema["properties"]["sources"]["additionalProperties"]["properties"];
    assert!(
        schema["properties"]["max_size"].is_object()
            && source["postgres"].is_object()
            && source["schedule_jitter"].is_object()
    );
}

#[test]
fn next_needs_no_config_for_an_expression() {
    let project = Project::new(&[]);
    let next = |expression: &str, flags: &str| {
        project
            .command(&format!("collectd next {flags}"))
            .arg(expression)
            .output()
    };
    let listed = next(
        "30 9 * * MON",
        "--json --timezone Asia/Kolkata --after 2026-06-01T09:30 --count 1",
    )
    .exits(0)
    .json();
    assert_eq!(
        listed["firings"],
        json!([{ "at": "2026-06-08T04:00:00Z", "local": "2026-06-08T09:30:00+05:30" }])
    );
    next("*/50 20 * * *", "").exits(0).says("warning");
    next("0 0 * * * *", "").exits(2);
    for flags in ["--timezone Mars", "--after yesterday", "--count 0"] {
        next("@daily", flags).exits(2);
    }
}

#[test]
fn next_merges_the_schedules_of_a_config() {
    let project = project(&[
        "schedule = '@every 2h'",
        ONE,
        "sources.b = { command = 'true', schedule = '@every 3h' }",
        "sources.c = { command = 'true', poll_interval = '1m' }",
        "sources.d.command = 'true'",
    ]);
    let listed = project
        .run("collectd next --json --after 2026-06-01T00:00Z --count 4")
        .exits(0)
        .json();
    let firings = listed["firings"]
        .as_array()
        .unwrap()
        .iter()
        .map(|firing| json!([firing["at"].as_str().unwrap()[11..13], firing["sources"]]));
    assert_eq!(
        json!(Vec::from_iter(firings)),
        json!([
            ["02", ["a", "d"]],
            ["03", ["b"]],
            ["04", ["a", "d"]],
            ["06", ["a", "d", "b"]]
        ])
    );
}

#[test]
fn now_exits_1_on_a_failure_with_or_without_a_daemon() {
    let project = project(&[NEVER, ONE, "sources.broken.command = 'exit 3'"]);
    let check = || {
        project
            .run("collectd now a a")
            .exits(0)
            .says("collected 1 source");
        project
            .run("collectd now brokn")
            .exits(2)
            .says("did you mean `broken`");
        let document = project.run("collectd now --json").exits(1).json();
        let snapshots = &document["snapshots"];
        assert_eq!(
            json!([
                document["ok"],
                snapshots[0]["status"],
                snapshots[1]["error"]
            ]),
            json!([false, "ok", "exited with 3"])
        );
    };
    check();
    let daemon = Daemon::start(&project);
    check();
    daemon.stop().says("exited with 3");
    assert_eq!(export(&project).len(), 6);
}

#[test]
fn now_needs_only_the_variables_of_the_sources_that_it_collects() {
    let project = project(&[ONE, "sources.db.postgres = '${DATABASE_URL}'"]);
    project.run("collectd check").exits(0);
    for command in ["collectd now", "collectd run"] {
        project.run(command).exits(2).says("DATABASE_URL");
    }
    assert!(!project.path(".timewindow").exists());
    project.run("collectd now a").exits(0);
}

#[test]
fn a_now_by_itself_makes_others_wait_and_reports_a_signal() {
    let project = project(&[NEVER, HELD]);
    let first = project.command("collectd now").spawn();
    until_exists(&project, "started");
    let mut second = project.command("collectd now").spawn();
    second.wait_for("waiting for another");
    first.signal(Signal::TERM);
    first.wait().exits(143);

    project.write("go", "");
    second.wait().exits(0);
    assert_eq!(
        Vec::from_iter(
            export(&project)
                .iter()
                .map(|snapshot| snapshot["error"].clone())
        ),
        [json!("stopped by a signal"), json!(null)]
    );
}

#[test]
fn show_gives_the_latest_or_the_last_good_snapshot_as_inert_text() {
    let project = project(&["sources.a.command = 'cat output'"]);
    project
        .run("collectd show a")
        .exits(1)
        .says("no snapshot yet");
    project.run("collectd show b").exits(2);
    project.write("output", "\x1b[2J\u{9b}##[error]x\n::warning::y\n");
    project.run("collectd now").exits(0);
    std::fs::remove_file(project.path("output")).unwrap();
    project.run("collectd now").exits(1);

    project
        .run("collectd show a")
        .exits(0)
        .says("failed")
        .says("No such file");
    for command in [
        "collectd show a --last-good",
        "collectd show a --last-good --json",
        "collectd export",
    ] {
        project
            .run(command)
            .exits(0)
            .says("warning")
            .never_says("\x1b")
            .never_says("\u{9b}")
            .never_says("##[")
            .never_says("\n::");
    }
    assert_eq!(
        export(&project)[0]["data"],
        "\x1b[2J\u{9b}##[error]x\n::warning::y\n"
    );
}

#[test]
fn export_filters_by_source_and_time() {
    let project = project(&[ONE, "sources.b.command = 'echo 2'"]);
    assert_eq!(
        project.run("collectd export --json").exits(0).json(),
        json!({ "snapshots": [] })
    );
    for source in ["a", "b", "a"] {
        project.run(&format!("collectd now {source}")).exits(0);
    }
    let all = export(&project);
    let exported = |flags: &str| {
        lines(
            &project
                .run(&format!("collectd export {flags}"))
                .exits(0)
                .stdout,
        )
    };
    assert_eq!(exported("--source b"), all[1..2]);
    assert_eq!(
        exported(&format!("--since {}", time(&all[1]["started_at"]))),
        all[1..]
    );
    assert_eq!(exported("--since 1h --source a --source b"), all);
    assert_eq!(exported("--since 0s").len(), 0);
    assert_eq!(
        project.run("collectd export --json").json(),
        json!({ "snapshots": all })
    );
    project.run("collectd export --source c").exits(2);
    project.run("collectd export --since yesterday").exits(2);

    configure(&project, &[ONE]);
    assert_eq!(
        exported("--source b"),
        all[1..2],
        "a source's snapshots outlive its place in the config"
    );
}

#[test]
fn export_ends_quietly_for_a_reader_who_left_and_fails_on_a_full_disk() {
    let project = project(&[ONE]);
    project.run("collectd now").exits(0);
    let code = |stdout: Stdio| {
        project
            .command("collectd export")
            .into_command()
            .stdout(stdout)
            .output()
            .unwrap()
            .status
            .code()
    };
    let (_, closed) = std::io::pipe().unwrap();
    assert_eq!(code(closed.into()), Some(0));
    assert_eq!(
        code(std::fs::File::create("/dev/full").unwrap().into()),
        Some(1)
    );
}
