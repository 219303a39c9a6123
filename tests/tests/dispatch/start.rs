//! The first minute: `init`, help, completions and the schema.

use serde_json::json;
use timewindow_tests::{App, Project, repository};

use crate::rig::{assert_route, routes};

const WORKFLOW: &str = ".github/workflows/dispatch.yml";

#[test]
fn init_writes_a_valid_config_and_the_example_workflow_and_never_overwrites() {
    let project = Project::new(&[(".git/HEAD", "")]);
    project
        .run("dispatch init --action-repository OWNER/timewindow")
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
fn init_ends_with_three_steps_and_the_first_can_be_pasted() {
    let app = App::ok();
    let ready = format!("--base-url {} --action-repository octo/tools", app.url());
    for (vercel, flags) in [
        ("{}", ""),
        (DAILY, "--no-workflow"),
        (DAILY, &ready),
        ("{}", "-c ops/it's.toml"),
    ] {
        let project = Project::new(&[(".git/HEAD", ""), ("vercel.json", vercel)]);
        let said = project
            .run(&format!("dispatch init {flags}"))
            .exits(0)
            .stdout;
        let steps = Vec::from_iter(said.split_once("next:\n").unwrap().1.lines());
        assert_eq!(steps.len(), 3, "{said}");
        let check = steps[0].split('`').find(|code| code.contains("--probe"));
        let check = project
            .command("dispatch")
            .args(&shlex::split(check.unwrap()).unwrap()[1..]);
        check.env("CRON_BASE_URL", app.url()).output().exits(0);
    }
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
    assert_eq!(routes(&checked).len(), 3);
    for route in ["/a (0 8 * * *)", "/a (0 20 * * *)"] {
        assert_route(
            &checked,
            route,
            json!({ "method": "GET", "mirrored": "all" }),
        );
    }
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

const DAILY: &str = r#"{"crons": [{"path": "/api/a", "schedule": "0 8 * * *"}]}"#;

#[test]
fn init_at_a_monorepos_root_finds_the_one_app_with_jobs_or_asks() {
    let files = [
        (".git/HEAD", ""),
        ("vercel.json", "{}"),
        ("apps/web/vercel.json", DAILY),
        ("node_modules/starter/vercel.json", DAILY),
    ];
    let (one, two) = (Project::new(&files), Project::new(&files));
    two.write("apps/shop/vercel.json", DAILY.replace("/a\"", "/b\""));
    two.run("dispatch init")
        .exits(2)
        .says("apps/shop/vercel.json");
    assert!(!two.path("dispatch.toml").exists());

    for (project, flags) in [(one, ""), (two, "--mirror apps/web/vercel.json")] {
        project.run(&format!("dispatch init {flags}")).exits(0);
        let checked = project.run("dispatch check --json").exits(0);
        assert_route(&checked, "/api/a", json!({ "mirrored": "all" }));
    }
}

#[test]
fn init_rules_vercel_out_only_if_the_repository_shows_no_sign_of_it() {
    for (file, code) in [
        ("web/package.json", 0),
        ("web/vercel.json", 2),
        ("ops/vercel.ts", 2),
    ] {
        let project = Project::new(&[(".git/HEAD", ""), (file, DAILY)]);
        project.run("dispatch init -c ops/cron.toml").exits(0);
        project.write(
            "ops/cron.toml",
            project.read("ops/cron.toml") + "'/api/a' = '0 8 * * *'",
        );
        project.run("dispatch check -c ops/cron.toml").exits(code);
    }
}

#[test]
fn init_lets_a_call_outlast_the_longest_max_duration() {
    for (in_file, in_source, timeout, job_minutes) in [
        (json!(60), "", "2m", 15),
        (json!(300), "", "310s", 15),
        (json!("max"), "", "810s", 18),
        (json!(60), "export const maxDuration = 600;", "610s", 15),
    ] {
        let mut vercel: serde_json::Value = DAILY.parse().unwrap();
        vercel["functions"] = json!({ "api/*.ts": { "maxDuration": in_file }, "b.ts": {} });
        let project = Project::new(&[
            (".git/HEAD", ""),
            ("web/vercel.json", &vercel.to_string()),
            ("web/src/app/api/a/route.ts", in_source),
        ]);
        project.run("dispatch init").exits(0);
        let checked = project.run("dispatch check --json").exits(0);
        assert_route(&checked, "/api/a", json!({ "timeout": timeout }));
        assert!(
            project
                .read(WORKFLOW)
                .contains(&format!("timeout-minutes: {job_minutes}\n"))
        );
    }
}

#[test]
fn init_takes_no_idle_file_for_the_mirror_beside_a_config_that_it_cannot_read() {
    let project = Project::new(&[
        (".git/HEAD", ""),
        ("vercel.ts", ""),
        ("docs/vercel.json", "{}"),
    ]);
    project.run("dispatch init").exits(0);
    project.write(
        "dispatch.toml",
        project.read("dispatch.toml") + "'/api/a' = '0 8 * * *'",
    );
    project.run("dispatch check").exits(2);
}

#[test]
fn init_reads_an_adapters_max_duration_and_takes_no_module_for_a_config() {
    let adapter = ("astro.config.mjs", "vercel({ maxDuration: 800 })");
    let project = Project::new(&[(".git/HEAD", ""), ("vercel.json", DAILY), adapter]);
    project.run("dispatch init").exits(0);
    let checked = project.run("dispatch check --json");
    assert_eq!(routes(&checked)[0]["timeout"], "810s");

    let module = ("src/lib/vercel.ts", "");
    let project = Project::new(&[(".git/HEAD", ""), ("vercel.json", "{}"), module]);
    let said = project.run("dispatch init").exits(0).stdout;
    assert!(!said.contains("set `mirror`"), "{said}");
}

#[test]
fn init_finds_a_jobs_source_in_each_layout_or_names_the_job() {
    let plain = "export const maxDuration = 800";
    for (file, source, is_found) in [
        ("src/app/(cron)/(daily)/api/a/route.ts", plain, true),
        ("app/api/[job]/route.tsx", plain, true),
        ("app/api/[...all]/route.js", plain, true),
        ("app/[...all]/route.js", "", false),
        ("api/a.js", r#"config = {"maxDuration":800}"#, true),
        ("api/a.js", "const maxDuration = 5 * 60", false),
        ("pages/api/a/index.ts", plain, true),
        (
            "src/routes/api/a/+server.ts",
            "config = { maxDuration: 800 }",
            true,
        ),
        ("api/a.mjs", "const maxDuration: number = 8_00;", true),
        ("app/api/b/route.ts", plain, false),
        ("app/api/a/[id]/route.ts", plain, false),
    ] {
        let project = Project::new(&[(".git/HEAD", ""), ("vercel.json", DAILY), (file, source)]);
        let said = project.run("dispatch init").exits(0).stdout;
        let checked = project.run("dispatch check --json").exits(0);
        let timeout = if is_found { "810s" } else { "2m" };
        assert_eq!(routes(&checked)[0]["timeout"], timeout, "{file}");
        assert_eq!(said.contains("/api/a"), !is_found, "{file}");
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
