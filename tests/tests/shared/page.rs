//! The status page, as a file and from a server.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;
use timewindow_tests::{App, Project, Redis, Reply, Running, free_port, wait_until};

const SECRET: &str = "hunter2-is-the-secret";
const HOSTILE: &str = "</pre><script>alert(1)</script>";

/// Has a route that works, and one whose only attempt fails.
fn dispatch(keys: &str) -> (App, Project) {
    let app = App::start(|call| match call.path.as_str() {
        "/fine" => Reply::ok("ok"),
        _ => Reply::status(500).body(format!("{HOSTILE}\nsent {SECRET}\nthe last words")),
    });
    let config = format!(
        "base_url = '{}'\nattempts = 1\n{keys}\n[routes]\n'/fine' = '* * * * *'\n\
         '/<img/src=x>' = '* * * * *'",
        app.url()
    );
    let project = Project::new(&[("dispatch.toml", &config)]).env("CRON_SECRET", SECRET);
    (app, project)
}

/// The same two jobs as commands, under `table`.
fn commands(tool: &str, keys: &str, table: &str) -> Project {
    let config = format!(
        "{keys}\n[{table}]\nfine.command = 'true'\n\
         '<img/src=x>'.command = 'cat output; cat output >&2; exit 3'"
    );
    let output = format!("{HOSTILE}\nsent {SECRET}\nthe last words");
    Project::new(&[(&format!("{tool}.toml"), &config), ("output", &output)])
        .env("API_TOKEN", SECRET)
}

/// Checks the page of a job that works, and one that has a hostile name and output, and fails.
fn check(page: &str) {
    let (problems, others) = page.split_once(r#"id="others""#).expect(page);
    assert!(problems.contains("&#60;img/src=x&#62;") && others.contains("fine"));
    assert!(problems.contains("alert(1)") && problems.contains("the last words"));
    assert!(problems.contains("url(#Failed)") || problems.contains("url(#Mixed)"));
    assert!(page.starts_with("<!doctype html>") && page.ends_with("</html>"));
    assert!(page.contains("default-src 'none'; style-src 'sha256-"));
    for active in ["<script", "<img", "<link", "href=", SECRET] {
        assert!(!page.contains(active), "{active} is in {page}");
    }
}

#[test]
fn dispatch_shows_problems_first_as_text_and_with_their_remedy() {
    let (_app, project) = dispatch("");
    project.run("dispatch").exits(1);
    let page = project.run("dispatch status --html -").exits(1).stdout;
    check(&page);
    assert!(page.contains("<kbd>dispatch retry &#39;/&#60;img/src=x&#62;&#39;</kbd>"));
}

#[test]
fn a_state_with_no_tick_is_a_problem_and_is_not_created() {
    let (_app, project) = dispatch("");
    let page = project.run("dispatch status --html -").exits(1).stdout;
    assert!(page.contains(r#"<header class="red">"#));
    assert!(!project.path(".timewindow").exists());
}

#[test]
fn a_new_file_is_private_and_an_old_one_keeps_its_access() {
    let (_app, project) = dispatch("");
    let path = project.path("page.html");
    let mode = || fs::metadata(&path).unwrap().permissions().mode() & 0o777;
    let status = project.run("dispatch status --html page.html --json");
    assert_eq!(status.exits(1).json()["ok"], false);
    assert_eq!(mode(), 0o600);

    fs::set_permissions(&path, Permissions::from_mode(0o640)).unwrap();
    std::os::unix::fs::symlink(&path, project.path("link.html")).unwrap();
    project.run("dispatch").exits(1);
    project.run("dispatch status --html link.html").exits(1);
    check(&project.read("page.html"));
    assert_eq!(mode(), 0o640);

    project.run("dispatch status --html - --json").exits(2);
    let nowhere = project.run("dispatch status --html no/folder.html --json");
    assert!(nowhere.exits(1).json()["error"].is_string());
}

/// The head and the body of the answer to `path`, with `flags` for curl.
fn ask(project: &Project, port: u16, path: &str, flags: &[&str]) -> (String, String) {
    let curl = project
        .program("curl")
        .args(["-si", "--noproxy", "*"])
        .args(flags);
    let answer = curl
        .arg(format!("http://127.0.0.1:{port}{path}"))
        .output()
        .stdout;
    let (head, body) = answer.split_once("\r\n\r\n").unwrap_or_default();
    (head.to_lowercase(), body.to_owned())
}

fn wait_for_health(project: &Project, port: u16, status: &str) {
    wait_until(status, || {
        ask(project, port, "/health", &[])
            .1
            .contains(&format!("\"{status}\""))
    });
}

/// Checks that only `token` opens the server's routes, and returns its page.
fn served_page(project: &Project, port: u16, token: &str) -> String {
    let (basic, bearer) = (
        format!("anyone:{token}"),
        format!("Authorization: Bearer {token}"),
    );
    let (longer, as_user) = (format!("{basic}0"), format!("{token}:"));
    for path in ["/", "/status", "/metrics"] {
        for flags in [&[][..], &["-u", &longer], &["-u", &as_user]] {
            let (head, _) = ask(project, port, path, flags);
            assert!(head.starts_with("http/1.1 401") && head.contains("authenticate: basic "));
        }
        for flags in [["-u", &basic], ["-H", &bearer]] {
            assert!(
                ask(project, port, path, &flags)
                    .0
                    .starts_with("http/1.1 200")
            );
        }
    }
    let (head, page) = ask(project, port, "/", &["-u", &basic]);
    assert!(head.contains("content-type: text/html") && head.contains("frame-ancestors 'none'"));
    assert!(!page.contains(token));
    page
}

fn watch(project: &Project, config: &str, port: u16, status: &str) -> Running {
    let running = project.command("dispatch watch -c").arg(config).spawn();
    wait_for_health(project, port, status);
    running
}

#[test]
fn a_watch_and_its_standby_serve_under_one_generated_token() {
    let (port, other) = (free_port(), free_port());
    let (_app, project) = dispatch(&format!("name = 'x'\nlisten = 'localhost:{port}'"));
    let config = project.read("dispatch.toml");
    project.write(
        "standby.toml",
        config.replace(&format!("host:{port}"), &format!("host:{other}")),
    );
    project.run("dispatch").exits(1);
    assert!(!project.path(".timewindow/state.db.token").exists());

    let holder = watch(&project, "dispatch.toml", port, "ok");
    let _standby = watch(&project, "standby.toml", other, "standby");
    let token = project.read(".timewindow/state.db.token");
    for port in [port, other] {
        check(&served_page(&project, port, &token));
    }
    let get = |path| ask(&project, port, path, &["-u", &format!(":{token}")]).1;
    let status: serde_json::Value = serde_json::from_str(&get("/status")).unwrap();
    assert_eq!(status["routes"][1]["status"], "failing");
    assert!(get("/metrics").contains("timewindow_lost_firings"));

    project.write("dispatch.toml", format!("{config}\n'/added' = '* * * * *'"));
    holder.signal(Signal::HUP);
    wait_until("the page has the new route", || get("/").contains("/added"));
    holder.signal(Signal::TERM);
    wait_for_health(&project, other, "ok");
}

#[test]
fn a_watch_on_redis_takes_its_token_from_the_environment_and_writes_none() {
    let Some(redis) = Redis::start() else { return };
    let (port, token) = (free_port(), "a:token:with-colons");
    let keys = format!("state = '{}'\nlisten = '127.0.0.1:{port}'", redis.url());
    let (_app, project) = dispatch(&keys);
    let project = project.env("DISPATCH_TOKEN", token);
    project.run("dispatch").exits(1);
    let _watch = watch(&project, "dispatch.toml", port, "ok");
    check(&served_page(&project, port, token));
    assert!(!project.path(".timewindow").exists());
    project.run("dispatch watch").exits(1);
}

#[test]
fn a_watch_is_not_healthy_while_its_store_fails() {
    let Some(redis) = Redis::start() else { return };
    let port = free_port();
    let keys = format!("state = '{}'\nlisten = '127.0.0.1:{port}'", redis.url());
    let (_app, project) = dispatch(&format!("{keys}\ntick = '200ms'"));
    let _watch = watch(&project, "dispatch.toml", port, "ok");
    for (replicas, health) in [("1", "storage_failing"), ("0", "ok")] {
        redis.run::<()>(&["CONFIG", "SET", "min-replicas-to-write", replicas]);
        wait_for_health(&project, port, health);
    }
}

#[test]
fn a_watch_shows_a_refused_reload_even_after_its_store_has_come_back() {
    let port = free_port();
    let keys = format!("state = 'state.db'\non_state_error = 'run'\nlisten = '127.0.0.1:{port}'");
    let project = Project::new(&[
        (
            "bundle.toml",
            &format!("{keys}\n[sections.a]\ncommand = 'true'"),
        ),
        (
            "state.db",
            "not a database, and long enough to be read as one",
        ),
    ]);
    let project = project.env("BUNDLE_TOKEN", "a-long-enough-token");
    let mut watch = project.command("bundle watch").spawn();
    wait_for_health(&project, port, "storage_failing");
    let config = project.read("bundle.toml");
    project.write("bundle.toml", "tik = 1");
    watch.signal(Signal::HUP);
    watch.wait_for("the reload failed");
    std::fs::remove_file(project.path("state.db")).unwrap();
    wait_for_health(&project, port, "ok");

    let get = |path| ask(&project, port, path, &["-u", ":a-long-enough-token"]).1;
    let exits = |code| {
        let is_code = |line: &str| line.starts_with("timewindow_last_exit") && line.ends_with(code);
        get("/metrics").lines().any(is_code)
    };
    assert!(exits(" 1") && get("/").contains("the reload failed"));
    project.write("bundle.toml", config);
    watch.signal(Signal::HUP);
    wait_until("it is green", || exits(" 0"));
    assert!(!get("/").contains("the reload failed"));
}

#[test]
fn collectd_writes_and_serves_it_and_takes_no_form_from_another_site() {
    let port = free_port();
    let keys = format!("listen = '127.0.0.1:{port}'\nschedule = '0 0 1 1 *'");
    let project = commands("collectd", &keys, "sources");
    project.run("collectd now").exits(1);
    check(&project.run("collectd status --html -").exits(1).stdout);

    let _daemon = project.command("collectd run").spawn();
    wait_for_health(&project, port, "ok");
    let token = project.read(".timewindow/collectd.snapshots.db.token");
    check(&served_page(&project, port, &token));
    let post = ["-XPOST", "-u", &format!(":{token}"), "-H"];
    for (header, code) in [("Accept: */*", "200"), ("Origin: null", "401")] {
        let flags = [&post[..], &[header]].concat();
        let (head, _) = ask(&project, port, "/collect/now?source=fine", &flags);
        assert!(head.starts_with(&format!("http/1.1 {code}")), "{head}");
    }
}

#[test]
fn bundle_writes_it_with_the_exit_code_of_status() {
    let project = commands("bundle", "", "sections");
    project.run("bundle run").exits(1);
    check(&project.run("bundle status --html -").exits(1).stdout);

    project.write(
        "bundle.toml",
        "sections.fine = { command = 'true', interval = '1h' }",
    );
    project.run("bundle run").exits(0);
    project.run("bundle status --html page.html").exits(0);
    assert!(
        project
            .read("page.html")
            .contains(r#"<header class="green">"#)
    );
}
