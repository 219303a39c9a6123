//! The composite action's shell steps, against a stand-in for a GitHub release.

use std::collections::HashMap;
use std::fs;

use timewindow_tests::{
    App, Output, Project, Reply, Run, Signal, binary, repository, require, wait_until,
};

use crate::rig::{Rig, SECRET};

const ARCHIVE: &str = "dispatch-x86_64-unknown-linux-gnu.tar.gz";

/// Runs the step of `action.yml` that starts `script`, as a runner would, with empty inputs.
fn step(project: &Project, script: &str) -> Run {
    let folder = repository().join(".github/actions/dispatch");
    let action = fs::read_to_string(folder.join("action.yml")).unwrap();
    let text = action
        .split("- name:")
        .find(|step| step.contains(script))
        .unwrap();
    let line = text
        .lines()
        .find_map(|line| line.trim().strip_prefix("run: "))
        .unwrap();
    let names = text
        .split_once("env:")
        .unwrap()
        .1
        .lines()
        .filter_map(|line| line.trim().split_once(": ${{"));
    project
        .program("bash")
        .args(["--noprofile", "--norc", "-eo", "pipefail", "-c", line])
        .envs(names.map(|(name, _)| (name, "")))
        .env("INPUT_CONFIG", "dispatch.toml")
        .env("GITHUB_ACTION_PATH", folder)
        .env("GITHUB_OUTPUT", project.path("outputs"))
}

fn outputs(project: &Project) -> HashMap<String, String> {
    let pair = |line: &str| {
        line.split_once('=')
            .map(|(name, value)| (name.to_owned(), value.to_owned()))
            .unwrap()
    };
    project.read("outputs").lines().map(pair).collect()
}

/// A release as the release workflow packs it, which lists the digest of the archive before `tamper`.
fn release(tamper: bool) -> Option<App> {
    require("curl", "apt-get install curl")?;
    require("shasum", "apt-get install perl")?;
    let dist = Project::new(&[(
        "dispatch",
        &format!(
            "#!/bin/sh\nexec '{}' \"$@\"\n",
            binary("dispatch").display()
        ),
    )]);
    let pack = format!(
        "chmod +x dispatch && tar -czf {ARCHIVE} dispatch && shasum -a 256 *.tar.gz > SHA256SUMS"
    );
    dist.program("sh").args(["-c", &pack]).output().exits(0);
    let version = dist
        .run("dispatch --version")
        .stdout
        .trim()
        .replace("dispatch ", "v");
    Some(App::start(move |call| {
        match call
            .path
            .strip_prefix(&format!("/octo/tools/releases/download/{version}/"))
        {
            Some(ARCHIVE) if tamper => Reply::ok("something else"),
            Some(name) => Reply::ok(fs::read(dist.path(name)).unwrap()),
            None => Reply::status(404),
        }
    }))
}

fn install(project: &Project, release: &App, inputs: &[(&str, &str)]) -> Output {
    let runner = [
        ("RUNNER_OS", "Linux"),
        ("RUNNER_ARCH", "X64"),
        ("GITHUB_SERVER_URL", release.url()),
        ("GITHUB_REPOSITORY", "octo/app"),
        ("GITHUB_JOB", "tick"),
        ("GITHUB_RUN_ID", "7"),
        ("GITHUB_RUN_ATTEMPT", "2"),
        ("INPUT_REPOSITORY", "octo/tools"),
    ];
    let step = step(project, "install.sh").env("RUNNER_TEMP", project.folder());
    step.envs(runner).envs(inputs.iter().copied()).output()
}

fn tick(rig: &Rig) -> Run {
    step(&rig.project, "tick.sh").env("DISPATCH", binary("dispatch"))
}

#[test]
fn it_installs_its_own_release_and_names_the_state_that_a_failed_tick_leaves() {
    let Some(release) = release(false) else {
        return;
    };
    let rig = Rig::answering("", |_| Reply::status(500));
    rig.project
        .write("web app/cron.toml", "[routes]\n'/a' = '* * * * *'");
    let config = ("INPUT_CONFIG", "web app/cron.toml");
    install(&rig.project, &release, &[config]).exits(0);
    let installed = outputs(&rig.project);
    assert!(installed["key"].starts_with(&format!("{}7-2-", installed["prefix"])));

    let inputs = [
        config,
        ("DISPATCH", &installed["binary"]),
        ("INPUT_SECRET", "from-the-input"),
    ];
    tick(&rig).envs(inputs).output().exits(1);
    assert_eq!(
        rig.app.calls()[0].header("authorization"),
        "Bearer from-the-input"
    );
    assert_eq!(outputs(&rig.project)["save"], "true");
    assert!(
        rig.project
            .path(&installed["state"])
            .join("state.db")
            .exists()
    );
}

#[test]
fn it_installs_nothing_that_it_cannot_verify() {
    let (Some(genuine), Some(tampered)) = (release(false), release(true)) else {
        return;
    };
    let project = Project::new(&[]);
    install(&project, &tampered, &[])
        .exits(1)
        .says("not the expected one");
    install(&project, &genuine, &[("INPUT_SHA256", &"0".repeat(64))])
        .exits(1)
        .says("not the expected one");
    install(&project, &genuine, &[("INPUT_VERSION", "v99.0.0")])
        .exits(1)
        .says("could not download");
    install(&project, &genuine, &[("INPUT_VERSION", "../../other")])
        .exits(1)
        .says("must name a release");
    install(&project, &genuine, &[("RUNNER_OS", "Windows")])
        .exits(1)
        .says("Linux runner");
    assert!(outputs(&project).is_empty());
}

#[test]
fn inputs_are_never_code_or_flags() {
    let rig = Rig::new("[routes]\n'/a' = '* * * * *'\n'/b' = '* * * * *'");
    for route in ["$(touch ran)", "/a; touch ran", "/a --dry-run", "--help"] {
        tick(&rig)
            .env("INPUT_ROUTE", route)
            .output()
            .exits(2)
            .says("not one of the config's routes");
    }
    tick(&rig).env("INPUT_DRY_RUN", "yes").output().exits(2);
    tick(&rig).env("INPUT_DRY_RUN", "true").output().exits(0);
    assert!(rig.called().is_empty() && !rig.project.path("ran").exists());

    tick(&rig)
        .env("INPUT_ROUTE", "/b")
        .output()
        .exits(0)
        .never_says(SECRET);
    assert_eq!(
        (rig.called(), &*outputs(&rig.project)["save"]),
        (vec!["/b".to_owned()], "false")
    );
}

#[test]
fn a_cancellation_reaches_dispatch() {
    let rig = Rig::answering("[routes]\n'/a' = '* * * * *'", |_| Reply::hang());
    let step = tick(&rig).spawn();
    wait_until("the call is in flight", || !rig.app.calls().is_empty());
    step.signal(Signal::INT);
    step.wait().exits(130).says("stopped by a signal");
}
