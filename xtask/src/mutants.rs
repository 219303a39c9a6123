//! `cargo xtask mutants`: breaks the code line by line, and expects a test to fail.
//!
//! `.cargo/mutants.toml` says which files, and explains each mutant that no test can catch.

use anyhow::{Context, Result, bail};
use xshell::{Shell, cmd};

/// How cargo-mutants exits when some mutants never finished, whether or not others survived.
const TIMEOUTS: i32 = 3;

pub(crate) fn run(shell: &Shell, arguments: &[&str]) -> Result<()> {
    cmd!(shell, "cargo mutants --version")
        .ignore_stderr()
        .read()
        .context("cargo-mutants is missing; run `cargo install --locked cargo-mutants`")?;

    let mutants = cmd!(shell, "cargo mutants {arguments...}")
        // That a test fails is enough: neither its smallest input nor its backtrace is read.
        .envs([("PROPTEST_MAX_SHRINK_ITERS", "0"), ("RUST_BACKTRACE", "0")]);
    let status = std::process::Command::from(mutants).status()?;
    // A mutant that makes a search endless has been caught, by the timeout.
    if !(status.success() || status.code() == Some(TIMEOUTS) && none_missed(shell)?) {
        bail!("mutation testing failed ({status}); survivors are in mutants.out/missed.txt");
    }
    Ok(())
}

fn none_missed(shell: &Shell) -> Result<bool> {
    Ok(shell.read_file("mutants.out/missed.txt")?.is_empty())
}
