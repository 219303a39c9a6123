//! Which secrets are masked in a source's data: its own, and the daemon's token.
//!
//! Data is the user's record, so a word that is secret only to another source stays in it.

use std::collections::HashMap;
use std::fs;
use std::sync::Arc;

use timewindow_archive::beside;
use timewindow_output::env;
use timewindow_output::secrets::{Mask, SHORTEST_CREDENTIAL, Secrets};

use super::{Kind, SourceConfig};
use crate::config::Config;

impl Config {
    /// Makes the mask of each source. Sources with the same secrets share one.
    pub(crate) fn masks(&self) -> impl FnMut(&SourceConfig) -> Arc<Mask> {
        let none = Secrets::declaring(&self.common.secrets);
        let (mut token, mut inherited) = (none.clone(), none.clone());
        token
            .add(&env::var("COLLECTD_TOKEN").unwrap_or_default())
            .add(&fs::read_to_string(beside(&self.data, "token")).unwrap_or_default());
        inherited.add_environment(&self.common.folder);

        let mut made = HashMap::new();
        move |source| {
            let own = source.secrets(none.clone());
            let inherits = matches!(source.kind, Kind::Command(_));
            let mask = made.entry((own, inherits)).or_insert_with_key(|(own, _)| {
                let mut mask = Mask::new(own, SHORTEST_CREDENTIAL);
                mask.extend(&token, SHORTEST_CREDENTIAL);
                if inherits {
                    // A script can print a variable that its command line never names.
                    mask.extend(&inherited, Secrets::UNMISTAKABLE);
                }
                Arc::new(mask)
            });
            Arc::clone(mask)
        }
    }
}

impl SourceConfig {
    fn secrets(&self, mut found: Secrets) -> Secrets {
        let mut add_variable = |name: &str| {
            if let Some(value) = env::var(name) {
                found.add_variable(name, &value, &self.folder);
            }
        };
        match &self.kind {
            Kind::Command(program) => {
                let arguments = program.words.iter().skip(1);
                arguments
                    .flat_map(|word| word.split(|c: char| !c.is_ascii_alphanumeric() && c != '_'))
                    .for_each(add_variable);
                found.add_command(&program.words);
            }
            Kind::Url(url, headers) => {
                url.list_secrets(&mut found);
                headers.list_secrets(&mut found);
            }
            Kind::Postgres(postgres) => {
                add_variable("PGPASSWORD");
                postgres.list_secrets(&mut found);
            }
        }
        found
    }
}
