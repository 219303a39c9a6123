//! The README, the docs and the examples say what the commands do.

use std::fs;
use std::path::PathBuf;

use serde_json::Value;
use timewindow_tests::{Project, binary, repository};

const TOOLS: [&str; 3] = ["dispatch", "collectd", "bundle"];

#[test]
fn each_config_in_the_docs_passes_check() {
    let mut checked = 0;
    for page in pages() {
        for (label, body) in page
            .snippets()
            .filter(|(label, _)| label.starts_with("toml"))
        {
            let tool = label.trim_start_matches("toml").trim();
            if body.starts_with("[dependencies]") {
                continue;
            }
            assert!(
                TOOLS.contains(&tool),
                "{}: say whose config this is:\n{body}",
                page.path.display()
            );
            let project = Project::new(&[("snippet.toml", body), ("vercel.json", "{}")]);
            project
                .run(&format!("{tool} check -c snippet.toml"))
                .exits(0);
            checked += 1;
        }
    }
    assert!(TOOLS.len() <= checked);
}

/// Arguments are parsed in order, so a final `--help` is reached only if all before it is valid.
#[test]
fn each_command_line_in_the_docs_parses() {
    let (project, mut checked) = (Project::new(&[]), 0);
    for page in pages() {
        let lines = page.snippets().flat_map(|(label, body)| {
            body.lines().filter_map(move |line| {
                if label == "sh" {
                    Some(line)
                } else {
                    line.strip_prefix("$ ")
                }
            })
        });
        for line in lines {
            let words = shlex::split(line)
                .unwrap_or_default()
                .into_iter()
                .skip_while(|word| word.contains('='));
            let words: Vec<_> = words
                .take_while(|word| !["|", ">", "&", "&&", "||"].contains(&word.as_str()))
                .collect();
            if let [tool, arguments @ ..] = &words[..]
                && TOOLS.contains(&tool.as_str())
            {
                project
                    .command(tool)
                    .args(arguments)
                    .arg("--help")
                    .output()
                    .exits(0);
                checked += 1;
            }
        }
    }
    assert!(TOOLS.len() <= checked);
    project.run("dispatch --dryrun --help").exits(2);
}

#[test]
fn each_key_command_and_flag_is_documented() {
    let project = Project::new(&[]);
    for tool in TOOLS {
        let is_own = |page: &Page| {
            [tool, "configuration", "jobs", "operating"]
                .iter()
                .any(|start| page.name().starts_with(start))
        };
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

#[test]
fn each_link_leads_somewhere() {
    for page in pages() {
        let targets = page
            .text
            .split("](")
            .skip(1)
            .filter_map(|rest| rest.split(')').next());
        for target in targets.filter(|target| !target.contains("://")) {
            let (file, anchor) = target.split_once('#').unwrap_or((target, ""));
            let path = if file.is_empty() {
                page.path.clone()
            } else {
                page.path.with_file_name(file)
            };
            let found = path.exists()
                && (anchor.is_empty() || Page::read(path).anchors().any(|it| it == anchor));
            assert!(found, "{} links to {target}", page.path.display());
        }
    }
}

#[test]
fn each_example_and_each_fresh_config_passes_check() {
    for tool in TOOLS {
        Project::example(tool)
            .run(&format!("{tool} check"))
            .exits(0);
        let project = Project::new(&[]);
        project.run(&format!("{tool} init")).exits(0);
        project.run(&format!("{tool} check")).exits(0);
    }
}

#[test]
fn the_deployment_examples_run_real_commands_on_real_files() {
    let (deploy, project) = (Project::example("deploy"), Project::new(&[]));
    let after = |file: &str, start: &str| {
        let text = deploy.read(file);
        let found = text
            .lines()
            .find_map(|line| line.trim().strip_prefix(start));
        found
            .unwrap_or_else(|| panic!("{file} has no {start}"))
            .to_owned()
    };
    let list = |json: String| {
        serde_json::from_str::<Vec<String>>(&json)
            .unwrap()
            .join(" ")
    };
    let railway = |key: &str| after("railway.ts", key).trim_matches(['"', ',']).to_owned();
    for line in [
        after(
            "timewindow-collectd.service",
            "ExecStart=/usr/local/bin/timewindow-",
        ),
        list(after("cronjob.yaml", "args:")),
        list(after("Dockerfile", "CMD")),
        railway("startCommand: "),
    ] {
        project.run(&format!("{line} --help")).exits(0);
    }
    assert!(repository().join(railway("dockerfilePath: ")).is_file());

    let deadline = after("cronjob.yaml", "activeDeadlineSeconds: ");
    Project::example("bundle")
        .run(&format!("bundle check --platform-cap {deadline}s"))
        .exits(0);
}

#[test]
fn completions_follow_the_name_that_the_command_was_run_by() {
    let project = Project::new(&[]);
    let link = project.path("timewindow-bundle");
    std::os::unix::fs::symlink(binary("bundle"), &link).unwrap();
    let script = project.program(link).args(["completions", "fish"]).output();
    script
        .exits(0)
        .says("complete -c timewindow-bundle ")
        .never_says("complete -c bundle ");
}

struct Page {
    path: PathBuf,
    text: String,
}

impl Page {
    fn read(path: PathBuf) -> Self {
        Self {
            text: fs::read_to_string(&path).unwrap(),
            path,
        }
    }

    fn name(&self) -> &str {
        self.path.file_name().unwrap().to_str().unwrap()
    }

    /// Each fenced block's label and body.
    fn snippets(&self) -> impl Iterator<Item = (&str, &str)> {
        self.text
            .split("```")
            .skip(1)
            .step_by(2)
            .map(|block| block.split_once('\n').unwrap())
    }

    /// As GitHub derives them from headings.
    fn anchors(&self) -> impl Iterator<Item = String> {
        self.text
            .lines()
            .filter(|line| line.starts_with('#'))
            .map(|heading| {
                let kept =
                    heading.replace(|c: char| !c.is_alphanumeric() && !" -_".contains(c), "");
                kept.trim().to_lowercase().replace(' ', "-")
            })
    }
}

fn pages() -> impl Iterator<Item = Page> {
    let docs = fs::read_dir(repository().join("docs"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    docs.chain([repository().join("README.md")])
        .filter(|path| path.extension().is_some_and(|kind| kind == "md"))
        .map(Page::read)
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
