//! `vercel.json`: what Vercel fires is never sent, however the file was saved.

use serde_json::json;
use timewindow_tests::{Output, Project};

use crate::rig::{Rig, assert_route, at};

fn check(config: &str, vercel: impl AsRef<[u8]>) -> Output {
    let project = Project::new(&[("dispatch.toml", config)]);
    project.write("vercel.json", vercel);
    project.run("dispatch check --json")
}

const DAILY: &str = "[routes]\n'/a' = '0 8 * * *'";
const CRONS: &str = r#"{"crons": [{"path": "/a", "schedule": "0 8 * * *"}]}"#;

#[test]
fn both_formats_are_never_sent_on_time_or_late_and_an_unlisted_daily_route_is() {
    let rig = Rig::new(
        "[routes]\n'/legacy' = '0 8 * * *'\n'/unlisted' = '0 8 * * *'\n'/hourly' = '@hourly'
         '/new' = { schedule = '0 10 * * *', timezone = 'Europe/Berlin' }",
    );
    let vercel = json!({
        "crons": [
            { "path": "/legacy", "schedule": "0 8 * * *" },
            { "path": "/hourly", "schedule": "0 8 * * *" },
            { "path": "/not-ours", "schedule": "not even cron" },
        ],
        "schedules": {
            "new": { "path": "/new", "schedule": "0 10 * * *", "timezone": "Europe/Berlin", "jitter": 5 },
            "private": { "function": "api/unlisted.ts", "schedule": "0 8 * * *" },
            "queue": { "topic": "unlisted", "schedule": "0 8 * * *" },
        },
    });
    rig.project.write("vercel.json", vercel.to_string());
    assert_route(
        &rig.tick("08:00").exits(0),
        "/new",
        json!({ "status": "mirrored", "mirrored": 1 }),
    );
    assert_eq!(rig.called(), ["/unlisted"]);
    let late = rig.tick("07T08:30").exits(0);
    assert_route(
        &late,
        "/hourly",
        json!({ "firings": 23, "mirrored": 1, "slot": at("07T07:00") }),
    );
    assert_eq!(rig.called(), ["/hourly", "/unlisted"]);
}

#[test]
fn schedules_may_be_a_list_and_target_an_entrypoint() {
    let vercel = json!({ "schedules": [
        { "name": "a", "path": "/a", "schedule": "0 8 * * *", "requestMethod": "GET" },
        { "entrypoint": "jobs.cleanup:run", "schedule": "0 9 * * *" },
        { "function": "api/a.ts", "service": "web", "schedule": "0 9 * * *" },
    ] });
    assert_route(
        &check(DAILY, vercel.to_string()).exits(0),
        "/a",
        json!({ "mirrored": "all" }),
    );
    check(DAILY, r#"{"schedules": [{"path": "/a"}]}"#).exits(2);
}

#[test]
fn a_daily_route_that_the_mirror_fires_at_another_time_is_an_error() {
    check("[routes]\n'/a' = '0 9 * * *'", CRONS)
        .exits(2)
        .says("different time")
        .says("dispatch.toml:2");
    check(&format!("timezone = 'Europe/London'\n{DAILY}"), CRONS)
        .exits(2)
        .says("different time");
    let respelled = check("[routes]\n'/a' = ['0 8 * * MON-FRI', '0 8 * * 6,7']", CRONS).exits(0);
    assert_route(&respelled, "/a", json!({ "mirrored": "all" }));
}

#[test]
fn a_daily_route_needs_a_word_on_who_fires_it() {
    let check = |config: &str| Project::new(&[("dispatch.toml", config)]).run("dispatch check");
    check(DAILY)
        .exits(2)
        .says("mirror = \"vercel.json\"")
        .says("mirror = false")
        .says("catch_up");
    check(&format!("mirror = 'vercel.json'\n{DAILY}"))
        .exits(2)
        .says("cannot read");
    for config in [
        &format!("mirror = false\n{DAILY}"),
        &format!("catch_up = 'once'\n{DAILY}"),
        "[routes]\n'/a' = { schedule = '@weekly', catch_up = 'none' }",
        "[routes]\n'/a' = ['0 8 * * *', '0 20 * * *']",
    ] {
        check(config).exits(0);
    }
}

#[test]
fn a_query_makes_another_job_unless_it_is_only_a_variable() {
    for (route, vercel, mirrored) in [
        ("/a?shard=2", "/a?shard=1", "none"),
        ("/a?key=${KEY}&shard=2", "/a?key=1&shard=1", "none"),
        ("/a?key=${KEY}", "/a", "all"),
        ("/a?key=${KEY}&shard=1", "/a?shard=1", "all"),
    ] {
        let output = check(&DAILY.replace("/a", route), CRONS.replace("/a", vercel));
        assert_route(&output.exits(0), route, json!({ "mirrored": mirrored }));
    }
}

#[test]
fn a_query_that_may_be_vercels_in_another_spelling_is_refused() {
    for (route, vercel) in [
        ("/a?tz=Europe/Berlin", "/a?tz=Europe%2FBerlin"),
        ("/a?b=2&c=1", "/a?c=1&b=2"),
        ("/a?token=${TOKEN}&b=2", "/a?b=2&token=hunter2hunter2"),
    ] {
        let output = check(&DAILY.replace("/a", route), CRONS.replace("/a", vercel));
        output.exits(2).says("alike").never_says("hunter2");
    }
}

#[test]
fn mirror_false_outranks_a_file_that_is_there() {
    assert_route(
        &check(&format!("mirror = false\n{DAILY}"), CRONS).exits(0),
        "/a",
        json!({ "mirrored": "none" }),
    );
}

#[test]
fn an_untidy_file_gives_the_clean_result() {
    for vercel in [
        format!("\u{feff}{CRONS}"),
        CRONS.replace(", ", ",\r\n\t") + "\r\n",
        CRONS.replace("/a", " /a ").replace("0 8", " 00\\t08 "),
        CRONS
            .replace("/a", "\\/a")
            .replace("]}", r#"], "schedules": null, "regions": ["fra1"]}"#),
        r#"{"schedules": {"a": {"path": "/a", "schedule": "0 8 * * *", "timezone": " utc "}}}"#
            .to_owned(),
    ] {
        assert_route(
            &check(DAILY, &vercel).exits(0),
            "/a",
            json!({ "mirrored": "all" }),
        );
    }
}

#[test]
fn a_file_that_cannot_be_trusted_is_refused_with_the_cause() {
    for (vercel, cause) in [
        (CRONS.replace("}]", "},]"), "trailing comma"),
        (format!("// jobs\n{CRONS}"), "no comments"),
        (String::new(), "line 1"),
        ("null".to_owned(), "expected an object"),
        (CRONS.replace("crons", "Crons"), "spell it `crons`"),
        (CRONS.replace("path", "Path"), "spell it `path`"),
        (CRONS.replace("path", "url"), "has no `path`"),
        (CRONS.replace("/a", "/a/"), "spell the two alike"),
        (CRONS.replace("/a", "/%61"), "spell the two alike"),
        (CRONS.replace("/a", "/A"), "spell the two alike"),
        (
            CRONS.replace("0 8", "0 88"),
            "schedule for `/a` is not usable",
        ),
        (" ".repeat(17 << 20), "over the limit of 16 MiB"),
        (
            format!(
                r#"{{"crons": [{}]}}"#,
                [r#"{"schedule":""}"#].repeat(100_001).join(",")
            ),
            "over the limit of 100000",
        ),
    ] {
        check(DAILY, vercel).exits(2).says(cause).says("ercel");
    }
    let utf16 = Vec::from_iter(
        format!("\u{feff}{CRONS}")
            .encode_utf16()
            .flat_map(u16::to_le_bytes),
    );
    check(DAILY, utf16).exits(2).says("UTF-8");
}
