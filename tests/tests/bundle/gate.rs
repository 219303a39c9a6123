//! The one inequality, before a run and during it.

use std::collections::BTreeMap;
use std::thread;

use timewindow_tests::{Fault, Project, Proxy, Redis};

use crate::{bundle, tick};

fn one_section(top: &str, timeout: &str) -> Project {
    bundle(&format!(
        "{top}\n[sections.job]\ncommand = 'touch ran'\ntimeout = '{timeout}'"
    ))
}

#[test]
fn a_timeout_that_could_never_be_admitted_is_refused_before_anything_starts() {
    for (budget, timeout, largest) in [
        ("570s", "600s", "545s"),
        ("570s", "560s", "545s"),
        ("570s", "545.001s", "545s"),
        ("60s", "50s", "35s"),
    ] {
        let project = one_section(&format!("budget = '{budget}'"), timeout);
        for command in ["bundle check", "bundle run", "bundle run --dry-run"] {
            let remedy = format!("the largest timeout that fits is {largest}");
            project
                .run(command)
                .exits(2)
                .says("bundle.toml:4")
                .says(&remedy);
        }
        assert!(!project.path("ran").exists() && !project.path(".timewindow").exists());
    }
}

#[test]
fn the_largest_timeout_that_passes_really_runs() {
    for (budget, timeout) in [("570s", "545s"), ("60s", "35s"), ("60s", "34s")] {
        let project = one_section(&format!("budget = '{budget}'"), timeout);
        tick(&project, "", 0, "ok job:ran");
        assert!(project.path("ran").exists());
    }
}

#[test]
fn a_refusal_shows_the_sum_and_the_headroom_follows_the_store_timeout() {
    let top = "budget = '570s'\nkill_grace = '4s'\nstore_timeout = '2s'";
    one_section(top, "560s").run("bundle check").exits(0);
    let sum = "timeout 561s + grace 4s + headroom 6s = 571s, over the budget of 570s";
    one_section(top, "561s")
        .run("bundle check")
        .exits(2)
        .says(sum);
}

#[test]
fn the_default_timeout_is_gated_and_a_disabled_section_is_not() {
    let config = "budget = '60s'\n[sections.job]\ncommand = 'true'\n";
    bundle(config)
        .run("bundle check")
        .exits(2)
        .says("with the default timeout");
    tick(
        &bundle(&format!("{config}enabled = false")),
        "",
        0,
        "ok job:disabled",
    );
}

#[test]
fn an_unusable_budget_is_never_taken_for_no_budget() {
    for budget in [
        "'570000'",
        "570000",
        "''",
        "0",
        "'-5m'",
        "'1 month'",
        "false",
        "'soon'",
    ] {
        let project = one_section(&format!("budget = {budget}"), "1s");
        project.run("bundle run").exits(2).says("bundle.toml:1");
        assert!(!project.path("ran").exists(), "{budget}");
    }
}

#[test]
fn the_budget_and_the_closing_write_must_end_below_the_platform_cap() {
    let check =
        |top: &str, flags: &str| one_section(top, "1s").run(&format!("bundle check {flags}"));
    check("budget = '594.999s'\nplatform_cap = '10m'", "").exits(0);
    check("budget = '595s'\nplatform_cap = '10m'", "")
        .exits(2)
        .says("use a budget under 595s");
    check("platform_cap = '10m'", "")
        .exits(2)
        .says("there is no `budget`");
    check("budget = '594.999s'", "--platform-cap 10m").exits(0);
    check("budget = '595s'\nplatform_cap = '1h'", "--platform-cap 10m").exits(2);
    check("budget = '595s'\nplatform_cap = '10m'", "--platform-cap 1h").exits(2);
    check("", "--platform-cap 10m")
        .exits(2)
        .says("there is no `budget`");
}

#[test]
fn eighteen_production_bundles_check_as_their_timeouts_say() {
    // Each bundle's budget, sections, and longest timeout.
    let mut bundles: BTreeMap<&str, (&str, String, u32)> = BTreeMap::new();
    for row in include_str!("bundles.tsv").lines().skip(1) {
        let cells = Vec::from_iter(row.split('\t'));
        let (name, interval, timeout) = (cells[2], cells[3], cells[4]);
        let (_, sections, longest) =
            bundles
                .entry(cells[0])
                .or_insert((cells[1], String::new(), 0));
        let needs = Vec::from_iter(cells[5].split(',').filter(|name| !name.is_empty()));
        *sections += &format!(
            "[sections.{name}]\ncommand = 'true'\ninterval = '{interval}s'\ntimeout = '{timeout}s'\ndepends_on = {needs:?}\n"
        );
        *longest = timeout.parse::<u32>().unwrap().max(*longest);
    }
    let (project, mut refused) = (Project::new(&[]), 0);
    for (name, (budget, sections, longest)) in &bundles {
        let own = if budget.is_empty() {
            String::new()
        } else {
            format!("budget = '{budget}s'")
        };
        project.write(
            &format!("as-deployed/{name}.toml"),
            format!("{own}\n{sections}"),
        );
        project.write("capped.toml", format!("budget = '570s'\n{sections}"));
        project
            .run("bundle check capped.toml")
            .exits(if 545 < *longest { 2 } else { 0 });
        refused += usize::from(545 < *longest);
    }
    let report = project
        .run("bundle check as-deployed --json")
        .exits(0)
        .json();
    assert_eq!(report["bundles"].as_array().unwrap().len(), 18);
    assert_eq!(refused, 6);
}

/// Two sections of which only one fits a tick: each outlasts the headroom, and needs all the rest.
fn two_hogs(top: &str, first_exit: i32) -> Project {
    bundle(&format!(
        "{top}\nbudget = '613s'\nstore_timeout = '1s'
        [sections.a]\ncommand = 'sleep 3; exit {first_exit}'\ntimeout = '600s'
        [sections.b]\ncommand = 'sleep 3'\ntimeout = '600s'"
    ))
}

#[test]
fn a_deferred_section_goes_first_next_time_and_is_red_where_that_may_be_forgotten() {
    thread::scope(|scope| {
        scope.spawn(|| {
            let project = two_hogs("state = 'state.db'", 0);
            tick(&project, "", 0, "ok a:ran b:deferred");
            let status = project.run("bundle status --json").json();
            assert_eq!(status["sections"][1]["goes_first"], true);
            tick(&project, "", 0, "ok a:deferred b:ran");
        });
        scope.spawn(|| {
            let project = two_hogs("", 0);
            tick(&project, "", 1, "starved a:ran b:deferred").says("set `state`");
            tick(&project, "", 0, "ok a:deferred b:ran");
        });
        scope.spawn(|| {
            let project = two_hogs("state = 'state.db'", 75);
            tick(&project, "", 0, "ok a:graceful b:deferred");
            tick(&project, "", 0, "ok a:deferred b:ran");
            tick(&project, "", 1, "stalled a:graceful b:deferred");
        });
        scope.spawn(|| {
            let project = two_hogs("state = 'none'", 0);
            tick(&project, "", 1, "starved a:ran b:deferred").says("set `state`");
        });
    });
}

#[test]
fn a_tick_whose_store_leaves_no_time_to_admit_anything_exits_1() {
    let Some(redis) = Redis::start() else { return };
    let proxy = Proxy::start(redis.port(), |_| Fault::Frozen);
    let top = format!(
        "name = 'app'\nstate = '{}'\nbudget = '60s'\nstore_timeout = '200ms'",
        Redis::url_at(proxy.port())
    );
    let project = one_section(&top, "1s");
    tick(&project, "", 1, "failed");
    assert!(!project.path("ran").exists());
}

#[test]
fn start_up_counts_against_the_headroom() {
    let project = one_section(
        "budget = '60s'\nstate = 'none'\nstore_timeout = '1us'",
        "1s",
    );
    tick(&project, "", 1, "failed").says("over the headroom");
    assert!(!project.path("ran").exists());
}
