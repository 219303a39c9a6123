//! The project's own chores. Run `cargo xtask` for the list.

mod guarantees;
mod mutants;
mod packages;
mod verify;

use std::path::Path;

use anyhow::{Result, bail};
use xshell::{Shell, cmd};

const USAGE: &str = "\
usage: cargo xtask COMMAND

  verify                 every check and test
  demo                   the three commands, each catching the fault that it exists for
  bench [NAME] [FILTER]  benchmarks: peers, dispatch, bundle, collectd, operate, history or store, all by
                         default; or service, the scheduler beside its peers, and each of its calls
  mutants [-p PACKAGE]   mutation tests of the library, engine, store and planners; needs cargo-mutants";

fn main() -> Result<()> {
    let shell = Shell::new()?;
    shell.change_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(".."));
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["verify"] => verify::run(&shell),
        ["demo"] => demo(&shell),
        ["bench", "service", ref filter @ ..] => bench_service(&shell, filter),
        ["bench", ref selection @ ..] => bench(&shell, selection),
        ["mutants", ref arguments @ ..] => mutants::run(&shell, arguments),
        _ => bail!(USAGE),
    }
}

fn demo(shell: &Shell) -> Result<()> {
    cmd!(
        shell,
        "cargo build --locked --workspace --bins --example demo"
    )
    .run()?;
    Ok(cmd!(shell, "cargo run --locked --quiet --example demo")
        .quiet()
        .run()?)
}

/// They are projects of their own, so that the peers stay out of the workspace's lock file.
fn bench_service(shell: &Shell, filter: &[&str]) -> Result<()> {
    for project in ["benches/service", "benches/service/calls"] {
        let manifest = format!("--manifest-path={project}/Cargo.toml");
        let run = cmd!(shell, "cargo run --release --target-dir=target/peers");
        run.args([&manifest, "--"]).args(filter).run()?;
    }
    Ok(())
}

fn bench(shell: &Shell, selection: &[&str]) -> Result<()> {
    let (name, filters) = selection.split_first().unwrap_or((&"*", &[]));
    cmd!(shell, "cargo build --locked --release --workspace --bins").run()?;
    Ok(cmd!(
        shell,
        "cargo bench --locked --workspace --bench {name} -- {filters...}"
    )
    .run()?)
}
