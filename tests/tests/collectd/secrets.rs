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
fn a_header_is_a_secret_if_its_name_or_its_variable_says_so() {
    for (header, stored) in [
        ("X-Env = '${STAGE}'", "production"),
        ("X-Env = 'production'", "production"),
        ("X-Env = '${APP_TOKEN}'", "***"),
        ("X-Api-Key = '${STAGE}'", "***"),
        ("X-Api-Key = 'production'", "***"),
    ] {
        let variables = [("STAGE", "production"), ("APP_TOKEN", "production")];
        assert_eq!(
            data(
                "/",
                &format!("headers.{header}"),
                &variables,
                &json!(["production"])
            ),
            json!([stored]),
            "{header}"
        );
    }
}

#[test]
fn a_parameter_is_masked_from_eight_bytes_if_its_name_sounds_secret() {
    let query =
        "/?author=alexandra&sort_key=created_at&apiKey=12345678&sig=7654321&authCode=golf-hotel";
    let body = json!([
        "alexandra",
        "created_at",
        "12345678",
        "7654321",
        "golf-hotel"
    ]);
    assert_eq!(
        data(query, "", &[], &body),
        json!(["alexandra", "created_at", "***", "7654321", "***"])
    );
}

#[test]
fn another_sources_password_stays_in_the_data_and_is_shown_as_stored() {
    for password in ["1234", "warehouse"] {
        let printed = json!({ "n": 9_123_400, "s": "1234 warehouse" });
        let project = project(&[
            "sources.db.postgres = '${URL}'",
            &format!(r#"sources.a.command = ['echo', '{printed}']"#),
        ]);
        let project = project.env("URL", format!("postgres://shop:{password}@127.0.0.1/app"));
        project.run("collectd now a").exits(0);
        let snapshot = show(&project, "a");
        assert_eq!(
            (&snapshot["data"], &snapshot["warning"]),
            (&printed, &Value::Null)
        );
        for reading in ["show a", "show a --log-format json", "export"] {
            let output = project.run(&format!("collectd {reading}")).exits(0);
            output.says("9123400").says("1234 warehouse");
        }
    }
}

#[test]
fn a_command_owns_the_secrets_that_it_names_and_the_long_ones_that_it_inherits() {
    let project = project(&[
        "secrets = ['PLAIN']",
        "sources.names.command = 'echo $A_TOKEN $PLAIN $SORT_KEY; cat $DB_PASSWORD_FILE'",
        "sources.script.command = 'sh script.sh'",
    ]);
    project.write("script.sh", "echo $A_TOKEN $B_TOKEN");
    project.write("password", "from-a-file\n");
    let project = project
        .env("A_TOKEN", "fifteen-letters")
        .env("B_TOKEN", "sixteen--letters")
        .env("PLAIN", "declared")
        .env("SORT_KEY", "created_at")
        .env("DB_PASSWORD_FILE", "password");
    project.run("collectd now").exits(0);
    assert_eq!(show(&project, "names")["data"], "*** *** created_at\n***\n");
    assert_eq!(show(&project, "script")["data"], "fifteen-letters ***\n");
}

#[test]
fn masking_is_a_warning_on_the_snapshot_and_not_an_unclaimed_slot() {
    let project = project(&[
        "schedule = '@every 200ms'",
        "sources.a.command = 'cat .timewindow/*token'",
    ]);
    let daemon = Daemon::start(&project);
    let source = || project.run("collectd status --json").json()["sources"][0].take();
    timewindow_tests::wait_until("a slot is collected", || source()["warning"].is_string());
    assert_eq!(source()["counts"]["unclaimed"], 0);
    daemon.stop();
    let snapshot = project.run("collectd show a --last-good --json").json();
    assert_eq!(snapshot["data"], "***");
    assert!(snapshot["warning"].is_string());
}

#[test]
fn a_password_that_is_public_anyway_is_masked_only_inside_a_url() {
    for (user, password, stored) in [
        ("postgres", "postgres", "postgres"),
        ("monitor", "postgres", "postgres"),
        ("warehouse", "warehouse", "warehouse"),
        ("warehouse", "warehouses", "***"),
    ] {
        let url = format!("postgres://{user}:{password}@127.0.0.1/app");
        let project = project(&["sources.a.command = 'echo $WORD $URL'"]);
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
            &format!("sources.a.command = 'echo {key} {slug} >&2; false'"),
        ]);
        project
            .run("collectd now")
            .exits(1)
            .says(&format!("*** {slug}"));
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
