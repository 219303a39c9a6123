//! `cargo xtask verify`: every check and test.

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::guarantees;

pub(crate) fn run(shell: &Shell) -> Result<()> {
    let everything = ["--locked", "--workspace", "--all-features"];
    cmd!(shell, "cargo fmt --all --check").run()?;
    guarantees::check(shell)?;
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
