//! What a call sends, and what it makes of answers that are wrong, slow, huge or hostile.

use std::io::Read;
use std::net::TcpListener;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use serde_json::json;
use timewindow_tests::{App, Ca, Project, Reply, wait_until};

use crate::rig::{Rig, SECRET, assert_route, at, routes, with_status};

const ONE: &str = "[routes]\n'/a' = '*/5 * * * *'";

#[test]
fn a_call_carries_the_secret_the_slot_a_key_and_the_configured_headers() {
    let rig = Rig::new(
        "concurrency = 1\nheaders = { X-Team = 'core', X-Pass = '${BYPASS}' }\n[routes]
         '/a?key=${KEY}' = '*/5 * * * *'
         '/b' = { schedule = '*/5 * * * *', method = 'post', headers = { x-team = 'mail' } }",
    );
    rig.command("10:01")
        .env("KEY", "k3y-value")
        .output()
        .exits(2)
        .says("BYPASS");
    let run = rig
        .command("10:01")
        .env("KEY", "k3y-value")
        .env("BYPASS", " let-me-in\n");
    run.output().exits(0).never_says("k3y-value");

    let [a, b] = &rig.app.calls()[..] else {
        panic!("{:?}", rig.app.calls())
    };
    assert_eq!(
        (&*a.method, &*a.path, a.header("x-team")),
        ("GET", "/a?key=k3y-value", "core")
    );
    assert_eq!(
        (&*b.method, b.header("content-length"), b.header("x-team")),
        ("POST", "0", "mail")
    );
    for call in [a, b] {
        assert_eq!(call.header("authorization"), format!("Bearer {SECRET}"));
        assert_eq!(call.header("x-cron-slot"), "2025-06-06T10:00:00Z");
        assert_eq!(call.header("x-pass"), "let-me-in");
    }
    // Python's uuid5(NAMESPACE_URL, "/b 2025-06-06T10:00:00Z"). Apps store these, so they must not change.
    assert_eq!(
        b.header("idempotency-key"),
        "f5fa2f42-ab2e-5ec6-b2cf-7136afaaae12"
    );
    assert_ne!(a.header("idempotency-key"), b.header("idempotency-key"));
}

#[test]
fn a_blank_secret_is_an_error_even_when_nothing_is_due() {
    let rig = Rig::new("[routes]\n'/a' = '@hourly'");
    rig.command("10:30")
        .env("CRON_SECRET", " ")
        .output()
        .exits(2)
        .says("CRON_SECRET");
    assert!(!rig.project.path(".timewindow").exists());
    rig.tick("10:30").exits(0);
}

#[test]
fn https_needs_a_trusted_authority_and_the_right_name() {
    let (ca, other_name) = (Ca::for_loopback(), Ca::for_names(&["other.test"]));
    let rig = |ca| {
        Rig::of(
            Project::new(&[("dispatch.toml", ONE)]),
            App::start_tls(ca, |_| Reply::ok("ok")),
        )
    };

    let misnamed = rig(&other_name);
    misnamed
        .command("10:01")
        .env("SSL_CERT_FILE", other_name.root())
        .output()
        .exits(1)
        .says("not valid for name");
    let named = rig(&ca);
    named.tick("10:01").exits(1).says("certificate");
    assert!(named.called().is_empty() && misnamed.called().is_empty());
    named
        .command("10:02")
        .env("SSL_CERT_FILE", ca.root())
        .output()
        .exits(0);
    assert_eq!(named.called(), ["/a"]);
}

#[test]
fn loopback_is_never_proxied_and_other_hosts_are() {
    let (rig, proxy) = (Rig::new(ONE), App::start(|_| Reply::status(502)));
    let proxied = |time| {
        rig.command(time)
            .envs(["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"].map(|name| (name, proxy.url())))
    };
    proxied("10:01").output().exits(0);
    assert!(proxy.calls().is_empty());

    proxied("10:01")
        .env("CRON_BASE_URL", "https://app.invalid")
        .output()
        .exits(1);
    let tunnel = &proxy.calls()[0];
    assert_eq!(
        (
            &*tunnel.method,
            &*tunnel.path,
            tunnel.header("authorization")
        ),
        ("CONNECT", "app.invalid:443", "")
    );
}

#[test]
fn a_proxy_may_speak_socks() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let proxy = format!("socks5h://{}", listener.local_addr().unwrap());
    let (tell, heard) = mpsc::channel();
    thread::spawn(move || {
        let (mut client, mut version) = (listener.accept().unwrap().0, [0]);
        client.read_exact(&mut version).unwrap();
        tell.send(version).unwrap();
    });
    let variables = [
        ("ALL_PROXY", &*proxy),
        ("CRON_BASE_URL", "https://app.invalid"),
    ];
    Rig::new(ONE)
        .command("10:01")
        .envs(variables)
        .output()
        .exits(1);
    assert_eq!(heard.try_recv(), Ok([5]));
}

#[test]
fn a_redirect_fails_with_the_likely_fix_and_stays_owed() {
    let elsewhere = App::ok();
    for (location, fix) in [
        ("/a/".to_owned(), "add the trailing slash: /a/".to_owned()),
        (
            format!("{}/a", elsewhere.url()),
            format!("set the base URL to {}", elsewhere.url()),
        ),
        (
            "/login?session=abc123".to_owned(),
            "past the login".to_owned(),
        ),
    ] {
        let rig = Rig::answering(&format!("attempts = 1\n{ONE}"), move |call| {
            match call.earlier {
                0 => Reply::status(308).header("location", &location),
                _ => Reply::ok("ok"),
            }
        });
        let refused = rig.tick("10:01").exits(1).says(&fix).never_says("abc123");
        assert_route(
            &refused,
            "/a",
            json!({ "status": "failed", "owed": 1, "calls": 1 }),
        );
        rig.tick("10:02").exits(0);
        assert_eq!(rig.slots(), [at("10:00"); 2]);
    }
    assert!(elsewhere.calls().is_empty());
}

#[test]
fn the_timeout_covers_a_hung_answer_a_hung_body_and_a_dripping_one() {
    let config =
        "timeout = '1s'\n[routes]\n'/silent' = '@hourly'\n'/hung' = '@hourly'\n'/drip' = '@hourly'";
    let rig = Rig::answering(config, |call| match &*call.path {
        "/silent" => Reply::hang(),
        "/hung" => Reply::status(200).endless("x", Duration::from_secs(3600)),
        _ => Reply::status(200).endless("x", Duration::from_millis(50)),
    });
    let output = rig.tick("10:01").exits(1);
    for route in ["/silent", "/hung", "/drip"] {
        assert_route(
            &output,
            route,
            json!({ "status": "failed", "error": "timed out after 1s", "calls": 1 }),
        );
    }
}

#[test]
fn of_a_long_body_200_characters_are_shown_and_an_endless_one_times_out() {
    let config = format!("{ONE}\n'/endless' = {{ schedule = '@hourly', timeout = '1s' }}");
    let rig = Rig::answering(&config, |call| match &*call.path {
        "/a" => Reply::ok("é".repeat(1 << 16)),
        _ => Reply::status(200).endless("é".repeat(1 << 16), Duration::ZERO),
    });
    let (output, body) = (rig.tick("10:01").exits(1), "é".repeat(199) + "…");
    assert_route(&output, "/a", json!({ "status": "ok", "body": body }));
    assert_route(&output, "/endless", json!({ "status": "failed" }));
}

#[test]
fn a_web_page_fails_unless_it_has_the_expected_text() {
    let config = "[routes]\n'/page' = '@hourly'\n'/labelled' = '@hourly'
                  '/meant' = { schedule = '@hourly', expect_body = 'Sign in' }";
    let rig = Rig::answering(config, |call| {
        let body = match &*call.path {
            "/labelled" => "ok",
            _ => "<!DOCTYPE html><h1>Sign in</h1>",
        };
        Reply::ok(body).header("content-type", "text/html")
    });
    let output = rig.tick("10:01").exits(1);
    assert_eq!(with_status(&output, "ok"), ["/labelled", "/meant"]);
}

#[test]
fn the_schedule_header_is_the_rarest_expression_that_fires_at_the_slot() {
    let rig = Rig::new(
        "timezone = 'Asia/Tokyo'\n[routes]\n'/a' = ['*/5 * * * *', '0 19 * * fri', '@hourly']",
    );
    for (time, expression) in [
        ("10:01", "0 19 * * fri"),
        ("10:06", "*/5 * * * *"),
        ("11:01", "@hourly"),
    ] {
        rig.tick(time).exits(0);
        let last = rig.app.take_calls().pop().unwrap();
        assert_eq!(last.header("x-vercel-cron-schedule"), expression);
    }
}

#[test]
fn a_configured_schedule_header_wins() {
    let rig = Rig::new(&format!(
        "headers = {{ x-vercel-cron-schedule = 'mine' }}\n{ONE}"
    ));
    rig.tick("10:01").exits(0);
    assert_eq!(rig.app.calls()[0].header("x-vercel-cron-schedule"), "mine");
}

#[test]
fn expect_body_fails_a_200_that_lacks_it_and_reads_as_far_as_it_needs() {
    let rig = Rig::answering(
        &format!("expect_body = '\"success\": true'\n{ONE}"),
        |call| match call.earlier {
            0 => Reply::ok(r#"{"success": false}"#),
            _ => Reply::ok(format!(
                r#"{{"log": "{}", "success": true}}"#,
                "x".repeat(3 << 20)
            )),
        },
    );
    assert_route(
        &rig.tick("10:01").exits(1),
        "/a",
        json!({ "status": "failed", "http_status": 200 }),
    );
    assert_route(
        &rig.tick("10:02").exits(0),
        "/a",
        json!({ "status": "ok", "firings": 1 }),
    );
}

#[test]
fn no_piece_of_an_echoed_secret_survives_either_cut() {
    let paddings = [0, 190, 199, 4085, 4090];
    let table = paddings
        .map(|padding| format!("'/{padding}' = '*/5 * * * *'\n"))
        .concat();
    let config = format!(
        "metrics_file = 'm.prom'\nheaders = {{ x-bypass = 'literal-Jk52' }}\n[routes]\n{table}"
    );
    let rig = Rig::answering(&config, |call| {
        let padding: usize = call.path[1..].parse().unwrap();
        // White space is folded, which would bring a secret at the 4 KiB cut into view.
        let padding = if padding < 200 { "x" } else { " " }.repeat(padding);
        Reply::status(500).body(format!("{padding}{SECRET} {}", call.header("x-bypass")))
    });
    let output = rig
        .command("10:01")
        .env("GITHUB_STEP_SUMMARY", "summary.md")
        .output()
        .exits(1);
    assert_route(&output, "/0", json!({ "body": "*** ***" }));
    let files = ["summary.md", "m.prom", ".timewindow/state.db"].map(|name| rig.project.read(name));
    assert!(files.iter().all(|text| !text.is_empty()));
    let everything =
        files.concat() + &output.to_string() + &rig.project.run("dispatch status").to_string();
    for piece in [&SECRET[..4], &SECRET[SECRET.len() - 4..], "Jk52"] {
        assert!(!everything.contains(piece), "{piece} in {everything}");
    }
}

#[test]
fn commands_in_a_body_stay_text() {
    let body = "\x1b[2J\x1b]0;title\x07\r::error::forged\n::add-mask::x ##[error]forged | <img src=x> \u{9b}0m";
    let rig = Rig::answering(ONE, move |_| Reply::status(500).body(body));
    for flags in ["", "--json"] {
        let run = rig
            .project
            .command(&format!("dispatch --state none {flags}"));
        let output = run
            .env("GITHUB_ACTIONS", "true")
            .env("GITHUB_STEP_SUMMARY", "summary.md")
            .output();
        let output = output.exits(1).says("forged").never_says("##[");
        let printed = output.stdout + &output.stderr;
        assert!(
            printed.chars().all(|c| c == '\n' || !c.is_control()),
            "{printed:?}"
        );
        let commands = Vec::from_iter(
            printed
                .lines()
                .filter(|line| line.trim_start().starts_with("::")),
        );
        assert!(
            matches!(commands[..], [ours] if ours.contains("route=/a")),
            "{printed}"
        );
    }
    assert!(rig.project.read("summary.md").contains(r"\| \<img"));
}

#[test]
fn results_print_as_they_arrive_and_concurrency_bounds_the_calls_in_flight() {
    let table = ["quick", "a", "b", "c"]
        .map(|name| format!("'/{name}' = '* * * * *'\n"))
        .concat();
    let rig = Rig::answering(
        &format!("concurrency = 2\n[routes]\n{table}"),
        |call| match &*call.path {
            "/quick" => Reply::ok("ok"),
            _ => Reply::hang(),
        },
    );
    let mut tick = rig.command("10:01").spawn();
    tick.wait_for("/quick");
    wait_until("both lanes are taken", || rig.app.calls().len() == 3);
    tick.signal(timewindow_tests::Signal::TERM);
    let statuses = Vec::from_iter(
        routes(&tick.wait())
            .iter()
            .map(|route| route["status"].clone()),
    );
    assert_eq!(statuses, ["ok", "failed", "failed", "deferred"]);
}

#[test]
fn a_long_variable_in_a_route_is_a_secret_whatever_its_name() {
    let rig = Rig::answering("[routes]\n'/${AREA}/${HOOK}' = '@hourly'", |call| {
        Reply::status(308).header("location", format!("{}/", call.path))
    });
    let run = rig.command("10:01").env("AREA", "billing");
    run.env("HOOK", "Zq81Xw47")
        .output()
        .exits(1)
        .says("/billing/***/")
        .never_says("Zq81Xw47");
    rig.project.run("dispatch status").never_says("Zq81Xw47");
}
