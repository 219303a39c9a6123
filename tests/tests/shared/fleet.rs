//! Many ticks on one store.

use std::time::Duration;

use timewindow_store::{Scope, Store};
use timewindow_tests::{Project, Signal, wait_until};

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
        Backing::postgres,
        Backing::postgres_tls,
        Backing::pgbouncer,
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
    let kinds = [Backing::redis, Backing::pgbouncer];
    kinds
        .into_iter()
        .filter_map(|start| start())
        .for_each(pause_a_runner);
}

fn pause_a_runner(backing: Backing) {
    let config = r#"
        name = "bundle"
        [sections]
        first = { command = 'touch started-$WHO; until [ -e go-$WHO ]; do sleep 0.02; done', interval = "1d" }"#;
    let project = Project::new(&[("bundle.toml", config), ("go-new", "")])
        .env("TIMEWINDOW_STATE", &backing.variables[0].1);
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let records = || {
        let (scope, timeout) = (
            Scope::new("bundle", "bundle", u32::MAX),
            Duration::from_secs(60),
        );
        let store = Store::lazy(&backing.location(), scope, timeout).unwrap();
        let snapshot = runtime.block_on(store.read(&[])).unwrap();
        assert!(!snapshot.records.is_empty());
        (snapshot.records, snapshot.heartbeat)
    };

    let paused = project.command("bundle run").env("WHO", "old").spawn();
    wait_until("the first section has started", || {
        project.path("started-old").exists()
    });
    paused.signal(Signal::STOP);
    backing.end_lease("bundle:bundle", 0);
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
