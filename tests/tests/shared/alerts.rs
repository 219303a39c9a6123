//! `[notify]`: one message for each change, on SQLite and Redis.

use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering::SeqCst};

use serde_json::Value;
use timewindow_tests::{App, Output, Project, Redis, Reply, Signal, wait_until};

const HOOK: &str = "/services/T01/B02/Zq81Xw47Zq81Xw47Zq81Xw47";
const SECRET: &str = "s3cr3t-Pq12-token-Lm34";
const DAILY: &str = "mirror = false\n[routes]\n'/a' = '0 2 * * *'";

/// A server whose status a test sets.
pub struct Switch {
    pub app: App,
    status: Arc<AtomicU16>,
}

impl Switch {
    pub fn new(status: u16) -> Self {
        let status = Arc::new(AtomicU16::new(status));
        let shared = Arc::clone(&status);
        let app = App::start(move |_| match shared.load(SeqCst) {
            0 => Reply::hang(),
            status => Reply::status(status).body(format!("<!channel> {SECRET}")),
        });
        Self { app, status }
    }

    pub fn set(&self, status: u16) {
        self.status.store(status, SeqCst);
    }
}

struct Rig {
    project: Project,
    site: Switch,
    hook: Switch,
}

impl Rig {
    /// With jobs that fail.
    fn new(tool: &str, state: &str, config: &str) -> Self {
        let (site, hook) = (Switch::new(500), Switch::new(200));
        let project = Project::new(&[])
            .env("CRON_BASE_URL", site.app.url())
            .env("CRON_SECRET", SECRET)
            .env("TIMEWINDOW_STATE", state)
            .env("HOOK", format!("{}{HOOK}", hook.app.url()));
        let rig = Self {
            project,
            site,
            hook,
        };
        rig.configure(tool, config);
        rig
    }

    fn configure(&self, tool: &str, config: &str) {
        let config = format!("name = 'shop'\n{config}\n[notify]\nurl = '${{HOOK}}'");
        self.project.write(&format!("{tool}.toml"), config);
    }

    fn tick(&self, time: &str) -> Output {
        let line = format!("dispatch --at 2025-06-06T{time}Z");
        self.project.run(&line).never_says("Zq81Xw47")
    }

    /// The messages since this was last asked, each as its events.
    fn told(&self) -> Vec<String> {
        let calls = self.hook.app.take_calls();
        Vec::from_iter(calls.iter().map(|call| events(&call.body)))
    }

    /// The pings that the site has had, other than starts.
    fn ends_pinged(&self) -> Vec<String> {
        let calls = self.site.app.take_calls();
        let paths = calls.iter().filter_map(|call| call.path.split('?').next());
        let ends = paths.filter(|path| path.starts_with("/k") && !path.ends_with("/start"));
        ends.map(str::to_owned).collect()
    }

    fn next_told(&self) -> Vec<String> {
        wait_until("an alert arrives", || !self.hook.app.calls().is_empty());
        self.told()
    }
}

fn events(message: &str) -> String {
    assert!(!message.contains(SECRET), "{message}");
    let message: Value = serde_json::from_str(message).unwrap();
    assert!(!message["text"].as_str().unwrap().contains('<'));
    let events = message["events"].as_array().unwrap().iter().map(|event| {
        let job = event["job"].as_str().unwrap_or("-");
        format!("{} {job}", event["event"].as_str().unwrap())
    });
    Vec::from_iter(events).join(", ")
}

fn on_each_store(test: impl Fn(&str)) {
    test("state.db");
    Redis::start().inspect(|redis| test(&redis.url()));
}

#[test]
fn giving_a_failing_route_an_id_is_no_news() {
    let rig = Rig::new("dispatch", "state.db", DAILY);
    rig.tick("02:01").exits(1);
    assert_eq!(rig.told(), ["failing /a, lost /a"]);
    let with_id = "mirror = false\n[routes.'/a']\nschedule = '0 2 * * *'\nid = 'x'";
    rig.configure("dispatch", with_id);
    rig.tick("02:06").exits(0);
    rig.project.run("dispatch dismiss x").exits(0);
    rig.tick("02:11").exits(0);
    assert_eq!(rig.told(), ["recovered x"]);
}

#[test]
fn a_loss_is_told_although_the_same_tick_makes_a_newer_firing() {
    let rig = Rig::new("dispatch", "state.db", DAILY);
    rig.site.set(0);
    let tick = rig.project.command("dispatch --at 2025-06-05T02:01Z");
    let tick = tick.spawn();
    wait_until("it calls", || !rig.site.app.calls().is_empty());
    tick.signal(Signal::KILL);
    tick.wait();
    rig.site.set(200);
    rig.tick("02:01").exits(1);
    rig.tick("02:06").exits(0);
    assert_eq!(rig.told(), ["lost /a, recovered /a"]);
}

#[test]
fn a_standby_sits_out_a_short_outage_of_its_store() {
    let Some(redis) = Redis::start() else { return };
    let rig = Rig::new("dispatch", &redis.url(), DAILY);
    let mut holder = rig.project.command("dispatch watch").spawn();
    holder.wait_for("watching");
    let mut standby = rig.project.command("dispatch watch --for 1h").spawn();
    standby.wait_for("standing by");
    redis.run::<()>(&["CONFIG", "SET", "min-replicas-to-write", "1"]);
    standby.wait_for("NOREPLICAS");
    redis.run::<()>(&["CONFIG", "SET", "min-replicas-to-write", "0"]);
    holder.signal(Signal::TERM);
    standby.wait_for("watching");
}

#[test]
fn a_lost_firing_is_one_message_and_a_pause_is_no_recovery() {
    on_each_store(|state| {
        let rig = Rig::new("dispatch", state, DAILY);
        rig.tick("01:00").exits(0);
        rig.tick("02:01").exits(1);
        let call = &rig.hook.app.calls()[0];
        assert_eq!((&*call.method, &*call.path), ("POST", HOOK));
        assert_eq!(call.header("content-type"), "application/json");
        let message: Value = serde_json::from_str(&call.body).unwrap();
        assert_eq!([&message["tool"], &message["name"]], ["dispatch", "shop"]);
        assert_eq!(message["events"][1]["slot"], "2025-06-06T02:00:00Z");
        assert!(
            message["text"]
                .as_str()
                .unwrap()
                .contains("`dispatch retry /a`")
        );

        rig.tick("02:06").exits(0);
        rig.project.run("dispatch pause /a").exits(0);
        rig.tick("02:11").exits(0);
        assert_eq!(rig.told(), ["failing /a, lost /a"]);

        rig.configure("dispatch", &DAILY.replace("/a", "/b").replace("0 2", "0 9"));
        rig.tick("02:16").exits(0);
        rig.tick("02:21").exits(0);
        assert_eq!(rig.told(), ["recovered /a"]);
    });
}

#[test]
fn a_retry_says_that_it_recovered_and_a_watch_turns_green_at_a_dismissal() {
    on_each_store(|state| {
        let (pings, yearly) = (App::ok(), "'@every 365d'");
        let config = format!(
            "mirror = false\ntick = '1h'\nping_url = '{0}/all'\n[routes]\n'/a' = {yearly}\n'/b' = {yearly}\n\
             '/c' = {{ schedule = {yearly}, ping_url = '{0}/c' }}",
            pings.url()
        );
        let rig = Rig::new("dispatch", state, &config);
        let first = rig.project.command("dispatch");
        first
            .env("CRON_SINCE", "2020-01-01T00:00Z")
            .output()
            .exits(1);
        assert_eq!(rig.told().len(), 1);
        rig.site.set(200);
        rig.project.run("dispatch retry /a /b").exits(0);
        assert_eq!(rig.told(), ["recovered /a, recovered /b"]);

        let was_pinged = |path: &str| pings.calls().iter().any(|call| call.path == path);
        let _watch = rig.project.command("dispatch watch").spawn();
        wait_until("the watch is red", || was_pinged("/all/1"));
        pings.take_calls();
        rig.project.run("dispatch dismiss /c").exits(0);
        wait_until("it is green", || was_pinged("/all") && was_pinged("/c"));
        assert_eq!(rig.next_told(), ["recovered /c"]);
    });
}

#[test]
fn a_stuck_holder_is_told_once() {
    let config = "tick = '100ms'\nstore_timeout = '500ms'\n[routes]\n'/a' = '@every 1s'";
    let rig = Rig::new("dispatch", "state.db", config);
    rig.site.set(200);
    let watch = rig.project.command("dispatch watch").spawn();
    wait_until("it works", || !rig.site.app.calls().is_empty());
    wait_until("it is overdue", || {
        // The kernel continues a stopped process when its group is orphaned.
        watch.signal(Signal::STOP);
        !rig.project.run("dispatch").status.success()
    });
    rig.project.run("dispatch").exits(1);
    assert_eq!(rig.told(), ["failing -"]);
    drop(watch);
    rig.project.run("dispatch").exits(0);
    assert_eq!(rig.told(), ["recovered -"]);
}

#[test]
fn an_alert_that_cannot_be_sent_changes_no_exit_code_and_is_sent_later() {
    on_each_store(|state| {
        let rig = Rig::new("dispatch", state, "[routes]\n'/a' = '* * * * *'");
        rig.hook.set(503);
        rig.tick("10:00").exits(1);
        rig.site.set(200);
        rig.tick("10:05").exits(0);
        rig.told();
        rig.hook.set(200);
        rig.tick("10:10").exits(0);
        rig.tick("10:15").exits(0);
        assert_eq!(rig.told(), ["failing /a, recovered /a"]);
    });
}

#[test]
fn a_hung_receiver_leaves_a_budget_time_to_keep_the_alert() {
    let budget = "budget = '3s'\ntimeout = '500ms'\nstore_timeout = '500ms'";
    let rig = Rig::new("dispatch", "state.db", &format!("{budget}\n{DAILY}"));
    rig.hook.set(0);
    rig.tick("02:01").exits(1);
    rig.told();
    rig.hook.set(200);
    rig.tick("02:06").exits(0);
    assert_eq!(rig.told(), ["failing /a, lost /a"]);
}

#[test]
fn a_flapping_job_makes_few_messages_and_the_last_is_true() {
    let rig = Rig::new("dispatch", "state.db", "[routes]\n'/a' = '* * * * *'");
    for minute in 10..22 {
        rig.site.set(if minute % 2 == 0 { 500 } else { 200 });
        rig.tick(&format!("10:{minute}"));
    }
    assert_eq!(rig.told().len(), 5);
    rig.tick("10:26").exits(0);
    assert_eq!(rig.told(), ["recovered /a"]);
}

#[test]
fn a_thousand_failing_jobs_are_one_short_message() {
    let routes = (0..1000).map(|number| format!("'/{number}' = '0 2 * * *'\n"));
    let config = format!("mirror = false\n[routes]\n{}", String::from_iter(routes));
    let rig = Rig::new("dispatch", "state.db", &config);
    rig.tick("02:01").exits(1);
    let [call] = &rig.hook.app.calls()[..] else {
        panic!("not one message")
    };
    let message: Value = serde_json::from_str(&call.body).unwrap();
    assert_eq!(message["events"].as_array().unwrap().len(), 2000);
    assert!(message["text"].as_str().unwrap().len() < 4000);
}

#[test]
fn a_store_that_is_down_is_told_once_and_so_is_its_return() {
    let Some(mut redis) = Redis::start() else {
        return;
    };
    for (policy, first, last) in [
        ("fail", "failing -", "recovered -"),
        ("run", "failing -, failing /a", "recovered -, recovered /a"),
    ] {
        let config = format!(
            "on_state_error = '{policy}'\nstore_timeout = '1s'\n[routes]\n'/a' = '* * * * *'"
        );
        let rig = Rig::new("dispatch", &redis.url(), &config);
        redis.stop();
        rig.tick("10:00").exits(1);
        rig.tick("10:05").exits(1);
        assert_eq!(rig.told(), [first]);
        redis.restart();
        rig.site.set(200);
        rig.tick("10:10").exits(0);
        rig.tick("10:15").exits(0);
        assert_eq!(rig.told(), [last]);
    }
}

#[test]
fn a_command_reads_the_message_and_is_tried_again_if_it_fails() {
    let rig = Rig::new("dispatch", "state.db", "");
    let notify = "[notify]\ncommand = 'test -e ready && cat >> told'";
    rig.project
        .write("dispatch.toml", format!("{DAILY}\n{notify}"));
    rig.tick("02:01").exits(1);
    rig.project.write("ready", "");
    rig.tick("02:06").exits(0);
    rig.tick("02:11").exits(0);
    assert_eq!(events(&rig.project.read("told")), "failing /a, lost /a");
}

#[test]
fn a_watch_alerts_long_before_its_next_tick() {
    on_each_store(|state| {
        let config = "tick = '1h'\n[routes]\n'/a' = '@every 1s'";
        let rig = Rig::new("dispatch", state, config);
        let watch = rig.project.command("dispatch watch").spawn();
        assert_eq!(rig.next_told(), ["failing /a"]);
        rig.site.set(200);
        assert_eq!(rig.next_told(), ["recovered /a"]);
        rig.configure("dispatch", "nonsense = 1");
        watch.signal(Signal::HUP);
        assert_eq!(rig.next_told(), ["failing -"]);
    });
}

#[test]
fn notify_needs_one_usable_receiver() {
    for (keys, code) in [
        ("notify.url = '${UNSET}'", 0),
        ("notify.command = ['mail', 'ops']", 0),
        ("notify = {}", 2),
        ("notify = 'https://a.example/Zq81Xw47'", 2),
        ("notify.url = 'a.example/Zq81Xw47'", 2),
        ("notify = { url = 'https://a.example', command = 'cat' }", 2),
        (
            "notify = { command = 'cat', uri = 'https://a.example/Zq81Xw47' }",
            2,
        ),
    ] {
        let config = format!("{keys}\nsections.a.command = 'true'");
        let project = Project::new(&[("bundle.toml", &config)]);
        project
            .run("bundle check")
            .exits(code)
            .never_says("Zq81Xw47");
    }
}

#[test]
fn collectd_now_tells_each_change_once_and_pings_its_source() {
    let config = "[sources.a]\ncommand = 'test -e mended'\nping_url = '${CRON_BASE_URL}/k'";
    let rig = Rig::new("collectd", "state.db", config);
    rig.project.run("collectd now").exits(1);
    rig.project.run("collectd now").exits(1);
    rig.project.write("mended", "");
    rig.project.run("collectd now").exits(0);
    rig.project.run("collectd now").exits(0);
    assert_eq!(rig.told(), ["failing a", "recovered a"]);
    assert_eq!(rig.ends_pinged(), ["/k/1", "/k/1", "/k", "/k"]);
}

#[test]
fn of_collectds_replicas_one_sends_each_alert() {
    let Some(redis) = Redis::start() else { return };
    let rig = Rig::new("collectd", &redis.url(), "");
    let replicas = ["one", "two"].map(|replica| {
        let source =
            "[sources.a]\nschedule = '@every 1s'\ncommand = 'echo >> runs; test -e mended'";
        rig.configure(replica, &format!("listen = '127.0.0.1:0'\n{source}"));
        (rig.project
            .command(&format!("collectd run -c {replica}.toml")))
        .spawn()
    });
    let runs = || rig.project.read("runs").len();
    wait_until("it has failed for a while", || 4 <= runs());
    assert_eq!(rig.next_told(), ["failing a"]);
    rig.project.write("mended", "");
    let mended = runs();
    wait_until("it has succeeded for a while", || mended + 3 <= runs());
    for replica in replicas {
        replica.signal(Signal::TERM);
        replica.wait().exits(0);
    }
    assert_eq!(rig.told(), ["recovered a"]);
}

#[test]
fn a_section_fails_is_paused_mended_and_retried_in_two_messages() {
    on_each_store(|state| {
        let config = "tick = '400d'\n[sections.a]\nschedule = '@every 365d'\n\
                      command = 'test -e mended'\nping_url = '${CRON_BASE_URL}/k'";
        let rig = Rig::new("bundle", state, config);
        rig.project.run("bundle run").exits(1);
        rig.project.run("bundle pause a").exits(0);
        rig.project.run("bundle run").exits(0);
        rig.project.write("mended", "");
        rig.project.run("bundle resume a").exits(0);
        rig.project.run("bundle run").exits(0);
        assert_eq!(rig.told(), ["failing a, lost a"]);
        rig.project.run("bundle retry a").exits(0);
        assert_eq!(rig.told(), ["recovered a"]);
        rig.project.run("bundle run").exits(0);
        assert!(rig.told().is_empty());
        assert_eq!(rig.ends_pinged(), ["/k/1", "/k"]);
    });
}

#[test]
fn a_section_that_cannot_start_is_failing() {
    let config =
        "[sections.a]\ncommand = 'true'\nrequired_env = 'NEEDED'\nping_url = '${CRON_BASE_URL}/k'";
    let rig = Rig::new("bundle", "state.db", config);
    rig.project.run("bundle run").exits(1);
    rig.project.run("bundle run").exits(1);
    let mended = rig.project.command("bundle run").env("NEEDED", "1");
    mended.output().exits(0);
    assert_eq!(rig.told(), ["failing a", "recovered a"]);
    assert_eq!(rig.ends_pinged(), ["/k/1", "/k/1", "/k"]);
}
