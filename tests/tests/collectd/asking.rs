//! `show`, `diff` and `export`: choosing snapshots, and the forms of the answer.

use std::fs;

use serde_json::{Value, json};
use timewindow_tests::Project;

use crate::kit::*;

/// A source `a` with a snapshot of each output, from id 1. One that starts with `!` fails.
fn collected(outputs: &[&str]) -> Project {
    let project = project(&[NEVER, "sources.a.command = 'cat output; [ ! -e fail ]'"]);
    for output in outputs {
        let fails = output.starts_with('!');
        project.write("output", output.trim_start_matches('!'));
        project.write("fail", "");
        if !fails {
            fs::remove_file(project.path("fail")).unwrap();
        }
        project.run("collectd now").exits(fails.into());
    }
    project
}

/// When each snapshot started, and a microsecond before that.
fn starts(project: &Project) -> Vec<[String; 2]> {
    let edges = |snapshot: &Value| {
        let at = time(&snapshot["started_at"]);
        [at, at - jiff::SignedDuration::from_micros(1)].map(|it| it.to_string())
    };
    export(project).iter().map(edges).collect()
}

fn stdout(project: &Project, line: &str) -> String {
    project.run(&format!("collectd {line}")).exits(0).stdout
}

#[test]
fn show_finds_a_snapshot_by_id_or_as_of_a_time() {
    let project = collected(&["10", "!20", "30"]);
    let starts = starts(&project);
    for (flags, data) in [
        ("--id 1".to_owned(), "10\n"),
        (format!("--at {}", starts[2][0]), "30\n"),
        (format!("--at {}", starts[2][1]), "20\n"),
        (format!("--at {} --last-good", starts[2][1]), "10\n"),
        ("--at 0s".to_owned(), "30\n"),
    ] {
        assert_eq!(stdout(&project, &format!("show a --data {flags}")), data);
    }
    project
        .run(&format!("collectd show a --at {}", starts[0][1]))
        .exits(1);
    project.run("collectd show a --id 4").exits(1);
    project.run("collectd show a --at noon").exits(2);
    project.run("collectd show a --id 1 --at 1h").exits(2);
}

#[test]
fn show_gives_one_query_as_a_table_or_bare_and_a_failed_one_is_no_empty_table() {
    let rows = r#"[{"n":123456789012345678901234567890,"name":"a"},{"n":1.10,"more":true}]"#;
    let project = collected(&[
        &format!(r#"{{"q":{rows},"other":[]}}"#),
        r#"!{"q":null,"other":[]}"#,
    ]);
    assert_eq!(
        stdout(&project, "show a --id 1 --query q --data"),
        format!("{rows}\n")
    );
    let table = stdout(&project, "show a --id 1 --query q");
    assert_eq!(
        Vec::from_iter(table.lines().skip(2)),
        [
            "n                               name  more",
            "123456789012345678901234567890  a",
            "1.10                                  true"
        ]
    );
    let other = project.run("collectd show a --query other --json").exits(0);
    assert_eq!(other.json()["data"], json!({"other": []}));
    project.run("collectd show a --query q").exits(1);
    project.run("collectd show a --query missing").exits(2);
}

#[test]
fn diff_takes_the_last_two_good_snapshots_unless_told_otherwise() {
    let project = collected(&["10", "20", "!30", "40", "!50"]);
    let starts = starts(&project);
    for (flags, ids) in [
        (String::new(), [2, 4]),
        ("--to 2".to_owned(), [1, 2]),
        ("--from 3 --to 5".to_owned(), [3, 5]),
        (format!("--from {}", starts[1][0]), [2, 4]),
        (format!("--from {}", starts[1][1]), [1, 4]),
        (format!("--to {}", starts[3][1]), [1, 2]),
        ("--from 30d".to_owned(), [1, 4]),
    ] {
        let diff = project
            .run(&format!("collectd diff a --json {flags}"))
            .exits(0)
            .json();
        assert_eq!(
            [&diff["from"]["id"], &diff["to"]["id"]],
            ids.map(Value::from).each_ref()
        );
        assert_eq!(
            diff["changes"][0]["delta"],
            10 * (ids[1] - ids[0]),
            "{flags}"
        );
    }
    for (flags, code) in [
        ("a --to 1", 1),
        ("a --from 9", 1),
        ("a --from 4 --to 2", 2),
        ("a --from noon", 2),
        ("b", 2),
    ] {
        project.run(&format!("collectd diff {flags}")).exits(code);
    }
}

#[test]
fn diff_compares_text_by_line_and_says_when_nothing_changed() {
    let project = collected(&["a\nb\n", "a\nc\n", "a\nc\n"]);
    let diff = project.run("collectd diff a --to 2 --json").exits(0).json();
    assert_eq!(diff["hunks"][0]["lines"], json!([" a\n", "-b\n", "+c\n"]));
    assert_eq!(diff["changed"], true);
    assert_eq!(
        project.run("collectd diff a --json").exits(0).json()["changed"],
        false
    );
}

#[test]
fn outside_text_is_inert_in_every_form() {
    let row = |n| format!(r#"{{"q":[{{"\u001b[2J":"\u001b]0;x\u0007\u009b{n}\n::error::x"}}]}}"#);
    let project = collected(&["\x1b[2J", "\x1b[3J\r::error::x", &row(1), &row(2)]);
    for line in [
        "diff a",
        "diff a --json",
        "diff a --to 2",
        "diff a --to 2 --json",
        "show a --query q",
        "show a --data",
        "export --format csv",
    ] {
        let printed = stdout(&project, line);
        assert!(
            !printed.contains(|c: char| c.is_control() && c != '\n'),
            "{line}"
        );
        assert!(
            !printed.lines().any(|it| it.trim().starts_with("::")),
            "{line}"
        );
    }
}

#[test]
fn export_selects_by_time_and_query() {
    let project = collected(&[r#"{"q":[1],"r":[]}"#, r#"{"r":[]}"#, r#"{"q":[3]}"#]);
    let starts = starts(&project);
    let data = |flags: &str| {
        let snapshots = lines(&stdout(&project, &format!("export {flags}")));
        Value::from_iter(snapshots.into_iter().map(|mut it| it["data"].take()))
    };
    assert_eq!(
        data(&format!("--query q --until {}", starts[2][0])),
        json!([{"q": [1]}, {"q": [3]}])
    );
    assert_eq!(
        data(&format!("--query q --until {}", starts[2][1])),
        json!([{"q": [1]}])
    );
    assert_eq!(data("--query q --until 1h"), json!([]));
    for flags in [
        "--query typo",
        "--query typo --archive none.db",
        "--since 1h --until 2h",
        "--format csv --json",
    ] {
        project.run(&format!("collectd export {flags}")).exits(2);
    }
}

#[test]
fn csv_has_a_line_for_each_row_under_all_the_columns() {
    let project = collected(&[
        r#"{"q":[{"n":-1.10},{"n":"=1+1"}],"r":[{"x":1}]}"#,
        r#"!{"q":[{"late":true,"n":123456789012345678901234567890}],"r":null}"#,
    ]);
    let times = Vec::from_iter(
        export(&project)
            .iter()
            .map(|it| format!("{:.6}", time(&it["started_at"]))),
    );
    let (first, second) = (&times[0], &times[1]);
    assert_eq!(
        stdout(&project, "export --format csv --query q"),
        format!(
            "snapshot_time,snapshot_id,snapshot_source,snapshot_status,snapshot_query,n,late\n\
             {first},1,a,ok,q,-1.10,\n\
             {first},1,a,ok,q,'=1+1,\n\
             {second},2,a,failed,q,123456789012345678901234567890,true\n"
        )
    );
    assert!(stdout(&project, "export --format csv").contains(",1,a,ok,r,,1,\n"));
}

#[test]
fn csv_has_a_line_for_an_object_of_nulls() {
    let project = collected(&[r#"{"error":null}"#]);
    assert!(stdout(&project, "export --format csv").ends_with(",1,a,ok,,\n"));
}

#[test]
fn an_archive_holds_only_what_was_selected_and_opens_with_no_config() {
    let data = |n| format!(r#"{{"q":[{{"n":{n}}}],"private":[{{"n":{n}}}]}}"#);
    let project = collected(&[&data(1), &data(2), &data(3)]);
    let selection = format!("export --query q --since {}", starts(&project)[1][0]);
    let write = format!("collectd {selection} --archive out.db --json");
    assert_eq!(project.run(&write).exits(0).json()["snapshots"], 2);
    let file = fs::read(project.path("out.db")).unwrap();
    project.run(&write).exits(1);
    assert!(fs::read(project.path("out.db")).unwrap() == file);
    project
        .run("collectd export --until 1h --archive none.db")
        .exits(1);
    assert!(!project.path("none.db").exists());

    let consultant = Project::new(&[]);
    consultant.write("in.db", file);
    let ask = |line: &str| consultant.run(&format!("collectd {line} --from-archive in.db"));
    assert_eq!(ask("export").exits(0).stdout, stdout(&project, &selection));
    assert_eq!(
        ask("show a --data").exits(0).json(),
        json!({"q": [{"n": 3}]})
    );
    assert_eq!(ask("diff a --json").exits(0).json()["from"]["id"], 2);
    assert_eq!(ask("history --json").exits(0).json()["runs"][1]["id"], 2);
    ask("logs a").exits(0);
    ask("show a --id 1").exits(1);
    for line in ["show b", "now", "pause", "status"] {
        ask(line).exits(2);
    }
    assert_eq!(fs::read_dir(consultant.folder()).unwrap().count(), 1);
}

#[test]
fn a_damaged_or_foreign_archive_is_refused() {
    let project = collected(&["1", "2"]);
    project.run("collectd export --archive good.db").exits(0);
    let good = fs::read(project.path("good.db")).unwrap();
    let flipped = (0..good.len())
        .step_by(good.len() / 12 + 1)
        .chain([good.len() - 1])
        .map(|at| {
            let mut bytes = good.clone();
            bytes[at] ^= 1;
            bytes
        });
    let cut = [0, 100, good.len() / 2, good.len() - 1].map(|length| good[..length].to_vec());
    let others = [[&good[..], b"\0"].concat(), b"{\"id\":1}\n".to_vec()];
    let commands = ["export", "show a", "diff a", "history"]
        .into_iter()
        .cycle();
    for (bytes, command) in flipped.chain(cut).chain(others).zip(commands) {
        project.write("bad.db", bytes);
        let refused = project.run(&format!("collectd {command} --from-archive bad.db"));
        assert_eq!(refused.exits(1).says("bad.db").stdout, "");
    }
    for file in ["missing.db", "."] {
        project
            .run(&format!("collectd export --from-archive {file}"))
            .exits(1);
    }
}
