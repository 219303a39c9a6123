//! The files under `examples/`, and those that the commands write, work as they are.

use timewindow_tests::{Project, binary, repository};

use super::TOOLS;

#[test]
fn each_example_and_each_fresh_config_passes_check() {
    for tool in TOOLS {
        Project::example(tool)
            .run(&format!("{tool} check"))
            .exits(0);
        let project = Project::new(&[]);
        project.run(&format!("{tool} init")).exits(0);
        project.run(&format!("{tool} check")).exits(0);
    }
}

#[test]
fn the_deployment_examples_run_real_commands_on_real_files() {
    let (deploy, project) = (Project::example("deploy"), Project::new(&[]));
    let after = |file: &str, start: &str| {
        let text = deploy.read(file);
        let found = text
            .lines()
            .find_map(|line| line.trim().strip_prefix(start));
        found
            .unwrap_or_else(|| panic!("{file} has no {start}"))
            .to_owned()
    };
    let list = |json: String| {
        serde_json::from_str::<Vec<String>>(&json)
            .unwrap()
            .join(" ")
    };
    let railway = |key: &str| after("railway.ts", key).trim_matches(['"', ',']).to_owned();
    for line in [
        after(
            "timewindow-collectd.service",
            "ExecStart=/usr/local/bin/timewindow-",
        ),
        list(after("cronjob.yaml", "args:")),
        list(after("Dockerfile", "CMD")),
        railway("startCommand: "),
    ] {
        project.run(&format!("{line} --help")).exits(0);
    }
    assert!(repository().join(railway("dockerfilePath: ")).is_file());

    let deadline = after("cronjob.yaml", "activeDeadlineSeconds: ");
    Project::example("bundle")
        .run(&format!("bundle check --platform-cap {deadline}s"))
        .exits(0);
}

#[test]
fn completions_follow_the_name_that_the_command_was_run_by() {
    let project = Project::new(&[]);
    let link = project.path("timewindow-bundle");
    std::os::unix::fs::symlink(binary("bundle"), &link).unwrap();
    let script = project.program(link).args(["completions", "fish"]).output();
    script
        .exits(0)
        .says("complete -c timewindow-bundle ")
        .never_says("complete -c bundle ");
}
