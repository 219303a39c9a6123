//! Whole reports, word for word. Other tests assert on codes, JSON and effects.
//!
//! After a change of wording, run these with `UPDATE_EXPECT=1`, and read the difference.

use expect_test::expect_file;
use timewindow_tests::Project;

/// Runs each command line on `config`, and compares all that happens with `wording/NAME.txt`.
#[track_caller]
fn check(name: &str, config: &str, lines: &[&str]) {
    let project = Project::new(&[]);
    let transcript = lines.iter().map(|line| {
        let (tool, _) = line.split_once(' ').unwrap();
        project.write(&format!("{tool}.toml"), config);
        let output = project.run(line);
        let (stdout, stderr, status) = (output.stdout, output.stderr, output.status);
        format!("$ {line}\n{stdout}{stderr}({status})\n\n")
    });
    let folder = project.folder().canonicalize().unwrap();
    let transcript = String::from_iter(transcript).replace(folder.to_str().unwrap(), ".");
    expect_file![format!("wording/{name}.txt")].assert_eq(&transcript);
}

#[test]
fn dispatch_foresees_its_calls() {
    let config = "mirror = false\n[routes]\n'/often' = '*/5 * * * *'\n'/nightly' = '0 2 * * *'";
    let lines = [
        "dispatch --dry-run --at 2025-06-06T02:01Z",
        "dispatch simulate --from 2025-06-06T00:00Z --gaps 5m --for 1d",
        "dispatch simulate --from 2025-06-06T00:00Z --gaps 5h --for 2d",
        "dispatch simulate --gaps 2h..1h",
        "dispatch simulate --for 1m",
    ];
    check("dispatch", config, &lines);
}

#[test]
fn bundle_draws_its_budget_and_who_waits() {
    let config = "budget = '570s'
        [sections.a]\ncommand = 'true'\ntimeout = '500s'
        [sections.b]\ncommand = 'true'\ntimeout = '500s'
        [sections.c]\ncommand = 'true'\ntimeout = '500s'";
    let lines = [
        "bundle check",
        "bundle check --platform-cap 575s",
        "bundle simulate --from 2025-06-06T00:00Z --gaps 10m --for 80m",
        "bundle run --only d",
    ];
    check("bundle", config, &lines);
}

#[test]
fn collectd_describes_its_cadences() {
    let config = "sources.a = { command = 'true', schedule = '30 9 * * MON' }
        sources.b = { command = 'true', schedule = '*/50 20 * * *' }
        sources.c = { command = 'true', poll_interval = '1m' }";
    let lines = [
        "collectd next --after 2026-06-01T00:00Z --count 3",
        "collectd next @daily --after 2026-06-01T00:00Z --count 1",
        "collectd show a",
    ];
    check("collectd", config, &lines);
}

#[test]
fn a_broken_config_is_quoted_with_its_remedies() {
    let config = "timeout = 'soon; or later'\ncatchup = 'once'\n[routes]\n'/a' = '61 * * * *'";
    check("problems", config, &["dispatch check"]);
}
