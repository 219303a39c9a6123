//! What is masked in output, what is left alone, and where secrets are sent.

use serde_json::Value;
use timewindow_tests::{App, Project, Reply};

fn section(top: &str, keys: &str) -> Project {
    Project::new(&[("bundle.toml", &format!("{top}\n[sections.job]\n{keys}"))])
}

#[test]
fn a_job_cannot_print_the_secrets_that_it_inherits() {
    let project = section(
        "secrets = ['LICENCE', 'PIN']",
        r#"env = { PIN = 'hush', OWN_TOKEN_FILE = 'own' }
        command = 'env; cat "$DB_PASSWORD_FILE" own; echo "$TLS_KEY" | while read -r line; do echo "<$line>"; done'"#,
    );
    project.write("password", "hush-in-a-file\n");
    project.write("own", "hush-in-its-own-file\n");
    let project = project
        .env("STRIPE_SECRET_KEY", "sk_live_hush1")
        .env("SENTRY_DSN", "https://hush2@sentry.example/1")
        .env("SLACK_WEBHOOK_URL", "https://hooks.example/T0/hush3")
        .env("DATABASE_URL", "postgres://app:hush4@db/app")
        .env("LICENCE", "hush5")
        .env(
            "TLS_KEY",
            "-----BEGIN KEY-----\r\nAAAAhush6AAAA\r\nhush7A==\r\n-----END KEY-----",
        )
        .env("DB_PASSWORD_FILE", "password");
    for flags in ["", "--log-format json"] {
        let output = project
            .run(&format!("bundle run --state none {flags}"))
            .exits(0);
        output
            .says("postgres://app:***@db/app")
            .says("DB_PASSWORD_FILE=password")
            .never_says("hush");
    }
}

#[test]
fn settings_that_only_sound_like_secrets_are_printed() {
    let project = section(
        "",
        "env = { SORT_KEY = 'created_at' }\ncommand = 'echo $SORT_KEY $NEXTAUTH_URL $MAX_TOKENS $PWD'",
    );
    let folder = project.folder().to_owned();
    let project = project
        .env("NEXTAUTH_URL", "https://app.example")
        .env("MAX_TOKENS", "4096")
        .env("PWD", folder);
    project
        .run("bundle run")
        .exits(0)
        .says("created_at https://app.example 4096 /")
        .never_says("***");
}

#[test]
fn a_secret_typed_in_the_wrong_place_is_not_quoted() {
    for tool in ["dispatch", "collectd", "bundle"] {
        for line in [
            "sk_live_hush42 = true",
            "hush+Zm9vYmFy==",
            "on_state_error = 'ghp_hush4Zq81Xw47'",
            "on_state_error = 'redis://:hush@cache'",
            "secrets = ['TOKEN=hush']",
            "headers = { 'Authorization: Bearer hush' = '' }",
        ] {
            let project = Project::new(&[("c.toml", line)]);
            for flags in ["", "--json"] {
                project
                    .run(&format!("{tool} check -c c.toml {flags}"))
                    .exits(2)
                    .never_says("hush");
            }
        }
    }
}

#[test]
fn debug_logs_are_masked_and_keep_their_format() {
    let app = App::ok();
    let config = format!("sources.a.url = '{}/?token=hush-hush'", app.url());
    // The HTTP library logs the address that it connects to.
    let project = Project::new(&[("collectd.toml", &config)]).env("SOME_TOKEN", "127.0.0.1");
    let log = |flags: &str, rust_log: &str| {
        let run = project.command(&format!("collectd now --log-format json {flags}"));
        let output = run.env("RUST_LOG", rust_log).output().exits(0);
        let log = output.never_says("hush").never_says("127.0.0.1").stderr;
        for line in log.lines() {
            assert!(serde_json::from_str::<Value>(line).unwrap()["level"].is_string());
        }
        (log.contains(r#""level":"debug""#), log.contains("***"))
    };
    assert_eq!(log("", ""), (false, false));
    assert_eq!(log("-v", ""), (true, false));
    assert_eq!(log("-vv", ""), (true, true));
    assert_eq!(log("", "trace"), (true, true));
}

#[test]
fn no_secret_follows_a_redirect_to_another_origin() {
    let elsewhere = App::ok();
    let target = elsewhere.url().to_owned();
    let app = App::start(move |_| Reply::status(307).header("location", &target));
    let (url, headers) = (app.url(), "headers.X-Api-Key = '${CRON_SECRET}'");
    let ping = format!("ping_url = '{url}/ping'");
    let project = Project::new(&[
        (
            "collectd.toml",
            &format!("{ping}\n[sources.a]\nurl = '{url}'\n{headers}"),
        ),
        (
            "dispatch.toml",
            &format!("{ping}\nbase_url = '{url}'\n{headers}\nroutes.'/a' = '* * * * *'"),
        ),
    ]);
    let project = project.env("CRON_SECRET", "hush-hush");
    for command in ["collectd now", "dispatch"] {
        project.run(command).exits(1);
        assert!(
            app.take_calls()
                .iter()
                .any(|call| call.header("x-api-key") == "hush-hush")
        );
    }
    assert!(elsewhere.calls().is_empty());
}

#[test]
fn the_secrets_of_a_url_in_a_command_are_masked() {
    let project = section(
        "",
        r#"command = "echo postgres://app:hush1@db/x 'https://h/p?token=hush2'; echo https://h?key=hush3; false""#,
    );
    project
        .run("bundle run")
        .exits(1)
        .says("app:***@db")
        .never_says("hush");
    project.run("bundle logs job").exits(0).never_says("hush");
}
