//! A route through changes: an `id`, a new `url`, being switched off or paused, and jitter.

use serde_json::{Value, json};
use timewindow_tests::{App, Reply};

use crate::rig::{Rig, assert_route, at, routes, with_status};

fn daily(key: &str, keys: &str) -> String {
    format!("mirror = false\n[routes.'{key}']\nschedule = '0 10 * * *'\n{keys}")
}

fn history(rig: &Rig, job: &str) -> Vec<Value> {
    let output = rig
        .project
        .run(&format!("dispatch history --json {job}"))
        .exits(0);
    let runs = output.json()["runs"].as_array().unwrap().clone();
    Vec::from_iter(runs.iter().map(|run| json!([run["job"], run["outcome"]])))
}

#[test]
fn an_id_keeps_the_record_the_history_and_the_key_through_a_change_of_path() {
    let rig = Rig::answering(&daily("/old", ""), |call| {
        Reply::status(if call.path == "/old" && call.earlier == 1 {
            500
        } else {
            200
        })
        .body(call.path.clone())
    });
    rig.tick("10:01").exits(0);
    rig.tick("07T10:01").exits(1);
    let failed = rig.app.take_calls().remove(1);

    rig.project
        .write("dispatch.toml", daily("/old", "id = 'mail'"));
    let past = [json!(["mail", "failed"]), json!(["mail", "ok"])];
    assert_eq!(history(&rig, "mail"), past);
    assert_route(
        &rig.tick("07T10:02"),
        "mail",
        json!({ "still_lost": 1, "calls": 0 }),
    );

    rig.project
        .write("dispatch.toml", daily("/new", "id = 'mail'"));
    assert_eq!(history(&rig, ""), past);
    rig.project
        .run("dispatch logs mail --run 1")
        .exits(0)
        .says("/old");
    let line = format!(
        "dispatch backfill mail --since {} --until {}",
        at("09:00"),
        at("07T11:00")
    );
    rig.project.run(&line).exits(0);
    let [again] = &rig.app.take_calls()[..] else {
        panic!()
    };
    assert_eq!(again.path, "/new");
    assert_eq!(
        again.header("idempotency-key"),
        failed.header("idempotency-key")
    );
}

#[test]
fn a_firing_between_the_ticks_around_a_new_id_is_not_in_doubt() {
    let rig = Rig::new(&daily("/a", ""));
    rig.tick("09:00").exits(0);
    rig.project
        .write("dispatch.toml", daily("/a", "id = 'mail'"));
    rig.tick("13:00").exits(0);
    rig.project
        .write("dispatch.toml", daily("/b", "id = 'mail'"));
    rig.tick("07T13:00").exits(0);
    assert_eq!(rig.called(), ["/a", "/b"]);
}

#[test]
fn a_pause_outlasts_a_new_id_and_holds_a_call_by_hand() {
    let rig = Rig::new(&daily("/a", ""));
    rig.tick("09:00").exits(0);
    rig.project.run("dispatch pause /a").exits(0);
    rig.project
        .write("dispatch.toml", daily("/a", "id = 'mail'"));
    rig.project.run("dispatch --route mail").exits(1);
    assert_route(
        &rig.tick("10:01").exits(0),
        "mail",
        json!({ "status": "paused" }),
    );
    assert!(rig.called().is_empty());
    rig.project.run("dispatch resume mail").exits(0);
    rig.project.run("dispatch --route /a").exits(0);
    assert_eq!(rig.called(), ["/a"]);
}

#[test]
fn a_new_origin_puts_a_daily_firing_in_doubt_and_a_new_path_does_not() {
    let (rig, other) = (Rig::new(&daily("mail", "url = '${TO}'")), App::ok());
    let tick = |time, url: String| rig.command(time).env("TO", url).output();
    tick("09:00", format!("{}/a", rig.app.url())).exits(0);
    let unknown = rig.command("13:00").arg("--dry-run").output().exits(0);
    assert_route(&unknown, "mail", json!({ "status": "due" }));
    tick("13:00", format!("{}/b", rig.app.url())).exits(0);
    let moved = tick("07T13:00", other.url().to_owned()).exits(1);
    assert_route(&moved, "mail", json!({ "uncertain": 1, "calls": 0 }));
    tick("08T13:00", other.url().to_owned()).exits(0);
    assert_eq!((rig.called().len(), other.calls().len()), (1, 1));
}

#[test]
fn a_route_that_is_switched_off_owes_nothing_and_needs_no_variable() {
    let rig = Rig::new(&daily(
        "/a",
        "enabled = false\nauth = { bearer = '${UNSET}' }",
    ));
    rig.tick("09:00").exits(0);
    assert_route(
        &rig.tick("13:00").exits(0),
        "/a",
        json!({ "status": "disabled" }),
    );
    let status = rig.project.run("dispatch status --json").exits(0);
    assert_route(&status, "/a", json!({ "status": "disabled" }));
    rig.project.run("dispatch --route /a").exits(1);
    rig.project.write("dispatch.toml", daily("/a", ""));
    rig.tick("14:00").exits(0);
    rig.tick("07T10:01").exits(0);
    assert_eq!(rig.slots(), [at("07T10:00")]);
}

#[test]
fn a_jittered_firing_is_sent_at_the_time_that_status_gives_and_is_not_overdue() {
    let rig = Rig::new(&daily("/a", "jitter = '12h'"));
    let status = |time: &str| {
        rig.project
            .run(&format!("dispatch status --json --at {time}"))
            .exits(0)
    };
    rig.tick("10:01").exits(0);
    let due = routes(&status(&at("10:02").to_string()))[0]["next"].clone();
    let due: jiff::Timestamp = due.as_str().unwrap().parse().unwrap();
    assert!(at("10:10") < due && due < at("22:00"));
    assert_route(&status(&due.to_string()), "/a", json!({ "status": "due" }));
    for (time, calls) in [(timewindow::timestamp::just_before(due), 0), (due, 1)] {
        rig.project.run(&format!("dispatch --at {time}")).exits(0);
        assert_eq!(rig.slots(), vec![at("10:00"); calls]);
    }
    let simulated = &routes(&rig.project.run("dispatch simulate --json").exits(0))[0];
    assert_eq!(simulated["firings"], simulated["delivered"]);
}

#[test]
fn a_route_that_takes_an_old_name_shares_no_key_and_overwrites_no_history() {
    for newcomer in ["", "id = 'other'"] {
        let rig = Rig::new(&daily("/a", ""));
        let edit = |mail: &str, more: &str| {
            let config = daily(mail, &format!("id = 'mail'\n{more}"));
            rig.project.write("dispatch.toml", config);
        };
        let at_a = |keys| format!("[routes.'/a']\nschedule = '0 10 * * *'\n{keys}");
        rig.tick("10:01").exits(0);
        edit("/a", "");
        rig.tick("11:00").exits(0);
        for (time, keys) in [("07T10:01", ""), ("08T10:01", newcomer)] {
            edit("/b", &at_a(keys));
            rig.app.take_calls();
            rig.tick(time).exits(0);
            let calls = rig.app.calls();
            assert_ne!(
                calls[0].header("idempotency-key"),
                calls[1].header("idempotency-key")
            );
        }
        assert_eq!(history(&rig, "").len(), 5);
    }
}

#[test]
fn a_path_that_is_anothers_id_does_not_get_its_key() {
    let other = "id = 'new'\n[routes.'/b']\nschedule = '0 10 * * *'\nid = '/a'";
    let rig = Rig::new(&daily("/a", other));
    rig.tick("10:01").exits(0);
    let calls = rig.app.calls();
    assert_ne!(
        calls[0].header("idempotency-key"),
        calls[1].header("idempotency-key")
    );
}

#[test]
fn a_pause_follows_its_route_through_any_renames_or_is_said_to_be_left_behind() {
    let rig = Rig::new("");
    // Each route is a path and an id. Gives those that are paused, and whether it warned.
    let tick = |routes: &[(&str, &str)]| {
        let route = |(path, id): &(&str, &str)| {
            format!("[routes.'{path}']\nschedule = '* * * * *'\nid = '{id}'\n")
                .replace("id = ''", "")
        };
        let routes = String::from_iter(routes.iter().map(route));
        rig.project
            .write("dispatch.toml", format!("mirror = false\n{routes}"));
        let output = rig.project.run("dispatch --json").exits(0);
        (
            with_status(&output, "paused"),
            output.stderr.contains("was paused"),
        )
    };
    let run = |line: &str| rig.project.run(line).exits(0);
    tick(&[("/a", "")]);
    tick(&[("/a", "x")]);
    run("dispatch pause x");
    assert_eq!(tick(&[("/a", "")]).0, ["/a"]);
    assert_eq!(tick(&[("/a", "y")]).0, ["y"]);
    assert_eq!(tick(&[("/b", "y"), ("/a", "")]), (vec!["y".into()], false));
    assert_eq!(tick(&[("/b", "z"), ("/a", "")]), (vec![], true));
    run("dispatch pause /a");
    tick(&[("/a", "w")]);
    run("dispatch resume w");
    tick(&[("/a", "")]);
    assert_eq!(tick(&[("/a", "v")]), (vec![], false));
}

#[test]
fn taking_an_id_back_keeps_the_record_and_the_key() {
    let (rig, plain) = (Rig::new(&daily("/a", "")), Rig::new(&daily("/a", "")));
    let id = "id = 'mail'";
    for (time, keys) in [
        ("10:01", ""),
        ("07T13:00", id),
        ("08T13:00", ""),
        ("09T13:00", id),
    ] {
        rig.project.write("dispatch.toml", daily("/a", keys));
        let [sent, usual] = [&rig, &plain].map(|rig| {
            rig.tick(time).exits(0);
            rig.app.take_calls()[0].header("idempotency-key").to_owned()
        });
        assert_eq!(sent, usual);
    }
    assert_eq!(history(&rig, "mail"), vec![json!(["mail", "ok"]); 4]);
}

#[test]
fn the_probe_does_not_run_a_route_that_is_switched_off() {
    let rig = Rig::new(&daily(
        "/?a=${UNSET}",
        "enabled = false\n[routes.'/a']\nschedule = '@hourly'",
    ));
    rig.project.run("dispatch check --probe").exits(0);
    assert!(rig.called().is_empty());
}
