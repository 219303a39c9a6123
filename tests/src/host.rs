//! What tests need of the machine: binaries, programs, ports and patience.

use std::fs::File;
use std::io::Write;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::{Duration, Instant};
use std::{env, thread};

use tokio::runtime::Runtime;

/// Runs the kit's own servers.
pub(crate) static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

/// The repository's top folder.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// The built command called `tool`, from the same profile as the running test or benchmark.
pub fn binary(tool: &str) -> PathBuf {
    let path = env::current_exe()
        .unwrap()
        .ancestors()
        .nth(2)
        .unwrap()
        .join(tool);
    assert!(
        path.is_file(),
        "{} is missing; run `cargo build` first",
        path.display()
    );
    path
}

/// Finds `program` on the PATH. Without it, [`skip`]s, and the test should return.
pub fn require(program: &str, install: &str) -> Option<PathBuf> {
    let folders = env::var_os("PATH").unwrap_or_default();
    let found = env::split_paths(&folders)
        .map(|folder| folder.join(program))
        .find(|path| path.is_file());
    if found.is_none() {
        skip(program, install);
    }
    found
}

/// Records that this test cannot run without `missing`, which the line `install` provides.
/// `cargo xtask verify` lists such tests. Under `CI=true` it fails instead.
pub fn skip(missing: &str, install: &str) {
    let test = thread::current().name().unwrap_or("a test").to_owned();
    let line = format!("{test} needs {missing}: {install}\n");
    assert!(
        !env::var("CI").is_ok_and(|ci| ci == "true"),
        "CI skips nothing, but {line}"
    );
    match env::var_os("TIMEWINDOW_SKIP_LOG") {
        Some(log) => File::options()
            .append(true)
            .create(true)
            .open(log)
            .unwrap()
            .write_all(line.as_bytes()),
        // Not `eprint!`, which the test harness hides when a test passes.
        None => write!(std::io::stderr(), "skipped: {line}"),
    }
    .unwrap();
}

/// A loopback port that nothing listens on, and that this process hands out only once. It lies
/// below the range of outgoing connections, so that none takes it meanwhile.
pub fn free_port() -> u16 {
    static NEXT: LazyLock<AtomicU16> =
        LazyLock::new(|| AtomicU16::new(fastrand::u16(10_000..30_000)));
    loop {
        let port = NEXT.fetch_add(1, Ordering::Relaxed);
        // Connecting, not binding: a child forked at that moment would keep a bound port open.
        if std::net::TcpStream::connect(("127.0.0.1", port)).is_err() {
            return port;
        }
    }
}

/// Waits for `condition`, and fails if it takes longer than any busy machine could explain.
#[track_caller]
pub fn wait_until(what: &str, condition: impl FnMut() -> bool) {
    assert!(eventually(condition), "gave up waiting until {what}");
}

pub(crate) fn eventually(mut condition: impl FnMut() -> bool) -> bool {
    let began = Instant::now();
    while !condition() {
        if Duration::from_secs(90) < began.elapsed() {
            return false;
        }
        thread::sleep(
            (began.elapsed() / 10).clamp(Duration::from_millis(1), Duration::from_millis(20)),
        );
    }
    true
}

/// A listener on a new loopback port, for [`RUNTIME`].
pub(crate) fn listen() -> (tokio::net::TcpListener, u16) {
    let _entered = RUNTIME.enter();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    // The default backlog drops a burst of connections, and each then waits a second to retry.
    rustix::net::listen(&listener, 4096).unwrap();
    listener.set_nonblocking(true).unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener.try_into().unwrap(), port)
}
