//! The values that jobs publish.

use super::super::Stamp;
use super::*;

#[test]
fn a_time_is_read_from_each_form_that_jobs_write() {
    for value in [
        r#"{"fetchedAt":1780272000000,"recordCount":3}"#,
        r#"{"data":[{"fetchedAt":1}],"_seed":{"fetchedAt":1780272000000}}"#,
        r#"{"fetchedAt":1,"_seed":{"fetchedAt":1780272000000}}"#,
        r#"{"fetchedAt":1780272000000,"_seed":{"state":"OK"}}"#,
        r#"{"fetchedAt":1780272000000,"_seed":[1,2]}"#,
        r#"{"fetchedAt":1780272000000.4}"#,
        r#"{"fetchedAt":1.780272e12}"#,
        r#"{"fetchedAt":"1780272000000"}"#,
        r#"{"fetchedAt":"2026-06-01T00:00:00.000Z"}"#,
        r#""{\"fetchedAt\":1780272000000}""#,
        "\u{feff} {\"fetchedAt\": 1780272000000}\r\n",
        "1780272000000",
        "1780272000\n",
        r#""1780272000000""#,
        "2026-06-01T02:00:00+02:00",
        r#""2026-06-01T00:00:00Z""#,
    ] {
        assert_eq!(Stamp::parse(value.as_bytes()), Stamp::At(at(0)), "{value}");
    }
    assert_eq!(
        Stamp::parse(b"{\"name\":\"caf\xe9\",\"fetchedAt\":1780272000000}").time(),
        Some(at(0))
    );
}

#[test]
fn anything_else_holds_no_time() {
    let nested = "[".repeat(100_000);
    for value in [
        "",
        "OK",
        "null",
        "true",
        "1",
        "{}",
        "[1780272000000, null]",
        r#"{"fetchedAt":null}"#,
        r#"{"fetchedAt":"soon"}"#,
        r#"{"fetchedAt":"NaN"}"#,
        r#"{"fetchedAt":1e400}"#,
        r#"{"fetchedAt":99999999999999999999}"#,
        r#"{"data":{"fetchedAt":1780272000000}}"#,
        r#"{"fetchedAt":1780272000000"#,
        "2026-06-01 00:00",
        &format!("{{\"data\":{nested}"),
    ] {
        assert_eq!(Stamp::parse(value.as_bytes()), Stamp::Untimed, "{value}");
    }
}
