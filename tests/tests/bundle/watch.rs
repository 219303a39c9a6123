//! `bundle watch`, on the real clock.

use std::os::unix::net::UnixDatagram;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use timewindow_tests::{App, Project, Redis, Running, Signal, free_port, wait_until};

use crate::{bundle, held, history, is_alive, outcomes, pid_in, summary, tick};

fn watch(project: &Project) -> Running {
    let mut watch = project.command("bundle watch --json").spawn();
    watch.wait_for("watching");
    watch
}

#[track_caller]
fn stop(watch: Running) {
    watch.signal(Signal::TERM);
    watch.wait().exits(0);
}

/// Waits until `file` has `count` lines.
#[track_caller]
pub(crate) fn lines(project: &Project, file: &str, count: usize) -> Vec<String> {
    wait_until(file, || count <= project.read(file).lines().count());
    project.read(file).lines().map(str::to_owned).collect()
}

pub(crate) fn is_red(project: &Project) -> bool {
    let metrics = project.read("metrics");
    (metrics.lines())
        .any(|line| line.starts_with("timewindow_last_exit_code") && line.ends_with(" 1"))
}

fn times(project: &Project, section: &str, key: &str) -> Vec<Timestamp> {
    let time = |row: &serde_json::Value| row[key].as_str().unwrap().parse().unwrap();
    history(project, section).iter().map(time).collect()
}

#[test]
fn each_section_keeps_its_own_time_beside_one_that_hangs_and_past_the_budget() {
    let config = format!(
        "tick = '400ms'
        [sections.slow]\n{}\nschedule = '@every 200ms'\ntimeout = 'none'
        [sections.slots]\ncommand = 'echo >> slots'\nschedule = '@every 300ms'\ncatch_up = 'each'
        [sections.interval]\ncommand = 'echo >> interval'\ninterval = '500ms'
        [sections.ticks]\ncommand = 'echo >> ticks'",
        held("slow")
    );
    let project = bundle(&format!("budget = '1s'\n{config}"));
    let watch = watch(&project);
    for file in ["slots", "interval", "ticks"] {
        lines(&project, file, 4);
    }
    assert_eq!(lines(&project, "slow.started", 1).len(), 1);
    project.write("slow.go", "");
    stop(watch);

    project.write("bundle.toml", config);
    let gaps = |section, key| {
        let times = times(&project, section, key);
        Vec::from_iter(times.windows(2).map(|pair| pair[1].duration_since(pair[0])))
    };
    let millis = SignedDuration::from_millis;
    assert!(gaps("slots", "slot").iter().all(|&gap| gap == millis(300)));
    for (section, least) in [("interval", 500), ("ticks", 400)] {
        let gaps = gaps(section, "started_at");
        assert!(gaps.iter().all(|&gap| millis(least) <= gap), "{gaps:?}");
    }
}

#[test]
fn it_shares_its_records_and_its_lease_with_ticks_and_other_watches() {
    let config = "[sections.a]\ncommand = 'echo >> a'\ninterval = '1h'\n";
    let project = bundle(config);
    tick(&project, "", 0, "ok a:ran");
    let first = watch(&project);
    tick(&project, "", 0, "locked");
    let limited = project.run("bundle watch --for 300ms --json").exits(0);
    assert_eq!(summary(&limited), "locked");

    let mut second = project.command("bundle watch").spawn();
    second.wait_for("standing by");
    project.write(
        "bundle.toml",
        format!(
            "{config}{}",
            config.replace("s.a", "s.b").replace("> a", "> b")
        ),
    );
    second.signal(Signal::HUP);
    second.wait_for("reloaded");
    stop(first);
    lines(&project, "b", 1);
    stop(second);
    tick(&project, "", 0, "ok a:skipped b:skipped");
    assert_eq!(project.read("a"), "\n");
}

#[test]
fn a_section_waits_for_those_before_it_and_is_blocked_only_by_a_dependency() {
    let project = bundle(
        "tick = '1h'
        [sections.consumer]\ncommand = 'echo consumer >> log'\ndepends_on = 'producer'
        [sections.later]\ncommand = 'echo later >> log'\nafter = 'producer'
        [sections.producer]\ncommand = 'sleep 0.1; echo producer >> log; test -e works'\nbackoff = '100ms'",
    );
    let watch = watch(&project);
    let log = lines(&project, "log", 3);
    assert!(
        log[0] == "producer" && !log.contains(&"consumer".into()),
        "{log:?}"
    );
    project.write("works", "");
    wait_until("the consumer runs", || {
        project.read("log").ends_with("producer\nconsumer\n")
    });
    stop(watch);
    assert_eq!(
        [outcomes(&project, "consumer"), outcomes(&project, "later")],
        ["ok", "ok"]
    );
}

#[test]
fn order_holds_within_each_slot_despite_jitter_or_an_overrun() {
    let second = |name| {
        format!(
            "[sections.after-{name}]\ncommand = 'echo second $TIMEWINDOW_SLOT >> {name}'
            schedule = '@every 1s'\nafter = '{name}'\n"
        )
    };
    let project = bundle(&format!(
        "tick = '500ms'\ncatch_up = 'each'\n{}
        [sections.jittered]\ncommand = 'echo first $TIMEWINDOW_SLOT >> jittered'\nschedule = '@every 1s'\njitter = '600ms'
        [sections.slow]\ncommand = 'sleep 1.2; echo first $TIMEWINDOW_SLOT >> slow'\nschedule = '@every 1s'",
        ["jittered", "slow"].map(second).concat()
    ));
    let watch = watch(&project);
    for file in ["jittered", "slow"] {
        wait_until(file, || 3 <= project.read(file).matches("second").count());
        let log = lines(&project, file, 1);
        for (place, line) in log.iter().enumerate() {
            let first = line.replace("second", "first");
            assert!(log[..=place].contains(&first), "{log:?}");
        }
    }
    stop(watch);
}

#[test]
fn parallel_limits_how_many_run_at_once() {
    let section =
        |name| format!("[sections.{name}]\ncommand = 'mkdir busy && sleep 0.1 && rmdir busy'\n");
    let project = bundle(&format!(
        "parallel = 1\n{}",
        ["a", "b", "c"].map(section).concat()
    ));
    let output = project.run("bundle watch --for 0s --json").exits(0);
    assert_eq!(summary(&output), "ok a:ran b:ran c:ran");
}

#[test]
fn with_a_time_limit_a_failure_fails_it_even_if_a_later_run_succeeds() {
    let project =
        bundle("tick = '100ms'\n[sections.a]\ncommand = 'test -e tried || ! touch tried'");
    let output = project.run("bundle watch --for 1s --json").exits(1);
    assert_eq!(output.json()["verdict"], "failed");
    project.run("bundle watch --for 200ms").exits(0);
    project.write("bundle.toml", "[sections.b]\ncommand = 'exit 75'");
    project.run("bundle watch --for 0s").exits(0);
}

#[test]
fn the_first_signal_lets_a_run_finish_and_the_second_ends_it() {
    for (second, code, outcome) in [(false, 0, "ok"), (true, 143, "interrupted")] {
        let project = bundle(&format!("[sections.a]\n{}", held("a")));
        let mut watch = watch(&project);
        let child = pid_in(&project, "a.started");
        watch.signal(Signal::TERM);
        watch.wait_for("stopping");
        assert!(is_alive(child));
        if second {
            watch.signal(Signal::TERM);
        } else {
            project.write("a.go", "");
        }
        watch.wait().exits(code);
        assert_eq!(outcomes(&project, "a"), outcome);
    }
}

#[test]
fn a_reload_spares_running_jobs_and_reboot_sections_and_a_bad_file_changes_nothing() {
    let boot = |name| {
        format!("[sections.{name}]\ncommand = 'echo {name} >> boots'\nschedule = '@reboot'\n")
    };
    let config = format!(
        "tick = '100ms'\n{}[sections.long]\n{}\n",
        boot("boot"),
        held("long")
    );
    let project = bundle(&config);
    let mut first = watch(&project);
    let child = pid_in(&project, "long.started");
    let added = "[sections.added]\ncommand = 'echo >> added'\ndepends_on = 'boot'";
    project.write("bundle.toml", format!("{config}{}{added}", boot("late")));
    first.signal(Signal::HUP);
    lines(&project, "added", 1);

    project.write("bundle.toml", "sections = 7");
    first.signal(Signal::HUP);
    first.wait_for("the reload failed");
    lines(&project, "added", lines(&project, "added", 1).len() + 2);
    assert!(is_alive(child) && lines(&project, "long.started", 1).len() == 1);
    project.write("long.go", "");
    stop(first);
    assert_eq!(project.read("boots"), "boot\n");

    project.write("bundle.toml", boot("boot"));
    project.run("bundle watch --for 0s").exits(0);
    tick(&project, "--force", 0, "ok boot:disabled").says("--only");
    tick(&project, "--only boot --force", 0, "ok boot:ran");
    assert_eq!(project.read("boots"), "boot\n".repeat(3));
    project.run("bundle status").exits(0);
}

#[test]
fn on_a_tick_the_budget_bounds_a_section_with_no_timeout() {
    let project = bundle(
        "budget = '3500ms'\nkill_grace = '100ms'\nstore_timeout = '1s'
        [sections.a]\ncommand = 'sleep 600'\ntimeout = 'none'",
    );
    tick(&project, "", 1, "failed a:timed_out");
}

#[test]
fn operators_and_monitors_work_beside_it() {
    let (app, port) = (App::ok(), free_port());
    let project = bundle(&format!(
        "tick = '1s'\nlisten = '127.0.0.1:{port}'\nmetrics_file = 'metrics'\nping_url = '{0}/ping'
        notify.url = '{0}/alert'
        [sections.a]\ncommand = 'echo said; test -e works'\nschedule = '@every 1s'\nattempts = 1\ncatch_up = 'each'",
        app.url()
    ));
    let was_called = |path: &str| app.calls().iter().any(|call| call.path.starts_with(path));
    let watch = watch(&project);
    wait_until("it is red", || {
        was_called("/alert") && was_called("/ping/1")
    });
    assert!(project.read("metrics").contains("bundle_section_status"));
    std::net::TcpStream::connect(("127.0.0.1", port)).unwrap();
    project.run("bundle status").exits(1);

    project.run("bundle pause a").exits(0);
    wait_until("a firing is paused", || {
        outcomes(&project, "a").ends_with("paused")
    });
    project.run("bundle logs a").says("said");
    project.write("works", "");
    project.run("bundle resume a").exits(0);
    project.run("bundle retry a").exits(0);
    app.take_calls();
    let is_green = |call: &timewindow_tests::Call| call.path.split('?').next() == Some("/ping");
    wait_until("it is green", || app.calls().iter().any(is_green));
    stop(watch);
}

#[test]
fn keys_are_read_at_each_turn_and_a_run_must_publish() {
    let Some(redis) = Redis::start() else { return };
    let publish = format!(
        "redis-cli --no-auth-warning -a \"{}\" -p {} set meta $BUNDLE_RUN_STARTED_AT_MS",
        Redis::PASSWORD,
        redis.port()
    );
    let config = |command: &str| {
        format!(
            "name = 'app'\nstate = '{}'\ntick = '200ms'\nheartbeat_key = 'beat'
            [sections.a]\ninterval = '1h'\nfreshness_key = 'meta'\ncommand = '{command}; echo >> runs'",
            redis.url()
        )
    };
    let project = bundle(&config(&publish));
    let now = Timestamp::now().as_millisecond().to_string();
    redis.run::<()>(&["SET", "meta", &now]);
    let watch = watch(&project);
    for _ in 0..3 {
        redis.run::<()>(&["DEL", "beat"]);
        wait_until("it beats", || redis.run(&["EXISTS", "beat"]));
    }
    assert_eq!(project.read("runs"), "");
    redis.run::<()>(&["DEL", "meta"]);
    lines(&project, "runs", 1);
    stop(watch);

    project.write("bundle.toml", config("true"));
    redis.run::<()>(&["DEL", "meta"]);
    let output = project.run("bundle watch --for 1s --json").exits(1);
    assert!(history(&project, "a").len() < 9, "{output}");
}

#[test]
fn systemd_hears_of_readiness_reloads_and_the_stop() {
    let project = bundle("[sections.a]\ncommand = 'true'");
    let socket = UnixDatagram::bind(project.path("notify")).unwrap();
    (socket.set_read_timeout(Some(Duration::from_secs(90)))).unwrap();
    let hear = |expected: &str| {
        let mut message = [0; 512];
        socket.recv(&mut message).unwrap();
        assert!(message.starts_with(expected.as_bytes()), "{expected}");
    };
    let watch = project.command("bundle watch");
    let watch = watch.env("NOTIFY_SOCKET", project.path("notify")).spawn();
    hear("READY=1\n");
    watch.signal(Signal::HUP);
    hear("RELOADING=1\n");
    hear("READY=1\n");
    stop(watch);
    hear("STOPPING=1\n");
}

#[test]
fn a_section_that_is_renamed_in_a_run_does_not_run_beside_itself() {
    let config = |name: &str| {
        format!(
            "tick = '50ms'\n[sections.{name}]\n{}\n[sections.{name}-clock]\ncommand = 'echo >> {name}'",
            held("job")
        )
    };
    let project = bundle(&config("old"));
    let watch = watch(&project);
    pid_in(&project, "job.started");
    project.write("bundle.toml", config("new"));
    watch.signal(Signal::HUP);
    lines(&project, "new", 4);
    assert_eq!(lines(&project, "job.started", 1).len(), 1);
    project.write("job.go", "");
    lines(&project, "job.started", 2);
    stop(watch);
}

#[test]
fn a_reboot_section_that_did_nothing_is_tried_again() {
    let project = bundle(
        "tick = '100ms'
        [sections.boot]\nschedule = '@reboot'\ncommand = 'test -e tried || { touch tried; exit 75; }'
        [sections.later]\ncommand = 'echo >> later'\ndepends_on = 'boot'",
    );
    let watch = watch(&project);
    lines(&project, "later", 3);
    stop(watch);
    assert_eq!(history(&project, "boot").len(), 2);
}

#[test]
fn a_watch_that_loses_its_lease_ends_its_runs_and_exits() {
    let Some(redis) = Redis::start() else { return };
    let project = bundle(&format!(
        "name = 'app'\nstate = '{}'\ntick = '100ms'\n[sections.a]\n{}\ntimeout = 'none'",
        redis.url(),
        held("a")
    ));
    let watch = watch(&project);
    let child = pid_in(&project, "a.started");
    let leases: Vec<String> = redis.run(&["KEYS", "*lease*"]);
    redis.run::<()>(&["SET", &leases[0], "a successor", "EX", "600"]);
    watch.wait().exits(1);
    assert!(!is_alive(child));
}

#[test]
fn it_leaves_out_what_the_environment_skips() {
    let project = bundle("sections.a.command = 'true'\nsections.b.command = 'true'");
    let watch = |skip| {
        let watch = project.command("bundle watch --for 0s --json");
        watch.env("BUNDLE_SKIP", skip).output()
    };
    assert_eq!(summary(&watch("a").exits(0)), "ok a:disabled b:ran");
    watch("c").exits(2);
}

#[test]
fn a_budget_that_only_a_tick_would_refuse_stops_no_operator() {
    let project = bundle("budget = '1m'\n[sections.a]\ncommand = 'true'\ninterval = '1h'");
    for command in ["watch --for 0s", "status", "pause", "history"] {
        project.run(&format!("bundle {command}")).exits(0);
    }
}
