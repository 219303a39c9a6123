//! Sharing a daily route with Vercel, and taking it over.

use serde_json::json;
use timewindow_tests::Project;

use crate::rig::{Rig, assert_route, at};

const CRONS: &str = r#"{"crons": [{"path": "/a", "schedule": "0 8 * * *"}]}"#;

/// `init`'s config for an app whose `/a` Vercel fires at 08:00, with ticks at `times`.
fn mirrored(times: &[&str]) -> Rig {
    let project = Project::new(&[("vercel.json", CRONS)]);
    project.run("dispatch init --no-workflow").exits(0);
    let rig = Rig::of(project, timewindow_tests::App::ok());
    for time in times {
        rig.tick(time).exits(0);
    }
    rig
}

fn fates(rig: &Rig) -> Vec<(String, u64)> {
    let history = rig.project.run("dispatch history --json").exits(0).json();
    let fate = |run: &serde_json::Value| {
        let outcome = run["outcome"].as_str().unwrap().to_owned();
        (outcome, run["firings"].as_u64().unwrap())
    };
    history["runs"]
        .as_array()
        .unwrap()
        .iter()
        .rev()
        .map(fate)
        .collect()
}

/// The recipe in `docs/recipes/leave-vercel.md`, at the first and the last moment that it allows.
#[test]
fn the_recipe_leaves_each_firing_to_exactly_one_of_the_two() {
    for (before, after) in [("09:00", "09:01"), ("07T07:00", "07T07:59")] {
        let rig = mirrored(&["05T07:00", "05T08:03", "05T13:40", before]);
        rig.project.write("vercel.json", "{}");
        for time in [after, "07T11:20", "07T17:00", "08T08:00", "08T08:05"] {
            rig.tick(time).exits(0);
        }
        assert_eq!(rig.slots(), [at("07T08:00"), at("08T08:00")]);
        let expected = [("mirrored", 2), ("ok", 1), ("ok", 1)];
        assert_eq!(fates(&rig), expected.map(|(fate, n)| (fate.into(), n)));
    }
}

#[test]
fn a_step_left_out_gives_a_red_tick_and_a_firing_to_retry() {
    for (before, after, slot) in [
        // No tick since the firing; one within Vercel's hour; none until after the next firing.
        ("07:30", "12:00", "08:00"),
        ("08:59", "12:00", "08:00"),
        ("11:00", "07T10:00", "07T08:00"),
    ] {
        let rig = mirrored(&["07:00", before]);
        rig.project.write("vercel.json", "{}");
        assert_route(&rig.tick(after).exits(1), "/a", json!({ "uncertain": 1 }));
        assert!(rig.called().is_empty());
        rig.project.run("dispatch retry /a").exits(0);
        assert_eq!(rig.slots()[0], at(slot));
    }
}

const REPEATABLE: &str =
    "timeout = '5m'\n[routes]\n'/a' = { schedule = '0 8 * * *', second_chance = true }";

#[test]
fn a_second_chance_is_sent_once_when_vercels_hour_and_call_are_over() {
    let rig = Rig::new(REPEATABLE);
    rig.project.write("vercel.json", CRONS);
    let checked = rig.project.run("dispatch check --json").exits(0);
    assert_route(&checked, "/a", json!({ "second_chance": "1h5m" }));
    for time in ["07:00", "08:00", "09:04:59"] {
        rig.tick(time).exits(0);
    }
    assert!(rig.called().is_empty());
    for (time, code) in [("09:15", 0), ("09:16", 1)] {
        let status = format!("dispatch status --at {}", at(time));
        rig.project.run(&status).exits(code);
    }
    for (time, calls) in [("09:05", 1), ("09:10", 0), ("07T08:30", 0)] {
        rig.tick(time).exits(0);
        assert_eq!(rig.slots(), vec![at("08:00"); calls], "{time}");
    }

    // Once Vercel no longer fires it, there is nothing to wait for and nothing in doubt.
    rig.project.write("vercel.json", "{}");
    for (time, slot) in [("07T08:35", "07T08:00"), ("08T08:00", "08T08:00")] {
        rig.tick(time).exits(0);
        assert_eq!(rig.slots(), [at(slot)]);
    }
}

#[test]
fn a_second_chance_delays_no_firing_that_is_not_vercels() {
    for (schedule, vercels, code) in [
        ("'0 8 * * *'", "0 8 * * 1-5", 2),
        ("'0 * * * *'", "0 * * * *", 2),
        ("['0 8 * * *', '0 * * * *']", "0 8 * * *", 2),
        (
            "['0 8 * * *', '0 * * * *'], separate = true",
            "0 8 * * *",
            0,
        ),
    ] {
        let project = Project::new(&[
            (
                "dispatch.toml",
                &REPEATABLE.replace("'0 8 * * *'", schedule),
            ),
            ("vercel.json", &CRONS.replace("0 8 * * *", vercels)),
        ]);
        let checked = project.run("dispatch check --json").exits(code);
        if code == 0 {
            assert_route(&checked, "/a (0 * * * *)", json!({ "second_chance": null }));
        }
    }
}
