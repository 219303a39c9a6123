//! Setting a job up as cron does: `cwd`, `env`, `env_file`, `user`, `after` and `output`.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;

use serde_json::{Value, json};
use timewindow_tests::{Project, binary};

use crate::{bundle, tick};

fn script(project: &Project, name: &str, text: &str) {
    project.write(name, text);
    fs::set_permissions(project.path(name), Permissions::from_mode(0o755)).unwrap();
}

/// Opens the folder to every user, and says whether the tests run as root.
fn open_to_all(project: &Project) -> bool {
    fs::set_permissions(project.folder(), Permissions::from_mode(0o777)).unwrap();
    project.folder().metadata().unwrap().uid() == 0
}

#[test]
fn a_job_runs_in_its_folder_and_a_missing_one_fails_it_alone() {
    let project = bundle(
        "cwd = 'shared/'\nstate = 'state.db'
        [sections.file]\ncommand = ['sh', '-c', 'touch here']
        [sections.gone]\ncommand = 'true'\ncwd = 'nowhere'
        [sections.home]\ncommand = ['./job']\ncwd = '~'
        [sections.below]\ncommand = ['printenv', 'PWD']\ncwd = '~/below/'",
    );
    let home = project.path("home");
    let project = project.env("HOME", &home);
    project.write("shared/.keep", "");
    project.write("home/below/.keep", "");
    script(&project, "home/job", "touch here");
    tick(
        &project,
        "",
        1,
        "failed file:ran gone:failed home:ran below:ran",
    )
    .says("nowhere")
    .says(&format!("[below] {}/below\n", home.display()));
    assert!(project.path("shared/here").exists() && project.path("home/here").exists());
}

#[test]
fn a_program_is_looked_up_on_the_sections_own_path() {
    let project = bundle(
        "[sections.own]\ncommand = ['job', 'a b']\nenv = { PATH = 'none:plain:bin' }
        [sections.narrow]\ncommand = ['true']\nenv = { PATH = 'bin' }
        [sections.other]\ncommand = ['job']",
    );
    project.write("plain/job", "exit 9");
    script(&project, "bin/job", "echo \"$1\" > ran");
    tick(&project, "", 1, "failed own:ran narrow:failed other:failed");
    assert_eq!(project.read("ran"), "a b\n");
}

#[test]
fn variables_add_up_and_the_nearest_wins() {
    let project = bundle(
        "env_file = 'file.env'\nenv = { C = 'file', D = 'file', E = 'file' }
        [sections.job]\ncommand = 'echo $A $B $C $D $E $TIMEWINDOW_ATTEMPT > seen'\nrequired_env = ['B']
        env_file = ['own.env']\nenv = { E = '${own}', TIMEWINDOW_ATTEMPT = '9' }",
    )
    .env("A", "runner")
    .env("B", "");
    project.write("file.env", "B=file.env\nC=file.env\n");
    project.write("own.env", "D=own.env\nE=own.env\n");
    tick(&project, "", 0, "ok job:ran");
    assert_eq!(
        project.read("seen"),
        "runner file.env file own.env ${own} 1\n"
    );
}

#[test]
fn an_env_file_is_read_as_people_save_it() {
    let project = bundle(
        r#"[sections.job]
        command = 'printf "<%s>" "$A" "$B" "$C" "$D" "$E" "$F" "$G" "$H" > seen'
        env_file = '.env'"#,
    );
    let lines = [
        "\u{feff}export A=two words  # it's a comment",
        "",
        "  # A='unclosed",
        "B = 'p#ss$word'",
        "C=\"one",
        "two\\nthree\"",
        "D= # none",
        "# E=\"don't",
        "E=first",
        r#"E={"a": 1}"#,
        "F=a$b=c",
        "G=\"\"",
        "H=naïve ",
    ];
    project.write(".env", lines.join("\r\n"));
    tick(&project, "", 0, "ok job:ran");
    assert_eq!(
        project.read("seen"),
        "<two words><p#ss$word><one\ntwo\nthree><><{\"a\": 1}><a$b=c><><naïve>"
    );
}

#[test]
fn an_env_file_that_cannot_be_used_fails_its_section_and_is_never_quoted() {
    let project = bundle(
        "[sections.job]\ncommand = 'touch ran'\nenv_file = '.env'\n[sections.other]\ncommand = 'true'",
    );
    project.run("bundle check").exits(0).says(".env");
    tick(&project, "", 1, "failed job:failed other:ran");
    for line in [
        "hunter2",
        "B='hunter2",
        "B='a'hunter2",
        "B=hunter2#x",
        "B=hunter2\0",
        "B C=hunter2",
    ] {
        project.write(".env", format!("A=1\n{line}"));
        tick(&project, "--dry-run", 1, "failed job:failed other:due");
        tick(&project, "", 1, "failed job:failed other:ran")
            .says("line 2")
            .never_says("hunter2");
    }
    assert!(!project.path("ran").exists());
}

#[test]
fn an_earlier_section_may_write_the_env_file() {
    let project = bundle(
        "[sections.job]\ncommand = 'true'\nenv_file = '.env'\nrequired_env = 'A'\nafter = 'fetch'
        [sections.fetch]\ncommand = 'cp source .env'",
    );
    project.write("source", "A=1");
    let output = project.run("bundle run --json").exits(0);
    assert_eq!(output.json()["verdict"], "ok");
    project.write("source", "B=1");
    project.run("bundle run").exits(1);
}

#[test]
fn an_env_files_secrets_are_masked_in_every_section_and_after_a_change() {
    let project = bundle(
        "[sections.first]\ncommand = 'cat .env; echo API_TOKEN=second-value > .env'
        [sections.job]\ncommand = 'echo got $API_TOKEN'\nenv_file = '.env'\noutput = 'raw'",
    );
    project.write(".env", "API_TOKEN=first-value\nREGION=eu-west-1\n");
    tick(&project, "", 0, "ok first:ran job:ran")
        .says("eu-west-1")
        .says("\ngot ***\n")
        .never_says("first-value")
        .never_says("second-value");
}

#[test]
fn root_runs_a_job_as_its_user_and_stays_root() {
    let project = bundle(
        "user = 'daemon'
        [sections.named]\ncommand = 'echo $(id -un) $USER $LOGNAME $HOME $(id -G) > named; echo hi > /dev/stdout'
        [sections.home]\ncommand = 'test $PWD = $HOME'\ncwd = '~'
        [sections.ids]\ncommand = 'grep -E \"^(Uid|Gid|Groups|CapPrm)\" /proc/self/status > ids'\nuser = '4242:4343'
        [sections.barred]\ncommand = 'true'\ncwd = 'private'
        [sections.unknown]\ncommand = 'true'\nuser = 'no-such-user'
        [sections.root]\ncommand = 'touch private/mine'\nuser = 0",
    );
    if !open_to_all(&project) {
        return;
    }
    project.write("private/.keep", "");
    fs::set_permissions(project.path("private"), Permissions::from_mode(0o700)).unwrap();
    let expected = "failed named:ran home:ran ids:ran barred:failed unknown:failed root:ran";
    tick(&project, "", 1, expected).says("[named] hi");
    let account = "echo daemon daemon daemon ~daemon $(id -G daemon)";
    let account = project.program("sh").args(["-c", account]).output();
    assert_eq!(project.read("named"), account.stdout);
    assert_eq!(
        Vec::from_iter(project.read("ids").split_whitespace()).join(" "),
        "Uid: 4242 4242 4242 4242 Gid: 4343 4343 4343 4343 Groups: 4343 CapPrm: 0000000000000000"
    );
}

#[test]
fn another_user_gets_none_of_the_runners_files_and_only_the_secrets_that_it_requires() {
    let project = bundle(
        "ping_url = '${PING}'\nstate = 'state.db'
        [sections.own]\ncommand = 'env > own; cat <&7 >> own'
        [sections.other]\ncommand = 'env > other; cat <&8 >> other; true'\nuser = 'nobody'
        required_env = 'WANTED_TOKEN'\nenv = { GIVEN_TOKEN = 'given-value' }",
    )
    .env("PING", "http://127.0.0.1:1/hidden-1")
    .env("API_TOKEN", "hidden-2")
    .env("DATABASE_URL", "postgres://app:hidden-3@db/app")
    .env("WANTED_TOKEN", "wanted-value")
    .env("REGION", "plain-value");
    if !open_to_all(&project) {
        return;
    }
    project.write("private", "hidden-4");
    let runner = project.program("sh");
    let runner = runner.args(["-c", "exec $0 run 7<private 8<private"]);
    runner.arg(binary("bundle")).output().exits(0);
    let (own, other) = (project.read("own"), project.read("other"));
    assert_eq!(own.matches("hidden").count(), 4, "{own}");
    assert_eq!(other.matches("hidden").count(), 0, "{other}");
    assert_eq!(other.matches("-value").count(), 3, "{other}");
}

#[test]
#[cfg(target_os = "linux")]
fn the_runner_never_takes_on_a_users_ids() {
    // The kernel gives the files of a process that did, even on one thread, to root's group.
    let project =
        bundle("[sections.job]\ncommand = 'stat -c %g /proc/$PPID/status > seen'\nuser = 'nobody'");
    if open_to_all(&project) {
        let mut runner = project.command("bundle run").into_command();
        assert!(runner.gid(4343).output().unwrap().status.success());
        assert_eq!(project.read("seen"), "4343\n");
    }
}

#[test]
fn any_other_runner_can_only_be_itself() {
    let project = Project::new(&[]);
    let (is_root, owner) = (open_to_all(&project), project.folder().metadata().unwrap());
    let (uid, gid) = if is_root {
        (4242, 4343)
    } else {
        (owner.uid(), owner.gid())
    };
    project.write(
        "bundle.toml",
        format!(
            "[sections.own]\ncommand = 'touch own'\nuser = '{uid}:{gid}'
            [sections.other]\ncommand = 'touch other'\nuser = 'root'"
        ),
    );
    // The build's folder may be closed to that user.
    let copied = project.program("cp").arg(binary("bundle")).arg(".");
    copied.output().exits(0);
    let mut runner = project
        .program(project.path("bundle"))
        .arg("run")
        .into_command();
    let output = runner.uid(uid).gid(gid).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(project.path("own").exists() && !project.path("other").exists());
}

#[test]
fn after_gives_an_order_and_needs_nothing() {
    let project = bundle(
        "parallel = 3
        [sections.last]\ncommand = 'echo last >> log'\nafter = ['failing', 'off']
        [sections.failing]\ncommand = 'sleep 0.2; echo failing >> log; false'
        [sections.off]\ncommand = 'true'\nenabled = false",
    );
    project.run("bundle run").exits(1);
    assert_eq!(project.read("log"), "failing\nlast\n");
    project.run("bundle run --only last").exits(0);
    assert_eq!(project.read("log"), "failing\nlast\nlast\n");
}

#[test]
fn keys_that_cannot_work_are_refused() {
    for keys in [
        "after = 'nobody'",
        "after = 'b'",
        "output = 'json'",
        "user = ''",
        "jitter = '1m'",
        "freshness_key = []",
        "must_publish = false",
        "freshness_key = ['meta', 'beat']",
    ] {
        let config = |keys| {
            format!(
                "heartbeat_key = 'beat'\n[sections.b]\ncommand = 'true'\ndepends_on = 'a'
                [sections.a]\ncommand = 'true'\n{keys}"
            )
        };
        bundle(&config("")).run("bundle check").exits(0);
        bundle(&config(keys)).run("bundle check").exits(2);
    }
}

#[test]
fn raw_lines_of_parallel_jobs_reach_a_collector_whole_and_masked() {
    let project = bundle(
        "output = 'raw'\nparallel = 2
        [sections.a]\ncommand = 'cat a a a; echo oops >&2'\n[sections.b]\ncommand = 'cat b b b'",
    )
    .env("API_TOKEN", "t0p-s3cret");
    let entry = |job: &str, token| json!({ "job": job.repeat(300_000), "token": token, "odd": "##[x] \u{9b}\u{2028}" });
    for job in ["a", "b"] {
        project.write(job, format!("{}\n", entry(job, "t0p-s3cret")));
    }
    let output = project.run("bundle run --log-format json").exits(0);
    let lines = output.stdout.lines();
    let lines = Vec::from_iter(lines.map(|line| serde_json::from_str::<Value>(line).unwrap()));
    for job in ["a", "b"] {
        let whole = entry(job, "***");
        assert_eq!(lines.iter().filter(|line| **line == whole).count(), 3);
    }
    assert_eq!(output.stderr, "oops\n");
    // Standard output is the document's alone.
    tick(&project, "", 0, "ok a:ran b:ran");
}

#[test]
fn a_raw_line_is_no_workflow_command() {
    let project =
        bundle("[sections.job]\noutput = 'raw'\ncommand = 'echo ::1 GET; printf \" ::error::x\"'");
    project.run("bundle run").says("\n::1 GET\n ::error::x\n");
    let output = project.env("GITHUB_ACTIONS", "true").run("bundle run");
    output.says("\n \\::error::x\n");
}

#[test]
fn status_shows_a_firing_as_due_when_its_jitter_has_passed() {
    let project = bundle(
        "jitter = '1h'\n[sections.late]\ncommand = 'true'\nschedule = '@yearly'
        [sections.sharp]\ncommand = 'true'\nschedule = '@yearly'\njitter = 0",
    );
    let status = project.run("bundle status --json").json();
    let [late, sharp] = [0, 1].map(|index| {
        let next = status["sections"][index]["next_due"].as_str().unwrap();
        next.parse::<jiff::Timestamp>().unwrap().as_nanosecond() % (3600 * 1_000_000_000)
    });
    assert!(late != 0 && sharp == 0, "{status}");
}

#[test]
fn a_fresh_section_needs_its_variables_even_if_an_earlier_one_may_write_them() {
    let project = bundle(
        "[sections.fetch]\ncommand = 'cp source .env'
        [sections.job]\ncommand = 'true'\ninterval = '1h'\nenv_file = '.env'\nrequired_env = 'A'\nafter = 'fetch'",
    );
    project.write("source", "A=1");
    tick(&project, "", 0, "ok fetch:ran job:ran");
    project.write("source", "B=1");
    tick(&project, "", 1, "failed fetch:ran job:failed");
    project.run("bundle watch --for 0s").exits(1);
    project.write("source", "A=1");
    tick(&project, "", 0, "ok fetch:ran job:skipped");
}
