//! `check`, the config file, and the commands that help to write one.

use timewindow_tests::Project;

use crate::{bundle, tick};

const GOOD: &str = "budget = '570s'\n[sections.job]\ncommand = 'true'\n";

#[test]
fn every_problem_is_listed_at_once_with_its_line() {
    let project = bundle(
        "budget = '570s'
        paralel = 2
        [sections.a]
        command = 'true'
        timeout = '600s'
        depends_on = ['b']
        [sections.b]
        interval = '1h'
        schedule = '0 2 * * *'
        depends_on = ['a', 'cleanupp']
        [sections.cleanup]
        command = []
        schedule = '0 0 30 2 *'
        timezone = 'Mars/Olympus'
        required_env = ['TOKEN=hunter2']
        [sections.'x,y']
        command = 'true'",
    );
    let output = project
        .run("bundle check --json")
        .exits(2)
        .never_says("hunter2");
    let report = output.json();
    let lines = Vec::from_iter(
        report["problems"]
            .as_array()
            .unwrap()
            .iter()
            .map(|problem| problem["line"].as_u64().unwrap()),
    );
    assert_eq!(lines, [2, 5, 7, 9, 10, 10, 12, 13, 14, 15, 16], "{output}");
    output
        .says("did you mean `parallel`?")
        .says("did you mean `cleanup`?")
        .says("cycle: a → b → a");
}

#[test]
fn a_file_without_sections_is_refused() {
    bundle("budget = '570s'")
        .run("bundle run")
        .exits(2)
        .says("there are no sections");
}

#[test]
fn each_section_is_drawn_against_the_budget_and_described_in_english() {
    let project = bundle(
        "budget = '300s'\nkill_grace = '20s'\nstore_timeout = '10s'\ntimezone = 'Asia/Tokyo'
        [sections.half]\ncommand = 'true'\ntimeout = '150s'\nschedule = '*/50 20 * * *'
        [sections.full]\ncommand = 'true'\ntimeout = '250s'\ninterval = '2h'",
    );
    let output = project.run("bundle check").exits(0);
    output
        .says(&format!("░░░{}▒▒{}  130s", "█".repeat(15), "·".repeat(10)))
        .says(&format!("░░░{}▒▒  30s", "█".repeat(25)))
        .says("(Asia/Tokyo)")
        .says("20:50:00 JST")
        .says("every 2h")
        .says("*/50");
    let report = project.run("bundle check --json").json();
    assert_eq!(report["bundles"][0]["largest_timeout_ms"], 250_000);
    assert_eq!(
        report["bundles"][0]["sections"][0]["next"]
            .as_array()
            .unwrap()
            .len(),
        3
    );
}

#[test]
fn a_repository_is_searched_for_bundles_and_other_toml_is_left_alone() {
    let project = Project::new(&[
        ("Cargo.toml", "[package]\nname = 'app'"),
        ("dispatch.toml", "budget = '1m'\n[routes]"),
        (
            "collectd.toml",
            "kill_grace = '1s'\nsources.a.command = 'true'",
        ),
        (
            "deploy/metrics.toml",
            "kill_grace = '1s'\nsources.a.command = 'true'",
        ),
        ("bundler.toml", "minify = true"),
        ("node_modules/x/broken.toml", "= ="),
        ("deploy/nightly.toml", GOOD),
        (".config/deep/hourly.TOML", GOOD),
    ]);
    let report = project.run("bundle check . --json").exits(0).json();
    assert_eq!(report["bundles"].as_array().unwrap().len(), 2);
    project
        .run("bundle check . --platform-cap 575s")
        .exits(2)
        .says("nightly.toml")
        .says("hourly.TOML");
    project.write(
        "other/nightly.toml",
        format!("state = '${{REDIS_URL}}'\n{GOOD}"),
    );
    project.write(
        "third/nightly.toml",
        format!("state = '${{REDIS_URL}}'\n{GOOD}"),
    );
    project
        .run("bundle check .")
        .exits(0)
        .says("both called `nightly`");
}

#[test]
fn a_folder_fails_on_a_file_that_may_be_a_bundle_and_cannot_be_read() {
    for bad in [
        &b"[sections.job"[..],
        b"budget = '1m'\n[sectoins.job]",
        b"# caf\xe9",
    ] {
        let project = Project::new(&[("good.toml", GOOD)]);
        project.write("jobs/bad.toml", bad);
        project.run("bundle check .").exits(2).says("bad.toml");
    }
    let project = Project::new(&[("good.toml", GOOD)]);
    std::os::unix::fs::symlink("nowhere", project.path("link.toml")).unwrap();
    project
        .run("bundle check .")
        .exits(2)
        .says("cannot read ./link.toml");
}

#[test]
fn a_redirection_that_sh_would_misread_is_refused() {
    for (keys, code) in [
        ("command = './job.sh &> job.log'", 2),
        ("command = './job.sh &>> job.log'", 2),
        ("command = ['sh', '-ec', './job.sh &> job.log']", 2),
        (
            "command = './job.sh &> job.log'\nshell = ['/bin/dash', '-e', '-c']",
            2,
        ),
        ("command = './job.sh &> job.log'\nshell = ['bash', '-c']", 0),
        ("command = 'echo \"&>\" > job.log 2>&1'", 0),
        ("command = ['echo', '&>']", 0),
        ("command = ['true']\nshell = ['bash', '-c']", 2),
        ("command = 'true'\nshell = []", 2),
    ] {
        let output = bundle(&format!("[sections.job]\n{keys}"))
            .run("bundle check")
            .exits(code);
        assert_eq!(output.stderr.contains("shell"), code == 2, "{output}");
    }
}

#[test]
fn finding_no_bundle_is_a_failure() {
    let project = Project::new(&[
        ("empty/Cargo.toml", "[package]"),
        ("full/bundle.toml", GOOD),
    ]);
    project
        .run("bundle check full empty")
        .exits(2)
        .says("found no bundle in empty");
    project
        .run("bundle check absent")
        .exits(2)
        .says("cannot read absent");
}

#[test]
fn an_untidy_file_means_the_same_as_a_tidy_one() {
    let project = Project::example("bundle");
    let tidy = project.run("bundle check").exits(0).stdout;
    let untidy = project
        .read("bundle.toml")
        .replace(" = ", "\t=  ")
        .replace("\"570s\"", "\" 9m 30S \"");
    let untidy = untidy
        .replace("\"2h\"", "'PT2H'")
        .replace("\"240s\"", "\"4 minutes\"")
        .replace("Europe/Berlin", " europe/berlin");
    let untidy = untidy
        .replace("[\"inventory\"]", "\" inventory \"")
        .replace('\n', "\r\n");
    project.write("bundle.toml", format!("\u{feff}{untidy}"));
    let without_times = |text: &str| {
        Vec::from_iter(
            text.lines()
                .filter(|line| !line.contains("next falls due"))
                .map(str::to_owned),
        )
    };
    assert_eq!(
        without_times(&project.run("bundle check").exits(0).stdout),
        without_times(&tidy)
    );
    tick(
        &project,
        "--force",
        0,
        "ok inventory:ran summary:ran disk:ran host:ran",
    );
}

#[test]
fn init_writes_a_config_that_runs_and_never_overwrites() {
    let project = Project::new(&[]);
    project.run("bundle run").exits(2).says("init");
    project.run("bundle init").exits(0);
    tick(&project, "--force", 0, "ok fetch:ran report:ran");
    project.write("bundle.toml", "mine");
    project.run("bundle init").exits(2);
    assert_eq!(project.read("bundle.toml"), "mine");
}

#[test]
fn the_schema_completions_and_help_come_from_the_code() {
    let project = Project::new(&[]);
    let schema = project.run("bundle schema").exits(0).json();
    let section = &schema["properties"]["sections"]["additionalProperties"]["properties"];
    assert!(
        schema["properties"]["platform_cap"].is_object() && section["completion_key"].is_object()
    );
    project
        .run("bundle completions bash")
        .exits(0)
        .says("--platform-cap");
    for command in ["", "run", "check", "status", "simulate"] {
        project
            .run(&format!("bundle {command} --help"))
            .exits(0)
            .says("Examples:");
    }
}

#[test]
fn a_section_that_a_daemon_would_keep_waiting_earns_a_note() {
    for (top, link, timeout, notes) in [
        ("", "after = 'server'", "none", 1),
        ("parallel = 1", "", "none", 1),
        ("parallel = 2", "", "none", 0),
        ("parallel = 1", "depends_on = 'server'", "1m", 0),
    ] {
        let project = bundle(&format!(
            "{top}\n[sections.server]\ncommand = 'true'\nschedule = '@reboot'\ntimeout = '{timeout}'
            [sections.job]\ncommand = 'true'\n{link}"
        ));
        let report = project.run("bundle check --json").exits(0).json();
        assert_eq!(
            report["problems"].as_array().unwrap().len(),
            notes,
            "{report}"
        );
    }
}
