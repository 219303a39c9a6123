//! One running store of each kind.

use std::path::Path;

use timewindow_store::Location;
use timewindow_tests::{Ca, PgBouncer, Postgres, Project, Redis, RedisCluster, Upstash};

pub struct Backing {
    /// What points a command at it.
    pub variables: Vec<(&'static str, String)>,
    servers: Servers,
}

enum Servers {
    File {
        _folder: Project,
    },
    Redis {
        redis: Box<Redis>,
        _ca: Option<Ca>,
        _front: Option<Upstash>,
    },
    Cluster(RedisCluster),
    Postgres {
        _front: Option<PgBouncer>,
        server: Box<Postgres>,
        _ca: Ca,
    },
}

impl Backing {
    pub fn sqlite() -> Option<Self> {
        let folder = Project::new(&[]);
        let state = folder.path("state.db").display().to_string();
        Some(Self {
            variables: vec![("TIMEWINDOW_STATE", state)],
            servers: Servers::File { _folder: folder },
        })
    }

    pub fn redis() -> Option<Self> {
        let redis = Redis::start()?;
        let variables = vec![("TIMEWINDOW_STATE", redis.url())];
        Some(Self {
            variables,
            servers: Servers::Redis {
                redis: redis.into(),
                _ca: None,
                _front: None,
            },
        })
    }

    pub fn tls() -> Option<Self> {
        let ca = Ca::for_loopback();
        let redis = Redis::start_tls(&ca)?;
        let variables = vec![
            ("TIMEWINDOW_STATE", redis.url()),
            ("SSL_CERT_FILE", ca.root().display().to_string()),
        ];
        Some(Self {
            variables,
            servers: Servers::Redis {
                redis: redis.into(),
                _ca: Some(ca),
                _front: None,
            },
        })
    }

    pub fn cluster() -> Option<Self> {
        let cluster = RedisCluster::start()?;
        Some(Self {
            variables: vec![("TIMEWINDOW_STATE", cluster.url())],
            servers: Servers::Cluster(cluster),
        })
    }

    pub fn upstash() -> Option<Self> {
        let redis = Redis::start()?;
        let front = Upstash::start(&redis);
        let variables = Upstash::variables_at(front.app.port());
        Some(Self {
            variables,
            servers: Servers::Redis {
                redis: redis.into(),
                _ca: None,
                _front: Some(front),
            },
        })
    }

    pub fn postgres() -> Option<Self> {
        Self::on_postgres(|server, _| Some((plain_url(server.port()), None)))
    }

    pub fn postgres_tls() -> Option<Self> {
        Self::on_postgres(|server, ca| {
            let (url, root) = (server.url("encrypted"), ca.root());
            let url = format!("{url}?sslmode=verify-full&sslrootcert={}", root.display());
            Some((url, None))
        })
    }

    pub fn pgbouncer() -> Option<Self> {
        Self::on_postgres(|server, _| {
            let front = PgBouncer::start(server)?;
            Some((front.url("postgres"), Some(front)))
        })
    }

    fn on_postgres(
        reach: impl Fn(&Postgres, &Ca) -> Option<(String, Option<PgBouncer>)>,
    ) -> Option<Self> {
        let ca = Ca::for_loopback();
        let server = postgres_with(&ca)?;
        let (url, front) = reach(&server, &ca)?;
        Some(Self {
            variables: vec![("TIMEWINDOW_STATE", url)],
            servers: Servers::Postgres {
                _front: front,
                server: server.into(),
                _ca: ca,
            },
        })
    }

    /// Has a scope's lease end in `milliseconds`, behind the store's back.
    pub fn end_lease(&self, scope: &str, milliseconds: u32) {
        let Servers::Postgres { server, .. } = &self.servers else {
            let key = format!("timewindow:{{{scope}}}:lease");
            return assert!(self.run::<bool>(&["PEXPIRE", &key, &milliseconds.to_string()]));
        };
        server.run(&format!(
            "UPDATE timewindow.scopes SET term_ends = now() + '{milliseconds} ms' WHERE name = '{scope}'"
        ));
    }

    pub fn location(&self) -> Location {
        location(&self.variables)
    }

    /// Runs a Redis command behind the store's back.
    pub fn run<T: redis::FromRedisValue>(&self, words: &[&str]) -> T {
        match &self.servers {
            Servers::Redis { redis, .. } => redis.run(words),
            Servers::Cluster(cluster) => cluster.run(words),
            _ => panic!("it is not Redis"),
        }
    }
}

/// A server whose roles may create the schema.
pub fn postgres() -> Option<Postgres> {
    postgres_with(&Ca::for_loopback())
}

fn postgres_with(ca: &Ca) -> Option<Postgres> {
    let server = Postgres::start(ca)?;
    server.run("GRANT CREATE ON DATABASE postgres TO PUBLIC");
    Some(server)
}

pub fn plain_url(port: u16) -> String {
    let password = Postgres::PASSWORD;
    format!("postgres://monitor:{password}@127.0.0.1:{port}/postgres?sslmode=disable")
}

pub fn location(variables: &[(&str, String)]) -> Location {
    let variable = |name: &str| {
        variables
            .iter()
            .find(|(key, _)| *key == name)
            .map(|(_, value)| value.clone())
    };
    Location::parse(
        &variable("TIMEWINDOW_STATE").unwrap(),
        Path::new("/"),
        variable,
    )
    .unwrap()
}
