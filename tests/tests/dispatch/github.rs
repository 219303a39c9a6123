//! The look-up of the previous run, against a stand-in for GitHub's API.

use serde_json::{Value, json};
use timewindow_tests::{App, Call, Reply, Run};

use crate::rig::{Rig, assert_route, at};

const CONFIG: &str = "mirror = false\n[routes]\n'/sweep' = '*/5 * * * *'\n'/daily' = '0 8 * * *'";
const TOKEN: &str = "ghs_0123456789abcdef";
const CURRENT_RUN: u64 = 900;

fn run(event: &str, conclusion: Option<&str>, created: &str) -> Value {
    json!({ "id": 1, "event": event, "conclusion": conclusion, "created_at": at(created), "run_started_at": at("11:50") })
}

fn scheduled(conclusion: &str, created: &str) -> Value {
    run("schedule", Some(conclusion), created)
}

/// Serves `runs` in pages. Like GitHub's at times, its filtered lists are days stale.
fn listing(runs: Vec<Value>) -> App {
    App::start(move |call: &Call| {
        let parameter = |name: &str| {
            call.path
                .split(['?', '&'])
                .find_map(|pair| pair.strip_prefix(name))
        };
        if ["event=", "status=", "branch=", "created="]
            .into_iter()
            .any(|filter| parameter(filter).is_some())
        {
            return Reply::ok(
                json!({ "total_count": 1, "workflow_runs": [scheduled("success", "01T00:00")] })
                    .to_string(),
            );
        }
        let number = |name, default| parameter(name).map_or(default, |text| text.parse().unwrap());
        let page = runs
            .chunks(number("per_page=", 30).min(100))
            .nth(number("page=", 1) - 1);
        Reply::ok(
            json!({ "total_count": runs.len(), "workflow_runs": page.unwrap_or_default() })
                .to_string(),
        )
    })
}

/// A scheduled run at noon.
fn job(rig: &Rig, github: &App) -> Run {
    rig.command("12:00").envs([
        ("GITHUB_ACTIONS", "true"),
        ("GITHUB_API_URL", &format!("{}/api/v3", github.url())),
        ("GITHUB_EVENT_NAME", "schedule"),
        ("GITHUB_REPOSITORY", "octo/app"),
        ("GITHUB_RUN_ID", &CURRENT_RUN.to_string()),
        (
            "GITHUB_WORKFLOW_REF",
            "octo/app/.github/workflows/my cron.yml@refs/heads/fix/a@b",
        ),
        ("GITHUB_TOKEN", TOKEN),
    ])
}

#[track_caller]
fn assert_boundaries(runs: Vec<Value>, sweep: &str, daily: &str) -> Vec<Call> {
    let github = listing(runs);
    let output = job(&Rig::new(CONFIG), &github).output();
    assert_route(&output, "/sweep", json!({ "boundary": at(sweep) }));
    assert_route(&output, "/daily", json!({ "boundary": at(daily) }));
    github.calls()
}

#[test]
fn the_boundary_is_when_the_previous_successful_scheduled_run_was_created() {
    let mut current = scheduled("success", "11:40");
    current["id"] = CURRENT_RUN.into();
    let runs = vec![
        current,
        run("schedule", None, "11:30"),
        run("workflow_dispatch", Some("success"), "11:00"),
        scheduled("success", "07:00"),
        scheduled("success", "03:00"),
    ];
    let [call] = &assert_boundaries(runs, "07:00", "07:00")[..] else {
        panic!("not one request")
    };
    assert!(
        call.path
            .starts_with("/api/v3/repos/octo/app/actions/workflows/my%20cron.yml/runs?"),
        "{call:?}"
    );
    assert_eq!(call.header("authorization"), format!("Bearer {TOKEN}"));
    assert_eq!(call.header("accept"), "application/vnd.github+json");
    assert!(
        !call.header("user-agent").is_empty() && !call.header("x-github-api-version").is_empty()
    );
}

#[test]
fn a_daily_firing_is_sent_if_no_run_came_after_it_and_uncertain_if_only_the_last_did_and_was_red() {
    let green = scheduled("success", "05:00");
    for (later, code, delivered, uncertain) in [
        (vec![scheduled("cancelled", "09:00")], 0, 1, 0),
        (vec![scheduled("failure", "07:00")], 0, 1, 0),
        (vec![scheduled("failure", "09:00")], 1, 0, 1),
        // The second of these has reported it.
        (
            vec![scheduled("failure", "10:00"), scheduled("failure", "09:00")],
            0,
            0,
            0,
        ),
    ] {
        let github = listing([later, vec![green.clone()]].concat());
        let output = job(&Rig::new(CONFIG), &github).output().exits(code);
        assert_route(&output, "/sweep", json!({ "boundary": at("05:00") }));
        assert_route(
            &output,
            "/daily",
            json!({ "delivered": delivered, "uncertain": uncertain }),
        );
    }
}

#[test]
fn where_no_run_has_succeeded_a_sweep_catches_up_from_the_first() {
    let by_hand = run("workflow_dispatch", Some("success"), "01:00");
    let mut runs = vec![scheduled("failure", "09:00"), by_hand];
    assert_boundaries(runs.clone(), "09:00", "09:00");
    runs.insert(0, scheduled("failure", "10:00"));
    assert_boundaries(runs, "09:00", "09:00");
}

#[test]
fn it_pages_until_it_has_the_newest_success_in_either_order() {
    let manual = |created| vec![run("workflow_dispatch", Some("success"), created); 150];
    let newest_first = [
        manual("11:00"),
        vec![scheduled("success", "09:00"), scheduled("success", "02:00")],
        manual("01:00"),
    ]
    .concat();
    assert_eq!(assert_boundaries(newest_first, "09:00", "09:00").len(), 2);
    let oldest_first = [
        vec![scheduled("success", "02:00")],
        manual("05:00"),
        vec![scheduled("success", "09:00")],
    ]
    .concat();
    assert_boundaries(oldest_first, "09:00", "09:00");
}

#[test]
fn a_streak_longer_than_it_reads_is_not_taken_for_no_boundary() {
    let runs = [
        vec![scheduled("failure", "09:00")],
        vec![scheduled("failure", "01:00"); 1200],
    ]
    .concat();
    assert_eq!(assert_boundaries(runs, "01:00", "01:00").len(), 10);
}

#[test]
fn a_recent_or_future_run_or_none_keeps_the_floor() {
    for runs in [
        vec![scheduled("success", "11:58")],
        vec![scheduled("success", "12:30")],
        vec![],
    ] {
        assert_boundaries(runs, "11:55", "11:55");
    }
}

fn assert_falls_to_the_floor(reply: impl Fn() -> Reply + Send + Sync + 'static, why: &str) {
    let (rig, github) = (Rig::new(CONFIG), App::start(move |_| reply()));
    let output = job(&rig, &github)
        .output()
        .exits(1)
        .says("::warning::the look-up")
        .says(why)
        .never_says(TOKEN);
    assert_route(
        &output,
        "/sweep",
        json!({ "status": "ok", "boundary_source": "floor" }),
    );
}

#[test]
fn with_no_state_a_failed_look_up_says_why_covers_the_floor_and_fails_the_tick() {
    assert_falls_to_the_floor(
        || Reply::status(403).body(format!("bad {TOKEN}")),
        "actions: read",
    );
    let limited = || Reply::status(403).body("API rate limit exceeded");
    assert_falls_to_the_floor(limited, "limit exceeded\n");
    assert_falls_to_the_floor(|| Reply::ok(""), "unreadable");
    assert_falls_to_the_floor(|| Reply::ok("null"), "unreadable");
    assert_falls_to_the_floor(|| Reply::ok(r#"{"workflow_runs": null}"#), "unreadable");
    assert_falls_to_the_floor(Reply::hang_up, "connection broke");
}

#[test]
fn a_look_up_that_hangs_is_cut_off() {
    assert_falls_to_the_floor(Reply::hang, "timed out");
}

#[test]
fn github_is_asked_only_when_there_is_no_cursor_and_no_usable_cron_since() {
    let (rig, github) = (
        Rig::new(CONFIG),
        listing(vec![scheduled("success", "07:00")]),
    );
    let source = |run: Run, source: &str| {
        assert_route(
            &run.output().exits(0),
            "/sweep",
            json!({ "boundary_source": source }),
        )
    };
    source(
        job(&rig, &github)
            .arg("--dry-run")
            .env("CRON_SINCE", at("09:00").to_string()),
        "cron_since",
    );
    source(job(&rig, &github).env("CRON_SINCE", "null"), "github");
    source(job(&rig, &github), "cursor");
    assert_eq!(github.calls().len(), 1);
}

#[test]
fn a_scheduled_run_with_no_source_makes_its_calls_then_fails_with_the_remedy() {
    let (rig, github) = (Rig::new(CONFIG), listing(vec![]));
    let blind = || job(&rig, &github).env("GITHUB_TOKEN", "");
    blind().output().exits(1).says("pass GITHUB_TOKEN");
    assert_eq!(rig.called(), ["/sweep"]);
    blind().output().exits(0);
    for (since, code) in [
        ("", 1),
        ("null", 1),
        ("2999-01-01", 1),
        ("2025-06-06T11:00Z", 0),
    ] {
        let run = blind().arg("--state=none").env("CRON_SINCE", since);
        run.output().exits(code);
    }
    blind()
        .arg("--state=none")
        .env("GITHUB_EVENT_NAME", "workflow_dispatch")
        .output()
        .exits(0);
}

#[test]
fn a_new_base_url_is_in_doubt_since_the_previous_run_whichever_target_ticked_last() {
    // A manual tick has made the firing, or another workflow's has not.
    let github = listing(vec![scheduled("success", "07:00")]);
    let (rig, moved) = (Rig::new(CONFIG), App::ok());
    for time in ["07:00", "08:30"] {
        rig.tick(time).exits(0);
    }
    let output = job(&rig, &github)
        .env("CRON_BASE_URL", moved.url())
        .output();
    assert_route(
        &output.exits(1),
        "/daily",
        json!({ "calls": 0, "uncertain": 1 }),
    );
}
