//! The reference leaves out nothing that a user can type.

use serde_json::Value;
use timewindow_tests::Project;

use super::TOOLS;
use super::page::{Page, pages};

#[test]
fn each_key_command_and_flag_is_documented() {
    let project = Project::new(&[]);
    for tool in TOOLS {
        let is_own = |page: &Page| page.is_under(tool) || page.is_under("reference");
        let manual: String = pages().filter(is_own).map(|page| page.text).collect();
        let mut names = keys(&project.run(&format!("{tool} schema")).json());
        names.extend(commands_and_flags(&project, tool));
        let is_word = |c: char| c.is_alphanumeric() || c == '-' || c == '_';
        let in_code = manual
            .split('`')
            .skip(1)
            .step_by(2)
            .flat_map(|code| code.split(|c| !is_word(c)));
        let documented: Vec<_> = in_code.collect();
        assert!(10 < names.len());
        names.retain(|name| !documented.contains(&name.as_str()));
        assert!(
            names.is_empty(),
            "the pages of {tool} never mention {names:?}"
        );
    }
}

/// The property names anywhere in a JSON Schema.
fn keys(schema: &Value) -> Vec<String> {
    let own = schema["properties"]
        .as_object()
        .into_iter()
        .flat_map(|properties| properties.keys().cloned());
    let nested: Vec<_> = match schema {
        Value::Object(fields) => fields.values().flat_map(keys).collect(),
        Value::Array(items) => items.iter().flat_map(keys).collect(),
        _ => Vec::new(),
    };
    own.chain(nested).collect()
}

fn commands_and_flags(project: &Project, command: &str) -> Vec<String> {
    let help = project.run(&format!("{command} -h")).exits(0).stdout;
    let flags = help
        .split_whitespace()
        .filter(|word| word.starts_with("--"));
    let mut names: Vec<_> = flags
        .map(|flag| {
            flag.trim_end_matches(|c: char| !c.is_alphanumeric())
                .to_owned()
        })
        .collect();
    let listed = help
        .lines()
        .skip_while(|line| *line != "Commands:")
        .skip(1)
        .take_while(|line| !line.is_empty());
    let subcommands = listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    for name in subcommands.filter(|name| !["", "help"].contains(name)) {
        names.push(name.to_owned());
        names.extend(commands_and_flags(project, &format!("{command} {name}")));
    }
    names
}
