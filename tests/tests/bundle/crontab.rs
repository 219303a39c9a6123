//! `init --from-crontab`, and what the config that it writes then does.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;

use serde_json::json;
use timewindow_tests::{Project, binary, repository, require};

const IMPORT: &str = "bundle init --from-crontab crontab";

fn crontab(text: &str) -> Project {
    Project::new(&[("crontab", text)])
}

fn mode(project: &Project, file: &str) -> u32 {
    let file = project.path(file).metadata().unwrap();
    file.permissions().mode() & 0o777
}

/// `record.sh`, beside the fixtures, says how they were made.
#[test]
fn jobs_get_the_variables_folder_shell_and_input_that_debians_cron_gave_them() {
    if require("bash", "apt-get install bash").is_none() {
        return;
    }
    let project = Project::new(&[("home/x", ""), ("elsewhere/x", "")]);
    let folder = project.folder().canonicalize().unwrap();
    let fixture = |name| {
        let path = repository().join("crates/crontab/tests/debian").join(name);
        fs::read_to_string(path)
            .unwrap()
            .replace("/mnt", folder.to_str().unwrap())
    };
    let project = project
        .env("HOME", folder.join("home"))
        .env("SHELL", "/bin/false");
    project.write("crontab", fixture("jobs.crontab"));
    fs::create_dir(project.path("out")).unwrap();
    project.run(IMPORT).exits(0);
    project.run("bundle run --force").exits(0);

    let files = fs::read_dir(project.path("out")).unwrap();
    let mut names =
        Vec::from_iter(files.map(|file| file.unwrap().file_name().into_string().unwrap()));
    names.sort();
    let shown = |name| format!("{name}: [{}.]\n", project.read(&format!("out/{name}")));
    assert_eq!(
        String::from_iter(names.iter().map(shown)),
        fixture("jobs.observed")
    );
}

#[test]
fn a_line_that_is_left_out_exits_1_and_the_rest_is_usable() {
    let project = crontab("MAILTO=ops\n*/10 * * * * * poll\n@reboot warm\n0 2 * * * backup\n");
    let report = project.run(&format!("{IMPORT} --json")).exits(1).json();
    assert_eq!(report["ok"], false);
    let sections = json!([{ "name": "warm", "line": 3 }, { "name": "backup", "line": 4 }]);
    assert_eq!(report["sections"], sections);
    let remarks = report["remarks"].as_array().unwrap().iter();
    let remarks = Vec::from_iter(remarks.map(|remark| json!([remark["line"], remark["left_out"]])));
    assert_eq!(remarks, [json!([1, false]), json!([2, true])]);
    project.run("bundle check").exits(0);
}

#[test]
fn a_config_that_is_left_with_only_reboot_jobs_passes_check() {
    let project = crontab("@reboot warm\n61 * * * * never");
    project.run(IMPORT).exits(1);
    project.run("bundle check").exits(0);
}

#[test]
fn nothing_is_written_over_a_config_or_without_a_job() {
    for text in ["", "# nothing\nA=b\n", "61 * * * * job\n"] {
        let project = crontab(text);
        project.run(IMPORT).exits(2);
        assert!(!project.path("bundle.toml").exists());
    }
    let project = crontab("@daily job");
    for flags in [
        "--from-crontab missing",
        "--from-crontab /dev/zero",
        "--system",
    ] {
        project.run(&format!("bundle init {flags}")).exits(2);
    }
    project.write("bundle.toml", "mine");
    project.run(IMPORT).exits(2);
    assert_eq!(project.read("bundle.toml"), "mine");
}

#[test]
fn a_system_crontab_is_read_from_stdin() {
    let project = crontab("@daily root job");
    let run = project.command("bundle init --from-crontab - --system");
    let stdin = File::open(project.path("crontab")).unwrap();
    let output = run.into_command().stdin(stdin).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    assert!(project.read("bundle.toml").contains("\nuser = \"root\"\n"));
}

#[test]
fn a_job_has_one_attempt_no_timeout_and_needs_no_home() {
    let project = crontab("* * * * * echo in:$PWD:; false").env("HOME", "/nonexistent");
    project.run(IMPORT).exits(0);
    let check = project.run("bundle check --json").exits(0).json();
    assert!(check["bundles"][0]["sections"][0]["timeout_ms"].is_null());
    project.run("bundle run").exits(1).says("in:/:");
    // Only a firing whose attempts are used up is lost, and so can be retried.
    project.run("bundle retry").exits(1);
}

#[test]
fn a_missed_firing_is_made_up_for_once_however_late() {
    if !crate::life::has_faketime() {
        return;
    }
    let project = crontab("0 2 * * * true")
        .env("TZ", "UTC")
        .env("FAKETIME_DONT_FAKE_MONOTONIC", "1");
    project.run(IMPORT).exits(0);
    let ticks = [
        ("01 02:02", "skipped"),
        ("02 02:59", "ran"),
        ("03 04:00", "ran"),
        ("06 01:00", "ran"),
        ("06 01:01", "skipped"),
    ];
    for (at, status) in ticks {
        let run = project.faketime().arg(format!("2025-01-{at}"));
        let run = run.arg(binary("bundle")).args(["run", "--json"]);
        assert_eq!(
            run.output().exits(0).json()["sections"][0]["status"],
            status,
            "{at}"
        );
    }
}

#[test]
fn a_tz_that_the_schedules_do_not_follow_is_named() {
    for (tz, top, section, is_named) in [
        ("Asia/Tokyo", "", "schedule = '0 9 * * *'", true),
        ("JST-9", "", "schedule = '@daily'", true),
        ("Etc/UTC", "", "schedule = '0 9 * * *'", false),
        (
            "Asia/Tokyo",
            "timezone = 'UTC'",
            "schedule = '0 9 * * *'",
            false,
        ),
        (
            "Asia/Tokyo",
            "",
            "schedule = '0 9 * * *'\ntimezone = 'UTC'",
            false,
        ),
        (
            "Asia/Tokyo",
            "",
            "schedule = 'CRON_TZ=UTC 0 9 * * *'",
            false,
        ),
        ("Asia/Tokyo", "", "schedule = '@every 1h'", false),
        ("Asia/Tokyo", "", "interval = '1h'", false),
    ] {
        let config = format!("tick = '1m'\n{top}\n[sections.job]\ncommand = 'true'\n{section}");
        let project = crate::bundle(&config).env("TZ", tz);
        for line in ["bundle check", "bundle run --dry-run"] {
            let output = project.run(line).exits(0);
            assert_eq!(output.stderr.contains(tz), is_named, "{config}\n{output}");
        }
    }
}

#[test]
fn schedules_keep_the_zone_of_the_machine() {
    for (tz, zone) in [
        ("Asia/Tokyo", "Asia/Tokyo"),
        ("UTC", "UTC"),
        ("JST-9", "UTC"),
    ] {
        let project = crontab("0 9 * * * job").env("TZ", tz);
        assert_eq!(
            project.run(&format!("{IMPORT} --json")).exits(0).json()["timezone"],
            zone
        );
        let report = project.run("bundle check --json").exits(0).json();
        let next = report["bundles"][0]["sections"][0]["next"][0]
            .as_str()
            .unwrap();
        assert!(
            next.ends_with(if zone == "UTC" {
                "T09:00:00Z"
            } else {
                "T00:00:00Z"
            }),
            "{next}"
        );
    }
}

#[test]
fn a_secret_reaches_its_job_and_neither_the_output_nor_other_users() {
    let project = crontab(
        "DB_PASSWORD=hunter22\n@daily echo $DB_PASSWORD | tee got\n0 2 * * DB_TOKEN=hunter33 job",
    );
    let home = project.folder().to_owned();
    let project = project.env("HOME", home);
    project.run(IMPORT).exits(1).never_says("hunter");
    assert_eq!(mode(&project, "bundle.toml"), 0o600);
    project
        .run("bundle run --force")
        .exits(0)
        .never_says("hunter");
    assert_eq!(project.read("got"), "hunter22\n");
}

#[test]
fn a_config_is_private_if_its_crontab_was() {
    let project = crontab("@daily mysqldump -phunter");
    for (source, config) in [(0o644, mode(&project, "crontab")), (0o640, 0o600)] {
        fs::set_permissions(project.path("crontab"), Permissions::from_mode(source)).unwrap();
        project.run(&format!("{IMPORT} -c {source}.toml")).exits(0);
        assert_eq!(mode(&project, &format!("{source}.toml")), config);
    }
}
