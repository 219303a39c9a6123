//! Importing, judged by the config that comes out. `bundle`'s own tests run such configs.

use std::collections::BTreeSet;

use jiff::ToSpan;
use jiff::civil::date;
use proptest::prelude::*;
use timewindow::{Schedule, Zone};
use timewindow_crontab::{Format, Import, MAX_BYTES, TooLarge, import};
use toml::{Table, Value};

#[track_caller]
fn imported(crontab: impl AsRef<[u8]>, format: Format) -> (Import, Value) {
    let import = import(crontab.as_ref(), format, &Zone::utc()).expect("it is small");
    let config: Table = import.config.parse().expect(&import.config);
    (import, config.into())
}

/// The value of `key` in each section, as text.
fn each(config: &Value, key: &str) -> Vec<String> {
    let sections = config.get("sections").and_then(Value::as_table);
    let values = sections.into_iter().flatten().map(|(_, section)| {
        let value = key
            .split('.')
            .try_fold(section, |value, key| value.get(key));
        value.and_then(Value::as_str).unwrap_or("-").to_owned()
    });
    values.collect()
}

fn remarks(import: &Import) -> Vec<(usize, bool)> {
    Vec::from_iter(import.remarks.iter().map(|it| (it.line, it.left_out)))
}

/// `debian/record.sh` says how the days were observed.
#[test]
fn jobs_fire_on_the_days_on_which_debians_cron_fired_them_or_get_a_remark() {
    let mut differing = Vec::new();
    for line in include_str!("debian/days.observed").lines() {
        let (observed, fields) = line.split_once(' ').unwrap();
        let (import, config) = imported(format!("0 12 {fields} job"), Format::User);
        let ours = each(&config, "schedule").pop().map(|schedule| {
            let schedule: Schedule = schedule.parse().unwrap();
            let noons = date(2027, 1, 1).at(12, 0, 0, 0).series(1.day()).take(90);
            let fires = noons.map(|noon| schedule.fires_at(noon.in_tz("UTC").unwrap().timestamp()));
            String::from_iter(fires.map(|fires| if fires { 'x' } else { '.' }))
        });
        if ours.as_deref() != Some(observed) || !import.remarks.is_empty() {
            differing.push((fields, remarks(&import)));
        }
    }
    let remarked = vec![(1, false)];
    assert_eq!(
        differing,
        [("* * fri,sat-sun", remarked.clone()), ("* * 2#1", remarked)]
    );
}

#[test]
fn nicknames_and_what_other_crons_add_are_taken() {
    let schedules = [
        "@reboot",
        "@daily",
        "@annually",
        "@HOURLY",
        "@every 90s",
        "5/15 * * * *",
        "0 0 L * ?",
    ];
    let crontab = schedules
        .map(|schedule| format!("{schedule}\t7z a\n"))
        .concat();
    let (import, config) = imported(crontab, Format::User);
    assert_eq!(each(&config, "schedule"), schedules);
    assert_eq!(each(&config, "command"), ["7z a"; 7]);
    assert_eq!(remarks(&import), []);
}

#[test]
fn a_line_that_cannot_be_used_is_left_out_and_kept_as_a_comment() {
    for line in [
        "61 * * * * job",
        "0 22-2 * * * job",
        "0 0 31 2 * job",
        "0 2 * * /bin/job now",
        "0 2 * * *",
        "0 2 * * * %input",
        "*/10 * * * * * job",
        "0 30 9 * * 1-5 job",
        "0 30 9 ? * MON-FRI job",
        "0 2 1 1 * 2030 job",
        "0 0 2 1 1 * 2030 job",
        "@fortnightly job",
        "0 2 * * * -n job",
        "0 2 * * * root job",
        "export NAME=value",
        "NAME=\"value\" # comment",
        "NAME='value",
    ] {
        let (import, config) = imported(format!("@daily a\n{line}\n@daily b"), Format::User);
        assert_eq!(remarks(&import), [(2, true)], "{line}");
        assert_eq!(each(&config, "command"), ["a", "b"], "{line}");
        assert!(import.config.contains(&format!("\n# {line}\n")), "{line}");
    }
}

#[test]
fn what_carries_over_only_in_part_gets_a_remark() {
    for (line, remarked) in [
        ("MAILTO=ops", true),
        ("MAILTO=\"\"", false),
        ("RANDOM_DELAY=30", true),
        ("LOGNAME=x", true),
        ("TZ=Asia/Tokyo", true),
        ("TZ=Etc/UTC", false),
        ("HOME=relative", true),
        ("HOME=/srv", false),
        ("PATH=/opt:$PATH", true),
        ("PATH=/opt:/bin", false),
        ("A=b # c", true),
        ("A='b # c'", false),
        ("A='b '", true),
        ("A=", false),
        ("DB_PASSWORD=hunter22", true),
        ("DB=postgres://app:hunter22@db/app", true),
        ("DB=postgres://app@db/app", false),
        ("@daily date +%F", true),
        ("@daily date +\\%F", false),
        ("@daily job &>log", true),
        ("@daily job '&>'", false),
    ] {
        let (import, _) = imported(format!("{line}\n@daily job"), Format::User);
        let expected = Vec::from_iter(remarked.then_some((1, false)));
        assert_eq!(remarks(&import), expected, "{line}");
    }
    let (import, _) = imported("@daily job\nTOO=late", Format::User);
    assert_eq!(remarks(&import), [(2, false)]);
}

#[test]
fn a_zone_holds_for_the_jobs_below_it_and_an_unknown_one_is_never_utc() {
    let crontab = "@daily a\nCRON_TZ=asia/tokyo\n@daily b\nCRON_TZ=Mars/Olympus\n@daily c\nCRON_TZ=\n@daily d\nCRON_TZ=UTC\n@daily e";
    let berlin = Zone::named("Europe/Berlin").unwrap();
    let import = import(crontab.as_bytes(), Format::User, &berlin).unwrap();
    let config = Value::Table(import.config.parse().unwrap());
    assert_eq!(config["timezone"].as_str(), Some("Europe/Berlin"));
    assert_eq!(each(&config, "timezone"), ["-", "Asia/Tokyo", "-", "UTC"]);
    // Debian's cron has no `CRON_TZ`, so each one that moves a job is remarked on.
    assert_eq!(remarks(&import), [(2, false), (5, true), (8, false)]);
}

#[test]
fn a_system_crontab_has_a_user_in_each_job() {
    let crontab = "17 * * * *\troot\ta\n@reboot www-data b\n@daily /bin/c now\n@daily root";
    let (import, config) = imported(crontab, Format::System);
    assert_eq!(each(&config, "user"), ["root", "www-data"]);
    assert_eq!(each(&config, "command"), ["a", "b"]);
    assert_eq!(remarks(&import), [(3, true), (4, true)]);
}

#[test]
fn the_way_a_file_was_saved_makes_no_difference() {
    let tidy = "# Backup\nA=b\n\n0 2 * * * job\n@daily other\n";
    for untidy in [
        tidy.replace('\n', "\r\n"),
        format!("\u{feff}{tidy}"),
        tidy.trim_end().to_owned(),
        tidy.replace(' ', "\t"),
        tidy.replace('\n', "\n  "),
    ] {
        let expected = imported(tidy, Format::User).0.config;
        assert_eq!(imported(&untidy, Format::User).0.config, expected);
    }
    let (import, _) = imported(
        b"# caf\xe9\n@daily a\n@daily caf\xe9\n# old Mac\r@daily b",
        Format::User,
    );
    assert_eq!(remarks(&import), [(3, true), (4, true)]);
}

#[test]
fn a_name_comes_from_a_title_or_the_program_and_is_unique() {
    let cases = [
        ("# Nightly DB backup\n@daily x", "nightly-db-backup"),
        ("#Ansible: rotate logs\n@daily x", "rotate-logs"),
        (
            "# m h  dom mon dow   command\n@daily /opt/backup.sh hunter2",
            "backup",
        ),
        ("#0 2 * * * old\n@daily backup", "backup-2"),
        (
            "# A longer story\n# that ends here\n@daily backup-3",
            "backup-3",
        ),
        ("@daily backup", "backup-4"),
        (
            "@daily cd /app && php artisan schedule:run >> /dev/null 2>&1",
            "schedule-run",
        ),
        (
            "@daily test -x /usr/sbin/anacron || { cd / && run-parts --report /etc/cron.daily; }",
            "cron-daily",
        ),
        (
            "@daily flock -n /tmp/a.lock nice -n 19 sudo -u app python3.11 sync_users.py",
            "sync-users",
        ),
        ("@daily TOKEN='a secret word' $HOME/bin/report", "report"),
        ("@daily echo hello > /tmp/out 2>&1", "echo"),
        ("@daily A='b' app reap:orders", "app-reap-orders"),
        ("@daily perl -e 'sleep 9' && app sweep", "app-sweep"),
        ("@daily $JOB", "job"),
    ];
    let (import, _) = imported(cases.map(|(lines, _)| lines).join("\n"), Format::User);
    let names = Vec::from_iter(import.sections.iter().map(|section| &*section.name));
    assert_eq!(names, cases.map(|(_, name)| name));
}

#[test]
fn a_crontab_or_config_past_its_limit_is_refused() {
    let size = |crontab: &str| import(crontab.as_bytes(), Format::User, &Zone::utc()).err();
    assert_eq!(size(&" ".repeat(MAX_BYTES)), None);
    assert_eq!(size(&" ".repeat(MAX_BYTES + 1)), Some(TooLarge::Crontab));
    let repeating = |jobs| {
        format!(
            "@daily a\nA={}\n{}",
            "x ".repeat(MAX_BYTES / 4),
            "@daily a\n".repeat(jobs)
        )
    };
    assert_eq!(size(&repeating(31)), None);
    assert_eq!(size(&repeating(33)), Some(TooLarge::Config));
}

proptest! {
    #[test]
    fn any_text_gives_toml_that_accounts_for_each_job(
        lines in prop::collection::vec(
            r#"(|# |@daily |\* \* \*/2 \* 1 |A=|SHELL=|HOME=|CRON_TZ=)([ \t\r\x00\x1b\x7f"'\\%#=\[\].a1*é]|"""|\PC){0,12}"#,
            0..12,
        ),
        format in prop::sample::select(vec![Format::User, Format::System]),
    ) {
        let (import, config) = imported(lines.join("\n"), format);
        prop_assert_eq!(each(&config, "schedule").len(), import.sections.len());
        let left_out = import.remarks.iter().filter(|remark| remark.left_out).map(|remark| remark.line);
        let accounted = BTreeSet::from_iter(import.sections.iter().map(|job| job.line).chain(left_out));
        for (number, line) in (1..).zip(&lines) {
            let is_job = line.starts_with("* * */2") || (line.starts_with("@daily ") && !line.contains('='));
            prop_assert!(!is_job || accounted.contains(&number));
        }
    }
}
