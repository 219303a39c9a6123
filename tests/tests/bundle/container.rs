//! An imported crontab's life as a container's first process.

use std::collections::BTreeSet;

use jiff::Timestamp;
use rustix::process::{Pid, kill_process};
use timewindow_tests::{Project, Running, Signal, wait_until};

use crate::{as_pid_1, history};

const CRONTAB: &str = "\
# m h  dom mon dow   command\r
SHELL=/bin/sh\r
PATH = /usr/local/bin:/usr/bin:/bin
MAILTO=\"\"
\t
GREETING='hello there'
CRON_TZ=Europe/Berlin

   # Indented, and followed by blanks.  \r
@reboot echo booted >> \"$MARKS/boots\"
* * * * * sh \"$MARKS/mark\" plain
*\t*\t*\t*\t*\tsh \"$MARKS/mark\" tabs\r
  *  *  *  *  *   sh \"$MARKS/mark\" spaces # a remark
* * * * * test \"$GREETING\" = 'hello there' && sh \"$MARKS/mark\" variable
* * * * * read word; sh \"$MARKS/mark\" $word%stdin%
* * * * * date +\\%F > /dev/null && sh \"$MARKS/mark\" percent
* * * * * (setsid true &); sh \"$MARKS/mark\" orphan
* * * * * sh \"$MARKS/mark\" slow; sleep 1.5
* * * * * sh \"$MARKS/mark\" failing; exit 3
#* * * * * sh \"$MARKS/mark\" retired

@hourly true hourly
@daily true daily
@weekly\ttrue weekly
*/15 9-17 * * mon-fri true office
05 04 */2 * 0 true stepped
0 0 1,15 JAN,jul * true names
30 2 * * 7 true sunday 2>&1 | cat
@yearly true yearly
0 0 29 2 * true leap";

const FREQUENT: usize = 9;

/// `unshare` passes no signal on.
fn signal(container: &Running, signal: Signal) {
    let children = format!("/proc/{0}/task/{0}/children", container.id());
    let first = std::fs::read_to_string(children).unwrap();
    kill_process(
        Pid::from_raw(first.trim().parse().unwrap()).unwrap(),
        signal,
    )
    .unwrap();
}

#[test]
fn every_firing_is_accounted_for_through_a_restart_a_reload_and_a_kill() {
    assert_eq!(CRONTAB.lines().count(), 30);
    let mark = "echo \"$1 $TIMEWINDOW_SLOT\" >> \"$MARKS/marks\"";
    let project = Project::new(&[("crontab", CRONTAB), ("mark", mark)]);
    let folder = project.folder().to_owned();
    let project = project.env("MARKS", folder);
    project.run("bundle init --from-crontab crontab").exits(0);
    // A minute is too long to wait.
    let config = project.read("bundle.toml");
    assert_eq!(
        config.matches("* * * * *\"\n").count(),
        FREQUENT,
        "{config}"
    );
    project.write(
        "bundle.toml",
        config.replace("* * * * *\"\n", "@every 1s\"\n"),
    );

    let start = || Some(as_pid_1(&project)?.arg("watch").spawn());
    let let_each_run = || {
        let before = project.read("marks").len();
        wait_until("each frequent job has run", || {
            let marks = project.read("marks");
            let jobs = marks[before..].lines().map(|line| line.split(' ').next());
            BTreeSet::from_iter(jobs).len() == FREQUENT
        });
    };
    for (reloads, end) in [
        (false, Signal::TERM),
        (true, Signal::KILL),
        (false, Signal::TERM),
    ] {
        let Some(mut container) = start() else { return };
        let_each_run();
        if reloads {
            signal(&container, Signal::HUP);
            container.wait_for("reloaded");
            let_each_run();
        }
        signal(&container, end);
        let output = container.wait();
        assert_eq!(output.status.success(), end == Signal::TERM, "{output}");
    }

    let marks = project.read("marks");
    assert_eq!(
        BTreeSet::from_iter(marks.lines()).len(),
        marks.lines().count(),
        "a slot ran twice:\n{marks}"
    );
    assert_eq!(project.read("boots"), "booted\n".repeat(3));
    let (mut ended, mut cut_off, mut frequent) = (0, 0, 0);
    for section in project.run("bundle check --json").json()["bundles"][0]["sections"]
        .as_array()
        .unwrap()
    {
        if section["cadence"] != "every 1s" {
            continue;
        }
        let rows = history(&project, section["name"].as_str().unwrap());
        let slots = rows.iter().map(|row| {
            row["slot"]
                .as_str()
                .unwrap()
                .parse::<Timestamp>()
                .unwrap()
                .as_second()
        });
        let slots = Vec::from_iter(slots);
        for (pair, row) in slots.windows(2).zip(&rows[1..]) {
            assert_eq!(row["firings"], pair[1] - pair[0], "{rows:#?}");
        }
        cut_off += rows
            .iter()
            .filter(|row| row["outcome"] == "interrupted")
            .count();
        ended += rows
            .iter()
            .filter(|row| row["outcome"] == "ok" || row["outcome"] == "failed")
            .count();
        frequent += 1;
    }
    assert_eq!(frequent, FREQUENT);
    assert!(
        (ended..=ended + cut_off).contains(&marks.lines().count()),
        "{marks}"
    );
}
