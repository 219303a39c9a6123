//! Readable, unique names for jobs. A name reaches logs, metrics and alerts, so of a program's
//! arguments, which may be secret, it takes only a subcommand.

use std::collections::{HashMap, HashSet};

const LONGEST: usize = 40;

/// A step of a command that starts with one of these only prepares for the job.
const PREAMBLES: &str =
    "! . [ [[ cd command done echo export fi for if mkdir set sleep source test umask which";
/// These run what follows them.
const LAUNCHERS: &str = "artisan bash bundle chronic console cronic do else env exec flock ionice make manage nice \
    node nohup npm perl php python rails rake ruby run run-one run-parts runner sh sudo then time timeout tsx yarn";

pub(crate) struct Names<'a> {
    /// The subcommands that the crontab gives each program.
    subcommands: HashMap<&'a str, HashSet<&'a str>>,
    taken: HashSet<String>,
    /// The last number that was put after each name.
    numbers: HashMap<String, usize>,
}

/// What a command runs.
struct Program<'a> {
    /// Without its folder or extension.
    name: &'a str,
    /// The plain word after it, or nothing.
    subcommand: &'a str,
}

impl<'a> Names<'a> {
    /// For a crontab that has these commands.
    pub(crate) fn new(commands: impl Iterator<Item = &'a str>) -> Self {
        let mut subcommands = HashMap::<_, HashSet<_>>::new();
        for Program { name, subcommand } in commands.filter_map(Program::of_command) {
            subcommands.entry(name).or_default().insert(subcommand);
        }
        Self {
            subcommands,
            taken: HashSet::new(),
            numbers: HashMap::new(),
        }
    }

    /// A new name, from the one-line `comment` above a job if that reads as a title, else from its `command`.
    pub(crate) fn next(&mut self, comment: Option<&str>, command: &str) -> String {
        let stem = comment.and_then(title).or_else(|| self.program(command));
        let stem = stem.unwrap_or_else(|| "job".to_owned());
        let number = self.numbers.entry(stem.clone()).or_insert(1);
        let mut name = stem.clone();
        while !self.taken.insert(name.clone()) {
            *number += 1;
            name = format!("{stem}-{number}");
        }
        name
    }

    /// With its subcommand, if that tells it from another job.
    fn program(&self, command: &str) -> Option<String> {
        let Program { name, subcommand } = Program::of_command(command)?;
        let has_several = self.subcommands.get(name).is_some_and(|all| 1 < all.len());
        let words = [name, if has_several { subcommand } else { "" }].join(" ");
        slug(&String::from_iter(words.chars().take(LONGEST)))
    }
}

impl<'a> Program<'a> {
    fn of_command(command: &'a str) -> Option<Self> {
        let steps = || command.split([';', '&', '|']).filter_map(Self::of_step);
        steps()
            .find(|step| !lists(PREAMBLES, step.name))
            .or_else(|| steps().next())
    }

    fn of_step(step: &'a str) -> Option<Self> {
        let mut words = step.split_whitespace();
        while let Some(word) = words.next() {
            // A user, a file, the rest of a quoted value and a script in the line are no programs.
            if word == "-u" || word.ends_with(['>', '<']) {
                words.next();
                continue;
            } else if word.contains("='") || word.contains("=\"") {
                [word]
                    .into_iter()
                    .chain(&mut words)
                    .find(|word| word.ends_with(['"', '\'']));
                continue;
            } else if word == "-e" {
                return None;
            }
            let word = word.trim_matches(['"', '\'', '(', ')', '{', '}']);
            let file = word.rsplit('/').next().unwrap_or(word);
            let is_setting = word.starts_with(|c: char| c.is_ascii_digit() || c == '-')
                || word.contains(['=', '>', '<'])
                || file.starts_with('$')
                || file.ends_with(".lock");
            let name = match file.rsplit_once('.') {
                Some((stem, extension)) if !stem.is_empty() && extension.len() <= 4 => stem,
                _ => file,
            };
            let is_launcher = lists(
                LAUNCHERS,
                name.trim_end_matches(|c: char| c.is_ascii_digit()),
            );
            if !name.is_empty() && !is_setting && !is_launcher {
                let subcommand = words
                    .next()
                    .filter(|word| is_plain(word))
                    .unwrap_or_default();
                return Some(Self { name, subcommand });
            }
        }
        None
    }
}

fn title(comment: &str) -> Option<String> {
    let comment = comment.trim().trim_start_matches("Ansible:");
    // Not a job or variable that is commented out, nor the heading of the columns.
    let is_code = comment.contains(['*', '/', '=', '@', '|'])
        || comment.split_whitespace().any(|word| word == "dow");
    slug(comment).filter(|slug| !is_code && slug.chars().count() <= LONGEST)
}

fn is_plain(word: &str) -> bool {
    !word.starts_with('-')
        && word
            .chars()
            .all(|c| c.is_ascii_lowercase() || ":-_".contains(c))
}

/// The words of `text`, in lower case, joined by hyphens.
fn slug(text: &str) -> Option<String> {
    let words = text.split(|c: char| !c.is_alphanumeric());
    let slug = Vec::from_iter(words.filter(|word| !word.is_empty())).join("-");
    (!slug.is_empty()).then(|| slug.to_lowercase())
}

fn lists(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}
