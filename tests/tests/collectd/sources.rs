//! Commands and URLs.

use std::time::Duration;

use serde_json::json;
use timewindow_tests::{App, Ca, Reply, wait_until};

use crate::kit::*;

#[test]
fn each_way_that_a_command_ends_is_its_own_snapshot() {
    let project = project(&[
        "[sources]",
        r#"json.command = ['printf', '{\n "n": 12345678901234567890 }']"#,
        "here.command = 'ls collectd.toml; echo noise >&2'",
        "code.command = 'echo half; echo why >&2; exit 3'",
        "signal.command = 'kill -KILL $$'",
        "absent.command = ['./no-such-program']",
        "slow = { command = 'echo half; sleep 1000', timeout = '100ms' }",
        "fits = { command = 'head -c 1000 /dev/zero | tr \"\\0\" x', max_output = '1kB' }",
        "over = { command = 'head -c 1001 /dev/zero', max_output = '1kB' }",
        "endless = { command = 'yes', max_output = '1MB' }",
    ]);
    std::fs::create_dir(project.path("elsewhere")).unwrap();
    let mut now = project
        .command("collectd now -c ../collectd.toml")
        .into_command();
    assert_eq!(
        now.current_dir(project.path("elsewhere"))
            .output()
            .unwrap()
            .status
            .code(),
        Some(1)
    );
    for (source, status, error, data) in [
        (
            "json",
            "ok",
            "",
            json!({ "n": 12_345_678_901_234_567_890_u64 }),
        ),
        ("here", "ok", "", json!("collectd.toml\n")),
        ("code", "failed", "exited with 3: why", json!("half\n")),
        ("signal", "failed", "died of signal 9", json!(null)),
        (
            "absent",
            "failed",
            "cannot start `./no-such-program`",
            json!(null),
        ),
        ("slow", "timed_out", "timed out after 100ms", json!(null)),
        ("fits", "ok", "", json!("x".repeat(1000))),
        ("over", "failed", "over `max_output`", json!(null)),
        ("endless", "failed", "over `max_output`", json!(null)),
    ] {
        let snapshot = show(&project, source);
        assert_eq!(
            (&snapshot["status"], &snapshot["data"]),
            (&json!(status), &data),
            "{snapshot}"
        );
        assert!(
            snapshot["error"]
                .as_str()
                .unwrap_or_default()
                .contains(error),
            "{snapshot}"
        );
    }
}

#[test]
fn a_hung_script_ends_with_its_whole_group_and_the_next_slot_runs() {
    let script = "test -e pid && exit; trap \"\" TERM; sleep 10000 & echo $! > pid; wait";
    let project = project(&[
        "schedule = '@every 300ms'",
        "timeout = '1s'",
        "kill_grace = '100ms'",
        &format!("sources.a.command = '{script}'"),
    ]);
    let daemon = Daemon::start(&project);
    daemon.until_said("status=ok", 1);
    let stat = format!("/proc/{}/stat", project.read("pid").trim());
    wait_until("the grandchild is dead", || {
        std::fs::read_to_string(&stat).map_or(true, |stat| stat.contains(") Z "))
    });
    daemon
        .stop()
        .says("status=timed_out")
        .says("status=skipped");
}

#[test]
fn each_way_that_a_url_answers_is_its_own_snapshot() {
    let ca = Ca::for_loopback();
    let app = App::start_tls(&ca, |call| match call.path.as_str() {
        "/json" => Reply::ok(format!("{{\"team\": \"{}\"}}", call.header("x-team"))),
        "/error" => Reply::status(500).body("it broke"),
        "/moved" => Reply::status(302).header("location", "/login?nonce=abcdef"),
        "/granted" => Reply::status(302).header("location", "/back#nonce=abcdef"),
        "/hung" => Reply::hang(),
        "/drip" => Reply::status(200).endless("x", Duration::from_millis(20)),
        _ => Reply::status(200).endless(vec![b'x'; 4096], Duration::ZERO),
    });
    let cases = [
        ("json", "", "ok", "", json!({ "team": "db" })),
        (
            "error",
            "",
            "failed",
            "500 Internal Server Error: it broke",
            json!("it broke"),
        ),
        ("moved", "", "failed", "it points to /login", json!(null)),
        ("granted", "", "failed", "it points to /back", json!(null)),
        (
            "hung",
            ", timeout = '2s'",
            "timed_out",
            "after 2s",
            json!(null),
        ),
        (
            "drip",
            ", timeout = '2s'",
            "timed_out",
            "after 2s",
            json!(null),
        ),
        (
            "huge",
            ", max_output = '10kB'",
            "failed",
            "over `max_output`",
            json!(null),
        ),
    ];
    let sources = cases.each_ref().map(|(name, more, ..)| {
        format!(
            "sources.{name} = {{ url = '${{APP}}/{name}', headers = {{ X-Team = 'db' }}{more} }}"
        )
    });
    let project = project(&[&sources.join("\n")]).env("APP", app.url());
    project
        .run("collectd now json")
        .exits(1)
        .says("certificate");

    let project = project.env("SSL_CERT_FILE", ca.root());
    project
        .run("collectd now json error moved granted huge")
        .exits(1)
        .never_says("nonce");
    project.run("collectd now hung drip").exits(1);
    for (source, _, status, error, data) in cases {
        let snapshot = show(&project, source);
        assert_eq!(
            (&snapshot["status"], &snapshot["data"]),
            (&json!(status), &data),
            "{snapshot}"
        );
        assert!(
            snapshot["error"]
                .as_str()
                .unwrap_or_default()
                .contains(error),
            "{snapshot}"
        );
    }
    assert!(
        app.calls()
            .iter()
            .all(|call| !call.path.starts_with("/login"))
    );
}

#[test]
fn secrets_reach_no_log_snapshot_or_file() {
    let secret = "s3cr3t-of-the-header";
    let app = App::start(|call| {
        Reply::status(403).body(format!(
            "{}{}",
            "x".repeat(485),
            call.header("authorization")
        ))
    });
    let project = project(&[
        NEVER,
        "metrics_file = 'metrics.prom'",
        &format!(
            "sources.web = {{ url = '{}', headers = {{ Authorization = 'Bearer ${{KEY}}' }} }}",
            app.url()
        ),
        "sources.env.command = 'env; echo $KEY >&2; exit 1'",
    ]);
    let project = project.env("KEY", secret).env("COLLECTD_TOKEN", TOKEN);
    let alone = project.run("collectd now env").exits(1);
    let daemon = Daemon::start(&project);
    let outputs = [
        alone,
        project.run("collectd now --json").exits(1),
        project.run("collectd status"),
        daemon.stop(),
    ];
    assert_eq!(
        app.calls()[0].header("authorization"),
        format!("Bearer {secret}")
    );

    let exported = project
        .run("collectd export")
        .says("KEY=***")
        .never_says("COLLECTD_TOKEN");
    for output in outputs.into_iter().chain([exported]) {
        output.never_says("s3cr").never_says(TOKEN);
    }
    for file in std::fs::read_dir(project.path(".timewindow")).unwrap() {
        let text = project.read(file.unwrap().path().to_str().unwrap());
        assert!(!text.contains("s3cr") && !text.contains(TOKEN));
    }
}

#[test]
fn a_body_is_decompressed_and_decoded_within_max_output() {
    // A hundred `é` in windows-1252.
    const GZIP: &[u8] =
        b"\x1f\x8b\x08\0\0\0\0\0\x02\x03\x7b\xf9\x92\xf6\0\0\xea\xd1\x8a\x3c\x64\0\0\0";
    let app = App::start(|_| {
        let reply = Reply::ok(GZIP).header("content-encoding", "gzip");
        reply.header("content-type", "text/plain; charset=windows-1252")
    });
    for (limit, code, data) in [
        (200, 0, json!("é".repeat(100))),
        (199, 1, json!(null)),
        (99, 1, json!(null)),
    ] {
        let source = format!(
            "sources.a = {{ url = '{}', max_output = '{limit}B' }}",
            app.url()
        );
        let project = project(&[&source]);
        project.run("collectd now").exits(code);
        assert_eq!(show(&project, "a")["data"], data);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn many_large_outputs_at_once_are_all_stored_in_bounded_memory() {
    const BYTES: usize = 3_000_000;
    const EACH: usize = 40;
    let app = App::start(|_| Reply::ok("x".repeat(BYTES)));
    // No command ends before every one of them has put out all that it has.
    let command = format!(
        "yes | tr -dc y | head -c {BYTES}; echo >> full; until [ $(wc -l < full) = {EACH} ]; do sleep 0.1; done"
    );
    let sources = (0..EACH).map(|n| {
        format!(
            "sources.c{n}.command = '{command}'\nsources.u{n}.url = '{}'\n",
            app.url()
        )
    });
    let project = project(&[NEVER, &String::from_iter(sources)]);
    let daemon = Daemon::start(&project);
    project.run("collectd now").exits(0);

    let status = std::fs::read_to_string(format!("/proc/{}/status", daemon.process.id())).unwrap();
    let mut words = status
        .split_whitespace()
        .skip_while(|word| *word != "VmHWM:");
    let peak = words.nth(1).unwrap().parse::<usize>().unwrap() << 10;
    assert!(peak < EACH * BYTES * 3 / 2, "{peak}");
    let whole = "SELECT count(*) FROM snapshots WHERE size = ? + 2";
    assert_eq!(
        database(&project).query_one(whole, [BYTES], |row| row.get(0)),
        Ok(2 * EACH)
    );
    assert_eq!(show(&project, "c39")["data"], "y".repeat(BYTES));
}

#[test]
fn a_body_that_stays_compressed_fails() {
    for (coding, code) in [("x-gzip", 1), ("BR", 1), ("identity", 0), ("UTF-8", 0)] {
        let app = App::start(move |_| Reply::ok("body").header("content-encoding", coding));
        let source = format!("sources.a.url = '{}'", app.url());
        project(&[&source]).run("collectd now").exits(code);
    }
}
