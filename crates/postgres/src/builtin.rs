//! The queries that run when a source lists none.

/// Each query's name and text. In the file, a line `-- name: …` starts each.
pub fn builtin() -> Vec<(String, String)> {
    let sections = include_str!("builtin.sql").split("\n-- name: ").skip(1);
    let named = sections.filter_map(|section| section.split_once('\n'));
    named
        .map(|(name, sql)| (name.trim().to_owned(), sql.to_owned()))
        .collect()
}
