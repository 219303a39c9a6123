//! What decides which built-in queries apply.
//!
//! A condition is `14+`, `<17`, `primary`, `standby`, `preloaded`, `query_text`, or an extension's name
//! and least version.

use serde::Deserialize;

/// The row that [`SQL`](Self::SQL) gives.
#[derive(Debug, Deserialize)]
pub(crate) struct Facts {
    /// The server's time, since 1970.
    pub clock_ms: u64,
    /// The statement that would give the role what `pg_monitor` has, if it lacks that.
    pub missing_grant: Option<String>,
    version: u32,
    is_standby: bool,
    is_preloaded: bool,
    extensions: Vec<Extension>,
}

#[derive(Debug, Deserialize)]
struct Extension {
    name: String,
    version: String,
    /// Quoted, if it needs to be.
    schema: String,
}

impl Facts {
    pub(crate) const SQL: &str = include_str!("builtin/facts.sql");

    /// Why `condition` does not hold, if it does not.
    pub(crate) fn lacks(&self, condition: &str, query_text: bool) -> Option<String> {
        let (holds, need) = if let Some(least) = condition.strip_suffix('+') {
            let holds = numbers(least) <= vec![self.version];
            (holds, format!("PostgreSQL {least} or later"))
        } else if let Some(end) = condition.strip_prefix('<') {
            let holds = vec![self.version] < numbers(end);
            (holds, format!("PostgreSQL before {end}"))
        } else if let Some((name, least)) = condition.split_once(' ') {
            let is_it = |it: &Extension| it.name == name && numbers(least) <= numbers(&it.version);
            let need = format!("the extension {name}, {least} or later");
            (self.extensions.iter().any(is_it), need)
        } else {
            let (holds, need) = match condition {
                "primary" => (!self.is_standby, "a primary"),
                "standby" => (self.is_standby, "a standby"),
                "preloaded" => (self.is_preloaded, "its library in shared_preload_libraries"),
                _ => (query_text, condition),
            };
            (holds, need.to_owned())
        };
        (!holds).then(|| format!("it needs {need}"))
    }

    /// Puts each extension's schema in place of `{its_name}`.
    pub(crate) fn qualify(&self, sql: String) -> String {
        self.extensions.iter().fold(sql, |sql, extension| {
            sql.replace(&format!("{{{}}}", extension.name), &extension.schema)
        })
    }
}

fn numbers(version: &str) -> Vec<u32> {
    Vec::from_iter(version.split('.').map_while(|part| part.parse().ok()))
}
