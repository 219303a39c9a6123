//! What a call carries, and where: `url`, `auth`, bodies, placeholders and `expect_status`.

use serde_json::{Value, json};
use standardwebhooks::Webhook;
use timewindow_tests::{App, Call, Project, Reply};

use crate::rig::{Rig, SECRET, assert_route, at, with_status};

const KEY: &str = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw";

fn call_to(app: &App, start: &str) -> Call {
    let mut calls = app.calls().into_iter();
    calls.find(|call| call.path.starts_with(start)).unwrap()
}

#[test]
fn each_way_of_signing_in_sends_its_header_and_shows_no_secret() {
    let rig = Rig::answering(
        "auth = { bearer = '${X}' }\n[routes]\n'/bearer' = '@hourly'
         '/none' = { schedule = '@hourly', auth = 'none' }
         '/header' = { schedule = '@hourly', auth = { header = 'Key ${X}' } }
         '/basic' = { schedule = '@hourly', auth = { basic = 'Aladdin:${X}' } }",
        |call| Reply::status(500).body(call.header("authorization").to_owned()),
    );
    let tick = || rig.command("10:01").env("CRON_SECRET", "");
    tick().output().exits(2);
    assert!(rig.app.calls().is_empty());
    let output = tick().env("X", "open sesame").output().exits(1);
    output.never_says("sesame").never_says("QWxh");
    for (path, sent) in [
        ("/bearer", "Bearer open sesame"),
        ("/none", ""),
        ("/header", "Key open sesame"),
        ("/basic", "Basic QWxhZGRpbjpvcGVuIHNlc2FtZQ=="),
    ] {
        assert_eq!(call_to(&rig.app, path).header("authorization"), sent);
    }
}

#[test]
fn a_signature_passes_the_standards_library_and_its_id_is_the_slots() {
    let rig = Rig::answering(
        "[routes]\n'/a' = { schedule = '@hourly', auth = { sign = '${K}' }, json = { at = '{slot}' } }",
        |call| Reply::status(if call.earlier == 0 { 500 } else { 200 }),
    );
    let tick = |time, key| rig.command(time).env("K", key).output();
    tick("10:01", "not base64!").exits(2).never_says("base64!");
    tick("10:01", KEY).exits(1);
    tick("10:06", KEY).exits(0);
    tick("11:01", &KEY["whsec_".len()..]).exits(0);
    let calls = rig.app.calls();
    for call in &calls {
        let verify = |key| {
            Webhook::new(key)
                .unwrap()
                .verify(call.body.as_bytes(), &call.headers)
        };
        assert!(verify(KEY).is_ok() && verify("whsec_b3RoZXI=").is_err());
        assert_eq!(call.header("authorization"), "");
    }
    let ids = Vec::from_iter(calls.iter().map(|call| call.header("webhook-id")));
    assert!(ids[0] == ids[1] && ids[1] != ids[2]);
}

#[test]
fn a_secret_goes_only_to_the_origin_that_it_was_written_for() {
    for file_auth in ["", "auth = { bearer = 'file-token' }"] {
        let other = App::ok();
        let rig = Rig::new(&format!(
            "{file_auth}\nheaders = {{ x-bypass = 'let-me-in' }}\nbody = 'private'\n[routes]\n'/home' = '@hourly'
             plain = {{ schedule = '@hourly', url = '{0}/plain', method = 'GET' }}
             named = {{ schedule = '@hourly', url = '{0}/named', method = 'POST', auth = {{ bearer = '${{CRON_SECRET}}' }} }}",
            other.url()
        ));
        rig.project.run("dispatch check --probe").exits(0);
        assert!(other.calls().is_empty());
        rig.tick("10:01").exits(0);
        let sent = |call: Call| {
            json!([
                call.header("authorization"),
                call.header("x-bypass"),
                call.body
            ])
        };
        let secret = format!("Bearer {SECRET}");
        let home = if file_auth.is_empty() {
            &secret
        } else {
            "Bearer file-token"
        };
        assert_eq!(
            sent(call_to(&rig.app, "/home")),
            json!([home, "let-me-in", "private"])
        );
        assert_eq!(sent(call_to(&other, "/plain")), json!(["", "", ""]));
        assert_eq!(sent(call_to(&other, "/named")), json!([secret, "", ""]));
    }
}

#[test]
fn routes_with_urls_need_no_base_url_and_no_cron_secret() {
    let app = App::ok();
    let config = format!(
        "auth = {{ bearer = 'file-token' }}\n[routes]\ndigest = {{ schedule = '0 10 * * *', url = '{0}/a' }}
         sweep = {{ schedule = '@hourly', url = '{0}/b' }}",
        app.url()
    );
    let project = Project::new(&[("dispatch.toml", &config)]);
    let run = |line: &str| project.run(&format!("dispatch {line} --json --at {}", at("10:01")));
    assert_eq!(with_status(&run("--dry-run").exits(0), "due").len(), 2);
    assert_eq!(with_status(&run("").exits(0), "ok"), ["digest", "sweep"]);
    assert_eq!(with_status(&run("--dry-run").exits(0), "not_due").len(), 2);
    run("status").exits(0);
    project.run("dispatch logs digest").exits(0).says("ok");
    assert_eq!(
        call_to(&app, "/b").header("authorization"),
        "Bearer file-token"
    );
    let check = project.run("dispatch check --json").exits(0);
    assert_route(
        &check,
        "sweep",
        json!({ "origin": app.url(), "auth": "bearer" }),
    );

    project.write(
        "dispatch.toml",
        config + "\nfar = { schedule = '@hourly', url = 'https://a.test' }",
    );
    project.run("dispatch check").exits(2);
}

#[test]
fn a_secret_in_a_url_is_sent_and_never_shown_or_stored() {
    let app = App::start(|call| Reply::status(500).body(call.path.clone()));
    let config = format!(
        "[routes]\nwhole = {{ schedule = '@hourly', url = '${{WHERE}}' }}
         written = {{ schedule = '@hourly', url = '{}/hook/Zq81Xw47Lp09?token=hush-hush&to=${{WHO}}' }}",
        app.url()
    );
    let project = Project::new(&[("dispatch.toml", &config)])
        .env("WHERE", format!("{}/T0/Vb62Nm35Kd18", app.url()))
        .env("WHO", "someone private");
    let mut all = project
        .run(&format!("dispatch --at {}", at("10:01")))
        .exits(1)
        .to_string();
    for command in [
        "check",
        "status --html -",
        "history",
        "logs whole",
        "logs written",
    ] {
        all += &project.run(&format!("dispatch {command}")).to_string();
    }
    all += &project.read(".timewindow/state.db");
    let sent = String::from_iter(app.calls().into_iter().map(|call| call.path));
    for secret in ["Zq81Xw47", "hush-hush", "Vb62Nm35", "someone%20private"] {
        assert!(sent.contains(secret) && !all.contains(secret), "{secret}");
    }
}

#[test]
fn each_value_is_escaped_for_where_it_lands() {
    let value = "a\"\\ &<?#%41é";
    let rig = Rig::new(
        r#"timezone = 'Asia/Tokyo'
        [routes]
        '/url/${V}/{slot:%Y/%m}?v=${V}&at={slot:%R %:z}' = { schedule = '@hourly', headers = { x-at = '{previous_slot}' } }
        '/json' = { schedule = '@hourly', json = { v = '"${V}', 'n"' = [0x10, 1.5, true, { day = '{slot:%F%n}' }], x = '{{slot}}' } }
        '/text' = { schedule = '@hourly', body = ' {${V}} ', method = 'PUT' }
        '/typed' = { schedule = '@hourly', body = '{"v":"${V}"}', headers = { content-type = 'application/ld+JSON; charset=utf-8' } }
        '/xml' = { schedule = '@hourly', body = '<a>${V}</a>', headers = { content-type = 'text/xml' } }"#,
    );
    rig.command("16:01").env("V", value).output().exits(0);
    let [url, table, text, typed, xml] =
        ["/url", "/json", "/text", "/typed", "/xml"].map(|path| call_to(&rig.app, path));
    let encoded = "a%22%5C%20%26%3C%3F%23%2541%C3%A9";
    assert_eq!(
        url.path,
        format!("/url/{encoded}/2025/06?v={encoded}&at=01%3A00%20%2B09%3A00")
    );
    assert_eq!(
        (&*url.method, url.header("x-at")),
        ("GET", "2025-06-06T15:00:00Z")
    );
    let parsed = |call: &Call| serde_json::from_str::<Value>(&call.body).unwrap();
    assert_eq!(
        parsed(&table),
        json!({ "v": format!("\"{value}"), "n\"": [16, 1.5, true, { "day": "2025-06-07\n" }], "x": "{slot}" })
    );
    assert_eq!(
        (&*table.method, table.header("content-type")),
        ("POST", "application/json")
    );
    assert_eq!(
        (&*text.method, text.body),
        ("PUT", format!(" {{{value}}} "))
    );
    assert_eq!(parsed(&typed), json!({ "v": value }));
    assert_eq!(xml.body, "<a>a&quot;\\ &amp;&lt;?#%41é</a>");

    rig.command("17:01").env("V", "../up").output().exits(2);
}

#[test]
fn the_previous_slot_leaves_no_gap_after_a_loss_an_outage_an_edit_or_a_replay() {
    let config = "attempts = 1\n[routes]\n'/a' = { schedule = '0 * * * *', body = '{previous_slot:%dT%R} {slot:%dT%R}' }";
    let rig = Rig::answering(config, |call| {
        Reply::status(if call.earlier == 1 { 500 } else { 200 })
    });
    rig.tick("10:01").exits(0);
    rig.tick("11:01").exits(1);
    rig.tick("13:01").exits(0);
    rig.tick("09T13:40").exits(0);
    rig.project
        .write("dispatch.toml", config.replace("'0 ", "'30 "));
    rig.tick("09T14:40").exits(0);
    for since in ["09T17:00", "09T18:00"] {
        let replay = rig
            .command("09T18:40")
            .arg(format!("--since={}", at(since)));
        replay.output().exits(0);
    }
    let backfill = format!(
        "dispatch backfill /a --since {} --until {}",
        at("06:45"),
        at("08:45")
    );
    rig.project.run(&backfill).exits(0);
    assert_eq!(
        Vec::from_iter(rig.app.calls().into_iter().map(|call| call.body)),
        [
            "06T09:00 06T10:00",
            "06T10:00 06T11:00",
            "06T10:00 06T13:00",
            "06T13:00 09T13:00",
            "09T13:00 09T14:30",
            "09T14:30 09T18:30",
            "09T17:30 09T18:30",
            "06T06:30 06T07:30",
            "06T07:30 06T08:30",
        ]
    );
}

#[test]
fn only_an_expected_status_succeeds() {
    let rig = Rig::answering(
        "expect_status = [202, 409, '3xx']\n[routes]\n'/200' = '@hourly'\n'/202' = '@hourly'\n'/302' = '@hourly'
         '/409' = '@hourly'\n'/410' = '@hourly'\n'/204' = { schedule = '@hourly', expect_status = 204 }",
        |call| Reply::status(call.path[1..].parse().unwrap()),
    );
    assert_eq!(
        with_status(&rig.tick("10:01").exits(1), "failed"),
        ["/200", "/410"]
    );
}

#[test]
fn a_url_on_the_base_url_is_left_to_vercel_like_a_path() {
    let rig = Rig::new(
        "[routes]\n'/a?day={slot:%F}' = '0 10 * * *'\nb = { schedule = '0 10 * * *', url = '${CRON_BASE_URL}/b' }",
    );
    let crons = ["/a", "/b"].map(|path| json!({ "path": path, "schedule": "0 10 * * *" }));
    rig.project
        .write("vercel.json", json!({ "crons": crons }).to_string());
    assert_eq!(
        with_status(&rig.tick("10:01").exits(0), "mirrored").len(),
        2
    );
}

#[test]
fn check_refuses_what_could_not_be_sent_and_quotes_none_of_it() {
    let check = |config: String| Project::new(&[("dispatch.toml", &config)]).run("dispatch check");
    for keys in [
        "url = 'http://a.test/hunter2'",
        "url = 'https://me:hunter2@a.test'",
        "url = 'a.test/hunter2'",
        "url = 'https://{slot:%Y}.test/hunter2'",
        "auth = 'hunter2'",
        "auth = { bearer = 'hunter2', sign = 'AAAA' }",
        "auth = { token = 'hunter2' }",
        "auth = { basic = 'hunter2' }",
        "auth = { sign = 'hunter2!' }",
        "body = 'hunter2', json = { a = 1 }",
        "body = 'hunter2', method = 'GET'",
        "body = 'hunter2 {slots}'",
        "json = { a = nan, b = 'hunter2' }",
        "json = 'hunter2'",
        "headers = { a = 'hunter2{slot:%n}' }",
        "expect_status = []",
        "expect_status = 199",
        "id = '/b'",
    ] {
        let routes =
            format!("[routes]\n'/a' = {{ schedule = '@hourly', {keys} }}\n'/b' = '@hourly'");
        check(routes).exits(2).never_says("hunter2");
    }
    check("url = 'https://a.test'\n[routes]\n'/a' = '@hourly'".into()).exits(2);
    check("url = 'https://a.test'\n[routes]\na = '@hourly'".into()).exits(0);
    for (own, code) in [
        ("auth = 'none'", 2),
        ("body = 'b'", 0),
        ("method = 'GET'", 0),
    ] {
        let far = format!("far = {{ schedule = '@hourly', url = 'https://a.test', {own} }}");
        check(format!("body = 'a'\n[routes]\n'/a' = '@hourly'\n{far}")).exits(code);
    }
}

#[test]
fn a_value_that_is_already_encoded_or_is_the_parameters_stays_so() {
    let rig = Rig::new("[routes]\n'/a/${V}?v=${V}&${PAIRS}' = '@hourly'");
    for (time, value, sent) in [
        ("10:01", "a%2Fb%3d", "a%2Fb%3d"),
        ("11:01", "100%", "100%25"),
        ("12:01", "%41&", "%2541%26"),
    ] {
        let tick = rig.command(time).env("V", value).env("PAIRS", "a=1&b=#");
        tick.output().exits(0);
        assert_eq!(rig.called(), [format!("/a/{sent}?v={sent}&a=1&b=%23")]);
    }
}

#[test]
fn an_echo_of_the_request_shows_no_secret() {
    let rig = Rig::answering(
        r#"[routes]
        whole = { schedule = '@hourly', url = '${WHERE}' }
        '/json' = { schedule = '@hourly', json = { v = '${V}' } }
        '/text' = { schedule = '@hourly', body = '{"token":"Zq81Xw47Lp09"}' }
        '/query?v=${ENCODED}' = '@hourly'"#,
        |call| {
            let echo = json!([call.path.replace("%20", " "), call.body]);
            Reply::status(500).body(echo.to_string())
        },
    );
    let output = (rig.command("10:01").env("V", "tiger\"lily"))
        .env("WHERE", format!("{}/open-sesame", rig.app.url()))
        .env("ENCODED", "blue%20moon")
        .output();
    let all = output.exits(1).to_string() + &rig.project.read(".timewindow/state.db");
    for secret in ["sesame", "tiger", "Xw47Lp09", "moon"] {
        assert!(!all.contains(secret), "{secret}");
    }
}

#[test]
fn a_listed_status_is_no_success_if_the_host_gave_it() {
    let rig = Rig::answering(
        "expect_status = [302, 404]\n[routes]\n'/app' = '@hourly'\n'/login' = '@hourly'\n'/gone' = '@hourly'",
        |call| match &*call.path {
            "/login" => Reply::status(302).header("location", "https://vercel.com/sso-api?url=x"),
            "/gone" => Reply::status(404).header("x-vercel-error", "DEPLOYMENT_NOT_FOUND"),
            _ => Reply::status(404),
        },
    );
    assert_eq!(with_status(&rig.tick("10:01").exits(1), "ok"), ["/app"]);
}

#[test]
fn a_url_that_vercel_may_call_too_is_never_sent_on_a_guess() {
    let rig = Rig::new("[routes]\na = { schedule = '0 10 * * *', url = '${WHERE}' }");
    let crons = json!({ "crons": [{ "path": "/a", "schedule": "0 10 * * *" }] });
    rig.project.write("vercel.json", crons.to_string());
    let tick = |path| {
        rig.command("10:01")
            .env("WHERE", format!("{}{path}", rig.app.url()))
    };
    assert_eq!(
        with_status(&tick("/a").output().exits(0), "mirrored"),
        ["a"]
    );
    tick("/a").env("CRON_BASE_URL", "").output().exits(2);
    tick("/b").env("CRON_BASE_URL", "").output().exits(0);
    assert!(!rig.called().contains(&"/a".to_owned()));
}

#[test]
fn a_url_may_be_plain_http_only_on_a_private_network() {
    for (code, hosts) in [
        (
            0,
            "app app.shop.svc app.shop.svc.cluster.local app.internal 172.31.0.1 [fd00::1]",
        ),
        (2, "a.test internal.test 172.32.0.1 [2001:db8::1]"),
    ] {
        for host in hosts.split(' ') {
            let config =
                format!("[routes]\na = {{ schedule = '@hourly', url = 'http://{host}/a' }}");
            let project = Project::new(&[("dispatch.toml", &config)]);
            project.run("dispatch check").exits(code);
        }
    }
}
