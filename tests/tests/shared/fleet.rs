//! Many ticks on one store.

use std::collections::BTreeMap;

use timewindow_tests::{Project, Redis, Signal, wait_until};

use crate::stores::Backing;
use crate::ticks::{ALL_WORK, TOOLS, Ticks};

#[test]
fn six_ticks_started_together_do_each_piece_of_work_once() {
    let kinds = [
        Backing::sqlite,
        Backing::redis,
        Backing::tls,
        Backing::cluster,
        Backing::upstash,
    ];
    for backing in kinds.into_iter().filter_map(|start| start()) {
        for tool in TOOLS {
            let ticks = Ticks::new(tool, "");
            let fleet = [(); 6].map(|()| ticks.tick().envs(backing.variables.clone()).spawn());
            for tick in fleet {
                tick.wait().exits(0);
            }
            assert_eq!(ticks.done(), ALL_WORK, "{tool:?} on {}", backing.location());
        }
    }
}

#[test]
fn a_runner_paused_past_its_lease_cannot_overwrite_its_successor() {
    let Some(redis) = Redis::start() else { return };
    let config = r#"
        name = "bundle"
        [sections]
        first = { command = 'touch started-$WHO; until [ -e go-$WHO ]; do sleep 0.02; done', interval = "1d" }"#;
    let project = Project::new(&[("bundle.toml", config), ("go-new", "")])
        .env("TIMEWINDOW_STATE", redis.url());
    let records = || {
        redis.run::<BTreeMap<String, String>>(&["HGETALL", "timewindow:{bundle:bundle}:records"])
    };

    let paused = project.command("bundle run").env("WHO", "old").spawn();
    wait_until("the first section has started", || {
        project.path("started-old").exists()
    });
    paused.signal(Signal::STOP);
    assert!(redis.run::<bool>(&["PEXPIRE", "timewindow:{bundle:bundle}:lease", "0"]));
    project
        .command("bundle run")
        .env("WHO", "new")
        .output()
        .exits(0);
    let successors = records();

    project.write("go-old", "");
    paused.signal(Signal::CONT);
    paused.wait().exits(1).says("lease");
    assert_eq!(records(), successors);
}
