//! What `check` accepts, refuses and says.

use serde_json::json;
use timewindow_tests::{Output, Project};

use crate::rig::{assert_route, at, routes};

const HOURLY: &str = "[routes]\n'/a' = '@hourly'";

fn check(config: &str) -> Output {
    Project::new(&[("dispatch.toml", config)]).run("dispatch check --json")
}

#[test]
fn every_problem_is_listed_at_once_with_its_line() {
    let output = check(
        "timeout = 120\ncatchup = 'once'\nconcurrency = 0\n[routes]
         'a' = '@hourly'
         '/b' = ['61 * * * *', '0 0 30 2 *']
         '/c' = { schedule = '@hourly', timezone = 'Mars/Base', method = 'FETCH' }
         '/d' = { attempts = 0 }",
    );
    let output = output.exits(2);
    let problems = output.json()["problems"].as_array().unwrap().clone();
    let lines = Vec::from_iter(problems.iter().map(|problem| problem["line"].clone()));
    assert_eq!(lines, [1, 2, 3, 5, 6, 6, 7, 7, 8, 8], "{output}");
    assert!(
        problems.iter().all(|problem| problem["remedy"].is_string()),
        "{output}"
    );
}

#[test]
fn a_head_request_has_no_body_to_expect() {
    for (method, code) in [("HEAD", 2), ("GET", 0)] {
        check(&format!(
            "method = '{method}'\nexpect_body = 'ok'\n{HOURLY}"
        ))
        .exits(code);
    }
}

#[test]
fn the_base_url_is_an_https_origin_or_http_on_loopback() {
    let with = |url: &str| check(&format!("base_url = '{url}'\n{HOURLY}"));
    for url in [
        "https://app.test",
        " HTTPS://App.test:8443/ ",
        "http://localhost:3000",
        "http://[::1]",
        "https://${HOST}",
    ] {
        with(url).exits(0);
    }
    for (url, cause) in [
        ("app.test", "not an HTTP URL"),
        ("ftp://localhost", "not an HTTP URL"),
        ("http://app.test", "plain HTTP"),
        ("http://localhost.app.test", "plain HTTP"),
        ("https://me:hunter2@app.test", "credentials"),
        ("https://app.test/api", "path"),
        ("https://app.test?hunter2", "query"),
        ("https://app.test#top", "fragment"),
    ] {
        with(url).exits(2).says(cause).never_says("hunter2");
    }
}

#[test]
fn no_route_can_leave_the_origin_or_mean_another_path() {
    let with = |route: &str| check(&format!("[routes]\n{} = '@hourly'", json!(route)));
    for route in ["/", "/a.b/..c?next=//x/../y", "/café", "/@a"] {
        with(route).exits(0);
    }
    for route in [
        "https://other.test/a",
        "//other.test",
        "/\\other.test",
        "/\t/other.test",
        "@other.test",
        ".other.test",
        "/a/../b",
        "/a/%2E%2e",
        "/a#b",
        "/a b",
        "/${",
        "",
    ] {
        with(route).exits(2);
    }
    check("[routes]\n'/a' = '@hourly'\n'/a ' = '@hourly'")
        .exits(2)
        .says("listed twice");
    check("tick = '5m'").exits(2).says("no routes");
}

#[test]
fn headers_must_be_sendable_and_not_dispatchs_own() {
    for (headers, cause) in [
        (
            "Authorization = 'Basic hunter2'",
            "sets the header `authorization` itself",
        ),
        ("'x y' = 'hunter2'", "not a header's name"),
        (r#"x-a = "hunter2\r\nx-b: 1""#, "line break"),
        ("x-a = 'hunter2', X-A = 'b'", "given twice"),
    ] {
        check(&format!("headers = {{ {headers} }}\n{HOURLY}"))
            .exits(2)
            .says(cause)
            .never_says("hunter2");
    }
}

#[test]
fn a_top_level_cap_must_hold_a_firing_of_every_route_that_is_caught_up() {
    let with = |cap: &str| {
        check(&format!(
            "cap = '{cap}'\nmirror = false\n{HOURLY}\n'/twice' = ['0 6 * * *', '0 20 * * *']
             '/own' = {{ schedule = '@weekly', cap = '1h' }}\n'/never' = {{ schedule = '@weekly', catch_up = 'none' }}"
        ))
    };
    with("14h").exits(0);
    for short in ["13h59m59s", "10m"] {
        with(short).exits(2).says("`/twice`").says("at least 14h");
    }
    let example = Project::example("dispatch");
    example.write(
        "dispatch.toml",
        format!("cap = '12h'\n{}", example.read("dispatch.toml")),
    );
    example.run("dispatch check").exits(0);
}

#[test]
fn the_derived_cap_is_a_day_or_the_longest_gap() {
    let output = check(&format!(
        "mirror = false\n{HOURLY}\n'/monthly' = '@monthly'\n'/local' = 'TZ=Europe/Berlin 0 8 * * *'"
    ))
    .exits(0);
    let caps = routes(&output)
        .into_iter()
        .map(|route| timewindow::duration::parse(route["cap"].as_str().unwrap()).unwrap());
    assert!(
        caps.eq([24, 31 * 24, 25].map(std::time::Duration::from_hours)),
        "{output}"
    );
}

#[test]
fn a_timeout_that_could_never_fit_the_budget_is_refused() {
    let with = |timeout: &str| check(&format!("budget = '60s'\ntimeout = '{timeout}'\n{HOURLY}"));
    with("60s").exits(2).says("can never fit");
    with("59.999s").exits(0).says("a slow store would defer");
    with("45s").exits(0).never_says("defer");
}

#[test]
fn check_reads_each_schedule_back_and_notes_an_uneven_step() {
    let project = Project::new(&[("dispatch.toml", "[routes]\n'/a' = '*/50 20 * * *'")]);
    project
        .run("dispatch check")
        .exits(0)
        .says("20:00 and 20:50")
        .says("T20:50:00Z")
        .says("*/50");
    assert_eq!(std::fs::read_dir(project.folder()).unwrap().count(), 1);
}

#[test]
fn untidy_forms_of_the_example_give_the_clean_result() {
    let project = Project::example("dispatch");
    let clean = format!(
        "tick = \"5m\"\ncatch_up = \"once\"\n{}",
        project.read("dispatch.toml")
    );
    let plan = |config: &str| {
        project.write("dispatch.toml", config);
        let line = format!("dispatch --dry-run --json --at {}", at("08:02"));
        project.run(&line).exits(0)
    };
    let expected = plan(&clean);
    assert_route(&expected, "/api/cron/sync-crm", json!({ "status": "due" }));
    for untidy in [
        format!("\u{feff}{}", clean.replace('\n', "\r\n")),
        clean.replace(" = ", "\t=\t").replace(" * ", "\t*  "),
        clean
            .replace("\"/api", "\" /api")
            .replace("= \"", "= \" ")
            .replace("\"\n", " \"\n"),
        clean
            .replace("\"once", "\"ONCE")
            .replace("5m", "PT5M")
            .replace("* * 1\"", "* * Mon\""),
        clean.replace("5m", "300 seconds"),
    ] {
        assert_eq!(plan(&untidy).json(), expected.json(), "{untidy}");
    }
}
