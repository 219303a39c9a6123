//! Checks that each published crate has what its users will look for.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use xshell::{Shell, cmd};

/// Where `cargo metadata` shows each setting, and how a manifest gets it.
const SETTINGS: [(&str, &str); 6] = [
    ("/description", "a `description`"),
    ("/readme", "a README.md"),
    ("/license", "`license.workspace = true`"),
    ("/repository", "`repository.workspace = true`"),
    ("/keywords/0", "`keywords`"),
    ("/metadata/docs/rs", "[package.metadata.docs.rs]"),
];

const LICENCES: [(&str, &str); 2] = [
    ("LICENSE-APACHE", "a link to ../../LICENSE-APACHE"),
    ("LICENSE-MIT", "a link to ../../LICENSE-MIT"),
];

pub(crate) fn check(shell: &Shell) -> Result<()> {
    let metadata = cmd!(shell, "cargo metadata --no-deps --format-version 1").read()?;
    let metadata: Value = serde_json::from_str(&metadata)?;
    let mut problems = Vec::new();
    for package in metadata["packages"].as_array().context("no packages")? {
        let manifest = package["manifest_path"].as_str().context("no manifest")?;
        let has_file = |name: &str| Path::new(manifest).with_file_name(name).is_file();
        problems.extend(
            lacks(package, has_file)
                .iter()
                .map(|it| format!("{manifest} needs {it}")),
        );
    }
    ensure!(problems.is_empty(), "{}", problems.join("\n"));
    Ok(())
}

fn lacks(package: &Value, has_file: impl Fn(&str) -> bool) -> Vec<&'static str> {
    if package["publish"].as_array().is_some_and(Vec::is_empty) {
        return Vec::new();
    }
    let mut targets = package["targets"].as_array().into_iter().flatten();
    let download = targets
        .any(|target| target["kind"][0] == "bin")
        .then_some(("/metadata/binstall", "[package.metadata.binstall]"));
    let settings = (SETTINGS.into_iter().chain(download))
        .filter(|(pointer, _)| package.pointer(pointer).is_none_or(Value::is_null));
    let files = LICENCES.into_iter().filter(|(name, _)| !has_file(name));
    settings.chain(files).map(|(_, remedy)| remedy).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_bare_crate_lacks_everything_unless_it_is_unpublished() {
        let mut package =
            json!({ "readme": null, "keywords": [], "targets": [{ "kind": ["bin"] }] });
        assert_eq!(lacks(&package, |_| false).len(), 9);
        package["keywords"] = json!(["cron"]);
        package["targets"] = json!([{ "kind": ["lib"] }]);
        assert_eq!(lacks(&package, |_| true).len(), 5);
        package["publish"] = json!([]);
        assert!(lacks(&package, |_| false).is_empty());
    }
}
