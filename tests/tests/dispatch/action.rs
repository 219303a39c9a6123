//! The composite action's shell steps, against a stand-in for a GitHub release.

use std::collections::HashMap;
use std::fs;

use timewindow_tests::{
    App, Output, Project, Reply, Run, Signal, binary, repository, require, wait_until,
};

use crate::rig::{Rig, SECRET};

const ARCHIVE: &str = "dispatch-x86_64-unknown-linux-musl.tar.gz";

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
        .env("GITHUB_JOB", "tick")
        .env("GITHUB_WORKFLOW_REF", "octo/app/a.yml@refs/heads/main")
        .env("GITHUB_REF", "refs/heads/main")
        .env("GITHUB_REPOSITORY", "octo/app")
        .env("GITHUB_RUN_ID", "7")
        .env("GITHUB_RUN_ATTEMPT", "2")
        .env("RUNNER_TEMP", project.folder())
        .env("GITHUB_OUTPUT", project.path("outputs"))
}

/// The outputs since this was last asked: `name=value`, or lines between `name<<END` and `END`.
fn outputs(project: &Project) -> HashMap<String, String> {
    let text = project.read("outputs");
    project.write("outputs", "");
    let (mut lines, mut outputs) = (text.lines(), HashMap::new());
    while let Some(line) = lines.next() {
        let (name, value) = match line.split_once("<<") {
            Some((name, end)) => {
                let block = lines.by_ref().take_while(|line| *line != end);
                (name, Vec::from_iter(block).join("\n"))
            }
            None => line
                .split_once('=')
                .map(|(name, value)| (name, value.to_owned()))
                .unwrap(),
        };
        outputs.insert(name.to_owned(), value);
    }
    outputs
}

/// A release as the release workflow packs it, which lists the digest of the archive before `tamper`.
fn release(tamper: bool) -> Option<App> {
    has_tools().then_some(())?;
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
        ("INPUT_REPOSITORY", "octo/tools"),
    ];
    let step = step(project, "install.sh");
    step.envs(runner).envs(inputs.iter().copied()).output()
}

fn tick(rig: &Rig) -> Run {
    step(&rig.project, "tick.sh").env("DISPATCH", binary("dispatch"))
}

/// What the step that names the state puts out.
fn name(rig: &Rig, inputs: &[(&str, &str)]) -> HashMap<String, String> {
    let step = step(&rig.project, "name.sh").env("DISPATCH", binary("dispatch"));
    step.envs(inputs.iter().copied()).output().exits(0);
    outputs(&rig.project)
}

fn has_tools() -> bool {
    [
        ("jq", "apt-get install jq"),
        ("curl", "apt-get install curl"),
        ("shasum", "apt-get install perl"),
    ]
    .iter()
    .all(|(program, install)| require(program, install).is_some())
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
    let state = name(&rig, &[config]);
    assert_eq!(state["paths"], "web app/.timewindow");
    let prefixes = Vec::from_iter(state["prefixes"].lines());
    assert!(state["key"].starts_with(&format!("{}7-2-", prefixes[0])));
    // What version 0.1 saved under.
    assert_eq!(prefixes[2], "dispatch-643a1c3714b37c3f-");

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
    assert!(rig.project.path(&state["paths"]).join("state.db").exists());
}

#[test]
fn each_target_has_a_cache_entry_of_its_own() {
    if !has_tools() {
        return;
    }
    let rig = Rig::new("base_url = 'https://${HOST}'\n[routes]\n'/a' = '@hourly'");
    let targets: [&[_]; 6] = [
        &[],
        &[("INPUT_BASE_URL", "https://staging.test")],
        &[("CRON_BASE_URL", "https://production.test")],
        &[("CRON_BASE_URL", ""), ("HOST", "a.test")],
        &[("CRON_BASE_URL", ""), ("HOST", "b.test")],
        &[("MATRIX", r#"{"tenant": "b"}"#)],
    ];
    let keys = targets.map(|inputs| name(&rig, inputs)["key"].clone());
    for (inputs, own) in targets.iter().zip(&keys) {
        let again = name(&rig, inputs);
        let finds = |key: &&String| {
            again["prefixes"]
                .lines()
                .any(|prefix| key.starts_with(prefix))
        };
        assert_eq!(Vec::from_iter(keys.iter().filter(finds)), [own]);
        assert_ne!(again["key"], *own);
    }
}

#[test]
fn a_new_base_url_falls_back_on_the_state_of_its_own_workflow_and_matrix_entry_alone() {
    if !has_tools() {
        return;
    }
    let rig = Rig::new("[routes]\n'/a' = '@hourly'");
    let old = name(&rig, &[]);
    for (other, finds) in [
        (("GITHUB_RUN_ID", "8"), true),
        (
            ("GITHUB_WORKFLOW_REF", "octo/app/b.yml@refs/heads/main"),
            false,
        ),
        (("MATRIX", r#"{"tenant": "b"}"#), false),
    ] {
        let new = name(&rig, &[("INPUT_BASE_URL", "https://new.test"), other]);
        let found = (new["prefixes"].lines()).position(|prefix| old["copy"].starts_with(prefix));
        assert_eq!(found, finds.then_some(1), "{other:?}");
    }
}

#[test]
fn a_call_by_hand_restores_the_state_for_its_pauses_but_can_do_without() {
    if !has_tools() {
        return;
    }
    let action = fs::read_to_string(repository().join(".github/actions/dispatch/action.yml"));
    assert!(!action.unwrap().contains("if: inputs.route"));
    let project = Project::new(&[]);
    let unrestored = step(&project, "miss.sh").envs([("FOUND", "new-1"), ("INPUT_ROUTE", "/a")]);
    unrestored.output().exits(0).says("::warning");
}

#[test]
fn a_digest_may_be_written_as_github_shows_it() {
    let Some(release) = release(false) else {
        return;
    };
    let project = Project::new(&[]);
    install(&project, &release, &[]).exits(0);
    let sums = outputs(&project)["binary"].clone();
    let sums = fs::read_to_string(std::path::Path::new(&sums).with_file_name("SHA256SUMS"));
    let digest = format!(" sha256:{}\n", sums.unwrap()[..64].to_uppercase());
    install(&project, &release, &[("INPUT_SHA256", &digest)]).exits(0);
}

#[test]
fn the_state_is_cached_wherever_its_file_is() {
    if !has_tools() {
        return;
    }
    let rig = Rig::new("");
    rig.project.write(
        "web/cron.toml",
        "state = '../var/cron.db'\n[routes]\n'/a' = '@hourly'",
    );
    let config = ("INPUT_CONFIG", "web/cron.toml");
    assert_eq!(
        name(&rig, &[config])["paths"],
        "var/cron.db\nvar/cron.db-wal"
    );
    tick(&rig).envs([config]).output().exits(0);
    assert!(rig.project.path("var/cron.db").exists());
    outputs(&rig.project);

    let with = |state| name(&rig, &[config, ("TIMEWINDOW_STATE", state)]);
    assert_eq!(with("a.db")["paths"], "web/a.db\nweb/a.db-wal");
    assert!(with("redis://127.0.0.1:1").is_empty() && with("none").is_empty());

    let unusable = step(&rig.project, "name.sh").env("DISPATCH", binary("dispatch"));
    unusable.output().exits(2).says("dispatch.toml");
}

#[test]
fn a_restore_that_found_nothing_stops_the_job_unless_there_is_nothing() {
    if !has_tools() {
        return;
    }
    let (none, one) = (
        r#"{"actions_caches": []}"#,
        r#"{"actions_caches": [{"key": "old-1"}]}"#,
    );
    for (found, status, listed, code) in [
        ("", 200, none, 0),
        ("", 200, one, 1),
        ("new-1", 200, none, 1),
        ("", 501, none, 1),
        ("", 403, none, 0),
        ("", 403, r#"{"message": "API rate limit exceeded"}"#, 1),
        ("new-1", 403, none, 1),
    ] {
        let api = App::start(move |call| {
            assert_eq!(call.header("authorization"), "Bearer job-token");
            let asked = "/repos/octo/app/actions/caches?key=old-&ref=refs%2fheads%2fmain";
            let is_it = status != 200 || call.path.eq_ignore_ascii_case(asked);
            Reply::status(status).body(if is_it { listed } else { none })
        });
        let inputs = [
            ("FOUND", found),
            ("GITHUB_API_URL", api.url()),
            ("GITHUB_TOKEN", "job-token"),
            ("PREFIXES", "new-\nold-"),
        ];
        let project = Project::new(&[]);
        step(&project, "miss.sh").envs(inputs).output().exits(code);
    }
}

#[test]
fn a_save_that_cannot_be_confirmed_fails_the_job() {
    if !has_tools() {
        return;
    }
    for (status, listed, code) in [
        (200, r#"[{"key": "new-again"}]"#, 0),
        (200, "[]", 1),
        (403, "[]", 1),
    ] {
        let api = App::start(move |call| {
            assert!(call.path.contains("?key=new&"));
            Reply::status(status).body(format!(r#"{{"actions_caches": {listed}}}"#))
        });
        let (project, inputs) = (
            Project::new(&[]),
            [("KEY", "new"), ("GITHUB_API_URL", api.url())],
        );
        step(&project, "saved.sh").envs(inputs).output().exits(code);
    }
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

#[test]
fn a_red_run_names_the_inputs_that_deal_with_it_and_they_stay_data() {
    let config = "mirror = false\n[routes]\n'/a' = '0 9 * * *'\n'/b' = '0 9 * * *'";
    let rig = Rig::answering(config, |call| {
        Reply::status(if call.earlier == 0 { 500 } else { 200 })
    });
    let red = rig.command("09:01").env("GITHUB_ACTIONS", "true").output();
    red.exits(1)
        .says("`retry: /a`")
        .never_says("dispatch retry");
    rig.called();
    for (inputs, code, called) in [
        (&[("INPUT_PAUSE", "all")][..], 0, &[][..]),
        (&[("INPUT_RETRY", "/a")], 1, &[]),
        (
            &[("INPUT_RESUME", "/a\n /b\n"), ("INPUT_RETRY", "/a")],
            0,
            &["/a"],
        ),
        (&[("INPUT_DISMISS", "$(touch ran) --help")], 2, &[]),
        (&[("INPUT_RETRY", "all"), ("INPUT_DRY_RUN", "true")], 2, &[]),
        (&[("INPUT_DISMISS", "/b"), ("INPUT_RETRY", "all")], 0, &[]),
    ] {
        tick(&rig).envs(inputs.iter().copied()).output().exits(code);
        assert_eq!(rig.called(), called, "{inputs:?}");
    }
    assert_eq!(outputs(&rig.project)["save"], "true");
    assert!(!rig.project.path("ran").exists());
}
