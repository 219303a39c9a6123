//! `check --probe`: what stands between a tick and the app, found without running a route.

use serde_json::Value;
use timewindow_tests::{App, Ca, Project, Reply, Run, free_port};

use crate::rig::{Rig, SECRET};

const ROUTES: &str = "[routes]\n'/a' = '* * * * *'\n'/b' = '@hourly'";

fn probe(project: &Project) -> Run {
    project.command("dispatch check --probe --json")
}

/// Asserts the result of the only probe, and that the exit code follows it.
#[track_caller]
fn finds(run: Run, result: &str) -> Value {
    let output = run.output().exits((result != "ok").into());
    let document = output.json();
    assert_eq!(document["ok"], result == "ok");
    assert_eq!(document["probes"].as_array().unwrap().len(), 1, "{output}");
    assert_eq!(document["probes"][0]["result"], result, "{output}");
    document["probes"][0].clone()
}

#[test]
fn it_asks_once_for_the_root_with_the_files_headers_and_no_token_and_only_when_told_to() {
    let rig = Rig::new(
        "headers = { x-bypass = '${BYPASS}' }
         [routes]\n'/a' = '* * * * *'\n'/b' = { schedule = '@hourly', headers = { x-own = 'b' } }",
    );
    rig.project.run("dispatch check").exits(0);
    probe(&rig.project).output().exits(2).says("BYPASS");
    assert!(rig.called().is_empty());

    let found = finds(probe(&rig.project).env("BYPASS", "let-me-in"), "ok");
    assert_eq!(found["origin"], rig.app.url());
    let [call] = &rig.app.calls()[..] else {
        panic!("{:?}", rig.app.calls());
    };
    assert_eq!((&*call.path, call.header("x-bypass")), ("/", "let-me-in"));
    assert_eq!(call.header("x-own"), "");
    assert!(!format!("{call:?}").contains(SECRET) && call.header("authorization").is_empty());
    assert!(!rig.project.path(".timewindow").exists());
}

#[test]
fn a_root_that_is_a_route_is_only_connected_to() {
    for route in ["/", "/?job=sweep"] {
        let rig = Rig::new(&format!("{ROUTES}\n'{route}' = '@hourly'"));
        assert!(finds(probe(&rig.project), "ok")["status"].is_null());
        assert!(rig.called().is_empty());
    }
}

#[test]
fn it_names_the_step_at_which_connecting_fails() {
    let project = Project::new(&[("dispatch.toml", ROUTES)]);
    let at = |url: &str| probe(&project).env("CRON_BASE_URL", url);
    probe(&project).output().exits(2);
    finds(at("https://app.invalid").env("NO_PROXY", "*"), "dns");
    finds(
        at(&format!("http://127.0.0.1:{}", free_port())),
        "connection",
    );

    let (ca, other) = (Ca::for_loopback(), Ca::for_names(&["other.test"]));
    let [app, misnamed] = [&ca, &other].map(|ca| App::start_tls(ca, |_| Reply::ok("home")));
    finds(at(app.url()), "tls");
    finds(at(misnamed.url()).env("SSL_CERT_FILE", other.root()), "tls");
    finds(at(app.url()).env("SSL_CERT_FILE", ca.root()), "ok");
}

#[test]
fn only_an_answer_that_would_stop_every_route_fails() {
    let sso = "https://vercel.com/sso-api?url=x&nonce=y";
    let access = "https://team.cloudflareaccess.com/cdn-cgi/access/login/app.test";
    for (status, name, value, body, result) in [
        (308, "location", "https://www.app.test/", "", "redirected"),
        (307, "location", "/en", "", "ok"),
        (302, "location", "https://id.app.test/login", "", "ok"),
        (302, "location", sso, "", "protected"),
        (302, "location", access, "", "protected"),
        (401, "set-cookie", "_vercel_sso_nonce=y", "", "protected"),
        (401, "x-vercel-error", "UNAUTHORIZED", "", "protected"),
        (401, "server", "Vercel", "Protected deployment", "protected"),
        (429, "x-vercel-mitigated", "challenge", "", "protected"),
        (401, "server", "Vercel", "no token", "ok"),
        (200, "server", "Vercel", sso, "ok"),
        (404, "x-vercel-error", "NOT_FOUND", "", "ok"),
        (
            404,
            "x-vercel-error",
            "DEPLOYMENT_NOT_FOUND",
            "",
            "unavailable",
        ),
        (400, "server", "nginx", "", "unavailable"),
        (502, "server", "nginx", "", "unavailable"),
    ] {
        let answer = move |_: &_| Reply::status(status).header(name, value).body(body);
        let rig = Rig::answering(ROUTES, answer);
        assert_eq!(finds(probe(&rig.project), result)["status"], status);
        assert_eq!(rig.called().len(), 1 + usize::from(result == "redirected"));
    }
    let rig = Rig::answering(ROUTES, |_| Reply::hang_up());
    finds(probe(&rig.project), "unavailable");
}

#[test]
fn a_redirect_is_named_and_not_followed() {
    let elsewhere = App::ok();
    let target = format!("{}/", elsewhere.url());
    let rig = Rig::answering(ROUTES, move |_| {
        Reply::status(301).header("location", &target)
    });
    let output = rig.project.run("dispatch check --probe").exits(1);
    output.says(elsewhere.url());
    assert!(elsewhere.calls().is_empty());
}

#[test]
fn a_home_page_that_alone_has_moved_is_no_obstacle() {
    let rig = Rig::answering(ROUTES, |call| match &*call.path {
        "/" => Reply::status(301).header("location", "https://brochure.test/"),
        _ => Reply::status(404),
    });
    let found = finds(probe(&rig.project), "ok");
    assert!(!found.to_string().contains("brochure.test"));
}

#[test]
fn reaching_a_proxy_is_not_passed_off_as_reaching_the_origin() {
    let proxy = App::ok();
    let routes = "[routes]\nx = { schedule = '@hourly', url = 'http://nosuch.internal:81/x' }";
    let project = Project::new(&[("dispatch.toml", routes)]);
    let found = finds(probe(&project).env("HTTP_PROXY", proxy.url()), "ok");
    assert!(found["reason"].as_str().unwrap().contains("proxy"));
    assert!(proxy.calls().is_empty());
}

#[test]
fn ssl_cert_file_may_have_a_byte_order_mark_and_is_named_if_it_is_of_no_use() {
    let ca = Ca::for_loopback();
    let marked = format!("\u{feff}{}", std::fs::read_to_string(ca.root()).unwrap());
    let files = [
        ("dispatch.toml", ROUTES),
        ("marked.pem", &marked),
        ("empty.pem", ""),
    ];
    let rig = Rig::of(
        Project::new(&files),
        App::start_tls(&ca, |_| Reply::ok("home")),
    );
    let trusting = |file| probe(&rig.project).env("SSL_CERT_FILE", file);
    finds(trusting("marked.pem"), "ok");
    for file in ["missing.pem", "empty.pem"] {
        assert!(finds(trusting(file), "tls").to_string().contains(file));
    }
}

#[test]
fn each_other_origin_is_connected_to_once_and_sent_nothing() {
    let (hook, down) = (App::ok(), format!("http://127.0.0.1:{}", free_port()));
    let routes = format!(
        "[routes]
         one = {{ schedule = '@hourly', url = '{0}/one', auth = {{ bearer = '${{UNSET}}' }} }}
         two = {{ schedule = '@hourly', url = '{0}/two' }}
         off = {{ schedule = '@hourly', url = '{down}/off', enabled = false }}",
        hook.url()
    );
    let alone = Project::new(&[("dispatch.toml", &routes)]);
    assert_eq!(finds(probe(&alone), "ok")["origin"], hook.url());

    let routes = routes.replace("false", "true");
    let rig = Rig::new(&format!(
        "headers.x-bypass = 'b'\n{routes}\n'/a' = '@hourly'"
    ));
    let document = probe(&rig.project).output().exits(1).json();
    let probes = document["probes"].as_array().unwrap();
    let failed = probes.iter().filter(|probe| probe["result"] != "ok");
    assert_eq!(
        Vec::from_iter(failed.map(|probe| &probe["origin"])),
        [&down]
    );
    assert_eq!((probes.len(), rig.called()), (3, vec!["/".to_owned()]));
    assert!(hook.calls().is_empty());
}
