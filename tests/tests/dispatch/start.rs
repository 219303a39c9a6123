//! The first minute: `init`, help, completions and the schema.

use serde_json::json;
use timewindow_tests::{Project, repository};

use crate::rig::{assert_route, routes};

const WORKFLOW: &str = ".github/workflows/dispatch.yml";

#[test]
fn init_writes_a_valid_config_and_the_example_workflow_and_never_overwrites() {
    let project = Project::new(&[(".git/HEAD", "")]);
    project
        .run("dispatch init")
        .exits(0)
        .says("replace OWNER/timewindow");
    project.run("dispatch check").exits(0);
    let example = std::fs::read_to_string(repository().join("examples/dispatch/workflow.yml"));
    assert_eq!(project.read(WORKFLOW), example.unwrap());

    project.write("dispatch.toml", "mine");
    project.run("dispatch init").exits(2).says("exists already");
    assert_eq!(project.read("dispatch.toml"), "mine");
}

#[test]
fn init_takes_over_vercels_jobs_without_doubling_any() {
    let vercel = json!({
        "crons": [{ "path": "/a", "schedule": "0 8 * * *" }, { "path": "/a", "schedule": "0 20 * * *" }],
        "schedules": {
            "b": { "path": "/b?q=\"{mirror}\"", "schedule": "0 9 * * *", "timezone": "Asia/Tokyo" },
            "private": { "function": "api/c.ts", "schedule": "0 9 * * *" },
        },
    });
    let project = Project::new(&[
        (".git/HEAD", ""),
        ("apps/web/vercel.json", &vercel.to_string()),
    ]);
    project.run("dispatch init -c apps/web/cron.toml --base-url https://app.test --action-repository octo/tools").exits(0);
    let checked = project
        .run("dispatch check --json -c apps/web/cron.toml")
        .exits(0);
    assert_eq!(routes(&checked).len(), 2);
    assert_route(
        &checked,
        "/a",
        json!({ "schedules": ["0 8 * * *", "0 20 * * *"], "method": "GET", "mirrored": "all" }),
    );
    let b = json!({ "schedules": ["CRON_TZ=Asia/Tokyo 0 9 * * *"], "method": "POST", "mirrored": "all" });
    assert_route(&checked, "/b?q=\"{mirror}\"", b);

    let workflow = project.read(".github/workflows/dispatch-cron.yml");
    for line in [
        "uses: octo/tools/.github/actions/dispatch@v",
        "config: \"apps/web/cron.toml\"",
        "concurrency: dispatch-cron",
    ] {
        assert!(workflow.contains(line), "{line} in {workflow}");
    }
}

#[test]
fn init_writes_nothing_from_input_that_it_cannot_use() {
    let project = Project::new(&[(".git/HEAD", "")]);
    project
        .run("dispatch init --base-url http://app.test")
        .exits(2)
        .says("plain HTTP");
    project
        .run("dispatch init --action-repository tools")
        .exits(2)
        .says("OWNER/NAME");
    project.write("vercel.json", "{,}");
    project.run("dispatch init").exits(2).says("vercel.json");
    assert!(!project.path("dispatch.toml").exists());

    project.write("vercel.json", "{}");
    project.run("dispatch init --no-workflow").exits(0);
    assert!(project.path("dispatch.toml").exists() && !project.path(WORKFLOW).exists());
}

#[test]
fn help_completions_and_the_schema_need_no_config() {
    let project = Project::new(&[]);
    for command in [
        "",
        "watch",
        "check",
        "status",
        "simulate",
        "init",
        "schema",
        "completions",
    ] {
        project
            .run(&format!("dispatch {command} --help"))
            .exits(0)
            .says("Example");
    }
    project
        .run("dispatch completions bash")
        .exits(0)
        .says("--dry-run");
    let schema = project.run("dispatch schema").exits(0).json();
    assert_eq!(
        schema["properties"]["catch_up"]["enum"],
        json!(["once", "each", "none", "sub-daily"])
    );
    assert!(schema["properties"]["routes"]["additionalProperties"]["anyOf"][1]["properties"]["expect_body"].is_object());
}
