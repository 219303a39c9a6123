//! Real Redis servers on loopback.

use std::path::{Path, PathBuf};

use redis::FromRedisValue;

use crate::{Ca, Project, Running, free_port, require, wait_until};

/// One server, which lives until it is dropped. Where Redis is not installed, the constructors
/// record a skip and return `None`.
pub struct Redis {
    program: PathBuf,
    options: Vec<String>,
    port: u16,
    tls_port: Option<u16>,
    server: Option<Running>,
    project: Project,
}

/// Three masters that share the slots.
pub struct RedisCluster(Vec<Redis>);

impl Redis {
    /// Every server here requires it, so that each test can check that it is never printed.
    pub const PASSWORD: &str = "redis-pa55word";

    /// A plain server.
    pub fn start() -> Option<Self> {
        Self::with(None, Vec::new())
    }

    /// A server whose [`url`](Self::url) uses TLS, with `ca`'s server certificate.
    pub fn start_tls(ca: &Ca) -> Option<Self> {
        Self::start_tls_with(&ca.certificate(), &ca.key())
    }

    /// The same with any certificate and key.
    pub fn start_tls_with(certificate: &Path, key: &Path) -> Option<Self> {
        let port = free_port();
        let options = vec![
            format!("tls-port {port}"),
            format!("tls-cert-file {certificate:?}"),
            format!("tls-key-file {key:?}"),
            "tls-auth-clients no".to_owned(),
        ];
        Self::with(Some(port), options)
    }

    /// Its address as a `state` value.
    pub fn url(&self) -> String {
        match self.tls_port {
            Some(port) => format!("rediss://:{}@localhost:{port}", Self::PASSWORD),
            None => Self::url_at(self.port),
        }
    }

    /// The `state` value for a server, or a proxy to one, at `port`.
    pub fn url_at(port: u16) -> String {
        format!("redis://:{}@127.0.0.1:{port}", Self::PASSWORD)
    }

    /// Its plain port.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// Runs a command.
    #[track_caller]
    pub fn run<T: FromRedisValue>(&self, words: &[&str]) -> T {
        redis::Cmd::new()
            .arg(words)
            .query(&mut connect(self.port))
            .unwrap()
    }

    /// A number from `INFO`.
    pub fn statistic(&self, name: &str) -> u64 {
        self.run::<redis::InfoDict>(&["INFO"]).get(name).unwrap()
    }

    /// Kills it. Its data is gone.
    pub fn stop(&mut self) {
        self.server = None;
    }

    /// Starts it afresh on the same port.
    pub fn restart(&mut self) {
        self.stop();
        let (port, password, options) = (self.port, Self::PASSWORD, self.options.join("\n"));
        let config =
            format!("bind 127.0.0.1\nport {port}\nrequirepass {password}\nsave \"\"\n{options}\n");
        self.project.write("redis.conf", config);
        let server = self.server.insert(
            self.project
                .program(&self.program)
                .arg("redis.conf")
                .spawn(),
        );
        server.wait_for("Ready to accept connections");
    }

    fn with(tls_port: Option<u16>, options: Vec<String>) -> Option<Self> {
        let program = require("redis-server", "apt-get install redis-server")?;
        let mut redis = Self {
            program,
            options,
            port: free_port(),
            tls_port,
            server: None,
            project: Project::new(&[]),
        };
        redis.restart();
        Some(redis)
    }
}

impl RedisCluster {
    /// Starts the nodes, and waits until each serves.
    pub fn start() -> Option<Self> {
        let mut nodes = Vec::<Redis>::new();
        for (first, last) in [("0", "5460"), ("5461", "10922"), ("10923", "16383")] {
            let bus = free_port().to_string();
            let node = Redis::with(
                None,
                vec![
                    "cluster-enabled yes".to_owned(),
                    format!("cluster-port {bus}"),
                ],
            )?;
            node.run::<()>(&["CLUSTER", "ADDSLOTSRANGE", first, last]);
            for earlier in &nodes {
                earlier.run::<()>(&["CLUSTER", "MEET", "127.0.0.1", &node.port.to_string(), &bus]);
            }
            nodes.push(node);
        }
        let serves = |node: &Redis| {
            node.run::<String>(&["CLUSTER", "INFO"])
                .contains("cluster_state:ok")
        };
        wait_until("the cluster has formed", || nodes.iter().all(serves));
        Some(Self(nodes))
    }

    /// Its address as a `state` value.
    pub fn url(&self) -> String {
        self.0[0].url().replace("redis://", "redis+cluster://")
    }

    /// Runs a command on the node that has its key.
    #[track_caller]
    pub fn run<T: FromRedisValue>(&self, words: &[&str]) -> T {
        let client = redis::cluster::ClusterClient::new([self.0[0].url()]).unwrap();
        redis::Cmd::new()
            .arg(words)
            .query(&mut client.get_connection().unwrap())
            .unwrap()
    }
}

pub(crate) fn connect(port: u16) -> redis::Connection {
    redis::Client::open(Redis::url_at(port))
        .unwrap()
        .get_connection()
        .unwrap()
}
