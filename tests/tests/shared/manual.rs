//! The README, the docs and the examples say what the commands do.
//!
//! Each page is played from top to bottom in a folder of its own. A block's label says how:
//!
//! | Label | The block |
//! |---|---|
//! | `toml TOOL` | Passes `TOOL check`, and is `TOOL.toml` from there on. |
//! | `sh` | Has a command on each line, which must exit 0, or N if it ends with `# exits N`. |
//! | `console` | Has such commands after `$ `, each with [what it prints](transcript). |
//! | `sql` | Is run by PostgreSQL's superuser. |
//! | `json FILE`, `text FILE` | Is written to that file. |
//! | `text slack` | Is the latest message that Slack got. |
//! | `toml`, `yaml`, `ts`, `dockerfile`, `rust` | Is for another program, and is [checked otherwise](elsewhere). |
//! | `json`, `text` | Is an illustration. JSON must parse. |
//!
//! Two comments, which readers do not see, set [the stage](stage): `<!-- run: COMMAND -->` and
//! `<!-- clock: 2026-06-02T09:01Z -->`.

mod coverage;
mod elsewhere;
mod examples;
mod links;
mod page;
mod stage;
mod transcript;

use std::thread;

use timewindow_tests::Project;

use page::{Page, Part, pages};
use stage::Stage;

const TOOLS: [&str; 3] = ["dispatch", "collectd", "bundle"];

#[test]
fn each_page_does_what_it_says() {
    let pages = Vec::from_iter(pages());
    // A thread is named for its page, so that a failure is too.
    thread::scope(|scope| {
        for page in &pages {
            let thread = thread::Builder::new().name(page.name());
            thread.spawn_scoped(scope, || play(page)).unwrap();
        }
    });
}

fn play(page: &Page) {
    let Some(mut stage) = Stage::set(page) else {
        return;
    };
    for part in page.parts() {
        match part {
            Part::Clock(time) => stage.set_clock(time),
            Part::Hidden(line) => stage.run(line, &[]),
            Part::Block { label, body } => {
                play_block(page, &mut stage, label, body);
                stage.end_block();
            }
        }
    }
    stage.end_page();
}

fn play_block(page: &Page, stage: &mut Stage, label: &str, body: &str) {
    match label.split_once(' ').unwrap_or((label, "")) {
        ("toml", tool) if TOOLS.contains(&tool) => {
            let file = format!("{tool}.toml");
            let alone = Project::new(&[(&file, body), ("vercel.json", "{}")]);
            alone.run(&format!("{tool} check")).exits(0);
            stage.write(&file, body);
        }
        ("sh", "") => body.lines().for_each(|line| stage.run(line, &[])),
        ("console", "") => {
            let lines = Vec::from_iter(body.lines());
            for turn in lines.chunk_by(|_, next| !next.starts_with("$ ")) {
                let command = turn[0].strip_prefix("$ ").expect("a command comes first");
                stage.run(command, &turn[1..]);
            }
        }
        ("sql", "") => stage.run_sql(body),
        ("text", "slack") => stage.slack_got(body),
        ("json", "") => drop(serde_json::from_str::<serde_json::Value>(body).unwrap()),
        ("text", "") => {
            let has_command = body.lines().any(|line| line.starts_with("$ "));
            assert!(!has_command, "label this `console`:\n{body}");
        }
        ("json" | "text", file) => stage.write(file, body),
        ("toml", "") => elsewhere::check_manifest(body),
        ("yaml" | "ts" | "dockerfile", "") => elsewhere::check_excerpt(body),
        ("rust" | "rust,no_run", "") => elsewhere::check_doctest(page),
        _ => panic!("nothing tests a block that is labelled `{label}`:\n{body}"),
    }
}
