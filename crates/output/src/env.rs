//! Environment variables, read one way everywhere.

/// The variable's trimmed value. An empty one is unset, which is how CI passes a missing secret.
pub fn var(name: &str) -> Option<String> {
    let value = std::env::var_os(name)?;
    Some(value.to_string_lossy().trim().to_owned()).filter(|value| !value.is_empty())
}

/// Whether this process is a step of a GitHub Actions job.
pub fn on_github_actions() -> bool {
    var("GITHUB_ACTIONS").is_some_and(|value| value.eq_ignore_ascii_case("true"))
}
