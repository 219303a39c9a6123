//! How a server may spell a secret that it echoes in a URL, JSON or a web page.

use serde_json::Value;

/// The punctuation that URL encoders leave as it is: RFC 3986's, Python's, JavaScript's, an HTML
/// form's, and .NET's.
const KEPT_IN_URLS: [&str; 5] = ["-._~", "-._~/", "-._~!*'()", "-._*", "-._!*()"];

/// What JSON encoders write as `\uXXXX` without need: the standard's, Python's and PHP's, Go's, and
/// .NET's.
const CODED_IN_JSON: [fn(char) -> bool; 4] = [
    |_| false,
    |c| !c.is_ascii(),
    |c| "<>&".contains(c),
    |c| !c.is_ascii() || "<>&'\"+`".contains(c),
];

/// How `"` and `'` are written in HTML and XML.
const QUOTES_IN_MARKUP: [(&str, &str); 5] = [
    ("\"", "'"),
    ("&quot;", "&apos;"),
    ("&quot;", "&#39;"),
    ("&quot;", "&#x27;"),
    ("&#34;", "&#39;"),
];

/// `secret` as it is and as the usual encoders write it, with repeats.
pub(super) fn spellings(secret: &str) -> Vec<String> {
    let mut all = vec![secret.to_owned()];
    if (secret.chars()).all(|c| c.is_ascii_alphanumeric() || "-._".contains(c)) {
        return all;
    }
    for case in [str::to_ascii_uppercase, str::to_ascii_lowercase] {
        for url in KEPT_IN_URLS.map(|kept| in_url(secret, kept, case)) {
            all.extend([url.replace("%20", "+"), url]);
        }
        for json in CODED_IN_JSON.map(|coded| in_json(secret, coded, case)) {
            all.extend([json.replace('/', "\\/"), json]);
        }
    }
    let markup = (secret.replace('&', "&amp;").replace('<', "&lt;")).replace('>', "&gt;");
    all.extend(
        QUOTES_IN_MARKUP.map(|(double, single)| markup.replace('"', double).replace('\'', single)),
    );
    all
}

fn in_url(text: &str, kept: &str, case: fn(&str) -> String) -> String {
    let spelled = text.bytes().map(|byte| match char::from(byte) {
        c if c.is_ascii_alphanumeric() || kept.contains(c) => c.to_string(),
        _ => case(&format!("%{byte:02x}")),
    });
    spelled.collect()
}

fn in_json(text: &str, coded: fn(char) -> bool, case: fn(&str) -> String) -> String {
    let mut json = String::new();
    for c in text.chars() {
        if coded(c) {
            for unit in c.encode_utf16(&mut [0; 2]) {
                json.extend(["\\u", &case(&format!("{unit:04x}"))]);
            }
        } else {
            let quoted = Value::from(c.to_string()).to_string();
            json += &quoted[1..quoted.len() - 1];
        }
    }
    json
}
