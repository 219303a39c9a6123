//! Checks that each test that `docs/guarantees.md` names exists.

use anyhow::{Result, ensure};
use xshell::Shell;

const PAGE: &str = "docs/guarantees.md";

pub(crate) fn check(shell: &Shell) -> Result<()> {
    let page = shell.read_file(PAGE)?;
    let named: Vec<_> = named_tests(&page).collect();
    ensure!(!named.is_empty(), "{PAGE} names no test");
    let missing: Vec<_> = named
        .into_iter()
        .filter(|(file, name)| {
            !defines_test(
                &shell.read_file(format!("{file}.rs")).unwrap_or_default(),
                name,
            )
        })
        .map(|(file, name)| format!("{file}.rs::{name}"))
        .collect();
    ensure!(
        missing.is_empty(),
        "{PAGE} names tests that do not exist:\n{}",
        missing.join("\n")
    );
    Ok(())
}

/// Each `` `path.rs::name` `` in the page.
fn named_tests(page: &str) -> impl Iterator<Item = (&str, &str)> {
    page.split('`')
        .skip(1)
        .step_by(2)
        .filter_map(|code| code.split_once(".rs::"))
}

fn defines_test(source: &str, name: &str) -> bool {
    source
        .split_once(&format!("fn {name}("))
        .is_some_and(|(before, _)| {
            let attributes = before
                .trim_end()
                .trim_end_matches("async")
                .trim_end()
                .lines()
                .rev()
                .map(str::trim);
            attributes
                .take_while(|line| line.starts_with("#["))
                .any(|line| line == "#[test]" || line.starts_with("#[tokio::test"))
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_real_test_of_that_name_counts() {
        let source = "#[test]\nfn plain() {}\n#[tokio::test]\nasync fn waits() {}\nfn helper() {}";
        assert!(defines_test(source, "plain") && defines_test(source, "waits"));
        assert!(!defines_test(source, "helper") && !defines_test(source, "pla"));
        assert_eq!(
            Vec::from_iter(named_tests("| `a < b` | `x/y.rs::plain` |")),
            [("x/y", "plain")]
        );
    }
}
