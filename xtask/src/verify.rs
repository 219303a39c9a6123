//! `cargo xtask verify`: every check and test.

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use crate::{guarantees, packages};

pub(crate) fn run(shell: &Shell) -> Result<()> {
    let everything = ["--locked", "--workspace", "--all-features"];
    cmd!(shell, "cargo fmt --all --check").run()?;
    guarantees::check(shell)?;
    packages::check(shell)?;
    check_dependencies(shell)?;
    // Clippy is the type check too: it compiles every target.
    cmd!(
        shell,
        "cargo clippy {everything...} --all-targets -- -D warnings"
    )
    .run()?;
    cmd!(shell, "cargo doc {everything...} --no-deps")
        .env("RUSTDOCFLAGS", "-D warnings")
        .run()?;
    // The black-box tests run these binaries.
    cmd!(shell, "cargo build {everything...} --bins --tests").run()?;
    build_example(shell)?;

    let scratch = shell.create_temp_dir()?;
    let skip_log = scratch.path().join("skipped");
    // Most tests wait on children and servers, so there are more threads than cores.
    let threads = shell
        .var("RUST_TEST_THREADS")
        .unwrap_or_else(|_| "6".to_owned());
    let tested = cmd!(shell, "cargo test {everything...} --no-fail-fast --quiet")
        .env("TIMEWINDOW_SKIP_LOG", &skip_log)
        .env("RUST_TEST_THREADS", threads)
        .run();
    for line in shell.read_file(&skip_log).unwrap_or_default().lines() {
        println!("skipped: {line}");
    }
    tested?;
    println!("verified");
    Ok(())
}

/// Their licences and sources, by `deny.toml`. Like a test, it is skipped without its tool, except in CI.
fn check_dependencies(shell: &Shell) -> Result<()> {
    if cmd!(shell, "cargo deny --version")
        .ignore_stderr()
        .read()
        .is_ok()
    {
        return Ok(cmd!(shell, "cargo deny --locked check licenses sources").run()?);
    }
    let need =
        "the check of licences and sources needs cargo-deny: cargo install --locked cargo-deny";
    ensure!(!shell.var("CI").is_ok_and(|ci| ci == "true"), need);
    println!("skipped: {need}");
    Ok(())
}

/// Builds the example service as a user would, with its own lock file. The suite `service` runs it.
fn build_example(shell: &Shell) -> Result<()> {
    let project = "--manifest-path=examples/service/Cargo.toml";
    let target = shell.var("CARGO_TARGET_DIR").unwrap_or("target".into());
    cmd!(shell, "cargo fmt --check {project}").run()?;
    Ok(cmd!(
        shell,
        "cargo build --locked {project} --target-dir {target}"
    )
    .run()?)
}
