//! A real PgBouncer on loopback.

use crate::{Postgres, Project, Running, free_port, require};

/// A pooler that lives until it is dropped. It shares one connection of `monitor` among its clients,
/// a transaction at a time, and `monitor` may do anything on its console.
pub struct PgBouncer {
    port: u16,
    _process: Running,
    _project: Project,
}

impl PgBouncer {
    /// Starts one in front of `server`, whose database it calls `postgres` and `2027`. Where PgBouncer
    /// is not installed, records a skip and returns `None`.
    pub fn start(server: &Postgres) -> Option<Self> {
        let debian =
            Some("/usr/sbin/pgbouncer".into()).filter(|path: &std::path::PathBuf| path.is_file());
        let program = debian.or_else(|| require("pgbouncer", "apt-get install pgbouncer"))?;
        let (port, target) = (free_port(), server.port());
        let settings = format!(
            "[databases]\n\
             postgres = host=127.0.0.1 port={target}\n\
             2027 = host=127.0.0.1 port={target} dbname=postgres\n\
             [pgbouncer]\n\
             listen_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n\
             auth_type = scram-sha-256\nauth_file = users\nadmin_users = monitor\n\
             pool_mode = transaction\ndefault_pool_size = 1\n"
        );
        let users = format!("\"monitor\" \"{}\"\n", crate::postgres::HASHED_PASSWORD);
        let project = Project::new(&[("pgbouncer.ini", &settings), ("users", &users)]);
        crate::postgres::give(&project, ".", 0o700);
        let mut run = project.program(program).arg("pgbouncer.ini");
        if rustix::process::geteuid().is_root() {
            run = run.arg("--user=nobody");
        }
        let mut process = run.spawn();
        process.wait_for("process up");
        Some(Self {
            port,
            _process: process,
            _project: project,
        })
    }

    /// The connection string of `database`; that of the console is `pgbouncer`.
    pub fn url(&self, database: &str) -> String {
        format!(
            "postgres://monitor:{}@127.0.0.1:{}/{database}",
            Postgres::PASSWORD,
            self.port
        )
    }
}
