//! A `bundle watch` whose work is held up.

use timewindow_tests::{Project, Run, binary, wait_until};

use crate::life::has_faketime;
use crate::watch::{is_red, lines};
use crate::{bundle, held, pid_in, summary};

/// `bundle` with `words`, under a clock that [`shift`] moves.
fn shifted(project: &Project, words: &str) -> Run {
    let run = project.faketime();
    let run = run.args(["-f", "+0", "env", "-u", "FAKETIME"]);
    let run = run.env("FAKETIME_TIMESTAMP_FILE", project.path("shift"));
    let run = run.env("FAKETIME_NO_CACHE", "1");
    run.arg(binary("bundle")).args(words.split(' '))
}

fn shift(project: &Project, to: &str) {
    project.write("next", to);
    std::fs::rename(project.path("next"), project.path("shift")).unwrap();
}

#[test]
fn a_log_reader_that_holds_up_a_section_turns_it_red() {
    let project = bundle(
        "tick = '10ms'\nkill_grace = '100ms'\nstore_timeout = '1s'\nmetrics_file = 'metrics'
        [sections.a]\ncommand = 'printf %50000s x'\ntimeout = '2s'",
    );
    let (unread, log) = std::io::pipe().unwrap();
    let mut watch = project.command("bundle watch").into_command();
    let mut watch = watch
        .stdout(log.try_clone().unwrap())
        .stderr(log)
        .spawn()
        .unwrap();
    wait_until("it is red", || is_red(&project));
    watch.kill().unwrap();
    watch.wait().unwrap();
    drop(unread);
}

#[test]
fn a_run_with_no_timeout_turns_it_red_after_a_day_and_ticks_stop_trusting_its_drain() {
    if !has_faketime() {
        return;
    }
    let project = bundle(&format!(
        "tick = '200ms'\nstore_timeout = '1h'\nmetrics_file = 'metrics'
        [sections.a]\n{}\ntimeout = 'none'",
        held("a")
    ));
    let shifted = |words: &str| shifted(&project, words);
    let shift = |to| shift(&project, to);
    shift("+0");
    let watch = shifted("watch --for 0s").spawn();
    pid_in(&project, "a.started");
    shift("+23h");
    wait_until("it is trusted", || {
        summary(&shifted("run --json").output()) == "locked"
    });
    // A tick that came before the watch's next sign of life has written red metrics.
    std::fs::remove_file(project.path("metrics")).unwrap();
    lines(&project, "metrics", 1);
    assert!(!is_red(&project));
    shift("+27h");
    wait_until("it is red", || is_red(&project));
    shifted("run").output().exits(1);
    project.write("a.go", "");
    watch.wait();
}

#[test]
fn a_section_that_waits_a_day_for_its_turn_is_red_everywhere() {
    if !has_faketime() {
        return;
    }
    for (top, keys) in [
        ("", "depends_on = 'server'\ninterval = '1h'"),
        ("", "after = 'server'\nschedule = '@reboot'"),
        ("parallel = 1", "schedule = '@every 100ms'"),
        ("parallel = 1", ""),
    ] {
        let project = bundle(&format!(
            "{top}\ntick = '200ms'\nstore_timeout = '1h'\nmetrics_file = 'metrics'\nnotify.command = 'cat >> alerts'
            [sections.server]\n{}\nschedule = '@reboot'\ntimeout = 'none'
            [sections.job]\ncommand = 'true'\n{keys}",
            held("server")
        ));
        shift(&project, "+0");
        let watch = shifted(&project, "watch --for 0s").spawn();
        pid_in(&project, "server.started");
        lines(&project, "metrics", 1);
        assert!(!is_red(&project));
        shift(&project, "+25h");
        wait_until("it is red", || is_red(&project));
        wait_until("it alerts", || project.read("alerts").contains("stalled"));
        let status = shifted(&project, "status --json").output().exits(1);
        assert_eq!(status.json()["sections"][1]["state"], "overdue");
        project.write("server.go", "");
        watch.wait();
    }
}
