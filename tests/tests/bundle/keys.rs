//! Jobs that publish to Redis, and are their own clock.

use jiff::Timestamp;
use timewindow_tests::{Fault, Project, Proxy, Redis, RedisCluster, Signal, Upstash};

use crate::{bundle, pid_in, tick};

const ALL_KEYS: &str = "freshness_key = 'meta'\ncanonical_key = 'data'\ncompletion_key = 'done'";

fn keyed(state: &str, keys: &str, command: &str) -> Project {
    bundle(&format!(
        "name = 'app'\nstate = '{state}'\n[sections.job]\ninterval = '100m'\ncommand = '{command}'\n{keys}"
    ))
}

/// Epoch milliseconds, `minutes` from now.
fn stamp(minutes: i64) -> String {
    (Timestamp::now().as_millisecond() + minutes * 60_000).to_string()
}

fn meta(minutes: i64) -> String {
    format!(r#"{{"fetchedAt":{},"recordCount":7}}"#, stamp(minutes))
}

/// A command that publishes the tick's start as `meta`.
fn publish(redis: &Redis) -> String {
    format!(
        "redis-cli --no-auth-warning -a \"{}\" -p {} set meta $BUNDLE_RUN_STARTED_AT_MS",
        Redis::PASSWORD,
        redis.port()
    )
}

#[test]
fn each_key_decides_whether_the_section_is_due() {
    let Some(redis) = Redis::start() else { return };
    let project = keyed(&redis.url(), ALL_KEYS, "true");
    for (key, value, why) in [
        ("meta", Some(meta(-78)), None),
        (
            "meta",
            Some(format!(r#"{{"_seed":{},"data":[]}}"#, meta(-78))),
            None,
        ),
        ("meta", Some(stamp(-78)), None),
        ("meta", Some(meta(-80)), Some("its data is 1h2")),
        (
            "meta",
            Some(meta(5)),
            Some("key `meta` holds a time in the future"),
        ),
        (
            "meta",
            Some("<html>".to_owned()),
            Some("key `meta` holds no `fetchedAt`"),
        ),
        ("meta", None, Some("key `meta` is missing")),
        ("data", None, Some("key `data` is missing")),
        ("done", None, Some("key `done` is missing")),
        (
            "done",
            Some(meta(-11)),
            Some("key `done` is older than the data"),
        ),
    ] {
        redis.run::<()>(&["MSET", "meta", &meta(-10), "data", "[]", "done", &meta(-9)]);
        redis.run::<()>(
            &value
                .as_ref()
                .map_or(vec!["DEL", key], |value| vec!["SET", key, value]),
        );
        match why {
            Some(why) => tick(&project, "--dry-run", 0, "ok job:due").says(why),
            None => tick(&project, "", 0, "ok job:skipped"),
        };
    }
}

#[test]
fn the_canonical_key_is_the_clock_when_there_is_no_freshness_key() {
    let Some(redis) = Redis::start() else { return };
    let project = keyed(&redis.url(), "canonical_key = 'data'", "true");
    for (minutes, expected) in [(-78, "ok job:skipped"), (-80, "ok job:due")] {
        redis.run::<()>(&[
            "SET",
            "data",
            &format!(r#"{{"_seed":{},"data":{{}}}}"#, meta(minutes)),
        ]);
        tick(&project, "--dry-run", 0, expected);
    }
}

#[test]
fn a_canonical_key_of_any_size_or_type_is_not_fetched() {
    let Some(redis) = Redis::start() else { return };
    let proxy = Proxy::start(redis.port(), |_| Fault::None);
    let project = keyed(
        &Redis::url_at(proxy.port()),
        "freshness_key = 'meta'\ncanonical_key = 'data'",
        "true",
    );
    redis.run::<()>(&["MSET", "meta", &meta(0), "data", &"x".repeat(5 << 20)]);
    tick(&project, "", 0, "ok job:skipped");
    assert!(
        proxy.bytes_returned() < 10_000,
        "{} bytes",
        proxy.bytes_returned()
    );
    redis.run::<()>(&["DEL", "data"]);
    redis.run::<()>(&["HSET", "data", "field", "value"]);
    tick(&project, "", 0, "ok job:skipped");
}

#[test]
fn keys_are_read_across_a_clusters_slots_and_through_upstash() {
    let Some((cluster, redis)) = RedisCluster::start().zip(Redis::start()) else {
        return;
    };
    let upstash = Upstash::start(&redis);
    let mut on_upstash = keyed("upstash", ALL_KEYS, "true");
    for (name, value) in Upstash::variables_at(upstash.app.port()) {
        on_upstash = on_upstash.env(name, value);
    }
    let on_cluster = keyed(&cluster.url(), ALL_KEYS, "true");
    for key in ["meta", "data", "done"] {
        tick(&on_cluster, "--dry-run", 0, "ok job:due").says(&format!("`{key}` is missing"));
        tick(&on_upstash, "--dry-run", 0, "ok job:due").says(&format!("`{key}` is missing"));
        cluster.run::<()>(&["SET", key, &meta(0)]);
        redis.run::<()>(&["SET", key, &meta(0)]);
    }
    tick(&on_cluster, "", 0, "ok job:skipped");
    tick(&on_upstash, "", 0, "ok job:skipped");
}

#[test]
fn a_job_that_exits_0_without_publishing_runs_again_and_turns_the_tick_red() {
    let Some(redis) = Redis::start() else { return };
    let project = keyed(
        &redis.url(),
        "freshness_key = 'meta'",
        &format!("[ ! -e mended ] || {}", publish(&redis)),
    );
    redis.run::<()>(&["SET", "meta", &meta(-90)]);
    tick(&project, "", 0, "ok job:ran");
    project.write("mended", "");
    let output =
        tick(&project, "", 1, "failed job:ran").says("did not publish: key `meta` did not advance");
    assert_eq!(output.json()["sections"][0]["unpublished"], true);
    tick(&project, "", 0, "ok job:skipped");
}

#[test]
fn a_job_that_stamps_its_key_and_then_fails_is_still_due() {
    let Some(redis) = Redis::start() else { return };
    let project = keyed(
        &redis.url(),
        "freshness_key = 'meta'",
        &format!("{}; [ -e mended ]", publish(&redis)),
    );
    tick(&project, "", 1, "failed job:failed");
    project.write("mended", "");
    tick(&project, "", 0, "ok job:ran").says("written by a run that did not succeed");
    tick(&project, "", 0, "ok job:skipped");
}

#[test]
fn a_job_that_stamps_its_key_and_then_loses_its_runner_is_still_due() {
    let Some(redis) = Redis::start() else { return };
    let project = keyed(
        &redis.url(),
        "freshness_key = 'meta'",
        &format!("{}; echo $$ > pid; sleep 600", publish(&redis)),
    );
    let runner = project.command("bundle run").spawn();
    pid_in(&project, "pid");
    runner.signal(Signal::KILL);
    runner.wait();
    tick(&project, "--dry-run", 0, "ok job:due").says("written by a run that did not succeed");
}

#[test]
fn keys_without_redis_stop_a_run_and_only_earn_a_note_from_check() {
    let project = bundle("[sections.job]\ncommand = 'touch ran'\nfreshness_key = 'meta'");
    project
        .run("bundle check")
        .exits(0)
        .says("a run needs Redis");
    for flags in ["", "--state none", "--dry-run"] {
        project
            .run(&format!("bundle run {flags}"))
            .exits(2)
            .says("the state is not in Redis");
    }
    assert!(!project.path("ran").exists() && !project.path(".timewindow").exists());
}

#[test]
fn the_first_freshness_key_that_holds_a_time_is_the_clock() {
    let Some(redis) = Redis::start() else { return };
    let project = keyed(&redis.url(), "freshness_key = ['new', 'old']", "true");
    tick(&project, "--dry-run", 0, "ok job:due").says("`new` is missing");
    for (key, value, expected) in [
        ("old", meta(-80), "ok job:due"),
        ("old", meta(-1), "ok job:skipped"),
        ("new", "[]".to_owned(), "ok job:skipped"),
        ("new", meta(-80), "ok job:due"),
        ("old", meta(-90), "ok job:due"),
        ("new", meta(-1), "ok job:skipped"),
    ] {
        redis.run::<()>(&["SET", key, &value]);
        tick(&project, "--dry-run", 0, expected);
    }
}

#[test]
fn a_job_is_told_its_own_completion_key_and_no_other() {
    let Some(redis) = Redis::start() else { return };
    for (keys, expected) in [(ALL_KEYS, "done\n"), ("", "none\n")] {
        let project = keyed(
            &redis.url(),
            keys,
            "echo ${BUNDLE_COMPLETION_KEY-none} > key",
        )
        .env("BUNDLE_COMPLETION_KEY", "outer");
        tick(&project, "--force", 0, "ok job:ran");
        assert_eq!(project.read("key"), expected);
    }
}

#[test]
fn a_quiet_run_is_fresh_and_green_but_half_a_publication_is_not() {
    let Some(redis) = Redis::start() else { return };
    let project = keyed(
        &redis.url(),
        "freshness_key = 'meta'\ncanonical_key = 'data'\nmust_publish = false",
        &format!("[ ! -e news ] || {}", publish(&redis)),
    );
    redis.run::<()>(&["SET", "meta", &meta(-900)]);
    tick(&project, "", 0, "ok job:ran");
    tick(&project, "", 0, "ok job:skipped");
    tick(&project, "", 0, "ok job:skipped");
    project.run("bundle status").exits(0);

    project.write("news", "");
    tick(&project, "--force", 0, "ok job:ran");
    tick(&project, "", 1, "failed job:ran");
    redis.run::<()>(&["SET", "data", "[]"]);
    tick(&project, "", 0, "ok job:skipped");
    // What it did publish must last.
    redis.run::<()>(&["DEL", "meta"]);
    tick(&project, "--dry-run", 0, "ok job:due");
}

#[test]
fn each_real_tick_writes_the_heartbeat_key_for_a_week_in_no_extra_round_trip() {
    let Some((cluster, redis)) = RedisCluster::start().zip(Redis::start()) else {
        return;
    };
    let beating = |state: &str, top: &str| {
        bundle(&format!(
            "{top}\nname = 'app'\nstate = '{state}'\n[sections.job]\ncommand = 'true'\ninterval = '1h'"
        ))
    };
    let proxy = Proxy::start(redis.port(), |_| Fault::None);
    let (state, key) = (Redis::url_at(proxy.port()), "heartbeat_key = 'beat'");
    let (plain, project) = (beating(&state, ""), beating(&state, key));
    tick(&plain, "", 0, "ok job:ran");
    tick(&project, "--dry-run", 0, "ok job:skipped");
    assert!(!redis.run::<bool>(&["EXISTS", "beat"]));

    let before = Timestamp::now().as_millisecond();
    let [without, with] = [&plain, &project].map(|project| {
        let earlier = proxy.round_trips();
        tick(project, "", 0, "ok job:skipped");
        proxy.round_trips() - earlier
    });
    assert_eq!(with, without);
    let beat: serde_json::Value = redis.run::<String>(&["GET", "beat"]).parse().unwrap();
    let at = beat["fetchedAt"].as_i64().unwrap();
    assert!((before..=Timestamp::now().as_millisecond()).contains(&at));
    assert!((604_000..=604_800).contains(&redis.run::<u32>(&["TTL", "beat"])));

    tick(&beating(&cluster.url(), key), "", 0, "ok job:ran");
    assert!(cluster.run::<bool>(&["EXISTS", "beat"]));
    redis.run::<()>(&["DEL", "beat"]);
    let upstash = Upstash::start(&redis);
    let variables = Upstash::variables_at(upstash.app.port());
    let run = beating("upstash", key);
    run.command("bundle run").envs(variables).output().exits(0);
    assert!(redis.run::<bool>(&["EXISTS", "beat"]));
    beating("state.db", key).run("bundle run").exits(2);
}

#[test]
fn status_is_red_for_a_schedule_that_did_not_publish_and_has_no_attempt_left() {
    let Some(redis) = Redis::start() else { return };
    let project = bundle(&format!(
        "name = 'app'\nstate = '{}'
        [sections.job]\ncommand = 'true'\nschedule = '0 0 29 2 *'\nfreshness_key = 'meta'",
        redis.url()
    ));
    tick(&project, "--force", 0, "ok job:ran");
    tick(&project, "", 1, "failed job:skipped");
    project.run("bundle status").exits(1);
}
