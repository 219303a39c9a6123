//! A PostgreSQL server with its default settings, on a socket in a temporary folder.

use std::fs;
use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

/// The server refuses to run as root.
const NOBODY: u32 = 65534;

pub struct Server {
    programs: PathBuf,
    folder: TempDir,
}

impl Server {
    pub fn start() -> Result<Self> {
        let versions = fs::read_dir("/usr/lib/postgresql").context("apt-get install postgresql")?;
        let programs = versions
            .flatten()
            .map(|version| version.path().join("bin"))
            .max();
        let server = Self {
            programs: programs.context("apt-get install postgresql")?,
            folder: tempfile::tempdir()?,
        };
        let options = format!("-h '' -k {}", server.folder.path().display());
        server.run(
            "initdb",
            &[
                "--username=postgres",
                "--no-sync",
                "--no-locale",
                "--encoding=UTF8",
            ],
        )?;
        server.run("pg_ctl", &["start", "--log=log", "-o", &options])?;
        Ok(server)
    }

    pub fn url(&self) -> String {
        format!(
            "postgres:///postgres?user=postgres&host={}",
            self.folder.path().display()
        )
    }

    fn run(&self, program: &str, arguments: &[&str]) -> Result<()> {
        let mut command = Command::new(self.programs.join(program));
        if rustix::process::geteuid().is_root() {
            chown(&self.folder, Some(NOBODY), Some(NOBODY))?;
            command.uid(NOBODY).gid(NOBODY);
        }
        let output = command
            .args(arguments)
            .env("PGDATA", "data")
            .current_dir(&self.folder)
            .output()?;
        ensure!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        Ok(())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.run("pg_ctl", &["stop", "--mode=immediate"]);
    }
}
