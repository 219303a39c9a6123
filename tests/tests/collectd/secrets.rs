//! Masking takes secrets out, and leaves ordinary data and our own reports whole.

use serde_json::{Value, json};
use timewindow_tests::{App, Reply};

use crate::kit::*;

/// The data of a URL that answers `body`, with `more` keys in its table and these variables.
fn data(path: &str, more: &str, variables: &[(&str, &str)], body: &Value) -> Value {
    let body = body.to_string();
    let app = App::start(move |_| Reply::ok(body.clone()));
    let url = format!("url = '{}{path}'", app.url());
    let project = project(&["[sources.a]", &url, more]);
    let now = project.command("collectd now").envs(variables.to_vec());
    now.output().exits(0);
    show(&project, "a")["data"].take()
}

#[test]
fn a_header_is_a_secret_if_it_comes_from_a_variable_or_its_name_says_so() {
    for (header, stored) in [
        ("X-Env = '${APP_ENV}'", "***"),
        ("X-Api-Key = 'production'", "***"),
        ("X-Env = 'production'", "production"),
    ] {
        let (headers, variables) = (format!("headers.{header}"), [("APP_ENV", "production")]);
        assert_eq!(
            data("/", &headers, &variables, &json!(["production"])),
            json!([stored]),
            "{header}"
        );
    }
}

#[test]
fn a_parameter_is_not_a_secret_for_holding_some_letters_of_one() {
    let query = "/?author=alice&keyword=orders&assignee=carol&apiKey=delta&sig=echo&authCode=golf";
    let body = json!(["alice", "orders", "carol", "delta", "echo", "golf"]);
    assert_eq!(
        data(query, "", &[], &body),
        json!(["alice", "orders", "carol", "***", "***", "***"])
    );
}

#[test]
fn a_password_that_is_public_anyway_is_masked_only_inside_a_url() {
    for (user, password, stored) in [
        ("postgres", "postgres", "postgres"),
        ("monitor", "postgres", "postgres"),
        ("shop", "shop", "shop"),
        ("shop", "shops", "***"),
    ] {
        // It is never collected, but its password is registered.
        let url = format!("postgres://{user}:{password}@127.0.0.1/app");
        let project = project(&[
            "sources.db.postgres = '${URL}'",
            "sources.a.command = 'echo $WORD $URL'",
        ]);
        let project = project.env("URL", &url).env("WORD", password);
        project.run("collectd now a").exits(0);
        let data = show(&project, "a")["data"].take();
        let (word, url) = data.as_str().unwrap().split_once(' ').unwrap();
        assert_eq!(word, stored);
        assert!(url.contains("***") && !url.contains(&format!("{password}@")));
    }
}

#[test]
fn a_secret_that_our_own_reports_spell_by_chance_leaves_them_whole() {
    let year = jiff::Timestamp::now().strftime("%Y").to_string();
    for secret in ["source", "status", "demand", "pending", &year] {
        let project = project(&[NEVER, ONE]).env("PGPASSWORD", secret);
        let daemon = Daemon::start(&project);
        project.run("collectd status").exits(0);
        let now = project.run("collectd now --json").exits(0).json();
        let snapshot = &now["snapshots"][0];
        assert_eq!(snapshot["source"], "a", "{now}");
        assert_eq!(snapshot["status"], "ok", "{now}");
        time(&snapshot["started_at"]);
        daemon.stop();
    }
}

#[test]
fn a_pings_key_is_masked_and_its_slug_is_not() {
    let app = App::ok();
    for (key, slug) in [
        ("fqOOd6-F4MMNuCEnzTU01w", "nightly-database-backup"),
        ("a-key-of-only-plain-words", "nightly"),
    ] {
        let project = project(&[
            &format!("ping_url = '{}/{key}/{slug}'", app.url()),
            &format!("sources.a.command = 'echo {key} {slug}'"),
        ]);
        project.run("collectd now").exits(0);
        assert_eq!(show(&project, "a")["data"], format!("*** {slug}\n"));
    }
}

#[test]
fn credentials_are_masked_in_the_form_that_a_server_echoes() {
    let app = App::start(|call| {
        let echo = [call.header("authorization"), call.header("cookie")];
        Reply::ok(json!(echo).to_string())
    });
    let url = app.url().replace("://", "://me:p%40ssword1@");
    let project = project(&[
        &format!("sources.a.url = '{url}'"),
        "sources.a.headers.Cookie = 'session=k7Qx9w; csrf=Zt41mm'",
    ]);
    project.run("collectd now").exits(0);
    assert_eq!(
        show(&project, "a")["data"],
        json!(["Basic ***", "***; ***"])
    );
}
