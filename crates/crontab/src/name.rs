//! Readable, unique names for jobs. A name reaches logs, metrics and alerts, so it takes none of
//! a program's arguments, which may be secret.

use std::collections::{HashMap, HashSet};

const LONGEST: usize = 40;

/// What a line that starts with one of these does is not the job.
const PREAMBLES: &str =
    "! . [ [[ cd command echo export if mkdir perl set sleep source test umask which";
/// These run what follows them.
const LAUNCHERS: &str = "artisan bash bundle chronic console cronic do else env exec flock ionice make manage nice \
    node nohup npm php python rails rake ruby run run-one run-parts runner sh sudo then time timeout yarn";

#[derive(Default)]
pub(crate) struct Names {
    taken: HashSet<String>,
    /// The last number that was put after each name.
    numbers: HashMap<String, usize>,
}

impl Names {
    /// A new name, from the one-line `comment` above a job if that reads as a title, else from its `command`.
    pub(crate) fn next(&mut self, comment: Option<&str>, command: &str) -> String {
        let stem = comment.and_then(title).or_else(|| program(command));
        let stem = stem.unwrap_or_else(|| "job".to_owned());
        let number = self.numbers.entry(stem.clone()).or_insert(1);
        let mut name = stem.clone();
        while !self.taken.insert(name.clone()) {
            *number += 1;
            name = format!("{stem}-{number}");
        }
        name
    }
}

fn title(comment: &str) -> Option<String> {
    let comment = comment.trim().trim_start_matches("Ansible:");
    // Not a job or variable that is commented out, nor the heading of the columns.
    let is_code = comment.contains(['*', '/', '=', '@', '|']) || comment.contains(" dow");
    slug(comment).filter(|slug| !is_code && slug.chars().count() <= LONGEST)
}

fn program(command: &str) -> Option<String> {
    let steps = || command.split([';', '&', '|']).filter_map(step_program);
    let name = steps()
        .find(|name| !lists(PREAMBLES, name))
        .or_else(|| steps().next())?;
    slug(&String::from_iter(name.chars().take(LONGEST)))
}

/// The file that one step of a command runs, without its folder or extension.
fn step_program(step: &str) -> Option<&str> {
    let mut words = step.split_whitespace();
    while let Some(word) = words.next() {
        if word == "-u" || word.ends_with(['>', '<']) {
            words.next();
            continue;
        }
        let word = word.trim_matches(['"', '\'', '(', ')', '{', '}']);
        let file = word.rsplit('/').next().unwrap_or(word);
        let is_setting = word.starts_with(|c: char| c.is_ascii_digit() || c == '-')
            || word.contains(['=', '>', '<'])
            || file.starts_with('$')
            || file.ends_with("lock");
        let name = match file.rsplit_once('.') {
            Some((stem, extension)) if !stem.is_empty() && extension.len() <= 4 => stem,
            _ => file,
        };
        let is_launcher = lists(
            LAUNCHERS,
            name.trim_end_matches(|c: char| c.is_ascii_digit()),
        );
        if !name.is_empty() && !is_setting && !is_launcher {
            return Some(name);
        }
        // The rest of a quoted value is no program.
        if word.contains("='") || word.contains("=\"") {
            words.find(|word| word.ends_with(['"', '\'']));
        }
    }
    None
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
