//! The project's own chores. Run `cargo xtask` for the list.

mod guarantees;
mod mutants;
mod verify;

use std::path::Path;

use anyhow::{Result, bail};
use xshell::{Shell, cmd};

const USAGE: &str = "\
usage: cargo xtask COMMAND

  verify                 every check and test
  demo                   the three commands, each catching the fault that it exists for
  bench [NAME] [FILTER]  benchmarks: peers, dispatch, bundle, collectd, history or store; all by default
  mutants [-p PACKAGE]   mutation tests of the library and the planners; needs cargo-mutants";

fn main() -> Result<()> {
    let shell = Shell::new()?;
    shell.change_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(".."));
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["verify"] => verify::run(&shell),
        ["demo"] => demo(&shell),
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

fn bench(shell: &Shell, selection: &[&str]) -> Result<()> {
    let (name, filters) = selection.split_first().unwrap_or((&"*", &[]));
    cmd!(shell, "cargo build --locked --release --workspace --bins").run()?;
    Ok(cmd!(
        shell,
        "cargo bench --locked --workspace --bench {name} -- {filters...}"
    )
    .run()?)
}
