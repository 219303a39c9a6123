//! What makes a route one route: secrets in its path, `separate` schedules, and its origin.

use serde_json::json;
use timewindow_tests::{Output, Project, Reply};

use crate::rig::{Rig, routes, with_status};

fn names(output: &Output) -> Vec<String> {
    let name = |entry: &serde_json::Value| entry["route"].as_str().unwrap().to_owned();
    routes(output).iter().map(name).collect()
}

#[test]
fn a_secret_in_a_route_is_sent_and_never_shown_or_stored() {
    let config =
        "metrics_file = 'm.prom'\n[routes]\n'/cron?secret=abcd1234efgh&key=daily' = '@hourly'";
    let name = "/cron?secret=***&key=daily";
    let rig = Rig::answering(config, |call| Reply::status(500).body(call.path.clone()));
    let tick = rig.tick("10:01").exits(1);
    assert_eq!(names(&tick), [name]);
    let call = &rig.app.take_calls()[0];
    assert_eq!(call.path, "/cron?secret=abcd1234efgh&key=daily");
    assert_eq!(
        call.header("idempotency-key"),
        "3341c8c9-080d-5f05-8ee4-88a6ec6abd75"
    );

    let mut everything = tick.to_string() + &rig.project.read("m.prom");
    for command in [
        "check",
        "status",
        "--dry-run",
        "--route /cron?secret=abcd1234efgX",
    ] {
        everything += &rig.project.run(&format!("dispatch {command}")).to_string();
    }
    everything += &rig.project.read(".timewindow/state.db");
    assert!(!everything.contains("abcd1234"), "{everything}");

    for route in [name, &call.path] {
        rig.command("10:02")
            .args(["--route", route])
            .output()
            .exits(1);
        assert_eq!(rig.called(), [&*call.path]);
    }

    rig.project
        .write("dispatch.toml", config.replace("@hourly", "@never"));
    rig.project
        .run("dispatch check")
        .exits(2)
        .never_says("abcd1234");
}

#[test]
fn a_route_keeps_its_record_when_its_secret_is_rotated() {
    let config = "[routes]\n'/a?token=first-secret' = '@hourly'";
    let rig = Rig::new(config);
    rig.tick("10:01").exits(0);
    rig.project
        .write("dispatch.toml", config.replace("first", "second"));
    rig.tick("10:02").exits(0);
    rig.tick("11:01").exits(0);
    assert_eq!(
        rig.called(),
        ["/a?token=first-secret", "/a?token=second-secret"]
    );
}

#[test]
fn routes_that_differ_only_in_a_secret_stay_apart_in_any_order() {
    let (up, down) = ("/a?token=tenant-up", "/a?token=tenant-down");
    let config = |a, b| format!("[routes]\n'{a}' = '@hourly'\n'{b}' = '@hourly'");
    let rig = Rig::answering(&config(up, down), move |call| {
        Reply::status(if call.path == down && call.earlier == 0 {
            404
        } else {
            200
        })
    });
    let failed = with_status(&rig.tick("10:01").exits(1).never_says("tenant-"), "failed");
    assert_eq!(rig.called(), [down, up]);

    rig.project.write("dispatch.toml", config(down, up));
    assert_eq!(with_status(&rig.tick("10:30").exits(0), "ok"), failed);
    assert_eq!(rig.called(), [down]);

    let by_hand = |route: &str| rig.command("10:31").args(["--route", route]).output();
    by_hand("/a?token=***").exits(2);
    by_hand(&failed[0]).exits(0);
    assert_eq!(rig.called(), [down]);
}

const SEPARATE: &str = "[routes]\n'/a' = { schedule = ['@hourly', '0 10 * * *'], separate = true }";

#[test]
fn separate_schedules_that_coincide_each_get_their_call() {
    let rig = Rig::new(&format!("mirror = false\nconcurrency = 1\n{SEPARATE}"));
    assert_eq!(
        names(&rig.tick("10:01").exits(0)),
        ["/a (@hourly)", "/a (0 10 * * *)"]
    );
    let calls = rig.app.take_calls();
    let sent = |name| Vec::from_iter(calls.iter().map(|call| call.header(name)));
    assert_eq!(sent("x-vercel-cron-schedule"), ["@hourly", "0 10 * * *"]);
    assert_ne!(sent("idempotency-key")[0], sent("idempotency-key")[1]);

    let by_hand = |route: &str| rig.command("10:31").args(["--route", route]).output();
    by_hand("/a").exits(2);
    by_hand("/a (0 10 * * *)").exits(0);
    assert_eq!(
        rig.app.calls()[0].header("x-vercel-cron-schedule"),
        "0 10 * * *"
    );
}

#[test]
fn the_mirror_takes_only_its_own_schedule_from_a_separate_route() {
    for (vercels, sent) in [
        ("0 * * * *", Some("0 10 * * *")),
        ("0 10 * * *", Some("@hourly")),
        ("0 9,10 * * *", None),
    ] {
        let rig = Rig::new(SEPARATE);
        let vercel = json!({ "crons": [{ "path": "/a", "schedule": vercels }] });
        rig.project.write("vercel.json", vercel.to_string());
        rig.tick("10:01").exits(if sent.is_some() { 0 } else { 2 });
        let calls = rig.app.calls();
        assert!(
            calls
                .iter()
                .map(|call| call.header("x-vercel-cron-schedule"))
                .eq(sent)
        );
    }
}

#[test]
fn check_names_the_origin_and_where_it_came_from() {
    let project = Project::new(&[(
        "dispatch.toml",
        "base_url = 'https://a.test'\n[routes]\n'/a' = '@hourly'",
    )]);
    for (variable, url, source, overrides) in [
        ("", "https://a.test", "base_url", None),
        (
            "https://A.test:443/",
            "https://a.test",
            "CRON_BASE_URL",
            None,
        ),
        (
            "https://b.test",
            "https://b.test",
            "CRON_BASE_URL",
            Some("https://a.test"),
        ),
    ] {
        let check = |line| {
            project
                .command(line)
                .env("CRON_BASE_URL", variable)
                .output()
                .exits(0)
        };
        check("dispatch check")
            .says(url)
            .says(source)
            .says("https://a.test");
        let output = check("dispatch check --json");
        let found = ["base_url", "base_url_source", "base_url_overrides"]
            .map(|key| output.json()[key].clone());
        assert_eq!(json!(found), json!([url, source, overrides]));
    }
}
