//! Telling the code of a user's statement from its comments.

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
fn code(mut sql: &str) -> String {
    let mut code = String::new();
    while !sql.is_empty() {
        // What is never closed is left for the server to complain of.
        let length = token_length(sql.as_bytes());
        let (token, rest) = sql.split_at(length.unwrap_or(sql.len()));
        if token.starts_with("--") || (token.starts_with("/*") && length.is_some()) {
            code += &" ".repeat(token.len());
        } else {
            code += token;
        }
        sql = rest;
    }
    (code.trim_end_matches(|c: char| c == ';' || c.is_whitespace())).to_owned()
}

/// Of the comment, quotation, word or sign that `sql` starts with. `None` if that is never closed.
fn token_length(sql: &[u8]) -> Option<usize> {
    let is_letter = |it: &&u8| it.is_ascii_alphanumeric() || **it == b'_' || !it.is_ascii();
    let through = |start: usize, end: &[u8]| {
        let found = sql[start..].windows(end.len()).position(|it| it == end)?;
        Some(start + found + end.len())
    };
    let (mut at, mut depth) = (2, 1);
    match sql {
        [b'-', b'-', ..] => sql.iter().position(|it| b"\r\n".contains(it)),
        [b'/', b'*', ..] => {
            while depth != 0 {
                (at, depth) = match sql.get(at..at + 2)? {
                    b"/*" => (at + 2, depth + 1),
                    b"*/" => (at + 2, depth - 1),
                    _ => (at + 1, depth),
                };
            }
            Some(at)
        }
        [b'e' | b'E', b'\'', ..] => loop {
            at += match sql.get(at..)? {
                [b'\\', ..] | [b'\'', b'\'', ..] => 2,
                [b'\'', ..] => return Some(at + 1),
                _ => 1,
            };
        },
        [b'\'' | b'"', ..] => through(1, &sql[..1]),
        [b'$', rest @ ..] => {
            let tag = 2 + rest.iter().take_while(is_letter).count();
            match sql.get(..tag) {
                Some(tag @ [.., b'$']) => through(tag.len(), tag),
                _ => Some(1),
            }
        }
        _ => {
            let word = sql.iter().take_while(|it| is_letter(it) || **it == b'$');
            Some(word.count().max(1))
        }
    }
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
