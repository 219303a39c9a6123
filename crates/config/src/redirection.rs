//! Finding bash's `&>` in a line for `sh`, which may read it as `&`.

use std::path::Path;

/// Whether `words` hand bash's `&>` to a plain POSIX shell. A config with such a command is refused.
pub fn misreads_redirection(words: &[String]) -> bool {
    line_for_sh(words).is_some_and(has_bash_redirection)
}

/// The line that `words` hand to a plain POSIX shell, if they do.
fn line_for_sh(words: &[String]) -> Option<&str> {
    let is_sh = |word: &String| {
        ["sh", "dash"]
            .iter()
            .any(|sh| Path::new(word).ends_with(sh))
    };
    let is_c = |word: &String| word.starts_with('-') && word.contains('c');
    let mut words = words.iter().skip_while(|word| !is_sh(word));
    let line = words.by_ref().skip_while(|word| !is_c(word)).nth(1);
    line.map(String::as_str)
}

/// Whether `line` has `&>` or `&>>` outside quotes, comments and here-documents.
fn has_bash_redirection(line: &str) -> bool {
    // What closes each quote or substitution that is open.
    let mut closers = Vec::new();
    let mut here_document_end = None;
    let (mut rest, mut starts_word) = (line, true);
    while let Some(c) = rest.chars().next() {
        rest = &rest[c.len_utf8()..];
        match (c, closers.last()) {
            (_, Some(&closer)) if c == closer => drop(closers.pop()),
            (_, Some('\'')) => {}
            ('\\', _) => rest = &rest[rest.ceil_char_boundary(1)..],
            ('`', _) => closers.push(c),
            ('$', _) if rest.starts_with("((") => {
                // Arithmetic, in which `<<` is a shift.
                let mut depth = 0;
                rest = rest.trim_start_matches(|c| {
                    depth += i64::from(c == '(') - i64::from(c == ')');
                    depth != 0
                });
                rest = rest.strip_prefix(')').unwrap_or(rest);
            }
            ('$', _) if rest.starts_with('(') => {
                closers.push(')');
                rest = &rest[1..];
            }
            (_, Some('"')) => {}
            ('\'' | '"', _) => closers.push(c),
            ('(', _) => closers.push(')'),
            ('#', _) if starts_word => rest = rest.trim_start_matches(|c| c != '\n'),
            ('<', _) if rest.starts_with('<') => {
                let mut words = rest.split(|c: char| !c.is_alphanumeric() && c != '_');
                here_document_end = words.find(|word| !word.is_empty());
            }
            ('\n', _) => {
                if let Some(end) = here_document_end.take() {
                    let body = rest
                        .split_inclusive('\n')
                        .take_while(|line| line.trim() != end);
                    rest = &rest[body.map(str::len).sum()..];
                }
            }
            ('&', _) if rest.starts_with('&') => rest = &rest[1..],
            ('&', _) if rest.starts_with('>') => return true,
            _ => {}
        }
        starts_word = c.is_whitespace() || c == ';';
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_redirection_that_the_shell_would_see_is_found() {
        for line in [
            "job &> log",
            "job&>>log",
            "n=$(((1+(2))<<4))\njob &> log",
            r#"echo "it's" \" é &>log"#,
            r#"echo "$(job &> log)""#,
            r#"echo "`job &> log`""#,
            "# it's\necho $# a#b &> log",
            "cat <<-'END'\nit's\n\tEND\njob &> log",
        ] {
            assert!(has_bash_redirection(line), "{line}");
        }
        for line in [
            "job > log 2>&1 & > other",
            "job &&> done",
            r#"bash -c 'job &> log' "$(a) &>" \&> log \"#,
            "job # &> log",
            "bash <<END\njob &> log\nEND",
        ] {
            assert!(!has_bash_redirection(line), "{line}");
        }
    }
}
