//! The tools on a state file that is damaged, removed or out of room.

use std::fs;

use timewindow_tests::{App, Project, binary, wait_until};

use crate::ticks::{ALL_WORK, TOOLS, Ticks};

const FILE: &str = ".timewindow/state.db";

#[test]
fn a_damaged_file_fails_the_tick_until_it_is_moved_away() {
    let damages: [fn(&mut Vec<u8>); 3] = [
        |file| file.truncate(file.len() - 200),
        Vec::clear,
        |file| {
            // One bit of each scope's name, which makes its rows look like another scope's.
            for name in [b"bundle:", b"spatch:"] {
                for at in 0..file.len() - name.len() {
                    file[at] ^= u8::from(
                        file[at..].starts_with(name) && file[at + name.len()].is_ascii_alphabetic(),
                    );
                }
            }
        },
    ];
    for (tool, damage) in TOOLS
        .into_iter()
        .flat_map(|tool| damages.map(|damage| (tool, damage)))
    {
        let ticks = Ticks::new(tool, "");
        ticks.tick().output().exits(0);
        let mut file = fs::read(ticks.project.path(FILE)).unwrap();
        damage(&mut file);
        ticks.project.write(FILE, file);
        for _ in 0..2 {
            ticks
                .tick()
                .output()
                .exits(1)
                .says("damaged")
                .says("afresh");
        }
        assert_eq!(ticks.done(), ALL_WORK);
        fs::remove_file(ticks.project.path(FILE)).unwrap();
        ticks.tick().output().exits(0);
    }
}

#[test]
fn a_tick_whose_folder_is_removed_fails() {
    let project = Project::new(&[(
        "bundle.toml",
        "sections.clean = { command = 'rm -r .timewindow', interval = '1d' }",
    )]);
    project.run("bundle run").exits(1).says("removed");
}

#[test]
fn an_idle_watch_whose_folder_is_removed_stops() {
    let app = App::ok();
    let config = "mirror = false\nmetrics_file = 'idle.prom'\nroutes.'/a' = '0 0 29 2 *'";
    let project = Project::new(&[("dispatch.toml", config)])
        .env("CRON_BASE_URL", app.url())
        .env("CRON_SECRET", "cron-s3cret");
    let watch = project.command("dispatch watch").spawn();
    wait_until("it has made its first pass", || {
        project.path("idle.prom").exists()
    });
    fs::remove_dir_all(project.path(".timewindow")).unwrap();
    watch.wait().exits(1).says("removed");
}

#[test]
fn a_file_size_limit_is_named() {
    let project = Project::new(&[(
        "bundle.toml",
        "sections.a = { command = 'true', interval = '1d' }",
    )]);
    let limited = project
        .program("sh")
        .args(["-c", "trap '' XFSZ; ulimit -f 16; exec \"$0\" run"]);
    limited
        .arg(binary("bundle"))
        .output()
        .exits(1)
        .says("ulimit -f");
    project.run("bundle run").exits(0);
}
