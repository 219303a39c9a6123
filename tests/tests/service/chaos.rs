//! The example service as three real processes, which are killed and frozen as they work.
//!
//! `TIMEWINDOW_CHAOS=full` runs it with 5,000 schedules and 200 kills, which takes some minutes.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::thread::sleep;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use tempfile::NamedTempFile;
use timewindow_tests::{Ca, Postgres, free_port, skip, wait_until};

const TERM: Duration = Duration::from_secs(2);

/// These widen the two moments that matter: before a run is completed, and between that and its commit.
const SLOW: &str = "
    CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN PERFORM pg_sleep(0.02); RETURN NULL; END';
    CREATE TRIGGER working AFTER INSERT ON invoices FOR EACH ROW EXECUTE FUNCTION slow();
    CREATE CONSTRAINT TRIGGER committing AFTER INSERT ON invoices INITIALLY DEFERRED
        FOR EACH ROW EXECUTE FUNCTION slow()";

struct Replica {
    process: Child,
    port: u16,
    log: NamedTempFile,
}

impl Replica {
    fn start(program: &Path, server: &Postgres) -> Self {
        // Through the socket: a debug build takes seconds over a pool's password hashes.
        let socket = server
            .socket()
            .replace("monitor", "postgres")
            .replace('\'', "");
        let url = format!("postgres:///?{}", socket.replace(' ', "&"));
        let (port, log) = (free_port(), NamedTempFile::new().unwrap());
        let process = Command::new(program)
            .env("DATABASE_URL", url)
            .env("LISTEN", format!("127.0.0.1:{port}"))
            .env("TERM_SECONDS", TERM.as_secs().to_string())
            .stdout(log.reopen().unwrap())
            .spawn();
        let process = process.unwrap();
        Self { process, port, log }
    }

    fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.process), signal).unwrap();
    }

    /// The status of the answer, if there is one.
    fn ask(&self, request: &str, body: &str) -> Option<u16> {
        let mut stream = TcpStream::connect(("127.0.0.1", self.port)).ok()?;
        let headers = format!(
            "host: a\r\nconnection: close\r\ncontent-length: {}",
            body.len()
        );
        write!(stream, "{request} HTTP/1.1\r\n{headers}\r\n\r\n{body}").ok()?;
        let mut answer = String::new();
        stream.read_to_string(&mut answer).ok()?;
        answer.split(' ').nth(1)?.parse().ok()
    }

    fn wait_until_up(&self) {
        wait_until("a replica is up", || {
            self.ask("GET /health", "") == Some(200)
        });
    }
}

impl Drop for Replica {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
        if std::thread::panicking() {
            println!("{}", std::fs::read_to_string(&self.log).unwrap_or_default());
        }
    }
}

/// `cargo xtask verify` builds it into the workspace's target folder.
fn example() -> Option<PathBuf> {
    let program = std::env::current_exe()
        .unwrap()
        .parent()?
        .with_file_name("invoices");
    if !program.exists() {
        let build = "cargo build --manifest-path examples/service/Cargo.toml --target-dir target";
        skip("the example service", build);
    }
    program.exists().then_some(program)
}

#[test]
fn each_slot_commits_exactly_once_through_kills_freezes_and_a_database_restart() {
    let is_full = std::env::var("TIMEWINDOW_CHAOS").is_ok_and(|size| size == "full");
    let (tenants, period, kills) = if is_full {
        (5000, 60, 200)
    } else {
        (150, 3, 12)
    };
    let Some(program) = example() else { return };
    let Some(mut server) = Postgres::start(&Ca::for_loopback()) else {
        return;
    };
    let mut replicas = [(); 3].map(|()| Replica::start(&program, &server));
    replicas.iter().for_each(Replica::wait_until_up);
    server.run(SLOW);

    let schedule = format!("@every {period}s");
    assert_eq!(replicas[0].ask("PUT /tenants/1", "never"), Some(400));
    assert_eq!(replicas[0].ask("PUT /tenants/1", &schedule), Some(204));
    server.run(&format!(
        "INSERT INTO tenants SELECT generate_series(2, {tenants});
         SELECT timewindow.set_schedule('billing', 'tenant-' || id, 'invoice', '{schedule}', id::text)
         FROM tenants WHERE id <> 1"
    ));
    let invoices = |server: &Postgres| server.run("SELECT count(*) FROM invoices");
    wait_until("work begins", || invoices(&server) != "0");

    for kill in 0..kills {
        let victim = fastrand::usize(..3);
        replicas[victim].wait_until_up();
        sleep(Duration::from_millis(fastrand::u64(..800)));
        if kill % 8 == 2 {
            replicas[victim].signal(Signal::STOP);
            sleep(TERM * 3 / 2);
            replicas[victim].signal(Signal::CONT);
        } else if kill == kills / 2 + 1 {
            replicas.iter().for_each(Replica::wait_until_up);
            server.restart();
        }
        // Not the one that was just frozen: its late writes must get their chance.
        replicas[(victim + 1) % 3] = Replica::start(&program, &server);
    }

    let end = server.run("SELECT extract(epoch FROM now())::bigint");
    let due = format!(
        "SELECT payload::bigint, to_timestamp(slot) FROM timewindow.schedules,
         generate_series((since / 1000000 / {period} + 1) * {period}, {end}, {period}) slot"
    );
    let made = format!("SELECT tenant, slot FROM invoices WHERE slot <= to_timestamp({end})");
    let runs = "(SELECT key, convert_from(json, 'UTF8')::json AS run FROM timewindow.runs) runs";
    let recorded = format!(
        "SELECT substr(key, 8)::bigint, (run->'window'->>'until')::timestamptz FROM {runs}
         WHERE run->>'outcome' = 'ok'"
    );
    let count = |rows: String| server.run(&format!("SELECT count(*) FROM ({rows}) rows"));
    let left = || count(format!("{due} EXCEPT {recorded}"));
    // Any progress renews the patience, since the full size has a long backlog.
    let mut before = left();
    while before != "0" {
        wait_until("more slots are recorded", || {
            sleep(Duration::from_millis(300));
            left() != before
        });
        before = left();
    }
    for replica in &mut replicas {
        replica.wait_until_up();
        replica.signal(Signal::TERM);
        assert!(replica.process.wait().unwrap().success());
    }

    let all = "SELECT tenant, slot FROM invoices";
    for (these, those) in [
        (&*due, &*made),
        (&made, &due),
        (all, &recorded),
        (&recorded, all),
    ] {
        assert_eq!(count(format!("{these} EXCEPT ALL {those}")), "0", "{these}");
    }
    assert_eq!(
        count(format!("{all} GROUP BY 1, 2 HAVING 1 < count(*)")),
        "0"
    );
    let interrupted = count(format!(
        "SELECT FROM {runs} WHERE run->>'outcome' = 'interrupted'"
    ));
    let inherited = count(format!(
        "SELECT FROM {runs} WHERE run->>'outcome' = 'ok' AND run->>'duration_ms' IS NULL"
    ));
    println!(
        "{} slots; {interrupted} runs were cut off before their commit, and {inherited} after it",
        count(due)
    );
    assert_ne!(interrupted, "0", "no kill met a run");
}
