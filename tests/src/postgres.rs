//! A real PostgreSQL server on loopback.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use rustix::process::{Pid, Signal, geteuid, kill_process};

use crate::{Ca, Project, Run, free_port, require, wait_until};

/// A server that lives until it is dropped. It offers TLS, and has these members of `pg_monitor`:
///
/// | Role | May connect |
/// |---|---|
/// | `monitor` | with or without TLS |
/// | `encrypted` | only with TLS |
/// | `plain` | only without |
/// | `certified` | only with a client certificate from the same authority |
///
/// A database named `closed` admits nobody over TCP. To test another version, set `POSTGRES_BIN` to its
/// folder of programs.
pub struct Postgres {
    programs: PathBuf,
    port: u16,
    server: Option<Child>,
    project: Project,
}

/// The server refuses to run as root.
const NOBODY: u32 = 65534;

/// [`Postgres::PASSWORD`], hashed once. The usual 4,096 times make each login of a debug build slow.
pub(crate) const HASHED_PASSWORD: &str = "SCRAM-SHA-256$1:c2FsdA==$teJA5Eu5W3WE/wt62ocXpyYb11d1m7BDO5Zeyq14p1M=:kOEDBXoVunMDu0WB6+d5uZJpsgWBb3M0WjlRHmcLOaE=";

const ACCESS: &str = "
    local     all all                     trust
    local     replication all             trust
    host      closed all           samehost reject
    host      all monitor,postgres samehost scram-sha-256
    hostssl   all encrypted        samehost scram-sha-256
    hostnossl all plain            samehost scram-sha-256
    hostssl   all certified        samehost scram-sha-256 clientcert=verify-ca
";

impl Postgres {
    /// Every role's, so that each test can check that it is never printed.
    pub const PASSWORD: &str = "postgres-pa55word";

    /// Starts one with `ca`'s server certificate. Where PostgreSQL is not installed, records a skip
    /// and returns `None`.
    pub fn start(ca: &Ca) -> Option<Self> {
        let mut this = Self::empty(programs()?);
        for (name, path) in [
            ("root.pem", ca.root()),
            ("server.pem", ca.certificate()),
            ("server.key", ca.key()),
        ] {
            fs::copy(path, this.project.path(name)).unwrap();
            give(&this.project, name, 0o600);
        }
        let options = "--pgdata=data --username=postgres --no-sync --no-locale --encoding=UTF8";
        this.prepare("initdb", options.split(' '));
        this.restart();
        let password = HASHED_PASSWORD;
        let roles = ["monitor", "encrypted", "plain", "certified"].map(|role| {
            format!("CREATE ROLE {role} LOGIN PASSWORD '{password}' IN ROLE pg_monitor;")
        });
        this.run(&format!(
            "{} ALTER ROLE postgres PASSWORD '{password}'",
            roles.concat()
        ));
        Some(this)
    }

    /// Its port.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// Restarts it with another certificate.
    pub fn present(&mut self, certificate: &Path, key: &Path) {
        for (name, path) in [("server.pem", certificate), ("server.key", key)] {
            self.project.write(name, fs::read(path).unwrap());
        }
        self.restart();
    }

    /// Restarts it with another authority for its clients' certificates.
    pub fn trust(&mut self, root: &Path) {
        self.project.write("root.pem", fs::read(root).unwrap());
        self.restart();
    }

    /// The connection string of `role`.
    pub fn url(&self, role: &str) -> String {
        format!(
            "postgres://{role}:{}@127.0.0.1:{}/postgres",
            Self::PASSWORD,
            self.port
        )
    }

    /// The connection string of `monitor` through the server's socket.
    pub fn socket(&self) -> String {
        format!(
            "host='{}' port={} user=monitor dbname=postgres",
            self.project.folder().display(),
            self.port
        )
    }

    /// Runs `sql` as the superuser, and returns its rows as text.
    #[track_caller]
    pub fn run(&self, sql: &str) -> String {
        self.psql(sql).output().exits(0).stdout.trim().to_owned()
    }

    /// The command that runs `sql` as the superuser.
    pub fn psql(&self, sql: &str) -> Run {
        let psql = self.project.program(self.programs.join("psql"));
        psql.args([
            "-XAtq",
            "--command",
            sql,
            "--dbname",
            &format!("{} user=postgres", self.socket()),
        ])
    }

    /// One of its programs, such as `pgbench`, set to connect as the superuser.
    pub fn program(&self, name: &str) -> Run {
        self.project
            .program(self.programs.join(name))
            .env("PGHOST", self.project.folder())
            .env("PGPORT", self.port.to_string())
            .env("PGUSER", "postgres")
    }

    /// Restarts it with `pg_stat_statements`, and creates that extension.
    pub fn preload_statements(&mut self) {
        self.run("ALTER SYSTEM SET shared_preload_libraries = pg_stat_statements");
        self.restart();
        self.run("CREATE EXTENSION pg_stat_statements");
    }

    /// Starts a standby that streams from it.
    pub fn standby(&self) -> Self {
        let mut standby = Self::empty(self.programs.clone());
        for name in ["root.pem", "server.pem", "server.key"] {
            standby.project.write(name, self.project.read(name));
            give(&standby.project, name, 0o600);
        }
        let primary = format!(
            "{} user=postgres password={}",
            self.socket(),
            Self::PASSWORD
        );
        let options = "--pgdata=data --write-recovery-conf --checkpoint=fast --no-sync --dbname";
        standby.prepare("pg_basebackup", options.split(' ').chain([&*primary]));
        standby.restart();
        standby
    }

    /// What it has logged since it started.
    pub fn log(&self) -> String {
        self.project.read("log")
    }

    /// Stops it, ending its sessions. Its data stays.
    pub fn stop(&mut self) {
        if let Some(mut server) = self.server.take() {
            // A fast shutdown; SIGKILL would leave its children and shared memory behind.
            let _ = kill_process(Pid::from_child(&server), Signal::INT);
            let _ = server.wait();
        }
    }

    /// Starts it again on the same port.
    pub fn restart(&mut self) {
        self.stop();
        let folder = self.project.folder().display();
        let settings = [
            format!("--port={}", self.port),
            format!("--unix_socket_directories={folder}"),
            format!("--hba_file={folder}/access"),
            format!("--ssl_ca_file={folder}/root.pem"),
            format!("--ssl_cert_file={folder}/server.pem"),
            format!("--ssl_key_file={folder}/server.key"),
        ];
        let mut command = self.unprivileged("postgres");
        command.args([
            "-D",
            "data",
            "--listen_addresses=127.0.0.1",
            "--ssl=on",
            "--fsync=off",
            "--shared_buffers=8MB",
        ]);
        command
            .args(settings)
            .stderr(File::create(self.project.path("log")).unwrap());
        let server = self.server.insert(command.spawn().unwrap());
        wait_until("PostgreSQL is ready", || {
            let log = self.project.read("log");
            assert!(server.try_wait().unwrap().is_none(), "{log}");
            log.contains("database system is ready to accept")
        });
    }

    fn empty(programs: PathBuf) -> Self {
        let project = Project::new(&[]);
        give(&project, ".", 0o700);
        project.write("access", ACCESS);
        give(&project, "access", 0o600);
        Self {
            programs,
            port: free_port(),
            server: None,
            project,
        }
    }

    /// Makes its data folder.
    fn prepare<'a>(&self, program: &str, arguments: impl Iterator<Item = &'a str>) {
        let made = self.unprivileged(program).args(arguments).output().unwrap();
        let complaint = String::from_utf8_lossy(&made.stderr);
        assert!(made.status.success(), "{complaint}");
    }

    fn unprivileged(&self, program: &str) -> Command {
        let mut command = self
            .project
            .program(self.programs.join(program))
            .into_command();
        if geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.stop();
    }
}

/// Makes a file the server's own.
pub(crate) fn give(project: &Project, name: &str, mode: u32) {
    let path = project.path(name);
    fs::set_permissions(&path, Permissions::from_mode(mode)).unwrap();
    if geteuid().is_root() {
        chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
    }
}

/// The server's folder of programs, which Debian keeps off the PATH.
fn programs() -> Option<PathBuf> {
    if let Some(folder) = std::env::var_os("POSTGRES_BIN") {
        return Some(folder.into());
    }
    let versions = fs::read_dir("/usr/lib/postgresql")
        .into_iter()
        .flatten()
        .flatten();
    let debian = versions
        .map(|version| version.path().join("bin/initdb"))
        .filter(|initdb| initdb.is_file())
        .max();
    let initdb = debian.or_else(|| require("initdb", "apt-get install postgresql"))?;
    Some(initdb.canonicalize().unwrap().parent().unwrap().to_owned())
}
