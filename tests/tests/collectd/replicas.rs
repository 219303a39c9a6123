//! Replicas on real Redis.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use serde_json::Value;
use timewindow_tests::{App, Fault, Project, Proxy, Redis, RedisCluster, Upstash, wait_until};

use crate::kit::*;

const PERIOD_MS: i64 = 250;

fn replica(state: &str, lines: &[&str]) -> Project {
    project(&["name = 'fleet'", "state = '${STATE}'", &lines.join("\n")]).env("STATE", state)
}

fn count(project: &Project, what: &str) -> u64 {
    status(project)["counts"][what].as_u64().unwrap()
}

fn slot_number(snapshot: &Value) -> i64 {
    time(&snapshot["slot"]).as_millisecond() / PERIOD_MS
}

#[test]
fn three_collectors_share_every_slot_once_while_two_are_killed_in_turn() {
    let Some(redis) = Redis::start() else { return };
    // Whichever replica next finds the file is killed in the middle of that slot.
    let shared = Project::new(&[]);
    let source = "sources.a.command = 'if rm $TRAP 2>/dev/null; then kill -KILL $PPID; fi; echo 1'";
    let lines = [
        "schedule = '@every 250ms'",
        "schedule_jitter = '50ms'",
        "store_timeout = '2s'",
        source,
    ];
    let projects = [(); 3].map(|()| replica(&redis.url(), &lines).env("TRAP", shared.path("trap")));
    let mut daemons = projects.each_ref().map(Daemon::start);
    let began = jiff::Timestamp::now().as_millisecond() / PERIOD_MS + 1;
    let collected = |daemons: &[Daemon]| {
        daemons
            .iter()
            .map(|daemon| daemon.process.printed().matches("collected").count())
            .sum::<usize>()
    };

    for kills in 1..=2 {
        let before = collected(&daemons);
        wait_until("more slots are shared", || {
            before + 4 <= collected(&daemons)
        });
        shared.write("trap", "");
        wait_until("a claimant is killed", || {
            daemons
                .iter_mut()
                .map(|daemon| usize::from(daemon.process.has_ended()))
                .sum::<usize>()
                == kills
        });
    }
    let slots = began..=jiff::Timestamp::now().as_millisecond() / PERIOD_MS;
    let survivor = daemons
        .iter_mut()
        .position(|daemon| !daemon.process.has_ended())
        .unwrap();
    let holders = || {
        let mut holders = BTreeMap::<i64, Vec<Value>>::new();
        for snapshot in projects
            .iter()
            .flat_map(export)
            .filter(|snapshot| slots.contains(&slot_number(snapshot)))
        {
            holders
                .entry(slot_number(&snapshot))
                .or_default()
                .push(snapshot);
        }
        holders
    };
    // Only a machine so busy that it stalls for a whole period makes the survivor miss any.
    wait_until("every slot is held", || {
        slots.clone().count() as u64
            <= holders().len() as u64 + count(&projects[survivor], "missed")
    });

    // A replica that dies between storing its last slot and saying so has that one repeated.
    let victims = projects
        .iter()
        .enumerate()
        .filter(|(index, _)| *index != survivor);
    let last_words = Vec::from_iter(victims.filter_map(|(_, project)| export(project).pop()));
    for snapshots in holders().values() {
        assert!(
            snapshots
                .iter()
                .filter(|snapshot| !last_words.contains(snapshot))
                .count()
                <= 1,
            "{snapshots:?}"
        );
        assert!(
            snapshots
                .iter()
                .all(|snapshot| snapshot["warning"].is_null()),
            "{snapshots:?}"
        );
    }
}

#[test]
fn a_slow_claimant_renews_its_claim_and_then_settles_it() {
    let Some(redis) = Redis::start() else { return };
    let project = replica(
        &redis.url(),
        &["schedule = '@every 1s'", "store_timeout = '2s'", HELD],
    );
    let daemon = Daemon::start(&project);
    until_exists(&project, "started");
    let key = redis
        .run::<Vec<String>>(&["KEYS", "*claim*"])
        .into_iter()
        .min()
        .unwrap();
    let expiry = || redis.run::<i64>(&["PEXPIRETIME", &key]);
    let first = expiry();
    wait_until("the claim is renewed", || first < expiry());

    project.write("go", "");
    daemon.stop();
    assert_eq!(redis.run::<String>(&["GET", &key]), "done");
}

#[test]
fn while_redis_is_down_each_replica_collects_and_says_so() {
    let Some(mut redis) = Redis::start() else {
        return;
    };
    redis.stop();
    let projects = [(); 2].map(|()| replica(&redis.url(), &["schedule = '@every 250ms'", ONE]));
    let daemons = projects.each_ref().map(Daemon::start);
    wait_until("both have one slot", || {
        let [first, second] = projects.each_ref().map(export);
        first
            .iter()
            .any(|ours| second.iter().any(|theirs| ours["slot"] == theirs["slot"]))
    });
    for project in &projects {
        assert!(
            export(project)[0]["warning"]
                .as_str()
                .unwrap()
                .contains("without a claim")
        );
        project.run("collectd status").exits(1);
        assert!(status(project)["warning"].is_string());
        assert_ne!(count(project, "unclaimed"), 0);
    }

    redis.restart();
    wait_until("they share again", || {
        projects
            .iter()
            .any(|project| count(project, "elsewhere") != 0)
    });
    wait_until("the warnings end", || {
        projects
            .iter()
            .all(|project| status(project)["warning"].is_null())
    });
    for daemon in daemons {
        daemon
            .stop()
            .says("without a claim")
            .never_says(Redis::PASSWORD);
    }
}

#[test]
fn a_frozen_redis_delays_a_slot_only_by_the_store_timeout() {
    let Some(redis) = Redis::start() else { return };
    let proxy = Proxy::start(redis.port(), |_| Fault::Frozen);
    let project = replica(
        &Redis::url_at(proxy.port()),
        &["schedule = '@every 250ms'", "store_timeout = '100ms'", ONE],
    );
    let daemon = Daemon::start(&project);
    daemon.until_said("status=ok", 1);
    daemon
        .stop()
        .says("did not answer within 100ms")
        .never_says(Redis::PASSWORD);
}

#[test]
fn a_slot_missed_here_is_owed_unless_another_replica_has_it() {
    let Some(redis) = Redis::start() else { return };
    let project = replica(&redis.url(), &[NEVER, ONE]);
    let health_after_downtime = || {
        backdate(&project);
        Daemon::start(&project).stop();
        status(&project)["health"].take()
    };
    Daemon::start(&project).stop();
    assert_eq!(health_after_downtime(), "overdue");
    redis.run::<()>(&[
        "SET",
        "timewindow:{collectd:fleet}:claim:a@1970-01-01T00:00:00Z",
        "done",
    ]);
    assert_eq!(health_after_downtime(), "ok");
}

#[test]
fn a_standby_reports_the_outcome_of_the_replica_that_collects() {
    let Some(redis) = Redis::start() else { return };
    let (shared, pings) = (Project::new(&[]), App::ok());
    let lines = [
        "schedule = '@every 250ms'",
        "sources.a.command = 'test -e $FIXED'",
    ];
    let active = replica(&redis.url(), &lines).env("FIXED", shared.path("fixed"));
    let _active = Daemon::start(&active);
    // Its jitter lets the other claim nearly every slot.
    let more = ["schedule_jitter = '240ms'", "ping_url = '${PING}/key'"];
    let standby = replica(&redis.url(), &[lines, more].concat());
    let standby = standby
        .env("FIXED", shared.path("fixed"))
        .env("PING", pings.url());
    let daemon = Daemon::start(&standby);
    wait_until("it has stood by", || 2 <= count(&standby, "elsewhere"));
    daemon.stop();
    assert_eq!(status(&standby)["health"], "failing");
    let mut paths = BTreeSet::from_iter(pings.calls().into_iter().map(|call| call.path));
    // On a busy machine, a skipped slot may be reported before the first failure.
    if count(&active, "skipped") + count(&standby, "skipped") != 0 {
        paths.remove("/key");
    }
    assert_eq!(paths, ["/key/1".to_owned()].into());

    shared.write("fixed", "");
    let _daemon = Daemon::start(&standby);
    wait_until("it has recovered", || status(&standby)["health"] == "ok");
}

/// Two replicas, each given its state by `connect`, never hold the same slot.
fn share_slots(connect: impl Fn(Project) -> Project) {
    let lines = [
        "name = 'fleet'",
        "schedule = '@every 250ms'",
        "store_timeout = '10s'",
        ONE,
    ];
    let projects = [(); 2].map(|()| connect(project(&lines)));
    let daemons = projects.each_ref().map(Daemon::start);
    wait_until("slots are left to the other", || {
        4 <= projects
            .iter()
            .map(|project| count(project, "elsewhere"))
            .sum::<u64>()
    });
    for daemon in daemons {
        daemon.stop().never_says("without a claim");
    }
    let slots = Vec::from_iter(projects.iter().flat_map(export).map(|it| slot_number(&it)));
    assert!(4 <= slots.len(), "{slots:?}");
    assert_eq!(BTreeSet::from_iter(&slots).len(), slots.len(), "{slots:?}");
}

#[test]
fn replicas_share_slots_on_a_cluster() {
    let Some(cluster) = RedisCluster::start() else {
        return;
    };
    share_slots(|project| project.env("TIMEWINDOW_STATE", cluster.url()));
}

#[test]
fn replicas_share_slots_on_upstash() {
    let Some(redis) = Redis::start() else { return };
    let upstash = Upstash::start(&redis);
    share_slots(|project| on_upstash(project, &upstash));
}

fn on_upstash(project: Project, upstash: &Upstash) -> Project {
    Upstash::variables_at(upstash.app.port())
        .into_iter()
        .fold(project, |project, (name, value)| project.env(name, value))
}

/// The replica collects and says so while the store fails, and claims again after `heal`.
fn outlasts_a_fault(project: &Project, heal: impl FnOnce()) {
    let daemon = Daemon::start(project);
    daemon.until_said("without a claim", 2);
    heal();
    wait_until("it claims again", || status(project)["warning"].is_null());
    let snapshots = export(project);
    assert_eq!(snapshots[0]["status"], "ok");
    assert!(snapshots[0]["warning"].is_string());
    for output in [project.run("collectd export"), daemon.stop()] {
        output
            .never_says(Redis::PASSWORD)
            .never_says(Upstash::TOKEN);
    }
}

#[test]
fn a_reset_or_a_lost_reply_costs_no_slot_and_heals() {
    let Some(redis) = Redis::start() else { return };
    for fault in [Fault::Reset, Fault::ReplyLost] {
        let healed = Arc::new(AtomicBool::new(false));
        let is_healed = Arc::clone(&healed);
        // The login gets through, so that the first claim itself meets the fault.
        let proxy = Proxy::start(redis.port(), move |trip| {
            if trip == 0 || is_healed.load(Relaxed) {
                Fault::None
            } else {
                fault
            }
        });
        let project = replica(
            &Redis::url_at(proxy.port()),
            &["schedule = '@every 250ms'", "store_timeout = '500ms'", ONE],
        );
        outlasts_a_fault(&project, || healed.store(true, Relaxed));
    }
}

#[test]
fn an_error_inside_http_200_is_not_taken_for_another_replicas_claim() {
    let Some(redis) = Redis::start() else { return };
    let upstash = Upstash::start(&redis);
    upstash.refuse(Some("claim"));
    let project = on_upstash(
        project(&["name = 'fleet'", "schedule = '@every 250ms'", ONE]),
        &upstash,
    );
    outlasts_a_fault(&project, || upstash.refuse(None));
}

#[test]
fn one_replica_s_success_ends_the_back_off_of_all() {
    let Some(redis) = Redis::start() else { return };
    let shared = Project::new(&[]);
    let lines = [
        "schedule = '@every 250ms'\nbackoff = '15m'",
        "sources.a = { command = '[ -e $WELL ] || sleep 60', timeout = '200ms' }",
    ];
    let projects = [(); 2].map(|()| replica(&redis.url(), &lines).env("WELL", shared.path("well")));
    let daemons = projects.each_ref().map(Daemon::start);
    (daemons.iter()).for_each(|daemon| daemon.until_said("backing off", 1));
    shared.write("well", "");
    wait_until("both are well", || {
        projects[0].run("collectd now");
        let it = status(&projects[1]);
        it["health"] == "ok" && it["backoff"]["until"].is_null()
    });
}
