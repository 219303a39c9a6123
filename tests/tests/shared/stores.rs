//! One running store of each kind.

use std::path::Path;

use timewindow_store::Location;
use timewindow_tests::{Ca, Project, Redis, RedisCluster, Upstash};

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

    pub fn location(&self) -> Location {
        location(&self.variables)
    }

    /// Runs a Redis command behind the store's back.
    pub fn run<T: redis::FromRedisValue>(&self, words: &[&str]) -> T {
        match &self.servers {
            Servers::Redis { redis, .. } => redis.run(words),
            Servers::Cluster(cluster) => cluster.run(words),
            Servers::File { .. } => panic!("a file takes no commands"),
        }
    }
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
