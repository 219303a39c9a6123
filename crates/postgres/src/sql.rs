//! Telling the code of a user's statement from its comments.

use squawk_lexer::TokenKind::{BlockComment, LineComment};

/// `sql` without the semicolons and comments at its end, so that it can be a subquery.
pub(crate) fn trim_end(sql: &str) -> &str {
    &sql[..code(sql).len()]
}

/// `sql` without its comments, if it is a `SHOW` and nothing else: the simple protocol would run a
/// second statement too.
pub(crate) fn as_show(sql: &str) -> Option<String> {
    let code = code(sql);
    let words = Vec::from_iter(code.split_whitespace());
    (words.first()?.eq_ignore_ascii_case("show") && !code.contains(';')).then(|| words.join(" "))
}

/// Up to its last word, with a space for each byte of a comment.
fn code(sql: &str) -> String {
    let mut code = String::new();
    for token in squawk_lexer::tokenize(sql) {
        let text = &sql[code.len()..][..token.len as usize];
        match token.kind {
            // One that is never closed is left for the server to complain of.
            LineComment | BlockComment { terminated: true } => code += &" ".repeat(text.len()),
            _ => code += text,
        }
    }
    (code.trim_end_matches(|c: char| c == ';' || c.is_whitespace())).to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_follows_the_last_word_is_trimmed() {
        for code in [
            "/* é */ SELECT é$a$, $1 -- it's\n, 1",
            r#"SELECT '; -- \', 1 AS "; --""#,
            r"SELECT E'a''\'; -- \é', date'\'",
            "SELECT $$; --$$, $a$ $$; -- $a$",
        ] {
            for end in ["", ";", "; -- it's é", " /* a /* b */ c */ ;\n"] {
                assert_eq!(trim_end(&format!("{code}{end}")), code);
            }
        }
        for unclosed in ["SELECT 1; /* a", "SELECT '--", r"SELECT E'\", "SELECT $"] {
            assert_eq!(trim_end(unclosed), unclosed);
        }
    }
}
