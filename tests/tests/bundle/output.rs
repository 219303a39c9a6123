//! Relaying what children print.

use std::io;
use std::process::{Child, Stdio};
use std::time::Duration;

use serde_json::Value;
use timewindow_tests::{Project, binary, wait_until};

use crate::{bundle, is_alive, pid_in, tick};

fn job(top: &str, command: &str) -> Project {
    bundle(&format!(
        "{top}\n[sections.job]\ncommand = '''{command}'''\n"
    ))
}

fn piped(project: &Project, line: &str) -> Child {
    project
        .command(line)
        .into_command()
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap()
}

/// The most memory that a live process has held, in kibibytes.
fn peak_memory(pid: u32) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:"))
        .unwrap();
    line.trim().trim_end_matches(" kB").parse().unwrap()
}

#[test]
fn lines_arrive_live_under_their_sections_name_on_their_own_stream() {
    let project = job(
        "",
        "echo out; echo err >&2; until [ -e go ]; do sleep 0.01; done; printf unfinished",
    );
    let mut runner = project.command("bundle run").spawn();
    runner.wait_for("[job] out\n");
    project.write("go", "");
    let output = runner.wait().exits(0);
    assert!(
        output.stdout.contains("[job] out\n[job] unfinished\nran "),
        "{output}"
    );
    assert_eq!(output.stderr, "[job] err\n");
}

#[test]
fn a_slow_reader_holds_the_child_back_and_loses_nothing() {
    let project = job("", "echo $$ > pid; exec seq 300000");
    let mut runner = piped(&project, "bundle run");
    let child = pid_in(&project, "pid");
    let written = || std::fs::read_to_string(format!("/proc/{child}/io")).ok();
    wait_until("the child writes no more", || {
        let before = written();
        std::thread::sleep(Duration::from_millis(100));
        written() == before
    });
    assert!(is_alive(child));
    let text = io::read_to_string(runner.stdout.take().unwrap()).unwrap();
    assert!(runner.wait().unwrap().success());
    let numbers = text
        .lines()
        .filter_map(|line| line.strip_prefix("[job] ")?.parse::<u32>().ok());
    assert!(numbers.eq(1..=300_000));
}

#[test]
fn a_stalled_reader_extends_no_deadline_and_what_it_missed_is_counted() {
    let project = bundle(
        "budget = '3600ms'\nstore_timeout = '1s'\nkill_grace = '100ms'\nstate = 'none'
        [sections.job]\ncommand = 'yes'\ntimeout = '500ms'",
    );
    let mut runner = piped(&project, "bundle run --json");
    let report: Value = serde_json::from_reader(runner.stdout.take().unwrap()).unwrap();
    assert_eq!(runner.wait().unwrap().code(), Some(1));
    assert_eq!(report["sections"][0]["status"], "timed_out");
    assert!(
        (1..4 << 20).contains(&report["dropped_bytes"].as_u64().unwrap()),
        "{report}"
    );
}

#[test]
fn a_child_that_prints_without_pause_still_times_out() {
    let project = bundle("[sections.job]\ncommand = 'yes'\ntimeout = '300ms'");
    let output = project
        .command("bundle run")
        .into_command()
        .stdout(Stdio::null())
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("job: timed out"));
}

#[test]
fn one_endless_line_is_folded_in_bounded_memory() {
    const BYTES: u64 = 48 << 20;
    let wait = |file| format!("echo $$ > {file}; until [ -e {file}.go ]; do sleep 0.01; done");
    let project = job(
        "",
        &format!(
            "{}; head -c {BYTES} /dev/zero | tr '\\0' x; {}",
            wait("before"),
            wait("after")
        ),
    );
    let mut runner = piped(&project, "bundle run");
    let mut stdout = runner.stdout.take().unwrap();
    let reader = std::thread::spawn(move || io::copy(&mut stdout, &mut io::sink()).unwrap());
    let [before, after] = ["before", "after"].map(|file| {
        pid_in(&project, file);
        let peak = peak_memory(runner.id());
        project.write(&format!("{file}.go"), "");
        peak
    });
    assert!(runner.wait().unwrap().success());
    assert!(after - before < 8 << 10, "from {before} to {after} KiB");
    assert!((BYTES..BYTES + 10_000).contains(&reader.join().unwrap()));
}

#[test]
fn the_work_is_done_and_recorded_when_stdout_is_closed() {
    let project =
        bundle("[sections.job]\ncommand = 'seq 100000 && echo run >> log'\ninterval = '1h'");
    let mut runner = piped(&project, "bundle run");
    drop((runner.stdout.take(), runner.stderr.take()));
    assert!(runner.wait().unwrap().success());
    let closed = ["-c", "exec \"$0\" run --force >&- 2>&-"];
    project
        .program("sh")
        .args(closed)
        .arg(binary("bundle"))
        .output()
        .exits(0);
    tick(&project, "", 0, "ok job:skipped");
    assert_eq!(project.read("log"), "run\nrun\n");
}

#[test]
fn output_stays_text_whatever_its_bytes() {
    let project = job(
        "",
        r"printf 'caf\351 \0 é\r\n\033[2J\b::error::x ##[group]y\n'",
    );
    let output = project
        .command("bundle run")
        .into_command()
        .output()
        .unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(
        text.contains(
            "[job] caf\u{fffd} \\u{0} é\n[job] \\u{1b}[2J\\u{8}::error::x ##\\[group]y\n"
        ),
        "{text}"
    );
}

#[test]
fn a_secret_is_masked_across_writes_and_folds_and_when_cut_short() {
    let project = bundle(
        r#"[sections.job]
        required_env = ['API_TOKEN', 'REGION']
        env = { DATABASE_URL = 'postgres://app:opensesame@db/app' }
        command = '''echo $REGION $DATABASE_URL; printf hunter2; sleep 0.05; echo hunter2
            head -c 65530 /dev/zero | tr '\0' .; echo $API_TOKEN; printf 'at hunter2h'; kill -9 $$'''"#,
    );
    let project = project
        .env("API_TOKEN", "hunter2hunter2")
        .env("REGION", "eu-central-1");
    let output = project
        .run("bundle run")
        .exits(1)
        .never_says("hunter")
        .never_says("ter2");
    output
        .says("eu-central-1 postgres://app:***@db/app\n[job] ***\n")
        .says("[job] at ***\n");
}

#[test]
fn colour_is_kept_only_where_we_colour_and_a_redrawn_line_is_its_last_state() {
    let project = job(
        "",
        r"printf '\033[32mok\033[0m\n10%%\r50%%\r\033[Kdone\r\nhunter\033[1m2hunter2\n'",
    )
    .env("PGPASSWORD", "hunter2hunter2");
    project
        .run("bundle run")
        .exits(0)
        .says("[job] ok\n[job] done\n[job] ***\n");
    let json = project.run("bundle run --log-format json").exits(0);
    json.says(r#""ok""#).says(r#""done""#).never_says("hunter");
    let coloured = project
        .env("CLICOLOR_FORCE", "1")
        .run("bundle run")
        .exits(0);
    coloured
        .says("\x1b[32mok\x1b[0m")
        .says("***\n")
        .never_says("hunter")
        .never_says("50%");
}

#[test]
fn json_logs_carry_each_line_with_its_section_and_stream() {
    let output = job("", r#"echo 'say "hi"' >&2"#)
        .run("bundle run --log-format json")
        .exits(0);
    let events = output
        .stdout
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap()["event"].take());
    assert_eq!(
        Value::from_iter(events),
        serde_json::json!(["start", "ran", null])
    );
    let line: Value = serde_json::from_str(&output.stderr).unwrap();
    assert_eq!(
        [&line["message"], &line["section"], &line["stream"]],
        ["say \"hi\"", "job", "stderr"]
    );
}

#[test]
fn a_reader_that_stalls_does_not_keep_the_lease() {
    let project = bundle("[sections.job]\ncommand = 'seq 30000; echo $$ > pid'\ninterval = '1h'");
    let mut stalled = piped(&project, "bundle run");
    pid_in(&project, "pid");
    wait_until("another tick gets in", || {
        project.run("bundle run").stdout.contains("skipped:1")
    });
    let text = io::read_to_string(stalled.stdout.take().unwrap()).unwrap();
    assert!(stalled.wait().unwrap().success() && text.contains("[job] 30000\n"));
}
